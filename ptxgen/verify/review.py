"""After a run: would each strong read have ended alike on every other value that it could find?"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.sim.arrays import expand, groups
from ptxgen.sim.flow import Flow, bits
from ptxgen.sim.ops.access import Access, Atomic, Load
from ptxgen.sim.program import Op
from ptxgen.verify.batches import Chain
from ptxgen.verify.candidates import Candidates
from ptxgen.verify.clocks import actor_of
from ptxgen.verify.episodes import Episode, Outcomes
from ptxgen.verify.findings import Doubt, OrderFault
from ptxgen.verify.history import EXECUTED
from ptxgen.verify.polls import Polls

_MAX_COMBINATIONS = 32
_VARIES = "the value that this reads depends on the schedule"
_DIVERGES = "this poll can end in another way, depending on the schedule"
_OVERWRITTEN = "the value that this poll waits for can be overwritten before it is seen"
_LEARNS_LESS = "which write ends this poll, and so what it synchronises with, depends on the schedule"
_SEPARATE_WORDS = "a poll of many words tests each word by itself"


class Review:
    """Adds to the doubts. `faults` are stale reads and lost stores."""

    def __init__(self, polls: Polls) -> None:
        self.polls, self.history, self.ordering, self.doubts = (
            polls,
            polls.history,
            polls.ordering,
            polls.doubts,
        )
        self.candidates, self.rows = Candidates(polls.history, polls.episodes), polls.history.rows
        self.faults: list[OrderFault] = []
        self.stale_readers: set[Op] = set()

    def run(self) -> None:
        seeded = np.zeros(self.history.count, bool)
        for episode in self.polls.episodes:
            _EpisodeReview(self, episode).run()
            if episode.seed:
                seeded[episode.seed[1]] = True
        for chain in self.candidates.tangled.values():
            if chain.location not in self.polls.contested:
                self._review_writes(chain, seeded[chain.numbers])

    def _review_writes(self, chain: Chain, seeded: Array) -> None:
        """Results of atomics, and final values, that depend on the order of the writes."""
        uses = [
            isinstance(op, Atomic) and self._flow_of(chain, n).polls(op) for n, op in enumerate(chain.ops)
        ]
        if not any(uses[1:]) and chain.commutes(range(1, len(chain.rows))):
            return
        for batch in chain.batches[1:]:
            threads = actor_of(chain.rows["stamp"][[batch[0], batch[-1]]]).tolist()
            sure, where = chain.is_sure(batch), {chain.location}
            for op, depth in {chain.ops[n]: n for n in batch if not (seeded[n] and sure)}.items():
                doubt = Doubt(op, _VARIES, self._flow_of(chain, depth), locations=where)
                doubt.late, doubt.early = (threads[0],), (threads[1],)
                if uses[depth] and (len(batch) > 1 or not sure):
                    doubt.registers[op.pc + 1] = bits(op.writes)
                    self.doubts.add(doubt)
                if not sure:
                    message = "what these writes leave in memory depends on their order"
                    self.doubts.add(Doubt(op, message, doubt.flow, in_memory=True, locations=set(where)))
            if not sure:
                self.faults += self._lost_stores(chain, batch)

    def _flow_of(self, chain: Chain, depth: int) -> Flow:
        return self.ordering.machine.grid_of(int(actor_of(chain.rows["stamp"][depth]))).loaded.flow

    def _lost_stores(self, chain: Chain, batch: range) -> Iterator[OrderFault]:
        """A store that a poll waits for, and an earlier one that only control flow puts before it."""
        awaited = set(self.rows["depth"][chain.polls["taken"]].tolist())
        for depth in awaited.intersection(batch[1:]):
            earlier, later = chain.rows[depth - 1 : depth], chain.rows[depth : depth + 1]
            follows = self.history.clocks.knows(later["own"][:, EXECUTED], earlier["stamp"])[0]
            if follows and not later["ordered"][0] and (earlier["value"] != later["value"]).any():
                first, second = (int(actor_of(row["stamp"])[0]) for row in (earlier, later))
                machine = self.ordering.machine
                where = machine.grid_of(second).spaces.describe(chain.location)
                yield OrderFault(
                    "lost-store",
                    f"what {machine.name(second)} writes to {where} can be overwritten by an earlier write",
                    chain.ops[depth].place,
                    "order the two: a release after the earlier write, and an acquire before the later one",
                    [
                        *chain.ops[depth - 1].place.notes(
                            f"{machine.name(first)} makes the earlier write here"
                        ),
                        Note("no release and acquire join them, so they can land in either order"),
                    ],
                    (second, first),
                )


class _EpisodeReview:
    def __init__(self, review: Review, episode: Episode) -> None:
        self.review, self.episode, self.history, self.rows = review, episode, review.history, review.rows
        self.found, self.vague = review.candidates.of(episode)
        self.reads = episode.reads[self.found["read"]]
        self.is_other = (self.found["value"] != episode.values[self.reads["row"], self.reads["column"]]).any(
            axis=1
        )
        self.waits = np.zeros(0, np.int64)  # the rows that reject some combination of values
        self.rejected, self.differs = np.zeros((2, len(self.found)), bool)

    def run(self) -> None:
        if self.episode.region:
            self._replay_each()
            self._replay_combinations()
            self._replay_seeds()
        else:
            self._note_values()
        self._check_knowledge()
        for at in np.flatnonzero(self.differs & self.found["outdated"] & ~self.rejected)[:1].tolist():
            self.review.faults.append(self._stale_read(at))
            self.review.stale_readers.update(step.op for step in self.episode.columns)

    def _note_values(self) -> None:
        flow, varies = self.episode.grid.loaded.flow, self.is_other | self.vague[self.found["read"]]
        for column, step in enumerate(self.episode.columns):
            op = step.op
            assert isinstance(op, Load | Atomic)
            element, per_scalar = int(step.locations[0]) % op.bytes // op.size, op.size // op.word
            slots = op.results[element * per_scalar : (element + 1) * per_scalar]
            if flow.is_used(op, slots):
                ours = self.reads["column"] == column
                self.differs |= ours & self.is_other & isinstance(op, Load)
                self._doubt(_VARIES, ours & varies, {op.pc + 1: bits(slots)})

    def _replay_each(self) -> None:
        self._doubt(_DIVERGES, self.vague[self.found["read"]])
        if len(at := np.flatnonzero(self.is_other)):
            rows, columns = self.reads["row"][at], self.reads["column"][at]
            outcomes = self.episode.replay(
                rows, self.episode.replacing(rows, columns, self.found["value"][at])
            )
            self.rejected[at], self.differs[at] = outcomes.rejected, outcomes.differs
            self._doubt(_OVERWRITTEN, self.rejected & self.found["later"])
            self._note_outcomes(outcomes, at)

    def _replay_combinations(self) -> None:
        """Several words with other values at once must fare as they do one by one."""
        episode, others = self.episode, np.flatnonzero(self.is_other)
        counts = np.zeros(episode.keys.shape, np.int64)
        np.add.at(counts, (self.reads["row"][others], self.reads["column"][others]), 1)
        several = np.flatnonzero((counts > 0).sum(axis=1) > 1)
        if not len(several):
            return
        others = others[np.lexsort((self.reads["column"][others], self.reads["row"][others]))]
        starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
        owners, digits, complete = _combinations(counts[several])
        if not complete:
            episode.grid.machine.assumptions[_SEPARATE_WORDS] = None
        rows, replaced = several[owners], digits > 0
        chosen = others[np.where(replaced, starts[rows] + digits - 1, 0)]
        outcomes = episode.replay(
            rows, np.where(replaced[:, :, None], self.found["value"][chosen], episode.values[rows])
        )
        self._note_siblings(rows[outcomes.rejected])
        outcomes.diverges |= outcomes.rejected != (self.rejected[chosen] & replaced).any(axis=1)
        self._note_outcomes(outcomes, chosen[np.arange(len(rows)), replaced.argmax(axis=1)])

    def _note_siblings(self, testing: Array) -> None:
        """These rows wait for some word. One that lags behind another word of the same write is outdated."""
        reads = self.episode.reads
        _, which, counts = np.unique(
            [reads["row"], self.rows["stamp"][reads["newest"]]],
            axis=1,
            return_inverse=True,
            return_counts=True,
        )
        has_sibling = (counts[which.ravel()] > 1) & np.isin(reads["row"], testing)
        self.found["outdated"] |= has_sibling[self.found["read"]] & (
            self.found["write"] < self.reads["newest"]
        )
        self.waits = np.union1d(self.waits, testing)

    def _replay_seeds(self) -> None:
        """Whatever else the atomic could have given, the poll must accept the same values."""
        if not self.episode.seed:
            return
        episode, (op, writes) = self.episode, self.episode.seed
        for row, write in enumerate(writes.tolist()):
            chain = self.review.candidates.tangled.get(int(self.rows["base"][write]))
            if chain is None:
                continue
            seeds, at = (
                chain.values_before(int(self.rows["depth"][write])),
                np.flatnonzero(self.reads["row"] == row),
            )
            doubt = Doubt(op, _VARIES, episode.grid.loaded.flow, locations={chain.location})
            if seeds is not None:
                # The lane's own values come last, so that there is a variant even if it read nothing.
                values = episode.replacing(
                    self.reads["row"][at], self.reads["column"][at], self.found["value"][at]
                )
                values, rejected = (
                    np.vstack((values, episode.values[[row]])),
                    np.append(self.rejected[at], False),
                )
                variants = np.tile(values, (len(seeds), 1, 1))
                outcomes = episode.replay(
                    np.full(len(variants), row), variants, seeds[:, 0].repeat(len(values))
                )
                same_way = (
                    not outcomes.diverges.any() and (outcomes.rejected == np.tile(rejected, len(seeds))).all()
                )
                if same_way and not outcomes.stores_differ:
                    doubt.registers = outcomes.registers
                    if not doubt.registers:
                        continue
            if not doubt.registers:
                doubt.message = "what follows this atomic depends on the order in which threads reach it"
            self.review.doubts.add(doubt)

    def _note_outcomes(self, outcomes: Outcomes, at: Array) -> None:
        diverging, differing = np.zeros((2, len(self.found)), bool)
        diverging[at[outcomes.diverges | (outcomes.differs & outcomes.stores_differ)]] = True
        differing[at[outcomes.differs]] = True
        self._doubt(_DIVERGES, diverging)
        if outcomes.registers:
            self._doubt(_VARIES, differing, outcomes.registers)

    def _check_knowledge(self) -> None:
        """Each write that could end the read must release at least what the read took."""
        found, reads, history = self.found, self.reads, self.history
        accepted = ~self.rejected & (reads["taken"] > 0)
        less = accepted & found["partial"] & ~found["later"] & bool(self.episode.region)
        rivals = np.flatnonzero(accepted & (found["write"] != reads["taken"]) & found["later"])
        for column, members in groups(reads["column"][rivals]):
            op, at = self.episode.columns[column].op, rivals[members]
            assert isinstance(op, Access)
            threads = actor_of(reads["stamp"][at])
            theirs, ours = (
                history.gains(threads, rows, op.scope) for rows in (found["write"][at], reads["taken"][at])
            )
            besides = history.clocks.join(reads["view"][at], reads["stamp"][at])
            for their_clocks, our_clocks in zip(theirs, ours, strict=True):
                less[at] |= ~history.clocks.covers(their_clocks, our_clocks, besides)
        self._doubt(_LEARNS_LESS, less)

    def _doubt(self, message: str, chosen: Array, registers: dict[int, int] | None = None) -> None:
        at = np.flatnonzero(chosen)
        for column, members in groups(self.reads["column"][at]):
            reads, found = self.reads[at[members]], self.found[at[members]]
            doubt = Doubt(
                self.episode.columns[column].op, message, self.episode.grid.loaded.flow, dict(registers or {})
            )
            doubt.locations = set(self.rows["location"][reads["oldest"]].tolist())
            reader = (int(actor_of(reads["stamp"][0])),)
            doubt.late, doubt.early = (reader, ()) if found["later"][0] else ((), reader)
            self.review.doubts.add(doubt)

    def _stale_read(self, at: int) -> OrderFault:
        read, ordering = self.reads[at], self.review.ordering
        op: Op = self.episode.columns[read["column"]].op
        event, thread = int(self.rows["stamp"][read["newest"]]), int(actor_of(read["stamp"]))
        writer, name = ordering.thread_of(event), ordering.machine.name
        where = self.episode.grid.spaces.describe(int(self.rows["location"][read["oldest"]]))
        written = ordering.op_of(event).place.notes(f"{name(writer)} writes it here")
        tested = self.reads[self.rejected & (self.reads["row"] == read["row"])]
        tests_sibling = any(self.episode.columns[column].op is op for column in tested["column"])
        if isinstance(op, Access) and op.count > 1 and (tests_sibling or read["row"] in self.waits):
            return OrderFault(
                "torn-vector",
                f"the poll of {name(thread)} can end with an old value of {where}, which it uses untested",
                op.place,
                "put a tag and its data in one scalar (`.b64` or `.b128`), test every element, or publish "
                "the data with a release and an acquire",
                [
                    *written,
                    Note("each element of a vector is an access of its own, and can arrive alone"),
                ],
                (thread, writer),
            )
        return OrderFault(
            "stale-read",
            f"{name(thread)} can read an old value of {where}, although it has waited for the writer",
            op.place,
            "signal with a release, and wait with an acquire, of a scope that holds both threads",
            [*written, Note("a relaxed or volatile access orders no other")],
            (thread, writer),
        )


def _combinations(counts: Array) -> tuple[Array, Array, bool]:
    """Ways to pick, in each column of a row, 0 or one of `counts` alternatives; and whether those are all.

    Gives the row of each way, and its picks. A row with too many gets just all first and all last.
    """
    radices = counts + 1
    many = radices.prod(axis=1, dtype=np.float64) > _MAX_COMBINATIONS
    radices[many] = 1
    owners, numbers = expand(radices.prod(axis=1))
    digits = numbers[:, None] // (np.cumprod(radices, axis=1) // radices)[owners] % radices[owners]
    several, rest = (digits > 0).sum(axis=1) > 1, np.flatnonzero(many)
    picks = np.vstack((digits[several], np.minimum(counts[rest], 1), counts[rest]))
    return np.concatenate((owners[several], rest, rest)), picks, not len(rest)
