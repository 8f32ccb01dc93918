"""Polls that a vote keeps in their loop until they pass, as in CUTLASS's semaphore.

A thread whose poll fails is treated as waiting alone. In truth it sends its whole team round the loop again.
So the others must not be changed by that: they may only read their own words again, or an abort flag.
Where any one thread's value ends the loop, no second thread may ever decide a vote.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ptxgen.arrays import add_lanes, groups
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import Fence, Grid, Load, Op, Undecided
from ptxgen.verify.report.findings import Dependences, ScheduleDependence
from ptxgen.verify.spin.expiry import hidden_slots
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.regions import Region
from ptxgen.verify.spin.replay import SPINS, Replay, Scratch
from ptxgen.verify.spin.steps import Step, location_of

_GOES_ROUND = "while this poll fails, a vote sends other threads round its loop too, and that changes them"


def check_one_decides(grid: Grid, team: Array) -> None:
    """The team has met at a barrier or a warp's instruction, which may be a vote."""
    deciders = 0
    for pc, at in groups(grid.at[team]):
        if (op := grid.program.code[pc]).neutral_vote is not None:
            deciders += int((grid.registers[op.reads[0]][team[at]] != op.neutral_vote).sum())
            if deciders > 1:
                raise Undecided("several threads decide this vote", op.place.span)


class Votes:
    """Holds each thread's last poll until its vote. `read_aside` makes a read of a failed iteration."""

    def __init__(self, dependences: Dependences, read_aside: Callable[[Grid, Array, Step], None]) -> None:
        self._dependences, self._read_aside = dependences, read_aside
        self.polled: dict[int, tuple[Iteration, int, bool]] = {}  # with its row, and whether it can fail

    def add(self, iteration: Iteration, can_fail: Array) -> None:
        for row, lane in enumerate(iteration.lanes.tolist()):
            self.polled[iteration.grid.first + lane] = iteration, row, can_fail[row]

    def meet(self, grid: Grid, teams: list[Array]) -> None:
        """The teams are complete, and have yet to get their results."""
        due: dict[tuple[Region, int], list[tuple[Array, Array, Iteration, int]]] = {}
        words: dict[int, Array] = {}
        for team in teams:
            polls = {
                lane: poll for lane in team.tolist() if (poll := self.polled.pop(grid.first + lane, None))
            }
            words |= {lane: iteration.keys[row] for lane, (iteration, row, _) in polls.items()}
            for lane, (iteration, _, _) in [item for item in polls.items() if item[1][2]][:1]:
                vote = grid.program.code[grid.at[lane]]
                assert iteration.region
                if vote.neutral_vote is not None and vote.pc in iteration.region.pcs:
                    outcome = grid.registers[vote.reads[0]][lane].repeat(len(team))
                    due.setdefault((iteration.region, vote.pc), []).append((team, outcome, iteration, lane))
        for (region, pc), parts in due.items():
            lanes, outcomes = (np.concatenate([part[n] for part in parts]) for n in range(2))
            iteration, lane = parts[0][2:]
            found = ScheduleDependence(iteration.columns[0].op, _GOES_ROUND, early=(grid.first + lane,))
            found.locations = {*location_of(iteration.keys[iteration.keys > 0]).tolist()}
            if not region.pcs.issuperset(grid.at[lanes].tolist()):
                self._dependences.add(found)
                continue
            replay = _GoingRound(grid, replace(region, start=pc), lanes, outcomes, words)
            if (changed := replay.changed()) is None:
                self._dependences.add(found)
            elif changed:
                message = "how often this vote fails depends on the schedule"
                self._dependences.add(replace(found, message=message, flow=region.flow, registers=changed))
            for step in replay.side_steps:
                self._read_aside(grid, replay.lanes[step.rows], step)


class _GoingRound(Replay):
    """Each lane has two rows. In the first its vote passes. In the second it fails until nothing changes."""

    def __init__(
        self, grid: Grid, region: Region, lanes: Array, outcomes: Array, words: dict[int, Array]
    ) -> None:
        lanes = np.tile(lanes, 2)
        super().__init__(grid, region, lanes, Scratch(lambda slot: grid.registers[slot][lanes]))
        self._active = dict(groups(grid.at[lanes]))
        self._outcomes, self._words = np.tile(outcomes, 2), words
        self._fails, self._has_passed = np.arange(len(lanes)) >= len(outcomes), np.zeros(len(lanes), bool)
        self.side_steps: list[Step] = []
        self._sides: set[tuple[Op, int, int]] = set()

    def changed(self) -> dict[int, int] | None:
        """The registers that going round changes, or None if it does more."""
        self.run()
        flow, half, changed = self.region.flow, len(self.lanes) // 2, dict[int, int]()
        if (
            (self.stops[:half] != self.stops[half:]).any()
            or (self.stops == SPINS).any()
            or not self._has_passed.all()
        ):
            return None
        for pc, rows in groups(self.stops[:half]):
            for slot in members(flow.needed[pc] & self.region.written & ~hidden_slots(flow)):
                if (self.registers[slot][rows] != self.registers[slot][rows + half]).any():
                    changed[pc] = changed.get(pc, 0) | 1 << slot
        return changed

    def find(self, op: Op, rows: Array, keys: Array, held: Callable[[], Array]) -> tuple[Array, Array]:
        pairs = list(zip(self.lanes[rows].tolist(), keys.tolist(), strict=True))
        found, values = (
            np.array([op.polls and key in self._words.get(n, ()) for n, key in pairs], bool),
            held(),
        )
        if isinstance(op, Load) and op.count == 1:
            if at := [n for n in np.flatnonzero(~found).tolist() if (op, *pairs[n]) not in self._sides]:
                self._sides.update((op, *pairs[n]) for n in at)
                self.side_steps.append(Step(op, rows[at], location_of(keys[at]), keys[at], values[at]))
            found[:] = True
        return values, found

    def repeats(self, rows: Array) -> Array:
        rows = rows[self._fails[rows]]
        self._fails[rows] = False
        return rows

    def _step(self, op: Op, rows: Array) -> None:
        if not op.thread_local:
            is_silent = op.polls or isinstance(op, Load | Fence)
            ends = self._has_passed[rows] | (not is_silent and op.neutral_vote is None)
            self.stops[rows[ends]], rows = np.where(self._has_passed[rows[ends]], op.pc, SPINS), rows[~ends]
        if op.neutral_vote is not None:
            self.registers[op.writes[0]][rows] = self._outcomes[rows] != self._fails[rows]
            self._has_passed[rows] = ~self._fails[rows]
            add_lanes(self._active, op.pc + 1, rows)
        elif len(rows):
            super()._step(op, rows)
