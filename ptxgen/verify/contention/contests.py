"""The code whose course depends on who wins.

A *contest* runs from a contended read, its *source*, to where no branch or address depends on the value any
more. Each thread enters and leaves it at the same places in every schedule.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import or_

from ptxgen.analysis import graph
from ptxgen.analysis.dataflow import solve
from ptxgen.analysis.registers import spread
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import (
    Atomic,
    Barrier,
    ClusterArrive,
    ClusterWait,
    Collective,
    Exchange,
    Flow,
    Load,
    Op,
    Undecided,
)
from ptxgen.verify.spin.arrivals import OthersWait, others_wait

# The operations that read, in some run, what each one wrote.
Readers = Mapping[Op, set[Op]]
AnyBarrier = Barrier | ClusterArrive | ClusterWait


class Unproved(Undecided):
    """A side condition of an argument does not hold. That is no sign of a fault."""

    def __init__(self, reason: str, op: Op) -> None:
        super().__init__(reason, op.place.span)


@dataclass(eq=False)
class Contest:
    """`arms` are the operations that run, or not, depending on a source. `relays` store a ticket for
    others. `inner` are draws just before it, whose tickets it uses: see `inner_tickets`."""

    flow: Flow
    sources: set[int]
    pcs: set[int]
    arms: set[int]
    relays: set[int]
    inner: set[int] = field(default_factory=set)

    @cached_property
    def ops(self) -> list[Op]:
        return [self.flow.code[pc] for pc in sorted(self.pcs)]

    @cached_property
    def has_barrier(self) -> bool:
        return any(isinstance(op, AnyBarrier) for op in self.ops)

    @cached_property
    def always_meets(self) -> bool:
        """Whether it has a barrier of the block that no answer skips."""
        return any(isinstance(op, Barrier) and op.pc not in self.arms for op in self.ops)

    @cached_property
    def repeats(self) -> set[int]:
        """The reads that a thread can make again without leaving. Only those can wait."""
        onward, inside = self.flow.successors, self.pcs.__contains__
        reads = (op.pc for op in self.ops if isinstance(op, Load | Atomic))
        return {pc for pc in reads if pc in graph.reachable(onward, onward[pc], inside)}

    @cached_property
    def offered(self) -> dict[int, int]:
        """The slots that shuffles are offered, each with a bit of an `int64`, as far as those go."""
        slots = sorted({op.sources[0] for op in self.ops if isinstance(op, Exchange) and op.shuffle})
        return {slot: 1 << n for n, slot in enumerate(slots[:63])}

    @cached_property
    def draws(self) -> set[int]:
        return {pc for pc in self.sources if is_draw(self.flow.code[pc])}

    @cached_property
    def sure_draws(self) -> set[int]:
        """Those that the same threads make in every schedule."""
        tainted = tainted_by(self.flow, self.sources, self.pcs.__contains__)
        return {pc for pc in self.draws - self.arms if not tainted.get(pc, 0) & self.flow.reads[pc]}

    @cached_property
    def skipped_waits(self) -> dict[int, OthersWait]:
        """By draw, the waits that are left out of the contest: see `skipped_waits`."""
        waits = ((pc, others_wait(self.flow, pc)) for pc in self.draws)
        return {pc: wait for pc, wait in waits if wait and self.pcs.isdisjoint({wait.end, *wait.pcs})}

    @cached_property
    def inner_uses(self) -> tuple[set[int], int]:
        """The operations that depend on an inner ticket, and as bits the slots that they write."""
        return self.flow.decided_by(bits(s for pc in self.inner for s in self.flow.code[pc].writes), self.ops)

    @cached_property
    def spent_tickets(self) -> int:
        """The slots of inner tickets that only seem to outlast the contest, as the draw is conditional and
        in a loop. No other code reads them, and `inner_tickets` checks that no later round does."""
        flow, exits = self.flow, {to for pc in self.pcs for to in self.flow.successors[pc]} - self.pcs
        read = bits(slot for op in flow.code if op.pc not in self.pcs for slot in op.reads)
        kept = bits(slot for pc in exits for slot in members(flow.live[pc]))
        return bits(slot for pc in self.inner for slot in flow.code[pc].writes) & kept & ~read

    def outputs(self, reads: Iterable[int] = ()) -> dict[int, int]:
        """At each exit, the slots that may depend on these reads, or else on anything read inside."""
        reads = reads or (op.pc for op in self.ops if isinstance(op, Load | Atomic))
        tainted = tainted_by(self.flow, reads, self.pcs.__contains__)
        return {pc: slots & ~self.spent_tickets for pc, slots in tainted.items() if pc not in self.pcs}


def is_draw(op: Op) -> bool:
    """Whether the operation can take a ticket from a counter."""
    is_count = isinstance(op, Atomic) and op.operator in ("add", "inc", "dec") and op.type[0] in "us"
    return is_count and op.polls


def signals(contest: Contest, readers: Readers) -> bool:
    """Whether a ticket decides a strong write that a strong load elsewhere sees."""
    writes = (op for op in contest.ops if op.pc in contest.arms and op.scope and not contest.flow.polls(op))
    loads = (reader for op in writes for reader in readers.get(op, ()) if reader.pc not in contest.pcs)
    return contest.draws == contest.sure_draws != set() and any(
        isinstance(op, Load) and op.polls for op in loads
    )


def carried(flow: Flow, pc: int) -> int:
    """The slots that can change from one pass to the next of the innermost loop around an operation."""
    loops = [(header, pcs) for header, pcs in flow.loops.items() if pc in pcs]
    if not loops:
        return 0
    header, pcs = min(loops, key=lambda loop: len(loop[1]))
    changing = bits(slot for at in pcs for slot in flow.code[at].writes) & flow.live[header]
    changing |= bits(slot for at in pcs if flow.code[at].polls for slot in flow.code[at].writes)
    return spread(changing, [(flow.reads[at], flow.writes[at]) for at in pcs])


def orders_team(op: Op) -> bool:
    return isinstance(op, AnyBarrier) or (isinstance(op, Collective) and op.orders_memory)


def tainted_by(flow: Flow, reads: Iterable[int], goes_on: Callable[[int], bool]) -> dict[int, int]:
    """The slots that depend on what these operations read, by data or by control, on entry to each one."""

    def transfer(pc: int, slots: int) -> Iterator[tuple[int, int]]:
        if goes_on(pc):
            yield from flow.live_only((to, flow.tainted_after(pc, slots)) for to in flow.successors[pc])
            if slots & flow.reads[pc] and len(flow.trap_free[pc]) > 1:
                decided = bits(slot for arm in flow.arms(pc) for slot in flow.code[arm].writes)
                yield from flow.live_only([(flow.reconvergence[pc], decided)])

    return solve(flow.live_only((pc + 1, flow.writes[pc]) for pc in reads), transfer, or_)
