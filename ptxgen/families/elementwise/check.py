"""Comparing a kernel with a naive one that computes the same expression."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ptxgen.backend import Array, Backend, Launch, upload
from ptxgen.families.base import Binding, Checked, Job, expect_equal


class Trial(NamedTuple):
    """Offsets are in elements, past an aligned address. A `grid` of None is the kernel's own choice."""

    length: int
    x_offset: int = 0
    y_offset: int = 0
    grid: int | None = None
    in_place: bool = False

    def __str__(self) -> str:
        where = "in place" if self.in_place else f"with y {self.y_offset} past alignment"
        return f"a launch on {self.length:,} elements, x {self.x_offset} past alignment, {where}"


def check_elementwise(job: Job[Any, Backend], binding: Binding, *, tile: int, stages: int) -> Checked:
    """`tile` is the elements that a block moves in one stage."""
    trials = _trials(tile, stages, job.simulated)
    element, backend = job.parameters.element, job.backend
    inputs = element.random(job.rng, max(trial.length for trial in trials))
    expected = _reference(job, inputs)
    for trial in trials:
        x = upload(backend, inputs[: trial.length], misalign=trial.x_offset * element.size)
        y = x if trial.in_place else backend.allocate(x.size, misalign=trial.y_offset * element.size)
        launch = binding.launch(y, x)
        backend.launch(replace(launch, grid=trial.grid or launch.grid))
        expect_equal(backend.read(y, element.dtype), expected[: trial.length], f"y after {trial}")
        if not trial.in_place:
            expect_equal(backend.read(x, element.dtype), inputs[: trial.length], f"x after {trial}")
            backend.free(y)
        backend.free(x)
    return Checked(f"{len(trials)} launches of up to {inputs.size:,} elements")


def _trials(tile: int, stages: int, simulated: bool) -> list[Trial]:
    lap = tile * stages
    trials = [
        Trial(0, grid=1),
        Trial(1, 1, 1, grid=1),
        Trial(2 * lap + tile + 5, grid=1),  # every slot of the ring is used again
        Trial(2 * tile + 3, 1, 2, grid=2),
        Trial(tile + 6, 3, 3, grid=2, in_place=True),
    ]
    if not simulated:
        trials += [Trial(count) for count in (0, 1, 2, 3, tile - 1, tile, tile + 1, lap, 4_000_037)]
        trials += [Trial(1_000_003, x, y, grid) for x, y in ((1, 1), (0, 1), (3, 0)) for grid in (None, 7)]
        trials += [Trial(1_000_003, 1, 1, in_place=True)]
    return trials


def _reference(job: Job[Any, Backend], inputs: Array) -> Array:
    element, backend = job.parameters.element, job.backend
    naive = job.compile("elementwise/naive.cu.j2", element=element)
    x, y = upload(backend, inputs), backend.allocate(inputs.nbytes)
    grid = 1 if job.simulated else 1024
    backend.launch(Launch(naive, "naive", grid, 1024, [y, x, np.uint64(inputs.size)]))
    return backend.read(y, element.dtype)
