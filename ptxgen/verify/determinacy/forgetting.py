"""Reviews the old reads and writes of a long run while it goes on, and then drops their records.

The run is divided into *windows*. At the end of each, the reads from before it are reviewed, and the writes
that no later read needs are cut off their chains. That is right on three conditions, about what is to come:

1. A later write to a word executes after the reviewed reads of it. So they had all their candidates.
2. A later write to a chain that was cut knows one of the rows after the cut. The cut lies between two
   batches, and has the same value and releases in every order. So it serves as a base.
3. A later read of that chain knows one of those rows too, so it can see nothing that was dropped.

The writes to a counter or a progress flag may be one batch without end. If no strong read has looked at
the word, the review needs only a sample of them: see `_sample`. Then no later read may look at it either.

Nothing waits for these conditions to be certain, since one idle thread could keep them open for ever. Each
is checked when the later access has come, and `Forgotten` is raised if it fails. All else that is lost is
order, and the detail of a report. So `verified` stands as it is, and a fault or an `unknown` is found again
with all records.
"""

from collections import Counter

import numpy as np

from ptxgen.arrays import expand, last_of_each
from ptxgen.backend import Array
from ptxgen.verify.determinacy.commuting_writes import MAX_PAIRS, Chain
from ptxgen.verify.determinacy.review import Review
from ptxgen.verify.order.compaction import compact, current_bases
from ptxgen.verify.order.recent import Forgotten
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import EXECUTED
from ptxgen.verify.spin.iterations import READ, Iteration
from ptxgen.verify.spin.strong_writes import StrongWrites

# A window adds at least so many bytes of records, and so many events: in a large launch, a few rounds.
_WINDOW_BYTES, _WINDOW_EVENTS = 2 << 20, 128
_LAST_WRITES = 8  # to each word, which are kept however old they are
_LAST_POLLS = 4


