"""One run of a launch under the monitor, and what it shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Diagnostic, Note
from ptxgen.sim.budgets import Budgets
from ptxgen.sim.flow import Flow
from ptxgen.sim.loader import Loaded
from ptxgen.sim.machine import Machine
from ptxgen.sim.memory import Memory
from ptxgen.sim.ops.compute import Clock
from ptxgen.sim.program import Op
from ptxgen.sim.simulator import Progress
from ptxgen.sim.stops import Fault, Undecided
from ptxgen.verify.assumptions import assumptions
from ptxgen.verify.choices import Choices, Redundant, Schedule
from ptxgen.verify.findings import Doubt, OrderFault
from ptxgen.verify.history import EXECUTED
from ptxgen.verify.monitor import Monitor
from ptxgen.verify.regions import regions_of
from ptxgen.verify.review import Review
from ptxgen.verify.taint import Taint
from ptxgen.verify.timeline import Timeline
from ptxgen.verify.timeouts import all_timeouts
from ptxgen.verify.undefined import absent_lane

# Checking an access or a synchronisation takes about as long as this many plain steps.
_EVENT_COST = 50


@dataclass
class Trial:
    """`doubts` are those that matter, each with the reason to give if nothing settles it.

    `cause` is an earlier fault that the run went on from, to see where it leads.
    """

    schedule: Schedule
    choices: Choices
    fault: Fault | None = None
    cause: Fault | None = None
    is_witness: bool = False
    stop: Undecided | None = None
    doubts: list[tuple[Doubt, Note]] = field(default_factory=list)
    unexplored: Op | None = None
    assumptions: tuple[str, ...] = ()
    has_sequential_fences: bool = False
    strong_accesses: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    output: str = ""
    timeline: Timeline | None = None

    @property
    def locations(self) -> frozenset[int]:
        return frozenset().union(*(doubt.locations for doubt, _ in self.doubts))

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(dict.fromkeys(fault.diagnostic for fault in (self.fault, self.cause) if fault))

    @property
    def rests_on_order(self) -> bool:
        """Whether more synchronisation than the run took in could rule the fault out."""
        return isinstance(self.fault, OrderFault) or self.choices.read_stale


class Trials:
    """Runs a launch again and again, each time from the same memory. `blocks` numbers each thread's block."""

    def __init__(
        self,
        memory: Memory,
        launches: Sequence[Loaded],
        budgets: Budgets,
        progress: Progress,
        *,
        timeline: bool,
    ) -> None:
        self.memory, self.launches, self.budgets = memory, launches, budgets
        self._progress, self._wants_timeline = progress, timeline
        sizes = [loaded.shape.stride for loaded in launches for _ in range(loaded.shape.blocks)]
        self.blocks = np.repeat(np.arange(len(sizes)), sizes)
        self.count = self.steps = self._work = 0
        self._bytes = memory.bytes[: memory.top]
        self._initial = self._bytes.copy()
        self._result: tuple[Trial, Array] | None = None

    @property
    def affordable(self) -> int:
        """How many runs like those so far the budgets allow in all."""
        return min(self.budgets.schedules, self.count * self.budgets.steps // (2 * self._work))

    @property
    def are_spent(self) -> bool:
        return self.count >= self.affordable

    @property
    def tightest_budget(self) -> str:
        return "schedules" if self.affordable == self.budgets.schedules else "steps"

    def run(self, schedule: Schedule) -> Trial:
        self.count += 1
        self._bytes[:] = self._initial
        trial = Trial(schedule, Choices(schedule.script, schedule.seed))
        monitor = Monitor(schedule, trial.choices, timeline=self._wants_timeline)
        machine = Machine(
            self.memory,
            self.launches,
            self.budgets,
            observer=monitor,
            priorities=schedule.priorities,
            progress=lambda steps: self._progress(self.steps + steps, self.count),
        )
        try:
            self._progress(self.steps, self.count)
            self._execute(trial, machine, monitor)
            _conclude(trial, monitor)
        except Undecided as stop:
            trial.stop = stop
        finally:
            machine.release()
        if (self.count == 1 or schedule.patient) and not (trial.fault or trial.stop):
            self._bytes[:] = self._initial
            trial.fault = absent_lane(machine)
            trial.is_witness = trial.fault is not None
        self.steps += machine.steps
        self._work += machine.steps + _EVENT_COST * monitor.ordering.now
        trial.output = "".join(machine.output)
        return trial

    def keep_result(self) -> Trial | None:
        """Leave memory as the first run to finish did, and give that run."""
        if self._result is None:
            return None
        trial, self._bytes[:] = self._result
        return trial

    def _execute(self, trial: Trial, machine: Machine, monitor: Monitor) -> None:
        try:
            machine.run()
            self._result = self._result or (trial, self._bytes.copy())
        except Fault as fault:
            trial.fault = fault
        except Redundant:
            pass
        except Undecided:
            if monitor.mbarriers.overtaken is None:
                raise


def _conclude(trial: Trial, monitor: Monitor) -> None:
    trial.cause = monitor.mbarriers.overtaken
    trial.fault = trial.fault or trial.cause
    trial.is_witness = trial.fault is not None
    if trial.fault is None or trial.rests_on_order:
        _review(trial, monitor)
    trial.unexplored = monitor.writes.unexplored
    trial.has_sequential_fences = monitor.fences.in_several_threads
    rows = monitor.history.rows[: monitor.history.count]
    reads = (episode.reads["newest"] for episode in monitor.polls.episodes)
    trial.strong_accesses = rows["location"][np.concatenate((np.flatnonzero(rows["depth"]), *reads))]
    trial.timeline = monitor.recorder.finish(trial.fault) if monitor.recorder else None


def _review(trial: Trial, monitor: Monitor) -> None:
    with np.errstate(all="ignore"):
        review = Review(monitor.polls)
    trial.fault = trial.fault or next(iter(review.faults), monitor.accesses.premature)
    harmless = _weigh_doubts(trial, monitor)
    trial.fault = trial.fault or next(filter(None, (doubt.as_data for doubt in harmless)), None)
    trial.assumptions = tuple(assumptions(monitor, harmless))
    # A read that could see several writes learns the least of any. An order may be absent only for that.
    rows = monitor.history.rows[: monitor.history.count]
    learnt_less = not trial.locations.isdisjoint(monitor.polls.learnt_less)
    if trial.fault in review.faults:  # a stale value is doubted for that very reason
        others = [
            at for doubt, _ in trial.doubts if doubt.op not in review.stale_readers for at in doubt.locations
        ]
        learnt_less = bool(rows["own"][np.isin(rows["location"], others), :EXECUTED].any())
    trial.is_witness = trial.fault is not None and not (trial.rests_on_order and learnt_less)


def _weigh_doubts(trial: Trial, monitor: Monitor) -> list[Doubt]:
    """Keep the doubts that matter. Gives the others, whose values end up only as data."""
    flows = list(dict.fromkeys(grid.loaded.flow for grid in monitor.machine.grids))
    # A `cas` loop always ends, so its own branch is harmless; unless it is a lock, which explains a fault.
    retries = set() if trial.fault else {op for flow in flows for op in _update_loops(flow)}
    outwaited = {op for flow in flows for op in all_timeouts(flow)} if trial.schedule.patient else set()
    taint, harmless = Taint(flows, monitor.races.flows, retries, outwaited), []
    for doubt in (*monitor.doubts.all(), *(doubt for flow in flows for doubt in _clock_readings(flow))):
        message = doubt.message
        if doubt.is_about_values:
            if (steered := taint.steered_by(doubt)) is None:
                harmless.append(doubt)
                continue
            message += f", and decides what `{steered.text}` at {steered.place.span} does"
        trial.doubts.append((doubt, Note(message, doubt.op.place.span)))
    return harmless


def _clock_readings(flow: Flow) -> Iterator[Doubt]:
    for op in flow.code:
        if isinstance(op, Clock):
            yield Doubt(op, "the time that this reads varies", flow, {op.pc + 1: 1 << op.result})


def _update_loops(flow: Flow) -> Iterator[Op]:
    for op in flow.code:
        if op.polls and op.in_wait_loop and regions_of(flow).is_update_loop(op):
            body = [flow.code[pc] for pc in regions_of(flow).span(op.pc)]
            if all(other.private or other is op for other in body):
                yield from body
