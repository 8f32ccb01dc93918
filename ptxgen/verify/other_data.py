"""Checks that a launch is not verified merely because its buffers are zeroed.

Zeros can make a select drop an undefined value, or keep every thread from the store that would differ. So
each test of data that has such a say gets other data, until its outcome changes. Other data may break the
kernel's own conditions on its input, so the only faults that count are those which the zeros had excused.
"""

import functools
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, product
from typing import Literal

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.diagnostics.verdict import Verification
from ptxgen.sim.api import Allocation, Fault
from ptxgen.verify.explore.schedules import Schedule
from ptxgen.verify.runner import Runner
from ptxgen.verify.runs import Run
from ptxgen.verify.search import Search
from ptxgen.verify.values.conditions import Condition, Excused, candidates, is_at_offset
from ptxgen.verify.values.data_sources import Inputs

_UNTRIED = (
    "an undefined value or a race is harmless with the outcome that zeros give this test, and no other "
    "outcome was reached: give the buffers real contents"
)
# A range names the elements of the first buffer that are set. The other buffers are then set throughout.
_Phase = int | range | Literal["ascending"] | None
_PHASES = (None, 0, 1, 2, 3)
_FIRST_MIXED = 4  # a phase that leaves zeros only in the first buffer
_MOST_RUNS, _MOST_WORK = 48, 500_000  # the work is in steps, as a search counts them
_MOST_SCHEDULES = 8
_Elements = Mapping[Allocation, Array]  # one for each buffer
_Choices = Mapping[Condition, list[_Elements]]
_Trial = tuple[Condition, _Elements, _Phase]


def with_other_data(runner: Runner, verified: Verification, run: Run) -> tuple[Verification, Run]:
    zeroed = _zeroed(runner, run) if runner.memory.has_placeholders else set()
    if not (run.excused and zeroed):
        return verified, run
    excused, trials = run.excused, _Trials(runner, run, run.excused)
    inputs = functools.cache(lambda grid: Inputs(grid, run.flows))
    choices = {}
    for condition in excused.conditions():
        read = ((runner.memory.around(at), size) for at, size in inputs(condition.grid).of(condition.op))
        sizes = {held: size for held, size in read if held and held in zeroed}
        choices[condition] = _choices(condition, sizes)
    ruled_out = set()
    ways = trials.each_alone(choices), trials.together(choices), trials.lopsided(choices)
    for condition, elements, phase in chain(*ways):
        if condition in ruled_out or not (faults := trials.faults(elements, phase)):
            continue
        is_sure = not excused.may_be_ruled_out(faults[0], condition)
        if not is_sure and phase is not None and is_at_offset(faults[0], condition):
            # Offsets, such as the row pointers of a sparse matrix, must ascend, as no mixture does.
            ascending = trials.run(elements, "ascending")
            if ascending is not run and not (ascending.fault or ascending.stop):
                ruled_out.add(condition)
                continue
        shown = replace(_shown(faults, elements, phase, is_sure=is_sure), waived=verified.waived)
        return shown, replace(trials.run(elements, phase), fault=faults[0]) if is_sure else run
    untried = (c for c in choices if choices[c] and c.decides and not trials.has_changed(c))
    if reasons := tuple(dict.fromkeys(Note(_UNTRIED, c.op.place.span) for c in untried)):
        return replace(verified, verdict="unknown", reasons=reasons), run
    return verified, run


