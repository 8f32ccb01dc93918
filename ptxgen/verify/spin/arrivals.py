"""Finds the wait that the last thread to arrive at a barrier skips.

if (atomicAdd(count, 1) == n - 1) signal(); else wait();
"""

import functools
from typing import NamedTuple

from ptxgen.analysis import graph
from ptxgen.bitsets import bits
from ptxgen.sim.api import Access, Exit, Fence, Flow, Load, Op


class OthersWait(NamedTuple):
    """The arm `pcs`, from `start` up to `end`. It only polls, ignores the ticket, and leaves no result."""

    start: int
    pcs: set[int]
    end: int


@functools.lru_cache(maxsize=256)
def others_wait(flow: Flow, draw: int) -> OthersWait | None:
    code, branch = flow.code, draw + 1
    while (
        min(flow.successors[branch], default=0) > branch
        and len(flow.successors[branch]) == 1
        and _is_quiet(code[branch])
    ):
        branch = flow.successors[branch][0]
    if len(targets := flow.trap_free[branch]) != 2:
        return None
    tainted, end = flow.taint([(draw + 1, flow.writes[draw])]), flow.reconvergence[branch]
    arms = [graph.reachable(flow.trap_free, [target], end.__ne__) for target in targets]
    for start, pcs, others in zip(targets, arms, arms[::-1], strict=True):
        ops = [code[pc] for pc in pcs]
        if (
            tainted.get(branch, 0) & flow.reads[branch]
            and any(op.in_wait_loop for op in ops)
            and all(_is_quiet(op) or (isinstance(op, Load) and op.polls) for op in ops)
            and not any(tainted.get(pc, 0) & flow.reads[pc] for pc in pcs)
            and not flow.live[end] & bits(slot for op in ops for slot in op.writes)
            and pcs.isdisjoint(others)
            and any(isinstance(code[pc], Access) and code[pc].scope for pc in others)
            and not any(flow.polls(code[pc]) for pc in others)
        ):
            return OthersWait(start, pcs, end)
    return None


def _is_quiet(op: Op) -> bool:
    if isinstance(op, Fence):
        return bool(op.scope) and not op.event.for_shared
    return op.thread_local and not isinstance(op, Exit)
