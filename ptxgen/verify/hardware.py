"""Decides a launch under the choices that PTX leaves to the hardware, one search for each."""

from collections.abc import Iterator
from dataclasses import replace

from ptxgen.diagnostics import Note
from ptxgen.diagnostics.verdict import Verification, combine
from ptxgen.sim.api import Access, Loaded, Placement, with_whole_vectors
from ptxgen.sizes import WARP
from ptxgen.verify.contention.leader_tickets import without_old_tickets
from ptxgen.verify.explore.cancellations import cancellations, describe
from ptxgen.verify.explore.leaders import LEADER_MATTERS, leader_expects_bytes
from ptxgen.verify.explore.placements import alternatives, other_leaders
from ptxgen.verify.other_data import with_other_data
from ptxgen.verify.runner import Runner
from ptxgen.verify.runs import Run
from ptxgen.verify.search import Search
from ptxgen.verify.spin.cas_loops import FIRST_TRY, with_relaxed_first_looks

_WHOLE_VECTORS = "an aligned vector of at most 8 bytes is one access"
_LOWEST_LANE = "`elect.sync` picks the lowest lane of its mask, as CUTLASS takes it to"
# The work, in steps, that trying every other leader may take even if it does not seem to matter.
_LEADERS_WORK = 100_000
_CANCELLATIONS_WORK = 500_000
_SOME_CANCELLATIONS = "what holds for {} ways in which `try_cancel` can hand out the clusters holds for all"


def decide(runner: Runner) -> tuple[Verification, Run]:
    """The verdict, and the run to show for it."""
    given = runner.launches
    runner.launches = [replace(one, program=without_old_tickets(one.program)) for one in given]
    is_rewritten = any(
        new.program is not old.program for new, old in zip(runner.launches, given, strict=True)
    )
    verification, shown = _on_any_data(runner)
    uses_unset = any(found.rule == "uninitialized-read" for found in verification.diagnostics)
    if is_rewritten and (uses_unset or verification.verdict == "unknown"):
        runner.launches = given
        return _on_any_data(runner)
    return verification, shown


def _on_any_data(runner: Runner) -> tuple[Verification, Run]:
    verification, shown = _under_assumptions(runner)
    return (
        with_other_data(runner, verification, shown)
        if verification.verdict == "verified"
        else (verification, shown)
    )


def _under_assumptions(runner: Runner) -> tuple[Verification, Run]:
    verification, shown = _under_each_placement(runner)
    if verification.verdict == "verified" or shown.stop or runner.strict:
        return verification, shown
    # Accesses of different widths race, so vectors are made whole only where the kernel needs that.
    assumed = []
    for rewrite, assumption in ((_whole_vectors, _WHOLE_VECTORS), (_relaxed_first_looks, FIRST_TRY)):
        launches = list(map(rewrite, runner.launches))
        if any(new.program is not old.program for new, old in zip(launches, runner.launches, strict=True)):
            runner.launches = launches
            assumed.append(assumption)
            other, run = _under_each_placement(runner)
            if other.verdict == "verified":
                return replace(other, assumptions=tuple(dict.fromkeys((*other.assumptions, *assumed)))), run
            is_torn = any(found.rule == "torn-vector" for found in verification.diagnostics)
            # What the assumption rules out is no fault, even where the rest stays undecided.
            if assumption == FIRST_TRY or (is_torn and other.verdict == "unknown"):
                verification, shown = other, run
    return verification, shown


def _whole_vectors(loaded: Loaded) -> Loaded:
    has_any = any(isinstance(op, Access) and op.is_small_vector for op in loaded.program.code)
    return with_whole_vectors(loaded) if has_any else loaded


def _relaxed_first_looks(loaded: Loaded) -> Loaded:
    return replace(loaded, program=with_relaxed_first_looks(loaded.program))


def _under_each_placement(runner: Runner) -> tuple[Verification, Run]:
    verification, shown = _under(runner, Placement())
    assumed: list[str] = []
    for placement in (
        _placements(runner, assumed) if verification.verdict != "fault" and not shown.stop else ()
    ):
        if placement.leader and _LOWEST_LANE in assumed:
            continue
        other, run = _under(runner, placement)
        if placement.leader == WARP - 1 and _only_lane_0_expects_bytes(runner, other):
            assumed.append(_LOWEST_LANE)
        elif other.verdict == "fault" and placement.error:  # a GPU has one result, which may be another
            message = f"{other.diagnostics[0].message}, if {_describe(placement)}, which PTX allows"
            return Verification("unknown", reasons=(Note(message, other.diagnostics[0].span),)), shown
        elif other.verdict == "fault":
            return other, run
        elif verification.verdict == "verified":
            verification = combine((verification, other))
    if verification.verdict == "verified" and assumed and runner.strict:
        reason = Note(f"no fault showed, but --strict does not assume that {assumed[0]}")
        verification = Verification("unknown", reasons=(reason,))
    elif verification.verdict == "verified":
        verification = replace(verification, assumptions=(*verification.assumptions, *dict.fromkeys(assumed)))
    return verification, shown


def _only_lane_0_expects_bytes(runner: Runner, with_last_lane: Verification) -> bool:
    hangs = {found.rule for found in with_last_lane.diagnostics} == {"deadlock"}
    is_producer = any(leader_expects_bytes(loaded.program) for loaded in runner.launches)
    return hangs and is_producer and LEADER_MATTERS in runner.choosers and not runner.strict


def _placements(runner: Runner, assumed: list[str]) -> Iterator[Placement]:
    """Adds to `assumed` if it leaves out any that could matter."""
    affordable = _CANCELLATIONS_WORK // max(runner.work, 1)
    is_cheap = runner.work * len(other_leaders()) <= _LEADERS_WORK
    yield from alternatives(runner.choosers)
    if "try_cancel" in runner.choosers:
        clusters = max(loaded.shape.blocks // loaded.shape.cluster_size for loaded in runner.launches)
        ways, are_all = cancellations(clusters, affordable)
        yield from (Placement(chains=chains) for chains in ways)
        assumed += [] if are_all else [_SOME_CANCELLATIONS.format(len(ways))]
    if "elect" in runner.choosers and (is_cheap or runner.strict or LEADER_MATTERS in runner.choosers):
        yield from other_leaders()


def _under(runner: Runner, placement: Placement) -> tuple[Verification, Run]:
    runner.start_over(placement)
    verification, run = Search(runner).decide()
    if placement != Placement():
        note = Note(f"this is when {_describe(placement)}, which PTX allows")
        diagnostics = tuple(replace(found, notes=(*found.notes, note)) for found in verification.diagnostics)
        verification = replace(verification, diagnostics=diagnostics)
    return replace(verification, waived=tuple(runner.waived.values())), run


def _describe(placement: Placement) -> str:
    if placement.leader:
        return f"`elect.sync` picks lane {placement.leader}, or the nearest one in its mask"
    if placement.error:
        return f"approximate instructions give a little too {'much' if placement.error > 0 else 'little'}"
    if placement.chains:
        return describe(placement.chains)
    if placement.multiprocessor:
        return f"the blocks run on the {placement.multiprocessor} SM and warp slots"
    return "`activemask` sees only some of the lanes that took the same path"
