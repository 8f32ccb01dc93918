"""`mbarrier` objects."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.arrays import groups
from ptxgen.sim.program import Op, Registers

if TYPE_CHECKING:
    from ptxgen.sim.decode.operands import Decoding
    from ptxgen.sim.grid import Grid

BYTES = 8
LIMIT = (1 << 20) - 1
# The state that an arrival returns holds the parity of its phase in bit 0, and the pending count from here.
PENDING_SHIFT = 32
COUNT_HELP = "make the count of `mbarrier.init` equal each phase's arrivals, and `expect_tx` its bytes"
INIT_HELP = (
    "initialise it in one thread, and pass a block barrier (across blocks, a cluster barrier) before any use"
)


@dataclass(eq=False)
class MBarrier:
    """`phase` counts the phases that are complete. `bytes` are announced, and have not yet come."""

    location: int
    expected: int
    pending: int
    phase: int = 0
    bytes: int = 0

    def describe(self, grid: Grid) -> str:
        return f"the mbarrier at {grid.spaces.describe(self.location)}"

    def shortfall(self) -> str:
        parts = [f"{self.pending} of {self.expected} arrivals are missing"] * (self.pending > 0)
        parts += [f"{self.bytes} announced bytes have not come"] * (self.bytes > 0)
        parts += [f"{-self.bytes} bytes came that nobody announced"] * (self.bytes < 0)
        return " and ".join(parts)

    def complete_if_due(self, grid: Grid) -> None:
        grid.machine.changes += 1
        if self.pending == 0 and self.bytes == 0:
            self.phase += 1
            self.pending = self.expected
            if grid.observer:
                grid.observer.mbarrier_complete(grid, self)


class BarrierOp(Op):
    """An operation that names an mbarrier. One that `arrives` holds its phase open until it has run."""

    arrives = False

    def __init__(self, s: Decoding) -> None:
        self.barrier = s.pointer("mbarrier")
        self.scope, self.acquires, self.releases = s.scope, s.acquires, s.releases

    def locate(self, grid: Grid, lanes: Array) -> Array:
        locations = self.barrier.locate(grid, self, lanes, BYTES)
        if (outside := grid.spaces.owners(locations) < 0).any():
            deed = "uses an mbarrier that is not in shared memory"
            raise grid.fault("invalid-barrier", deed, self, lanes[outside], "declare it `__shared__`")
        return locations

    def find(self, grid: Grid, lanes: Array, location: int) -> MBarrier:
        if location not in grid.mbarriers:
            deed = f"uses the mbarrier at {grid.spaces.describe(location)}, which is not initialised"
            raise grid.fault("uninitialized-mbarrier", deed, self, lanes, INIT_HELP)
        return grid.mbarriers[location]

    def barriers(self, grid: Grid, lanes: Array) -> Iterator[tuple[MBarrier, Array]]:
        for location, members in groups(self.locate(grid, lanes)):
            yield self.find(grid, lanes[members], location), lanes[members]

    def amounts(self, grid: Grid, lanes: Array, slot: int | None, *, least: int) -> Array:
        """Counts of arrivals or of bytes. One that is left out is `least`."""
        if slot is None:
            return np.full(len(lanes), least)
        amounts = grid.registers[slot][lanes].astype(np.int64)
        if (bad := (amounts < least) | (amounts > LIMIT)).any():
            deed = f"gives `{self.text}` the count {amounts[bad][0]}"
            raise grid.fault("invalid-barrier", deed, self, lanes[bad], f"keep it from {least} to {LIMIT}")
        return amounts

    def announce(self, grid: Grid, lanes: Array, barrier: MBarrier) -> None:
        if grid.observer:
            grid.observer.mbarrier_update(grid, self, lanes, barrier)


class Init(BarrierOp):
    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.count = s.control("count")

    def run(self, grid: Grid, lanes: Array) -> bool:
        counts = self.amounts(grid, lanes, self.count, least=1)
        for location, members in groups(self.locate(grid, lanes)):
            count = int(counts[members[-1]])
            grid.mbarriers[location] = MBarrier(location, count, count)
            if grid.observer:
                grid.observer.mbarrier_set(grid, self, lanes[members], grid.mbarriers[location])
        grid.machine.changes += 1
        return True


class Invalidate(BarrierOp):
    def run(self, grid: Grid, lanes: Array) -> bool:
        for barrier, members in self.barriers(grid, lanes):
            if grid.observer:
                grid.observer.mbarrier_set(grid, self, members, barrier)
            del grid.mbarriers[barrier.location]
        grid.machine.changes += 1
        return True


class Arrive(BarrierOp):
    arrives = True

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.count, self.bytes = s.optional_control("count"), s.optional_control("bytes")
        self.state = s.result(s.operand("state"), "b64") if s.find("state") else None
        self.drops, self.must_not_complete = s.effects.name.endswith("drop"), s.has("noComplete")

    def run(self, grid: Grid, lanes: Array) -> bool:
        for barrier, members in self.barriers(grid, lanes):
            while len(members):
                members = members[self._arrive_in_one_phase(grid, members, barrier) :]
        return True

    def _arrive_in_one_phase(self, grid: Grid, lanes: Array, barrier: MBarrier) -> int:
        counts = self.amounts(grid, lanes, self.count, least=1)
        totals = np.cumsum(counts)
        room = int(np.searchsorted(totals, barrier.pending, "right"))
        if room == 0 or (self.must_not_complete and totals[-1] >= barrier.pending):
            raise grid.fault(
                "too-many-arrivals",
                f"arrives at {barrier.describe(grid)} with count {counts[0]}, "
                f"when its phase has {barrier.pending} of {barrier.expected} arrivals left",
                self,
                lanes,
                COUNT_HELP,
            )
        lanes, total = lanes[:room], int(totals[room - 1])
        self.announce(grid, lanes, barrier)
        barrier.bytes += int(self.amounts(grid, lanes, self.bytes, least=0).sum())
        if self.state is not None:
            pending = barrier.pending - (totals - counts)[:room] if self.must_not_complete else 0
            grid.registers[self.state][lanes] = pending << PENDING_SHIFT | barrier.phase & 1
        barrier.pending -= total
        barrier.expected -= total * self.drops
        barrier.complete_if_due(grid)
        return room


class ArriveAfterCopies(Arrive):
    """`cp.async.mbarrier.arrive`. Without `.noinc` it first raises the count that it then lowers."""

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.arrives = s.has("noinc")

    def run(self, grid: Grid, lanes: Array) -> bool:
        if self.arrives:
            return super().run(grid, lanes)
        for barrier, members in self.barriers(grid, lanes):
            self.announce(grid, members, barrier)
        return True


class Transact(BarrierOp):
    """`expect_tx` and `complete_tx`."""

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.bytes, self.sign = s.control("bytes"), 1 if s.has("expect_tx") else -1

    def run(self, grid: Grid, lanes: Array) -> bool:
        for barrier, members in self.barriers(grid, lanes):
            self.announce(grid, members, barrier)
            barrier.bytes += self.sign * int(self.amounts(grid, members, self.bytes, least=0).sum())
            barrier.complete_if_due(grid)
        return True


class Test(BarrierOp):
    """`test_wait` and `try_wait`. Like the hardware, it can tell only the parity of a phase."""

    quiet = True

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.by_parity = s.has("parity")
        self.phase = s.control("parity") if self.by_parity else s.control("state", "b64")
        self.result = s.result(s.operand("done"), "pred")

    @property
    def polls(self) -> bool:
        return True

    def is_done(self, grid: Grid, registers: Registers, rows: Array, lanes: Array, locations: Array) -> Array:
        """`rows` say where in `registers` the lanes are."""
        phases = np.empty(len(lanes), np.uint8)
        for location, members in groups(locations):
            phases[members] = self.find(grid, lanes[members], location).phase & 1
        done: Array = registers[self.phase][rows] & 1 != phases
        return done

    def run(self, grid: Grid, lanes: Array) -> bool:
        locations = self.locate(grid, lanes)
        done = self.is_done(grid, grid.registers, lanes, lanes, locations)
        grid.at[lanes] = self.pc
        if grid.observer:
            grid.observer.mbarrier_test(grid, self, lanes, locations, done)
        grid.registers[self.result][lanes] = done
        return True

    def awaited_barrier(self, grid: Grid, lanes: Array) -> MBarrier | None:
        addresses = self.barrier.addresses(grid.registers, lanes[:1])
        locations, _ = grid.spaces.try_locate(lanes[:1], self.barrier.space, addresses, BYTES)
        return grid.mbarriers.get(int(locations[0]))

    def awaited(self, grid: Grid, lanes: Array) -> str:
        if (barrier := self.awaited_barrier(grid, lanes)) is None:
            return "for an mbarrier"
        return f"for phase {barrier.phase} of {barrier.describe(grid)}, where {barrier.shortfall()}"
