"""Finds the spin loops that count their iterations or read the clock, and the comparisons that they make.

    while (!load_acquire(flag)) {
      if (++spins % 1024 == 0 && load(abort)) return;   // a periodic check
      if (clock64() - start > limit) return;            // a time-out
    }

A failed iteration of such a loop changes nothing but its *timers*: the counters and the clock. A comparison
that only guards a trap or sets a back-off is left out, since no effect depends on it.
"""

import functools
import itertools
import math
import re
from dataclasses import dataclass
from operator import or_

from ptxgen.analysis import graph
from ptxgen.analysis.registers import spread
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Atomic, Branch, Clock, Compute, Fence, Flow, Op
from ptxgen.verify.spin.loop_flow import UNBOUNDED, LoopFlow

_INTEGER_TEST = re.compile(r"setp\.(\w+)\.(\w+\.)?[bsu]\d+$")
_IDEMPOTENT = ("cas", "exch", "and", "or", "min", "max")


@dataclass(frozen=True)
class TimerTest:
    """Compares the timer's value in its operand number `operand` with a limit that the loop does not change.

    `moving` are the slots that advance with that operand. `exits` are where a time-out can leave the loop.
    They advance by multiples of `step`, which is 0 if it is not known. The operand cannot exceed `most`.
    """

    op: Compute
    operand: int
    is_equality: bool
    moving: tuple[int, ...]
    exits: frozenset[int]
    step: int
    most: int


@dataclass(frozen=True)
class TimedLoop:
    """`is_exact` says that its tests can be made to expire early without hiding anything that it can do.

    `has_one_way_out` says that it does not matter which of its time-outs expires. `counts` are the slots, at
    each exit, that are computed from its counters. `verdict` is the one comparison by which the code after it
    asks whether it gave up: `if (tries == limit)`.
    """

    pcs: set[int]
    tests: list[TimerTest]
    is_exact: bool
    has_one_way_out: bool
    counts: dict[int, int]
    verdict: Op | None
    uses_values: bool  # what follows a time-out can depend on what the failed iterations have read


def is_private(op: Op) -> bool:
    return op.thread_local or isinstance(op, Fence)


@functools.lru_cache(maxsize=16)
def timed_loops(flow: Flow) -> list[TimedLoop]:
    return [timed for header, pcs in flow.wait_loops.items() if (timed := _Loop(flow, header, pcs).timed())]


