"""Rewrites a program so that its spin loops time out within a few iterations, or never.

Failed iterations change only the timers. So a thread that gives up after a million does just what one does
that gives up after three, once the timers are moved on to the limit. The *hasty* program does that, and
running it in every order covers every time at which a time-out can expire. In the *patient* program none
does. In both, a periodic check is made on every iteration after the first.
"""

import copy
import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import Branch, Clock, Compute, Flow, Place, Program, Slot, flow_of
from ptxgen.verify.spin.replay import mix
from ptxgen.verify.spin.timeouts import TimedLoop, TimerTest, timed_loops

# A test's stage: it has not run; it has; its timer has moved; and it has run once more.
_UNUSED, _USED, _MOVED, _LATE = range(4)
# A replay can tell a time-out when to expire.
NEVER, AT_ONCE = 1, 2


class Expiring(Compute):
    """A timer's test that first moves the timer.

    Its `hidden` slots hold its stage, the first value, what a replay has told it, and a hash of the timers'
    first values. It `is_exact` if the search covers both its outcomes.
    """

    def __init__(self, test: TimerTest, loop: TimedLoop, hidden: tuple[int, ...], *, patient: bool) -> None:
        op, kept = test.op, (*hidden, *test.moving)
        super().__init__(self._apply, (*op.reads, *kept), (*op.writes, *kept))
        self.pc, self.text, self.place = op.pc, op.text, op.place
        self.test, self.loop, self.hidden = test, loop, hidden
        self.holds_back = patient and bool(test.exits)
        self.is_exact = loop.is_exact and (patient or loop.has_one_way_out)
        # The periodic checks get their turn before a time-out ends the loop.
        self._due = _LATE if test.exits and not all(other.exits for other in loop.tests) else _MOVED

    def _apply(self, *values: Array) -> tuple[Array, ...]:
        count, at = len(self.test.op.reads), self.test.operand
        operands, (stage, first, told, start, *moving) = list(values[:count]), values[count:]
        now = operands[at]
        first = np.where(stage == _UNUSED, now, first)
        has_moved = now != first
        if self.test.exits and not self.test.step:  # an operand such as `n >> 20` hides that its timer moves
            timers = functools.reduce(mix, moving, np.zeros_like(start))
            start = np.where(stage == _UNUSED, timers, start)
            has_moved |= (timers != start) | self.holds_back
        stage = np.minimum(stage + ((stage != _USED) | has_moved), _LATE)
        is_due, waiting = (stage >= self._due) | (told == AT_ONCE), np.where(told == NEVER, first, now)
        operands[at] = (
            first
            if self.holds_back
            else np.where(is_due & (told != NEVER), self._limit(operands, first, stage), waiting)
        )
        skipped = (operands[at] - now).view(f"i{now.itemsize}")
        moved = (timer + skipped.astype(timer.dtype) for timer in moving)
        return *self.test.op.apply(*operands), stage, first, told, start, *moved

    def has_expired(self, stages: Array) -> bool:
        return bool(self.test.exits and not self.holds_back and (stages >= self._due).all())

    def _limit(self, operands: list[Array], first: Array, stage: Array) -> Array:
        """The timer's value at which the test turns. A time-out that it can never reach does not expire."""
        turn, now, test = self._turn(operands, first, stage), operands[self.test.operand], self.test
        if not test.exits:
            return turn
        number = turn.view(f"i{turn.itemsize}") if ".s" in self.text[4:] else turn
        is_missed = (number > 0) & (turn.astype(np.uint64) > np.uint64(test.most))
        if test.is_equality and test.step:  # a count that wraps round still keeps its low bits
            is_missed |= (operands[1 - test.operand] - now) % (test.step & -test.step) != 0
        return np.asarray(np.where(is_missed, first, turn))

    def _turn(self, operands: list[Array], first: Array, stage: Array) -> Array:
        limit = operands[1 - self.test.operand]
        if self.test.is_equality:  # a periodic check that was made at once is left out only once
            return np.asarray(limit + ((first == limit) & ((stage == _MOVED) | bool(self.test.exits))))

        def outcome(value: Array) -> Array:
            pair = (limit, value) if self.test.operand else (value, limit)
            # A predicate operand is given the value that lets the comparison through.
            more = [np.full(len(value), ".and." in self.text)] * (len(operands) - 2)
            return self.test.op.apply(*pair, *more)[0]

        nearest = [limit, limit + 1, limit - 1]
        number = limit.view(f"i{limit.itemsize}") if ".s" in self.text[4:] else limit
        is_near = [True, number + 1 > number, number - 1 < number]  # the largest or least may mean no limit
        turns = [
            near & (outcome(value) != outcome(first)) for near, value in zip(is_near, nearest, strict=True)
        ]
        turn, step = np.select(turns, nearest, first), max(self.test.step, 1)
        # The timer takes whole steps, so it can overshoot.
        rises = turn.view(number.dtype) > first.view(number.dtype)
        beyond = (step - np.where(rises, turn - first, first - turn) % step) % step
        return np.asarray(np.where(rises, turn + beyond, turn - beyond))


