"""Checks that each strong read would have ended in the same way on every other value that it could see."""

from functools import partial

import numpy as np

from ptxgen.arrays import distinct, groups
from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import Access, Atomic, Load, flow_of
from ptxgen.verify.determinacy.candidates import Candidates
from ptxgen.verify.determinacy.combinations import combinations
from ptxgen.verify.determinacy.equal_data import OTHER_DATA, hold_data
from ptxgen.verify.determinacy.prior_atomics import PriorAtomicReview
from ptxgen.verify.determinacy.read_faults import ReadFaults
from ptxgen.verify.determinacy.sequences import sequences
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import EXECUTED
from ptxgen.verify.report.assumptions import NO_LOAD_BUFFERING
from ptxgen.verify.report.findings import OrderFault, ScheduleDependence
from ptxgen.verify.spin.cas_loops import cas_loops
from ptxgen.verify.spin.give_ups import GIVES_UP, can_time_out
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.polls import Polls
from ptxgen.verify.spin.remembering import remembers
from ptxgen.verify.spin.separate_words import tests_words_separately
from ptxgen.verify.spin.strong_writes import MAY_SUCCEED
from ptxgen.verify.spin.variants import Outcomes, replay_changed, replay_with
from ptxgen.verify.spin.ways import are_tried

_FEW_COMBINATIONS, _MAX_COMBINATIONS = 32, 1024
VARIES = "the value that this reads depends on the schedule"
_DIVERGES = "this poll can end in another way, depending on the schedule"
_COUNTS = "this spin counts its iterations, and not only towards a time-out"
_OVERWRITTEN = "the value that this poll waits for can be overwritten before it is seen"
_ACQUIRES_LESS = "which write ends this poll, and so what it synchronises with, depends on the schedule"
_ATOMIC_ORDER_MATTERS = "what follows this atomic depends on the order in which threads reach it"
WINNER_VARIES = "a `cas` that fails after this write could come first, and leave another value"
_MAY_WRITE = "this `cas` fails, but could come first and write"
_COMBINES_WORDS = "this poll computes with several words, which can hold too many combinations of values"


