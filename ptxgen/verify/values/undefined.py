"""Tracks the bits that PTX leaves undefined, and reports their origins where they are used.

A *use* is an address, a branch, an operand of a synchronisation, or a write to global memory. Anything else
only passes undefined bits on. So if no use meets one, every thread does the same whatever they hold.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ptxgen.arrays import grown
from ptxgen.backend import Array
from ptxgen.sim.api import (
    Atomic,
    Grid,
    Load,
    Machine,
    MatrixOp,
    Op,
    Store,
    TensorProduct,
    flow_of,
)
from ptxgen.sizes import WARP
from ptxgen.verify.report.findings import Findings
from ptxgen.verify.values.padding import is_padding
from ptxgen.verify.values.tracker import Transfer, as_bytes
from ptxgen.verify.values.undefined_registers import Shadow, UndefinedRegisters


class Undefined(UndefinedRegisters):
    """Follows them through memory too."""

    def __init__(
        self, machine: Machine, findings: Findings, *, checks_results: bool, is_lenient: bool
    ) -> None:
        super().__init__(findings, checks_results=checks_results, is_lenient=is_lenient)
        self._marks: dict[bool, Array] = {}
        self.memory: Shadow | None = None
        self.was_undefined = np.zeros(0, bool)  # for each byte of `memory`, whether a store ever made it so
        self.strong_stores: set[Op] = set()  # those that have stored undefined bits
        self._operands: deque[Shadow | None] = deque([None] * 4, 4)  # what a pair's product has just read
        self._preserved: list[tuple[Array, Shadow]] = []
        self._top = machine.memory.top

    def access(self, transfer: Transfer, *, in_poll: bool) -> None:
        grid, op, lanes = transfer[:3]
        if isinstance(op, MatrixOp):
            self._use(grid, op, lanes, self._origins(grid, lanes, op.controls))
        if self._by_address is not None and transfer.reads:
            self.mark(self._by_address[:, None].repeat(transfer.length, axis=1), is_racy=False)
        self._by_address = None
        found = self._fetch(transfer) if transfer.reads else None
        if in_poll and isinstance(op, Load) and not flow_of(grid.program).is_used(op, op.writes):
            return
        if isinstance(op, TensorProduct):
            stored = self._product(transfer, op, found)
        elif in_poll or not isinstance(op, Load | Store | Atomic | MatrixOp):
            self._use(grid, op, lanes, found and self.origins.join_columns(found.origins))
            stored = None
        elif isinstance(op, MatrixOp):
            stored = self._matrix(transfer, op, found)
        else:
            # A `cas` that fails has used its operands all the same.
            stored = None if isinstance(op, Load) else self._stored(transfer, op, found)
            if isinstance(op, Atomic) and found and not transfer.writes:
                self._use(grid, op, lanes, self.origins.join_columns(found.origins))
            if not isinstance(op, Store):
                self._load(transfer, op, found)
        if transfer.writes:
            self._store(transfer, stored)
        while self._preserved:
            locations, held = self._preserved.pop()
            self.shadow_memory().masks[locations] |= held.masks
            self.shadow_memory().origins[locations] = held.origins

    def preserve(self, locations: Array) -> None:
        """The store that comes next may land before the one that left these bytes, so defines none."""
        if self.memory:
            locations = locations[self.memory.masks[locations] != 0]
            self._preserved.append((locations, Shadow(*(part[locations] for part in self.memory))))

    def mark(self, origins: Array, *, is_racy: bool) -> None:
        """Give origins to the bytes of the read that comes next, with a row for each lane."""
        if is_racy in self._marks:
            origins = self.origins.join(self._marks[is_racy].ravel(), origins.ravel()).reshape(origins.shape)
        self._marks[is_racy] = origins

    def may_reach(self, grid: Grid, op: Op, lanes: Array, slots: Sequence[int]) -> bool:
        """Whether the slots hold undefined bits, or another address could make the operation load some.

        Where a generic address can lead is left to the caller.
        """
        space = op.pointer.space if isinstance(op, Load | Atomic) else "global"
        is_stored = self.memory is not None and space not in ("global", "generic")
        return is_stored or bool(self.held_by(grid, lanes, slots))

    def held_by(self, grid: Grid, lanes: Array, slots: Sequence[int]) -> dict[int, Array]:
        """Those of the slots that have undefined bits, and in which of the lanes."""
        blank, table = self.blank[grid], self._registers[grid]
        held = {slot: table[slot].origins[lanes] != 0 for slot in table.keys() & slots}
        held |= {slot: blank[slot][lanes] | held.get(slot, False) for slot in blank.keys() & slots}
        return {slot: chosen for slot, chosen in held.items() if chosen.any()}

    def shadow_memory(self) -> Shadow:
        self.memory = self.memory or Shadow(np.zeros(self._top, np.uint8), np.zeros(self._top, np.int32))
        return self.memory

    def _fetch(self, transfer: Transfer) -> Shadow | None:
        found = self.memory and Shadow(*(part[transfer.bytes] for part in self.memory))
        # A byte that a racing write comes too late for is unwritten too, but the race is the cause.
        for _, marks in sorted(self._marks.items()):
            masks, origins = found or (np.uint8(0), np.int32(0))
            found = Shadow(masks | (marks != 0) * np.uint8(0xFF), np.where(marks, marks, origins))
        self._marks.clear()
        return found if found and found.masks.any() else None

    def _load(self, transfer: Transfer, op: Load | Atomic, found: Shadow | None) -> None:
        for slot, columns in transfer.words(op.results, op.word) if op.results else ():
            if found is None:
                self._clear(transfer.grid, transfer.lanes, [slot])
            else:
                masks = np.ascontiguousarray(found.masks[:, columns]).view(f"u{op.word}").ravel()
                origins = self.origins.join_columns(found.origins[:, columns])
                self._set(transfer.grid, transfer.lanes, slot, Shadow(masks, origins))

    def _stored(self, transfer: Transfer, op: Load | Store | Atomic, found: Shadow | None) -> Shadow | None:
        grid, lanes = transfer.grid, transfer.lanes
        if isinstance(op, Store):
            if self._registers[grid].keys().isdisjoint(op.sources):
                return None
            words = [self._get(grid, lanes, slot) for slot in op.sources]
            masks = np.hstack([as_bytes(word.masks) for word in words])
            by_word = np.stack([word.origins for word in words], axis=1)
            return Shadow(masks, by_word.repeat(op.word, axis=1) * (masks != 0))
        # The lanes that update one word pass its undefined bits on to each other, so those are used here.
        origins = self._origins(grid, lanes, op.reads)
        self._use(grid, op, lanes, origins, steers=flow_of(grid.program).polls(op))
        if found and isinstance(op, Atomic) and op.operator != "exch":
            held = self.origins.join_columns(found.origins)
            origins = held if origins is None else self.origins.join(origins, held)
        if origins is None:
            return None
        by_byte = origins[:, None].repeat(transfer.length, axis=1)
        return Shadow((by_byte != 0) * np.uint8(0xFF), by_byte)

    def _matrix(self, transfer: Transfer, op: MatrixOp, found: Shadow | None) -> Shadow | None:
        """The masks take the way of the data. All that a warp moves shares its origins."""
        grid, lanes = (
            transfer.grid,
            (np.unique(transfer.lanes // WARP)[:, None] * WARP + np.arange(WARP)).ravel(),
        )
        causes = [
            part.ravel()
            for part in (self._origins(grid, lanes, op.inputs), found and found.origins)
            if part is not None
        ]
        if not causes:
            self._clear(grid, lanes, op.writes)
            return None
        origin = self.origins.union(np.unique(np.concatenate(causes)).tolist())
        inputs = [self._get(grid, lanes, slot).masks for slot in op.inputs]
        if transfer.writes:
            rows = op.stored(inputs)
            return Shadow(rows, (rows != 0) * np.int32(origin))
        rows = found.masks if found else np.zeros((len(transfer.lanes), transfer.length), np.uint8)
        for slot, masks in zip(op.writes, op.loaded(grid, lanes, rows, inputs), strict=True):
            self._set(grid, lanes, slot, Shadow(masks, np.full(len(lanes), origin)))
        return None

    def _product(self, transfer: Transfer, op: TensorProduct, found: Shadow | None) -> Shadow | None:
        """It reads B and A in each of its blocks, and then updates the result in each."""
        if not transfer.writes:
            self._operands.append(found)
            return None
        grid, operands = transfer.grid, [*self._operands][-2 * op.blocks :]
        if not (causes := [part.origins.ravel() for part in (*operands, found) if part]):
            return None
        block = int(grid.spaces.owners(transfer.locations)[0])
        masks = op.spoilt(grid, transfer.lanes[:1], block, [part and part.masks for part in operands])
        masks |= found.masks if found else 0
        return Shadow(
            masks, (masks != 0) * np.int32(self.origins.union(np.unique(np.concatenate(causes)).tolist()))
        )

    def _store(self, transfer: Transfer, stored: Shadow | None) -> None:
        if stored is None or not stored.masks.any():
            for part in self.memory or ():
                part[transfer.bytes] = 0
            return
        grid, op, lanes, locations = transfer[:4]
        for part, values in zip(self.shadow_memory(), stored, strict=True):
            undefined = stored.masks != 0  # of lanes that write one byte, an undefined one has the last word
            part[transfer.bytes] = 0
            part[transfer.bytes[undefined]] = values[undefined]
        if isinstance(op, Store) and op.scope:
            self.strong_stores.add(op)
        self.was_undefined = grown(self.was_undefined, self._top)
        self.was_undefined[transfer.bytes[stored.masks != 0]] = True
        is_result = (grid.spaces.owners(locations) < 0) & ~grid.spaces.is_local(locations)
        if is_result.any():
            origins = stored.origins * is_result[:, None]
            origins = origins * ~is_padding(transfer, origins, self.origins)
            self._use(grid, op, lanes, self.origins.join_columns(origins), steers=False)