@functools.lru_cache(maxsize=32)
def with_short_waits(program: Program, *, patient: bool) -> Program:
    """Operations keep their numbers, and both programs have the same slots. Either gives the other."""
    code, slots = list(program.code), list(program.slots)
    for op in (tests := expiring_tests(flow_of(program))):
        code[op.pc] = Expiring(op.test, op.loop, op.hidden, patient=patient)
    for loop in () if tests else timed_loops(flow_of(program)):
        for test in loop.tests:
            code[test.op.pc] = Expiring(test, loop, (*range(len(slots), len(slots) + 4),), patient=patient)
            types = np.uint8, slots[test.op.reads[test.operand]].dtype, np.uint8, np.uint64
            slots += (Slot(np.dtype(dtype), key="timer") for dtype in types)
    if code == program.code:
        return program
    for guard in _deadline_traps(flow_of(program)):
        code[guard.pc] = guard
    rewritten = replace(program, code=code, slots=slots)
    flow_of(rewritten)  # marks its spin loops
    return rewritten


def _deadline_traps(flow: Flow) -> Iterator[Branch]:
    """Branches that never trap, in place of those at which a spin traps on the clock alone.

    That is no fault, so it must not show as one where another time-out has moved the clock on.
    """
    timed, loaded = (
        flow.taint((op.pc + 1, flow.writes[op.pc]) for op in flow.code if is_source(op))
        for is_source in (lambda op: isinstance(op, Clock), lambda op: op.polls)
    )
    for op in flow.code:
        is_timed = timed.get(op.pc, 0) & ~loaded.get(op.pc, 0) & flow.reads[op.pc]
        is_guard = op.in_wait_loop and flow.guards_trap(op.pc)
        if isinstance(op, Branch) and is_guard and is_timed and not flow.joins_conditions(op.pc):
            guard = copy.copy(op)
            guard.targets = flow.trap_free[op.pc][:1] * len(op.targets)
            yield guard


def has_timeout(program: Program) -> bool:
    return any(test.exits for loop in timed_loops(flow_of(program)) for test in loop.tests)


def gives_up_at(program: Program, place: Place) -> bool:
    """Whether the instruction is in a spin of the rewritten program that has a time-out."""
    loops = (op.loop for op in expiring_tests(flow_of(program)) if op.test.exits)
    return any(program.code[pc].place is place for loop in loops for pc in loop.pcs)


@functools.lru_cache(maxsize=16)
def expiring_tests(flow: Flow) -> list[Expiring]:
    return [op for op in flow.code if isinstance(op, Expiring)]


@functools.lru_cache(maxsize=16)
def judged_counts(flow: Flow) -> dict[int, int]:
    """As bits, the slots at each operation that hold the count of a patient spin, on its way to a verdict."""
    loops = (op.loop for op in expiring_tests(flow) if op.holds_back and op.loop.verdict)
    return flow.taint(entry for loop in loops for entry in loop.counts.items())


def hidden_slots(flow: Flow) -> int:
    """As bits, the slots that the kernel cannot name: the simulated time, and the state of these tests."""
    return flow.clock_slots | bits(slot for op in expiring_tests(flow) for slot in op.hidden)
