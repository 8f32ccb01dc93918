"""Explains a deadlock in which the value that a poll waits for was overwritten before it looked."""

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Access, Fault, Grid, Load, flow_of
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.polls import Polls
from ptxgen.verify.spin.regions import Region, regions_of
from ptxgen.verify.spin.variants import replay_with


def overwritten_value(polls: Polls) -> Fault | None:
    for grid in polls.ordering.machine.grids:
        for pc, lanes in grid.spinning.items():
            op = grid.program.code[pc]
            region = regions_of(flow_of(grid.program)).at(op) if isinstance(op, Load) else None
            if region and (fault := _missed(polls, grid, region, lanes[:1])):
                return fault
    return None


def _missed(polls: Polls, grid: Grid, region: Region, lane: Array) -> Fault | None:
    """Would the poll end if its words held what they did when one of their writes was made?"""
    iteration = polls.attempt(grid, region, lane)
    readable = [
        polls.history.readable(grid.first + lane, polls.newest(step.op, step.locations))[1]
        for step in iteration.columns
        if isinstance(step.op, Access) and step.op.scope
    ]
    if len(readable) < len(iteration.columns):
        return None
    rows = polls.history.rows
    for writes in readable:
        for write, successor in zip(writes[-2::-1].tolist(), writes[:0:-1].tolist(), strict=True):
            values = [rows["value"][w[w < successor].max(initial=w[0])] for w in readable]
            if not replay_with(iteration, np.zeros(1, np.int64), np.array([values])).rejected[0]:
                return _fault(polls, iteration, write, successor)
    return None


def _fault(polls: Polls, iteration: Iteration, write: int, successor: int) -> Fault:
    ordering, grid, rows = polls.ordering, iteration.grid, polls.history.rows
    notes = []
    for row, action in ((write, "writes the value that it waits for"), (successor, "overwrites it")):
        if rows["depth"][row]:
            event = int(rows["stamp"][row])
            writer = grid.machine.name(ordering.thread_of(event))
            notes += ordering.op_of(event).place.notes(f"{writer} {action}")
    return grid.fault(
        "missed-value",
        f"can wait for ever: {grid.spaces.describe(int(rows['location'][write]))} is overwritten "
        "before it sees the value that it polls for",
        iteration.columns[0].op,
        iteration.lanes,
        "let the writer wait until the value is seen, use more slots, or accept later values too (`>=`)",
        notes,
    )
