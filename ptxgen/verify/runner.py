"""Runs a launch under one schedule after another, within its budgets."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from time import monotonic

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Diagnostic, Note
from ptxgen.diagnostics.text import counted
from ptxgen.sim.api import (
    Allocation,
    Budgets,
    Fault,
    Loaded,
    Machine,
    Memory,
    OutOfTime,
    Placement,
    Program,
    Progress,
    Undecided,
)
from ptxgen.verify.contention.proof import Proof
from ptxgen.verify.explore.schedules import Schedule
from ptxgen.verify.explore.sleep_sets import Choices, Redundant
from ptxgen.verify.memory.judge import Hindsight
from ptxgen.verify.monitor import Enough, Monitor, Options
from ptxgen.verify.order.recent import Forgotten
from ptxgen.verify.report.findings import place_of
from ptxgen.verify.runs import Run, conclude
from ptxgen.verify.spin.cached_polls import without_cached_polls
from ptxgen.verify.spin.expiry import with_short_waits
from ptxgen.verify.spin.late_traps import is_timeout_trap

# Checking an access or a synchronisation takes about as long as this many plain steps.
_EVENT_COST = 50
_FURTHER_STEPS = 10_000
_MANY_THREADS = 16_384
_TIMEOUT_TRAP = "a time-out leads to this trap, which ends the run: trap inside the spin, at the time-out"


class Runner:
    """Runs a launch again and again, each time from the same memory. `blocks` numbers each thread's block."""

    def __init__(
        self,
        memory: Memory,
        launches: Sequence[Loaded],
        budgets: Budgets,
        progress: Progress,
        options: Options,
    ) -> None:
        self.memory, self.launches, self.budgets, self.strict = memory, launches, budgets, options.strict
        self._progress, self._options = progress, options
        self.placement, self.choosers = Placement(), set[str]()
        sizes = [loaded.shape.stride for loaded in launches for _ in range(loaded.shape.blocks)]
        self.blocks = np.repeat(np.arange(len(sizes)), sizes)
        self.count = self.total = self.steps = self.work = 0
        self.waived: dict[object, Diagnostic] = {}
        self.stretches: set[tuple[Program, int, int]] = set()
        self._may_lack_order = False  # a run had dependences, and had dropped records
        self._deadline = monotonic() + budgets.timeout
        self._open: dict[Note, None] = {}  # what has kept one run from standing for all
        self._bytes = memory.bytes[: memory.top]
        self._initial = self._bytes.copy()
        self._result: tuple[Run, Array, Array | None] | None = None

    def start_over(self, placement: Placement) -> None:
        """Begin another search, with budgets of its own."""
        self.placement, self.count, self.work = placement, 0, 0

    def start_over_in_full(self) -> bool:
        """Begin the search again with all records, if those that were dropped could change its outcome."""
        was_partial, self._may_lack_order = self._may_lack_order, False
        if was_partial:
            self._keep_all()
            self.start_over(self.placement)
        return was_partial

    @property
    def affordable(self) -> int:
        """How many runs like those so far the budgets allow in all."""
        return min(self.budgets.schedules, self.count * self.budgets.steps // (2 * self.work))

    @property
    def is_out_of_budget(self) -> bool:
        return self.count >= self.affordable

    @property
    def tightest_budget(self) -> str:
        return "schedules" if self.affordable == self.budgets.schedules else "steps"

    def run(self, schedule: Schedule, proof: Proof | None = None, *, may_defer: bool = False) -> Run:
        """With `may_defer`, a run whose fault is no witness is not repeated in search of further faults."""
        self.count, self.total = self.count + 1, self.total + 1
        hindsight = Hindsight()
        options, work = self._options, self.work
        run = self._run_once(schedule, hindsight, proof)
        is_doubtful = run.fault and not run.is_witness and run.dependences and options is self._options
        run.is_deferred = bool(may_defer and is_doubtful and hindsight.is_new)
        while not run.is_deferred and (hindsight.is_new or options is not self._options):
            if options is not self._options:  # to keep all records
                options, self.work, hindsight = self._options, work, Hindsight()
            again = self._run_once(schedule, hindsight, proof)
            run = run if again.stop and run.fault else again
        self.waived = {place_of(fault): fault.diagnostic for fault in run.waived} | self.waived
        if isinstance(run.stop, OutOfTime):
            raise run.stop
        self._open.update((note, None) for _, note in run.dependences)
        return run

    def initial(self, allocation: Allocation) -> Array:
        return self._initial[allocation.location :][: allocation.size]

    @contextmanager
    def on(self, contents: Mapping[int, Array]) -> Iterator[Runner]:
        """Runs with other bytes from these locations on. Those may keep a loop going, so it is cut short."""
        other = copy(self)
        other._initial, other.stretches, other._open = self._initial.copy(), set(), {}
        for location, data in contents.items():
            other._initial[location:][: len(data)] = data
        steps = min(self.budgets.steps, _FURTHER_STEPS + 8 * self.steps // self.total)
        other.budgets = replace(self.budgets, steps=steps)
        other.start_over(Placement())
        yield other
        self.total, self.steps, self.work = other.total, other.steps, self.work + other.work

    def reasons(self, stop: OutOfTime) -> tuple[Note, ...]:
        """What is known when time runs out."""
        tried = f"no fault showed in {counted(self.steps, 'step')} of {counted(self.total, 'schedule')}"
        return (stop.reason, *stop.loops, *self._open, Note(tried))

    def _run_once(self, schedule: Schedule, hindsight: Hindsight, proof: Proof | None) -> Run:
        if self.steps and len(self.blocks) > _MANY_THREADS:
            gc.collect()  # the records of the last run refer to each other
        self._bytes[:] = self._initial
        run = Run(schedule, Choices(schedule.script, schedule.seed))
        monitor = Monitor(schedule, run.choices, hindsight, self._options, proof)
        machine = Machine(
            self.memory,
            self._rewritten(schedule),
            self.budgets,
            observer=monitor,
            priorities=schedule.priorities,
            progress=lambda steps: self._progress(self.steps + steps, self.total),
        )
        machine.strict, machine.placement, machine.choosers = self.strict, self.placement, self.choosers
        machine.deadline = self._deadline
        try:
            self._progress(self.steps, self.total)
            self._execute(run, machine, monitor)
            monitor.judge.conclude()
            conclude(run, monitor)
            if monitor.history.compacted_at and (run.fault or run.waived):
                self._keep_all()
            self._may_lack_order |= bool(monitor.history.compacted_at and run.dependences)
        except Undecided as stop:
            run.stop = stop
        except Forgotten:
            run.fault, run.stop = None, Undecided("the run needs records that it has dropped")
            self._keep_all()
        finally:
            machine.release()
            self.stretches |= machine.stretches
        self.steps += machine.steps
        self.work += machine.steps + _EVENT_COST * monitor.ordering.now
        run.output = "".join(machine.output)
        return run

    def _keep_all(self) -> None:
        """From now on. See `determinacy.forgetting`."""
        self._options = replace(self._options, keeps_all=True)

    def _rewritten(self, schedule: Schedule) -> list[Loaded]:
        def rewrite(program: Program) -> Program:
            program = without_cached_polls(program) if schedule.polls_again else program
            return with_short_waits(program, patient=schedule.patient)

        return [replace(one, program=rewrite(one.program)) for one in self.launches]

    def keep_result(self) -> Run | None:
        """Leave memory as the first run to finish did, and give that run."""
        if self._result is None:
            return None
        run, self._bytes[:], unwritten = self._result
        if unwritten is not None and self.memory.unwritten is not None:
            self.memory.unwritten[: len(unwritten)] = unwritten
        return run

    def _execute(self, run: Run, machine: Machine, monitor: Monitor) -> None:
        try:
            machine.run()
            if not (self._result or monitor.judge.hindsight.is_new):
                self._result = run, self._bytes.copy(), monitor.left_unwritten(len(self._bytes))
        except Fault as fault:
            is_alone = not (monitor.findings.faults or monitor.judge.hindsight.is_new)
            if is_alone and is_timeout_trap(monitor.history, fault):
                raise Undecided(_TIMEOUT_TRAP, fault.diagnostic.span) from None
            run.fault = fault
        except (Redundant, Enough):
            pass
        except Undecided:
            if not (monitor.mbarriers.overtaken or monitor.findings.faults or monitor.judge.hindsight.is_new):
                raise
