"""Protocols whose threads compete. They are correct, but for a few choices that are marked."""

NAN = 0x7FFFFFFF


def by_luck(k, value, most):
    """Now and then: something that goes wrong, or may, only when one thread gets one value."""
    if not k.chance(0.3):
        return
    with k.unless(f"bne me, {k.rng.randrange(k.threads)}"), k.unless(f"bne {value}, {k.rng.randrange(most)}"):
        k.emit(k.pick("goto Trap", "goto End", f"add {value}, {value}, 1", f"mov {value}, me"))


def cas_update(k):
    total, retry = k.word("total"), k.name("Retry")
    k.emit("add mine, me, 1")
    update, test = "add new, guess, mine", "bne"
    if k.chance(0.4):
        update, test = "or new, guess, mine", "bneu"
        if k.chance(0.6):  # wrong: compared as floats, a NaN never equals itself
            with k.only(k.rng.randrange(k.threads)):
                k.emit(f"mov mine, {NAN}")
    k.emit(k.pick("mov old, 0", f"ld.relaxed.S old, {total}", f"ld.weak old, {total}"))
    if k.chance(0.15):  # wrong after a weak load, which is then more than a first try
        k.emit("and mine, old, 1; add mine, mine, 1") if k.chance(0.5) else k.keep("old")
    k.emit(f"{retry}:; mov guess, old; {update}; atom.relaxed.S.cas old, {total}, guess, new")
    k.emit(f"{test} old, guess, {retry}")
    if k.threads < 4 and k.chance(0.3):
        k.grid_barrier()
        k.read(total)


def cas_maximum(k):
    top, retry, done = k.word("top"), k.name("Retry"), k.name("Done")
    k.emit(f"{k.pick('add mine, me, 1', f'sub mine, {k.threads}, me')}; ld.relaxed.S old, {top}")
    k.emit(f"{retry}:; bge old, mine, {done}; mov guess, old; atom.relaxed.S.cas old, {top}, guess, mine")
    k.emit(f"bne old, guess, {retry}; {done}:")
    if k.layout.blocks < 3:
        k.grid_barrier()
        k.read(top, k.threads)


def hash_insert(k):
    size = k.threads + k.pick(0, 0, 0, 1, -1)  # a table that is too small is probed for ever
    keys, values, probe, found = (
        k.array("keys", size),
        k.array("values", size),
        k.name("Probe"),
        k.name("Found"),
    )
    k.emit(f"{k.pick('add', 'add', 'or')} key, me, 1; and slot, key, {k.pick(0, 1)}")
    k.emit(f"{probe}:; atom.relaxed.S.cas old, {keys}[slot], 0, key; beq old, 0, {found}")
    with k.unless("beq old, key"):
        k.emit(f"add slot, slot, 1; rem slot, slot, {size}; goto {probe}; {found}:")
        by_luck(k, "slot", size)
        k.write(f"{values}[slot]", "me")


def append(k):
    count, items = k.word("count"), k.array("items", k.threads * (step := k.pick(1, 1, 2)))
    with k.unless(f"beq me, {k.rng.randrange(2 * k.threads)}"):
        amount = (
            "amount" if step == 2 and k.chance(0.4) else step
        )  # wrong for those that take one and write two
        k.emit(f"and amount, me, 1; sub amount, 2, amount; atom.relaxed.S.add slot, {count}, {amount}")
        by_luck(k, "slot", k.threads * step)
        k.emit(f"st.weak {items}[slot], me")
        if step == 2:
            k.emit(f"add slot, slot, 1; st.weak {items}[slot], me")
    if k.layout.blocks < 3 and k.chance(0.4):
        k.grid_barrier()
        k.read(f"{items}[0]")


def draw_for_block(k, draw):
    """`draw` gives one thread a value in `r`, and its whole block gets it."""
    if k.layout.per_block == 1:
        return draw()
    drawn = k.shared("drawn")
    with k.leader():
        draw()
        k.emit(f"st.weak {drawn}[0], r")
    return k.emit(f"ld.weak r, {drawn}[0]")


