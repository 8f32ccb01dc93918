"""Replays threads from a poll that keeps failing, through its time-out or abort flag, to their exit."""

import functools
from collections.abc import Callable

import numpy as np

from ptxgen.arrays import add_lanes
from ptxgen.backend import Array
from ptxgen.sim.api import Access, Atomic, Exit, Flow, Op, Print, Store, flow_of
from ptxgen.verify.spin.expiry import AT_ONCE, NEVER, Expiring, expiring_tests, with_short_waits
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.regions import Region, can_replay
from ptxgen.verify.spin.replay import SPINS, Replay, Scratch
from ptxgen.verify.spin.steps import Step, is_weak_load, keys_of

# The key of a word, and a value that a thread gives it as it gives up, or None if that can vary.
Alarm = tuple[int, int | None]
# How a row of an iteration goes on. Only the `timeout` at that operation can expire, or with 0 each of them.
# Its poll never passes, or else `passes_at` that look. Then the time-out `expires` all the same, or the
# verdict on its count `flips`, or both, or neither. An alarm is first seen by the read that `hears` it, at
# its look number `hears_at`. There the time-out `expires` at its first test, or never.
WAY = np.dtype(
    [(name, np.int64) for name in ("row", "timeout", "passes_at", "hears", "hears_at")]
    + [("expires", bool), ("flips", bool)]
)


def timeouts_of(region: Region) -> list[Expiring]:
    loops = _loops_of(region.flow, region.pcs)
    return [op for op in expiring_tests(region.flow) if op.test.exits and op.pc in loops]


