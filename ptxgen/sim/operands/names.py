"""What the names of a kernel stand for: registers, labels and variables."""

from __future__ import annotations

import math
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ptxgen.ptx.effects import leaves
from ptxgen.ptx.syntax import Block, Declaration, Function, Module, Name, Variable
from ptxgen.ptx.types import TYPES
from ptxgen.sim.operands.literals import elements, initial_bytes, type_bytes
from ptxgen.sim.state.bounds import tag
from ptxgen.sim.state.grid import Program
from ptxgen.sim.state.slots import Slot, Symbol
from ptxgen.sim.stops import NotModelled
from ptxgen.sim.values import storage
from ptxgen.sizes import ceil_div, round_up

_DYNAMIC = -1
# Variables lie apart, so that running off the end of one is noticed.
_SHARED_GAP, _LOCAL_GAP = 1024, 64
_NUMBERED = re.compile(r"(.*?)(\d+)")
_COMPONENTS = {"x": 0, "y": 1, "z": 2, "w": 3, "r": 0, "g": 1, "b": 2, "a": 3}


@dataclass
class Target:
    """A label, whose place may not be known yet. A `.branchtargets` list has `choices` instead."""

    pc: int = -1
    choices: list[Target] = field(default_factory=list)


@dataclass
class RegisterGroup:
    """Registers that are declared together. Each gets its slots when it is first used."""

    type: str
    elements: int
    slots: dict[str, list[int]] = field(default_factory=dict)


Binding = RegisterGroup | Symbol | Target
Names = ChainMap[str, Binding]


