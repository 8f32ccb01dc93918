"""Call a collective several times on one workspace, and compare each result with NumPy's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptxgen.backend import Backend
from ptxgen.families.base import Checked, Job, expect_equal
from ptxgen.families.collective.host import Communicator
from ptxgen.families.collective.parameters import Collective
from ptxgen.families.collective.plan import Plan, make_plan
from ptxgen.families.collective.reference import expect_results, random_inputs

# A GPU feeds this many streams side by side by default.
_MOST_LAUNCHES = 8
_LARGEST_CALL_BYTES = 32 << 20


class Trial(NamedTuple):
    """`apart` gives each rank a launch of its own, as far as there are streams."""

    chunk_elements: int
    misalign: int = 0
    apart: bool = False


def check(job: Job[Collective, Backend]) -> Checked:
    plan = make_plan(job.point)
    # A second slice doubles the simulator's work, so only small schedules get one there.
    few = 2 if len(plan.programs) * plan.threads <= 256 else 1
    communicator = Communicator(job, plan, most_slices=few if job.simulated else None)
    trials = _trials(job, plan, communicator.slices)
    for trial in trials:
        run_trial(job, plan, communicator, trial)
    largest = max(trial.chunk_elements for trial in trials) * plan.schedule.chunks
    return Checked(
        f"{len(trials)} calls of up to {largest:,} elements match NumPy on {plan.schedule.rank_count} ranks, "
        f"in one launch and in {_parts(plan)} side by side",
        facts={"blocks": len(plan.programs), "slices": communicator.slices, "queue_chunks": plan.slots},
    )


def run_trial(job: Job[Collective, Backend], plan: Plan, communicator: Communicator, trial: Trial) -> None:
    backend, schedule, dtype = job.backend, plan.schedule, job.parameters.element.dtype
    call = communicator.prepare(trial.chunk_elements, misalign=trial.misalign)
    count = trial.chunk_elements * schedule.input_chunks
    inputs = random_inputs(job.parameters, job.rng, schedule.rank_count, count)
    for buffer, values in zip(call.inputs, inputs, strict=True):
        backend.write(buffer, values)
    parts = _parts(plan) if trial.apart else 1
    backend.launch(*communicator.launches(call, parts))

    what = f"chunks of {trial.chunk_elements} elements" + (f" in {parts} launches" if trial.apart else "")
    outputs = np.stack([backend.read(buffer, dtype) for buffer in call.outputs])
    expect_results(job.parameters, schedule.collective, inputs, outputs, what)
    if not plan.in_place and "input-overwritten" not in plan.warnings:
        kept = np.stack([backend.read(buffer, dtype) for buffer in call.inputs])
        expect_equal(kept, inputs, f"{what}, the inputs afterwards")
    communicator.release(call)


def _parts(plan: Plan) -> int:
    return min(plan.schedule.rank_count, _MOST_LAUNCHES)


def _trials(job: Job[Collective, Backend], plan: Plan, slices: int) -> list[Trial]:
    """Vectors and single elements, whole and partial passes, and enough passes to reuse every slot."""
    size = job.parameters.element.size
    vector, one_pass = 16 // size, plan.pass_bytes // size
    if job.simulated:
        return [
            Trial(2 * slices * one_pass + vector),
            Trial(vector + 1, misalign=size),
            Trial(vector, apart=True),
        ]
    affordable = _LARGEST_CALL_BYTES // (plan.schedule.rank_count * plan.schedule.chunks * plan.pass_bytes)
    many = max(3, min(3 * slices, affordable)) * one_pass
    return [
        Trial(1),
        Trial(8 * vector),
        Trial(many + vector),
        Trial(many - 1),
        Trial(one_pass + vector, misalign=size),
        Trial(3 * one_pass, apart=True),
        Trial(3, apart=True),
    ]
