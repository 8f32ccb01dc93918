"""What one run has shown: its faults, and the schedule dependences that matter."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Diagnostic, Note
from ptxgen.sim.api import (
    Fault,
    Op,
    Test,
    Undecided,
    flow_of,
)
from ptxgen.verify.contention.contests import Readers
from ptxgen.verify.contention.plan import Plan
from ptxgen.verify.determinacy.reads import WINNER_VARIES
from ptxgen.verify.determinacy.taint import (
    Taint,
    mixed_halves,
    pending_counts,
    reduction_results,
    timer_readings,
)
from ptxgen.verify.explore.schedules import Schedule
from ptxgen.verify.explore.sleep_sets import Choices
from ptxgen.verify.memory.swizzles import mismatched_swizzles
from ptxgen.verify.monitor import Monitor
from ptxgen.verify.order.write_history import EXECUTED
from ptxgen.verify.report.assumptions import assumptions, remarks
from ptxgen.verify.report.findings import Findings, OrderFault, ScheduleDependence
from ptxgen.verify.report.timeline import Timeline
from ptxgen.verify.spin.expiry import gives_up_at
from ptxgen.verify.spin.progress import waits_across_clusters
from ptxgen.verify.values.conditions import Excused

_OVERTIME = 0.2  # the share of the time-out that is added for showing that a fault found in time is real
_BESIDE_REDUCTION = "a `red.async` and an ordinary strong access can reach this word in either order"


@dataclass
class Run:
    """`dependences` are those that can change control flow, each with the reason to give for `unknown`.

    `others` are further faults, since a run goes on where it can. `is_witness` says that the first
    fault is real, and not due to a read that acquired less than it might have.
    """

    schedule: Schedule
    choices: Choices
    fault: Fault | None = None
    others: Sequence[Fault] = ()
    waived: Sequence[Fault] = ()
    is_witness: bool = False
    is_deferred: bool = False  # to repeat it may show more faults
    stop: Undecided | None = None
    dependences: list[tuple[ScheduleDependence, Note]] = field(default_factory=list)
    flows: Readers = field(default_factory=dict)
    plan: Plan | None = None  # of the arguments that it served
    unexplored: Op | None = None
    assumptions: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    blocks_wait: bool = False
    has_sequential_fences: bool = False
    strong_accesses: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    excused: Excused | None = None
    output: str = ""
    timeline: Timeline | None = None

    @property
    def locations(self) -> frozenset[int]:
        return frozenset().union(*(dependence.locations for dependence, _ in self.dependences))

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(dict.fromkeys(fault.diagnostic for fault in (self.fault, *self.others) if fault))

    @property
    def rests_on_order(self) -> bool:
        """Whether the fault could go away if the run had acquired more."""
        return isinstance(self.fault, OrderFault) or self.choices.read_stale


def conclude(run: Run, monitor: Monitor) -> None:
    if monitor.judge.hindsight.is_new and not monitor.findings.faults:
        return
    for race in monitor.undefined.races_in_flight() if run.fault else ():
        monitor.findings.add(race)
    # A race comes first, since it may be the cause of all the rest.
    faults = [*monitor.findings.faults, *filter(None, [run.fault])]
    faults.sort(key=lambda fault: not isinstance(fault, OrderFault))
    overtaken = monitor.mbarriers.overtaken
    if (
        overtaken
        and not faults
        and any(gives_up_at(g.program, overtaken.place) for g in monitor.machine.grids)
    ):
        raise Undecided(f"{overtaken.diagnostic.message}, until it times out", overtaken.diagnostic.span)
    faults += filter(None, [overtaken])
    run.fault, run.others, run.waived = next(iter(faults), None), faults[1:], monitor.findings.waived
    run.is_witness = run.fault is not None
    if run.fault is None or run.rests_on_order:
        _review(run, monitor)
    # It holds on to all the run's records, and only a run that verifies the launch needs it.
    run.excused = None if run.fault or run.dependences else monitor.excused()
    run.unexplored = monitor.writes.unexplored
    run.has_sequential_fences = monitor.fences.in_several_threads
    reads = (locations for _, locations in monitor.history.strong_reads)
    run.strong_accesses = np.concatenate((monitor.history.writes()["location"], *reads))
    run.timeline = monitor.recorder.finish(run.fault) if monitor.recorder else None


def _review(run: Run, monitor: Monitor) -> None:
    if run.fault:
        monitor.machine.deadline += _OVERTIME * monitor.machine.budgets.timeout
    with np.errstate(all="ignore"):
        review = monitor.forgetting.conclude()
    swizzles = (f for grid in monitor.machine.grids for f in mismatched_swizzles(grid, monitor.races.flows))
    _report_late(run, monitor.findings, [*review.faults, monitor.accesses.early_use, *swizzles])
    if monitor.proof and not any(grid.living.any() for grid in monitor.machine.grids):
        with np.errstate(all="ignore"):
            give_ups = monitor.polls.give_ups
            monitor.proof.conclude(monitor.dependences, review.readers, give_ups.polls if give_ups else ())
        run.plan = monitor.proof.plan
    for placed in monitor.placed:
        steered = monitor.partial_shuffles, monitor.undefined.hiders
        for dependence in placed.dependences(*steered, is_argued=bool(monitor.proof)):
            monitor.dependences.add(dependence)
    run.flows = monitor.races.flows
    for writer, readers in chain(run.flows.items(), monitor.partners.items()):  # a proof adds to the flows
        review.readers[writer] |= readers
    harmless = _filter_dependences(run, monitor, review.readers)
    _report_late(run, monitor.findings, [dependence.as_data for dependence in harmless])
    run.assumptions = tuple(assumptions(monitor.machine, set().union(*monitor.races.flows.values())))
    run.blocks_wait = waits_across_clusters(monitor.history) or bool(monitor.proof and monitor.proof.waits)
    run.remarks = tuple(remarks(monitor.machine, harmless))
    # A read that could see several writes acquires the least of any, so a race may be due only to that.
    rows = monitor.history.rows[: monitor.history.count]

    def is_doubtful(fault: Fault | None) -> bool:
        before = fault.under_acquired if isinstance(fault, OrderFault) else None
        return not run.locations.isdisjoint(monitor.polls.under_acquired if before is None else before)

    under_acquired = is_doubtful(run.fault)
    run.others = [other for other in run.others if not (isinstance(other, OrderFault) and is_doubtful(other))]
    if run.fault in review.faults:  # a stale read always is such a read, so only the others count
        others = [at for d, _ in run.dependences if d.op not in review.stale_readers for at in d.locations]
        under_acquired = bool(rows["own"][np.isin(rows["location"], others), :EXECUTED].any())
        # One test of an mbarrier is no wait, so the reader may have followed the writer only by luck.
        under_acquired |= any(isinstance(d.op, Test) for d, _ in run.dependences)
    run.is_witness = run.fault is not None and not (run.rests_on_order and under_acquired)


def _report_late(run: Run, findings: Findings, faults: Sequence[Fault | None]) -> None:
    """What is found after the run counts only if nothing else does, which could have caused it."""
    if run.fault is None and [fault for fault in faults if fault and findings.add(fault)]:
        run.fault, *run.others = findings.faults


def _filter_dependences(run: Run, monitor: Monitor, readers: Readers) -> list[ScheduleDependence]:
    """Keep the dependences that can change control flow. Gives the others, which change only data."""
    flows = list(dict.fromkeys(flow_of(grid.program) for grid in monitor.machine.grids))
    # A `cas` loop always ends, so its own branch is harmless; unless it is a lock, which explains a fault.
    taint = Taint(flows, readers, monitor.undefined.hiders, not run.fault, monitor.partial_shuffles)
    harmless, reductions = [], (reduction_results(flow, readers) for flow in flows)
    can_fail, gives_up = monitor.polls.can_fail, run.schedule.tries_giving_up
    timers = (timer_readings(grid, can_fail, tries_giving_up=gives_up) for grid in monitor.machine.grids)
    mixed = (ScheduleDependence(op, _BESIDE_REDUCTION) for op in monitor.races.beside_reductions)
    found = chain(monitor.dependences.all(), mixed, *timers, *map(pending_counts, flows), *reductions)
    for dependence in chain(found, mixed_halves(flows)):
        message = dependence.message
        # A `cas` that fails has seen the winner's write, though the run does not take that order.
        is_raced = isinstance(run.fault, OrderFault) and dependence.op.place in run.fault.places
        if dependence.is_about_values and not (is_raced and message == WINNER_VARIES):
            if (steered := taint.steered_by(dependence)) is None:
                harmless.append(dependence)
                continue
            message += f", and decides what `{steered.text}` at {steered.place.span} does"
        run.dependences.append((dependence, Note(message, dependence.op.place.span)))
    return harmless
