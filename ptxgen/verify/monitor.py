"""Receives the simulator's events for one run, and passes each to the check that it concerns."""

from dataclasses import dataclass, field

import numpy as np

from ptxgen.arrays import groups, is_uniform
from ptxgen.backend import Array
from ptxgen.sim import events
from ptxgen.sim.api import (
    Atomic,
    Collective,
    Exchange,
    Fault,
    Grid,
    Machine,
    Op,
    RegisterPools,
    SetRegisters,
    Store,
    Test,
    Warpgroup,
    flow_of,
)
from ptxgen.sizes import WARP
from ptxgen.verify.contention.proof import Proof
from ptxgen.verify.determinacy.forgetting import Forgetting
from ptxgen.verify.explore.placements import Placed
from ptxgen.verify.explore.residency import Residency
from ptxgen.verify.explore.scheduler import Scheduler
from ptxgen.verify.explore.schedules import Schedule
from ptxgen.verify.explore.sleep_sets import Choices
from ptxgen.verify.interception import Interception, replayed_slots
from ptxgen.verify.memory.accesses import Accesses
from ptxgen.verify.memory.async_work import AsyncAccesses
from ptxgen.verify.memory.judge import Hindsight, Judge
from ptxgen.verify.memory.races import Races
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.order.live_clocks import live_clocks
from ptxgen.verify.order.sc_fences import SequentialFences
from ptxgen.verify.order.vector_clocks import over_budget
from ptxgen.verify.order.write_history import History
from ptxgen.verify.report.explanations import Explanations
from ptxgen.verify.report.findings import Dependences, Findings, Waives
from ptxgen.verify.report.recorder import Recorder
from ptxgen.verify.spin.give_ups import GiveUps
from ptxgen.verify.spin.missed_values import overwritten_value
from ptxgen.verify.spin.polls import Polls
from ptxgen.verify.spin.strong_writes import StrongWrites
from ptxgen.verify.spin.votes import check_one_decides
from ptxgen.verify.sync.barriers import Barriers
from ptxgen.verify.sync.mbarriers import MBarriers
from ptxgen.verify.sync.register_pool import Increases
from ptxgen.verify.sync.rounds import Rounds
from ptxgen.verify.values.conditions import Excused
from ptxgen.verify.values.tracker import Trackers
from ptxgen.verify.values.undefined import Undefined
from ptxgen.verify.values.unwritten_registers import UnwrittenRegisters

# How long a run goes on after a fault, or after learning that it must be repeated: as long again, and this.
_FURTHER_STEPS = 10_000


class Enough(Exception):
    """The run has gone on for long enough."""


@dataclass(frozen=True)
class Options:
    """`checks_results` is for whoever will look at what the launch computed."""

    timeline: bool = False
    strict: bool = False
    checks_results: bool = True
    waives: Waives = field(default=lambda _: False)
    is_lenient: bool = False  # see `UndefinedRegisters`
    keeps_all: bool = False  # see `Forgotten`


