"""The launches of one kernel that run side by side, as on several ranks, taken as one grid.

Its lanes are the machine's threads, and its blocks are numbered through all the launches.
"""

from collections.abc import Sequence

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Grid, Loaded, Machine, Op, Shape


def can_join(launches: Sequence[Loaded]) -> bool:
    """They may differ in their arguments, devices and numbers of blocks."""
    return len({(one.program, one.shape.threads, one.shape.cluster_size) for one in launches}) == 1


class JointSpaces:
    """`starts` says where the shared memory of each block begins."""

    def __init__(self, grids: list[Grid]) -> None:
        self._parts = [(grid.first // grid.shape.stride, grid.spaces) for grid in grids]
        self.starts = np.concatenate(
            [s.shared.location + np.arange(s.shape.blocks) * s.shared_stride for _, s in self._parts]
        )

    def owners(self, locations: Array) -> Array:
        """The block in whose shared memory each location lies, or -1."""
        owners = self._parts[0][1].owners(locations)
        for first, spaces in self._parts[1:]:
            owners = np.where((own := spaces.owners(locations)) >= 0, first + own, owners)
        return owners

    def is_local(self, locations: Array) -> Array:
        return np.asarray(np.logical_or.reduce([spaces.is_local(locations) for _, spaces in self._parts]))

    def describe(self, location: int) -> str:
        at = np.array(location)
        holders = (spaces for _, spaces in self._parts if spaces.owners(at) >= 0 or spaces.is_local(at))
        return next(holders, self._parts[0][1]).describe(location)


class JointGrid:
    """`launches` and `devices` have a number for each block."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.memory, self._grids = machine, machine.memory, machine.grids
        first, blocks = self._grids[0], [grid.shape.blocks for grid in self._grids]
        self.program, self.spaces = first.program, JointSpaces(self._grids)
        self.shape = Shape((sum(blocks), 1, 1), first.shape.block, (first.shape.cluster_size, 1, 1))
        self.size, self.launches = self.shape.lanes, np.arange(len(blocks)).repeat(blocks)
        self.devices = np.repeat([grid.launch.device for grid in self._grids], blocks)

    def part(self, lanes: Array) -> tuple[Grid, Array]:
        """The launch of lanes that run together, and their numbers in it."""
        grid = self.machine.grid_of(int(lanes[0]))
        return grid, lanes - grid.first

    def values(self, slot: int, lanes: Array) -> Array:
        values = np.zeros(len(lanes), self.program.slots[slot].dtype)
        for grid, at in self._by_launch(lanes):
            values[at] = grid.registers[slot][lanes[at] - grid.first]
        return values

    def locate(self, op: Op, lanes: Array, space: str, addresses: Array, size: int, base: int) -> Array:
        """As `Grid.locate`."""
        locations = np.zeros(len(lanes), np.int64)
        for grid, at in self._by_launch(lanes):
            locations[at] = grid.locate(op, lanes[at] - grid.first, space, addresses[at], size, size, base)
        return locations

    def _by_launch(self, lanes: Array) -> Sequence[tuple[Grid, Array | slice]]:
        if len(self._grids) == 1:
            return [(self._grids[0], slice(None))]
        return [(self._grids[n], at) for n, at in groups(self.launches[lanes // self.shape.stride])]
