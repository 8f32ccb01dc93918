"""A kernel after decoding: a flat list of operations on numbered slots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Note, Span
from ptxgen.ptx.syntax import Operand

if TYPE_CHECKING:
    from ptxgen.sim.grid import Grid

Registers = dict[int, Array]


class Scope(IntEnum):
    """How far an access is coherent, and how far apart two threads are. On one device `sys` is `gpu`."""

    WEAK = 0
    CTA = 1
    CLUSTER = 2
    GPU = 3


@dataclass(frozen=True)
class Place:
    """Where an instruction comes from, and the calls that lead there, innermost first."""

    span: Span
    callers: tuple[Span, ...] = ()

    def calls(self) -> list[Note]:
        return [Note("called from here", caller) for caller in self.callers]

    def notes(self, message: str) -> list[Note]:
        return [Note(message, self.span), *self.calls()]


@dataclass(frozen=True)
class Slot:
    """One value for each thread. Constants, special registers and addresses are slots that nothing writes.

    `key` is the constant, the name of the special register or global variable, or the offset.
    """

    dtype: np.dtype[Any]
    kind: Literal["register", "constant", "special", "global", "shared", "parameter"] = "register"
    key: int | str = 0


@dataclass(frozen=True)
class Symbol:
    """A variable. `offset` places it in the shared, local or parameter space."""

    name: str
    space: str
    size: int
    offset: int = 0
    type: str = "b8"
    initializer: Operand | None = None


class Op:
    """An instruction, or a piece of one. `steers` are the slots that say where or how it acts."""

    # Whether a loop may hold it and still be nothing but a wait.
    quiet: ClassVar[bool] = False
    # Whether it touches only its own thread's registers.
    private: ClassVar[bool] = False

    pc: int
    place: Place
    text: str
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    steers: tuple[int, ...] = ()
    in_wait_loop = False
    # For a vote that gives the `and` or the `or` of a predicate: the value that settles nothing.
    # Its first read is then the predicate, and its first write the outcome.
    neutral_vote: bool | None = None

    @property
    def polls(self) -> bool:
        """Whether another thread can change its result without a race."""
        return False

    def successors(self) -> Sequence[int]:
        return (self.pc + 1,)

    def run(self, grid: Grid, lanes: Array) -> bool:
        """True if all the lanes go on to the next operation. Otherwise it has told the grid where they go."""
        raise NotImplementedError

    def awaited(self, grid: Grid, lanes: Array) -> str:
        """What lanes that are stuck here wait for."""
        return f"at `{self.text}`"


@dataclass(eq=False)
class Program:
    """`dynamic_shared` is the offset at which the launch's own shared memory starts."""

    name: str
    code: list[Op] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    parameters: list[Symbol] = field(default_factory=list)
    shared: list[Symbol] = field(default_factory=list)
    globals: dict[str, Symbol] = field(default_factory=dict)
    functions: list[str] = field(default_factory=list)
    directives: dict[str, tuple[int, ...]] = field(default_factory=dict)
    dynamic_shared: int = 0
    local_bytes: int = 0
