"""After a run, finds the reads, results of atomics and final values that another schedule could change."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from ptxgen.arrays import distinct, groups
from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import Flow, Op, flow_of
from ptxgen.verify.determinacy.candidates import Candidates
from ptxgen.verify.determinacy.commuting_writes import Chain
from ptxgen.verify.determinacy.reads import VARIES, ReadReview
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import EXECUTED
from ptxgen.verify.report.explanations import Conflict
from ptxgen.verify.report.findings import Dependences, OrderFault, ScheduleDependence
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.polls import Polls

_ORDER_MATTERS = "what these writes leave in memory depends on their order"
_UNDEFINED = "this stores an unwritten or racy value, which can be read in another schedule"
_BEFORE_FIRST_STORE = "this atomic can come before the first store to its word of shared memory"


class Review:
    """The constructor adds dependences. `faults` are lost stores, and stale reads by `stale_readers`."""

    def __init__(self, polls: Polls, *, is_timed: bool) -> None:
        self.history, self.dependences = polls.history, polls.dependences
        self.machine, self.explanations = polls.ordering.machine, polls.accesses.races.explanations
        # For each write, what could read it in any schedule. The run's own `flows` are among these.
        self.readers = defaultdict(set, {op: {*ops} for op, ops in polls.accesses.races.flows.items()})
        self.undefined_stores = polls.accesses.judge.undefined.strong_stores
        self.faults: list[OrderFault] = []
        self.stale_readers: set[Op] = set()
        candidates = Candidates(self.history, polls.iterations)
        polled_after = np.zeros(self.history.count, bool)
        self._share_with_losers(polls.iterations)
        for iteration in polls.iterations:
            if is_timed:
                self.machine.check_time()
            review = ReadReview(iteration, candidates, polls)
            self._add_readers(review)
            if fault := review.run() or _with_other_data(review):
                self.faults.append(fault)
                self.stale_readers.update(step.op for step in iteration.columns)
            if iteration.prior_atomic:
                polled_after[iteration.prior_atomic[1]] = True
        for dependence in polls.give_ups.dependences(polls.iterations) if polls.give_ups else ():
            self.dependences.add(dependence)
        for chain in candidates.unordered.values():
            if is_timed:
                self.machine.check_time()
            self._share_readers(chain)
            if chain.location not in polls.contended:
                self._check_first_store(chain)
                self._review_writes(chain, polled_after[chain.numbers])

    def _add_readers(self, review: ReadReview) -> None:
        """A write that a read could see may equal the one that it saw in this schedule only."""
        stamps, op_of, reads = self.history.rows["stamp"], self.history.ordering.op_of, review.reads
        times, seen = stamps[review.found["write"]] & TIME, stamps[reads["newest"]] & TIME
        for at in distinct(reads["column"].astype(np.int64), times, seen)[0].tolist() if len(reads) else ():
            writer = op_of(int(times[at]))
            self.readers[writer].add(review.iteration.columns[reads["column"][at]].op)
            self._check_defined(writer, op_of(int(seen[at])), reads["stamp"][at])

    def _share_with_losers(self, iterations: list[Iteration]) -> None:
        """Whatever reads a word could read what a `cas` that has failed there writes in another schedule."""
        if not any(iteration.is_failed_cas for iteration in iterations):
            return
        readers, losers = (defaultdict[int, set[Op]](set) for _ in range(2))
        for iteration in iterations:
            bases = self.history.rows["base"][iteration.reads["newest"]]
            for column, at in groups(iteration.reads["column"]):
                for base in np.unique(bases[at]).tolist():
                    (losers if iteration.is_failed_cas else readers)[base].add(iteration.columns[column].op)
        for base, ops in losers.items():
            for op in ops:
                self.readers[op] |= readers[base]

    def _share_readers(self, chain: Chain) -> None:
        """Whatever reads one write of a batch can read any other in its place."""
        for batch in chain.batches[1:] if len(set(chain.ops[1:])) > 1 else ():
            writers = set(chain.ops[batch.start : batch.stop])
            readers = set[Op]().union(*(self.readers[op] for op in writers))
            for op in writers:
                self.readers[op] |= readers
                if readers:
                    self._check_defined(op, chain.ops[batch[-1]], chain.rows["stamp"][batch.start])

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

    def _review_writes(self, chain: Chain, polled_after: Array) -> None:
        """Check the results of atomics, and final values. Those `polled_after` were checked with a poll."""
        depths = {op: depth for depth, op in enumerate(chain.ops) if depth}
        flows = {op: self._flow_of(chain, depth) for op, depth in depths.items()}
        used = {op for op, flow in flows.items() if flow.polls(op)}
        if not used and chain.commutes(range(1, len(chain.ops))):
            return
        for batch in chain.batches[1:]:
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
