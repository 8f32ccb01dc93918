"""One run of a launch under the monitor, and what it shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.sim.budgets import Budgets
from ptxgen.sim.flow import Flow
from ptxgen.sim.loader import Loaded
from ptxgen.sim.machine import Machine
from ptxgen.sim.memory import Memory
from ptxgen.sim.ops.compute import Clock
from ptxgen.sim.program import Op
from ptxgen.sim.stops import Fault, Undecided
from ptxgen.verify.assumptions import assumptions
from ptxgen.verify.choices import Choices, Redundant
from ptxgen.verify.findings import Doubt, OrderFault
from ptxgen.verify.monitor import Monitor
from ptxgen.verify.regions import regions_of
from ptxgen.verify.review import Review
from ptxgen.verify.taint import Taint
from ptxgen.verify.timeline import Timeline


@dataclass(frozen=True)
class Schedule:
    """How a run decides what the hardware leaves open. See `Machine`, `Monitor`, `Choices` and `Ordering`."""

    priorities: Array | None = None
    contested: frozenset[int] = frozenset()
    script: Sequence[int] = ()
    seed: int | None = None
    sequential: bool = False


@dataclass
class Trial:
    """`doubts` are those that matter, each with the reason to give if nothing settles it."""

    schedule: Schedule
    choices: Choices
    fault: Fault | None = None
    stop: Undecided | None = None
    doubts: list[tuple[Doubt, Note]] = field(default_factory=list)
    unexplored: Op | None = None
    assumptions: tuple[str, ...] = ()
    has_sequential_fences: bool = False
    strong_writes: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    finished: bool = False
    steps: int = 0
    output: str = ""
    timeline: Timeline | None = None

    @property
    def locations(self) -> frozenset[int]:
        return frozenset().union(*(doubt.locations for doubt, _ in self.doubts))

    @property
    def is_witness(self) -> bool:
        """A read that could see several writes learns the least of any. An order may be absent only for that."""
        return self.fault is not None and not (isinstance(self.fault, OrderFault) and self.locations)


def run_trial(
    memory: Memory,
    launches: Sequence[Loaded],
    budgets: Budgets,
    schedule: Schedule,
    *,
    timeline: bool,
    progress: Callable[[int], None],
) -> Trial:
    trial = Trial(schedule, Choices(schedule.script, schedule.seed))
    monitor = Monitor(schedule.contested, trial.choices, sequential=schedule.sequential, timeline=timeline)
    machine = Machine(
        memory, launches, budgets, observer=monitor, priorities=schedule.priorities, progress=progress
    )
    try:
        try:
            machine.run()
            trial.finished = True
        except Fault as fault:
            trial.fault = fault
        except Redundant:
            pass
        _conclude(trial, monitor)
    except Undecided as stop:
        trial.stop = stop
    finally:
        machine.release()
    trial.steps, trial.output = machine.steps, "".join(machine.output)
    return trial


def _conclude(trial: Trial, monitor: Monitor) -> None:
    if trial.fault is None or isinstance(trial.fault, OrderFault):
        review = Review(monitor.polls)
        with np.errstate(all="ignore"):
            review.run()
        trial.fault = trial.fault or next(iter(review.faults), monitor.accesses.unwritten)
        harmless = _weigh_doubts(trial, monitor)
        trial.assumptions = tuple(assumptions(monitor, harmless))
    trial.unexplored = monitor.writes.unexplored
    trial.has_sequential_fences = bool(monitor.ordering.used_sequential_fence.sum() > 1)
    rows = monitor.history.rows[: monitor.history.count]
    trial.strong_writes = rows["location"][rows["depth"] > 0]
    trial.timeline = monitor.recorder.finish(trial.fault) if monitor.recorder else None


def _weigh_doubts(trial: Trial, monitor: Monitor) -> list[Doubt]:
    """Keep the doubts that matter. Gives the others, whose values end up only as data."""
    flows = list(dict.fromkeys(grid.loaded.flow for grid in monitor.machine.grids))
    # A `cas` loop always ends, so its own branch is harmless; unless it is a lock, which explains a fault.
    retries = set() if trial.fault else {op for flow in flows for op in _update_loops(flow)}
    taint, harmless = Taint(flows, monitor.races.flows, retries), []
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
