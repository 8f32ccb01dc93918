"""Protocols in which every thread of a block has a `fence.sc`, and one of them competes for all."""

from tests.verify.random.contention import by_luck, draw_for_block


def _fence(k):
    """Now and then it is too weak, or some threads skip it."""
    with k.unless(f"beq {k.pick('me', 't')}, {k.rng.randrange(k.threads) if k.chance(0.1) else 99}"):
        k.emit(k.pick(*["fence.sc.S"] * 10, "fence.acq_rel.S", "fence.sc.cta"))


def _last_block(k):
    data, done, last = k.array("data", k.threads), k.word("done"), k.layout.blocks - 1
    k.write(f"{data}[me]", 7)
    _fence(k)
    draw_for_block(k, lambda: k.emit(f"atom.relaxed.S.{k.pick('add', 'add', 'inc')} r, {done}, 1"))
    by_luck(k, "r", last + 1)
    with k.unless(f"bne r, {last}"):
        _fence(k)
        k.emit(f"add i, me, {k.layout.per_block}; rem i, i, {k.threads}")
        k.read(f"{data}[i]", 7)


def _lock(k):
    lock, data = k.word("lock"), k.array("data", k.layout.per_block)
    with k.unless("bne t, 0"):
        k.spin(f"atom.relaxed.S.cas r, {lock}, 0, 1", "bne r, 0")
    k.block_barrier()
    _fence(k)
    k.increment(f"{data}[t]")
    _fence(k)
    k.block_barrier()
    with k.unless("bne t, 0"):
        k.emit(f"{k.pick('st.relaxed.S', 'st.release.S', 'atom.relaxed.S.exch unused,')} {lock}, 0")


def _barrier(k):
    data, arrived, sense = k.array("data", k.threads), k.word("arrived"), k.word("sense")
    others, done = k.name("Others"), k.name("Done")
    k.write(f"{data}[me]", 7)
    _fence(k)
    with k.leader():
        k.emit(f"atom.relaxed.S.add r, {arrived}, 1; bne r, {k.layout.blocks - 1}, {others}")
        _fence(k)
        k.emit(f"st.relaxed.S {sense}, 1; goto {done}; {others}:")
        k.emit(f"{(top := k.name('Wait'))}:; ld.relaxed.S s, {sense}; beq s, 0, {top}; {done}:")
    _fence(k)
    k.emit(f"add i, me, {k.layout.per_block}; rem i, i, {k.threads}")
    k.read(f"{data}[i]", 7)


def block_fences(k):
    k.pick(_last_block, _last_block, _lock, _barrier)(k)