class ReadReview:
    """`found` are the candidates of one iteration's reads, and `reads` the read that each belongs to."""

    def __init__(self, iteration: Iteration, candidates: Candidates, polls: Polls) -> None:
        self.iteration, self.candidates, self.flow = iteration, candidates, flow_of(iteration.grid.program)
        self.dependences, self.explanations = polls.dependences, polls.accesses.races.explanations
        self.history, self.rows = candidates.history, candidates.rows
        self.faults = ReadFaults(iteration, self.history, self.explanations)
        self.found, self.unlisted, self.leaders = candidates.of(iteration)
        self.reads = reads = iteration.reads[self.found["read"]]
        self.is_other = (self.found["value"] != iteration.values[reads["row"], reads["column"]]).any(axis=1)
        self._has_varied = False
        self.waits = np.zeros(0, np.int64)  # the rows that reject some combination of values
        self.rejected, self.retried, self.differs = np.zeros((3, len(self.found)), bool)

    def run(self) -> OrderFault | None:
        """Adds to the dependences. Gives a stale read, if there is one."""
        if self.iteration.region:
            self._replay_each()
            self._replay_combinations()
            self._replay_prior_atomic()
            self._replay_sequences()
        else:
            self._note_values()
            self._note_winners()
            self._note_buffering()
        self._check_acquired()
        stale = np.flatnonzero(self.differs & self.found["outdated"] & ~self.rejected & ~self.retried)
        if len(stale):
            return self._stale_read(int(stale[0]))
        return self.faults.split_load(self.reads[self.rejected], self.found["value"][self.rejected])

    def vary_data(self) -> bool:
        """Pretend that writes of data differ, where they are equal in this launch. Gives whether any are."""
        newest, writes = self.reads["newest"], self.found["write"]
        at = np.flatnonzero(~self.is_other & (writes != newest))
        at = at[hold_data(self.history, np.maximum(writes, newest)[at])]
        self.found["value"][at, 0] ^= OTHER_DATA
        self.is_other[at] = self._has_varied = True
        return len(at) > 0

    def _note_values(self) -> None:
        varies = self.is_other | self.unlisted[self.found["read"]]
        for column, step in enumerate(self.iteration.columns):
            op = step.op
            assert isinstance(op, Load | Atomic)
            element, per_scalar = int(step.locations[0]) % op.bytes // op.size, op.size // op.word
            slots = op.results[element * per_scalar : (element + 1) * per_scalar]
            if self.flow.is_used(op, slots):
                ours = self.reads["column"] == column
                self.differs |= ours & self.is_other & isinstance(op, Load)
                self._depends(VARIES, ours & varies, {op.pc + 1: bits(slots)})

    def _note_buffering(self) -> None:
        """The next write is no candidate if it executes after the load. But only a release makes that so."""
        iteration, machine = self.iteration, self.history.ordering.machine
        op, reads = iteration.columns[0].op, iteration.reads
        if not (iteration.is_aside or iteration.is_failed_cas) and self.flow.polls(op):
            following = self.rows[self.candidates.following(reads["newest"])]
            is_barred = self.history.clocks.knows(following["own"][:, EXECUTED], reads["stamp"])
            is_barred &= (following["depth"] > 0) & (actor_of(following["stamp"]) != actor_of(reads["stamp"]))
            if (is_barred & ~self.history.clocks.knows(following["view"], reads["stamp"])).any():
                machine.assumptions[NO_LOAD_BUFFERING] = None

    def _note_winners(self) -> None:
        """If a failed `cas` could have succeeded, the word may end up with its value, and not with another's.

        The run has checked it as a write only where it could have come earlier.
        """
        if not self.iteration.is_failed_cas:
            return
        cas, writes = self.iteration.columns[0].op, [self.reads["newest"]]
        if self.iteration.expected is not None:
            wins = (self.found["value"] == self.iteration.expected[self.reads["row"]]).all(axis=1)
            is_late = self.found["write"] > self.reads["newest"]
            self._depends(MAY_SUCCEED, wins & is_late | self.unlisted[self.found["read"]])
        else:  # a loop that can quit may try again on any other value
            wins = self.is_other & cas_loops(self.flow)[cas].can_quit
            writes.append(self.found["write"])
        beaten = self.rows[np.unique(np.array(writes)[:, wins])]
        beaten = beaten[beaten["stamp"] != 0]  # nothing comes before the word's first value
        for time, at in groups(beaten["stamp"] & TIME):
            locations = set(beaten["location"][at].tolist())
            for op, message in ((self.history.ordering.op_of(time), WINNER_VARIES), (cas, _MAY_WRITE)):
                self.dependences.add(ScheduleDependence(op, message, self.flow, {}, True, {*locations}))

    def _replay_each(self) -> None:
        self._depends(_DIVERGES, self.unlisted[self.found["read"]])
        if len(at := np.flatnonzero(self.is_other)):
            rows, columns = self.reads["row"][at], self.reads["column"][at]
            outcomes = replay_changed(self.iteration, rows, columns, self.found["value"][at])
            self.rejected[at], self.differs[at] = outcomes.rejected, outcomes.differs
            self.retried[at] = outcomes.retried
            if can_time_out(self.iteration) or self.iteration.aborts:
                untried = self.is_other.copy()
                untried[at] = ~are_tried(
                    self.iteration, self.reads[at], self.found["value"][at], self.rejected[at]
                )
                self._depends(GIVES_UP, untried)
            self._depends(_OVERWRITTEN, self.rejected & self.found["later"])
            self._note_outcomes(outcomes, at)

    def _replay_combinations(self) -> None:
        """Changing several words at once must give what changing them one by one predicts."""
        iteration, others = self.iteration, np.flatnonzero(self.is_other)
        counts, failing = np.zeros((2, *iteration.keys.shape), np.int64)
        np.add.at(counts, (self.reads["row"][others], self.reads["column"][others]), 1)
        failing[self.reads["row"][self.rejected], self.reads["column"][self.rejected]] = 1
        several = np.flatnonzero((counts > 0).sum(axis=1) > 1)
        if not len(several):
            return
        others = others[np.lexsort((self.reads["column"][others], self.reads["row"][others]))]
        starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
        assert iteration.region
        needs_each = ((counts > 0) == failing).all(axis=1) & tests_words_separately(iteration.region)
        # A word that is loaded twice is tested twice.
        needs_each &= np.diff(np.sort(np.where(counts, iteration.keys, ~np.arange(counts.shape[1])))).all(
            axis=1
        )
        most = np.where(needs_each, _FEW_COMBINATIONS, _MAX_COMBINATIONS)
        owners, digits, skipped = combinations(counts[several], most[several])
        rows = self.reads["row"]
        self._depends(_COMBINES_WORDS, np.isin(rows, several[skipped]) & ~needs_each[rows])
        rows, replaced = several[owners], digits > 0
        chosen = others[np.where(replaced, starts[rows] + digits - 1, 0)]
        outcomes = replay_with(
            iteration,
            rows,
            np.where(replaced[:, :, None], self.found["value"][chosen], iteration.values[rows]),
        )
        self._note_siblings(rows[outcomes.rejected])
        outcomes.diverges |= outcomes.rejected != (self.rejected[chosen] & replaced).any(axis=1)
        self._note_outcomes(outcomes, chosen[np.arange(len(rows)), replaced.argmax(axis=1)])

    def _replay_sequences(self) -> None:
        assert self.iteration.region
        if self.is_other.any() and not self._has_varied and remembers(self.iteration.region):
            for outcomes, at in sequences(self.iteration, self.found, self.rejected):
                self._note_outcomes(outcomes, at)

    def _note_siblings(self, testing: Array) -> None:
        """These rows wait for some word. A word that lags behind another of the same write is outdated."""
        reads = self.iteration.reads
        writes = [reads["row"], self.rows["stamp"][reads["newest"]]]
        _, which, counts = np.unique(writes, axis=1, return_inverse=True, return_counts=True)
        has_sibling = (counts[which.ravel()] > 1) & np.isin(reads["row"], testing)
        lags = self.found["write"] < self.reads["newest"]
        self.found["outdated"] |= has_sibling[self.found["read"]] & lags
        self.waits = np.union1d(self.waits, testing)

    def _replay_prior_atomic(self) -> None:
        if self.iteration.prior_atomic:
            review = PriorAtomicReview(self.iteration, self.flow, self.reads, self.found, self.rejected)
            for location, registers in review.differences(self.candidates, self.leaders):
                message = VARIES if registers else _ATOMIC_ORDER_MATTERS
                found = ScheduleDependence(self.iteration.prior_atomic[0], message, self.flow, registers)
                found.locations = {location}
                self.dependences.add(found)

    def _note_outcomes(self, outcomes: Outcomes, at: Array) -> None:
        diverging, differing = np.zeros((2, len(self.found)), bool)
        diverging[at[outcomes.diverges | (outcomes.differs & outcomes.stores_differ)]] = True
        differing[at[outcomes.differs]] = True
        self._depends(_COUNTS if outcomes.hit_limit.any() else _DIVERGES, diverging)
        if outcomes.registers:
            self._depends(VARIES, differing, outcomes.registers)

    def _check_acquired(self) -> None:
        """Each write that could end the read must release at least what the read acquired."""
        found, reads, gain_less = self.found, self.reads, partial(self.candidates.gain_less, self.iteration)
        accepted = ~self.rejected & (reads["taken"] > 0)
        less = accepted & found["partial"] & ~found["later"] & bool(self.iteration.region)
        competing = np.flatnonzero(accepted & (found["write"] != reads["taken"]) & found["later"])
        less[competing] |= gain_less(reads[competing], found["write"][competing])
        # What a lane gains depends on where it is and what it knows, so here no leader stands for the others.
        led = competing[(np.bincount(self.leaders) > 1)[reads["row"][competing]]]
        for at in led[distinct(reads["row"][led], found["write"][led])[0]] if len(led) else ():
            others = self.iteration.reads[self.leaders == reads["row"][at]]
            for other in others[gain_less(others, found["write"][at].repeat(len(others)))][:1]:
                less[at], reads["stamp"][at] = True, other["stamp"]
        self._depends(_ACQUIRES_LESS, less)

    def _depends(self, message: str, chosen: Array, registers: dict[int, int] | None = None) -> None:
        at = np.flatnonzero(chosen)
        for column, members in groups(self.reads["column"][at]):
            reads, found = self.reads[at[members]], self.found[at[members]]
            op = self.iteration.columns[column].op
            dependence = ScheduleDependence(op, message, self.flow, dict(registers or {}))
            dependence.locations = set(self.rows["location"][reads["oldest"]].tolist())
            if not self.iteration.region:
                dependence.as_data = self.faults.unordered_volatile(op, reads[0], found[0])
            elif registers:
                at_once = ~self.retried[at[members]]
                dependence.as_data = self.faults.idle_poll(op, reads[at_once], found[at_once])
            reader = (int(actor_of(reads["stamp"][0])),)
            dependence.late, dependence.early = (reader, ()) if found["later"][0] else ((), reader)
            self.dependences.add(dependence)

    def _stale_read(self, at: int) -> OrderFault:
        read, columns = self.reads[at], self.iteration.columns
        op = columns[read["column"]].op
        tested = self.reads["column"][self.rejected & (self.reads["row"] == read["row"])]
        tests_sibling = read["row"] in self.waits or any(columns[column].op is op for column in tested)
        is_torn = isinstance(op, Access) and op.count > 1 and tests_sibling
        report = self.explanations.torn_vector if is_torn else self.explanations.stale_read
        return report(self.faults.conflict(read))
