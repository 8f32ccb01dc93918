"""Finds a program's spin loops, and what they depend on.

A spin loop often keeps a counter or reads the clock, to back off or to trap after a time-out. No effect of
the kernel depends on such registers, so they are not *needed*. An iteration that changes no needed register
and no memory will repeat until another thread acts, so the thread is waiting.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import or_
from weakref import WeakKeyDictionary

from ptxgen.analysis import graph
from ptxgen.analysis.dataflow import solve
from ptxgen.analysis.registers import RegisterFlow
from ptxgen.bitsets import bits, members
from ptxgen.sim.ops.access import Load
from ptxgen.sim.ops.barriers import Barrier
from ptxgen.sim.ops.control import Branch, Clock, Exit, Trap
from ptxgen.sim.ops.warp import Collective
from ptxgen.sim.state.grid import Op, Program
from ptxgen.sim.state.slots import Slot

_flows: WeakKeyDictionary[Program, Flow] = WeakKeyDictionary()


def flow_of(program: Program) -> Flow:
    """The first call also marks the program's spin loops: see `Op.in_wait_loop` and `Branch.yields_to`."""
    if program not in _flows:
        _flows[program] = Flow(program.code, program.slots)
    return _flows[program]


class Flow(RegisterFlow):
    """`loops` holds the operations of each loop, by its header."""

    def __init__(self, code: Sequence[Op], slots: Sequence[Slot]) -> None:
        self.code, self.slots = code, slots
        self.loops: dict[int, set[int]] = {}
        successors = [list(op.successors()) for op in code]
        super().__init__(successors, [bits(op.reads) for op in code], [bits(op.writes) for op in code])
        self._ever_written = bits(slot for op in code for slot in op.writes)
        self._needed_slots: dict[int, list[int]] = {}
        self._states: dict[int, int] = {}
        self._reachable: dict[int, set[int]] = {}
        for tail, header in graph.back_edges(self.successors):
            self._mark_loop(tail, header)

    def is_used(self, op: Op, slots: Iterable[int]) -> bool:
        """Whether anything reads what the operation writes to these slots."""
        return bool(self.live[op.pc + 1] & bits(slots))

    def polls(self, op: Op) -> bool:
        return op.polls and self.is_used(op, op.writes)

    def needed_at(self, pc: int) -> list[int]:
        if pc not in self._needed_slots:
            self._needed_slots[pc] = list(members(self.needed[pc] & self._ever_written))
        return self._needed_slots[pc]

    def state_of(self, header: int) -> int:
        """The slots that tell a loop's iterations apart. The time counts only if the loop itself needs it."""
        if header not in self._states:
            is_timed = any(
                isinstance(self.code[pc], Clock) and self.in_slice[pc] for pc in self.loops[header]
            )
            self._states[header] = self.needed[header] & ~(0 if is_timed else self.clock_slots)
        return self._states[header]

    @cached_property
    def needed(self) -> list[int]:
        """The slots on whose value, on entry to each operation, some effect depends.

        Of what leads to a trap in a wait loop, only the timers are left out: the rest is an assertion. So is
        a count that is compared with an awaited value, or that adds such values up.
        """
        guards = [op.pc for op in self.code if op.in_wait_loop and self.guards_trap(op.pc)]
        if not guards:
            return self._slice[0]
        _, decides = self.backward_slice(guards, self._controllers)
        pcs = [pc for pc in range(len(self.code)) if decides[pc] and not self.in_slice[pc]]
        clocks = {op.pc for op in self.code if isinstance(op, Clock)}
        counts = set(filter(self.counts, self._retried.intersection(pcs)))
        timers = self._users(clocks) | (self._users(counts) - self._awaited_users() if counts else set())
        checks = (pc for pc in pcs if pc not in timers)
        return list(map(or_, self._slice[0], self.backward_slice(checks, [()] * len(self.code))[0]))

    def _users(self, sources: set[int]) -> set[int]:
        """These operations, and those that use their results."""
        held = self.taint((pc + 1, self.writes[pc]) for pc in sources)
        return sources | {pc for pc, slots in held.items() if slots & self.reads[pc]}

    def _awaited_users(self) -> set[int]:
        """What computes with a number that a spin waits for, other than through a comparison's outcome."""
        numbers = bits(number for number, slot in enumerate(self.slots) if slot.dtype.kind != "b")
        reads = (op.pc for op in self.code if op.polls and op.in_wait_loop)
        awaited = (pc for pc in reads if any(len(self.trap_free[at]) > 1 for at in self._users({pc})))
        computed = [
            written & numbers * op.thread_local for op, written in zip(self.code, self.writes, strict=True)
        ]

        def transfer(pc: int, slots: int) -> list[tuple[int, int]]:
            after = self.tainted_after(pc, slots) & (computed[pc] | ~self.writes[pc])
            return self.live_only((target, after) for target in self.successors[pc])

        held = solve(((pc + 1, self.writes[pc] & numbers) for pc in awaited), transfer, or_)
        return {pc for pc, slots in held.items() if slots & self.reads[pc]}

    @cached_property
    def _retried(self) -> set[int]:
        """The operations of the loops that a branch on their own reads can keep going."""
        retried = set[int]()
        for pcs in self.loops.values():
            polled = self.taint((pc + 1, self.writes[pc]) for pc in pcs if self.code[pc].polls)
            if any(len(self.trap_free[pc]) > 1 and polled.get(pc, 0) & self.reads[pc] for pc in pcs):
                retried |= pcs
        return retried

    def counts(self, pc: int) -> bool:
        """Whether the operation does arithmetic on what it has computed in an earlier iteration."""
        is_step = self.code[pc].text.startswith(("add.", "sub.", "mad.", "mul.", "shl.", "shr."))
        is_looped = is_step and any(pc in pcs for pcs in self.loops.values())
        return is_looped and bool(self.taint([(pc + 1, self.writes[pc])]).get(pc, 0) & self.reads[pc])

    @property
    def in_slice(self) -> list[bool]:
        """Whether some effect depends on each operation."""
        return self._slice[1]

    @cached_property
    def must_trap(self) -> set[int]:
        """The operations from which every path leads to a trap."""
        return graph.leading_only_to(self.successors, (op.pc for op in self.code if isinstance(op, Trap)))

    def comes_after(self, pc: int, other: int) -> bool:
        """Whether `other` can be reached from `pc`, but not the other way round."""
        return other in self._ahead(pc) and pc not in self._ahead(other)

    def _ahead(self, pc: int) -> set[int]:
        if pc not in self._reachable:
            self._reachable[pc] = graph.reachable(self.successors, [pc])
        return self._reachable[pc]

    @cached_property
    def wait_loops(self) -> dict[int, set[int]]:
        return {at: pcs for at, pcs in self.loops.items() if all(self.code[pc].in_wait_loop for pc in pcs)}

    def arms(self, branch: int) -> set[int]:
        """The operations between a branch and the place where its paths meet again."""
        return graph.reachable(self.trap_free, self.trap_free[branch], self.reconvergence[branch].__ne__)

    def decided_by(self, slots: int, ops: Sequence[Op]) -> tuple[set[int], int]:
        """The operations that use these slots, or run depending on them, and all the slots so decided."""
        pcs, size = set[int](), -1
        while size != (size := len(pcs)):
            for op in ops:
                if op.pc not in pcs and (self.reads[op.pc] | self.writes[op.pc]) & slots:
                    pcs |= {op.pc} | (self.arms(op.pc) if isinstance(op, Branch) else set())
            slots |= bits(slot for pc in pcs for slot in self.code[pc].writes)
        return pcs, slots

    def guards_trap(self, pc: int) -> bool:
        return pc not in self.must_trap and not self.must_trap.isdisjoint(self.successors[pc])

    def joins_conditions(self, pc: int) -> bool:
        """Whether a branch tests several things at once, as a time-out and an assertion."""
        makers = (op for op in self.code if self.writes[op.pc] & self.reads[pc])
        return any(
            sum(self.slots[s].dtype.kind == "b" for s in op.reads) > op.text.startswith("not.")
            for op in makers
        )

    @cached_property
    def trap_free(self) -> list[list[int]]:
        """The control-flow graph without the edges that lead only to a trap."""
        return [[to for to in targets if to not in self.must_trap] for targets in self.successors]

    @cached_property
    def reconvergence(self) -> list[int]:
        """Where the paths from each operation meet again: its immediate post-dominator in `trap_free`.

        A loop with no way out counts as an end, or a path into it would seem to meet the others at once.
        """
        onward, end = self.trap_free, len(self.code)
        ending = graph.reachable(graph.reverse(onward), (pc for pc, to in enumerate(onward) if not to))
        endless = {pc for at, pcs in self.loops.items() for pc in pcs - ending if at in onward[pc]}
        return graph.post_dominators([[*to, end] if pc in endless else to for pc, to in enumerate(onward)])

    @cached_property
    def clock_slots(self) -> int:
        """The hidden slots that hold each thread's simulated time."""
        return bits(slot for op in self.code if isinstance(op, Clock) for slot in op.reads)

    @cached_property
    def _slice(self) -> tuple[list[int], list[bool]]:
        effects = [
            pc
            for pc, op in enumerate(self.code)
            if pc not in self.must_trap
            and (not op.thread_local or (self.guards_trap(pc) and not op.in_wait_loop))
        ] + list(self._may_hang())
        # A needed reading of the clock does not make the readings before it needed.
        reads, writes = list(self.reads), list(self.writes)
        for op in self.code:
            if isinstance(op, Clock):
                reads[op.pc], writes[op.pc] = reads[op.pc] * op.in_wait_loop, 1 << op.result
        return RegisterFlow(self.successors, reads, writes).backward_slice(effects, self._controllers)

    @cached_property
    def _controllers(self) -> graph.Graph:
        return graph.controllers(self.trap_free, self.reconvergence)

    def _may_hang(self) -> Iterator[int]:
        """The jumps back of loops that wait for neither memory nor the clock. Not to end is an effect too."""
        timed = self.taint((op.pc + 1, self.writes[op.pc]) for op in self.code if isinstance(op, Clock))
        for header, pcs in self.loops.items():
            body = [self.code[pc] for pc in pcs]
            is_delay = any(isinstance(op, Branch) and timed.get(op.pc, 0) & bits(op.reads) for op in body)
            counts = any(self.live[header] & self.writes[pc] for pc in pcs)
            is_back_off = is_delay or (counts and self.code[header].in_wait_loop)
            if all(op.thread_local for op in body) and not is_back_off:
                yield from pcs.intersection(self.predecessors[header]) - self.must_trap

    def _mark_loop(self, tail: int, header: int) -> None:
        pcs = graph.reachable(self.predecessors, [tail], lambda pc: pc != header) | {header}
        self.loops.setdefault(header, set()).update(pcs)
        body = [self.code[pc] for pc in pcs]
        written, spin_safe = bits(slot for op in body for slot in op.writes), all(op.spin_safe for op in body)
        # A weak load of one address, over and over, is a spin too, though a wrong one.
        rereads = spin_safe and any(isinstance(op, Load) and not written & bits(op.controls) for op in body)
        polls, carried = rereads or any(map(self.polls, body)), self.live[header] & written
        branch = self.code[tail]
        if isinstance(branch, Branch) and (polls or not carried):
            branch.yields_to.add(header)
        # Threads that only pass a barrier, over and over, change nothing for each other.
        idles = not carried and any(isinstance(op, Barrier | Collective) for op in body)
        if (polls or idles) and spin_safe:
            for op in body:
                op.in_wait_loop = True
        if all(op.thread_local and not isinstance(op, Exit) for op in body):
            for op in body:
                if isinstance(op, Clock):
                    op.in_delay_loop = True
