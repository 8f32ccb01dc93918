"""Conditions on the final state. A value may be unknown, so that a search can give up on a state early."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ptxgen.ptx.operators import COMPARISONS


class Variable(NamedTuple):
    """A thread's register, or a location if there is no thread."""

    name: str
    thread: int | None = None

    def __str__(self) -> str:
        return self.name if self.thread is None else f"P{self.thread}:{self.name}"


State = Mapping[Variable, int | None]


@dataclass(frozen=True)
class Comparison:
    left: Variable | int
    operator: str
    right: Variable | int

    def evaluate(self, state: State) -> bool | None:
        left, right = (side if isinstance(side, int) else state[side] for side in (self.left, self.right))
        return None if left is None or right is None else COMPARISONS[self.operator](left, right)

    def variables(self) -> Iterator[Variable]:
        return (side for side in (self.left, self.right) if isinstance(side, Variable))

    def __str__(self) -> str:
        return f"{self.left} {self.operator} {self.right}"


@dataclass(frozen=True)
class Negation:
    inner: Condition

    def evaluate(self, state: State) -> bool | None:
        truth = self.inner.evaluate(state)
        return None if truth is None else not truth

    def variables(self) -> Iterator[Variable]:
        return self.inner.variables()

    def __str__(self) -> str:
        return f"~({self.inner})"


@dataclass(frozen=True)
class Junction:
    """True if all parts are, or if any is."""

    needs_all: bool
    parts: tuple[Condition, ...]

    def evaluate(self, state: State) -> bool | None:
        truths = {part.evaluate(state) for part in self.parts}
        if (not self.needs_all) in truths:
            return not self.needs_all
        return None if None in truths else self.needs_all

    def variables(self) -> Iterator[Variable]:
        return (variable for part in self.parts for variable in part.variables())

    def __str__(self) -> str:
        parts = (f"({part})" if isinstance(part, Junction) else str(part) for part in self.parts)
        return (" /\\ " if self.needs_all else " \\/ ").join(parts)


Condition = Comparison | Negation | Junction

TRUE = Junction(needs_all=True, parts=())
