"""Protocols of whole warps. They are correct, but for a few choices that are marked."""


def _lanes(k):
    """Sets `lane`, `warp`, which counts through all blocks, and `other`, the next lane."""
    lanes = k.layout.lanes
    k.emit(f"rem lane, me, {lanes}; div warp, me, {lanes}; add other, lane, 1; rem other, other, {lanes}")


def _vote_to_leave(k, flags, is_own):
    """The lanes poll together, each its own flag or only the first."""
    top, order = k.name("Poll"), k.pick("acquire", "acquire", "relaxed")
    everyone = (1 << k.layout.lanes) - 1
    votes = ["vote.all go, r; beq go, 0", f"vote.ballot go, r; bne go, {everyone}"]
    votes += ["tally.and go, r; beq go, 0"] * (k.layout.warps == 1)
    if is_own and k.chance(0.3):  # a lane that has seen its flag looks no more
        k.emit(f"mov r, 0; {top}:")
        with k.unless("bne r, 0"):
            k.emit(f"ld.{order}.S r, {flags}[lane]")
    elif is_own:
        k.emit(f"{top}:; ld.{order}.S r, {flags}[lane]")
        votes += ["vote.any go, r; beq go, 0"]  # wrong
    else:
        k.emit(f"{top}:; mov r, 0")
        with k.unless("bne lane, 0"):
            k.emit(f"ld.{order}.S r, {flags}[0]")
        votes = ["vote.any go, r; beq go, 0", "shfl.idx go, r, 0; beq go, 0"]
        votes += ["tally.or go, r; beq go, 0"] * (k.layout.warps == 1)
    k.emit(f"{k.pick(*votes)}, {top}; {k.acquire_fence() * (order == 'relaxed')}")


def voted_poll(k):
    """One warp writes, and another leaves its poll by a vote, which orders no memory."""
    data, flags, is_own = k.array("data", k.layout.lanes), k.array("flags", k.layout.lanes), k.chance(0.6)
    _lanes(k)
    with k.unless(f"bne warp, {(writer := k.pick(0, 1))}"):
        k.write(f"{data}[lane]", 7)
        k.emit("" if is_own else "bar.warp.sync -1")
        with k.unless("blt me, 0" if is_own else "bne lane, 0"):
            k.signal(f"{flags}[lane]", 1)
    with k.unless(f"beq warp, {writer}"):
        _vote_to_leave(k, flags, is_own)
        index = k.pick("lane", "other")
        k.emit("" if is_own and index == "lane" else "bar.warp.sync -1")
        k.read(f"{data}[{index}]", 7)


def warp_ticket(k):
    """One lane draws for its warp."""
    lanes, count, items = k.layout.lanes, k.word("count"), k.array("items", k.threads)
    _lanes(k)
    k.emit("mov base, 0")
    with k.unless(f"bne lane, {(leader := k.rng.randrange(lanes))}"):
        k.emit(f"atom.relaxed.S.add base, {count}, {lanes}")
    k.emit(f"shfl.idx base, base, {leader}; add slot, base, lane; st.weak {items}[slot], me")
    if k.chance(0.5):
        k.emit("bar.warp.sync -1; add slot, base, other")
        k.read(f"{items}[slot]")


def last_warp(k):
    """The lanes learn by a shuffle or a vote that their warp came last."""
    data, done, warps = k.array("data", k.threads), k.word("done"), k.threads // k.layout.lanes
    _lanes(k)
    k.write(f"{data}[me]", 7)
    k.emit("bar.warp.sync -1; mov r, 0")
    with k.unless("bne lane, 0"):
        k.exchange(f"add r, {done}, 1")
    k.emit(k.pick("shfl.idx r, r, 0", "vote.any r, r") if warps == 2 else "shfl.idx r, r, 0")
    with k.unless(f"bne r, {warps - 1}"):
        k.emit(f"bar.warp.sync -1; sub i, {k.threads - 1}, me")
        k.read(f"{data}[i]", 7)


def shuffled_values(k):
    """Lanes trade values through registers and through memory."""
    data, lanes = k.array("data", k.threads), k.layout.lanes
    _lanes(k)
    k.emit("sub there, me, lane; add there, there, other")
    k.write(f"{data}[me]", "me")
    k.emit(f"bar.warp.sync -1; ld.weak v, {data}[there]")
    trades = ("shfl.idx w, v, other", "shfl.bfly w, v, 1", f"shfl.idx w, v, {lanes - 1}", "vote.any w, v")
    k.emit(k.pick(*trades))  # the butterfly is wrong with three lanes
    if k.chance(0.6):  # wrong without, unless the store depends on the load that it overwrites
        k.emit("bar.warp.sync -1")
    k.write(f"{data}[me]", k.pick("w", "w", 7))
    k.keep("w")


def named_barriers(k):
    """The first warp fills a slot, the others empty it, and each side only arrives at the other's barrier."""
    slot, everyone = k.array("slot", k.layout.lanes), 32 * k.layout.warps
    _lanes(k)
    with k.rounds(k.pick(1, 2, 2)) as turn:
        with k.unless("bne warp, 0"):
            k.emit(f"barrier.sync 2, {everyone}")
            k.write(f"{slot}[lane]", turn)
            k.emit(f"barrier.{k.pick('arrive', 'arrive', 'sync')} 1, {everyone}")
        with k.unless("beq warp, 0"):
            k.emit(f"barrier.arrive 2, {everyone}; barrier.sync 1, {everyone}")
            k.read(f"{slot}[other]", turn)
