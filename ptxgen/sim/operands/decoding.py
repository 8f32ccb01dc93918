"""One instruction while it is decoded: its qualifiers, and its operands as slots."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ptxgen.backend import Array
from ptxgen.ptx.effects import effects
from ptxgen.ptx.orders import ACQUIRING, RELEASING
from ptxgen.ptx.syntax import Address, Expression, Float, Instruction, Integer, Name, Operand, scalars
from ptxgen.ptx.types import TYPES
from ptxgen.sim.events import Scope
from ptxgen.sim.operands.compute import Compute
from ptxgen.sim.operands.literals import literal_bits
from ptxgen.sim.operands.names import Layout, Names
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.state.memory import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW
from ptxgen.sim.state.shape import GEOMETRY, OF_THE_LAUNCH
from ptxgen.sim.state.slots import Registers, Slot, Symbol
from ptxgen.sim.stops import NotModelled
from ptxgen.sim.values import storage

AnyOp = TypeVar("AnyOp", bound=Op)

_U64 = np.dtype(np.uint64)
_SCOPES = {"cta": Scope.CTA, "cluster": Scope.CLUSTER, "gpu": Scope.GPU, "sys": Scope.GPU}


@dataclass(frozen=True)
class Pointer:
    """An address operand."""

    space: str
    base: int
    offset: int

    def addresses(self, registers: Registers, lanes: Array) -> Array:
        base = registers[self.base][lanes]
        if base.itemsize == 8:
            return base.view(np.int64) + self.offset
        window = LOCAL_WINDOW if self.space == "local" else 0  # Triton keeps only 32 bits of such an address
        return window + (base.astype(np.int64) + self.offset & (1 << 8 * base.itemsize) - 1)

    def locate(self, grid: Grid, op: Op, lanes: Array, size: int, align: int | None = None) -> Array:
        addresses = self.addresses(grid.registers, lanes)
        return grid.locate(op, lanes, self.space, addresses, size, align or size, self.base)

    def locate_own(self, grid: Grid, op: Op, lanes: Array, size: int, align: int | None = None) -> Array:
        """For an instruction that works only on the shared memory of its own block."""
        locations = self.locate(grid, op, lanes, size, align)
        if self.space != "shared":
            astray = grid.spaces.owners(locations) != lanes // grid.shape.stride
            if astray.any():
                action = f"gives `{op.text}` {grid.spaces.describe(int(locations[astray][0]))}"
                help = "give it an address in the shared memory of its own block"
                raise grid.fault("out-of-bounds", action, op, lanes[astray], help)
        return locations


class Decoding:
    """Collects the operations of one instruction. An operand such as `!p` adds one that computes it."""

    def __init__(self, instruction: Instruction, layout: Layout, names: Names) -> None:
        self.instruction, self.layout, self.names = instruction, layout, names
        self.effects = effects(instruction)
        self.ops: list[Op] = []
        self._after: list[Op] = []
        self._reads: list[int] = []
        self._writes: list[int] = []
        self._controls: list[int] = []

    def emit(self, op: AnyOp) -> AnyOp:
        """Add an operation. By default it reads and writes the operands decoded since the last `emit`."""
        op.reads, op.writes = op.reads or tuple(self._reads), op.writes or tuple(self._writes)
        op.controls = tuple(self._controls)
        self.ops += [op, *self._after]
        self._after, self._reads, self._writes, self._controls = [], [], [], []
        return op

    def compute(
        self,
        function: Callable[..., tuple[Array, ...]],
        sources: Sequence[int],
        results: Sequence[int],
        opcode: str = "",
    ) -> None:
        self.emit(Compute(function, sources, results, opcode))

    def has(self, *qualifiers: str) -> bool:
        return any(qualifier in self.instruction.qualifiers for qualifier in qualifiers)

    def choice(self, options: Iterable[str]) -> str:
        for option in options:
            if self.has(option):
                return option
        raise NotModelled

    @property
    def type(self) -> str:
        return self.choice(TYPES)

    @property
    def scope(self) -> Scope:
        return _SCOPES.get(self.effects.scope or "", Scope.WEAK)

    @property
    def acquires(self) -> bool:
        return self.effects.order in ACQUIRING

    @property
    def releases(self) -> bool:
        return self.effects.order in RELEASING

    def find(self, role: str) -> Operand | None:
        roles = [use.role for use in self.effects.operands]
        return self.instruction.operands[roles.index(role)] if role in roles else None

    def operand(self, which: str | int) -> Operand:
        """By its role in the instruction table, or by position."""
        operands = self.instruction.operands
        found = self.find(which) if isinstance(which, str) else dict(enumerate(operands)).get(which)
        if found is None:
            raise NotModelled
        return found

    def control(self, which: str | int, type_name: str = "u32") -> int:
        return self.steering(self.operand(which), type_name)

    def steering(self, operand: Operand, type_name: str) -> int:
        """A source that says how to synchronise, or where to go."""
        slot = self.source(operand, type_name)
        self._controls.append(slot)
        return slot

    def optional_control(self, role: str, type_name: str = "u32") -> int | None:
        return self.control(role, type_name) if self.find(role) else None

    def source(self, operand: Operand, type_name: str) -> int:
        slot, dtype = self._value(operand, type_name), storage(type_name)
        if self.layout.program.slots[slot].dtype != dtype:
            slot = self._derive(lambda value: value.astype(dtype), [slot], dtype, "mov")
        self._reads.append(slot)
        return slot

    def result(self, operand: Operand, type_name: str) -> int:
        dtype = storage(type_name)
        is_sink = isinstance(operand, Name) and operand.text == "_"
        slot = self.layout.new_slot(dtype) if is_sink else self._register(operand)
        if type_name[0] == "s" and self.layout.program.slots[slot].dtype.itemsize > dtype.itemsize:
            wide, slot, signed = slot, self.layout.new_slot(dtype), f"i{dtype.itemsize}"
            self._after.append(Compute(lambda value: (value.view(signed),), [slot], [wide], "mov"))
        self._writes.append(slot)
        return slot

    def sources(self, operand: Operand, type_name: str) -> list[int]:
        """The elements of a vector, or the halves of a `.b128`, or the one scalar."""
        if (slots := self._several(operand)) is not None:
            self._reads += slots
            return slots
        return [self.source(part, type_name) for part in scalars(operand)]

    def results(self, operand: Operand, type_name: str) -> list[int]:
        if (slots := self._several(operand)) is not None:
            self._writes += slots
            return slots
        return [self.result(part, type_name) for part in scalars(operand)]

    def pointer(self, role: str) -> Pointer:
        operand = self.operand(role)
        if not isinstance(operand, Address) or len(operand.parts) != 1:
            raise NotModelled
        space = next(use.space for use in self.effects.operands if use.role == role) or "generic"
        return self.pointer_to(operand.parts[0], space)

    def pointer_to(self, address: Operand, space: str) -> Pointer:
        base, offset = split_offset(address)
        symbol = self.symbol(base)
        if symbol and symbol.space == "shared" and space == "generic":
            offset += SHARED_WINDOW
        slot = self._value(base, "u64")
        self._reads.append(slot)
        self._controls.append(slot)
        return Pointer(space, slot, offset)

    def symbol(self, operand: Operand) -> Symbol | None:
        return self.layout.variable(self.names, operand.text) if isinstance(operand, Name) else None

    def constant(self, value: int, dtype: np.dtype[Any] = _U64) -> int:
        return self.layout.fixed_slot(Slot(dtype, "constant", value))

    def hidden(self, name: str, dtype: np.dtype[Any] = _U64) -> int:
        """A register that PTX gives no name, such as the carry flag."""
        return self.layout.fixed_slot(Slot(dtype, "register", name))

    def special(self, name: str, dtype: np.dtype[Any] = _U64) -> int:
        return self.layout.fixed_slot(Slot(dtype, "special", name))

    def is_predicate(self, operand: Operand) -> bool:
        return self.layout.program.slots[self._value(operand, "u32")].dtype == bool

    def _several(self, operand: Operand) -> list[int] | None:
        slots = self.layout.register(self.names, operand.text) if isinstance(operand, Name) else None
        return slots if slots and len(slots) > 1 else None

    def _register(self, operand: Operand) -> int:
        slots = self.layout.register(self.names, operand.text) if isinstance(operand, Name) else None
        if not slots or len(slots) > 1:
            raise NotModelled
        return slots[0]

    def _value(self, operand: Operand, type_name: str) -> int:
        match operand:
            case Integer() | Float():
                return self.constant(literal_bits(operand, type_name), storage(type_name))
            case Name(text) if text in GEOMETRY or text in OF_THE_LAUNCH:
                return self.special(text, storage(type_name))
            case Name("%reserved_smem_offset_1"):
                self.layout.program.has_reserved_shared = True
                rank, shift = self.special("%cluster_ctarank"), self.constant(RANK_SHIFT)
                return self._derive(np.left_shift, [rank, shift], _U64)
            case Name(text) if self.layout.register(self.names, text):
                return self._register(operand)
            case Name(text) if symbol := self.symbol(operand):
                return self._address_of(symbol)
            case Name(text) if text in self.layout.program.functions:
                return self.layout.fixed_slot(Slot(_U64, "global", text))
            case Expression("!", (predicate,)):
                return self._derive(np.logical_not, [self._register(predicate)], np.dtype(bool))
            case Expression("+", (base, Integer(offset))):
                return self._plus(self._value(base, type_name), offset)
            case Name(text):
                raise NotModelled(f"`{text}` is not modelled")
        raise NotModelled

    def _address_of(self, symbol: Symbol) -> int:
        """Only shared memory has addresses of its own. In every other space they are the generic ones."""
        if symbol.space == "shared":
            return self.layout.fixed_slot(Slot(_U64, "shared", symbol.offset))
        if symbol.space == "local":
            return self.constant(LOCAL_WINDOW + symbol.address)
        if symbol.space == "param":
            return self.layout.fixed_slot(Slot(_U64, "parameter address", symbol.offset))
        return self.layout.fixed_slot(Slot(_U64, "global", symbol.name))

    def _plus(self, slot: int, offset: int) -> int:
        dtype = self.layout.program.slots[slot].dtype
        return self._derive(np.add, [slot, self.constant(offset % (1 << 8 * dtype.itemsize), dtype)], dtype)

    def _derive(
        self, function: Callable[..., Array], sources: list[int], dtype: np.dtype[Any], opcode: str = ""
    ) -> int:
        result = self.layout.new_slot(dtype)
        self.ops.append(Compute(lambda *values: (function(*values),), sources, [result], opcode))
        return result


def split_offset(operand: Operand) -> tuple[Operand, int]:
    match operand:
        case Expression("+" | "-" as sign, (base, Integer(offset))):
            signed = (offset + (1 << 63)) % (1 << 64) - (1 << 63)
            return base, signed if sign == "+" else -signed
    return operand, 0
