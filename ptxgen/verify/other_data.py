"""Checks that a launch is not verified merely because its buffers are zeroed.

Zeros can make a select drop an undefined value, or keep every thread from the store that would differ. So
each test of data that has such a say gets other data, until its outcome changes. Other data may break the
kernel's own conditions on its input, so the only faults that count are those which the zeros had excused.
"""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Literal

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.diagnostics.verdict import Verification
from ptxgen.sim.api import Allocation, Fault
from ptxgen.verify.runner import Runner
from ptxgen.verify.runs import Run
from ptxgen.verify.values.conditions import Condition, candidates, is_at_offset
from ptxgen.verify.values.data_sources import Inputs

_UNTRIED = (
    "an undefined value or a race is harmless with the outcome that zeros give this test, and no other "
    "outcome was reached: give the buffers real contents"
)
_Phase = int | Literal["ascending"] | None
_PHASES = (None, 0, 1, 2, 3)
_MOST_RUNS, _MOST_WORK = 48, 500_000  # the work is in steps, as a search counts them
_Elements = Mapping[Allocation, Array]  # one for each buffer


def with_other_data(runner: Runner, verified: Verification, run: Run) -> tuple[Verification, Run]:
    zeroed = _zeroed(runner, run) if runner.memory.has_placeholders else set()
    if not (run.excused and zeroed):
        return verified, run
    excused, most_work = run.excused, runner.work + _MOST_WORK
    inputs = functools.cache(lambda grid: Inputs(grid, run.flows))
    tried: dict[object, Run] = {}
    untried = []

    def faults_with(elements: _Elements, phase: _Phase) -> tuple[list[Fault], Run]:
        key = phase, *((held, element.tobytes()) for held, element in elements.items())
        if key not in tried and len(tried) < _MOST_RUNS and runner.work < most_work:
            tried[key] = runner.run_on({held.location: data for held, data in _contents(elements, phase)})
        other = tried.get(key, run)
        faults = (other.fault, *other.others) if other.is_witness else ()
        return [fault for fault in faults if fault and excused.covers(fault)], other

    def has_changed(condition: Condition) -> bool:
        outcomes = (other.excused.outcome(condition) for other in tried.values() if other.excused)
        return any(outcome != excused.outcome(condition) for outcome in outcomes)

    for condition in excused.conditions():
        read = ((runner.memory.around(at), size) for at, size in inputs(condition.grid).of(condition.op))
        choices = _choices(condition, {held: size for held, size in read if held and held in zeroed})
        mixes = excused.needs_mixtures(condition)
        for elements, phase in product(choices, _PHASES):
            if (not mixes or (phase is None and elements is not choices[0])) and has_changed(condition):
                break
            faults, other = faults_with(elements, phase)
            if not faults:
                continue
            is_sure = not excused.may_be_ruled_out(faults[0], condition)
            if not is_sure and phase is not None and is_at_offset(faults[0], condition):
                # Offsets, such as the row pointers of a sparse matrix, must ascend, as no mixture does.
                _, ascending = faults_with(elements, "ascending")
                if ascending is not run and not (ascending.fault or ascending.stop):
                    break
            shown = replace(_shown(faults, elements, phase, is_sure=is_sure), waived=verified.waived)
            return shown, replace(other, fault=faults[0]) if is_sure else run
        if choices and condition.decides and not has_changed(condition):
            untried.append(Note(_UNTRIED, condition.op.place.span))
    if untried:
        return replace(verified, verdict="unknown", reasons=tuple(dict.fromkeys(untried))), run
    return verified, run


def _zeroed(runner: Runner, run: Run) -> set[Allocation]:
    """A buffer with strong accesses is left alone, since a flag or a counter may have to start at zero."""
    strong = np.sort(run.strong_accesses)
    return {
        held
        for held in runner.memory.allocations.values()
        if strong.searchsorted(held.location) == strong.searchsorted(held.location + held.size)
        and not runner.initial(held).any()
    }


def _choices(condition: Condition, sizes: Mapping[Allocation, int]) -> list[_Elements]:
    rows = zip(*(candidates(condition, size) for size in sizes.values()), strict=False)
    return [dict(zip(sizes, row, strict=True)) for row in rows if any(element.any() for element in row)]


def _contents(elements: _Elements, phase: _Phase) -> Iterator[tuple[Allocation, Array]]:
    """With a `phase`, half stay zero: every other one, or by a pattern mixed at every stride."""
    for number, (held, element) in enumerate(elements.items()):
        filled = element.repeat(held.size // element.itemsize)
        if phase == "ascending":
            filled = np.arange(len(filled)).astype(filled.dtype)
        elif phase is not None:
            is_zero = np.array([(phase + number) % 2], bool)
            while len(is_zero) < len(filled):
                is_zero = np.concatenate((is_zero, is_zero ^ (phase < 2 or len(is_zero) == 1)))
            filled[is_zero[: len(filled)]] = 0
        yield held, filled.view(np.uint8)


def _shown(faults: list[Fault], elements: _Elements, phase: int | None, *, is_sure: bool) -> Verification:
    share = "all" if phase is None else "some"
    data = " and ".join(f"{share} elements of {held.name} are {value[0]}" for held, value in elements.items())
    found = list(dict.fromkeys(fault.diagnostic for fault in faults))
    if not is_sure:
        message = (
            f"{found[0].message}, if {data}. Real inputs may rule that out: give the buffers real contents"
        )
        return Verification("unknown", reasons=(Note(message, found[0].span),))
    note = Note(f"the zeros in the buffers hide this: it shows when {data}")
    return Verification("fault", tuple(replace(one, notes=(*one.notes, note)) for one in found))
