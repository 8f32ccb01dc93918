"""Loads, stores, atomics and fences."""

from __future__ import annotations

import numpy as np

from ptxgen.arrays import groups, turns
from ptxgen.backend import POISON, Array
from ptxgen.sim import events, values
from ptxgen.sim.events import Scope
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.operands.literals import type_bytes
from ptxgen.sim.ops.warp import check_uniform
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.state.slots import Registers
from ptxgen.sim.stops import NotModelled

OPERATORS = ("add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas")
_LINE = 128


class Access(Op):
    """`count` scalars of `size` bytes each, side by side. Registers hold them as *words* of up to 8 bytes."""

    is_read = is_write = False
    non_coherent = False
    on_halves = False  # an atomic on 16-bit floats, single or packed

    def __init__(self, s: Decoding) -> None:
        self.pointer = s.pointer("a")
        self.size = type_bytes(s.type)
        self.count = next((n for n in (2, 4, 8) if s.has(f"v{n}")), 1)
        self.word = min(self.size, 8)
        self.scope, self.acquires, self.releases = s.scope, s.acquires, s.releases

    @property
    def bytes(self) -> int:
        return self.size * self.count

    @property
    def is_small_vector(self) -> bool:
        """Whether it is a strong load or store of several scalars that would fit into one."""
        return bool(self.scope) and self.is_read != self.is_write and self.count > 1 and self.bytes <= 8

    def make_whole(self, s: Decoding) -> int:
        """Access one scalar in place of the vector. Gives a slot for it."""
        self.size, self.word, self.count = self.bytes, self.bytes, 1
        return s.layout.new_slot(np.dtype(f"u{self.size}"))

    def locate(self, grid: Grid, lanes: Array) -> Array:
        return self.pointer.locate(grid, self, lanes, self.bytes)

    def fetch(self, grid: Grid, locations: Array) -> list[Array]:
        return [grid.memory.load(locations + at, self.word) for at in range(0, self.bytes, self.word)]

    def write(self, grid: Grid, locations: Array, words: list[Array]) -> None:
        for number, word in enumerate(words):
            grid.memory.store(locations + number * self.word, word)

    def awaited(self, grid: Grid, lanes: Array) -> str:
        addresses = self.pointer.addresses(grid.registers, lanes[:1])
        location, valid = grid.spaces.try_locate(lanes[:1], self.pointer.space, addresses, self.bytes)
        if not valid[0]:
            return "for memory to change"
        held = ", ".join(f"{int(word[0]):#x}" for word in self.fetch(grid, location))
        return f"for {grid.spaces.describe(int(location[0]))} to change from {held}"

    def _words(self, slots: list[int]) -> list[int]:
        if len(slots) * self.word != self.bytes:
            raise NotModelled
        return slots


class Load(Access):
    spin_safe = is_read = True

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.results = self._words(s.results(s.operand("d"), s.type))
        self.is_volatile = s.has("volatile")
        self.is_uniform = s.effects.name == "ldu"
        self.non_coherent = s.has("nc") or self.is_uniform

    @property
    def polls(self) -> bool:
        return self.scope > Scope.WEAK

    def run(self, grid: Grid, lanes: Array) -> bool:
        locations = self.locate(grid, lanes)
        if self.is_uniform:
            check_uniform(grid, self, lanes, self.pointer.base, "use `ld.global.nc` where addresses differ")
        if self.in_wait_loop:
            grid.at[lanes] = self.pc
        grid.report(self, lanes, events.Access(locations, self.bytes, writes=False))
        for slot, word in zip(self.results, self.fetch(grid, locations), strict=True):
            grid.registers[slot][lanes] = word
        return True


class Store(Access):
    is_write = True

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.sources = self._words(s.sources(s.operand("b"), s.type))

    def run(self, grid: Grid, lanes: Array) -> bool:
        locations = self.locate(grid, lanes)
        words = [grid.registers[slot][lanes] for slot in self.sources]
        if self.scope:
            grid.report(self, lanes, events.StrongWrite(locations, words, []))
        else:
            grid.report(self, lanes, events.Access(locations, self.bytes, writes=True))
        self.write(grid, locations, words)
        grid.machine.changes += 1
        return True


