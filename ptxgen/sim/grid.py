"""The state of one running launch."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.sim.arrays import add_lanes, groups
from ptxgen.sim.memory import RANK_SHIFT
from ptxgen.sim.ops.barriers import ClusterBarriers, NamedBarriers
from ptxgen.sim.ops.mbarrier import MBarrier
from ptxgen.sim.ops.pool import RegisterPools
from ptxgen.sim.ops.warp import Meetings
from ptxgen.sim.program import Op, Slot
from ptxgen.sim.shape import GEOMETRY
from ptxgen.sim.spaces import Spaces
from ptxgen.sim.stops import Fault

if TYPE_CHECKING:
    from ptxgen.sim.loader import Loaded
    from ptxgen.sim.machine import Machine


class RegisterFile(dict[int, Array]):
    """A slot is filled when it is first used."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid

    def __missing__(self, number: int) -> Array:
        slot, size = self.grid.program.slots[number], self.grid.size
        if slot.kind == "register":
            values = np.zeros(size, slot.dtype)
        else:
            values = np.broadcast_to(np.asarray(self.grid.initial(slot)).astype(slot.dtype), size)
        self[number] = values
        return values


class Grid:
    """A lane is in `ready`, in `spinning`, blocked at the operation that `at` names, or no longer `alive`.

    Across the launches that run side by side, a lane is known as the *thread* `first + lane`.
    """

    def __init__(self, machine: Machine, loaded: Loaded, first: int, title: str) -> None:
        self.machine, self.memory, self.observer = machine, machine.memory, machine.observer
        self.loaded, self.first, self.title = loaded, first, title
        self.launch, self.program, self.shape = loaded.launch, loaded.program, loaded.shape
        self.code = list(self.program.code)
        self.size = self.shape.blocks * self.shape.stride
        self.registers = RegisterFile(self)
        self.alive = self.shape.thread(np.arange(self.size)) < self.shape.threads
        self.living = np.full(self.shape.blocks, self.shape.threads)
        self.ready = {0: np.flatnonzero(self.alive)}
        self.spinning: dict[int, Array] = {}
        self.at = np.zeros(self.size, np.int64)
        self.spaces = Spaces(self)
        self.meetings = Meetings(self)
        self.barriers = NamedBarriers(self)
        self.cluster_barriers = ClusterBarriers(self)
        self.pools = RegisterPools(self)
        self.mbarriers: dict[int, MBarrier] = {}

    def initial(self, slot: Slot) -> Array | int:
        lanes = np.arange(self.size)
        match slot.kind, slot.key:
            case "global", str(name):
                return self.loaded.addresses[name]
            case "special", str(name):
                return GEOMETRY[name](self.shape, lanes) if name in GEOMETRY else self.loaded.specials[name]
            case "shared", int(offset):
                start = self.program.dynamic_shared if offset < 0 else offset
                return self.shape.rank(lanes) << RANK_SHIFT | start
            case "parameter", int(offset):
                return self.loaded.arguments[offset : offset + slot.dtype.itemsize].view(slot.dtype)
        return int(slot.key)

    def resume(self, pc: int, lanes: Array) -> None:
        add_lanes(self.ready, pc, lanes)

    def spin(self, pc: int, lanes: Array) -> None:
        """The lanes go on from `pc` once the others have had their turn."""
        add_lanes(self.spinning, pc, lanes)

    def unblock(self, lanes: Array) -> None:
        for pc, members in groups(self.at[lanes]):
            self.resume(pc + 1, lanes[members])

    def exit(self, op: Op, lanes: Array) -> None:
        self.machine.changes += 1
        self.alive[lanes] = False
        leaving = np.bincount(lanes // self.shape.stride, minlength=self.shape.blocks)
        self.living -= leaving
        self.meetings.settle()
        self.barriers.settle()
        self.cluster_barriers.settle()
        finished = np.flatnonzero((self.living == 0) & (leaving > 0))
        self.pools.check_finished(finished)
        if self.observer:
            self.observer.exited(self, op, lanes, finished)

    def name(self, lanes: Array) -> str:
        return self.shape.name(lanes) + self.title

    def fault(
        self, rule: str, deed: str, op: Op, lanes: Array, help: str, story: Iterable[Note] = ()
    ) -> Fault:
        """`deed` says what the first of the lanes does."""
        threads = (self.first + lanes[:1]).tolist()
        return Fault(rule, f"{self.name(lanes[:1])} {deed}", op.place, help, story, threads)
