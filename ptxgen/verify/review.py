"""After a run: which of its reads, and which results of its writes, could differ in another schedule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.flow import Flow
from ptxgen.sim.program import Op
from ptxgen.verify.batches import Chain
from ptxgen.verify.candidates import Candidates
from ptxgen.verify.clocks import actor_of
from ptxgen.verify.findings import Doubt, Doubts, OrderFault
from ptxgen.verify.history import EXECUTED
from ptxgen.verify.polls import Polls
from ptxgen.verify.replays import VARIES, ReadReview
from ptxgen.verify.stories import Conflict, Kind

_ORDER_MATTERS = "what these writes leave in memory depends on their order"


class Review:
    """Making one adds to the doubts. `faults` are stale reads, by `stale_readers`, and lost stores."""

    def __init__(self, polls: Polls) -> None:
        self.history, self.doubts, self.stories = polls.history, polls.doubts, polls.accesses.races.stories
        self.machine = polls.ordering.machine
        self.faults: list[OrderFault] = []
        self.stale_readers: set[Op] = set()
        candidates, seeded = Candidates(self.history, polls.episodes), np.zeros(self.history.count, bool)
        for episode in polls.episodes:
            review = ReadReview(episode, candidates, self.doubts, self.stories)
            if fault := review.run() or _with_other_data(review):
                self.faults.append(fault)
                self.stale_readers.update(step.op for step in episode.columns)
            if episode.seed:
                seeded[episode.seed[1]] = True
        for chain in candidates.tangled.values():
            if chain.location not in polls.contested:
                self._review_writes(chain, seeded[chain.numbers])

    def _review_writes(self, chain: Chain, seeded: Array) -> None:
        """Results of atomics, and final values. The results that are `seeded` were tried with their polls."""
        flows = {
            op: self._flow_of(chain, depth) for op, depth in _last_depths(chain, range(1, len(chain.ops)))
        }
        used = {op for op, flow in flows.items() if flow.polls(op)}
        if not used and chain.commutes(range(1, len(chain.ops))):
            return
        for batch in chain.batches[1:]:
            first, last = actor_of(chain.rows["stamp"][[batch[0], batch[-1]]]).tolist()
            sure = chain.is_sure(batch)
            for op, _ in _last_depths(chain, (depth for depth in batch if not (seeded[depth] and sure))):
                doubt = partial(Doubt, op, flow=flows[op], early=(last,), late=(first,))
                if op in used and (len(batch) > 1 or not sure):
                    results = {op.pc + 1: bits(op.writes)}
                    self.doubts.add(doubt(message=VARIES, registers=results, locations={chain.location}))
                if not sure:
                    self.doubts.add(doubt(message=_ORDER_MATTERS, in_memory=True, locations={chain.location}))
            if not sure:
                self.faults += self._lost_stores(chain, batch)

    def _flow_of(self, chain: Chain, depth: int) -> Flow:
        return self.machine.grid_of(int(actor_of(chain.rows["stamp"][depth]))).loaded.flow

    def _lost_stores(self, chain: Chain, batch: range) -> Iterator[OrderFault]:
        """A store that a poll waits for, and an earlier one that only control flow puts before it."""
        awaited = set(self.history.rows["depth"][chain.polls["taken"]].tolist())
        for depth in awaited.intersection(batch[1:]):
            earlier, later = chain.rows[depth - 1], chain.rows[depth]
            follows = self.history.clocks.knows(later["own"][EXECUTED], earlier["stamp"])
            if follows and not later["ordered"] and (earlier["value"] != later["value"]).any():
                thread = int(actor_of(later["stamp"]))
                events = Kind(True), int(earlier["stamp"]), Kind(True), int(later["stamp"])
                yield self.stories.lost_store(
                    Conflict(self.machine.grid_of(thread), chain.location, thread, *events)
                )


def _with_other_data(review: ReadReview) -> OrderFault | None:
    """A stale read that is hidden only by equal data. Doubts about such data are not this launch's."""
    review.doubts = Doubts()
    if not review.vary_data():
        return None
    stale, loose = review.run(), () if review.episode.region else review.doubts.all()
    return stale or next(filter(None, (doubt.as_data for doubt in loose)), None)


def _last_depths(chain: Chain, depths: Iterable[int]) -> Iterable[tuple[Op, int]]:
    """Each operation that writes at any of the depths, once."""
    return {chain.ops[depth]: depth for depth in depths}.items()
