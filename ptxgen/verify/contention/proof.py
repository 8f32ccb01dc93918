"""Watches one run, and then shows that it stands for every order of the contenders, or raises `Unproved`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_

import numpy as np

from ptxgen.analysis.registers import RegisterFlow
from ptxgen.backend import Array
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Access, Atomic, Exchange, Load, Op, flow_of
from ptxgen.verify.contention.block_copies import for_each_block
from ptxgen.verify.contention.clusters import check_barriers
from ptxgen.verify.contention.conflicts import Conflicts
from ptxgen.verify.contention.contests import Contest, Readers, Unproved, signals
from ptxgen.verify.contention.exploration import Exploration
from ptxgen.verify.contention.footprints import Footprint, always_written
from ptxgen.verify.contention.gates import gate
from ptxgen.verify.contention.last_arrivers import LastArrivers, rounds_of
from ptxgen.verify.contention.locks import Locks
from ptxgen.verify.contention.log import ACCESS, joined
from ptxgen.verify.contention.passes import explore_all
from ptxgen.verify.contention.plan import Plan
from ptxgen.verify.contention.real_accesses import RealAccesses
from ptxgen.verify.contention.roles import Roles
from ptxgen.verify.contention.stepping import can_explore
from ptxgen.verify.contention.tickets import Tickets
from ptxgen.verify.contention.trace import Trace
from ptxgen.verify.determinacy.reads import VARIES, WINNER_VARIES
from ptxgen.verify.determinacy.taint import Taint
from ptxgen.verify.memory.accesses import Accesses
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.sc_fences import SequentialFences
from ptxgen.verify.report.findings import Dependences, ScheduleDependence

_ORDER_MATTERS = "what these writes leave in memory depends on the order of the contenders"


class Proof:
    """`plan` grows with what the run shows. If it has to, nothing is concluded, and the run must be
    repeated."""

    def __init__(self, plan: Plan) -> None:
        self.plan = self._given = plan
        self.is_complete = self.waits = False
        self.footprints: list[Footprint] = []

    def start(self, accesses: Accesses, fences: SequentialFences) -> None:
        self.plan, self.is_complete = self._given, False
        self.races, self.undefined, machine = (
            accesses.races,
            accesses.judge.undefined,
            accesses.ordering.machine,
        )
        self.flow = flow = flow_of(machine.grids[0].program)
        self.contests = self.plan.contests(flow)
        for op in (op for contest in self.contests for op in contest.ops if not can_explore(op)):
            raise Unproved("whether or how this runs depends on the order of the contenders", op)
        for pc in (pc for pc in self.plan.inner if any(pc in contest.pcs for contest in self.contests)):
            raise Unproved("whether this draws a ticket depends on another ticket", flow.code[pc])
        for contest in self.contests:
            check_barriers(contest)
        self.trace = Trace(self.races, fences, self.contests)
        accesses.argued = {op for op in flow.code if self.trace.varying[op.pc]}
        self.locks = Locks(self.trace, [gate(flow, reads) for reads in self.plan.gates])
        self.roles = (
            None if self.plan.role is None else Roles(self.trace, flow, self.plan.role, accesses.judge)
        )
        self.last_arrivers = LastArrivers(self.trace, self.plan.rounds)
        self._excused: list[Array] = []
        self.races.excuses.append(self._excuse)
        self.trace.on_step.append(self._check_defined)
        accesses.judge.trackers.start(self.trace)

    def _excuse(self, batch: Batch, _: Kind, threads: Array, earlier: Array) -> bool:
        """Races are judged after the run, when it is known which accesses were inside critical sections."""
        chosen = np.zeros(int(np.isin(batch.threads, threads).sum()), ACCESS)
        chosen["location"], chosen["length"] = batch.locations[np.isin(batch.threads, threads)], batch.length
        self._excused.append(chosen)
        return True

    def _check_defined(self, op: Op, lanes: Array) -> None:
        """Worlds do not follow undefined bits, so none may get into a contest.

        That includes what a lane holds for a path which it takes only in another order.
        """
        if not (visits := self.trace.inside.get(op.pc)):
            return
        (grid, own), offered = self.trace.grid.part(lanes), visits.contest.offered
        live = [slot for slot in offered if self.flow.live[op.pc] >> slot & 1]
        for slot, held in self.undefined.held_by(grid, own, live).items():
            visits.rows["unset"][visits.current[lanes[held]]] |= offered[slot]
        if self.trace.varying[op.pc]:
            inputs = self._inputs[op.pc]
            tickets = inputs & visits.contest.inner_uses[1]
            for held in self.undefined.held_by(grid, own, list(members(tickets))).values():
                visits.rows["is_blank"][visits.current[lanes[held]]] = True
            if self.undefined.may_reach(grid, op, own, list(members(inputs & ~tickets))):
                raise Unproved("this may be given an undefined value", op)

    @cached_property
    def _inputs(self) -> list[int]:
        """At each operation, what the contests may yet read, and the results that only some orders set.

        What a shuffle is offered does not count, since worlds check which lane it is taken from.
        """
        flow, reads, inputs = self.flow, list(self.flow.reads), 0
        for op in (op for op in flow.code if self.trace.varying[op.pc]):
            offered = self.trace.inside[op.pc].contest.offered
            is_offer = isinstance(op, Exchange) and bool(op.shuffle) and op.sources[0] in offered
            reads[op.pc] = bits(op.reads[is_offer:])
            inputs |= reads[op.pc]
        for contest in self.contests:
            exits = {to for pc in contest.pcs for to in flow.successors[pc]} - contest.pcs
            kept = bits(slot for pc in exits for slot in members(flow.live[pc]))
            inputs |= kept & bits(slot for pc in contest.arms for slot in flow.code[pc].writes)
        return [live & inputs for live in RegisterFlow(flow.successors, reads, flow.writes).live]

    def conclude(self, dependences: Dependences, could_read: Readers, give_ups: Sequence[Op]) -> None:
        """Replaces the dependences that the arguments deal with by those on the data that they leave open.

        `give_ups` are the polls at which a thread can skip the rest of its work.
        """
        trace, readers, self._give_ups = self.trace, self.races.flows, give_ups
        for writer, ops in could_read.items():
            readers[writer] |= ops
        draws, sure = (
            {pc for c in self.contests for pc in getattr(c, part)} for part in ("draws", "sure_draws")
        )
        arrivals = {pc for contest in self.contests if signals(contest, readers) for pc in contest.draws}
        self.tickets = Tickets(trace.history, draws | self.plan.inner, sure | self.plan.inner, arrivals)
        rounds = rounds_of(self.tickets, arrivals)
        self.plan = replace(self.plan.with_flows(readers), rounds=rounds)
        shapes = [
            [(c.pcs, c.relays) for c in contests]
            for contests in (self.contests, self.plan.contests(self.flow))
        ]
        if rounds != self._given.rounds or shapes[0] != shapes[1]:
            dependences.discard(lambda _: True)
            return
        self.locks.conclude()
        self.last_arrivers.mark(self.tickets)
        self._discard_argued(dependences)
        if roles := self.roles:
            roles.conclude(readers, np.zeros(0, ACCESS))
            dependences.discard(lambda d: d.op in roles.ops and len(d.locations) == 1)
        if self._has_work_left(dependences):
            return
        wanted = None
        while wanted != (wanted := [self._wanted(contest) for contest in self.contests]):
            conflicts = self._check(
                explore_all(trace, self.tickets, readers, wanted, has_locks=bool(self.plan.gates))
            )
            for writer, ops in conflicts.flows.items():
                readers[writer] |= ops
        if roles and self.contests:
            roles.conclude(readers, conflicts.accesses[conflicts.accesses["team"] >= 0])
        for dependence in self._left_open(conflicts, wanted):
            dependences.add(dependence)
        self.is_complete = True

    def _discard_argued(self, dependences: Dependences) -> None:
        inside: set[Op] = {op for contest in self.contests for op in contest.ops if isinstance(op, Access)}
        inside.update(self.flow.code[pc] for pc in self.plan.inner)
        # A `cas` that could have won also leaves a dependence on the write that it lost to.
        tries = [d for d in dependences.all() if isinstance(d.op, Atomic) and d.op.operator == "cas"]
        argued = {at for d in tries if d.op in inside for at in d.locations}
        argued.difference_update(*(d.locations for d in tries if d.op not in inside))
        dependences.discard(
            lambda d: (
                (d.op in inside and not self.last_arrivers.is_trusted(d.op, d.locations))
                or (d.op in self.locks.ops and d.locations <= self.locks.words.keys())
                or (d.message == WINNER_VARIES and d.locations <= argued)
            )
        )

    def _taint(self) -> Taint:
        return Taint([self.flow], self.races.flows, self.undefined.hiders, True)

    def _has_work_left(self, dependences: Dependences) -> bool:
        """Whether other reads steer threads too. Their races would only make the checks fail."""
        taint = self._taint()
        return any(not d.is_about_values or taint.steered_by(d) for d in dependences.all())

    def _wanted(self, contest: Contest) -> dict[int, int]:
        """The outputs that steer something later, and so must be the same in every schedule."""
        source, taint = self.flow.code[min(contest.sources)], self._taint()
        return {
            pc: bits(
                s
                for s in members(slots)
                if taint.steered_by(ScheduleDependence(source, VARIES, self.flow, {pc: 1 << s}))
            )
            for pc, slots in contest.outputs().items()
        }

    def _check(self, explorations: list[Exploration]) -> Conflicts:
        trace = self.trace
        self.waits = any(exploration.waits for exploration in explorations)
        for exploration in (e for e in explorations if e.waits and self.plan.gates):
            raise Unproved("this can wait in a launch that has locks too", exploration.contest.ops[0])
        parts = [exploration.stepper.take_accesses() for exploration in explorations]
        offsets = reduce(
            or_, (int(np.bitwise_or.reduce(p["location"] | p["length"])) for p in parts), trace.log.offsets
        )
        granule = offsets & -offsets
        self.footprints = footprints = [Footprint(e, parts.pop(0), granule) for e in explorations]
        self.last_arrivers.conclude(self.tickets, footprints)
        written = always_written(footprints, self.tickets) if footprints else np.zeros(0, np.int64)
        for op in self._give_ups if self.waits or self.plan.gates else ():
            raise Unproved("a thread can give up here, while contenders wait for what it would do next", op)
        written = written[: 0 if self._give_ups else None]
        undefined = np.flatnonzero(self.undefined.was_undefined)
        possible = joined(np.zeros(0, ACCESS), *for_each_block(footprints, undefined))
        real = RealAccesses(self.tickets, self.locks, possible, granule)
        among_real = real.unsettled_cells(self._excused)
        conflicts = Conflicts(trace, joined(real.beside(among_real), possible), self.locks)
        spoilt = np.isin(conflicts.accesses["location"], undefined & -granule)
        for pc in conflicts.accesses["pc"][spoilt][:1]:
            raise Unproved("in another order, this may find or leave an undefined value", self.flow.code[pc])
        conflicts.check(among_real, written)
        return conflicts

    def _left_open(self, conflicts: Conflicts, wanted: list[dict[int, int]]) -> Iterator[ScheduleDependence]:
        flow = self.flow
        for contest, settled in zip(self.contests, wanted, strict=True):
            outputs = {pc: slots & ~settled[pc] for pc, slots in contest.outputs().items()}
            # It has the first slot, at no operation, so as to count as a dependence of values even if it has
            # none.
            yield ScheduleDependence(flow.code[min(contest.sources)], VARIES, flow, outputs or {0: 0})
        for contest in self.contests:
            for pc in contest.inner:
                yield ScheduleDependence(flow.code[pc], VARIES, flow, contest.outputs([pc]) or {0: 0})
        for op in conflicts.varies:
            yield ScheduleDependence(
                op, VARIES, flow, {op.pc + 1: bits(op.writes)}, in_memory=not isinstance(op, Load)
            )
        for op in conflicts.unordered:
            yield ScheduleDependence(op, _ORDER_MATTERS, flow, in_memory=True)
        if self.roles:
            yield ScheduleDependence(self.roles.op, VARIES, flow, {0: 0})
