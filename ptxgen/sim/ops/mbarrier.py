"""`mbarrier` objects."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.ptx.syntax import Name
from ptxgen.sim.events import (
    CP_ASYNC,
    MBARRIER_BYTES,
    Complete,
    Group,
    MBarrier,
    MBarrierTest,
    MBarrierUpdate,
)
from ptxgen.sim.operands.compute import Compute
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.state.slots import Registers

LIMIT = (1 << 20) - 1
# The state that an arrival returns holds the low bits of the mbarrier's location, those of the phase, and
# for `.noComplete` the pending count. So neither a parity nor another mbarrier's state can pass for it.
_LOCATION, _PHASE_SHIFT, _PHASES, _PENDING_SHIFT = (1 << 32) - 1, 32, 1 << 11, 43
_ALL_DROP = "the last arrival may drop out of an mbarrier too, as `cuda::barrier` lets it"
_LOW_BIT = "a wait on an mbarrier looks only at the lowest bit of its parity"
COUNT_HELP = "make the count of `mbarrier.init` equal each phase's arrivals, and `expect_tx` its bytes"
INIT_HELP = (
    "initialise it in one thread, and pass a block barrier (across blocks, a cluster barrier) before any use"
)


def _transactions(grid: Grid) -> dict[MBarrier, Counter[Op]]:
    """The bytes that each operation has announced in the open phase, or if negative delivered."""
    return defaultdict(Counter)


class BarrierOp(Op):
    """An operation that names an mbarrier. Unless it `reaches_peers`, that must be its own block's."""

    reaches_peers = True

    def __init__(self, s: Decoding) -> None:
        self.barrier = s.pointer("mbarrier")
        self.scope, self.acquires, self.releases = s.scope, s.acquires, s.releases

    def locate(self, grid: Grid, lanes: Array) -> Array:
        locations = self.barrier.locate(grid, self, lanes, MBARRIER_BYTES)
        shared = grid.spaces.shared
        if np.count_nonzero(outside := (locations - shared.location).view(np.uint64) >= shared.size):
            action = "uses an mbarrier that is not in shared memory"
            raise grid.fault("invalid-barrier", action, self, lanes[outside], "declare it `__shared__`")
        if (
            not self.reaches_peers
            and (far := grid.spaces.owners(locations) != lanes // grid.shape.stride).any()
        ):
            action = f"gives `{self.text}` an mbarrier of another block"
            help = "another block can only count bytes there, or arrive with `_` for the state"
            raise grid.fault("invalid-barrier", action, self, lanes[far], help)
        return locations

    def find(self, grid: Grid, lanes: Array, location: int) -> MBarrier:
        if location not in grid.mbarriers:
            action = f"uses the mbarrier at {grid.spaces.describe(location)}, which is not initialised"
            raise grid.fault("uninitialized-mbarrier", action, self, lanes, INIT_HELP)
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
            action = f"gives `{self.text}` the count {amounts[bad][0]}"
            raise grid.fault("invalid-barrier", action, self, lanes[bad], f"keep it from {least} to {LIMIT}")
        return amounts

    def count_bytes(self, grid: Grid, barrier: MBarrier, announced: int) -> None:
        barrier.bytes += announced
        grid.unit(_transactions)[barrier][self] += announced

    def complete_if_due(self, grid: Grid, lanes: Array, barrier: MBarrier) -> None:
        grid.machine.changes += 1
        if abs(barrier.bytes) > LIMIT:
            action = f"brings the count of bytes of {barrier.name} to {barrier.bytes}, beyond {LIMIT}"
            raise grid.fault("invalid-barrier", action, self, lanes, "spread the bytes over several phases")
        if barrier.pending == 0 and barrier.bytes == 0:
            barrier.phase += 1
            barrier.pending = barrier.expected
            grid.unit(_transactions).pop(barrier, None)
            grid.report(self, lanes, Complete(barrier))


class Init(BarrierOp):
    reaches_peers = False

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.count = s.control("count")

    def run(self, grid: Grid, lanes: Array) -> bool:
        counts = self.amounts(grid, lanes, self.count, least=1)
        for location, members in groups(self.locate(grid, lanes)):
            count = int(counts[members[-1]])
            name = f"the mbarrier at {grid.spaces.describe(location)}"
            grid.mbarriers[location] = MBarrier(name, location, count, count)
            grid.report(self, lanes[members], MBarrierUpdate(grid.mbarriers[location], "init"))
        grid.machine.changes += 1
        return True


class Invalidate(BarrierOp):
    reaches_peers = False

    def run(self, grid: Grid, lanes: Array) -> bool:
        for barrier, members in self.barriers(grid, lanes):
            grid.report(self, members, MBarrierUpdate(barrier, "inval"))
            del grid.mbarriers[barrier.location]
        grid.machine.changes += 1
        return True


class Arrive(BarrierOp):
    after: Group | None = None

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.count, self.bytes = s.optional_control("count"), s.optional_control("bytes")
        self.state = s.result(state, "b64") if (state := s.find("state")) else None
        self.drops, self.must_not_complete = s.effects.name.endswith("drop"), s.has("noComplete")
        self.reaches_peers = not (self.must_not_complete or (isinstance(state, Name) and state.text != "_"))

    def run(self, grid: Grid, lanes: Array) -> bool:
        for barrier, members in self.barriers(grid, lanes):
            while len(members):
                members = members[self.arrive_in_one_phase(grid, members, barrier) :]
        return True

    def arrive_in_one_phase(self, grid: Grid, lanes: Array, barrier: MBarrier) -> int:
        counts = self.amounts(grid, lanes, self.count, least=1)
        totals = np.cumsum(counts)
        room = int(np.searchsorted(totals, barrier.pending, "right"))
        if room == 0 or (self.must_not_complete and totals[-1] >= barrier.pending):
            raise grid.fault(
                "too-many-arrivals",
                f"arrives at {barrier.name} with count {counts[0]}, "
                f"when its phase has {barrier.pending} of {barrier.expected} arrivals left",
                self,
                lanes,
                COUNT_HELP,
            )
        lanes, total = lanes[:room], int(totals[room - 1])
        grid.report(self, lanes, MBarrierUpdate(barrier, "arrive", self.after))
        self.count_bytes(grid, barrier, int(self.amounts(grid, lanes, self.bytes, least=0).sum()))
        if self.state is not None:
            pending = barrier.pending - (totals - counts)[:room] if self.must_not_complete else 0
            state = barrier.phase % _PHASES << _PHASE_SHIFT | barrier.location & _LOCATION
            grid.registers[self.state][lanes] = pending << _PENDING_SHIFT | state
        barrier.pending -= total
        barrier.expected -= total * self.drops
        if not barrier.expected and not grid.machine.assume(_ALL_DROP):
            action = f"leaves {barrier.name} with no arrival to expect"
            raise grid.fault("invalid-barrier", action, self, lanes[-1:], "let the last one arrive, not drop")
        self.complete_if_due(grid, lanes, barrier)
        return room


class ArriveAfterCopies(Arrive):
    """`cp.async.mbarrier.arrive`. Without `.noinc` it first raises the count that it then lowers."""

    after = CP_ASYNC

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.arrives, self.reaches_peers = s.has("noinc"), False

    def run(self, grid: Grid, lanes: Array) -> bool:
        if self.arrives:
            return super().run(grid, lanes)
        for barrier, members in self.barriers(grid, lanes):
            grid.report(self, members, MBarrierUpdate(barrier, "expect", self.after))
        return True


class Transact(BarrierOp):
    """`expect_tx` and `complete_tx`."""

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.bytes, self.sign = s.control("bytes"), 1 if s.has("expect_tx") else -1

    def run(self, grid: Grid, lanes: Array) -> bool:
        for barrier, members in self.barriers(grid, lanes):
            amounts = self.amounts(grid, members, self.bytes, least=0)
            update = MBarrierUpdate(barrier, "expect" if self.sign > 0 else "complete")
            for counts, at in groups(np.sign(amounts)):
                grid.report(self, members[at], update if counts else MBarrierUpdate(barrier, "touch"))
            self.count_bytes(grid, barrier, self.sign * int(amounts.sum()))
            self.complete_if_due(grid, members, barrier)
        return True


class PendingCount(Compute):
    def __init__(self, s: Decoding) -> None:
        state, count = s.source(s.operand(1), "u64"), s.result(s.operand(0), "u32")
        super().__init__(lambda states: (states >> _PENDING_SHIFT,), [state], [count])

    def run(self, grid: Grid, lanes: Array) -> bool:
        if (lacking := grid.registers[self.reads[0]][lanes] >> _PENDING_SHIFT == 0).any():
            action = f"gives `{self.text}` a state that no arrival with `.noComplete` has returned"
            help = "only the state of `mbarrier.arrive.noComplete` holds the pending count"
            raise grid.fault("invalid-barrier", action, self, lanes[lacking], help)
        return super().run(grid, lanes)


class Test(BarrierOp):
    """`test_wait` and `try_wait`. Like the hardware, it can tell only the parity of a phase."""

    spin_safe = True

    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.by_parity = s.has("parity")
        self.phase = s.control("parity") if self.by_parity else s.control("state", "b64")
        self.result = s.result(s.operand("done"), "pred")

    @property
    def polls(self) -> bool:
        return True

    def parities(self, registers: Registers, rows: Array) -> Array:
        return registers[self.phase][rows].astype(np.int64) >> _PHASE_SHIFT * (not self.by_parity) & 1

    def is_done(self, grid: Grid, registers: Registers, rows: Array, lanes: Array, locations: Array) -> Array:
        """`rows` say where in `registers` the lanes are."""
        phases = np.empty(len(lanes), np.int64)
        for location, members in groups(locations):
            phases[members] = self.find(grid, lanes[members], location).phase
        if not self.by_parity:
            self._check_states(grid, lanes, registers[self.phase][rows].view(np.int64), locations, phases)
        elif (wide := registers[self.phase][rows] > 1).any() and not grid.machine.assume(_LOW_BIT):
            action = f"gives `{self.text}` a parity that is neither 0 nor 1"
            raise grid.fault("invalid-barrier", action, self, lanes[wide], "pass `phase & 1`")
        done: Array = self.parities(registers, rows) != phases & 1
        return done

    def _check_states(self, grid: Grid, lanes: Array, states: Array, locations: Array, phases: Array) -> None:
        """A state that is two phases old makes the wait hang, which is reported with its cause."""
        if (foreign := (states ^ locations) & _LOCATION != 0).any():
            action = f"gives `{self.text}` a state that no arrival at this mbarrier has returned"
            help = "pass the result of `mbarrier.arrive`, or add `.parity` to wait by a phase's parity"
            raise grid.fault("invalid-barrier", action, self, lanes[foreign], help)
        if (old := (phases - (states >> _PHASE_SHIFT)) % _PHASES > 2).any():
            action = f"gives `{self.text}` the state of a phase that is neither the open one nor the last"
            raise grid.fault("invalid-barrier", action, self, lanes[old], "pass the latest arrival's state")

    def run(self, grid: Grid, lanes: Array) -> bool:
        locations = self.locate(grid, lanes)
        done = self.is_done(grid, grid.registers, lanes, lanes, locations)
        grid.at[lanes] = self.pc
        grid.report(self, lanes, MBarrierTest(locations, done))
        grid.registers[self.result][lanes] = done
        return True

    def awaited_barrier(self, grid: Grid, lanes: Array) -> MBarrier | None:
        addresses = self.barrier.addresses(grid.registers, lanes[:1])
        locations, _ = grid.spaces.try_locate(lanes[:1], self.barrier.space, addresses, MBARRIER_BYTES)
        return grid.mbarriers.get(int(locations[0]))

    def byte_counts(self, grid: Grid, lanes: Array) -> Iterator[Note]:
        """Where the awaited phase's bytes come from, if they do not add up."""
        if (barrier := self.awaited_barrier(grid, lanes)) and barrier.bytes:
            for op, count in grid.unit(_transactions)[barrier].items():
                verb = "announces" if count > 0 else "delivers"
                yield from op.place.notes(f"this {verb} {abs(count)} bytes") if count else ()

    def awaited(self, grid: Grid, lanes: Array) -> str:
        if (barrier := self.awaited_barrier(grid, lanes)) is None:
            return "for an mbarrier"
        parts = [f"{barrier.pending} of {barrier.expected} arrivals are missing"] * (barrier.pending > 0)
        parts += [f"{barrier.bytes} announced bytes have not come"] * (barrier.bytes > 0)
        parts += [f"{-barrier.bytes} bytes came that nobody announced"] * (barrier.bytes < 0)
        return f"for phase {barrier.phase} of {barrier.name}, where {' and '.join(parts)}"
