"""Lists the *candidates* of each strong read: every value that it could see in some schedule."""

import numpy as np

from ptxgen.arrays import distinct, expand, groups
from ptxgen.backend import Array
from ptxgen.sim.api import Access
from ptxgen.verify.determinacy.commuting_writes import CANDIDATE, Chain
from ptxgen.verify.order.vector_clocks import actor_of
from ptxgen.verify.order.write_history import EXECUTED, History
from ptxgen.verify.spin import alike
from ptxgen.verify.spin.iterations import Iteration


class Candidates:
    """`unordered` holds the chains whose writes are not all ordered, by their base row.

    `polls` are the reads that are sure to have seen the write that they took.
    """

    def __init__(self, history: History, polls: Array) -> None:
        self.history, self.rows, self.clocks = history, history.rows[: history.count], history.clocks
        # Chain after chain. The null row comes first, and again last, where it ends the last chain.
        self._in_order = np.append(np.argsort(self.rows["base"], kind="stable"), 0)
        self._places = np.argsort(self._in_order[:-1])
        self.unordered: dict[int, Chain] = {}
        bases = np.unique(self.rows["base"][1:][~self.rows["ordered"][1:]])
        polls = polls[np.isin(self.rows["base"][polls["taken"]], bases)]
        polled = {base: polls[at] for base, at in groups(self.rows["base"][polls["taken"]])}
        lengths = np.bincount(self.rows["base"])
        for base in bases.tolist():
            numbers = self._in_order[self._places[base] : self._places[base] + lengths[base]]
            self.unordered[base] = Chain(history, numbers, polled.get(base, polls[:0]))
        self._is_unordered = np.zeros(history.count, bool)
        self._is_unordered[bases] = True

    def of(self, iteration: Iteration) -> tuple[Array, Array, Array]:
        """The candidates, read by read, and which reads could find further values that cannot be listed.

        Also the *leader* of each row: the first that is `alike` and has the same candidates. Those are listed
        only for the leaders.
        """
        reads, executed = iteration.reads, iteration.executed[iteration.reads["row"]]
        bases, unlisted = self.rows["base"][reads["oldest"]], np.zeros(len(reads), bool)
        plain, rest = np.flatnonzero(~self._is_unordered[bases]), np.flatnonzero(self._is_unordered[bases])
        parts = [self._in_one_order(reads[plain], executed[plain])]
        parts[0]["read"] = plain[parts[0]["read"]]
        can_share = len(rest) > 0 and len(reads) == len(iteration.lanes) and alike.reads_one_word(iteration)
        likeness, leaders = (
            _likeness(iteration) if can_share else np.arange(len(reads)),
            np.arange(len(reads)),
        )
        for base, members in groups(bases[rest]):
            at = rest[members]
            found, unlisted[at], firsts = self.unordered[base].candidates(
                reads[at], executed[at], likeness[at]
            )
            found["read"], leaders[at] = at[found["read"]], at[firsts]
            parts.append(found)
        candidates = np.concatenate(parts)
        leaders = leaders if can_share else np.arange(len(iteration.lanes))
        return candidates[np.argsort(candidates["read"], kind="stable")], unlisted, leaders

    def following(self, writes: Array) -> Array:
        """The next row of each chain, or after its last one a row of depth 0."""
        return np.asarray(self._in_order[self._places[writes] + 1])

    def gain_less(self, iteration: Iteration, reads: Array, writes: Array) -> Array:
        """Which reads would acquire less from these writes than from those that they took."""
        history, less = self.history, np.zeros(len(reads), bool)
        for column, at in groups(reads["column"]):
            op, threads = iteration.columns[column].op, actor_of(reads["stamp"][at])
            assert isinstance(op, Access)
            theirs, ours = (
                history.gains(threads, rows, op.scope) for rows in (writes[at], reads["taken"][at])
            )
            besides = history.clocks.join(reads["view"][at], reads["stamp"][at])
            levels = {np.array(pair).tobytes(): pair for pair in zip(theirs, ours, strict=True)}
            for their_clocks, our_clocks in levels.values():  # most levels are equal
                less[at] |= ~history.clocks.covers(their_clocks, our_clocks, besides)
        return less

    def _in_one_order(self, reads: Array, executed: Array) -> Array:
        first, last = self._places[reads["oldest"]], self._places[reads["newest"]]
        moving = np.arange(len(reads))
        while len(moving):
            following = self._in_order[last[moving] + 1]
            barred = self.clocks.knows(self.rows["own"][following, EXECUTED], reads["stamp"][moving])
            moving = moving[(self.rows["depth"][following] > 0) & ~barred]
            last[moving] += 1
        owners, offsets = expand(last - first + 1)
        found = np.zeros(len(owners), CANDIDATE)
        writes = self._in_order[first[owners] + offsets]
        found["read"], found["write"], found["value"] = owners, writes, self.rows["value"][writes]
        found["later"] = writes > reads["taken"][owners]
        latest_past = np.zeros(len(reads), np.int64)
        past = self.clocks.knows(executed[owners], self.rows["stamp"][writes]) & (offsets > 0)
        np.maximum.at(latest_past, owners[past], writes[past])
        found["outdated"] = writes < latest_past[owners]
        return found


def _likeness(iteration: Iteration) -> Array:
    """A number for each read, shared by those that are alike and have the same record of the run."""
    reads = iteration.reads
    is_idle, gave_up = reads["taken"] == reads["oldest"], np.isin(reads["row"], iteration.gave_up)
    return distinct(alike.likeness(iteration), reads["newest"], reads["taken"], is_idle, gave_up)[1]
