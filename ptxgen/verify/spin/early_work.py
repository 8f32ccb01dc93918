"""Finds the accesses that a thread can make between a look at a word and the wait that follows if it failed.

A poll is carried out as one step, on the last value. These accesses must not gain what that value releases.
"""

import functools

from ptxgen.analysis import graph
from ptxgen.sim.api import Access, Compute, Flow, Load, Op, Store
from ptxgen.verify.spin.regions import Region, regions_of


def is_work(flow: Flow, op: Op) -> bool:
    """Whether it is a plain access outside any innermost spin."""
    return isinstance(op, Load | Store) and not (op.scope or op.pc in regions_of(flow).in_inner_waits)


@functools.lru_cache(maxsize=256)
def works_before_waiting(region: Region) -> bool:
    """Whether such an access counts, be it plain or a strong read of a word that the spins do not poll."""
    flow, spins = region.flow, regions_of(region.flow).in_inner_waits
    ops = [op for pc in _before_waits(region) if isinstance(op := flow.code[pc], Access)]
    polled = {op.pointer for op in ops if op.pc in spins and op.polls}
    work = (op for op in ops if op.pc not in spins and not (op.polls and op.pointer in polled))
    return any(counts_on_failure(region, op) for op in work if op.pc != region.start)


@functools.lru_cache(maxsize=256)
def counts_on_failure(region: Region, op: Op) -> bool:
    """Whether it stores, or a lane that goes on to wait uses what it loads, or keeps that while it waits."""
    if not op.writes:
        return True
    flow, held = region.flow, region.flow.taint([(op.pc + 1, region.flow.writes[op.pc])])
    if op.in_wait_loop:
        header, pcs = min((at for at in flow.loops.items() if op.pc in at[1]), key=lambda at: len(at[1]))
    else:
        header, pcs = -1, _before_waits(region)
    users = (flow.code[pc] for pc in pcs if held.get(pc, 0) & flow.reads[pc])
    # The loop may be unrolled.
    is_kept = any(
        pc in held for pc in pcs if pc == header or (flow.code[pc].polls and flow.code[pc].in_wait_loop)
    )
    return is_kept or not all(type(user) is Compute for user in users)


def _before_waits(region: Region) -> set[int]:
    flow = region.flow
    waits = (pc for pc in region.pcs if flow.code[pc].polls and flow.code[pc].in_wait_loop)
    return graph.reachable(flow.predecessors, waits, region.pcs.__contains__)