class Monitor:
    """The simulator's `Observer`. It builds the checks when the run starts."""

    def __init__(
        self,
        schedule: Schedule,
        choices: Choices,
        hindsight: Hindsight,
        options: Options,
        proof: Proof | None,
    ) -> None:
        self._schedule, self._choices, self._hindsight, self._options = schedule, choices, hindsight, options
        self.proof = proof
        self.findings = Findings(options.waives)
        self.partial_shuffles: set[Op] = set()
        self.partners: dict[Op, set[Op]] = {}  # copies of a shuffle or a vote that have met each other
        self._last_step: int | None = None

    def start(self, machine: Machine) -> None:
        self.machine, self.dependences = machine, Dependences()
        self.ordering = Ordering(machine, keeps_all=self._options.keeps_all)
        self.history = History(self.ordering)
        self.fences = SequentialFences(self.history, in_turn=self._schedule.sequential)
        self.races = Races(self.history, Explanations(self.history))
        self.trackers = Trackers(machine)
        self.undefined = Undefined(
            machine,
            self.findings,
            checks_results=self._options.checks_results,
            is_lenient=self._options.is_lenient,
        )
        self.judge = Judge(self.ordering, self.trackers, self.undefined, self._hindsight)
        self.accesses = Accesses(self.races, self.judge)
        self.async_accesses = AsyncAccesses(self.accesses)
        self.barriers = Barriers(self.ordering, self.dependences)
        self._increases = Increases(self.ordering, self.dependences)
        self.mbarriers = MBarriers(self.accesses, self.async_accesses, self.dependences)
        self.polls = Polls(self.mbarriers, self._schedule.contended, self._schedule.unbounded_spins)
        if self._schedule.tries_giving_up:
            self.polls.give_ups = GiveUps(self.mbarriers)
        self.judge.under_acquired = self.polls.under_acquired
        self.writes = StrongWrites(self.polls)
        # A proof needs every access, and an enumeration is of short runs.
        keeps_all = self._options.keeps_all or self.proof or self._schedule.contended
        self.forgetting = Forgetting(self.writes, is_on=not keeps_all)
        self.scheduler = Scheduler(self.polls, self._choices)
        self.recorder = Recorder(machine) if self._options.timeline else None
        # What has merely executed before matters only to threads that wait for each other through memory.
        self._has_waits = any(op.polls for grid in machine.grids for op in grid.program.code)
        interception = Interception(self._schedule, self.scheduler, self.writes, self.recorder)
        for grid in machine.grids:
            interception.install(grid)
            UnwrittenRegisters(grid, self.trackers, self.undefined, replayed_slots(flow_of(grid.program)))
        self.async_accesses.registers.install(machine)
        self.placed = [Placed(grid, self.trackers) for grid in machine.grids]
        self._rounds = {grid: Rounds(grid, self.ordering) for grid in machine.grids}
        self._residencies = [Residency(grid) for grid in machine.grids if self._schedule.limits_residency]
        self.judge.start()
        if self.proof:
            self.proof.start(self.accesses, self.fences)

    def idle(self) -> bool:
        return self.scheduler.release_one() or any(residency.admit() for residency in self._residencies)

    def explain(self, deadlock: Fault) -> Fault:
        crowded = next(filter(None, map(Residency.explain, self._residencies)), None)
        return crowded or overwritten_value(self.polls) or deadlock

    def check_budget(self) -> None:
        if not (self.findings.faults or self._hindsight.is_new):
            self.forgetting.advance()
        if self.ordering.clocks.has_garbage:
            self.ordering.clocks.keep(live_clocks(self.machine))
        parts = (self.ordering.clocks, self.ordering.events, self.races, self.forgetting)
        registers = sum(grid.registers.nbytes for grid in self.machine.grids)
        if registers + sum(part.nbytes for part in parts) > self.machine.budgets.memory:
            raise over_budget(self.machine.budgets.memory)
        if self.findings.faults or self._hindsight.is_new:
            self._last_step = self._last_step or 2 * self.machine.steps + _FURTHER_STEPS
            if self.machine.steps > self._last_step:
                raise Enough

    def left_unwritten(self, length: int) -> Array | None:
        """Which of the first `length` bytes of memory hold no value after the run, if that is followed."""
        if (before := self.machine.memory.unwritten) is None:
            return None
        return np.asarray(
            before[:length] & self.races.unwritten(length)
            | (self.undefined.shadow_memory().masks[:length] != 0)
        )

    def excused(self) -> Excused:
        return Excused(self.machine, self.undefined, self.judge.excused_stores, self.races.flows)

    def observe(self, grid: Grid, op: Op, lanes: Array, event: events.Event) -> None:
        if self.recorder:
            self.recorder.record(grid, op, lanes, event)
        threads = grid.first + lanes
        match event:
            case events.Access():
                self.accesses.weak(grid, op, threads, event)
            case events.StrongWrite(locations, new, old) if isinstance(op, Atomic):
                self.writes.atomic(grid, op, lanes, locations, old, new)
            case events.StrongWrite(locations, new) if isinstance(op, Store):
                self.writes.store(grid, op, self.ordering.tick(op, threads), locations, new)
            case events.Fence():
                self._fence(op, threads, event)
            case events.WarpSync():
                if isinstance(op, Collective) and op.mask is None:
                    self._rounds[grid].aligned(op, lanes)
                else:
                    self._rounds[grid].masked(event.teams, event.masks)
                self._warp_sync(grid, op, event)
                self._meet(grid, lanes)
                if isinstance(op, Exchange) and op.shuffle and len(lanes) < WARP * len(event.teams):
                    self.partial_shuffles.update(grid.program.code[pc] for pc, _ in groups(grid.at[lanes]))
                self.trackers.exchange(grid, op, lanes, event.teams)
            case events.Undefined():
                self.trackers.start(self.undefined)
                self.undefined.observe(grid, op, lanes, event)
            case events.Arrive(events.NamedBarrier() as barrier):
                if event.aligned:
                    self._rounds[grid].aligned(op, lanes)
                self.mbarriers.acquire_responses(threads)
                self.barriers.arrive(grid, op, lanes, barrier, aligned=event.aligned)
            case events.Complete(events.NamedBarrier() as barrier):
                for _, team in groups(lanes // grid.shape.stride) if self._schedule.unbounded_spins else ():
                    check_one_decides(grid, lanes[team])
                self._meet(grid, lanes)
                if self.polls.votes.polled:
                    self.polls.votes.meet(grid, [lanes[at] for _, at in groups(lanes // grid.shape.stride)])
                self.barriers.complete(grid, op, lanes, barrier)
                whole = np.bincount(lanes // grid.shape.stride) == grid.shape.threads
                if op not in self.history.lucky_reads:
                    self.races.pending.met(grid, np.flatnonzero(whole), self.ordering.now)
            case events.Arrive(events.ClusterBarrier()):
                self.barriers.cluster_arrive(grid, op, lanes)
            case events.Complete(events.ClusterBarrier()):
                self.barriers.cluster_complete(grid, lanes)
            case events.ClusterWait():
                self.barriers.cluster_wait(grid, op, lanes)
            case events.MBarrierUpdate(action="init" | "inval"):
                self.mbarriers.set(grid, op, lanes, event)
            case events.MBarrierUpdate():
                self.mbarriers.update(grid, op, lanes, event)
            case events.Complete(events.MBarrier() as barrier):
                self.mbarriers.complete(grid, barrier)
            case events.MBarrierTest(locations, done) if isinstance(op, Test):
                self.polls.test(grid, op, lanes, locations, done, np.ones(len(lanes), bool))
            case events.AsyncWork(completion=events.MBarrier() as barrier):
                phase = self.mbarriers.signal(grid, op, lanes, barrier)
                self.async_accesses.start(grid, op, threads, event, phase)
            case events.AsyncWork():
                self.ordering.tick(op, threads)
                self.async_accesses.start(grid, op, threads, event)
            case events.Commit(group):
                self.async_accesses.commit(op, threads, group)
            case events.WaitGroup():
                self.async_accesses.wait(grid, threads, event)
            case events.RegisterFence():
                self.async_accesses.registers.fence(grid, lanes)
            case events.TensorMemoryFence(after):
                self.async_accesses.tensor_memory.fence(op, threads, after=after)
            case events.TensorAllocation():
                self.async_accesses.allocations.observe(grid, op, threads, event)
            case events.TensorMapFence():
                self.async_accesses.tensor_maps.fence(op, threads, event)
            case events.Exit(blocks):
                for block in blocks.tolist():
                    self.accesses.lifetimes.end(grid, op, block)
            case _:
                raise NotImplementedError(event)  # an unchecked event would make a verdict wrong

    def _meet(self, grid: Grid, lanes: Array) -> None:
        if not is_uniform(pcs := grid.at[lanes]):
            ops = {op for pc in np.unique(pcs).tolist() if (op := grid.program.code[pc]).writes}
            for op in ops:
                self.partners.setdefault(op, set()).update(ops)

    def _fence(self, op: Op, threads: Array, fence: events.Fence) -> None:
        stamps = self.ordering.tick(op, threads)
        if fence.is_sequential and op.scope and op not in self.history.lucky_reads:
            self.fences.synchronise(op.scope, stamps)
        if fence.for_shared:
            self.races.restricted.add(op, stamps)
        else:
            self.ordering.fence(op, threads, stamps, is_sequential=fence.is_sequential)
            self.races.fence(fence, threads, stamps)

    def _warp_sync(self, grid: Grid, op: Op, event: events.WarpSync) -> None:
        teams, masks, orders_memory = event
        if self.polls.votes.polled:
            self.polls.votes.meet(grid, teams)
        for team, mask in zip(teams, masks, strict=True) if not grid.alive.all() else ():
            # Copies of a masked instruction meet each other, and `op` is the first copy.
            self.barriers.check_bypassed(grid, grid.program.code[grid.at[team[0]]], team, mask)
        if isinstance(op, SetRegisters) and grid.unit(RegisterPools).at_launch:
            for team in teams:
                self.barriers.resize(grid, op, team)
                self._increases.request(grid, op, team)
        for team in teams if self._schedule.unbounded_spins else ():
            check_one_decides(grid, team)
        if grid.program.has_reserved_shared and not orders_memory:
            orders_memory = self.barriers.shares_arrival(grid, teams)
        # What a warpgroup's threads learn of each other comes with the completion of its work.
        if orders_memory or (self._has_waits and not isinstance(op, Warpgroup)):
            numbers = np.arange(len(teams)).repeat(list(map(len, teams)))
            self.ordering.meet(op, grid.first + np.concatenate(teams), numbers, orders_memory=orders_memory)
