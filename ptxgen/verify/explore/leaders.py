"""Tells whether it matters which lane `elect.sync` picks.

If all that the election steers is computed from values that the whole warp shares, the leader makes the same
accesses whichever lane it is. A lane that it races with is then not both the first and the last, so those two
leaders stand for all. Otherwise each must be tried.
"""

import functools

import numpy as np

from ptxgen.backend import Array
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Flow, Grid, Op, Program, flow_of
from ptxgen.sizes import WARP
from ptxgen.verify.values.tracker import before

LEADER_MATTERS = "the lane of the leader"


def watch_leaders(grid: Grid) -> None:
    """The run adds `LEADER_MATTERS` to its choosers, if a value that varies by lane meets an election."""
    flow = flow_of(grid.program)
    if any(flow.is_used(op, op.writes[:1]) for op in _elections(flow)):  # the leader's number
        grid.machine.choosers.add(LEADER_MATTERS)
    steered, decided = _steered(flow)
    for pc in steered:
        inputs = members(flow.reads[pc] & ~decided)
        if slots := [slot for slot in inputs if flow.slots[slot].kind in ("register", "special")]:
            before(grid, pc, functools.partial(_compare_lanes, grid, slots))


def _compare_lanes(grid: Grid, slots: list[int], lanes: Array) -> None:
    warps = np.unique(lanes // WARP)[:, None] * WARP + np.arange(WARP)
    exists = grid.shape.thread(warps) < grid.shape.threads
    for slot in slots:
        values = grid.registers[slot][warps]
        if ((values != values[:, :1]) & exists).any():
            grid.machine.choosers.add(LEADER_MATTERS)


def _elections(flow: Flow) -> list[Op]:
    return [op for op in flow.code if op.text.startswith("elect.")]


def leader_expects_bytes(program: Program) -> bool:
    """Whether an election steers an `expect_tx`. CUTLASS gives that to the leader only if it is lane 0."""
    return any("expect_tx" in program.code[pc].text for pc in _steered(flow_of(program))[0])


@functools.lru_cache(maxsize=16)
def _steered(flow: Flow) -> tuple[set[int], int]:
    """The operations that depend on an election, and as bits the slots that they write."""
    return flow.decided_by(bits(slot for op in _elections(flow) for slot in op.writes), flow.code)
