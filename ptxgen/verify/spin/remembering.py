"""Finds the polls whose failed iterations leave something behind, such as the value that was read last.

In any other poll, only the last iteration counts. So it is enough to replay it with each value by itself.
"""

import functools
from operator import or_

from ptxgen.analysis import graph
from ptxgen.bitsets import bits
from ptxgen.verify.spin.expiry import expiring_tests, hidden_slots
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


def _carries_values(region: Region, pcs: set[int]) -> bool:
    """Whether a read can come round to itself, with some result of the loop needed all the way."""
    flow = region.flow
    timers = hidden_slots(flow) | bits(slot for op in expiring_tests(flow) for slot in op.test.moving)
    written = bits(slot for pc in pcs for slot in flow.code[pc].writes) & ~timers
    carrying = {pc for pc in pcs if flow.needed[pc] & written}
    for op in (flow.code[pc] for pc in carrying if flow.code[pc].polls):
        if op.pc in graph.reachable(flow.successors, [op.pc + 1], carrying.__contains__):
            # A loop over several words reads each once. Only a loop around it can repeat them.
            moves = flow.taint((pc + 1, flow.writes[pc]) for pc in pcs if flow.counts(pc))
            if not moves.get(op.pc, 0) & bits(op.controls):
                return True
    return False
