"""What the families that compute `y = expr(x)` share: keys, calling convention, check and baselines."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ptxgen.backend import Backend, Buffer, Launch
from ptxgen.families.base import Binding, Job, Operand
from ptxgen.families.elements import ELEMENTS, Element, ElementName
from ptxgen.gen.code import Parameter
from ptxgen.gen.parameters import Expression, Parameters
from ptxgen.sizes import ceil_div

LARGEST_GRID = 2**31 - 1

Blocks = Annotated[int, Field(ge=1, le=LARGEST_GRID)]


class Elementwise(Parameters):
    type: ElementName = "f32"
    """The element type. `f16` and `bf16` are computed in `float`."""

    expr: Expression = "x"
    """A C++ expression in `x`."""

    @property
    def element(self) -> Element:
        return ELEMENTS[self.type]


def kernel_parameters(element: Element) -> tuple[Parameter, ...]:
    held = "" if element.storage == element.value else f" ({element.name} bits)"
    return (
        Parameter("y", f"{element.storage}*", f"n results{held}; either x itself, or apart from it"),
        Parameter("x", f"const {element.storage}*", "n inputs; x and y need only an element's alignment"),
        Parameter("n", "unsigned long long", "any length"),
    )


def grid_contract(blocks: int | None, per_block: int) -> int | str:
    return blocks or f"any; max(1, ceil(n / {per_block})) is fastest"


def bind_elementwise(job: Job[Any, Backend], *, per_block: int) -> Binding:
    """Bind `kernel(y, x)`. Unless the spec fixes the blocks, each gets `per_block` elements."""
    element, (entry,) = job.parameters.element, job.code.entries
    assert isinstance(entry.block, int) and isinstance(entry.shared_bytes, int)
    block, shared_bytes = entry.block, entry.shared_bytes

    def launch(y: Buffer, x: Buffer) -> Launch:
        count = x.size // element.size
        if y.size != x.size:
            raise ValueError(f"`y` has {y.size // element.size} elements, but `x` has {count}")
        grid = job.parameters.blocks or max(1, min(ceil_div(count, per_block), LARGEST_GRID))
        return Launch(
            job.binary, entry.name, grid, block, [y, x, np.uint64(count)], shared_bytes=shared_bytes
        )

    return Binding((Operand("y", element.dtype, "output"), Operand("x", element.dtype, "input")), launch)
