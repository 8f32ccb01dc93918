"""One asm statement, with what the code around it says."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ptxgen.diagnostics import Edit
from ptxgen.source.asm import Lists, Operand
from ptxgen.source.control import Control
from ptxgen.source.directives import Guard
from ptxgen.source.inference import type_of
from ptxgen.source.program import Constant, Program
from ptxgen.source.scopes import Function
from ptxgen.source.text import Place, Traced
from ptxgen.source.types import CType

__all__ = ["AsmStatement", "Constant", "Operand"]


@dataclass(frozen=True, eq=False)
class AsmStatement:
    """A statement with `#if` or macros inside it gives one of these for each reading.

    `offset` and `end` bound it in the program's text, and `tail` is the code after its template.
    """

    program: Program
    offset: int
    end: int
    keyword: str
    volatile: bool
    template: Traced
    tail: Traced
    lists: Lists
    guard: Guard

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.lists.operands

    @cached_property
    def outputs(self) -> tuple[Operand, ...]:
        return tuple(operand for operand in self.operands if operand.in_outputs)

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.operands[len(self.outputs) :]

    @property
    def clobbers(self) -> tuple[str, ...]:
        """Misplaced ones too, so that one mistake is one finding."""
        return tuple(word.text for word in self.lists.words)

    @property
    def extended(self) -> bool:
        """Whether `%` is an escape. For nvcc it is only where there are operands."""
        return bool(self.operands)

    @cached_property
    def function(self) -> Function | None:
        return self.program.scopes.function_at(self.offset)

    @property
    def loops(self) -> list[Control]:
        """The C++ loops around it, innermost first."""
        return [control for control in self.program.around(self.offset) if control.kind == "loop"]

    @property
    def place(self) -> Place:
        return self.program.unit.code.traced.place(self.offset, len(self.keyword))

    def operand_place(self, operand: Operand) -> Place:
        return self.tail.place(operand.start, len(operand.constraint) + 2)

    def type_of(self, operand: Operand) -> CType | None:
        return type_of(self.program, operand.expression, self.offset)

    def constants(self, operand: Operand) -> tuple[Constant, ...]:
        return () if operand.is_output else self.program.constants(operand.expression, self.offset)

    def add_volatile(self) -> tuple[Edit, ...]:
        word = " volatile" if self.keyword == "asm" else " __volatile__"
        return self.program.unit.code.traced.insertion(self.offset + len(self.keyword) - 1, word, after=True)

    def add_clobber(self, name: str) -> tuple[Edit, ...]:
        """The edit goes at the statement's end, unless `#if` or a macro there would make it land elsewhere."""
        code = self.program.unit.code
        last = self.offset + len(code.skeleton[self.offset : self.end - 1].rstrip()) - 1
        if self.lists.faults or self.lists.colons > 3 or code.skeleton[last] not in '"):':
            return ()
        if self.program.unit.guard_at(last) != self.program.unit.guard_at(self.offset):
            return ()
        if self.lists.end and self.tail.origin(self.lists.end - 1) != code.traced.origin(last):
            return ()
        missing = ":" * (3 - self.lists.colons)
        before = f" {missing}" if missing else "," if self.lists.words else ""
        return code.traced.insertion(last, f'{before} "{name}"', after=True)

    def insert(self, offset: int, text: str) -> tuple[Edit, ...]:
        """The edit that puts PTX into the template, which must be written in the statement itself."""
        origin = self.template.origin(offset)
        if origin.call != self.program.unit.code.traced.origin(self.offset).call:
            return ()
        is_raw = 'R"' in self.program.text[self.offset : self.end]
        return self.template.insertion(offset, text.replace("\n", " " if is_raw else "\\n"))