class _Loop(LoopFlow):
    def __init__(self, flow: Flow, header: int, pcs: set[int]) -> None:
        super().__init__(flow, pcs)
        self.header = header
        self.clock = bits(op.reads[0] for op in self.ops if isinstance(op, Clock))
        carried = flow.needed[header] & bits(slot for op in self.ops for slot in op.writes)
        flows = {slot: self.follow([(header, 1 << slot)]) for slot in members(carried)}
        self.timers = {
            slot: held for slot, held in flows.items() if any(slot in op.writes for op in self.users(held))
        }

    def timed(self) -> TimedLoop | None:
        if not self.timers:
            return None
        flow, shared = self.flow, [op for op in self.ops if not op.thread_local]
        counted = self.follow([(self.header, bits(self.timers))])
        results = [(op.pc + 1, flow.writes[op.pc]) for op in shared]
        # Whether a read failed may decide whether a timer advances, but its value may not go into one.
        polled, users = self.follow(results, self.predicates), self.users(counted)
        only_waits = all(op.thread_local for op in users) and all(map(self._repeats_nothing, shared))
        can_pass = self.exits(self.users(self.follow(results, bits(self.timers))))
        if not (only_waits and can_pass) or any(self.timers.keys() & op.writes for op in self.users(polled)):
            return None
        tests, judged = [], self.follow(results)
        for op in users:
            timed = [
                n
                for n, slot in enumerate(op.reads)
                if counted[op.pc] >> slot & 1 and not self.is_predicate(slot)
            ]
            if timed and flow.in_slice[op.pc] and any(map(self.is_predicate, op.writes)):
                form = _INTEGER_TEST.match(op.text)
                if not form or len(timed) > 1 or polled.get(op.pc, 0) & bits(op.reads[:2]):
                    return None
                tests.append(self._test(op, timed[0], form[1] in ("eq", "ne"), judged))
        # Nothing waits for the clock to equal a value. Such a test asks whether the start is known yet.
        tests = [test for test in tests if not (test.is_equality and bits(test.moving) & self.clock)]
        if not tests or self._are_nested([test for test in tests if not test.exits]):
            return None
        timeouts, counts = [test for test in tests if test.exits], self._counts()
        is_one, is_exact = self._has_one_way_out(timeouts, shared), self._is_exact(timeouts, shared)
        held = functools.reduce(or_, judged.values(), 0)
        uses = any(len(t.exits) > 1 or any(flow.needed[end] & held for end in t.exits) for t in timeouts)
        return TimedLoop(self.pcs, tests, is_exact, is_one, counts, self._verdict(timeouts, counts), uses)

    def _test(self, op: Op, operand: int, is_equality: bool, polled: dict[int, int]) -> TimerTest:
        assert isinstance(op, Compute)
        held = {slot: found.get(op.pc, 0) for slot, found in self.timers.items()}
        sources = bits(timer for timer, slots in held.items() if slots >> op.reads[operand] & 1)
        sources = sources & self.clock or sources
        moving = (
            functools.reduce(or_, (held[timer] for timer in members(sources))) & self.flow.live[op.pc + 1]
        )
        moving = moving & ~bits(self.timers) | sources | 1 << op.reads[operand]
        deciders = self.users(self.follow([(op.pc + 1, bits(op.writes))]))
        exits = self.exits(deciders) or self._assertions(deciders, polled)
        slots = tuple(slot for slot in members(moving) if not self.is_predicate(slot))
        most = self.largest(op.reads[operand], is_signed=".s" in op.text[4:])
        return TimerTest(op, operand, is_equality, slots, exits, self._step(bits(slots)), most)

    def _step(self, moving: int) -> int:
        """The greatest common divisor of the constants that are added to these slots."""
        flow, steps = self.flow, list[int]()
        numbers = ~self.predicates
        moving = spread(moving, [(flow.writes[op.pc], flow.reads[op.pc] & numbers) for op in self.ops])
        for op in (op for op in self.ops if flow.writes[op.pc] & moving):
            if op.text.startswith(("add.", "sub.")):
                chosen = [o.reads[:2] for o in self.ops if op.reads[-1] in o.writes and o.text[:5] == "selp."]
                for addend in (flow.slots[slot] for slot in (chosen[0] if chosen else op.reads[-1:])):
                    if addend.kind != "constant":
                        return 0
                    size = 1 << 8 * addend.dtype.itemsize
                    steps.append(min(int(addend.key) % size, -int(addend.key) % size))
            elif not op.text.startswith(("mov.", "selp.")):
                return 0
        return math.gcd(*steps)

    def _are_nested(self, checks: list[TimerTest]) -> bool:
        """Periodic checks all turn at once. That hides nothing unless one depends on another."""
        users = [self.users(self.follow([(test.op.pc + 1, bits(test.op.writes))])) for test in checks]
        for ours, theirs in itertools.permutations(users, 2):
            for op in ours:
                ways = [
                    graph.reachable(self.flow.trap_free, [to], (self.pcs - {self.header}).__contains__)
                    for to in self.flow.trap_free[op.pc]
                ]
                if op in theirs or any(len({other.pc in way for way in ways}) > 1 for other in theirs):
                    return True
        return False

    def _assertions(self, deciders: list[Op], polled: dict[int, int]) -> frozenset[int]:
        """Where a time-out ends only an inner spin: the checks of its last value that can then trap."""
        flow = self.flow
        ways = (pc for op in deciders if isinstance(op, Branch) for pc in flow.trap_free[op.pc])
        ahead = graph.reachable(flow.trap_free, ways, lambda pc: pc in self.pcs and not flow.code[pc].polls)
        return frozenset(pc for pc in ahead if flow.guards_trap(pc) and polled.get(pc, 0) & flow.reads[pc])

    def _has_one_way_out(self, timeouts: list[TimerTest], shared: list[Op]) -> bool:
        """Whether its time-outs are copies of one, with reads between them, or leave in the same state."""
        flow, loaded = self.flow, bits(slot for op in shared for slot in op.writes)
        limits = ((test, test.op.reads[1 - test.operand]) for test in timeouts)
        sources = {
            (
                test.op.place.span,
                bits(test.moving) & self.clock,
                flow.slots[limit].kind == "constant" or limit,
            )
            for test, limit in limits
        }
        computed = bits(slot for op in self.ops for slot in op.writes) & ~loaded
        is_same = len({test.exits for test in timeouts}) < 2 and not any(
            flow.needed[end] & computed for test in timeouts for end in test.exits
        )
        tests = {test.op.pc for test in timeouts}
        unread = {pc for pc in self.pcs if not flow.code[pc].polls}
        are_adjacent = any(
            graph.reachable(flow.trap_free, [pc + 1], unread.__contains__) & tests - {pc} for pc in tests
        )
        return is_same or (len(sources) < 2 and not are_adjacent)

    def _is_exact(self, timeouts: list[TimerTest], shared: list[Op]) -> bool:
        """A time-out expires only after a read. Lanes that vote must expire together.

        It must also be known whether the timer gets as far as the limit, which a capped back-off may not.
        """
        flow = self.flow
        if not all(t.step or t.most < UNBOUNDED or self.grows(t.op.reads[t.operand]) for t in timeouts):
            return False
        before = graph.reachable(
            flow.predecessors, (t.op.pc for t in timeouts), lambda pc: not flow.code[pc].polls
        )
        follows_read = 0 not in before and all(flow.code[pc].thread_local or pc in self.pcs for pc in before)
        return follows_read and not (self.clock and any(op.neutral_vote is not None for op in shared))

    def _counts(self) -> dict[int, int]:
        held = self.follow([(self.header, bits(self.timers) & ~self.clock)], self.predicates)
        counts: dict[int, int] = {}
        for op in self.ops:
            for end in self.exits([op]):
                counts[end] = held.get(op.pc, 0) & self.flow.needed[end] | counts.get(end, 0)
        return counts

    def _verdict(self, timeouts: list[TimerTest], counts: dict[int, int]) -> Op | None:
        """One comparison reads the count, and every exit that passes it on leads straight there.

        A time-out must leave the very count that it would after all its iterations.
        """
        flow, timers = self.flow, bits(self.timers)
        if self.clock or not all(test.step and not timers & ~bits(test.moving) for test in timeouts):
            return None
        found: list[tuple[Op, bool]] = []
        for end, slots in counts.items():
            straight = graph.reachable(
                flow.successors, [end], lambda pc: is_private(flow.code[pc]) and len(flow.successors[pc]) == 1
            )
            readers = (
                flow.code[pc] for pc, held in flow.taint([(end, slots)]).items() if held & flow.reads[pc]
            )
            found += ((op, op.pc in straight) for op in readers if _INTEGER_TEST.match(op.text))
        tests = {op for op, is_straight in found if is_straight and len(op.reads) == 2}
        return tests.pop() if len(tests) == 1 and (*tests, False) not in found else None

    def _repeats_nothing(self, op: Op) -> bool:
        """Whether running the operation twice in a row does no more than running it once."""
        if not isinstance(op, Atomic) or op.operator in _IDEMPOTENT:
            return True
        operand = self.flow.slots[op.operands[0][0]]
        return (operand.kind, operand.key, op.operator) == ("constant", 0, "add")
