"""Holds threads back at contested memory, and lets them through one at a time in a chosen order."""

from __future__ import annotations

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.arrays import add_lanes, run_starts
from ptxgen.sim.grid import Grid
from ptxgen.sim.ops.access import Access, Fence, Load
from ptxgen.sim.program import Op
from ptxgen.sim.shape import WARP
from ptxgen.verify.choices import Choices, Move
from ptxgen.verify.polls import Polls, episode_of
from ptxgen.verify.regions import regions_of
from ptxgen.verify.rehearsal import SPINS, touches

_NOWHERE = np.zeros(0, np.int64)


class Gate:
    """Accesses to contested scalars are exact: a read sees one chosen write, and learns just what that gives."""

    def __init__(self, polls: Polls, choices: Choices) -> None:
        self.polls, self.choices = polls, choices
        self._held: dict[Grid, dict[int, Array]] = {}

    def hold(self, grid: Grid, op: Access, lanes: Array) -> Array:
        """Gives the lanes that may go on."""
        held = touches(op, op.locate(grid, lanes), self.polls.contested)
        add_lanes(self._held.setdefault(grid, {}), op.pc, lanes[held])
        grid.at[lanes[held]] = op.pc
        free: Array = lanes[~held]
        return free

    def hold_fence(self, op: Fence, grid: Grid, lanes: Array) -> bool:
        """Makes the order of a `fence.sc` a choice too."""
        add_lanes(self._held.setdefault(grid, {}), op.pc, lanes)
        return False

    def release_one(self) -> bool:
        """False if no thread is held, apart from those that would only spin."""
        waiting = {
            move: (grid, grid.program.code[pc])
            for grid, held in self._held.items()
            for pc, lanes in held.items()
            for move in self._moves(grid, grid.program.code[pc], lanes)
        }
        if not waiting:
            return False
        move = self.choices.move(sorted(waiting, key=lambda move: move.thread))
        (grid, op), held = waiting[move], self._held[waiting[move][0]]
        lanes, lane = held.pop(op.pc), move.thread - grid.first
        going = lanes // WARP == lane // WARP if isinstance(op, Fence) else lanes == lane
        add_lanes(held, op.pc, lanes[~going])
        if isinstance(op, Load):
            self._load(grid, op, lanes[going])
        else:
            op.run(grid, lanes[going])
        grid.machine.changes += 1
        grid.resume(op.pc + 1, lanes[going])
        return True

    def _moves(self, grid: Grid, op: Op, lanes: Array) -> list[Move]:
        if not isinstance(op, Access):
            return [
                Move(grid.first + lane, -1, 1, True) for lane in lanes[run_starts(lanes // WARP)].tolist()
            ]
        if region := regions_of(grid.loaded.flow).at(op):
            lanes = lanes[self.polls.rehearse(grid, region, lanes, _NOWHERE).stops != SPINS]
        starts = op.locate(grid, lanes).tolist() if len(lanes) else []
        return [
            Move(grid.first + lane, at, op.bytes, op.is_write)
            for lane, at in zip(lanes.tolist(), starts, strict=True)
        ]

    def _load(self, grid: Grid, op: Load, lane: Array) -> None:
        """A poll is spared the values that would only send it round again."""
        acceptable = []
        if region := regions_of(grid.loaded.flow).at(op):
            rehearsal = self.polls.rehearse(grid, region, lane, _NOWHERE)
            acceptable = self.polls.acceptable(episode_of(rehearsal, np.ones(1, bool)))

        def choose(element: int, writes: Array) -> int:
            options = writes[np.isin(writes, acceptable[element][1])] if acceptable else writes
            return int(options[::-1][self.choices.choose(len(options))])

        self.polls.read(grid, op, lane, choose)
