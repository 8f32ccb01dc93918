"""What all trackers of values have in common, and how they are attached to a run."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from ptxgen.analysis import graph
from ptxgen.analysis.registers import spread
from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import (
    Aligned,
    Barrier,
    Branch,
    Exchange,
    Exit,
    Flow,
    Grid,
    Load,
    Machine,
    Op,
    Store,
    carriers,
    flow_of,
    shuffle_sources,
)
from ptxgen.sizes import WARP
from ptxgen.verify.values.library import is_library_code, table_loads


class Transfer(NamedTuple):
    """An access to `length` bytes at each lane's location. It has not changed memory or registers yet."""

    grid: Grid
    op: Op
    lanes: Array
    locations: Array
    length: int
    reads: bool
    writes: bool

    @property
    def bytes(self) -> Array:
        """The location of each byte, with a row for each lane."""
        every: Array = self.locations[:, None] + np.arange(self.length)
        return every

    def rows(self, lanes: Array, locations: Array) -> Array:
        """Those that hold these lanes' accesses to these locations. A lane may have several."""
        keys = self.lanes << 32 | self.locations
        order = np.argsort(keys, kind="stable")
        rows: Array = order[np.searchsorted(keys, lanes << 32 | locations, "right", sorter=order) - 1]
        return rows

    def words(self, slots: Sequence[int], word: int) -> Iterator[tuple[int, slice]]:
        """The slots that a load fills, each with its columns. A strong load comes element by element."""
        first = int(self.locations[0]) % (len(slots) * word) // word
        for number in range(self.length // word):
            yield slots[first + number], slice(number * word, (number + 1) * word)


class Meeting:
    """Teams that exchange values. Their lanes may be at different `copies` of the instruction."""

    def __init__(self, grid: Grid, op: Exchange, lanes: Array, teams: list[Array]) -> None:
        self.grid, self.op, self.lanes = grid, op, lanes
        self.copies = [(cast(Exchange, grid.program.code[pc]), at) for pc, at in groups(grid.at[lanes])]
        self.teams = [np.searchsorted(lanes, team) for team in teams]

    def partners(self) -> Array:
        """The position of the lane that each one reads in a shuffle, or its own if that lane is not there."""
        lanes, operands = self.lanes, np.zeros((2, len(self.lanes)), np.uint32)
        for op, at in self.copies:
            operands[:, at] = [self.grid.registers[slot][lanes[at]] for slot in op.sources[1:3]]
        asked = lanes - lanes % WARP + shuffle_sources(self.op.shuffle or "", lanes % WARP, *operands)[0]
        found = np.searchsorted(lanes, asked).clip(max=len(lanes) - 1)
        return np.where(lanes[found] == asked, found, np.arange(len(lanes)))


class Tracker:
    def step(self, grid: Grid, op: Op, lanes: Array) -> None:
        """The lanes are about to run the operation. They may come again, if it holds them back."""

    def exchange(self, meeting: Meeting) -> None: ...

    def access(self, transfer: Transfer, *, in_poll: bool) -> None: ...

    def poll(self, grid: Grid, lanes: Array, reads: list[int], writes: list[int]) -> None:
        """The lanes have run a poll as one step, which may have read and written these slots."""


class Trackers:
    """The trackers that have started. Until one has, the run's code is left as it is and costs no more."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.started, self.in_poll = machine, list[Tracker](), False

    def start(self, tracker: Tracker) -> None:
        for grid in () if self.started else self.machine.grids:
            grid.code[:] = (
                _Tracked(*ops, self.started) for ops in zip(grid.program.code, grid.code, strict=True)
            )
        if tracker not in self.started:
            self.started.append(tracker)

    def exchange(self, grid: Grid, op: Op, lanes: Array, teams: list[Array]) -> None:
        if self.started and isinstance(op, Exchange):
            meeting = Meeting(grid, op, lanes, teams)
            for tracker in self.started:
                tracker.exchange(meeting)

    def access(self, transfer: Transfer) -> None:
        for tracker in self.started:
            tracker.access(transfer, in_poll=self.in_poll)

    def polled(
        self, grid: Grid, lanes: Array, stuck: Array, start: int, slots: Sequence[int], written: int
    ) -> None:
        """A poll is replayed apart from the run, so trackers see only its accesses and then its slots.

        The `stuck` lanes could not be replayed, and go through its instructions as usual.
        """
        self.in_poll = False
        for tracker in self.started:
            reads = list(members(bits(slots) & flow_of(grid.program).live[start]))
            tracker.poll(grid, np.setdiff1d(lanes, stuck), reads, list(members(written)))


class _Tracked(Op):
    def __init__(self, op: Op, runner: Op, trackers: list[Tracker]) -> None:
        self.pc, self.place, self.text = op.pc, op.place, op.text
        self.op, self.runner, self.trackers = op, runner, trackers

    def run(self, grid: Grid, lanes: Array) -> bool:
        for tracker in self.trackers:
            tracker.step(grid, self.op, lanes)
        return self.runner.run(grid, lanes)


def before(grid: Grid, pc: int, watch: Callable[[Array], None]) -> None:
    """Show `watch` the lanes that are about to run one operation. The replay of a poll bypasses it."""
    grid.code[pc] = _Watched(grid.code[pc], watch)


class _Watched(Op):
    def __init__(self, then: Op, watch: Callable[[Array], None]) -> None:
        self.pc, self.place, self.text, self.then, self.watch = then.pc, then.place, then.text, then, watch

    def run(self, grid: Grid, lanes: Array) -> bool:
        self.watch(lanes)
        return self.then.run(grid, lanes)


class Arms(NamedTuple):
    """The code that a branch controls, up to `end`. It sets the slots `written`, which are live there.

    If it `only_computes`, and is sure to end, then those slots are all that the branch decides.
    """

    ops: list[Op]
    end: int
    written: list[int]
    only_computes: bool


@functools.lru_cache(maxsize=4096)
def arms_of(flow: Flow, branch: int) -> Arms:
    end = flow.reconvergence[branch]
    ops = [flow.code[pc] for pc in graph.reachable(flow.successors, [branch], end.__ne__) if pc != end]
    only_computes = is_library_code(flow, ops) or all(
        op.thread_local and not isinstance(op, Exit) and min(op.successors()) > op.pc for op in ops
    )
    written = bits(slot for op in ops for slot in op.writes) & flow.live[end]
    return Arms(ops, end, list(members(written)), only_computes)


@functools.lru_cache(maxsize=16)
def library_accesses(flow: Flow) -> frozenset[Op]:
    """The loads and stores of mathematical functions, which are in bounds for any argument."""
    if not (tables := table_loads(flow)):
        return tables
    arms = (arms_of(flow, op.pc) for op in flow.code if isinstance(op, Branch) and op.reads)
    return tables.union(op for one in arms if one.only_computes for op in one.ops if not op.thread_local)


@functools.lru_cache(maxsize=16)
def pointer_roots(flow: Flow) -> list[set[int]]:
    """For each slot, the parameters and the global and shared variables that it may point into."""
    roots, targets = [set[int]() for _ in flow.slots], carriers(flow.code, flow.slots)
    for root, slot in enumerate(flow.slots):
        if slot.kind in ("parameter", "global", "shared") and slot.dtype.itemsize == 8:
            for holder in graph.reachable(targets, [root]):
                roots[holder].add(root)
    return roots


@functools.lru_cache(maxsize=16)
def data_slots(flow: Flow) -> int:
    """The slots that may hold loaded data. Those may be equal, or zero, only because the buffers are."""
    return computed_from(flow, bits(_loaded(flow)))


@functools.lru_cache(maxsize=16)
def data_values(flow: Flow) -> frozenset[int]:
    """Those of them that hold the data itself, and not just the outcome of a comparison with it."""
    return frozenset(graph.reachable(carriers(flow.code, flow.slots), _loaded(flow)))


def _loaded(flow: Flow) -> list[int]:
    loads = (op for op in flow.code if isinstance(op, Load | Aligned) and not op.in_wait_loop)
    return [slot for op in loads for slot in op.writes]


@functools.lru_cache(maxsize=1024)
def computed_from(flow: Flow, slots: int) -> int:
    """These slots, and those that may get a value from them through registers."""
    carriers = (op.pc for op in flow.code if op.thread_local or isinstance(op, Exchange | Barrier))
    return spread(slots, [(flow.reads[pc], flow.writes[pc]) for pc in carriers])


def stored_bytes(grid: Grid, op: Store, lanes: Array) -> Array:
    return np.hstack([as_bytes(grid.registers[slot][lanes]) for slot in op.sources])


def as_bytes(values: Array) -> Array:
    """A row of bytes for each value."""
    return (
        np.ascontiguousarray(values).view(np.uint8).reshape(len(values), values[:1].nbytes or values.itemsize)
    )
