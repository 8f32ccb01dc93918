"""Chooses which schedules to run, and turns what they show into a verdict.

The first run decides, unless something in it depends on the schedule. Then other schedules are tried in
search of a *witness*: a run with a real fault. If only a few locations are involved, every order of the
accesses to them is tried, which can also prove the launch correct.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ptxgen.diagnostics import Note
from ptxgen.diagnostics.verdict import Verification
from ptxgen.sim.api import Test, flow_of, higher
from ptxgen.verify.arguments import Arguments, has_voted_poll
from ptxgen.verify.contention.proof import Proof
from ptxgen.verify.explore.residency import capacity
from ptxgen.verify.explore.schedules import Schedule, ranked, shuffled, targeted
from ptxgen.verify.explore.sleep_sets import Choices
from ptxgen.verify.memory.footprints import RECORDING
from ptxgen.verify.report.assumptions import NO_LOAD_BUFFERING
from ptxgen.verify.runner import Runner
from ptxgen.verify.runs import Run
from ptxgen.verify.spin.cached_polls import without_cached_polls
from ptxgen.verify.spin.expiry import has_timeout
from ptxgen.verify.spin.passes import PASSES_LATE

_TARGETED_DEPENDENCES = 3
_FENCE_ORDERS = 16
# With more accesses than this to the contended scalars, even a single exact run takes too long.
_MAX_CONTENDED_ACCESSES = 600
# Enumeration gives way to a few random samples once it looks set to take this many times the budget: judged
# by the options that one run had, or by the progress made with a tenth of the budget.
_HOPELESS_BREADTH, _HOPELESS_PACE = 10, 1.5
_SAMPLES = 8
_RESIDENT = "all blocks are resident at once, as a cooperative launch guarantees"
_STARTED_IN_ORDER = "blocks start in the order of their index, and as many are resident as fit"
_HANGS = ("deadlock", "missed-value")
_FENCE_ADVICE = Note("that order varies, and not every one was tried; a release and an acquire need none")


class _Decided(Exception):
    def __init__(self, verification: Verification, run: Run) -> None:
        self.verification, self.run = verification, run


class Search:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._blocks = runner, runner.blocks
        self._late: list[Note] = []  # why only a run that tries giving up can verify the launch

    def decide(self) -> tuple[Verification, Run]:
        """The verdict, and the run to show for it."""
        try:
            if any(has_timeout(loaded.program) for loaded in self._runner.launches):
                self._try_without_timeouts()
            first = self._try(Schedule(), may_defer=True)
            if not (first.stop or first.dependences):
                return self._verified([first]), first
            if any(has_voted_poll(flow_of(loaded.program)) for loaded in self._runner.launches):
                self._try_unbounded_spins()
            self._try_polling_again()
            if first.stop:
                return Verification("unknown", reasons=(first.stop.reason,)), first
            if runs := (arguments := Arguments(self._runner)).prove(first):
                if footprints := RECORDING.get(self._runner.memory):
                    footprints.is_partial = True
                return self._verified(runs), runs[-1]
            if first.is_deferred:
                first = self._try(Schedule())
            for dependence, _ in first.dependences[:_TARGETED_DEPENDENCES]:
                self._try_all(map(Schedule, targeted(len(self._blocks), dependence)))
            if any(isinstance(dependence.op, Test) for dependence, _ in first.dependences):
                self._try_all([Schedule(first_tests_fail=True)])
            obstacle = self._explore(first) if first.locations else None
            self._try_all(map(Schedule, shuffled(self._blocks)))
        except _Decided as decided:
            return decided.verification, decided.run
        if self._runner.start_over_in_full():
            return self.decide()
        tried = Note(f"no fault showed in the {self._runner.count} schedules that were tried")
        reasons = (*(note for _, note in first.dependences), *arguments.obstacle, obstacle, tried)
        return Verification("unknown", reasons=tuple(dict.fromkeys(filter(None, reasons)))), first

    def _verified(self, runs: Sequence[Run], *more: str) -> Verification:
        """The runs cover every schedule. A strict verdict may not rest on what they assumed."""
        if self._late and not runs[-1].schedule.tries_giving_up:
            return Verification("unknown", reasons=tuple(self._late))
        residency = self._check_residency(runs[-1]) if any(run.blocks_wait for run in runs) else ()
        assumed = dict.fromkeys((*residency, *more, *(fact for run in runs for fact in run.assumptions)))
        if assumed and self._runner.strict:
            reasons = (Note(f"no fault showed, but --strict does not assume that {fact}") for fact in assumed)
            return Verification("unknown", reasons=tuple(reasons))
        listed = assumed | dict.fromkeys(remark for run in runs for remark in run.remarks)
        return Verification("verified", runs[-1].diagnostics, tuple(listed))

    def _check_residency(self, usual: Run) -> tuple[str, ...]:
        """Blocks wait for each other. Gives what that assumes, or ends the search if that can hang."""
        launches = self._runner.launches
        if all(loaded.shape.blocks <= capacity(loaded.launch) for loaded in launches):
            return () if len(launches) == 1 and launches[0].launch.cooperative else (_RESIDENT,)
        schedule = replace(
            usual.schedule, limits_residency=True, script=(), patient=False, tries_giving_up=False
        )
        proof = Proof(usual.plan) if usual.plan else None
        run = self._runner.run(schedule, proof) if proof else self._try(schedule)
        if run.stop or run.fault or (proof and (run.dependences or not proof.is_complete)):
            reason = (
                run.stop.reason if run.stop else Note("the blocks wait for each other, and do not all fit")
            )
            raise _Decided(Verification("unknown", reasons=(reason,)), run)
        return (_STARTED_IN_ORDER,)

    def _try(self, schedule: Schedule, *, may_defer: bool = False) -> Run:
        """Ends the search if the run is a witness."""
        run = self._runner.run(schedule, may_defer=may_defer)
        if run.is_witness:
            raise self._confirm(run)
        return run

    def _try_without_timeouts(self) -> None:
        """The usual course comes first, and gives the results. Where it hangs, a spin may just give up."""
        run = self._runner.run(Schedule(patient=True))
        if run.is_witness and run.fault and run.fault.diagnostic.rule not in _HANGS:
            raise self._confirm(run)
        self._late = [note for dependence, note in run.dependences if dependence.message == PASSES_LATE]
        if not (run.fault or run.stop):
            run = self._runner.run(Schedule(patient=True, tries_giving_up=True))
            if not (run.fault or run.stop or run.dependences):
                raise _Decided(self._verified([run]), run)

    def _try_unbounded_spins(self) -> None:
        """This is a real run in which pollers are slow. So its races are real, but a hang may not be."""
        run = self._runner.run(Schedule(unbounded_spins=True))
        if run.is_witness and run.rests_on_order:
            raise self._confirm(run)
        if not (run.fault or run.stop or run.dependences):
            raise _Decided(self._verified([run]), run)

    def _try_polling_again(self) -> None:
        programs = [loaded.program for loaded in self._runner.launches]
        if any(without_cached_polls(program) is not program for program in programs):
            gives_up = any(map(has_timeout, programs))
            run = self._runner.run(Schedule(polls_again=True, patient=gives_up, tries_giving_up=gives_up))
            if not (run.fault or run.stop or run.dependences):
                raise _Decided(self._verified([run]), run)

    def _try_all(self, schedules: Iterable[Schedule]) -> None:
        for schedule in schedules:
            if not self._runner.is_out_of_budget:
                self._try(schedule)

    def _confirm(self, run: Run) -> _Decided:
        """Runs take no order from `fence.sc` where it varies. A race must also show under one real order."""
        assert run.fault
        if not (run.rests_on_order and run.has_sequential_fences):
            return _Decided(Verification("fault", run.diagnostics), run)
        for schedule in self._fence_orders(run, run.fault.threads):
            again = self._runner.run(replace(schedule, sequential=True))
            if again.is_witness:
                return _Decided(Verification("fault", again.diagnostics), again)
        finding = run.fault.diagnostic
        reasons = (
            Note(f"only the order of `fence.sc` rules this out: {finding.message}", finding.span),
            _FENCE_ADVICE,
        )
        return _Decided(Verification("unknown", reasons=reasons), run)

    def _fence_orders(self, run: Run, threads: Sequence[int]) -> Iterator[Schedule]:
        """The same run; then with either thread of its fault, or that one's block, ahead; then at random."""
        same = replace(run.schedule, script=[choice for choice, _ in run.choices.made])
        yield same
        later, earlier = threads[:1], threads[1:2]
        blocks = (
            np.flatnonzero(np.isin(self._blocks, self._blocks[list(party)])) for party in (later, earlier)
        )
        for ahead, behind in ((later, earlier), tuple(blocks), (earlier, later)):
            yield replace(same, priorities=ranked(len(self._blocks), ahead, behind))
        for seed in range(_FENCE_ORDERS):
            if not self._runner.is_out_of_budget:
                yield Schedule(contended=same.contended, seed=seed)

    def _explore(self, first: Run) -> Note | None:
        """Try every order of the contended accesses. If that does not decide, gives the reason, if known."""
        script: list[int] | None = []
        runs = 0
        contended, obstacle, telling = first.locations, None, {}
        while script is not None:
            accesses = np.isin(first.strong_accesses, list(contended)).sum()
            if self._runner.is_out_of_budget or accesses > _MAX_CONTENDED_ACCESSES:
                return self._too_many()
            run = self._try(Schedule(contended=contended, script=script))
            if run.stop:
                return run.stop.reason
            if not run.locations <= contended:
                contended, script, runs = contended | run.locations, [], 0
                continue
            runs += 1
            if self._is_hopeless(runs, run.choices):
                self._try_all(Schedule(contended=contended, seed=seed) for seed in range(_SAMPLES))
                return self._too_many()
            obstacle, script = obstacle or _obstacle(run), run.choices.next_script()
            telling[run.assumptions, run.remarks, run.blocks_wait] = run
        if not obstacle and all(dependence.locations for dependence, _ in first.dependences):
            raise _Decided(self._verified(list(telling.values()), NO_LOAD_BUFFERING), run)
        return obstacle

    def _is_hopeless(self, runs: int, choices: Choices) -> bool:
        affordable = self._runner.affordable
        is_slow = runs > max(affordable / 10, _HOPELESS_PACE * affordable * choices.progress)
        return is_slow or choices.breadth > _HOPELESS_BREADTH * affordable

    def _too_many(self) -> Note:
        remedy = higher(self._runner.tightest_budget)
        return Note(f"there are too many orders to try: use fewer blocks or threads, or {remedy}")


def _obstacle(run: Run) -> Note | None:
    if run.unexplored:
        message = "no release and acquire put this after the last write, so they could land in either order"
        return Note(message, run.unexplored.place.span)
    return run.dependences[0][1] if run.dependences else None
