"""Finds the polls whose failed iterations leave something behind, such as the value that was read last.

In any other poll, only the last iteration counts. So it is enough to replay it with each value by itself.
"""

import functools
from operator import or_

from ptxgen.analysis import graph
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Flow
from ptxgen.verify.spin.expiry import expiring_tests, hidden_slots
from ptxgen.verify.spin.loop_flow import LoopFlow
from ptxgen.verify.spin.regions import Region


@functools.lru_cache(maxsize=1024)
def remembers(region: Region) -> bool:
    loops = (pcs & region.pcs for pcs in region.flow.loops.values())
    return any(_carries_values(region, pcs) for pcs in loops if pcs)


@functools.lru_cache(maxsize=1024)
def remembers_together(region: Region) -> bool:
    """Whether one register carries what several of its reads have found into the next iteration."""
    flow, seen, shared = region.flow, 0, 0
    for pc in (pc for pc in region.pcs if flow.code[pc].polls and flow.code[pc].in_wait_loop):
        held = flow.taint([(pc + 1, flow.writes[pc])])
        carried = functools.reduce(or_, (held.get(at, 0) for at in flow.wait_loops.keys() & region.pcs), 0)
        seen, shared = seen | carried, shared | seen & carried
    return remembers(region) and shared != 0


@functools.lru_cache(maxsize=1024)
def looks_back(region: Region) -> bool:
    """Whether a loop keeps something for the next iteration only, as it would to compare two of them.

    Other loops collect results: each register is updated from itself, or decides whether a read is made.
    """
    flow = region.flow
    for header in flow.loops.keys() & region.pcs:
        loop = LoopFlow(flow, flow.loops[header])
        for slot in members(flow.needed[header] & _results(flow, loop.pcs)):
            held = loop.follow([(header, 1 << slot)])
            skipped = (flow.arms(op.pc) for op in loop.users(held) if len(flow.trap_free[op.pc]) > 1)
            ends = loop.pcs.intersection(flow.predecessors[header])
            if not (
                any(flow.tainted_after(pc, held.get(pc, 0)) >> slot & 1 for pc in ends)
                or any(header not in arms and any(flow.code[pc].polls for pc in arms) for arms in skipped)
            ):
                return True
    return False


def _results(flow: Flow, pcs: set[int]) -> int:
    """As bits, what the operations write, apart from timers."""
    timers = hidden_slots(flow) | bits(slot for op in expiring_tests(flow) for slot in op.test.moving)
    return bits(slot for pc in pcs for slot in flow.code[pc].writes) & ~timers


def _carries_values(region: Region, pcs: set[int]) -> bool:
    """Whether a read can come round to itself, with some result of the loop needed all the way."""
    flow, written = region.flow, _results(region.flow, pcs)
    carrying = {pc for pc in pcs if flow.needed[pc] & written}
    for op in (flow.code[pc] for pc in carrying if flow.code[pc].polls):
        if op.pc in graph.reachable(flow.successors, [op.pc + 1], carrying.__contains__):
            # A loop over several words reads each once. Only a loop around it can repeat them.
            moves = flow.taint((pc + 1, flow.writes[pc]) for pc in pcs if flow.counts(pc))
            if not moves.get(op.pc, 0) & bits(op.controls):
                return True
    return False
