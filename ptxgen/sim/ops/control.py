"""Branches, exits, traps and the clock."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim import events
from ptxgen.sim.operands.compute import Compute
from ptxgen.sim.ops.barriers import NamedBarriers
from ptxgen.sim.ops.cluster_barriers import ClusterBarriers
from ptxgen.sim.ops.setmaxnreg import RegisterPools
from ptxgen.sim.ops.warp import WarpSyncs, check_uniform
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.state.slots import Registers
from ptxgen.sim.stops import Undecided


class Clock(Compute):
    """Reads `%clock` or `%globaltimer`. Each thread's time moves a few ticks a read, so no time-out fires.

    In a delay loop, which does nothing but read the clock, it grows exponentially so that the loop ends soon.
    """

    _TICK = 8

    def __init__(self, time: int, tick: int, result: int, shift: int) -> None:
        super().__init__(self._advance, [time, tick], [time, tick, result])
        self.result, self.shift, self.in_delay_loop = result, shift, False

    def _advance(self, time: Array, tick: Array) -> tuple[Array, ...]:
        tick = tick + tick // 2 + self._TICK if self.in_delay_loop else np.full_like(tick, self._TICK)
        time = time + tick
        return time, tick, time >> self.shift


class Branch(Op):
    """`selector` picks one of `targets`. Those in `yields_to` start a spin loop: other threads run first."""

    spin_safe = thread_local = True

    def __init__(self, selector: int | None) -> None:
        self.selector = selector
        self.reads = () if selector is None else (selector,)
        self.targets: list[int] = []
        self.yields_to: set[int] = set()
        self.is_uniform = False  # `.uni`

    def successors(self) -> Sequence[int]:
        return list(dict.fromkeys(self.targets))

    def split(self, registers: Registers, lanes: Array) -> Iterator[tuple[int, Array]]:
        if self.selector is None:
            yield self.targets[0], lanes
            return
        choices = registers[self.selector][lanes]
        if choices.dtype != bool:
            if choices.max() >= len(self.targets):
                raise Undecided("the index of this branch is past its list of targets", self.place.span)
            yield from ((self.targets[choice], lanes[members]) for choice, members in groups(choices))
        elif (taken := int(np.count_nonzero(choices))) in (0, len(lanes)):
            yield self.targets[taken > 0], lanes
        else:
            yield self.targets[0], lanes[~choices]
            yield self.targets[1], lanes[choices]

    def run(self, grid: Grid, lanes: Array) -> bool:
        # Libraries end a wait with `bra.uni`. Its lanes get one answer, though here each gets its own.
        if self.is_uniform and self.selector is not None and not self.in_wait_loop:
            check_uniform(
                grid, self, lanes, self.selector, "leave out `.uni` where lanes can go different ways"
            )
        for target, members in self.split(grid.registers, lanes):
            if target in self.yields_to:
                if not self.in_wait_loop:
                    grid.at[members] = self.pc
                grid.spin(target, members)
            elif members is lanes and target == self.pc + 1:
                return True
            else:
                grid.resume(target, members)
        return False

    def awaited(self, grid: Grid, lanes: Array) -> str:
        return "in a loop whose condition never changes"


class _Marker(Op):
    """Launches run one after another here, so these only mark their place."""

    thread_local = True

    def run(self, grid: Grid, lanes: Array) -> bool:
        return True


class GridDependency(_Marker):
    """`griddepcontrol.wait`."""


class LaunchDependents(_Marker):
    """`griddepcontrol.launch_dependents`."""


class Final(Op):
    """An operation after which a thread does nothing more."""

    def successors(self) -> Sequence[int]:
        return ()


class Exit(Final):
    thread_local = True

    def run(self, grid: Grid, lanes: Array) -> bool:
        grid.machine.changes += 1
        grid.alive[lanes] = False
        leaving = np.bincount(lanes // grid.shape.stride, minlength=grid.shape.blocks)
        grid.living -= leaving
        # Nobody waits for a thread that has exited.
        grid.unit(WarpSyncs).settle()
        grid.unit(NamedBarriers).settle()
        grid.unit(ClusterBarriers).settle(self)
        finished = np.flatnonzero((grid.living == 0) & (leaving > 0))
        grid.unit(RegisterPools).check_finished(finished)
        for notice in grid.at_exit:
            notice(self, finished)
        grid.report(self, lanes, events.Exit(finished))
        return False


class Trap(Final):
    def run(self, grid: Grid, lanes: Array) -> bool:
        help = (
            "find the check that leads here; a grid barrier of cooperative groups needs a cooperative launch"
        )
        raise grid.fault("trap", "traps", self, lanes, help)


class Opaque(Op):
    """An instruction on registers that is not modelled. An observer can follow its results to their use."""

    thread_local = True

    def __init__(self, reason: str, sources: Sequence[int], results: Sequence[int]) -> None:
        self.reason, self.reads, self.writes = reason, tuple(sources), tuple(results)

    def run(self, grid: Grid, lanes: Array) -> bool:
        if not grid.machine.observe:
            raise Undecided(self.reason, self.place.span)
        grid.report(self, lanes, events.Undefined(self.writes, self.reason))
        return True


class Unmodelled(Final):
    def __init__(self, reason: str) -> None:
        self.reason = reason

    def run(self, grid: Grid, lanes: Array) -> bool:
        raise Undecided(self.reason, self.place.span)
