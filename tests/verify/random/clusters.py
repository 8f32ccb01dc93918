"""Protocols of one cluster. They are correct, but for a few choices that are marked."""

import re

from tests.verify.random import contention, handoffs

ON_ONE_BLOCK = (
    *(handoffs.chain, handoffs.turns, handoffs.ring, handoffs.equal_flags, handoffs.early_look),
    *(contention.append, contention.tile_scheduler, contention.last_block, contention.spin_lock),
    *(contention.ticket_lock, contention.cas_update),
)


def _peer(k):
    k.emit(f"add peer, b, 1; rem peer, peer, {k.layout.cluster}")


def remote_exchange(k):
    """Each thread pushes its word to the next block, or pulls one from there."""
    data, (to, source) = k.shared("data", k.layout.per_block), k.rng.sample(["@peer", ""], 2)
    _peer(k)
    if to:
        k.cluster_barrier(orders=False)
    with k.rounds(rounds := k.pick(1, 1, 2)) as turn:
        k.write(f"{data}[t]{to}", turn)
        k.cluster_barrier()
        k.read(f"{data}[{k.pick('t', 0)}]{source}", turn)
        if source or rounds > 1:
            k.cluster_barrier()


def remote_ring(k):
    """A thread fills another block's slot by a store, `st.async` or a bulk copy, and that block frees it."""
    slot, full, empty, rounds = k.shared("slot"), k.mbarrier(1), k.mbarrier(1), k.pick(1, 2, 2)
    sender, receiver = (block * k.layout.per_block + k.rng.randrange(k.layout.per_block) for block in (0, 1))
    way, tile = k.pick("st", "st", "send", "bulk"), k.shared("tile")
    with k.only(sender) as skip, k.rounds(rounds) as turn:
        if way == "st":
            k.write(f"{slot}[0]@1", turn)
            k.emit(
                k.pick(
                    f"mbarrier.arrive.release.cluster {full}@1",
                    f"{k.release_fence()}; mbarrier.arrive.relaxed.cluster {full}@1",
                )
            )
        elif way == "send":
            k.emit(f"send {slot}[0]@1, {full}@1, {turn}")
        else:
            k.emit(f"st.weak {tile}[0], {turn}; {k.proxy_fence('shared::cta')}")
            k.emit(f"bulk {slot}[0]@1, {tile}[0], {full}@1, 1")
        k.wait_phase(empty, turn, skip, "cluster")
    with k.only(receiver) as skip, k.rounds(rounds) as turn:
        k.emit(f"mbarrier.arrive.release.cta {full}, 1" * (way != "st"))
        k.wait_phase(full, turn, skip, "cluster")
        k.read(f"{slot}[0]", turn)
        k.emit(f"mbarrier.arrive.release.cluster {empty}@0")
    if k.chance(0.3):
        k.cluster_barrier(orders=False)


def multicast(k):
    """One block loads for all, once all have freed the slot."""
    source, slot, full, empty = (
        k.buffer("source"),
        k.shared("slot"),
        k.mbarrier(1),
        k.mbarrier(k.layout.cluster),
    )
    with k.rounds(k.pick(1, 2)) as turn:
        with k.unless("bne t, 0"):
            k.emit(f"mbarrier.arrive.release.cta {full}, 1")
            k.emit(f"mbarrier.arrive.release.{k.pick('cluster', 'cluster', 'cta')} {empty}@0")
        with k.only(0):
            k.wait_phase(empty, turn, scope="cluster")
            k.emit(f"bulk.multicast {slot}[0], {source}[0], {full}, 1")
        k.wait_phase(full, turn)
        k.read(f"{slot}[0]", 0)
        k.block_barrier()
    if k.chance(0.5):
        k.cluster_barrier(orders=False)


def remote_protocol(k):
    """A protocol of flags or contention, with some of its arrays in the shared memory of the first block."""
    k.pick(*ON_ONE_BLOCK)(k)
    names = [name for name in k.sizes if not name.startswith("s_") and name != "out"]
    for name in k.rng.sample(names, k.rng.randint(1, len(names))):
        k.sizes[f"s_{name}"] = k.sizes.pop(name)
        k.setup += [f"st.weak s_{name}[{index}], 0" for index in range(k.sizes[f"s_{name}"])]
        k.lines = [re.sub(rf"\b{name}\[\w+\]", r"s_\g<0>@0", line) for line in k.lines]
    k.cluster_barrier()