class _Trials:
    """Runs on other data, each made once. Beyond the budget, the `first` run stands in for them."""

    def __init__(self, runner: Runner, first: Run, excused: Excused) -> None:
        self._runner, self._first, self._excused = runner, first, excused
        self._runs: dict[object, Run] = {}
        self._most_work, self._has_searched = runner.work + _MOST_WORK, False

    def each_alone(self, choices: _Choices) -> Iterator[_Trial]:
        for condition, its in choices.items():
            mixes = self._excused.needs_mixtures(condition)
            for elements, phase in product(its, _PHASES):
                if (not mixes or (phase is None and elements is not its[0])) and self.has_changed(condition):
                    break
                yield condition, elements, phase

    def together(self, choices: _Choices) -> Iterator[_Trial]:
        """For `a[i] && b[i]`: each test in turn, with the data that has changed the tests before it."""
        if len({frozenset(its[0]) for its in choices.values() if its}) < 2:
            return
        kept: _Elements = {}
        before = self._excused
        for condition in sorted(choices, key=lambda condition: condition.op.pc):
            for elements in ({**new, **kept} for new in choices[condition] if new.keys() - kept.keys()):
                yield condition, elements, None
                after = self.run(elements, None).excused
                if after and after.outcome(condition) != before.outcome(condition):
                    kept, before = elements, after
                    if len(kept) > 1 and self._excused.needs_mixtures(condition):
                        yield condition, kept, _FIRST_MIXED
                    break

    def lopsided(self, choices: _Choices) -> Iterator[_Trial]:
        """An even mixture gives all blocks the same flag or histogram, so their stores would stay equal."""
        for condition, its in choices.items() if self._excused.stores else ():
            for elements in its:
                yield from self._cut_at_first_read(condition, elements)
                other = self.run(elements, None).excused
                if other and other.outcome(condition) != self._excused.outcome(condition):
                    break

    def _cut_at_first_read(self, condition: Condition, elements: _Elements) -> Iterator[_Trial]:
        """Sets the buffer only up to its first element that the test reads, and then only after it."""
        held, element = next(iter(elements.items()))
        count = held.size // element.itemsize

        def outcome(end: int) -> bytes | None:
            other = self.run(elements, range(end)).excused
            return other.outcome(condition) if other else None

        cuts = [2]
        if outcome(2) == outcome(0) != outcome(count):
            cuts.append(bisect_left(range(count), True, 3, key=lambda end: outcome(end) != outcome(0)))
        yield from ((condition, elements, part) for cut in cuts for part in (range(cut), range(cut, count)))

    def has_changed(self, condition: Condition) -> bool:
        outcomes = (other.excused.outcome(condition) for other in self._runs.values() if other.excused)
        return any(outcome != self._excused.outcome(condition) for outcome in outcomes)

    def faults(self, elements: _Elements, phase: _Phase) -> list[Fault]:
        other = self.run(elements, phase)
        return self._covered(other) if other.is_witness else []

    def run(self, elements: _Elements, phase: _Phase) -> Run:
        if phase == range(0) and len(elements) == 1:
            return self._first
        key = phase, frozenset((held, element.tobytes()) for held, element in elements.items())
        if key not in self._runs and len(self._runs) < _MOST_RUNS and self._runner.work < self._most_work:
            contents = {held.location: data for held, data in _contents(elements, phase)}
            with self._runner.on(contents) as runner:
                run = runner.run(Schedule())
                # Where threads draw tickets, as in a compaction, only a search tells whether a race is real.
                if not (run.is_witness or self._has_searched) and self._covered(run):
                    self._has_searched = True
                    runner.budgets = replace(runner.budgets, steps=_MOST_WORK, schedules=_MOST_SCHEDULES)
                    verification, shown = Search(runner).decide()
                    run = replace(shown, is_witness=True) if verification.verdict == "fault" else run
            self._runs[key] = run
        return self._runs.get(key, self._first)

    def _covered(self, run: Run) -> list[Fault]:
        return [fault for fault in (run.fault, *run.others) if fault and self._excused.covers(fault)]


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
    """With a `phase`, some stay zero, such as every other one, or half by a pattern mixed at every stride."""
    for number, (held, element) in enumerate(elements.items()):
        filled = element.repeat(held.size // element.itemsize)
        if phase == "ascending":
            filled = np.arange(len(filled)).astype(filled.dtype)
        elif isinstance(phase, range):
            if not number:
                filled[: phase.start] = filled[phase.stop :] = 0
        elif phase is not None and not (number and phase == _FIRST_MIXED):
            is_zero = np.array([(phase + number) % 2], bool)
            while len(is_zero) < len(filled):
                is_zero = np.concatenate((is_zero, is_zero ^ (phase < 2 or len(is_zero) == 1)))
            filled[is_zero[: len(filled)]] = 0
        yield held, filled.view(np.uint8)


def _shown(faults: list[Fault], elements: _Elements, phase: _Phase, *, is_sure: bool) -> Verification:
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
