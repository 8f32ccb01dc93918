"""Operands reduced to what the checks need, so that instructions which are alike share one verdict."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

from ptxgen.ptx import syntax
from ptxgen.ptx.registers import special_register
from ptxgen.ptx.scope import Scope
from ptxgen.ptx.types import CONSTRAINTS, TYPES, Type

Kind = Literal[
    "register", "integer", "float", "constant", "sink", "special", "unknown",
    "address", "vector", "negated", "pair", "computed",
]  # fmt: skip


class Shape(NamedTuple):
    """A `constant` is of unknown type. `name` is a constraint's letter, or a special register."""

    kind: Kind
    type: Type | None = None
    value: int | None = None
    name: str = ""
    parts: tuple[Shape, ...] = ()

    @property
    def is_immediate(self) -> bool:
        return self.kind in ("integer", "float", "constant")

    def untyped(self) -> Shape:
        """As nvcc declares the registers of "f" and "d" operands from sm_100 on."""
        if self.type and self.name in ("f", "d"):
            return self._replace(type=TYPES[f"b{self.type.bits}"])
        return self._replace(parts=tuple(part.untyped() for part in self.parts)) if self.parts else self


UNKNOWN = Shape("unknown")
CONSTANT = Shape("constant")

Binder = Callable[[syntax.Placeholder], Shape]

_REGISTERS = {letter: Shape("register", type, name=letter) for letter, type in CONSTRAINTS.items()}


@lru_cache(maxsize=256)
def of_constraint(letter: str | None, value: int | None = None) -> Shape:
    """The shape of an inline asm operand. `value` is that of an "n" operand, where it is known."""
    if letter == "n":
        return Shape("integer", value=value)
    return _REGISTERS.get(letter or "", UNKNOWN)


def shape_of(operand: syntax.Operand, scope: Scope, bind: Binder) -> Shape:
    match operand:
        case syntax.Placeholder():
            return bind(operand)
        case syntax.Name(text):
            return _of_name(text, scope)
        case syntax.Integer(value):
            return Shape("integer", value=value)
        case syntax.Float(_, width):
            return Shape("float", TYPES[f"f{width}"])
        case syntax.Vector(elements):
            # Matrix instructions have hundreds of placeholders, so those are spared the call.
            held = [bind(e) if type(e) is syntax.Placeholder else shape_of(e, scope, bind) for e in elements]
            return Shape("vector", parts=tuple(held))
        case syntax.Address(parts):
            return Shape("address", parts=tuple([shape_of(part, scope, bind) for part in parts]))
        case syntax.Expression(operator, operands):
            return _of_expression(operator, tuple([shape_of(part, scope, bind) for part in operands]))
    return UNKNOWN


def _of_name(text: str, scope: Scope) -> Shape:
    if text == "_":
        return Shape("sink")
    if text == "WARP_SZ":
        return Shape("integer", value=32)
    if declared := scope.register_type(text):
        return Shape("register", declared)
    if (special := special_register(text)) and text not in scope:
        return Shape("special", special.type, name=special.name)
    return UNKNOWN


def _of_expression(operator: str, parts: tuple[Shape, ...]) -> Shape:
    if all(part.is_immediate for part in parts):
        return CONSTANT
    if operator == "!":
        return Shape("negated", parts=parts)
    if operator == "|" and not any(part.is_immediate for part in parts):
        return Shape("pair", parts=parts)
    if parts[0].kind == "register" and not operator.startswith((".", "[")):
        is_offset = operator == "+" and (parts[-1].is_immediate or parts[-1] == UNKNOWN)
        return parts[0] if is_offset else Shape("computed", parts=parts)
    return UNKNOWN
