"""The device function that carries out each instruction of a test."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ptxgen.litmus.program import Instruction


class Width(NamedTuple):
    """How a location is accessed: as one scalar, as a vector of two halves, or by one access to each half."""

    size: int
    form: Literal["scalar", "vector", "halves"] = "scalar"

    @property
    def type(self) -> str:
        return {4: "unsigned", 8: "unsigned long long", 16: "unsigned __int128"}[self.size]


WORD = Width(4)


class Wrapper(NamedTuple):
    kind: str
    operation: str
    order: str
    scope: str
    width: Width

    @property
    def name(self) -> str:
        sized = self.kind not in ("fence", "barrier")
        size = f"b{8 * self.width.size}" if self.width.form == "scalar" else self.width.form
        return "_".join(
            filter(None, (self.kind, self.operation, self.order, self.scope, size if sized else ""))
        )

    @property
    def ordering(self) -> str:
        """The qualifiers for order and scope."""
        return ".".join(filter(None, (self.order, self.scope)))


def wrapper_for(step: Instruction, width: Width) -> Wrapper:
    order = step.order
    if step.kind == "red":  # a `red` never acquires, so PTX has no qualifier for that
        order = {"acquire": "relaxed", "acq_rel": "release"}.get(order, order)
    return Wrapper(
        step.kind,
        "add" if step.operation == "sub" else step.operation,
        order,
        "" if order == "volatile" else step.scope,
        width if step.location else WORD,
    )