class WayOut(Replay):
    """Runs the hasty program for as long as no other thread can change its course. It can see one `alarm`.

    Each row takes one of the `ways`, and its poll reads the `values` until it passes. A row that has seen the
    alarm stops at its next strong read, since that could let the poll pass or find another alarm.
    """

    def __init__(self, iteration: Iteration, ways: Array, values: Array, alarm: Alarm | None = None) -> None:
        assert iteration.region
        rows, self.ways = ways["row"], ways
        grid, lanes = iteration.grid, iteration.lanes[rows]
        flow = flow_of(with_short_waits(grid.program, patient=False))
        alone = (op for op in flow.code if op.neutral_vote is None and not isinstance(op, Exit))
        alone = (op for op in alone if op.pc not in flow.must_trap)
        pcs = frozenset(
            op.pc for op in alone if can_replay(op) or _is_silent(flow, op) or isinstance(op, Print)
        )
        region = Region(flow, iteration.region.start, pcs, (), (1 << len(flow.slots)) - 1)
        super().__init__(grid, region, lanes, Scratch(lambda slot: grid.registers[slot][lanes]))
        self.iteration, self.keys, self.values = iteration, iteration.keys[rows], values.copy()
        self._is_changed = (values != iteration.values[rows]).any(axis=2)
        self.accesses: list[Step] = []
        self.alarm, self.raised = alarm, dict[Alarm, set[Op]]()  # with the writes that raise each
        self._loops_of = _loops_of(flow, iteration.region.pcs)
        self._timeouts = timeouts_of(iteration.region)
        self._verdicts, self._flips = {op.loop.verdict for op in self._timeouts}, ways["flips"].copy()
        for op in self._timeouts:
            is_other = (ways["timeout"] > 0) & (ways["timeout"] != op.pc)
            if alarm:
                self.registers[op.hidden[2]][:] = np.where(ways["expires"], AT_ONCE, NEVER)
            self.registers[op.hidden[2]][is_other | (ways["passes_at"] > 0)] = NEVER
        self._looks, self._flag_looks = np.zeros((2, len(rows)), np.int64)
        # Once a row has left the loop in which its poll failed, a read may find any value.
        self.has_failed, self._has_left = np.zeros((2, len(rows)), bool)
        self.has_failed |= ways["passes_at"] > 0
        self._failed_in = np.zeros(len(rows), np.int64)

    @property
    def all_exit(self) -> bool:
        """A row may go on waiting only if it never comes to see the alarm."""
        stops = self.stops[(self.stops != SPINS) | self._has_left | (not self.alarm)]
        return all(pc >= 0 and isinstance(self.grid.program.code[pc], Exit) for pc in set(stops.tolist()))

    @property
    def only_traps(self) -> bool:
        """Whether all the threads trap, on nothing that they have read since."""
        reads = (step for step in self.accesses if not isinstance(step.op, Store))
        return set(self.stops.tolist()) <= self.region.flow.must_trap and not any(reads)

    def find(self, op: Op, rows: Array, keys: Array, held: Callable[[], Array]) -> tuple[Array, Array]:
        if is_weak_load(op):
            return held(), np.ones(len(rows), bool)
        matches = self.keys[rows] == keys[:, None]
        looking = rows[(matches & self._is_changed[rows]).any(axis=1) | (self.ways["passes_at"][rows] == 1)]
        self._looks[looking] += 1
        self._pass(looking[self._looks[looking] == self.ways["passes_at"][looking]])
        values, found = self.iteration.side_reads.lookup(keys)
        found &= op in self.iteration.side_reads.ops
        is_waiting = ~self._has_left[rows]
        if self.alarm:
            hears = (keys == self.alarm[0]) & (self.ways["hears"][rows] == op.pc)
            self._flag_looks[rows[hears]] += 1
            hears &= self._flag_looks[rows] == self.ways["hears_at"][rows]
            values[hears, 0], self._has_left[rows[hears]] = self.alarm[1] or 0, True
        polled, columns = matches.any(axis=1), matches.argmax(axis=1)
        values[polled] = self.values[rows, columns][polled]
        self.has_failed[rows] |= polled & self._is_changed[rows, columns]
        return values, (found | polled) & is_waiting

    def _pass(self, rows: Array) -> None:
        ways = self.ways[rows]
        self.values[rows] = self.iteration.values[ways["row"]]
        for op in self._timeouts:
            self.registers[op.hidden[2]][rows[ways["expires"] & np.isin(ways["timeout"], (0, op.pc))]] = (
                AT_ONCE
            )

    def note(self, step: Step) -> None:
        # Each element of a vector is noted, and its first stands for the whole access.
        is_first = isinstance(step.op, Access) and len(step.rows) and step.locations[0] % step.op.bytes == 0
        if is_first and not (step.op.polls and self.region.flow.polls(step.op)):
            self.accesses.append(step)
            if isinstance(op := step.op, Store | Atomic) and op.scope:
                self._raise(op, step)

    def _raise(self, op: Store | Atomic, step: Step) -> None:
        is_plain = op.bytes == op.word and (isinstance(op, Store) or op.operator in ("exch", "or", "max"))
        words = step.words
        if is_plain and isinstance(op, Atomic):
            words = op.updated(op.fetch(self.grid, step.locations), op.given(self.registers, step.rows))
        for element in range(op.count):
            keys = keys_of(op, step.locations + element * op.size).tolist()
            for alarm in set(zip(keys, words[0].tolist() if is_plain else [None] * len(keys), strict=True)):
                self.raised.setdefault(alarm, set()).add(op)

    def _step(self, op: Op, rows: Array) -> None:
        loop, entered = self._loops_of.get(op.pc, 0), self._failed_in[rows]
        self._has_left[rows] |= (entered != 0) & (entered != loop)
        self._failed_in[rows[self.has_failed[rows]]] = loop
        if isinstance(op, Print):
            add_lanes(self._active, op.pc + 1, rows)
        else:
            super()._step(op, rows)
        if op in self._verdicts:
            for slot in op.writes:
                self.registers[slot][rows] ^= self._flips[rows]
            self._flips[rows] = False

    def _access(self, op: Op, rows: Array) -> Array:
        if not (isinstance(op, Atomic) and _is_silent(self.region.flow, op)):
            return super()._access(op, rows)
        rows, locations = self._locate(op, rows)
        self.note(Step(op, rows, locations))
        return rows


@functools.lru_cache(maxsize=256)
def _loops_of(flow: Flow, region: frozenset[int]) -> dict[int, int]:
    """For each operation in a spin of the region, a positive number that names the outermost one.

    A region need not hold all of a spin, such as the jump back to its header.
    """
    loops, numbers = sorted(flow.wait_loops.values(), key=len), dict[int, int]()
    for number, pcs in enumerate(loops, 1):
        if pcs <= region or any(flow.code[pc].polls for pc in pcs & region - numbers.keys()):
            numbers |= dict.fromkeys(pcs, number)
    return numbers


def _is_silent(flow: Flow, op: Op) -> bool:
    """Whether it is a write from which the thread learns nothing."""
    return isinstance(op, Store) or (isinstance(op, Atomic) and not flow.polls(op))
