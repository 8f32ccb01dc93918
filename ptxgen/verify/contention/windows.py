"""Reads that all the lanes of a warp make at once, as in a look-back over 32 tiles.

The combinations of their answers are too many to try. But until the lanes meet, each has its own few
*alternatives*. A *cube* is some alternatives for each lane, and stands for every combination of them. With
the lanes in the order of their addresses, highest first, each combination is in one of these cubes:

- lane n has a *stale* value, and no lane before it has. That is its word's oldest, if it is sure to change;
- none has a stale value, and n is the first lane that does not have the oldest of its others;
- every lane has the oldest value that is not stale.

So there are about two cubes for each lane. Each is run once, with the bits that its combinations do not agree
on as unknown (see `cubes`). That is enough if the lanes after n do not matter. If they do, the window is
`TooCoarse`, and the combinations are tried one by one after all.
"""

import numpy as np

from ptxgen.arrays import expand, groups
from ptxgen.backend import Array
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Load
from ptxgen.sizes import WARP
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.cubes import Cubes, TooCoarse
from ptxgen.verify.contention.stepping import Stepper
from ptxgen.verify.contention.teams import unique_rows
from ptxgen.verify.contention.worlds import DONE, Worlds

_MAX_ROUNDS = 4  # of a spin. Compilers peel it, so the first few differ
_WORLDS_AT_ONCE = 32
_MOST_TO_TRY = 12  # lanes with a choice, if a window is too coarse
# A row is one alternative of a `lane` of the world `origin`. It got answer number `rank` at `location`.
_NOTE = np.dtype([(name, np.int64) for name in ("origin", "lane", "location", "rank", "is_stale")])


class Windows:
    """`waits` says whether some lane had to wait for another thread's write."""

    def __init__(self, stepper: Stepper) -> None:
        self.stepper, self.waits, contest = stepper, False, stepper.contest
        written = bits(slot for op in contest.ops for slot in op.writes)
        needed = bits(slot for pc in contest.pcs for slot in members(stepper.needs.needed[pc]))
        self._loads = [op.pc for op in contest.ops if isinstance(op, Load)]
        self._slots = list(members(written & needed))
        self._is_needed = np.array(
            [[n >> s & 1 for s in self._slots] for n in (*stepper.needs.needed[:-1], 0)]
        )

    def among(self, worlds: Worlds) -> Array:
        """The worlds in which several lanes have a choice."""
        return np.flatnonzero(self._readers(worlds) > 1)

    def _readers(self, worlds: Worlds) -> Array:
        return np.asarray(np.isin(worlds.lanes["pc"], self._loads).reshape(-1, WARP).sum(axis=1))

    def follow(self, worlds: Worlds) -> list[Worlds]:
        """Each world is at a choice. Gives those that follow from them, and have not left the contest."""
        following, worlds.worlds["is_progress"] = list[Worlds](), False
        for start in range(0, len(worlds), _WORLDS_AT_ONCE):
            chosen = np.arange(len(worlds))[start : start + _WORLDS_AT_ONCE]
            rows, notes = worlds.take(chosen).regrouped(1), np.zeros(len(chosen) * WARP, _NOTE)
            notes["origin"], notes["lane"] = np.divmod(np.arange(len(notes)), WARP)
            try:
                following += self._spin(rows, notes)
            except TooCoarse:
                if self._readers(worlds).max() <= _MOST_TO_TRY:
                    raise
                reason = "what a warp does after this depends on too many combinations of the values"
                raise Unproved(reason, self.stepper.code[min(self.stepper.contest.sources)]) from None
        return following

    def _spin(self, rows: Worlds, notes: Array) -> list[Worlds]:
        """The cubes with a stale value are pooled and read again, until they bring nothing new.

        That cannot go on for ever in a schedule, since each round needs a lane to read a stale value afresh.
        """
        following, tried = list[Worlds](), set[bytes]()
        for _ in range(_MAX_ROUNDS):
            rows, notes = self._alternatives(rows, notes)
            states = list(map(bytes, np.column_stack((self._states(rows, notes), notes["is_stale"]))))
            is_new = np.array([state not in tried for state in states], bool)
            chosen, tried = np.flatnonzero(np.isin(notes["origin"], notes["origin"][is_new])), set(states)
            if not len(chosen):
                return following
            picked, numbers, has_stale = _staircase(notes[chosen])
            rows, notes = rows.take(chosen[picked]), notes[chosen[picked]]
            cubes = Cubes(self.stepper, rows, numbers * WARP + notes["lane"])
            cubes.run(stops_at_reads=has_stale)
            goes_on = np.isin(numbers, numbers[rows.lanes["pc"] != DONE])
            cubes.require_known(np.flatnonzero(goes_on))
            if len(sure := np.flatnonzero(goes_on & ~has_stale)):
                following.append(self._whole(rows.take(sure), notes[sure], cubes.places[sure]))
            if not len(again := np.flatnonzero(goes_on & has_stale)):
                return following
            rows, notes = self._distinct(rows.take(again), notes[again], with_staleness=False)
        raise TooCoarse

    def _alternatives(self, rows: Worlds, notes: Array) -> tuple[Worlds, Array]:
        """Gives each lane every answer, and runs it up to its next meeting. It may spin alone on the way."""
        answered = set[bytes]()
        for turn in range(_MAX_ROUNDS):
            if not len(asking := np.flatnonzero(np.isin(rows.lanes["pc"], self._loads))):
                return self._distinct(rows, notes, with_staleness=True)
            if turn and not notes["is_stale"][asking].all():
                break
            states = list(map(bytes, self._states(rows, notes)[asking]))
            fresh = asking[[state not in answered for state in states]]
            answered.update(states)
            rows, notes = self._answer(rows, notes, np.delete(np.arange(len(rows)), asking), fresh)
            Cubes(self.stepper, rows, None).run(stops_at_reads=np.zeros(len(rows), bool))
        raise TooCoarse

    def _answer(self, rows: Worlds, notes: Array, kept: Array, asking: Array) -> tuple[Worlds, Array]:
        stepper, chosen, answers = self.stepper, [kept], []
        for pc, at in groups(rows.lanes["pc"][asking]):
            op = stepper.code[pc]
            assert isinstance(op, Load)
            locations = stepper.locate(rows, op, asking[at])
            options, owners = stepper.options(rows, op, asking[at], locations)
            forks = sum(map(len, chosen)) + np.arange(len(owners))
            is_first = np.isin(np.arange(len(owners)), np.unique(owners, return_index=True)[1])
            answers.append((op, forks, locations[owners], options, options["is_stale"] & is_first))
            chosen.append(asking[at[owners]])
        rows, notes = rows.take(np.concatenate(chosen)), notes[np.concatenate(chosen)]
        for op, forks, locations, options, is_stale in answers:
            stepper.answer(rows, op, forks, locations, options)
            notes["location"][forks], notes["rank"][forks] = locations, forks
            notes["is_stale"][forks] = is_stale
            self.waits |= bool(is_stale.any())
        return rows, notes

    def _distinct(self, rows: Worlds, notes: Array, *, with_staleness: bool) -> tuple[Worlds, Array]:
        """Of two alternatives that differ only in their clocks, the one that knows less stands for both."""
        notes["is_stale"] *= with_staleness
        clocks = np.column_stack((rows.lanes["view"], rows.lanes["pending"]))
        states = np.column_stack((self._states(rows, notes, with_clocks=False), notes["is_stale"]))
        first, which = unique_rows(states)
        more, less = clocks.ravel(), clocks[first[which]].ravel()
        is_kept = np.asarray(~rows.clocks.covers(more, less, 0 * more).reshape(clocks.shape).all(axis=1))
        is_kept[first] = True
        kept = np.flatnonzero(is_kept)
        kept = kept[np.sort(unique_rows(np.column_stack((which, clocks))[kept])[0])]
        return rows.take(kept), notes[kept]

    def _whole(self, rows: Worlds, notes: Array, places: Array) -> Worlds:
        """Cubes whose alternatives no longer differ are worlds again."""
        first = unique_rows(np.column_stack((places, self._states(rows, notes))))[0]
        if len(first) > len(np.unique(places)):
            raise TooCoarse
        return rows.take(first[np.argsort(places[first])]).regrouped(WARP)

    def _states(self, rows: Worlds, notes: Array, *, with_clocks: bool = True) -> Array:
        values = np.array([rows.registers[slot].astype(np.int64) for slot in self._slots]).reshape(
            -1, len(rows)
        )
        lanes = rows.lanes.view(np.int64).reshape(len(rows), -1) if with_clocks else rows.lanes["pc"]
        return np.column_stack(
            (notes["origin"], notes["lane"], lanes, values.T * self._is_needed[rows.lanes["pc"]])
        )


