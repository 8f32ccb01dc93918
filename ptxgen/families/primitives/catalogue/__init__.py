"""Every function that a header can have, and how a spec selects among them."""

from __future__ import annotations

import difflib
import fnmatch
import functools
import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ptxgen.families.primitives.catalogue import accesses, atomics, copies, synchronisation
from ptxgen.families.primitives.model import Function, Section
from ptxgen.gen.parameters import Refusal

SIZES = (1, 2, 4, 8, 16, 32)

_MOST_ALTERNATIVES = 1024


@functools.cache
def sections() -> tuple[Section, ...]:
    """A function comes after those that it calls."""
    return tuple(s for module in (accesses, atomics, synchronisation, copies) for s in module.sections())


@functools.cache
def functions() -> Mapping[str, Function]:
    return {function.name: function for section in sections() for function in section.functions}


def select(patterns: Iterable[str], sizes: Collection[int] = SIZES) -> list[Function]:
    """The matching functions and those that they call, in the catalogue's order, each cut down to `sizes`."""
    names: set[str] = set()
    for pattern in dict.fromkeys(itertools.chain.from_iterable(map(_alternatives, patterns))):
        matches = [name for name in functions() if fnmatch.fnmatchcase(name, pattern)]
        if not matches:
            raise Refusal(f"no function matches `{pattern}`", key="functions", help=_suggestion(pattern))
        if not (fitting := [name for name in matches if _cut(functions()[name], sizes).cases]):
            wanted = sorted({case.size or 0 for name in matches for case in functions()[name].cases})
            message = f"`{pattern}` has none of these sizes"
            raise Refusal(message, key="sizes", help=f"add one of {wanted} to `sizes`")
        names.update(fitting)
    names.update([need for name in names for need in functions()[name].needs])
    return [_cut(function, sizes) for name, function in functions().items() if name in names]


def _cut(function: Function, sizes: Collection[int]) -> Function:
    return replace(function, cases=tuple(case for case in function.cases if case.size in (None, *sizes)))


def _alternatives(pattern: str) -> list[str]:
    """`a{b,c}` stands for `ab` and `ac`."""
    pieces = re.split(r"\{([^{}]*)\}", pattern)
    choices = [
        [choice.strip() for choice in piece.split(",")] if index % 2 else [piece]
        for index, piece in enumerate(pieces)
    ]
    if math.prod(map(len, choices)) > _MOST_ALTERNATIVES:
        raise Refusal(f"`{pattern}` has too many alternatives", key="functions", help="use `*`, or split it")
    return ["".join(words) for words in itertools.product(*choices)]


def _suggestion(pattern: str) -> str:
    if near := difflib.get_close_matches(pattern.lower(), functions(), n=1):
        return f"did you mean `{near[0]}`?"
    return "a name is a PTX mnemonic with `_`, such as `ld_acquire_gpu_global`; `*` and `{a,b}` match several"
