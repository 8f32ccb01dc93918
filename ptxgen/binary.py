"""What a compiler makes, and a backend runs."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ptxgen.ptx.targets import Target


class Types(NamedTuple):
    """What only the source knows. A *layout* has a byte for each of a struct's, which is 1 for padding.

    `paddings` are the layouts that have any. `pointees` has, for each parameter of each kernel, the layout
    behind each pointer, by its offset. `variables` has that of each global variable's elements. Either is
    empty if the type says nothing. `local_sizes` has the bytes of each variable that may be in local memory,
    and whether one of that size holds an array.
    """

    paddings: list[bytes]
    pointees: Mapping[str, list[dict[int, bytes]]]
    variables: Mapping[str, bytes]
    local_sizes: Mapping[int, bool]


def no_types() -> None:
    return None


@dataclass(frozen=True)
class Binary:
    """A compiled source. `registers` is each kernel's count per thread, as ptxas reports it.

    `parameters` are the names of a kernel's parameters, where the source is not C++. `spills` are the
    functions that keep registers in memory. `types` may take a compilation, and needs the source.
    """

    name: str
    target: Target
    ptx: str
    cubin: bytes = b""
    registers: Mapping[str, int] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    source: str = ""
    parameters: tuple[str, ...] = ()
    spills: tuple[str, ...] = ()
    types: Callable[[], Types | None] = field(default=no_types, compare=False)

    @cached_property
    def is_debug_build(self) -> bool:
        return bool(re.search(r"^\s*\.target\b.*\bdebug\b", self.ptx, re.M))
