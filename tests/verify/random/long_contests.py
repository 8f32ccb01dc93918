"""Protocols whose threads compete again and again, or for several words at once. They are correct, but for a
few choices that are marked."""

from tests.verify.random.contention import by_luck, draw_for_block


def tiles_ahead(k):
    """The next tile is drawn before the current one is done."""
    tiles, width, top = k.pick(2, 3), k.layout.per_block, k.name("Draw")
    counter, data = k.word("next"), k.array("data", tiles * width)

    def draw():
        draw_for_block(k, lambda: k.emit(f"atom.relaxed.S.add r, {counter}, 1"))

    draw()
    k.emit(f"{top}:; mov tile, r")
    with k.unless(f"bge tile, {tiles}"):
        draw()
        by_luck(k, "tile", tiles)
        k.emit(f"mul i, tile, {width}; add i, i, t")
        k.increment(f"{data}[i]")
        with k.unless(f"bge r, {k.pick(0, tiles)}"):  # wrong with a further 1
            k.emit(f"mul i, r, {width}; add i, i, t; add i, i, {k.pick(0, 0, 1)}; ld.weak v, {data}[i]")
            k.keep("v")
        k.emit(f"goto {top}")


def slots_in_rounds(k):
    """In each round a block draws a range, and its threads their slots in that."""
    total, items = k.word("total"), k.array("items", 2 * k.threads)
    count, base = (f"{k.shared(name)}[0]" for name in ("count", "base"))
    k.emit("mov slot, 0")
    with k.rounds(2) as turn:
        with k.unless("bne t, 0"):
            k.emit(f"st.weak {count}, 0")
        k.block_barrier()
        k.emit(f"add keeps, me, {turn}; rem keeps, keeps, {k.pick(2, 3)}")
        with k.unless("beq keeps, 0"):
            k.emit(f"atom.relaxed.S.add slot, {count}, 1")
        with k.leader():
            k.emit(f"ld.weak n, {count}; atom.relaxed.S.add first, {total}, n; st.weak {base}, first")
        with k.unless(k.pick("beq keeps, 0", "beq keeps, 0", "beq keeps, 1")):  # the last is wrong
            k.emit(f"ld.weak i, {base}; add i, i, slot; st.weak {items}[i], me")


def last_skips_the_wait(k):
    """A barrier whose last arriver signals, and goes on at once."""
    data, arrived, sense = k.array("data", k.threads), k.word("arrived"), k.word("sense")
    resets, turns = k.chance(0.6), k.pick(1, 1, 2) if k.threads < 3 else 1
    k.write(f"{data}[me]", 7)
    for turn in range(1, turns + 1):
        others, done = k.name("Others"), k.name("Done")
        k.exchange(f"add r, {arrived}, 1")
        k.emit(f"bne r, {k.threads * (1 if resets else turn) - 1}, {others}")
        k.emit(f"st.relaxed.S {arrived}, 0" * resets)
        k.count(sense) if k.chance(0.3) else k.signal(sense, turn)
        k.emit(f"goto {done}; {others}:")
        order, after = k.pick(("acquire", ""), ("relaxed", k.acquire_fence()))
        k.emit(f"{(top := k.name('Wait'))}:; ld.{order}.S s, {sense}; blt s, {turn}, {top}; {after}; {done}:")
        if turn == 1:
            k.emit(f"add i, me, 1; rem i, i, {k.threads}")
            k.read(f"{data}[i]", 7)
        else:
            k.write(f"{data}[me]", 8)


def window(k):
    """A warp looks back over one tile for each lane. A status of 5 is a tile's own 4, and 2 marks a total."""
    lanes, top = k.layout.lanes, k.name("Look")
    status = k.array("status", lanes)
    k.emit(f"rem lane, me, {lanes}; sub j, {lanes - 1}, lane")
    with k.only(0):
        turns = [(k.rng.random(), tile) for tile in range(lanes) for _ in range(1 + (tile > 0))]
        announced = set()
        for _, tile in sorted(turns):
            k.emit(f"st.relaxed.S {status}[{tile}], {4 * tile + 6 if tile in announced | {0} else 5}")
            announced.add(tile)
    with k.unless(f"blt me, {lanes}"):
        look = f"ld.relaxed.S r, {status}[j]"
        k.emit(
            k.pick(
                f"{top}:; {look}; vote.all go, r; beq go, 0, {top}",
                f"{top}:; {look}; vote.ballot go, r; bne go, {(1 << lanes) - 1}, {top}",
                f"{top}:; {look}; beq r, 0, {top}",
                f"mov r, 0; {top}:; bne r, 0, Has{top}; {look}; Has{top}:; vote.all go, r; beq go, 0, {top}",
            )
        )
        k.emit("and whole, r, 2; vote.ballot whole, whole; and part, r, 252; mov below, 0")
        for lane in range(1, lanes):
            with k.unless(f"bne lane, {lane}"):
                k.emit(f"mov below, {(1 << lane) - 1}")
        k.emit("and hidden, whole, below")
        with k.unless("beq hidden, 0"):
            k.emit("mov part, 0")
        k.emit("mov sum, 0")
        for lane in range(lanes):
            k.emit(f"shfl.idx v, part, {lane}; add sum, sum, v")
        by_luck(k, "whole", 1 << lanes)
        k.emit(f"bne sum, {4 * lanes}, Trap")
