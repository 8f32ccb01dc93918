"""Finds where each contest begins and ends, by following what its sources read."""

from collections.abc import Collection
from dataclasses import replace

from ptxgen.analysis import graph
from ptxgen.analysis.registers import RegisterFlow
from ptxgen.bitsets import bits
from ptxgen.sim.api import (
    Branch,
    Flow,
    Load,
    Op,
    Store,
)
from ptxgen.verify.contention.contests import AnyBarrier, Contest, Readers, is_draw, orders_team, tainted_by
from ptxgen.verify.spin.arrivals import others_wait
from ptxgen.verify.spin.regions import regions_of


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
        tainted = tainted_by(flow, [source, *loads], goes_on)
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
    tainted = tainted_by(flow, [load.pc], lambda _: True)
    return load.pc not in unfenced and any(slots & _controls(flow, pc) for pc, slots in tainted.items())


def _controls(flow: Flow, pc: int) -> int:
    """The slots that steer an operation."""
    if isinstance(op := flow.code[pc], Branch):
        return flow.reads[pc] * (flow.in_slice[pc] or flow.guards_trap(pc))
    return bits(op.controls) * (pc not in flow.must_trap)
