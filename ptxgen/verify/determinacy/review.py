"""After a run, finds the reads, results of atomics and final values that another schedule could change."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from ptxgen.arrays import distinct, groups, last_of_each
from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import Atomic, Flow, Op, flow_of
from ptxgen.verify.determinacy.candidates import Candidates
from ptxgen.verify.determinacy.commuting_writes import Chain
from ptxgen.verify.determinacy.reads import VARIES, ReadReview
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import EXECUTED
from ptxgen.verify.report.explanations import Conflict
from ptxgen.verify.report.findings import Dependences, OrderFault, ScheduleDependence
from ptxgen.verify.spin.iterations import READ, Iteration
from ptxgen.verify.spin.polls import Polls

_ORDER_MATTERS = "what these writes leave in memory depends on their order"
_UNDEFINED = "this stores an unwritten or racy value, which can be read in another schedule"
_BEFORE_FIRST_STORE = "this atomic can come before the first store to its word of shared memory"


class Review:
    """Adds to the run's dependences. `faults` are lost stores, and stale reads by `stale_readers`."""

    def __init__(self, polls: Polls) -> None:
        self.polls, self.history, self.dependences = polls, polls.history, polls.dependences
        self.machine, self.explanations = polls.ordering.machine, polls.accesses.races.explanations
        self.undefined_stores = polls.accesses.judge.undefined.strong_stores
        self.faults: list[OrderFault] = []
        self.stale_readers: set[Op] = set()
        # For each write, what could read it in any schedule. `conclude` adds the run's own `flows`.
        self.readers: dict[Op, set[Op]] = defaultdict(set)
        # The writers of a batch, and its last: with the stamp of its first write.
        self._batches: dict[tuple[frozenset[Op], Op], Array] = {}
        self._word_readers, self._losers = (defaultdict[int, set[Op]](set) for _ in range(2))
        self._dropped_polls = np.zeros(0, READ)  # each thread's first to take each row that is kept

    @property
    def nbytes(self) -> int:
        return self._dropped_polls.nbytes

    def conclude(self) -> None:
        """Review all that is left."""
        polls, candidates = self.polls, self.candidates()
        self._share_with_losers(polls.iterations)
        self._check_reads(polls.iterations, candidates)
        for dependence in polls.give_ups.dependences(polls.iterations) if polls.give_ups else ():
            self.dependences.add(dependence)
        for chain in candidates.unordered.values():
            self.machine.check_time()
            self.check_writes(chain, len(chain.rows))
        for writer, readers in polls.accesses.races.flows.items():
            self.readers[writer] |= readers
        self._share_readers()

    def candidates(self) -> Candidates:
        candidates = Candidates(self.history, self._sure_reads(self.polls.iterations))
        for chain in candidates.unordered.values() if self.history.compacted_at else ():
            chain.check_cut()
        return candidates

    def _check_reads(self, iterations: list[Iteration], candidates: Candidates) -> None:
        for iteration in iterations:
            self.machine.check_time()
            if iteration.prior_atomic:
                self.history.check_kept(iteration.prior_atomic[1])
                self.history.rows["polled_after"][iteration.prior_atomic[1]] = True
            review = ReadReview(iteration, candidates, self.polls)
            self._add_readers(review)
            if fault := review.run() or _with_other_data(review):
                self.faults.append(fault)
                self.stale_readers.update(step.op for step in iteration.columns)

    def check_writes(self, chain: Chain, count: int) -> None:
        """Review the batches among its first rows."""
        for batch in chain.batches[1:] if len(set(chain.ops[1:count])) > 1 else ():
            if batch.stop <= count:
                writers = frozenset(chain.ops[batch.start : batch.stop])
                self._batches.setdefault((writers, chain.ops[batch[-1]]), chain.rows["stamp"][batch.start])
        if chain.location not in self.polls.contended:
            self._check_first_store(chain)
            self._review_writes(chain, count)

    def drop(self, iterations: list[Iteration], candidates: Candidates) -> None:
        """Review them, and keep what later reviews need of them."""
        self._check_reads(iterations, candidates)
        code = (op for grid in self.machine.grids for op in grid.program.code)
        if any(isinstance(op, Atomic) and op.operator == "cas" for op in code):
            self._note_users(iterations, self.history.rows["location"])
        self._dropped_polls = self._sure_reads(iterations)

    def renumber(self, numbers: Array) -> None:
        """The rows have new numbers. What dropped polls saw of those that are left still orders them."""
        polls = self._dropped_polls[::-1]
        polls["taken"], polls["view"] = numbers[polls["taken"]], 0
        polls = polls[self.history.rows["depth"][polls["taken"]] > 0]
        self._dropped_polls = polls[last_of_each(polls["taken"], actor_of(polls["stamp"]))][::-1]

    def _sure_reads(self, iterations: list[Iteration]) -> Array:
        return np.concatenate([self._dropped_polls, *(poll.reads for poll in iterations if poll.region)])

    def _add_readers(self, review: ReadReview) -> None:
        """A write that a read could see may equal the one that it saw in this schedule only."""
        stamps, op_of, reads = self.history.rows["stamp"], self.history.ordering.op_of, review.reads
        times, seen = stamps[review.found["write"]] & TIME, stamps[reads["newest"]] & TIME
        for at in distinct(reads["column"].astype(np.int64), times, seen)[0].tolist() if len(reads) else ():
            writer = op_of(int(times[at]))
            self.readers[writer].add(review.iteration.columns[reads["column"][at]].op)
            self._check_defined(writer, op_of(int(seen[at])), reads["stamp"][at])

    def _note_users(self, iterations: list[Iteration], words: Array) -> None:
        """`words` names the word of each row."""
        for iteration in iterations:
            users = self._losers if iteration.is_failed_cas else self._word_readers
            for column, at in groups(iteration.reads["column"]):
                for word in np.unique(words[iteration.reads["newest"][at]]).tolist():
                    users[word].add(iteration.columns[column].op)

    def _share_with_losers(self, iterations: list[Iteration]) -> None:
        """Whatever reads a word could read what a `cas` that has failed there writes in another schedule."""
        if self._losers or any(iteration.is_failed_cas for iteration in iterations):
            self._note_users(
                iterations, self.history.rows["location" if self.history.compacted_at else "base"]
            )
        for word, ops in self._losers.items():
            for op in ops:
                self.readers[op] |= self._word_readers[word]

    def _share_readers(self) -> None:
        """Whatever reads one write of a batch can read any other in its place."""
        for (writers, last), event in self._batches.items():
            readers = set[Op]().union(*(self.readers[op] for op in writers))
            for op in writers:
                self.readers[op] |= readers
                if readers:
                    self._check_defined(op, last, event)

    def _check_defined(self, writer: Op, seen: Op, event: Array) -> None:
        """The run has followed the undefined bits only of the write that was `seen`."""
        if writer in self.undefined_stores and seen not in self.undefined_stores:
            self.dependences.add(ScheduleDependence(writer, _UNDEFINED, late=(int(actor_of(event)),)))

    def _check_first_store(self, chain: Chain) -> None:
        """In the run, a store came first and so hid that the word starts with no value."""
        base, first, later = chain.rows[0], chain.rows[1], chain.rows[2:]
        thread = int(actor_of(first["stamp"]))
        if (
            base["stamp"]
            or first["atomic"]
            or self.machine.grid_of(thread).spaces.owners(np.array(chain.location)) < 0
        ):
            return
        threads, knows = (
            actor_of(later["stamp"]),
            self.history.clocks.knows(later["view"], chain.rows["stamp"][1:2]),
        )
        for at in np.flatnonzero(later["atomic"] & ~knows & (threads != thread))[:1].tolist():
            early, words = (int(threads[at]),), {chain.location}
            self.dependences.add(
                ScheduleDependence(chain.ops[at + 2], _BEFORE_FIRST_STORE, locations=words, early=early)
            )

    def _review_writes(self, chain: Chain, count: int) -> None:
        """Check the results of atomics, unless that was done with a poll, and the final values."""
        depths = {op: depth for depth, op in enumerate(chain.ops) if depth}
        flows = {op: self._flow_of(chain, depth) for op, depth in depths.items()}
        used = {op for op, flow in flows.items() if flow.polls(op)}
        if not used and chain.commutes(range(1, len(chain.ops))):
            return
        polled_after = self.history.rows["polled_after"][chain.numbers]
        for batch in (batch for batch in chain.batches[1:] if batch.stop <= count):
            first, last = actor_of(chain.rows["stamp"][[batch[0], batch[-1]]]).tolist()
            sure = chain.is_sure(batch)
            for op in dict.fromkeys(chain.ops[n] for n in batch if not (polled_after[n] and sure)):
                made = partial(ScheduleDependence, op, flow=flows[op], early=(last,), late=(first,))
                if op in used and (len(batch) > 1 or not sure):
                    results = {op.pc + 1: bits(op.writes)}
                    self.dependences.add(made(VARIES, registers=results, locations={chain.location}))
                if not sure:
                    self.dependences.add(made(_ORDER_MATTERS, in_memory=True, locations={chain.location}))
            if not sure:
                self.faults += self._lost_stores(chain, batch)

    def _flow_of(self, chain: Chain, depth: int) -> Flow:
        return flow_of(self.machine.grid_of(int(actor_of(chain.rows["stamp"][depth]))).program)

    def _lost_stores(self, chain: Chain, batch: range) -> Iterator[OrderFault]:
        """A store that a poll waits for, and an earlier one that only control flow puts before it."""
        awaited = set(self.history.rows["depth"][chain.polls["taken"]].tolist())
        for depth in awaited.intersection(batch[1:]):
            earlier, later = chain.rows[depth - 1], chain.rows[depth]
            follows = self.history.clocks.knows(later["own"][EXECUTED], earlier["stamp"])
            if follows and not later["ordered"] and (earlier["value"] != later["value"]).any():
                thread = int(actor_of(later["stamp"]))
                events = Kind(True), int(earlier["stamp"]), Kind(True), int(later["stamp"])
                yield self.explanations.lost_store(
                    Conflict(self.machine.grid_of(thread), chain.location, thread, *events)
                )


def _with_other_data(review: ReadReview) -> OrderFault | None:
    """A stale read that only equal data hides. Dependences on such data do not apply to this launch."""
    review.dependences = Dependences()
    if not review.vary_data():
        return None
    stale, loose = review.run(), () if review.iteration.region else review.dependences.all()
    return stale or next(filter(None, (dependence.as_data for dependence in loose)), None)
