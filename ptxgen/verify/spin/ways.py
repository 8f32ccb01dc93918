"""Lists the ways in which the time-outs of a poll can take effect.

The poll can fail until one of them expires. Or it passes so late that it still counts as too late: the clock
is also read after the read that passes, or the code after the loop compares the count with a limit.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from operator import or_

import numpy as np

from ptxgen.analysis.dataflow import solve
from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Flow, Op
from ptxgen.verify.spin.expiry import Expiring, expiring_tests, hidden_slots
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.regions import Region
from ptxgen.verify.spin.remembering import remembers
from ptxgen.verify.spin.replay import NOWHERE, SPINS
from ptxgen.verify.spin.timeouts import is_private
from ptxgen.verify.spin.way_out import WAY, WayOut, timeouts_of

# Ways, and for each the values that its poll finds.
Ways = tuple[Array, Array]


def failures(region: Region, rows: Array, values: Array) -> Ways:
    return _product(rows, values, [(timeout, 0, 0, 0, False, False) for timeout in _choices(region)])


def aborts(region: Region, rows: Array, values: Array, readers: list[Op]) -> Ways:
    """Any of the `readers` can be the first to see an abort flag, just as a time-out expires or before.

    In a loop that does not remember, all iterations after the first are alike.
    """
    timers = [(0, False), *((timeout, True) for timeout in _choices(region) if timeouts_of(region))]
    kinds = [
        (timeout, 0, op.pc, look, expires, False)
        for op in readers
        for look in (1, 2)
        for timeout, expires in timers
    ]
    return _product(rows, values, kinds)


def late_passes(iteration: Iteration, rows: Array, values: Array) -> Ways:
    """Those that lead elsewhere than a pass in good time. The `rows` can fail first, on these `values`.

    The first try may lie outside the loop, so a poll passes at its first look or at its second.
    """
    assert iteration.region
    timeouts, flow = timeouts_of(iteration.region), iteration.region.flow
    flips = range(1 + any(op.loop.verdict for op in timeouts))
    are_several = len({id(op.loop) for op in timeouts}) > 1
    choices = [0, *(op.pc for op in timeouts)] if are_several else _choices(iteration.region)
    kinds = [(0, False, False), *itertools.product(choices, [True], flips)]
    kinds += [(0, False, True)] * (len(flips) - 1)
    words = (values != iteration.values[rows]).any(axis=2).argmax(axis=1)
    (rows, _), at = np.unique([rows, words], axis=1, return_index=True)
    first = (
        np.arange(len(iteration.lanes)) if any(_runs_before(flow, op) for op in timeouts) else np.unique(rows)
    )
    parts = (
        _product(chosen, found, [(timeout, look, 0, 0, *rest) for timeout, *rest in kinds])
        for look, chosen, found in ((1, first, iteration.values[first]), (2, rows, values[at]))
    )
    ways, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    if not len(ways):
        return ways, values
    is_late = _differ(WayOut(iteration, ways, values), np.arange(len(ways)) // len(kinds) * len(kinds))
    return ways[is_late], values[is_late]


def are_tried(iteration: Iteration, reads: Array, values: Array, rejected: Array) -> Array:
    """After the run: for which of these other values the ways out that were tried stand.

    They were tried with one older write at a time. That is all there is, or else the values must not count.
    """
    assert iteration.region
    rows, columns = reads["row"], reads["column"]
    uses_values = any(op.loop.uses_values for op in timeouts_of(iteration.region))
    if not (
        uses_values or (iteration.aborts and _abort_uses_values(iteration.region, iteration.columns[0].op))
    ):
        return ~rejected | np.isin(rows, iteration.gave_up)
    words = np.unique([rows, iteration.keys[rows, columns]], axis=1)
    is_alone = np.bincount(rows if remembers(iteration.region) else words[0])[rows] < 2
    is_tried = np.isin(iteration.names(rows, columns, values), iteration.gave_up_on) & is_alone
    return np.where(rejected, is_tried, ~np.isin(rows, iteration.late))


@functools.lru_cache(maxsize=256)
def _abort_uses_values(region: Region, first: Op) -> bool:
    """Whether one read of a loop can end it while what its `first` read has found is still needed."""
    flow, pointer = region.flow, getattr(first, "pointer", None)
    reads = [op for pc in region.pcs if (op := flow.code[pc]).polls]
    polled, others = (
        flow.taint(
            (op.pc + 1, flow.writes[op.pc])
            for op in reads
            if (getattr(op, "pointer", None) == pointer) is ours
        )
        for ours in (True, False)
    )
    for pc in (pc for pc in region.pcs if others.get(pc, 0) & flow.reads[pc] and len(flow.trap_free[pc]) > 1):
        if any(
            polled.get(to, 0) & flow.needed[to] and not flow.code[to].in_wait_loop
            for to in flow.trap_free[pc]
        ):
            return True
    return False


def can_be_late(iteration: Iteration) -> bool:
    """Whether a timer can turn a poll that has not failed, which no run of the hasty program shows."""
    if not (iteration.region and iteration.columns and timeouts_of(iteration.region)):
        return False
    return len(late_passes(iteration, NOWHERE, iteration.values[:0])[0]) > 0


@functools.lru_cache(maxsize=256)
def _runs_before(flow: Flow, op: Expiring) -> bool:
    """Whether the timer can be far on before the poll fails: a clock, or a count from an earlier wait."""
    entries = {pc for inside in op.loop.pcs for pc in flow.predecessors[inside]} - op.loop.pcs
    moved = functools.reduce(or_, (_timers(flow).get(pc, 0) for pc in entries), flow.clock_slots)
    return bool(moved & bits((*op.test.moving, *op.test.op.reads)))


def _choices(region: Region) -> list[int]:
    return [0, *(op.pc for op in timeouts_of(region) if not op.loop.has_one_way_out)]


def _product(rows: Array, values: Array, kinds: Sequence[tuple[object, ...]]) -> Ways:
    ways = np.tile(np.array([(0, *kind) for kind in kinds], WAY), len(rows))
    ways["row"] = rows.repeat(len(kinds))
    return ways, values.repeat(len(kinds), axis=0)


def _differ(replay: WayOut, usual: Array) -> Array:
    """Which rows are in another state than their `usual` one at the first access after the poll."""
    assert replay.iteration.region
    flow, poll = replay.region.flow, replay.iteration.region.pcs
    loops = {pc for op in expiring_tests(flow) if op.pc in poll for pc in op.loop.pcs}
    plain = {op.pc for op in flow.code if is_private(op)} - flow.loops.keys()
    replay.region = replace(replay.region, pcs=replay.region.pcs & (poll | loops | plain))
    replay.has_failed[:] = False  # so that it goes through the later waits of the same poll too
    replay.run()
    differ: Array = replay.stops != replay.stops[usual]
    for step in replay.accesses:
        made = np.isin(np.arange(len(usual)), step.rows)
        differ |= made != made[usual]
    for pc, rows in groups(replay.stops):
        changed = bits(replay.registers) & flow.needed[pc] & ~hidden_slots(flow)
        for slot in members(changed & ~_timers(flow).get(pc, 0)):
            differ[rows] |= replay.registers[slot][rows] != replay.registers[slot][usual[rows]]
    differ &= replay.stops[usual] != SPINS
    return differ


@functools.lru_cache(maxsize=16)
def _timers(flow: Flow) -> dict[int, int]:
    """The slots that are computed from timers, but not by their tests. Taint analysis follows those."""
    tests = expiring_tests(flow)
    judges = {*tests, *(op.loop.verdict for op in tests)}

    def transfer(pc: int, slots: int) -> list[tuple[int, int]]:
        op, after = flow.code[pc], flow.tainted_after(pc, slots)
        after &= ~bits((op.test.op if isinstance(op, Expiring) else op).writes if op in judges else ())
        return flow.live_only((target, after) for target in flow.successors[pc])

    return solve(((op.pc, bits(op.test.moving)) for op in tests), transfer, or_)
