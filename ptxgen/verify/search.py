"""From runs to a verdict.

One run decides, unless it leaves doubts. Then schedules that press on those are tried for a witness, and
where the doubts are about a few scalars, every order of the accesses to them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.diagnostics.verdict import Verification
from ptxgen.sim.budgets import higher
from ptxgen.sim.flow import Flow
from ptxgen.sim.ops.mbarrier import Test
from ptxgen.sizes import WARP
from ptxgen.verify.choices import Choices, Schedule
from ptxgen.verify.findings import Doubt
from ptxgen.verify.timeouts import all_timeouts
from ptxgen.verify.trials import Trial, Trials

_PRESSED_DOUBTS = 3
_RANDOM_SCHEDULES = 3
_FENCE_ORDERS = 16
# With more accesses than this to the contested scalars, even a single exact run takes too long.
_MAX_CONTESTED_ACCESSES = 600
# There is no trying all runs, and a few are sampled, if they would take this many times the budget: going by
# one run's choices, or by how far a tenth of the budget has come.
_HOPELESS_BREADTH, _HOPELESS_PACE = 10, 1.5
_SAMPLES = 8
_NO_LOAD_BUFFERING = "no read of a contested word sees a write that its own thread's later accesses lead to"
_FENCE_ADVICE = Note("that order varies, and not every one was tried; a release and an acquire need none")


class _Decided(Exception):
    def __init__(self, verification: Verification, trial: Trial) -> None:
        self.verification, self.trial = verification, trial


class Search:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._blocks = trials, trials.blocks

    def decide(self) -> tuple[Verification, Trial]:
        """The verdict, and the run to show for it."""
        try:
            first = self._try(Schedule())
            if not (first.stop or first.doubts):
                return Verification("verified", first.diagnostics, first.assumptions), first
            if any(_can_end_unserved(loaded.flow) for loaded in self._trials.launches):
                self._try_patient()
            if first.stop:
                return Verification("unknown", reasons=(first.stop.reason,)), first
            pressing = (p for doubt, _ in first.doubts[:_PRESSED_DOUBTS] for p in self._pressing(doubt))
            self._try_all(Schedule(priorities) for priorities in pressing)
            if any(isinstance(doubt.op, Test) for doubt, _ in first.doubts):
                self._try_all([Schedule(hasty=True)])
            obstacle = self._explore(first) if first.locations else None
            self._try_all(Schedule(priorities) for priorities in self._shuffles())
        except _Decided as decided:
            return decided.verification, decided.trial
        tried = Note(f"no fault showed in the {self._trials.count} schedules that were tried")
        reasons = (*(note for _, note in first.doubts), obstacle or tried)
        return Verification("unknown", reasons=reasons), first

    def _try(self, schedule: Schedule) -> Trial:
        """Ends the search if the run is a witness."""
        trial = self._trials.run(schedule)
        if trial.is_witness:
            raise self._confirm(trial)
        return trial

    def _try_patient(self) -> None:
        """Such a run is a real one, with slow pollers. Only a hang may be due to their patience."""
        trial = self._trials.run(Schedule(patient=True))
        if trial.is_witness and trial.rests_on_order:
            raise self._confirm(trial)
        if not (trial.fault or trial.stop or trial.doubts):
            raise _Decided(Verification("verified", trial.diagnostics, trial.assumptions), trial)

    def _try_all(self, schedules: Iterable[Schedule]) -> None:
        for schedule in schedules:
            if not self._trials.are_spent:
                self._try(schedule)

    def _confirm(self, trial: Trial) -> _Decided:
        """Runs ignore any order of `fence.sc` that varies. A fault must also show in one that heeds it."""
        assert trial.fault
        if not (trial.rests_on_order and trial.has_sequential_fences):
            return _Decided(Verification("fault", trial.diagnostics), trial)
        for schedule in self._fence_orders(trial, trial.fault.threads):
            again = self._trials.run(replace(schedule, sequential=True))
            if again.is_witness:
                return _Decided(Verification("fault", again.diagnostics), again)
        finding = trial.fault.diagnostic
        reasons = (
            Note(f"only the order of `fence.sc` rules this out: {finding.message}", finding.span),
            _FENCE_ADVICE,
        )
        return _Decided(Verification("unknown", reasons=reasons), trial)

    def _fence_orders(self, trial: Trial, threads: Sequence[int]) -> Iterator[Schedule]:
        """The run again, with one party to its fault or that one's block ahead; and then at random."""
        same = replace(trial.schedule, script=[choice for choice, _ in trial.choices.made])
        yield same
        later, earlier = threads[:1], threads[1:2]
        blocks = (
            np.flatnonzero(np.isin(self._blocks, self._blocks[list(party)])) for party in (later, earlier)
        )
        for ahead, behind in ((later, earlier), tuple(blocks), (earlier, later)):
            yield replace(same, priorities=self._ranked(ahead, behind))
        for seed in range(_FENCE_ORDERS):
            if not self._trials.are_spent:
                yield Schedule(contested=same.contested, seed=seed)

    def _explore(self, first: Trial) -> Note | None:
        """Try every order of the contested accesses. Gives what stood in the way, if that can be said."""
        script: list[int] | None = []
        runs = 0
        contested, obstacle, assumptions = first.locations, None, {_NO_LOAD_BUFFERING: None}
        while script is not None:
            accesses = np.isin(first.strong_accesses, list(contested)).sum()
            if self._trials.are_spent or accesses > _MAX_CONTESTED_ACCESSES:
                return self._too_many()
            trial = self._try(Schedule(contested=contested, script=script))
            if trial.stop:
                return trial.stop.reason
            if not trial.locations <= contested:
                contested, script, runs = contested | trial.locations, [], 0
                continue
            runs += 1
            if self._is_hopeless(runs, trial.choices):
                self._try_all(Schedule(contested=contested, seed=seed) for seed in range(_SAMPLES))
                return self._too_many()
            obstacle, script = obstacle or _obstacle(trial), trial.choices.next_script()
            assumptions |= dict.fromkeys(trial.assumptions)
        if not obstacle and all(doubt.locations for doubt, _ in first.doubts):
            raise _Decided(Verification("verified", trial.diagnostics, tuple(assumptions)), trial)
        return obstacle

    def _is_hopeless(self, runs: int, choices: Choices) -> bool:
        affordable = self._trials.affordable
        is_slow = runs > max(affordable / 10, _HOPELESS_PACE * affordable * choices.progress)
        return is_slow or choices.breadth > _HOPELESS_BREADTH * affordable

    def _too_many(self) -> Note:
        remedy = higher(self._trials.tightest_budget)
        return Note(f"there are too many orders to try: use fewer blocks or threads, or {remedy}")

    def _ranked(self, early: Iterable[int], late: Iterable[int]) -> Array:
        priorities = np.zeros(len(self._blocks), np.int64)
        priorities[list(early)], priorities[list(late)] = 1, -1
        return priorities

    def _pressing(self, doubt: Doubt) -> Iterator[Array]:
        """Hurry and hold back the threads that the doubt names: all at once, and then single warps."""
        yield self._ranked(doubt.early, doubt.late)
        early, late = (np.array(threads, np.int64) for threads in (doubt.early, doubt.late))
        if len(np.unique(np.concatenate((early, late)) // WARP)) > 2:
            yield self._ranked(early[early // WARP == early[-1:] // WARP] if len(early) else (), ())
            yield self._ranked((), late[late // WARP == late[:1] // WARP] if len(late) else ())

    def _shuffles(self) -> Iterator[Array]:
        """The blocks in either order, and then the warps in random ones."""
        yield from (self._blocks, -self._blocks)
        for seed in range(_RANDOM_SCHEDULES):
            yield np.random.default_rng(seed).integers(8, size=len(self._blocks) // WARP).repeat(WARP)


def _can_end_unserved(flow: Flow) -> bool:
    has_vote = any(op.in_wait_loop and op.neutral_vote is not None for op in flow.code)
    return has_vote or bool(all_timeouts(flow))


def _obstacle(trial: Trial) -> Note | None:
    if trial.unexplored:
        message = "only control flow puts this write after the last one, so they could land in either order"
        return Note(message, trial.unexplored.place.span)
    return trial.doubts[0][1] if trial.doubts else None