class Layout:
    """Gives slots to registers and places to variables, as the program comes to use them."""

    def __init__(self, module: Module, program: Program, *, whole_vectors: bool) -> None:
        self.program, self.whole_vectors = program, whole_vectors
        self._declared = {v.name: (group, v) for group in module.variables for v in group.variables}
        self._placed: dict[Variable, Symbol] = {}
        self._fixed: dict[Slot, int] = {}
        self._shared: list[tuple[Declaration, Variable]] = []
        self._dynamic_align = 16

    def new_slot(self, dtype: np.dtype[np.generic]) -> int:
        self.program.slots.append(Slot(dtype))
        return len(self.program.slots) - 1

    def fixed_slot(self, slot: Slot) -> int:
        """The one slot with this description."""
        if slot not in self._fixed:
            self._fixed[slot] = len(self.program.slots)
            self.program.slots.append(slot)
        return self._fixed[slot]

    def declare(self, declaration: Declaration) -> Iterator[tuple[str, Binding]]:
        for variable in declaration.variables:
            if declaration.space == "reg":
                name = variable.name if variable.count is None else f"{variable.name}<>"
                yield name, RegisterGroup(*_element_type(declaration))
            else:
                yield variable.name, self._symbol(declaration, variable)

    def parameter(self, declaration: Declaration) -> Symbol:
        """The next parameter of the kernel."""
        (variable,) = declaration.variables
        end = max((p.offset + p.size for p in self.program.parameters), default=0)
        # The alignment of a `.ptr` parameter is that of what it points to.
        align = 8 if "ptr" in declaration.qualifiers else _alignment(declaration)
        symbol = Symbol(variable.name, "param", _size(declaration, variable), round_up(end, align))
        self.program.parameters.append(symbol)
        return symbol

    def register(self, names: Names, name: str) -> list[int] | None:
        """A vector register has several slots, and so has one of 128 bits."""
        whole, _, component = name.partition(".")
        numbered = _NUMBERED.fullmatch(whole)
        keys = (whole, f"{numbered[1]}<>") if numbered else (whole,)
        group = next((scope[key] for scope in names.maps for key in keys if key in scope), None)
        if not isinstance(group, RegisterGroup):
            return None
        if whole not in group.slots:
            size, dtype = type_bytes(group.type), storage(group.type)
            group.slots[whole] = [self.new_slot(dtype) for _ in range(group.elements * ceil_div(size, 8))]
        if component and _COMPONENTS.get(component, group.elements) >= group.elements:
            raise NotModelled
        return [group.slots[whole][_COMPONENTS[component]]] if component else group.slots[whole]

    def variable(self, names: Names, name: str) -> Symbol | None:
        found = names.get(name) or (name in self._declared and self._symbol(*self._declared[name]))
        return found if isinstance(found, Symbol) else None

    def local(
        self, name: str, size: int, align: int, gap: int = _LOCAL_GAP, skew: int = 0, slack: int = 0
    ) -> Symbol:
        """The variable starts `skew` bytes past an aligned place."""
        program = self.program
        offset, own = (
            round_up(program.local_bytes + gap, align) + skew,
            tag(len(program.local)),
        )
        program.local.append(Symbol(name, "local", size, offset, tag=own, slack=slack))
        program.local_bytes = program.local[-1].offset + size + gap
        return program.local[-1]

    def _symbol(self, declaration: Declaration, variable: Variable) -> Symbol:
        name, size = variable.name, _size(declaration, variable)
        if declaration.space in ("local", "param"):
            return self.local(
                name, size, _alignment(declaration), _LOCAL_GAP * (declaration.space == "local")
            )
        if variable in self._placed:
            return self._placed[variable]
        if declaration.space != "shared":
            return self._global(declaration, variable)
        if not size and "extern" in declaration.qualifiers:
            self._dynamic_align = max(self._dynamic_align, _alignment(declaration))
            return Symbol(name, "shared", 0, _DYNAMIC)
        self._placed[variable] = Symbol(name, "shared", size, len(self._shared))
        self._shared.append((declaration, variable))
        return self._placed[variable]

    def place_shared(self, functions: Iterable[Function]) -> None:
        """Give the shared variables that are used their offsets, in place of their numbers.

        ptxas packs those with linkage first, which a function's variables have if it does. In each half
        the module's come before the functions', in the order of declaration. Here they also lie apart, by a
        gap that keeps that alignment.
        """
        program, end, offsets = self.program, 0, dict[int, int]()
        owners = {inner.offset: function for function in functions for inner in _declarations(function.body)}

        def rank(declared: tuple[Declaration, Variable]) -> tuple[int, ...]:
            group, variable = declared
            linkage = owners[group.offset].qualifiers if group.offset in owners else group.qualifiers
            return {"visible", "weak"}.isdisjoint(linkage), group.offset in owners, variable.offset

        for declaration, variable in sorted(self._shared, key=rank):
            symbol = self._placed[variable]
            offsets[symbol.offset] = start = round_up(end + _SHARED_GAP, _alignment(declaration))
            program.shared.append(replace(symbol, offset=start))
            end = start + symbol.size
        offsets[_DYNAMIC] = round_up(end + _SHARED_GAP, self._dynamic_align)
        program.dynamic_shared = replace(program.dynamic_shared, offset=offsets[_DYNAMIC])
        for number, slot in enumerate(program.slots):
            if slot.kind == "shared":
                program.slots[number] = replace(slot, key=offsets[int(slot.key)])

    def _global(self, declaration: Declaration, variable: Variable) -> Symbol:
        if declaration.space not in ("global", "const") or "extern" in declaration.qualifiers:
            raise NotModelled
        size, (type_name, _) = _size(declaration, variable), _element_type(declaration)
        offset = self._constant_offset(variable) if declaration.space == "const" else 0
        symbol = Symbol(variable.name, declaration.space, size, offset, type_name, variable.initializer)
        self._placed[variable] = symbol
        for leaf in leaves(variable.initializer) if variable.initializer else ():
            if isinstance(leaf, Name):
                self.variable(Names(), leaf.text)
        # Find out now, while it only affects this instruction, whether the initialiser can be read.
        known = [*self.program.functions, *(placed.name for placed in self._placed)]
        initial_bytes(symbol, dict.fromkeys(known, 0))
        self.program.globals[symbol.name] = symbol
        return symbol

    def _constant_offset(self, wanted: Variable) -> int:
        """ptxas packs all of a module's constants, used or not, in the order of declaration."""
        offset = 0
        for declaration, variable in self._declared.values():
            if declaration.space == "const" and "extern" not in declaration.qualifiers:
                offset = round_up(offset, _alignment(declaration))
                if variable is wanted:
                    return offset
                offset += _size(declaration, variable)
        return 0


def _declarations(block: Block | None) -> Iterator[Declaration]:
    for statement in block.statements if block else ():
        if isinstance(statement, Declaration):
            yield statement
        elif isinstance(statement, Block):
            yield from _declarations(statement)


def _element_type(declaration: Declaration) -> tuple[str, int]:
    name = next((word for word in declaration.qualifiers if word in TYPES), "b64")
    return name, next((int(word[1]) for word in declaration.qualifiers if word in ("v2", "v4", "v8")), 1)


def _alignment(declaration: Declaration) -> int:
    name, count = _element_type(declaration)
    return declaration.align or type_bytes(name) * count


def _size(declaration: Declaration, variable: Variable) -> int:
    name, count = _element_type(declaration)
    if None in variable.shape:
        return type_bytes(name) * sum(1 for _ in elements(variable.initializer))
    return type_bytes(name) * count * math.prod(length or 0 for length in variable.shape)