def _staircase(notes: Array) -> tuple[Array, Array, Array]:
    """The rows of all the cubes, and for each the number of its cube and whether that has a stale value."""
    is_stale, lanes = notes["is_stale"] != 0, notes["origin"] * WARP + notes["lane"]
    order = np.lexsort((notes["rank"], is_stale, lanes))
    is_oldest = np.zeros(len(notes), bool)
    is_oldest[order[np.unique(lanes[order], return_index=True)[1]]] = True
    if (is_oldest & is_stale).any():
        raise TooCoarse
    address = np.zeros(lanes.max() + 1, np.int64)
    np.maximum.at(address, lanes, notes["location"])
    position = np.argsort(np.argsort(-address, kind="stable"))[lanes]
    # Each row but the oldest of a lane leads a cube. The last cube of an origin has no leader.
    by_origin, (origins, first, counts) = (
        np.argsort(notes["origin"], kind="stable"),
        np.unique(notes["origin"], return_index=True, return_counts=True),
    )
    leaders = np.concatenate((np.flatnonzero(~is_oldest), first))
    which = np.searchsorted(origins, notes["origin"][leaders])
    cubes, offsets = expand(counts[which])
    rows, leader = by_origin[(np.cumsum(counts) - counts)[which][cubes] + offsets], leaders[cubes]
    is_last = cubes >= len(leaders) - len(first)
    has_stale = is_stale[leader] & ~is_last
    before = np.where(has_stale, ~is_stale[rows], is_oldest[rows])
    after = has_stale | ~is_stale[rows]
    is_in = np.select(
        [is_last | (position[rows] < position[leader]), lanes[rows] == lanes[leader]],
        [before, rows == leader],
        after,
    )
    return rows[is_in], cubes[is_in], has_stale[is_in]
