"""Replays a poll on copies of the registers, to see what it would do without changing the run."""

from collections.abc import Callable

import numpy as np

from ptxgen.arrays import add_lanes
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import (
    Access,
    Atomic,
    Branch,
    Compute,
    Fence,
    Grid,
    Load,
    Machine,
    Op,
    Registers,
    Store,
    Test,
)
from ptxgen.sim.events import MBARRIER_BYTES
from ptxgen.verify.order.write_history import pack, scalar
from ptxgen.verify.spin.regions import Region
from ptxgen.verify.spin.steps import Step, keys_of, only, touches
from ptxgen.verify.values.unwritten_registers import unset_results

SPINS = -1
NOWHERE = np.zeros(0, np.int64)
_MAX_ITERATIONS = 40
_MAX_STEPS = 50_000
_MANY_ROWS = 1024  # with fewer, a whole replay is too short to matter to the time-out
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def mix(digest: Array, values: Array) -> Array:
    mixed: Array = (digest ^ values.astype(np.uint64)) * _MIXER
    mixed ^= mixed >> np.uint64(29)
    return mixed


class Scratch(dict[int, Array]):
    """Registers that are copied when first used."""

    def __init__(self, fetch: Callable[[int], Array]) -> None:
        self.fetch = fetch

    def __missing__(self, slot: int) -> Array:
        self[slot] = self.fetch(slot)
        return self[slot]


