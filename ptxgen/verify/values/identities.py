"""Tells which values are equal for any contents of the buffers, and in any schedule.

Each byte has an *identity*: 0 if it follows from the launch alone, and otherwise a hash of the expression
that gave it, down to the bytes of the buffers. Two bytes with one value and one identity are computed in the
same way from the same data. Operands that commute are hashed alike, as the sums of a butterfly need.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Access, Branch, Clock, Compute, Exchange, Grid, Load, Op, Store, flow_of
from ptxgen.sizes import WARP
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.values.tracker import Meeting, Tracker, Transfer, arms_of, as_bytes, stored_bytes

_COMMUTING = ("add", "mul", "mad", "fma", "min", "max", "and", "or", "xor")
_WEIGHTS = np.random.default_rng(0).integers(1 << 62, size=32, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
DATA = np.uint64(1 << 63)  # sets an identity apart from 0, and from the value of a byte


def mix(digest: Array, more: Array | int) -> Array:
    mixed = (digest + np.asarray(more).astype(np.uint64)) * _WEIGHTS[0]
    mixed = (mixed ^ mixed >> np.uint64(29)) * _WEIGHTS[1]
    return np.asarray(mixed ^ mixed >> np.uint64(32))


def spread(digest: Array, size: int) -> Array:
    """The identities of the bytes of values with these digests. A digest of 0 gives 0."""
    return np.asarray((mix(digest[:, None], np.arange(size)) | DATA) * (digest != 0)[:, None])


def _initial(locations: Array) -> Array:
    return np.asarray(mix(locations.astype(np.uint64), 0) | DATA)


class Identities(Tracker):
    def __init__(self, ordering: Ordering) -> None:
        self._ordering, machine = ordering, ordering.machine
        self._registers: dict[Grid, dict[int, Array]] = defaultdict(dict)
        # A byte's identity, exclusive-or that of what it held at the start.
        self._memory = np.zeros(machine.memory.top, np.uint64)
        self.changed = np.zeros(machine.memory.top, np.int64)  # when each byte last got another value
        self._open: dict[tuple[Grid, int], dict[int, Array]] = defaultdict(dict)
        self._rounds: dict[tuple[Grid, Op], Array] = {}
        self._fresh = 0
        self._racy: list[Array] = []
        for grid in machine.grids:  # where a block or a warp runs does not follow from the launch
            lanes, sharing = np.arange(grid.size), {"%smid": grid.shape.stride, "%warpid": WARP}
            for number, slot in enumerate(grid.program.slots):
                if threads := sharing.get(str(slot.key)):
                    self._give(grid, lanes, [number], self._unique(lanes // threads))

    def mark(self, racy: Array) -> None:
        """These bytes of the read that comes next race with a write, so they equal no others."""
        self._racy.append(racy)

    def held(self, locations: Array) -> Array:
        return np.asarray(self._memory[locations] ^ _initial(locations))

    def stored(self, grid: Grid, op: Store, lanes: Array) -> Array:
        return np.hstack([self._get(grid, lanes, slot) for slot in op.sources])

    def _close(self, grid: Grid, op: Op, lanes: Array) -> None:
        """Where the arms of a branch end, what they have set depends on its condition."""
        for branch, conditions in self._open.get((grid, op.pc), {}).items():
            if len(chosen := lanes[conditions[lanes] != 0]):
                for slot in arms_of(flow_of(grid.program), branch).written:
                    self._give(
                        grid, chosen, [slot], mix(self._digest(grid, chosen, slot), conditions[chosen])
                    )
                conditions[chosen] = 0

    def step(self, grid: Grid, op: Op, lanes: Array) -> None:
        self._close(grid, op, lanes)
        if isinstance(op, Branch):
            if (conditions := self._depending(grid, lanes, op.reads)).any():
                end = arms_of(flow_of(grid.program), op.pc).end
                held = self._open[grid, end].setdefault(op.pc, np.zeros(grid.size, np.uint64))
                held[lanes] = np.where(conditions, mix(held[lanes], conditions), held[lanes])
        elif isinstance(op, Compute) and not isinstance(op, Clock):
            self._compute(grid, op, lanes)
        elif op.text.startswith(("bar.red", "barrier.red", "barrier.cta.red")) and len(op.controls) == 1:
            rounds = self._rounds.setdefault((grid, op), np.zeros(grid.size, np.uint64))
            rounds[lanes] += np.uint64(1)  # one round gives the whole block one result
            blocks = grid.first + lanes // grid.shape.stride
            self._give(grid, lanes, op.writes, mix(mix(rounds[lanes], op.pc), blocks))
        elif op.writes and not isinstance(op, Exchange | Load):
            self._give(grid, lanes, op.writes, self._unique(lanes))

    def exchange(self, meeting: Meeting) -> None:
        grid, lanes = meeting.grid, meeting.lanes
        moved, (digests, depends) = np.zeros((len(lanes), 4), np.uint64), np.zeros((2, len(lanes)), np.uint64)
        for op, at in meeting.copies:
            sources = op.sources[bool(op.shuffle) :]
            depends[at], digests[at] = (
                self._depending(grid, lanes[at], sources),
                self._hash(grid, lanes[at], sources),
            )
            if op.shuffle:
                moved[at] = self._get(grid, lanes[at], op.sources[0])
        if meeting.op.shuffle:
            moved = moved[meeting.partners()]
            moved = np.where(depends[:, None], mix(moved, depends[:, None]) | DATA, moved)
        is_uniform = meeting.op.text.startswith(("vote", "redux", "match.all"))
        for team in () if meeting.op.shuffle else meeting.teams:
            whole = mix(digests[team], lanes[team] % WARP).sum(keepdims=True)
            depends[team] = mix(whole, lanes[team] % WARP * (not is_uniform)) * depends[team].any()
        for op, at in meeting.copies:
            self._give(grid, lanes[at], op.results, depends[at], op.text)
            if op.shuffle:
                self._set(grid, lanes[at], op.results[0], moved[at])

    def access(self, transfer: Transfer, *, in_poll: bool) -> None:
        grid, op, lanes, locations = transfer[:4]
        racy, self._racy = self._racy, []
        if isinstance(op, Load) and not in_poll:
            found, by_data = self.held(transfer.bytes), self._depending(grid, lanes, op.controls)[:, None]
            # A strong load may see any of several writes. On shared memory `volatile` must not.
            if op.scope and not (op.is_volatile and grid.spaces.owners(locations).min() >= 0):
                by_data = self._unique(lanes)[:, None]
            found = np.where(
                by_data, mix(found + np.arange(transfer.length, dtype=np.uint64), by_data) | DATA, found
            )
            for marks in racy:
                found = np.where(marks, spread(self._unique(lanes), transfer.length), found)
            for slot, columns in transfer.words(op.results, op.word):
                self._set(grid, lanes, slot, found[:, columns])
        elif transfer.writes:
            if isinstance(op, Store) and not in_poll:
                written, values = self.stored(grid, op, lanes), stored_bytes(grid, op, lanes)
            else:
                written, values = spread(self._unique(locations), transfer.length), np.zeros(1, np.uint8)
            is_new = (written != self.held(transfer.bytes)) | (values != grid.memory.bytes[transfer.bytes])
            self.changed[transfer.bytes[is_new]] = self._ordering.now
            self._memory[transfer.bytes] = written ^ _initial(transfer.bytes)

    def poll(self, grid: Grid, lanes: Array, reads: list[int], writes: list[int]) -> None:
        loads = any(
            isinstance(op, Access) and not set(op.writes).isdisjoint(writes) for op in grid.program.code
        )
        self._give(grid, lanes, writes, self._unique(lanes) if loads else self._depending(grid, lanes, reads))

    def _compute(self, grid: Grid, op: Compute, lanes: Array) -> None:
        table = self._registers[grid]
        if table.keys().isdisjoint(op.reads):
            for slot in table.keys() & op.writes:
                table[slot][lanes] = 0
            return
        sources = [self._get(grid, lanes, slot) for slot in op.reads]
        sizes = [grid.program.slots[slot].dtype.itemsize for slot in op.writes]
        if op.opcode == "mov" and sum(sizes) == (moved := np.hstack(sources)).shape[1]:
            for slot, part in zip(op.writes, np.split(moved, np.cumsum(sizes)[:-1], axis=1), strict=True):
                self._set(grid, lanes, slot, part)
        elif op.opcode == "selp" and not sources[2].any():
            self._set(
                grid, lanes, op.writes[0], np.where(grid.registers[op.reads[2]][lanes, None], *sources[:2])
            )
        else:
            digest = self._hash(grid, lanes, op.reads, commutes=op.opcode in _COMMUTING)
            self._give(grid, lanes, op.writes, digest * np.hstack(sources).any(axis=1), op.opcode + op.text)

    def _get(self, grid: Grid, lanes: Array, slot: int) -> Array:
        held = self._registers[grid].get(slot)
        size = grid.program.slots[slot].dtype.itemsize
        return np.zeros((len(lanes), size), np.uint64) if held is None else np.asarray(held[lanes])

    def _set(self, grid: Grid, lanes: Array, slot: int, identities: Array) -> None:
        table = self._registers[grid]
        if slot not in table and identities.any():
            table[slot] = np.zeros((grid.size, grid.program.slots[slot].dtype.itemsize), np.uint64)
        if slot in table:
            table[slot][lanes] = 0
            table[slot][lanes, : identities.shape[1]] = identities

    def _give(self, grid: Grid, lanes: Array, slots: Iterable[int], digest: Array, name: str = "") -> None:
        for number, slot in enumerate(slots):
            own = mix(digest, zlib.crc32(name.encode()) + number) * (digest != 0)
            self._set(grid, lanes, slot, spread(own, grid.program.slots[slot].dtype.itemsize))

    def _digest(self, grid: Grid, lanes: Array, slot: int) -> Array:
        """Of the identities of a register's bytes, and of the values of those that have none."""
        identities = self._get(grid, lanes, slot)
        parts = np.where(identities, identities, as_bytes(grid.registers[slot][lanes]))
        return mix(parts @ _WEIGHTS[2 : 2 + parts.shape[1]], 1)

    def _hash(self, grid: Grid, lanes: Array, slots: Sequence[int], *, commutes: bool = False) -> Array:
        digest = np.zeros(len(lanes), np.uint64)
        for number, slot in enumerate(slots):
            digest = (digest if commutes and number == 1 else mix(digest, 0)) + self._digest(
                grid, lanes, slot
            )
        return digest

    def _depending(self, grid: Grid, lanes: Array, slots: Sequence[int]) -> Array:
        """The hash of the registers where any of them depends on data, and 0 elsewhere."""
        held = [self._get(grid, lanes, slot) for slot in slots if slot in self._registers[grid]]
        if not held:
            return np.zeros(len(lanes), np.uint64)
        return np.asarray(self._hash(grid, lanes, slots) * np.hstack(held).any(axis=1))

    def _unique(self, keys: Array) -> Array:
        self._fresh += 1
        return mix(mix(keys.astype(np.uint64), 1), self._fresh)
