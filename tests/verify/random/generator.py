"""From a seed to a kernel: one or two protocols, and up to two mutations."""

import random

from tests.verify.random import clusters, contention, handoffs, long_contests, pipelines, unstructured, warps
from tests.verify.random.block_fences import block_fences
from tests.verify.random.builder import Builder
from tests.verify.random.kernel import Kernel, Layout
from tests.verify.random.mutations import ANY, SMALL, mutated, with_lines

PROTOCOLS = (
    handoffs.chain,
    handoffs.chain,
    handoffs.turns,
    handoffs.equal_flags,
    handoffs.equal_flags,
    handoffs.equal_stores,
    handoffs.ring,
    handoffs.tagged_slot,
    handoffs.nested_polls,
    handoffs.early_look,
    handoffs.barriers,
    handoffs.sense_barrier,
    handoffs.add_and_subtract,
    contention.cas_update,
    contention.cas_maximum,
    contention.hash_insert,
    contention.append,
    contention.tile_scheduler,
    contention.last_block,
    contention.spin_lock,
    contention.ticket_lock,
    contention.look_back,
)
LAYOUTS = (
    *[Layout(2), Layout(3), Layout(1, warps=2), Layout(1, lanes=2)] * 3,
    *[Layout(1, warps=3), Layout(1, lanes=3), Layout(2, warps=2), Layout(2, lanes=2)] * 2,
    *(Layout(2, cluster=2), Layout(4), Layout(4, cluster=2), Layout(1, warps=2, lanes=2)),
)
ONE_BLOCK = (*[Layout(1, warps=2), Layout(1, lanes=2)] * 2, Layout(1, warps=3), Layout(1, lanes=3))
PAIRS = (Layout(2), Layout(2), Layout(1, warps=2), Layout(1, lanes=2))
ONE_CLUSTER = (
    *[Layout(2, cluster=2)] * 4,
    Layout(2, lanes=2, cluster=2),
    Layout(2, warps=2, cluster=2),
    Layout(3, cluster=3),
)
TWO_WARPS = (Layout(2, lanes=2), Layout(1, warps=2, lanes=2))
DEVICES = (
    *[Layout(2, devices=2)] * 4,
    Layout(3, devices=3),
    Layout(2, lanes=2, devices=2),
    Layout(4, devices=2),
)


def on_devices(k):
    k.pick(*PROTOCOLS)(k)


# Every third seed takes one of these, with a layout that suits it.
SPECIALISED = (
    (pipelines.staged_copies, ONE_BLOCK),
    (pipelines.copied_message, PAIRS),
    (pipelines.copies_arrive, ONE_BLOCK),
    (pipelines.bulk_ring, ONE_BLOCK),
    (pipelines.bulk_stores, ONE_BLOCK),
    (pipelines.stored_message, PAIRS),
    (clusters.remote_exchange, ONE_CLUSTER),
    *[(clusters.remote_ring, ONE_CLUSTER)] * 2,
    (clusters.multicast, ONE_CLUSTER[:5]),
    *[(clusters.remote_protocol, ONE_CLUSTER[:5])] * 2,
    *[(on_devices, DEVICES)] * 2,
    (handoffs.swapped_signals, (*DEVICES[2:6], Layout(2))),
    (handoffs.signed_counts, (*DEVICES[2:6], Layout(2))),
    (long_contests.tiles_ahead, (Layout(2), Layout(2), Layout(3), Layout(2, lanes=2))),
    (long_contests.slots_in_rounds, (Layout(2, lanes=2), Layout(1, lanes=3), Layout(1, warps=2))),
    (long_contests.last_skips_the_wait, (Layout(2), Layout(3), Layout(1, warps=2), Layout(1, lanes=3))),
    (long_contests.window, (*TWO_WARPS, Layout(2, lanes=3))),
    *[(warps.voted_poll, TWO_WARPS)] * 2,
    (warps.warp_ticket, (*TWO_WARPS, Layout(1, lanes=3))),
    (warps.last_warp, TWO_WARPS),
    (warps.shuffled_values, (Layout(1, lanes=2), Layout(1, lanes=3), Layout(1, warps=2, lanes=2))),
    (warps.named_barriers, (Layout(1, warps=2), Layout(1, warps=3), Layout(1, warps=2, lanes=2))),
    *[(unstructured.loose_flags, (*PAIRS, *PAIRS, Layout(3), Layout(1, lanes=3)))] * 3,
    *[(unstructured.loose_copies, ONE_BLOCK[:2])] * 2,
    (unstructured.loose_cluster, (*ONE_CLUSTER[:5], ONE_CLUSTER[4])),
    *[(unstructured.loose_mix, ONE_BLOCK[:2])] * 2,
    (unstructured.loose_lanes, (Layout(1, lanes=2), Layout(1, lanes=3), Layout(2, lanes=2))),
)


def generate(seed):
    rng = random.Random(seed)
    if seed > 200 and seed % 25 == 0:  # a further entry in a table would change the kernel of every seed
        return _specialised(rng, [(block_fences, (Layout(2, lanes=2), Layout(2, warps=2)))])
    if seed % 3 == 0:
        return _specialised(rng, SPECIALISED)
    builder = Builder(rng, rng.choice(LAYOUTS))
    protocols = rng.choices(PROTOCOLS, k=2 if builder.threads == 2 and rng.random() < 0.25 else 1)
    for protocol in protocols:
        protocol(builder)
    pattern = protocols[0].__name__ if len(protocols) == 1 else "two_protocols"
    return mutated(rng, _with_setup(builder, _kernel(pattern, builder), "barrier.sync 0"), SMALL)


def _specialised(rng, choices):
    protocol, layouts = rng.choice(choices)
    protocol(builder := Builder(rng, rng.choice(layouts)))
    barrier = "barrier.sync 0"
    if builder.layout.cluster > 1:
        only_inits = all(line.startswith("mbarrier") for line in builder.setup) and rng.random() < 0.5
        arrive = "init_fence; cluster.arrive.relaxed" if only_inits else "cluster.arrive.release"
        barrier = f"{arrive}; cluster.wait"
    kernel = _kernel(protocol.__name__, builder)
    if protocol.__module__ == unstructured.__name__:
        return _with_setup(builder, kernel, barrier)
    if rng.random() < 0.85:  # most changes to the setup make faults that hide any subtler one
        return _with_setup(builder, mutated(rng, kernel, ANY), barrier)
    return mutated(rng, _with_setup(builder, kernel, barrier), ANY)


def _kernel(pattern, builder):
    return Kernel(pattern, builder.layout, tuple(builder.lines), builder.sizes)


def _with_setup(builder, kernel, barrier):
    setup = ("bne t, 0, Ready", *builder.setup, "Ready:", *barrier.split("; ")) if builder.setup else ()
    return with_lines(kernel, 0, 0, *setup)
