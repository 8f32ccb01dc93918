"""The verifier's verdict beside the oracle's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ptxgen import Budgets
from ptxgen.backend import Launch
from ptxgen.binary import Binary
from ptxgen.errors import LaunchError
from ptxgen.ptx.targets import Target
from ptxgen.verify.verifier import Verifier
from tests.verify.bodies import arguments_spied
from tests.verify.random.liveness import Liveness
from tests.verify.random.mutations import is_valid, with_lines
from tests.verify.random.oracle import decide
from tests.verify.random.spelling import Spelling

# Far below the defaults, to bound the time that an `unknown` takes. The budget of steps also bounds the
# number of schedules, so a run that does not end has a lower limit of its own.
BUDGETS = Budgets(steps=100_000, schedules=100)
STEPS_OF_ONE_RUN = 4000
# These rules forbid what does no harm in the oracle. All that it can confirm is the doubt behind each.
DOUBTS = {
    "stale-read": "results vary",
    "unordered-volatile": "results vary",
    "overtaken-wait": "phases vary",
    "mbarrier-miscount": "phases vary",
    "uninitialized-read": "an atomic may read no value",
    "early-exit": "a return stands for an arrival",
}
# These assumptions grant more than the oracle does, so it is the strict verdict that must agree with it.
GRANTS = ("without changing it", "computed from another lane's load", "arrival of any scope frees")
# These excuse no race that the oracle sees.
NOTES = ("results may vary", "a bulk copy needs no proxy fence", "an mbarrier goes on", "a wait of scope")


class _Endless(Exception):
    pass


def verify(kernel, *, strict=False):
    """The only contact with the verifier."""
    starts, spelling = {}, Spelling(kernel)

    def progress(steps, run):
        if steps - starts.setdefault(run, steps) >= STEPS_OF_ONE_RUN:
            raise _Endless

    verifier, layout = Verifier(Target(90), budgets=BUDGETS, progress=progress, strict=strict), kernel.layout
    buffers = [verifier.allocate(size, fill=0) for size in spelling.buffers.values()]
    binary, cluster = (
        Binary("k.ptx", Target(90), spelling.ptx),
        layout.cluster if layout.cluster > 1 else None,
    )
    grid = layout.blocks // layout.devices
    launches = [
        Launch(
            binary,
            "k",
            grid,
            layout.block_size,
            buffers + [np.uint32(device * grid)] * (layout.devices > 1),
            cluster,
            device=device,
        )
        for device in range(layout.devices)
    ]
    try:
        verifier.launch(*launches)
    except LaunchError:
        if verifier.verification.verdict == "verified":
            raise
    return verifier.verification


class Comparison(NamedTuple):
    """`outcome` is the verdict where that is right, `unknown`, `too large` for the oracle, or `wrong`."""

    outcome: str
    disagreement: str = ""
    is_argued: bool = False  # verified by the arguments about contention, and not by trying orders


def compare(kernel, oracle=decide):
    if (finding := oracle(kernel)) is None:
        return Comparison("too large")
    try:
        with arguments_spied() as proofs:
            verification = verify(kernel)
    except _Endless:
        return Comparison("unknown")
    except Exception as error:
        return Comparison("wrong", f"the verifier raises {type(error).__name__}")
    listed = [text for text in verification.assumptions if not text.startswith(NOTES)]
    is_granted = finding.fault == "race" and any(grant in text for grant in GRANTS for text in listed)
    if is_granted and verify(kernel, strict=True).verdict == "fault":
        return Comparison("fault")
    if verification.verdict == "verified" and finding.fault:
        return Comparison("wrong", f"verified, but the oracle finds: {finding.fault}")
    if verification.verdict == "verified" and finding.excused and not listed:
        return Comparison("wrong", f"verified with no assumption about: {min(finding.excused)}")
    if verification.verdict == "fault" and not (finding.fault or finding.excused):
        rule = verification.diagnostics[0].rule
        if DOUBTS.get(rule) in finding.doubts:
            return Comparison("fault")
        return Comparison("wrong", f"the oracle finds nothing, but the verifier: {rule}")
    return Comparison(verification.verdict, is_argued=verification.verdict == "verified" and any(proofs))


def shrink(kernel):
    """A kernel with the same disagreement, from which no thread and no line can go."""
    wanted, unused_loads, size = compare(kernel), Liveness(kernel.code).unused_loads, None

    def still_disagrees(smaller):
        # A load that loses its use would turn one false alarm into another.
        is_alike = is_valid(smaller) and Liveness(smaller.code).unused_loads <= unused_loads
        return is_alike and compare(smaller) == wanted

    while size != (size := (kernel.layout, len(kernel.lines))):
        for field in kernel.layout._fields:
            layout = kernel.layout._replace(**{field: getattr(kernel.layout, field) - 1})
            is_launchable = min(layout) > 0 and layout.blocks % (layout.cluster * layout.devices) == 0
            if is_launchable and still_disagrees(smaller := replace(kernel, layout=layout)):
                kernel = smaller
        for length in (8, 4, 2, 1):
            for start in reversed(range(len(kernel.lines))):
                if still_disagrees(smaller := with_lines(kernel, start, start + length)):
                    kernel = smaller
    return kernel