class Replay:
    """Each *row* is one attempt by the lane that `lanes` names. Reads return what memory holds now.

    Afterwards `stops` says where each row left the region, or that it `SPINS`, and `steps` what it did. A row
    also stops before anything that other threads could observe, such as an atomic that changes memory.
    """

    def __init__(
        self, grid: Grid, region: Region, lanes: Array, registers: Registers, stop_before: Array = NOWHERE
    ) -> None:
        self.grid, self.region, self.lanes, self.registers = grid, region, lanes, registers
        self.stops = np.full(len(lanes), SPINS)
        self.steps: list[Step] = []
        self.stop_before = stop_before  # locations before which to stop
        self.stops_at_votes, self.max_iterations = False, _MAX_ITERATIONS
        self.passes_updates = False  # an atomic that changes memory is noted as a store is
        self.unbounded_spins = False  # see `Schedule`
        self.voted = np.zeros(len(lanes), bool)
        self.abstained = np.zeros(len(lanes), bool)  # its last vote left the outcome to the others
        self.undefined: dict[int, Array] = {}  # by slot, the rows in which it has no value
        self.reads_undefined: Op | None = None  # other than to compute with it
        self._active = {region.start: np.arange(len(lanes))}
        self._stores: list[Step] = []
        self._states: dict[int, Array] = {}
        self._loops = np.zeros(len(lanes), np.int64)

    @property
    def hit_limit(self) -> Array:
        """Which rows were stopped only because they made too many iterations."""
        return self._loops > self.max_iterations

    def run(self) -> None:
        taken, machine = 0, self.grid.machine
        assert isinstance(machine, Machine)
        while self._active:
            pc = min(self._active)
            rows = self._active.pop(pc)
            if len(rows) > _MANY_ROWS:
                machine.check_time()
            if pc in self.region.pcs and taken < _MAX_STEPS:
                if self.undefined:
                    self._follow_undefined(self.region.flow.code[pc], rows)
                self._step(self.region.flow.code[pc], rows)
                taken += 1
            else:
                self.stops[rows] = pc
        machine.steps += taken

    def find(self, op: Op, rows: Array, keys: Array, held: Callable[[], Array]) -> tuple[Array, Array]:
        """The values that a read finds, and for which rows there are any. `held` gives those of now."""
        return held(), np.ones(len(rows), bool)

    def repeats(self, rows: Array) -> Array:
        """The rows are in a state that they were in before. Gives those that go on all the same."""
        return rows[:0]

    def note(self, step: Step) -> None:
        self.steps.append(step)

    def _follow_undefined(self, op: Op, rows: Array) -> None:
        found = np.zeros(len(rows), bool)
        unset = [self.undefined[slot][rows] if slot in self.undefined else found for slot in op.reads]
        if np.any(unset) and isinstance(op, Compute):
            found = unset_results(op, [self.registers[slot][rows] for slot in op.reads], unset)
            for slot in op.writes:
                self.undefined.setdefault(slot, np.zeros(len(self.lanes), bool))
        elif np.any(unset):
            self.reads_undefined = op
        for slot in self.undefined.keys() & op.writes:
            self.undefined[slot][rows] = found

    def _step(self, op: Op, rows: Array) -> None:
        if isinstance(op, Branch):
            for target, taking in op.split(self.registers, rows):
                add_lanes(
                    self._active,
                    target,
                    self._loop_back(target, taking) if target in op.yields_to else taking,
                )
            return
        going = rows
        if isinstance(op, Compute):
            op.compute(self.registers, slice(None) if len(rows) == len(self.lanes) else rows)
        elif isinstance(op, Fence):
            self.note(Step(op, rows, rows))
        elif op.neutral_vote is not None:
            going = self._vote(op, rows)
        else:
            self.stops[rows] = op.pc
            going = self._test(op, rows) if isinstance(op, Test) else self._access(op, rows)
            self.stops[going] = SPINS
        add_lanes(self._active, op.pc + 1, going)

    def _vote(self, op: Op, rows: Array) -> Array:
        """Vote as if the row were alone. That is exact if any unfinished thread keeps all in the loop."""
        if self.stops_at_votes:
            self.stops[rows] = op.pc
            return rows[:0]
        votes = self.registers[op.writes[0]][rows] = self.registers[op.reads[0]][rows]
        self.voted[rows], self.abstained[rows] = True, (votes == op.neutral_vote) & (not self.unbounded_spins)
        return rows

    def _loop_back(self, header: int, rows: Array) -> Array:
        state = np.full(len(rows), _MIXER)
        for slot in members(self.region.flow.state_of(header) & self.region.written):
            state = mix(state, self.registers[slot][rows])
        state |= np.uint64(1)  # 0 stands for no iteration yet
        states = self._states.setdefault(header, np.zeros(len(self.lanes), np.uint64))
        steady = states[rows] == state
        states[rows] = state
        if steady.any():
            renewed = self.repeats(rows[steady])
            for seen in self._states.values():
                seen[renewed] = 0
            rows = np.union1d(rows[~steady], renewed)
        self._loops[rows] += 1
        hit_limit = self._loops[rows] > self.max_iterations
        self.stops[rows[hit_limit]] = header
        return rows[~hit_limit]

    def _locate(self, op: Access | Test, rows: Array) -> tuple[Array, Array]:
        """Rows with a bad address are left for the real instruction to report."""
        pointer, size = (op.barrier, MBARRIER_BYTES) if isinstance(op, Test) else (op.pointer, op.bytes)
        addresses = pointer.addresses(self.registers, rows)
        locations, valid = self.grid.spaces.try_locate(
            self.lanes[rows], pointer.space, addresses, size, pointer.base
        )
        valid &= addresses % size == 0
        if len(self.stop_before) and isinstance(op, Access):
            valid &= ~touches(op, locations, self.stop_before)
        return rows[valid], locations[valid]

    def _test(self, op: Test, rows: Array) -> Array:
        rows, locations = self._locate(op, rows)
        if not len(rows):
            return rows
        keys = -(locations << 1 | op.parities(self.registers, rows)) - 1
        lanes = self.lanes[rows]
        values, found = self.find(
            op, rows, keys, lambda: pack([op.is_done(self.grid, self.registers, rows, lanes, locations)])
        )
        self.registers[op.result][rows[found]] = values[found, 0]
        self.note(Step(op, rows[found], locations[found], keys[found], values[found]))
        return rows[found]

    def _access(self, op: Op, rows: Array) -> Array:
        assert isinstance(op, Load | Atomic | Store)
        rows, locations = self._locate(op, rows)
        for store in self._stores if op.is_read else ():  # a store is only noted, so no read could see it
            assert isinstance(store.op, Access)
            stored = np.full(len(self.lanes), -store.op.bytes)
            stored[store.rows] = store.locations
            apart = (locations + op.bytes <= stored[rows]) | (stored[rows] + store.op.bytes <= locations)
            rows, locations = rows[apart], locations[apart]
        if not len(rows):
            return rows
        if isinstance(op, Store):
            self._stores.append(
                Step(op, rows, locations, words=[self.registers[s][rows] for s in op.sources])
            )
            self.note(self._stores[-1])
            return rows
        reads = [self._read(op, rows, locations, element) for element in range(op.count)]
        going = np.logical_and.reduce([found for _, found in reads])
        words = [
            step.values[:, n].astype(f"u{op.word}") for step, _ in reads for n in range(op.size // op.word)
        ]
        if isinstance(op, Atomic):
            new = op.updated(words, op.given(self.registers, rows))
            is_idle = np.equal(words, new).all(axis=0)
            if self.passes_updates and (writes := going & ~is_idle).any():
                self._stores.append(Step(op, rows[writes], locations[writes], words=[w[writes] for w in new]))
                self.note(self._stores[-1])
            going &= is_idle | self.passes_updates
        for slot, word in zip(op.results, words, strict=True):
            self.registers[slot][rows[going]] = word[going]
        for step, _ in reads:
            self.note(only(step, going))
        return rows[going]

    def _read(self, op: Access, rows: Array, starts: Array, element: int) -> tuple[Step, Array]:
        locations = starts + element * op.size
        keys = keys_of(op, locations)
        values, found = self.find(op, rows, keys, lambda: scalar(op, op.fetch(self.grid, starts), element))
        return Step(op, rows, locations, keys, values), found
