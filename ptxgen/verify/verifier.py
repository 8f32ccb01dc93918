"""The backend that verifies what it runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ptxgen.backend import POISON, Array, Buffer
from ptxgen.diagnostics.verdict import Verification, combine
from ptxgen.errors import LaunchError
from ptxgen.ptx.targets import Target
from ptxgen.sim.budgets import Budgets
from ptxgen.sim.loader import Loaded
from ptxgen.sim.simulator import DEFAULT_BUDGETS, HOPPER, Progress, Simulator
from ptxgen.sim.stops import Undecided
from ptxgen.verify.search import Search
from ptxgen.verify.timeline import Timeline
from ptxgen.verify.trials import Schedule, Trial, run_trial


class Verifier(Simulator):
    """Runs each launch as the simulator does, and decides whether any schedule of it has a fault.

    `launch` raises `LaunchError` for a fault, and where no run came to its end. Either way `verification`
    has the verdict. With `timeline`, `timelines` gets one entry for each call of `launch`.
    """

    def __init__(
        self,
        target: Target = HOPPER,
        *,
        budgets: Budgets = DEFAULT_BUDGETS,
        progress: Progress | None = None,
        timeline: bool = False,
    ) -> None:
        super().__init__(target, budgets=budgets, progress=progress)
        self.timelines: list[Timeline] = []
        self._wants_timeline = timeline
        self._verdicts: list[Verification] = []
        self._counts = {"launches": 0, "schedules": 0, "steps": 0}

    @property
    def verification(self) -> Verification:
        """Of all the launches so far."""
        return replace(combine(self._verdicts), facts=dict(self._counts))

    def allocate(self, size: int, *, fill: int = POISON, misalign: int = 0) -> Buffer:
        if self._memory.top + size > (limit := min(self._budgets.memory, self.device.memory_bytes)):
            remedy = ", or raise --max-memory" if limit < self.device.memory_bytes else ""
            raise self._undecided(
                Undecided(f"the buffers need more than {limit >> 20} MiB: use smaller ones{remedy}")
            )
        return super().allocate(size, fill=fill, misalign=misalign)

    def _execute(self, launches: Sequence[Loaded]) -> None:
        try:
            self._check_threads(launches)
        except Undecided as stop:
            raise self._undecided(stop) from None
        runs = _Runs(self, launches)
        search = Search(runs.run, self._budgets, _blocks(launches))
        verification, shown = search.decide()
        self._verdicts.append(verification)
        for name, count in (("launches", 1), ("schedules", search.schedules), ("steps", search.steps)):
            self._counts[name] += count
        self.timelines += [shown.timeline] if shown.timeline else []
        if verification.verdict == "fault" and shown.fault:
            self.output += shown.output
            raise shown.fault
        if runs.result is None:
            raise shown.stop or LaunchError(verification.reasons[0].message)
        self.output += runs.output
        self._memory.bytes[: len(runs.result)] = runs.result

    def _undecided(self, stop: Undecided) -> Undecided:
        self._verdicts.append(Verification("unknown", reasons=(stop.reason,)))
        return stop


class _Runs:
    """Starts each run from the same memory. `result` is what the first one to finish left there."""

    def __init__(self, verifier: Verifier, launches: Sequence[Loaded]) -> None:
        self.verifier, self.launches, self.memory = verifier, launches, verifier._memory
        self.initial = self.memory.bytes[: self.memory.top].copy()
        self.result: Array | None = None
        self.output = ""

    def run(self, schedule: Schedule, number: int) -> Trial:
        verifier = self.verifier
        self.memory.bytes[: len(self.initial)] = self.initial
        trial = run_trial(
            self.memory,
            self.launches,
            verifier._budgets,
            schedule,
            timeline=verifier._wants_timeline,
            progress=lambda steps: verifier._report(steps, number),
        )
        if self.result is None and trial.finished:
            self.result, self.output = self.memory.bytes[: len(self.initial)].copy(), trial.output
        return trial


def _blocks(launches: Sequence[Loaded]) -> Array:
    """The number of each thread's block, across all the launches."""
    sizes = [loaded.shape.stride for loaded in launches for _ in range(loaded.shape.blocks)]
    return np.repeat(np.arange(len(sizes)), sizes)
