"""Follows a contest through every answer that its reads can get, and checks that it always ends.

Each team is explored alone, against everything that any other could do. So the work grows with the classes
times the answers, and not with the orders of the contenders. Worlds that reach the same state are merged.
"""

import graphlib

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Atomic, Load
from ptxgen.sizes import WARP
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.probes import Probes, is_search
from ptxgen.verify.contention.readable import OPTION
from ptxgen.verify.contention.stepping import Stepper
from ptxgen.verify.contention.teams import unique_rows
from ptxgen.verify.contention.tickets import Demand, Tickets
from ptxgen.verify.contention.trace import TOO_LARGE
from ptxgen.verify.contention.windows import Windows
from ptxgen.verify.contention.worlds import Worlds

_MAX_LANES = 3_000_000
_CHOICE_COST = 1000  # as much as so many lanes
_MAX_STATES = 40_000


class Exploration:
    """One pass over a contest. Its classes are numbered from `first_team`, so as to be distinct from others'.

    `legs` lists the batch and tickets of each leg that begins with a draw. `merged` are pairs of phases that
    are one. `waits` says whether some world had to wait for another thread's write.
    """

    def __init__(
        self,
        stepper: Stepper,
        tickets: Tickets,
        demand: Demand,
        probes: Probes,
        first_team: int,
        *,
        in_windows: bool = False,
    ) -> None:

        self.stepper, self.tickets, self.demand, self.first_team = stepper, tickets, demand, first_team
        self.contest, self.teams = stepper.contest, stepper.teams
        self._probes = probes if is_search(self.teams, stepper.needs) else None
        is_warp = self.teams.width == WARP and not (self.teams.is_block or self.contest.draws)
        self._windows = Windows(stepper) if in_windows and is_warp else None
        self.legs: list[Array] = [np.zeros((0, 3), np.int64)]
        self.merged: list[Array] = [np.zeros((0, 2), np.int64)]
        self.departures = [np.zeros(0, np.int64)]  # the state from which each leg starts
        self.arrivals = [np.zeros((0, 2), np.int64)]  # legs, with the states in which they end
        self.waits = self.forks_again = False
        self.most_writes = np.zeros(len(self.teams.sizes), np.int64)
        self._states: dict[bytes, tuple[int, int]] = {}  # the number and the phase of each
        self._steps: list[Array] = [np.zeros((0, 3), np.int64)]
        self._lanes = self._leg_count = 0

    @property
    def counts_probes(self) -> bool:
        return self._probes is not None

    def readable_writes(self, *, others_read_shared: bool) -> Array:
        """The writes that another world can see. A block keeps its relays to itself, unless another contest
        may read them, or it comes here again and may read a word that has not been written since."""
        teams, accesses = self.teams, np.concatenate([part[part["writes"]] for part in self.stepper.accesses])
        is_private = teams.is_block and not self.stepper.reads_old
        is_relay = np.isin(accesses["pc"], list(self.contest.relays))
        is_shared = teams.visits.grid.spaces.owners(accesses["location"]) >= 0
        seen: Array = accesses[~(is_relay & is_shared & (is_private and not others_read_shared))]
        return seen

    def run(self) -> None:
        worlds = Worlds.entering(self.teams)
        worlds.worlds["team"] += self.first_team
        worlds.worlds["phase"] = self.stepper.collectives.new_phases(len(worlds))
        pending = [worlds] if len(worlds) else []
        while pending:
            worlds = pending.pop(0)
            worlds.worlds["leg"] = self._leg_count + np.arange(len(worlds))
            self._leg_count += len(worlds)
            self.departures.append(worlds.worlds["parent"].copy())
            choosers = self.stepper.advance(worlds)
            np.maximum.at(self.most_writes, worlds.worlds["team"] - self.first_team, worlds.worlds["writes"])
            if self._windows and len(wide := self._windows.among(worlds)):
                choosers[wide], part = -1, worlds.take(wide)
                pending += self._windows.follow(part.take(self._merge(part)))
                self.waits |= self._windows.waits
            chosen = np.flatnonzero(choosers >= 0)
            for pc, at in groups(worlds.lanes["pc"][choosers[chosen]]):
                op, part = self.stepper.code[pc], worlds.take(chosen[at])
                assert isinstance(op, Load | Atomic)
                rows = np.arange(len(part)) * part.width + choosers[chosen[at]] % part.width
                pending += filter(
                    len, [(self._draw if pc in self.contest.draws else self._read)(part, op, rows)]
                )
        self._check_ends()

    def _draw(self, worlds: Worlds, op: Load | Atomic, rows: Array) -> Worlds:
        assert isinstance(op, Atomic)
        state, locations = worlds.worlds, self.stepper.locate(worlds, op, rows)
        holds_none = (state["batch"] != 0) & (state["low"] == state["high"])
        if holds_none.any() or (op.pc in self.contest.sure_draws and state["forked"].any()):
            raise Unproved("one stretch of code depends on this ticket and on another", op)
        amounts, teams = op.given(worlds.registers, rows)[0][0], state["team"] - self.first_team
        numbers, weights = np.zeros((2, len(worlds)), np.int64)
        for key, at in groups(locations << 24 | self.teams.batches[teams]):
            batch = self.tickets.drawn_from(op, *divmod(key, 1 << 24))
            batch.is_sure &= op.pc in self.contest.sure_draws
            numbers[at], weights[at] = batch.number, batch.weights(op, amounts[at])
            for cause, team, weight in zip(
                *(part[at].tolist() for part in (state["cause"], teams, weights)), strict=True
            ):
                times = 1 if cause else int(self.teams.sizes[team])
                self.demand.add(batch, cause or (self.first_team + team,), times * weight)
        held = state["batch"] << 32 | state["low"]
        for name in ("batch", "low", "high", "earlier", "cause", "last_at", "last_value", "forked", "writes")[
            : -1 if self._probes else None
        ]:
            state[name] = 0
        worlds.forget_relayed(np.arange(len(worlds)))
        self.stepper.collectives.blank_unread(worlds)
        if held.any():  # A team that draws ahead keeps its last ticket, which its registers then give away.
            first, which = unique_rows(worlds.states(self.stepper.needs.needed))
            state["earlier"] = held * ~np.isin(which, which[held != held[first][which]])
        fresh, parts = self._merge(worlds), [(rows[:0], np.zeros(0, OPTION))]
        for number, at in groups(numbers[fresh]):
            batch = self.tickets.batches[number]
            self._spend(op, len(at) * batch.total)
            owners, firsts, values = batch.offer(weights[fresh[at]])
            options = np.zeros(len(owners), OPTION)
            options["batch"], options["low"], options["value"][:, 0] = number, firsts, values
            options["high"] = firsts + weights[fresh[at[owners]]]
            if batch.is_sure:
                is_last = (options["high"] == batch.total) & (options["high"] > firsts)
                options["gains"][is_last], options["marker"][is_last] = batch.gains, batch.marker[0]
                self.stepper.ended[number] = batch
            parts.append((fresh[at[owners]], options))
        owners, options = map(np.concatenate, zip(*parts, strict=True))
        forks, rows = _forked(worlds, rows, owners)
        state = forks.worlds
        state["batch"], state["low"], state["high"] = options["batch"], options["low"], options["high"]
        state["cause"], state["is_progress"], state["forked"] = (
            -(state["batch"] << 32 | state["low"]),
            True,
            1,
        )
        if ((state["low"] == state["high"]) & (op.pc not in self.contest.sure_draws)).any():
            raise Unproved("this may draw no ticket, again and again", op)
        self.legs.append(np.column_stack((state["batch"], state["low"], state["high"])))
        if len(forks):
            self.stepper.answer(forks, op, rows, locations[owners], options)
            if op.pc not in self.contest.sure_draws:
                self.stepper.accesses[-1]["counter"] = options["batch"]
        return forks

    def _read(self, worlds: Worlds, op: Load | Atomic, rows: Array) -> Worlds:
        state, locations = worlds.worlds, self.stepper.locate(worlds, op, rows)
        has_moved = state["last_at"] != locations + 1
        state["passed"] += has_moved & (state["taken"] != 0)
        for name in ("last_at", "last_value", "taken"):
            state[name] *= ~has_moved
        self.forks_again |= bool(state["batch"].any())
        if not len(fresh := self._merge(worlds)):
            return worlds.take(fresh)
        options, owners = self.stepper.options(worlds, op, rows[fresh], locations[fresh])
        if self._probes:
            rivals = self.stepper.readable.rivals
            is_possible = np.array(
                [
                    self._probes.can_be_taken(
                        op, state[at], location, set().union(*rivals.get(location, {}).values())
                    )
                    for at, location in zip(fresh.tolist(), locations[fresh].tolist(), strict=True)
                ]
            )
            is_kept = is_possible[owners] | ~options["is_rival"]
            options, owners = options[is_kept], owners[is_kept]
        if self.contest.draws:
            options["gains"] = 0
        owners = fresh[owners]
        self._spend(op, len(owners))
        forks, rows = _forked(worlds, rows, owners)
        state, values = forks.worlds, options["value"][:, 0].view(np.int64)
        # Memory changes only so often. So a loop that needs a word to change, or to stay stale, cannot go on.
        state["is_progress"] = options["is_stale"] | (
            (state["last_at"] != 0) & (state["last_value"] != values)
        )
        state["forked"] = 1
        if self._probes:
            state["is_progress"], state["last_at"], state["taken"] = (
                options["is_stale"],
                locations[owners] + 1,
                options["is_rival"],
            )
        elif forks.width == 1:
            state["last_at"], state["last_value"] = locations[owners] + 1, values
        self.waits |= op.pc in self.contest.repeats and bool(options["is_stale"].any())
        wins = self.stepper.answer(forks, op, rows, locations[owners], options) & (options["won"] != 0)
        state["won"][wins] = state["cause"][wins] = options["won"][wins]
        return forks

    def _merge(self, worlds: Worlds) -> Array:
        """Gives the worlds whose state is new, and makes that state the `parent` of what follows from
        them."""
        states = worlds.states(self.stepper.needs.needed)
        first, which = unique_rows(states)
        known, state = len(self._states), worlds.worlds
        found = np.array(
            [
                self._states.setdefault(states[at].tobytes(), (len(self._states), int(state["phase"][at])))
                for at in first
            ]
        )
        if len(self._states) > _MAX_STATES:
            raise Unproved(TOO_LARGE, self.stepper.code[min(self.contest.sources)])
        self._steps.append(np.column_stack((state["parent"], found[which, 0], state["is_progress"])))
        self.merged.append(np.column_stack((state["phase"], found[which, 1])))
        self.arrivals.append(np.column_stack((state["leg"], found[which, 0])))
        state["parent"] = found[which, 0]
        fresh: Array = first[found[:, 0] >= known]
        return fresh

    def _spend(self, op: Load | Atomic, worlds: int) -> None:
        self._lanes += worlds * self.teams.width + _CHOICE_COST
        if self._lanes > _MAX_LANES:
            raise Unproved(TOO_LARGE, op)

    def _check_ends(self) -> None:
        steps, order = np.concatenate(self._steps), graphlib.TopologicalSorter[int]()
        for parent, child in np.unique(steps[steps[:, 2] == 0, :2], axis=0).tolist():
            order.add(child, parent)
        try:
            order.prepare()
        except graphlib.CycleError:
            source = self.stepper.code[min(self.contest.sources)]
            raise Unproved("in some order of the contenders, perhaps, this loop never ends", source) from None


def _forked(worlds: Worlds, rows: Array, owners: Array) -> tuple[Worlds, Array]:
    """A copy of each owner, and its row that makes the choice."""
    return worlds.take(owners), np.arange(len(owners)) * worlds.width + rows[owners] % worlds.width
