"""Finds the code whose course depends on who wins.

A *contest* runs from a contended read, its *source*, to where no branch or address depends on the value any
more. Each thread enters and leaves it at the same places in every schedule.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import or_

from ptxgen.analysis import graph
from ptxgen.analysis.dataflow import solve
from ptxgen.analysis.registers import RegisterFlow, spread
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import (
    Atomic,
    Barrier,
    Branch,
    ClusterArrive,
    ClusterWait,
    Collective,
    Exchange,
    Flow,
    Load,
    Op,
    Store,
    Undecided,
)
from ptxgen.verify.spin.arrivals import OthersWait, others_wait
from ptxgen.verify.spin.regions import regions_of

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
        tainted = _taint(self.flow, self.sources, self.pcs.__contains__)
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
        tainted = _taint(self.flow, reads, self.pcs.__contains__)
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


def find_contests(
    flow: Flow, sources: Collection[int], readers: Readers, inner: Collection[int] = ()
) -> list[Contest]:
    """Contests that overlap become one. A poll is run as one step, so it lies wholly inside or outside."""
    regions = regions_of(flow)
    replayed = ((op, r) for op in flow.code for r in (regions.at(op), regions.after(op)) if r)
    draws = {pc for pc in sources if is_draw(flow.code[pc])}  # a replay stops at those
    polls = [
        {op.pc} | graph.reachable(flow.successors, [r.start], (r.pcs - draws).__contains__)
        for op, r in replayed
    ]
    found: list[Contest] = []
    for source in sorted({*sources, *inner}):
        has_inner = source in inner or any(
            source in pcs and not pcs.isdisjoint(inner) for pcs in flow.loops.values()
        )
        contest, size = _contest_of(flow, source, readers, in_one_round=has_inner), 0
        if source not in sources:
            contest = replace(contest, sources=set(), pcs=contest.pcs - {source}, inner={source})
        while size != (size := len(contest.pcs)):
            contest.pcs.update(*(pcs for pcs in polls if not pcs.isdisjoint(contest.pcs)))
            for other in [other for other in found if not other.pcs.isdisjoint(contest.pcs)]:
                found.remove(other)
                for part in ("sources", "pcs", "arms", "relays", "inner"):
                    getattr(contest, part).update(getattr(other, part))
        found.append(contest)
    # The compiler makes copies of a draw, and this run need not have depended on each.
    copies = {op.pc for contest in found for op in contest.ops if is_draw(op) and flow.polls(op)}
    steering = {pc for pc in copies.difference(sources) if len(_contest_of(flow, pc, readers).pcs) > 1}
    return find_contests(flow, {*sources, *steering}, readers, inner) if steering else found


def decides_own_repeat(flow: Flow, draw: int) -> bool:
    return draw in _contest_of(flow, draw, {}, in_one_round=True).arms


def outer_draws(flow: Flow, draw: int, readers: Readers) -> set[int]:
    """The draws that a team makes while its lanes keep the tickets of this one. Those are then *inner*."""
    contest = _contest_of(flow, draw, readers, in_one_round=True)
    draws = {op.pc for op in contest.ops if is_draw(op) and flow.polls(op)}
    is_kept = not contest.relays and any(map(orders_team, contest.ops))
    return draws - {draw} if is_kept and replace(contest, sources=draws).sure_draws == draws else set()


def _contest_of(flow: Flow, source: int, readers: Readers, *, in_one_round: bool = False) -> Contest:
    """A ticket is followed through the word that hands it to a team. Other values are followed only up to a
    barrier or a strong store, by which they must be the same in every schedule, or steer nothing.

    With `in_one_round`, none is followed into the next round of a loop around the source.
    """
    code, has_ticket = flow.code, is_draw(flow.code[source])
    loads: dict[int, set[int]] = {}  # each with the stores that relay the ticket to it
    arms: set[int] = set()
    rounds = {header for header, pcs in flow.loops.items() if source in pcs}

    def goes_on(pc: int) -> bool:
        if in_one_round and pc in rounds:
            return False
        is_published = isinstance(code[pc], AnyBarrier) or (
            isinstance(code[pc], Store) and code[pc].scope > 0
        )
        return has_ticket or pc in arms or not is_published

    size, wait = None, others_wait(flow, source) if has_ticket else None
    while size != (size := (len(arms), sum(map(len, loads.values())))):
        tainted = _taint(flow, [source, *loads], goes_on)
        steered = {
            pc
            for pc, slots in tainted.items()
            if pc < len(code) and goes_on(pc) and slots & _controls(flow, pc)
        }
        arms.update(*(flow.arms(pc) for pc in steered if isinstance(code[pc], Branch)))
        arms.difference_update(wait.pcs if wait else ())
        for store in (op for op in readers if has_ticket and isinstance(op, Store)):
            slots = tainted.get(store.pc, 0)
            if not slots & bits(store.controls) and (store.pc in arms or slots & bits(store.sources)):
                for load in (op for op in readers[store] if _takes_relay(flow, op, store)):
                    loads.setdefault(load.pc, set()).add(store.pc)
    relays = set().union(*loads.values())
    reads = [_controls(flow, op.pc) if isinstance(op, Load) else flow.reads[op.pc] for op in code]
    for op in (code[pc] for pc in steered - relays):
        reads[op.pc] = _controls(flow, op.pc) | flow.reads[op.pc] * bool(op.writes and op.pc != source)
    published = {pc for pc, slots in tainted.items() if not goes_on(pc) and slots & flow.reads[pc]}
    # What a rival's copy of the source can read must be worked out too, as with a count under a lock.
    fed = (op for op in readers if isinstance(op, Store) and code[source] in readers[op])
    published |= {op.pc for op in fed if not has_ticket and tainted.get(op.pc, 0) & bits(op.sources)}
    controllers = graph.controllers(flow.trap_free, flow.reconvergence)
    onward = [[to for to in targets if not (in_one_round and to in rounds)] for targets in flow.successors]
    steering, _ = RegisterFlow(onward, reads, flow.writes).backward_slice(
        steered | relays | published, controllers
    )
    pcs = {pc for pc, slots in tainted.items() if slots & steering[pc] and goes_on(pc)} | arms | {source}
    for end, stores in loads.items():
        # If the load is conditional, there is also a way to it through the next round of a loop.
        ahead = graph.reachable(
            flow.successors, stores, (set(range(len(code))) - rounds - {end}).__contains__
        )
        if ahead.isdisjoint(flow.predecessors[end]):
            ahead = graph.reachable(flow.successors, stores, end.__ne__)
        pcs |= {end} | graph.reachable(flow.predecessors, flow.predecessors[end], ahead.__contains__)
    return Contest(flow, {source}, pcs - flow.must_trap - {len(code)}, arms, relays)


def _takes_relay(flow: Flow, load: Op, store: Store) -> bool:
    """Whether it is a load from shared memory, after a barrier, whose value steers something."""
    if not isinstance(load, Load) or "global" in (load.pointer.space, store.pointer.space):
        return False
    if store.scope and not store.pointer.space.startswith("shared"):
        return False  # a signal, through a generic address
    unfenced = graph.reachable(flow.successors, [store.pc], lambda pc: not orders_team(flow.code[pc]))
    tainted = _taint(flow, [load.pc], lambda _: True)
    return load.pc not in unfenced and any(slots & _controls(flow, pc) for pc, slots in tainted.items())


def orders_team(op: Op) -> bool:
    return isinstance(op, AnyBarrier) or (isinstance(op, Collective) and op.orders_memory)


def _controls(flow: Flow, pc: int) -> int:
    """The slots that steer an operation."""
    if isinstance(op := flow.code[pc], Branch):
        return flow.reads[pc] * (flow.in_slice[pc] or flow.guards_trap(pc))
    return bits(op.controls) * (pc not in flow.must_trap)


def _taint(flow: Flow, reads: Iterable[int], goes_on: Callable[[int], bool]) -> dict[int, int]:
    """The slots that depend on what these operations read, by data or by control, on entry to each one."""

    def transfer(pc: int, slots: int) -> Iterator[tuple[int, int]]:
        if goes_on(pc):
            yield from flow.live_only((to, flow.tainted_after(pc, slots)) for to in flow.successors[pc])
            if slots & flow.reads[pc] and len(flow.trap_free[pc]) > 1:
                decided = bits(slot for arm in flow.arms(pc) for slot in flow.code[arm].writes)
                yield from flow.live_only([(flow.reconvergence[pc], decided)])

    return solve(flow.live_only((pc + 1, flow.writes[pc]) for pc in reads), transfer, or_)