def tile_scheduler(k):
    tiles, width, top = k.pick(2, 3), k.layout.per_block, k.name("Draw")
    counter, data = k.word("next"), k.array("data", tiles * width)
    k.emit(f"{top}:")
    draw_for_block(k, lambda: k.emit(f"atom.relaxed.S.add r, {counter}, 1"))
    with k.unless(f"bge r, {tiles}"):
        by_luck(k, "r", tiles)
        k.emit(f"mul i, r, {width}; add i, i, t")
        k.increment(f"{data}[i]")
        k.emit(f"goto {top}")


def last_block(k):
    data, done, last = k.array("data", k.threads), k.word("done"), k.layout.blocks - 1
    k.write(f"{data}[me]", 7)
    draw_for_block(k, lambda: k.exchange(k.pick(f"add r, {done}, 1", f"inc r, {done}, {last}")))
    by_luck(k, "r", last + 1)
    with k.unless(f"bne r, {last}"):
        for index in range(k.threads):
            k.read(f"{data}[{index}]", 7)
        if k.chance(0.3):
            k.emit(f"st.relaxed.S {done}, 0")


def spin_lock(k):
    lock, data = k.word("lock"), k.word("data")
    order, after = k.pick(("acquire", ""), ("relaxed", k.acquire_fence()))
    take = k.pick(*[f"atom.{order}.S.cas r, {lock}, 0, 1"] * 2, f"atom.{order}.S.exch r, {lock}, 1")
    with k.unless(f"bge me, {k.pick(2, 3, 3)}") as skip:
        if k.chance(0.2):
            top = k.name("Test")
            k.emit(f"{top}:; ld.relaxed.S r, {lock}; bne r, 0, {top}; {take}; bne r, 0, {top}")
        else:
            k.spin(take, "bne r, 0", skip)
        k.emit(after)
        if k.chance(0.4):  # what the section does depends on the order
            k.emit(f"ld.weak v, {data}")
            by_luck(k, "v", 3)
            with k.unless("blt me, v"):
                k.emit(f"add v, me, 1; st.weak {data}, v")
        else:
            k.increment(data)
        k.signal(lock, 0)


def ticket_lock(k):
    tickets, serving, data = k.word("tickets"), k.word("serving"), k.word("data")
    k.emit(f"atom.relaxed.S.add mine, {tickets}, 1")
    by_luck(k, "mine", k.threads)
    k.wait_for(serving, "mine")
    k.increment(data)
    k.emit("add mine, mine, 1")
    k.count(serving) if k.chance(0.5) else k.signal(serving, "mine")


def look_back(k):
    """A status of 1 announces a tile's own sum, and 2 the sum up to it. Each tile's own is 4."""
    status, own, upto = (k.array(name, k.threads) for name in ("status", "own", "upto"))
    back, done, is_packed = k.name("Back"), k.name("Done"), k.chance(0.4)
    k.emit(
        f"atom.relaxed.S.add tile, {k.word('next')}, 1" if k.threads < 4 and k.chance(0.2) else "mov tile, me"
    )
    if is_packed:
        k.emit(f"st.relaxed.S {status}[tile], 5")
    else:
        k.write(f"{own}[tile]", 4)
        k.signal(f"{status}[tile]", 1)
    k.emit(f"mov sum, 0; mov j, tile; {back}:; beq j, 0, {done}; sub j, j, 1")
    if is_packed:
        k.spin(f"ld.relaxed.S r, {status}[j]", "beq r, 0")
        k.emit(f"and v, r, 252; add sum, sum, v; and r, r, 3; bne r, 2, {back}")
    else:
        k.wait(f"{status}[j]", "beq", 0)
        with k.unless("beq r, 2"):
            k.emit(f"ld.weak v, {own}[j]; add sum, sum, v; goto {back}")
        k.emit(f"ld.weak v, {upto}[j]; add sum, sum, v")
    k.emit(f"{done}:")
    k.emit("mul v, tile, 4; bne sum, v, Trap") if k.chance(0.4) else k.keep("sum")
    if is_packed:
        k.emit(f"add sum, sum, 6; st.relaxed.S {status}[tile], sum")
    else:
        k.emit(f"add sum, sum, 4; st.weak {upto}[tile], sum")
        k.signal(f"{status}[tile]", 2)
