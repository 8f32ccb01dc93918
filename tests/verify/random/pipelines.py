"""Protocols of asynchronous copies. They are correct, but for a few choices that are marked."""


def staged_copies(k):
    """Each thread copies its element of the next stage while the block reads this one."""
    width, rounds = k.layout.per_block, k.pick(2, 2, 3)
    source, stages = k.buffer("source", width), k.shared("stages", 2 * width)
    k.emit(f"add other, t, 1; rem other, other, {width}; cp {stages}[t], {source}[t]; cp.commit_group")
    with k.rounds(rounds) as turn:
        k.emit(f"and here, {turn}, 1; mul here, here, {width}; sub next, {width}, here; add next, next, t")
        fetch = f"cp {stages}[next], {source}[other]; cp.commit_group"
        if k.chance(0.5):
            k.emit(f"{fetch}; cp.wait_group 1")
            fetch = ""
        else:
            k.emit(k.pick("cp.wait_group 0", "cp.wait_all"))
        k.block_barrier()
        k.emit(f"{fetch}; add here, here, other")
        k.read(f"{stages}[here]", 0)
        if not fetch:
            k.block_barrier()


def copied_message(k):
    """One thread writes the source, and another copies it, waits, and lets the first write it again."""
    (writer, reader), source, slot = k.rng.sample(range(k.threads), 2), k.buffer("source"), k.shared("slot")
    there, back, is_bulk = k.channel(writer, reader), k.channel(reader, writer), k.chance(0.6)
    fences = k.rng.sample([k.proxy_fence("global") * is_bulk, ""], 2)
    with k.only(writer) as skip:
        k.emit(f"st.weak {source}[0], 7; {fences[0]}")
        there[0]()
        back[1](skip)
        k.write(f"{source}[0]", 8)
    with k.only(reader) as skip:
        there[1](skip)
        if is_bulk:
            k.emit(fences[1])
            k.load_in_bulk(slot, source, full := k.mbarrier(1))
            k.wait_phase(full, 0)
        else:
            k.emit(f"cp {slot}[0], {source}[0]; {k.pick('cp.wait_all', 'cp.commit_group; cp.wait_group 0')}")
        back[0]()
        k.read(f"{slot}[0]", 7)


def copies_arrive(k):
    """An mbarrier counts the threads' `cp.async`."""
    width = k.layout.per_block
    source, tile, full = k.buffer("source", width), k.shared("tile", width), k.mbarrier(width)
    k.emit(f"add other, t, 1; rem other, other, {width}")
    with k.rounds(k.pick(1, 2) if k.threads == 2 else 1) as turn:
        k.emit(f"cp {tile}[t], {source}[t]; {k.pick('', '', 'cp.commit_group')}")
        if k.chance(0.5):
            k.emit(f"cp.arrive.noinc {full}")
        else:
            k.emit(k.pick(f"cp.arrive {full}", f"cp.arrive {full}", "cp.wait_all"))
            k.arrive(full)
        k.wait_phase(full, turn)
        k.read(f"{tile}[other]", 0)
        k.block_barrier()


def bulk_ring(k):
    """One thread fills a slot by bulk copies, and the others of its block empty it."""
    width, size = k.layout.per_block, k.pick(1, 2)
    source, slot, full, empty = (
        k.buffer("source", size),
        k.shared("slot", size),
        k.mbarrier(1),
        k.mbarrier(width - 1),
    )
    producer, rounds = k.rng.randrange(width), k.pick(2, 2, 3)
    with k.unless(f"bne t, {producer}") as skip, k.rounds(rounds) as turn:
        k.emit(f"add parity, {turn}, 1; and parity, parity, 1")
        k.wait_phase(empty, "parity", skip)
        k.load_in_bulk(slot, source, full, size)
    with k.unless(f"beq t, {producer}") as skip, k.rounds(rounds) as turn:
        k.emit(f"and parity, {turn}, 1")
        k.wait_phase(full, "parity", skip)
        k.read(f"{slot}[{k.rng.randrange(size)}]", 0)
        if width == 2 and k.chance(0.4):
            k.emit(f"st.weak {slot}[0], 7; {k.proxy_fence('shared::cta')}")
        k.arrive(empty)


def bulk_stores(k):
    """The block fills a tile, and one thread stores it. With two tiles, one store can stay in flight."""
    width, tiles, rounds = k.layout.per_block, k.pick(1, 2), k.pick(2, 2, 3)
    tile, result = k.shared("tile", tiles * width), k.buffer("result", rounds * k.threads)
    fences, read = k.rng.sample([k.proxy_fence("shared::cta"), ""], 2), k.pick(".read", ".read", "")
    with k.rounds(rounds) as turn:
        k.emit(f"rem here, {turn}, {tiles}; mul here, here, {width}; add mine, here, t")
        k.emit(f"st.weak {tile}[mine], {turn}; {fences[0]}")
        with k.leader():
            k.emit(f"mul there, {turn}, {k.threads}; add there, there, me; {fences[1]}")
            k.emit(f"bulk {result}[there], {tile}[here], {width}; bulk.commit_group")
            k.emit(f"bulk.wait_group{read} {tiles - 1}")
    k.emit(f"bulk.wait_group{k.pick('', '', '.read')} 0")
    if k.chance(0.5):  # wrong after `.read`
        k.block_barrier()
        k.read(f"{result}[me]", 0)


def stored_message(k):
    """A bulk store, a signal, and a plain or bulk load."""
    (writer, reader), data = k.rng.sample(range(k.threads), 2), k.buffer("data")
    (signal, wait), tile, slot = k.channel(writer, reader), k.shared("tile"), k.shared("slot")
    with k.only(writer):
        k.emit(f"st.weak {tile}[0], 7; {k.proxy_fence('shared::cta')}; bulk {data}[0], {tile}[0], 1")
        k.emit("bulk.commit_group; bulk.wait_group 0")
        signal()
    with k.only(reader) as skip:
        wait(skip)
        if k.chance(0.5):
            k.load_in_bulk(slot, data, full := k.mbarrier(1))
            k.wait_phase(full, 0)
            data = slot
        k.read(f"{data}[0]", 7)