class Atomic(Access):
    """`atom` and `red`."""

    spin_safe = is_read = is_write = True

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.operator, self.type = s.choice(OPERATORS), s.type
        self.on_halves = "f16" in s.type
        self.results = self._words(s.results(s.operand("d"), s.type)) if s.find("d") else []
        roles = ("b", "c") if self.operator == "cas" else ("b",)
        self.operands = [self._words(s.sources(s.operand(role), s.type)) for role in roles]
        word_type = "b64" if self.size > self.word else s.type
        combine = values.combiner(self.operator, word_type, flush=self.pointer.space == "global")
        if combine is None:
            raise NotModelled
        self.combine = combine

    @property
    def polls(self) -> bool:
        return bool(self.results)

    def given(self, registers: Registers, lanes: Array) -> list[list[Array]]:
        """The words of each operand."""
        return [[registers[slot][lanes] for slot in slots] for slots in self.operands]

    def updated(self, old: list[Array], given: list[list[Array]]) -> list[Array]:
        if self.operator == "cas":
            matches = self.matches(old, given)
            return [np.where(matches, new, word) for new, word in zip(given[1], old, strict=True)]
        return [self.combine(*words) for words in zip(old, *given, strict=True)]

    def matches(self, old: list[Array], given: list[list[Array]]) -> Array:
        """Whether it writes at all: a `cas` that fails only reads."""
        expected = given[0] if self.operator == "cas" else old
        return np.asarray(np.equal(old, expected).all(axis=0))

    def run(self, grid: Grid, lanes: Array) -> bool:
        locations = self.locate(grid, lanes)
        if grid.spaces.local.size and (local := grid.spaces.is_local(locations)).any():
            action = f"gives `{self.text}` an address in local memory"
            help = "atomics work only on global and shared memory: skip it in this thread"
            raise grid.fault("out-of-bounds", action, self, lanes[local], help)
        grid.at[lanes] = self.pc
        order, turn = turns(locations)
        old, given = self.fetch(grid, locations), self.given(grid.registers, lanes)
        if self.operator == "add" and self.type in ("u32", "s32", "u64"):
            before = np.cumsum(given[0][0][order], dtype=old[0].dtype) - given[0][0][order]
            old[0][order] += before - before[np.arange(len(order)) - turn]
        else:
            self._serialise(old, given, order, turn)
        new = self.updated(old, given)
        grid.report(self, lanes, events.StrongWrite(locations, new, old))
        last = order[np.append(turn[1:] == 0, True)]
        self.write(grid, locations[last], [word[last] for word in new])
        grid.machine.changes += not np.array_equal(old, new)
        for slot, word in zip(self.results, old, strict=False):
            grid.registers[slot][lanes] = word
        return True

    def _serialise(self, old: list[Array], given: list[list[Array]], order: Array, turn: Array) -> None:
        """Let each lane see what the one before it left at the same location."""
        for number, positions in groups(turn):
            if number:
                before = order[positions - 1]
                left = self.updated([w[before] for w in old], [[w[before] for w in ws] for ws in given])
                for word, value in zip(old, left, strict=True):
                    word[order[positions]] = value


class Fill(Op):
    """Weak writes of whole ranges: `st.bulk` writes zeros, and `discard` leaves the bytes undefined."""

    def __init__(self, s: Decoding) -> None:
        self.discards = s.instruction.opcode == "discard"
        self.pointer, self.size = s.pointer("a"), s.control("size", "u64")
        self.unit, self.byte = (_LINE, POISON) if self.discards else (8, 0)

    def run(self, grid: Grid, lanes: Array) -> bool:
        for size, members in groups(grid.registers[self.size][lanes]):
            if size:
                self._fill(grid, lanes[members], size)
        grid.machine.changes += 1
        return True

    def _fill(self, grid: Grid, lanes: Array, size: int) -> None:
        if size % self.unit:
            action = f"fills {size} bytes, which is not a multiple of {self.unit}"
            raise grid.fault(
                "invalid-copy", action, self, lanes, "pad the data, or store its tail another way"
            )
        locate = self.pointer.locate if self.discards else self.pointer.locate_own
        locations = locate(grid, self, lanes, size, self.unit)
        if self.discards and (astray := grid.spaces.owners(locations) >= 0).any():
            action = f"gives `{self.text}` an address outside global memory"
            raise grid.fault("out-of-bounds", action, self, lanes[astray], "use ordinary stores there")
        grid.report(self, lanes, events.Access(locations, size, writes=True, discards=self.discards))
        grid.memory.bytes[locations[:, None] + np.arange(size)] = self.byte


class Fence(Op):
    spin_safe = True

    def __init__(self, s: Decoding) -> None:
        covers_init, spaces = s.has("mbarrier_init"), ("global", "shared")
        for_shared = any(word.startswith("sync_restrict") for word in s.instruction.qualifiers)
        if for_shared and s.has("proxy"):
            raise NotModelled
        if not (covers_init or s.has("proxy")):
            self.scope, self.acquires, self.releases = s.scope, s.acquires, s.releases
        named = tuple(name for name in (*spaces, "shared::cta") if name in s.instruction.mnemonic) or spaces
        proxy_spaces = named if s.has("proxy") and s.has("async") else ()
        self.event = events.Fence(s.effects.order == "sc", covers_init, for_shared, proxy_spaces)

    def run(self, grid: Grid, lanes: Array) -> bool:
        grid.report(self, lanes, self.event)
        return True
