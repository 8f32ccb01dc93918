"""Stops threads before they access contended memory, and lets them go on one at a time in a chosen order."""

from collections import Counter, defaultdict

import numpy as np

from ptxgen.arrays import add_lanes, run_starts
from ptxgen.backend import Array
from ptxgen.sim.api import Access, Barrier, Collective, Fence, Flow, Grid, Load, Op, flow_of
from ptxgen.sizes import WARP
from ptxgen.verify.explore.sleep_sets import Choices, Move
from ptxgen.verify.spin.early_work import works_before_waiting
from ptxgen.verify.spin.polls import Polls
from ptxgen.verify.spin.regions import Region, regions_of
from ptxgen.verify.spin.remembering import remembers
from ptxgen.verify.spin.replay import NOWHERE, SPINS
from ptxgen.verify.spin.separate_words import tests_words_separately
from ptxgen.verify.spin.steps import touches


class Scheduler:
    """Contended accesses are exact: a read sees one chosen write, and acquires just what that releases."""

    def __init__(self, polls: Polls, choices: Choices) -> None:
        self.polls, self.choices = polls, choices
        self._held: dict[Grid, dict[int, Array]] = {}
        self._turns: Counter[int] = Counter()
        # For each thread, its states at the loads of a wait loop since it last left one. With each, the
        # machine's changes at that time, if it has seen only the newest writes since.
        self._loads: dict[int, dict[bytes, int | None]] = defaultdict(dict)
        self._last_seen: dict[tuple[int, Op], object] = {}

    def hold(self, grid: Grid, op: Access, lanes: Array) -> Array:
        """Gives the lanes that may go on."""
        held = touches(op, op.locate(grid, lanes), self.polls.contended)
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
        move = self.choices.move(sorted(waiting, key=lambda move: (self._turns[move.thread], move.thread)))
        self._turns[move.thread] += 1
        (grid, op), held = waiting[move], self._held[waiting[move][0]]
        lanes, lane = held.pop(op.pc), move.thread - grid.first
        going = lanes // WARP == lane // WARP if isinstance(op, Fence) else lanes == lane
        add_lanes(held, op.pc, lanes[~going])
        if not (isinstance(op, Load) and op.in_wait_loop):
            self._loads.pop(move.thread, None)
        if isinstance(op, Load):
            self._load(grid, op, lanes[going])
        else:
            op.run(grid, lanes[going])
        grid.resume(op.pc + 1, lanes[going])
        return True

    def _moves(self, grid: Grid, op: Op, lanes: Array) -> list[Move]:
        if not isinstance(op, Access):
            return [
                Move(grid.first + lane, -1, 1, True) for lane in lanes[run_starts(lanes // WARP)].tolist()
            ]
        # A failed first try can lead elsewhere. Stale values cover that for a load, but not for an atomic.
        if (op.in_wait_loop or isinstance(op, Load)) and (region := _simple_poll(grid, op)):
            spins = self.polls.replay(grid, region, lanes, NOWHERE).stops == SPINS
            if isinstance(op, Load):
                spins[spins] = [not self._passes_late(grid, op, region, n) for n in lanes[spins, None]]
            lanes = lanes[~spins]
        if isinstance(op, Load) and op.in_wait_loop:
            lanes = lanes[[not self._repeats(grid, op, lane) for lane in lanes.tolist()]]
        starts = op.locate(grid, lanes).tolist() if len(lanes) else []
        return [
            Move(grid.first + lane, at, op.bytes, op.is_write)
            for lane, at in zip(lanes.tolist(), starts, strict=True)
        ]

    def _passes_late(self, grid: Grid, op: Load, region: Region, lane: Array) -> bool:
        """Whether a value ends the poll that was overwritten before the thread could get here.

        It reads any other such value in an order in which it comes sooner.
        """
        history, thread = self.polls.history, grid.first + lane
        writes = history.readable(thread, self.polls.newest(op, op.locate(grid, lane)))[1]
        is_past = self.polls.ordering.follows(thread.repeat(len(writes)), history.rows["stamp"][writes])
        if not is_past[1:].any():
            return False
        acceptable = self.polls.acceptable(self.polls.attempt(grid, region, lane))
        return bool(acceptable) and bool((acceptable[0][1] < writes[is_past][-1]).any())

    def _repeats(self, grid: Grid, op: Load, lane: int) -> bool:
        """Whether the lane has been round its loop, and would only see the same again."""
        return self._loads[grid.first + lane].get(_state(grid, op, lane)) == grid.machine.changes

    def _load(self, grid: Grid, op: Load, lane: Array) -> None:
        """A poll is not offered the values that would only make it spin again."""
        thread, state = grid.first + int(lane[0]), _state(grid, op, int(lane[0]))
        loads = self._loads[thread]
        is_retry, loads[state] = op.in_wait_loop and state in loads, grid.machine.changes
        acceptable = []
        if region := _simple_poll(grid, op):
            acceptable = self.polls.acceptable(self.polls.attempt(grid, region, lane), with_side_exits=True)

        def choose(element: int, writes: Array) -> int:
            options = writes[1:] if is_retry and op.count == 1 and len(writes) > 1 else writes
            options = options[np.isin(options, acceptable[element][1])] if acceptable else options
            chosen = int(options[::-1][self.choices.choose(len(options))])
            if chosen != writes[-1]:
                loads.update(dict.fromkeys(loads))
                self.choices.read_stale = True
            return chosen

        self.polls.read(grid, op, lane, choose)
        # News for one thread is news for those that vote with it: they must go round the loop again too.
        if _meets_others(flow_of(grid.program), op):
            seen = state, *(int(grid.registers[slot][lane[0]]) for slot in op.results)
            grid.machine.changes += self._last_seen.get((thread, op)) != seen
            self._last_seen[thread, op] = seen


def _meets_others(flow: Flow, op: Load) -> bool:
    loops = (pcs for pcs in flow.wait_loops.values() if op.pc in pcs)
    return any(isinstance(flow.code[pc], Barrier | Collective) for pcs in loops for pc in pcs)


def _simple_poll(grid: Grid, op: Access) -> Region | None:
    """A poll of which a failed iteration changes nothing, so that the thread may as well not run it.

    If it reads several words, it can pass on values that they never hold at one time.
    """
    region = regions_of(flow_of(grid.program)).at(op)
    if region and isinstance(op, Load):
        reads = (region.flow.code[pc] for pc in region.pcs)
        is_one_word = len({read.pointer for read in reads if isinstance(read, Access) and read.polls}) == 1
        has_effects = region.has_vote or remembers(region) or works_before_waiting(region)
        if has_effects or not (is_one_word or tests_words_separately(region)):
            return None
    return region


def _state(grid: Grid, op: Op, lane: int) -> bytes:
    values = [op.pc, *(int(grid.registers[slot][lane]) for slot in flow_of(grid.program).needed_at(op.pc))]
    return np.array(values, np.uint64).tobytes()
