"""Checks that an access stays in the shared variable that its address was computed from.

The simulator checks it against all the variables that it *can* be computed from. Where that leaves a choice,
as for two tiles that swap their roles, this follows the addresses through registers and memory. Each value
has a bit for each variable that went into it. The addresses stay plain, so a kernel may pack or mask them.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Atomic, Compute, Grid, Load, Op, Program, Store
from ptxgen.verify.values.tracker import Meeting, Tracker, Transfer

_BITS = 32  # further variables share them
_ANY = np.uint32((1 << _BITS) - 1)


def has_shared_pointers(program: Program) -> bool:
    return any(len(offsets) > 1 for offsets in program.address_sources.values())


class SharedPointers(Tracker):
    def __init__(self, grid: Grid) -> None:
        self._grid, program = grid, grid.program
        self._variables = [*program.shared, program.dynamic_shared]
        self._starts = np.array([variable.offset for variable in self._variables])
        self._bits = {variable.offset: 1 << n % _BITS for n, variable in enumerate(self._variables)}
        self._registers: dict[int, Array] = defaultdict(lambda: np.zeros(grid.size, np.uint32))
        for number, slot in enumerate(program.slots):
            if slot.kind == "shared":
                self._registers[number][:] = self._bits[int(slot.key)]
        self._memory: Array | None = None
        self._in_poll: list[Transfer] = []

    def step(self, grid: Grid, op: Op, lanes: Array) -> None:
        if (
            grid is not self._grid
            or not op.thread_local
            or grid.program.address_holders.isdisjoint(op.writes)
        ):
            return
        if isinstance(op, Compute) and op.opcode == "selp":
            first, second = (self._gather(lanes, [slot]) for slot in op.reads[:2])
            self._set(lanes, op.writes, np.where(grid.registers[op.reads[2]][lanes], first, second))
        else:
            self._set(lanes, op.writes, self._gather(lanes, op.reads))

    def exchange(self, meeting: Meeting) -> None:
        if meeting.grid is self._grid:
            given = np.zeros(len(meeting.lanes), np.uint32)
            for op, at in meeting.copies:
                given[at] = self._gather(meeting.lanes[at], op.sources[:1])
            given = given[meeting.partners()] if meeting.op.shuffle else np.bitwise_or.reduce(given)[None]
            for op, at in meeting.copies:
                self._set(meeting.lanes[at], op.results, np.broadcast_to(given, len(meeting.lanes))[at])

    def poll(self, grid: Grid, lanes: Array, reads: list[int], writes: list[int]) -> None:
        """A poll runs as one step, so the addresses that it computes itself are not followed."""
        if grid is self._grid:
            self._set(lanes, writes, _ANY)
            while self._in_poll:
                self._check(self._in_poll.pop())

    def access(self, transfer: Transfer, *, in_poll: bool) -> None:
        grid, op, lanes = transfer[:3]
        if grid is not self._grid:
            return
        if in_poll:
            self._in_poll.append(transfer)
        else:
            self._check(transfer)
        if isinstance(op, Load) and self._memory is not None:
            for slot, columns in transfer.words(op.results, op.word):
                self._set(
                    lanes, [slot], np.bitwise_or.reduce(self._memory[transfer.bytes[:, columns]], axis=1)
                )
        elif isinstance(op, Store) and not grid.program.address_holders.isdisjoint(op.sources):
            self._memory = np.zeros(grid.memory.top, np.uint32) if self._memory is None else self._memory
            for slot, columns in transfer.words(op.sources, op.word):
                self._memory[transfer.bytes[:, columns]] = self._gather(lanes, [slot])[:, None]
        else:
            if transfer.writes and self._memory is not None:
                self._memory[transfer.bytes] = 0
            if isinstance(op, Atomic):
                self._set(lanes, op.results, _ANY)

    def _check(self, transfer: Transfer) -> None:
        """An operation may have several addresses, and its access may be by any of them."""
        grid, op, lanes, locations = transfer[:4]
        sources, spaces = grid.program.address_sources, grid.spaces
        if all(len(sources.get(slot, ())) < 2 for slot in op.controls) or spaces.is_tensor(int(locations[0])):
            return
        allowed = np.zeros(len(lanes), np.uint32)
        for slot in sources.keys() & op.controls:
            held = self._gather(lanes, [slot])
            allowed |= np.where(held, held, _ANY)
        numbers = self._starts.searchsorted(
            (locations - spaces.shared.location) % spaces.shared_stride, "right"
        )
        is_variable = (spaces.owners(locations) >= 0) & (numbers > 0)
        if (astray := is_variable & (allowed >> (numbers - 1) % _BITS & 1 == 0)).any():
            where = spaces.describe(int(locations[astray][0]))
            action = f"accesses {where} through a pointer into another shared variable"
            raise grid.fault("out-of-bounds", action, op, lanes[astray], "check the index")

    def _gather(self, lanes: Array, slots: Iterable[int]) -> Array:
        held = (self._registers[slot][lanes] for slot in slots if slot in self._registers)
        return functools.reduce(np.bitwise_or, held, np.zeros(len(lanes), np.uint32))

    def _set(self, lanes: Array, slots: Iterable[int], bits: Array | np.uint32) -> None:
        for slot in self._grid.program.address_holders.intersection(slots):
            if slot in self._registers or bits.any():
                self._registers[slot][lanes] = bits