class Forgetting:
    def __init__(self, writes: StrongWrites, *, is_on: bool) -> None:
        self._writes, self._is_on = writes, is_on
        self.polls, self.history, self.ordering = writes.polls, writes.history, writes.ordering
        self._review = Review(self.polls)
        self._reviewed = np.zeros((2, 0), np.int64)  # stamps over locations: each thread's last of each word
        self._horizon = self._old_iterations = 0  # where the window began
        self._start_bytes = self._old_bytes = 0

    @property
    def nbytes(self) -> int:
        return self.history.nbytes + self.polls.nbytes + self._reviewed.nbytes + self._review.nbytes

    def advance(self) -> None:
        """Call it between steps. A window is as large as what outlived the last, to pay for going over it."""
        added = self.nbytes - self._start_bytes
        is_full = (
            added > _WINDOW_BYTES + self._old_bytes and self.ordering.now > self._horizon + _WINDOW_EVENTS
        )
        if self._is_on and is_full:
            if self._horizon:
                self._forget()
            self._horizon, self._old_iterations = self.ordering.now, len(self.polls.iterations)
            self._start_bytes, self._old_bytes = self.nbytes, max(self.nbytes - added, 0)

    def conclude(self) -> Review:
        self._check_later_writes()
        self._review.conclude()
        return self._review

    def _forget(self) -> None:
        polls, review = self.polls, self._review
        old, recent = self._divide()
        self._check_later_writes()
        candidates = review.candidates()
        review.drop(old, candidates)
        reviewed = np.concatenate((self._reviewed, self._reads_of(old)[:2]), axis=1)
        reviewed = reviewed[:, reviewed[0].argsort()]
        self._reviewed = reviewed[:, last_of_each(reviewed[1], actor_of(reviewed[0]))]
        kept = self._choose(candidates.unordered, self._reads_of(recent))
        if review.faults:
            raise Forgotten  # it would be repeated anyway
        numbers = compact(self.history, kept, self._horizon)
        review.renumber(numbers)
        polls.keep_only(recent, numbers)
        last = numbers[self._writes.last_atomic]  # one that is gone was reviewed as if no poll used it
        self._writes.last_atomic[:] = last * (self.history.rows["depth"][last] > 0)
        if polls.give_ups:
            polls.give_ups.forget(old, self._horizon)

    def _divide(self) -> tuple[list[Iteration], list[Iteration]]:
        """Those to review now, and the rest.

        A round of a barrier can be longer than a window. So the last few repeats of a poll wait until two
        writes to each of its words have executed after it.
        """
        rows, iterations = self.history.rows[: self.history.count], self.polls.iterations
        lasts, repeats = np.zeros(len(rows), np.int64), Counter[object]()
        np.maximum.at(lasts, rows["base"], np.arange(len(rows)))
        old, recent = list[Iteration](), list[Iteration]()
        for number, iteration in reversed(list(enumerate(iterations))):
            repeats[key := (iteration.region or iteration.steps[0].op, int(iteration.lanes[0]))] += 1
            waits = number >= self._old_iterations
            if not waits and repeats[key] <= _LAST_POLLS:
                last = lasts[rows["base"][iteration.reads["oldest"]]]
                executed = rows["own"][[last, rows["previous"][last]], EXECUTED]
                waits = not self.history.clocks.knows(executed, iteration.reads["stamp"]).all()
            (recent if waits else old).append(iteration)
        return old[::-1], recent[::-1]

    def _reads_of(self, iterations: list[Iteration]) -> Array:
        """Stamps, locations and the oldest rows in use. An atomic whose result a poll uses is a read too."""
        rows, reads = self.history.rows, np.concatenate([np.zeros(0, READ), *(i.reads for i in iterations)])
        atomics = np.concatenate(
            [reads["row"][:0], *(i.prior_atomic[1] for i in iterations if i.prior_atomic)]
        )
        stamps = np.concatenate((reads["stamp"], rows["stamp"][atomics]))
        used = np.concatenate((reads["oldest"], atomics))
        return np.array([stamps, rows["location"][used], used])

    def _choose(self, unordered: dict[int, Chain], reads: Array) -> Array:
        """Which rows to keep. The others are reviewed."""
        rows = self.history.rows[: self.history.count]
        bases, depths = rows["base"], rows["depth"]
        # For each base, the depth of the last row that may go, and then of the first that stays.
        lengths, is_old = np.bincount(bases, minlength=len(rows)), rows["stamp"] & TIME <= self._horizon
        firsts = np.bincount(bases[is_old], minlength=len(rows)) - 1
        has_ended = firsts + 1 == lengths
        has_ended[0] = has_ended[current_bases(self.history)] = has_ended[bases[reads[2]]] = False
        np.minimum.at(firsts, bases[reads[2]], depths[reads[2]] - 1)
        firsts = np.where(has_ended, lengths, np.minimum(firsts, lengths - 1 - _LAST_WRITES).clip(0))
        kept, polled = np.ones(len(rows), bool), np.concatenate((self._reviewed[1], reads[1]))
        is_read = np.isin(rows["location"][list(unordered)], polled)
        for (base, chain), has_readers in zip(unordered.items(), is_read, strict=True):
            if not (limit := int(firsts[base])):
                continue
            if has_ended[base]:
                self._review.check_writes(chain, limit)
            elif len(chain.batches) == 2 and not has_readers:
                self._review.check_writes(chain, len(chain.rows))
                kept[chain.numbers[:limit]], firsts[base] = self._sample(chain, limit), 0
                rows["thinned"][base] += np.count_nonzero(~kept[chain.numbers])
                rows["ordered"][base] = False  # whichever rows are left
            else:
                # A whole batch stays after the cut, for the later writes to know.
                ends = (
                    batch[-1] for batch in chain.batches[:-2] if batch[-1] <= limit and chain.is_sure(batch)
                )
                firsts[base] = cut = max(ends, default=0)
                self._review.check_writes(chain, cut + 1)
        return np.asarray(kept & (depths >= firsts[bases]))

    def _sample(self, chain: Chain, count: int) -> Array:
        """Which of the first rows of one batch to keep, if nothing reads it.

        The review asks only which write is its first, which instructions make it, and whether their values or
        their operands are all equal. Two that have no order stay too, so that a later write is seldom
        taken to begin a new batch.
        """
        rows, first = chain.rows[:count], chain.rows[1]
        differ = (rows["value"] != first["value"]).any(axis=1), rows["operand"] != first["operand"]
        orders = rows["ordered"], chain.rows["ordered"][1 : count + 1]
        kept = np.arange(count) < 2
        kept[last_of_each(self.ordering.kinds_of(rows["stamp"]), *differ, *orders)] = True
        return kept

    def _check_later_writes(self) -> None:
        """The first condition, for the writes since the last review."""
        if not self.history.compacted_at:
            return
        rows, (stamps, locations) = self.history.rows[: self.history.count], self._reviewed
        order = locations.argsort()
        later = np.flatnonzero((rows["stamp"] & TIME > self.history.compacted_at) & (rows["depth"] > 0))
        starts, stops = (
            locations[order].searchsorted(rows["location"][later], side) for side in ("left", "right")
        )
        for part in np.array_split(np.arange(len(later)), (stops - starts).sum() // MAX_PAIRS + 1):
            owners, offsets = expand((stops - starts)[part])
            executed, reads = (
                rows["own"][later[part], EXECUTED],
                stamps[order[starts[part][owners] + offsets]],
            )
            if not self.history.clocks.knows(executed[owners], reads).all():
                raise Forgotten
