"""A running launch. A `Grid` executes a `Program` of `Op`s, each of which acts on the grid."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np

from ptxgen.arrays import add_lanes, groups
from ptxgen.backend import Array, Launch
from ptxgen.diagnostics import Note
from ptxgen.sim.events import Event, MBarrier, Proxy, Scope
from ptxgen.sim.state.memory import Memory
from ptxgen.sim.state.shape import Shape
from ptxgen.sim.state.slots import RegisterFile, Slot, Symbol
from ptxgen.sim.state.spaces import RESERVED, Spaces
from ptxgen.sim.stops import Fault, Place

Unit = TypeVar("Unit")
_DYNAMIC_SHARED = Symbol("dynamic shared memory", "shared", 0)


class Op:
    """An instruction, or a piece of one. `controls` are the slots that say where or how it acts."""

    # Whether a loop may hold it and still count as a spin loop, which only waits.
    spin_safe: ClassVar[bool] = False
    # Whether it touches only its own thread's registers.
    thread_local: ClassVar[bool] = False

    pc: int
    place: Place
    text: str
    reads: tuple[int, ...] = ()
    writes: tuple[int, ...] = ()
    controls: tuple[int, ...] = ()
    scope, proxy = Scope.WEAK, Proxy.GENERIC
    acquires = releases = in_wait_loop = False
    # For a vote, the predicate that leaves the outcome to the others: True for `all`, False for `any`.
    # Its first read is then the predicate, and its first write the outcome.
    neutral_vote: bool | None = None

    @property
    def polls(self) -> bool:
        """Whether another thread can change its result without a race."""
        return False

    def successors(self) -> Sequence[int]:
        return (self.pc + 1,)

    def run(self, grid: Grid, lanes: Array) -> bool:
        """True if all the lanes go on to the next operation. Otherwise it has told the grid where they go."""
        raise NotImplementedError

    def awaited(self, grid: Grid, lanes: Array) -> str:
        """What lanes that are stuck here wait for."""
        return f"at `{self.text}`"


@dataclass(eq=False)
class Program:
    """A kernel as a flat list of operations.

    `address_sources` has, by the slot of an address, the offsets of the shared variables that it can be in.
    `address_holders` are all the slots that can be computed from such a variable's address.
    """

    name: str
    code: list[Op] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    parameters: list[Symbol] = field(default_factory=list)
    shared: list[Symbol] = field(default_factory=list)
    local: list[Symbol] = field(default_factory=list)
    lifetimes: list[tuple[range, Symbol]] = field(default_factory=list)  # a call's code, for each local
    globals: dict[str, Symbol] = field(default_factory=dict)
    functions: list[str] = field(default_factory=list)
    directives: dict[str, tuple[int, ...]] = field(default_factory=dict)
    dynamic_shared: Symbol = _DYNAMIC_SHARED
    address_sources: dict[int, frozenset[int]] = field(default_factory=dict)
    address_holders: set[int] = field(default_factory=set)
    local_bytes: int = 0
    has_tensor_memory: bool = False
    has_reserved_shared: bool = False
    units: set[Callable[[Grid], object]] = field(default_factory=set)  # those that must exist from the start


class Placement(NamedTuple):
    """Choices that PTX leaves to the hardware."""

    leader: int = 0  # `elect.sync` picks the first lane from here on, or else the last one
    active_groups: int = 1  # `activemask` sees the lanes on its path that are equal modulo this
    whole_at: int | None = None  # but every other one in the code, from this one on, sees them all
    error: int = 0  # of approximate instructions, in units of the last place
    multiprocessor: Literal["first", "last"] | None = None  # the SM that all blocks share, if they do
    chains: tuple[
        tuple[int, ...], ...
    ] = ()  # the first cluster of each runs, and `try_cancel` gives it the rest


class MachineState:
    """What the grids that run side by side share. Across them, a lane is the *thread* `grid.first + lane`."""

    def __init__(self, memory: Memory, observe: Callable[[Grid, Op, Array, Event], None] | None) -> None:
        self.memory, self.observe = memory, observe
        self.grids: list[Grid] = []
        self.output: list[str] = []
        self.strict = False  # whether `assume` refuses
        self.assumptions: dict[str, None] = {}  # a strict verdict that still rests on any is `unknown`
        self.remarks: dict[str, None] = {}  # listed with the assumptions, though nothing rests on them
        self.placement = Placement()
        self.choosers: set[str] = set()  # the instructions that have followed `placement`
        self.steps = 0
        self.changes = 0  # counts whatever a spinning thread could be waiting for

    def assume(self, fact: str) -> bool:
        """Whether a fact about the hardware may excuse what would be a fault. If so, the verdict lists it."""
        if not self.strict:
            self.assumptions[fact] = None
        return not self.strict

    def grid_of(self, thread: int) -> Grid:
        return next(grid for grid in reversed(self.grids) if grid.first <= thread)

    def name(self, thread: int) -> str:
        grid = self.grid_of(thread)
        return grid.name(np.array([thread - grid.first]))


class Grid:
    """A lane is in `ready`, in `spinning`, blocked at the operation that `at` names, or no longer `alive`."""

    def __init__(
        self,
        machine: MachineState,
        launch: Launch,
        program: Program,
        shape: Shape,
        initial: Callable[[Slot], Array | int],
        title: str,
    ) -> None:
        self.machine, self.memory, self.title = machine, machine.memory, title
        self.launch, self.program, self.shape = launch, program, shape
        self.size: int = shape.lanes
        self.first = sum(grid.size for grid in machine.grids)
        self.code = list(program.code)
        self.registers = RegisterFile(program.slots, self.size, initial)
        self.alive = shape.thread(np.arange(self.size)) < shape.threads
        self.living = np.full(shape.blocks, shape.threads)
        self.ready = {0: np.flatnonzero(self.alive)}
        self.spinning: dict[int, Array] = {}
        self.at = np.zeros(self.size, np.int64)
        dynamic = replace(program.dynamic_shared, size=launch.shared_bytes)
        shared = [RESERVED] * program.has_reserved_shared + [*program.shared, dynamic]
        self.spaces = Spaces(
            self.memory, shape, shared, program.local, program.has_tensor_memory, program.address_sources
        )
        self.mbarriers: dict[int, MBarrier] = {}
        self.at_exit: list[Callable[[Op, Array], None]] = []  # each is told of the blocks that have finished
        self._units: dict[object, Any] = {}
        for kind in program.units:
            self.unit(kind)

    def unit(self, kind: Callable[[Grid], Unit]) -> Unit:
        """The state that some instructions keep for themselves, such as `grid.unit(NamedBarriers)`."""
        if kind not in self._units:
            self._units[kind] = kind(self)
        unit: Unit = self._units[kind]
        return unit

    def report(self, op: Op, lanes: Array, event: Event) -> None:
        if self.machine.observe:
            self.machine.observe(self, op, lanes, event)

    def resume(self, pc: int, lanes: Array) -> None:
        add_lanes(self.ready, pc, lanes)

    def spin(self, pc: int, lanes: Array) -> None:
        """The lanes go on from `pc` once the others have had their turn."""
        add_lanes(self.spinning, pc, lanes)

    def unblock(self, lanes: Array) -> None:
        for pc, members in groups(self.at[lanes]):
            self.resume(pc + 1, lanes[members])

    def locate(
        self,
        op: Op,
        lanes: Array,
        space: str,
        addresses: Array,
        size: int | Array,
        align: int,
        base: int = -1,
    ) -> Array:
        """The locations of the addresses. Raises `Fault` if `size` bytes there are out of bounds.

        `base` is the slot that they were computed from.
        """
        locations, valid = self.spaces.try_locate(lanes, space, addresses, size, base)
        if np.count_nonzero(valid) < len(valid):
            at = int(valid.argmin())
            where, help = self.spaces.explain(int(lanes[at]), space, int(addresses[at]), base)
            action = f"accesses {np.broadcast_to(size, lanes.shape)[at]} bytes {where}"
            raise self.fault("out-of-bounds", action, op, lanes[at:], help)
        if np.count_nonzero(excess := addresses & align - 1):
            at = int(excess.argmax())
            where = self.spaces.describe(int(locations[at]))
            action = f"uses `{op.text}` at {where}, which is not a multiple of {align} bytes"
            help = f"align the variable or the offset to {align} bytes, or use a narrower access"
            raise self.fault("misaligned-access", action, op, lanes[at:], help)
        return locations

    def name(self, lanes: Array) -> str:
        return self.shape.name(lanes) + self.title

    def fault(
        self, rule: str, action: str, op: Op, lanes: Array, help: str, notes: Iterable[Note] = ()
    ) -> Fault:
        """`action` says what the first of the lanes does."""
        threads = (self.first + lanes[:1]).tolist()
        return Fault(rule, f"{self.name(lanes[:1])} {action}", op.place, help, notes, threads)
