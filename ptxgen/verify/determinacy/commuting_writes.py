"""Which values a scalar can hold when its writes are not all ordered.

Its chain of writes falls into *batches*: every write of one precedes every write of the next, in every
schedule. Within a batch they can come in any order. If they commute, as the additions of a counting barrier
do, the batch still ends with one value and one set of releases.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ptxgen.arrays import distinct, is_uniform
from ptxgen.backend import Array
from ptxgen.sim.api import Atomic
from ptxgen.verify.order.recent import Forgotten
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import EXECUTED, History, pack
from ptxgen.verify.spin.strong_writes import always_commute

_MAX_WRITES, _MAX_POLLED_WRITES = 4096, 1 << 15
MAX_PAIRS = 1 << 21  # in one table of which events know which writes
_MAX_VALUES = 4096
_MAX_IN_TURN = 8

# A value that a read could find. `write` is a row that releases as much. It is `partial` if the writes that
# lead to it depend on the schedule, and `outdated` if it lacks one that has executed before the read.
CANDIDATE = np.dtype(
    [("read", np.int64), ("value", np.uint64, 2), ("write", np.int64)]
    + [(name, bool) for name in ("later", "partial", "outdated")]
)


@dataclass
class Chain:
    """`numbers` are one scalar's rows in order. `polls` are the reads that are sure to have seen one."""

    history: History
    numbers: Array
    polls: Array

    def __post_init__(self) -> None:
        self.rows, self.clocks = self.history.rows[self.numbers], self.history.clocks
        self.location = int(self.rows["location"][0])
        self.ops = [self.history.ordering.op_of(event) for event in self.rows["stamp"].tolist()]
        # Every block that waits on a counter asks the same questions.
        self._commuting: dict[range, bool] = {}
        self._values_before: dict[int, Array | None] = {}
        self._values: dict[tuple[range, bytes, bytes], Array | None] = {}

    @cached_property
    def batches(self) -> list[range]:
        count, thinned = len(self.rows), self.rows["thinned"][0]
        if count + thinned > (_MAX_POLLED_WRITES if len(self.polls) else _MAX_WRITES):
            return [range(1), range(1, count)]
        first_unknown = np.arange(count)
        for part in self._slices(count):
            known = self.knows(self.rows["view"][part], self.rows["stamp"][part], wholly=True)
            known |= self.rows["depth"] >= first_unknown[part, None]
            first_unknown[part] = np.where(known.all(axis=1), first_unknown[part], known.argmin(axis=1))
        cuts = np.minimum.accumulate(first_unknown[::-1])[::-1] >= np.arange(count)
        if (
            thinned
        ):  # what is left of one batch may seem to be several, and a later write may really begin one
            if cuts[self._later].any():
                raise Forgotten
            cuts[2:] = False
        return [range(*ends) for ends in pairwise([*np.flatnonzero(cuts).tolist(), count])]

    def check_cut(self) -> None:
        """If the base is a cut, the writes since it was made must come after it."""
        rows = self.rows[self._later & ~self.rows["ordered"] & self.rows["is_cut"][0]]
        for part in self._slices(len(rows)):
            if not self.knows(rows["view"][part], rows["stamp"][part])[:, 1:].any(axis=1).all():
                raise Forgotten

    @property
    def _later(self) -> Array:
        return np.asarray(self.rows["stamp"] & TIME > self.history.compacted_at)

    def knows(self, views: Array, stamps: Array, *, wholly: bool = False) -> Array:
        """For each event, which rows are bound to precede it. `wholly` means all of a shared row."""
        seen = self._sees(views, stamps, self.polls["stamp"])
        depths = np.broadcast_to(self.history.rows["depth"][self.polls["taken"]], seen.shape)
        observed = depths.max(axis=1, initial=0, where=seen)
        known: Array = self._sees(views, stamps, self.rows["stamp"]) | (
            self.rows["depth"] <= observed[:, None]
        )
        for depth in np.flatnonzero(self.rows["spread"] * self.rows["depth"]).tolist():
            share = self.history.share_seen(views, stamps, int(self.numbers[depth]))
            known[:, depth] = share == 1 if wholly else known[:, depth] | (share > 0)
        return known

    def commutes(self, batch: range) -> bool:
        """Whether the batch ends with the same value in every order."""
        if batch not in self._commuting:
            self._commuting[batch] = self._commutes(batch)
        return self._commuting[batch]

    def _commutes(self, batch: range) -> bool:
        rows, ops = self.rows[batch.start : batch.stop], self.ops[batch.start : batch.stop]
        forms = {(op.operator, op.type) if isinstance(op, Atomic) else ("", "") for op in ops}
        if not rows["atomic"].any() or forms == {("exch", "b128")}:  # an `operand` holds only 64 bits
            return bool((rows["value"] == rows["value"][0]).all())
        is_repeated = len(forms) == 1 and is_uniform(rows["operand"]) and min(forms)[0] != "cas"
        return len(rows) == 1 or is_repeated or always_commute(forms)

    def batch_of(self, depth: int) -> range:
        return next(batch for batch in self.batches if depth in batch)

    def candidates(self, reads: Array, executed: Array, likeness: Array) -> tuple[Array, Array, Array]:
        """What each read could find, which could also find values that cannot be listed, and their leaders.

        The first of the reads with one `likeness` and the same candidates *leads* them. Only it lists any.
        """
        depths = self.history.rows["depth"][np.where(reads["taken"] > 0, reads["taken"], reads["oldest"])]
        cache: dict[object, tuple[Array, bool]] = {}
        firsts: dict[tuple[object, int], int] = {}
        parts, unlisted, leaders = [], np.zeros(len(reads), bool), np.arange(len(reads))
        for number, (facts, taken) in enumerate(zip(self._facts(reads, executed), depths, strict=True)):
            # Mostly it matters only how many writes of each kind a read knows, and not which.
            key: object = taken, np.bincount(self.kinds << 3 | facts).astype(np.int32).tobytes()
            if key not in cache:
                exact = facts.tobytes(), taken
                known, barred, past = (facts & bit != 0 for bit in (1, 2, 4))
                states = cache.get(exact) or self._states(known, barred, past, taken)
                key = exact if states[1] or self._has_few(~(known | barred)) else key
                cache[key] = states
            found, unlisted[number] = cache[key]
            leaders[number] = firsts.setdefault((key, likeness[number]), number)
            if leaders[number] == number:
                parts.append(found.copy())
                parts[-1]["read"] = number
        return np.concatenate(parts), unlisted, leaders

    def values_before(self, depth: int) -> Array | None:
        """What the atomic at this depth could have read."""
        if (kind := self.kinds[depth]) not in self._values_before:
            batch = self.batch_of(depth)
            others = [n for n in batch if n != depth]
            self._values_before[kind] = self._combinations(batch, [], others) if self.is_sure(batch) else None
        return self._values_before[kind]

    def is_sure(self, batch: range) -> bool:
        """Whether the batch starts and ends with the same values in every schedule."""
        if not self.commutes(batch):
            return False
        follows_on = self.rows["atomic"][batch.start]
        return not follows_on or self._sure_ends[batch.start - 1]

    @cached_property
    def _sure_ends(self) -> dict[int, bool]:
        sure: dict[int, bool] = {}
        for batch in self.batches:
            inherits = not self.rows["atomic"][batch.start] or sure[batch.start - 1]
            sure[batch[-1]] = inherits and self.commutes(batch)
        return sure

    @cached_property
    def _batch_numbers(self) -> Array:
        return np.arange(len(self.batches)).repeat(list(map(len, self.batches)))

    @cached_property
    def kinds(self) -> Array:
        """Writes of one *kind* have one batch and one operand, so `_combinations` cannot tell them apart."""
        return distinct(self._batch_numbers, self.rows["operand"].view(np.int64))[1]

    def _has_few(self, free: Array) -> bool:
        """Whether `_come_in_turn` may hold for some batch, and so it matters whose these writes are."""
        counts = np.bincount(self._batch_numbers, free)
        return bool(((counts > 0) & (counts <= _MAX_IN_TURN) & (np.bincount(self._batch_numbers) > 1)).any())

    def _facts(self, reads: Array, executed: Array) -> Iterator[Array]:
        """For each read, three bits for each write: it is known, barred as later, or merely past."""
        for part in self._slices(len(reads)):
            known = self.knows(reads["view"][part], reads["stamp"][part])
            barred = self.clocks.knows_each(self.rows["own"][:, EXECUTED], reads["stamp"][part]).T
            past = self.clocks.knows_each(executed[part], self.rows["stamp"])
            yield from np.where(known, 1, barred * np.uint8(2) | past * np.uint8(4)).copy()

    def _slices(self, events: int) -> Iterator[slice]:
        size = MAX_PAIRS // max(len(self.rows), len(self.polls)) + 1
        for start in range(0, events, size):
            self.history.ordering.machine.check_time()
            yield slice(start, start + size)

    def _states(self, known: Array, barred: Array, past: Array, taken: int) -> tuple[Array, bool]:
        parts, unlisted = [], False
        floor = int(np.flatnonzero(known)[-1])
        for batch in (batch for batch in self.batches if batch.stop > floor):
            part = slice(batch.start, batch.stop)
            forced = (batch.start + np.flatnonzero(known[part])).tolist()
            free = (batch.start + np.flatnonzero(~known[part] & ~barred[part])).tolist()
            if not forced and not free:
                break
            if self._come_in_turn(batch, free):
                parts.append(self._prefixes(batch, forced, free, past, taken))
                if len(forced) + len(free) < len(batch):
                    break
                continue
            values = self._combinations(batch, forced, free) if self.is_sure(batch) else None
            depths = None
            if values is None:
                # Only what this run's order of the writes leaves readable is sure to be a real value.
                depths, unlisted = np.array([n for n in sorted(forced + free) if n >= floor]), True
                values = self.rows["value"][depths]
            elif not forced and self.rows["atomic"][batch.start]:
                values = values[1:]  # none of the batch: the end of the one before
            if rivals := depths is None and batch.start > taken and not self.rows["atomic"][batch.start]:
                values = values.repeat(len(batch), axis=0)  # equal stores need not release as much
            states = np.zeros(len(values), CANDIDATE)
            states["value"], states["write"] = values, self.numbers[part if rivals else batch.start]
            states["later"], states["partial"] = batch.start > taken, len(batch) > 1
            states["outdated"] = past[batch.stop :].any()
            if depths is None:
                states["outdated"][0] |= bool(forced) and past[part].any()
            else:
                states["outdated"] |= depths < np.flatnonzero(past).max(initial=0)
            parts.append(states)
            if len(forced) + len(free) < len(batch):
                break
            if self.rows["atomic"][batch.start] or not free:
                states["write"][-1], states["partial"][-1] = self.numbers[batch[-1]], False
        return np.concatenate(parts), unlisted

    def _come_in_turn(self, batch: range, free: list[int]) -> bool:
        """Whether the atomics that a read may or may not find are a few, each ordered after the last."""
        is_mixed = len(batch) > 1 and self.rows["atomic"][batch.start] and self.is_sure(batch)
        if not (is_mixed and 0 < len(free) <= _MAX_IN_TURN):
            return False
        rows = self.rows[free]
        return bool(self._sees(rows["view"][1:], rows["stamp"][1:], rows["stamp"][:-1]).diagonal().all())

    def _prefixes(self, batch: range, forced: list[int], free: list[int], past: Array, taken: int) -> Array:
        """The read finds the first so many of them, in whatever order they are with the forced ones.

        That is how two ranks that add to and subtract from one word tell each other's rounds apart. A value
        that holds every write up to the one `taken` in this run releases at least as much as that did.
        """
        states = np.zeros(len(free) + 1, CANDIDATE)
        for count, state in enumerate(states):
            found = forced + free[:count]
            values = self._combinations(batch, found, [])
            assert values is not None
            has_all = set(range(batch.start, min(taken + 1, batch.stop))) <= set(found)
            state["value"], state["partial"] = values[0], not has_all or taken >= batch.stop
            state["write"] = self.numbers[taken if has_all and taken in batch else batch.start]
            state["later"] = batch.start > taken or (has_all and max(found, default=0) > taken)
            state["outdated"] = past[batch.stop :].any() or past[free[count:]].any()
        if len(forced) + len(free) == len(batch):
            states[-1]["write"], states[-1]["partial"] = self.numbers[batch[-1]], False
        return states[0 if forced else 1 :]

    def _combinations(self, batch: range, forced: list[int], free: list[int]) -> Array | None:
        """The values after the forced writes and any of the free ones: first none of those, last all."""
        op = self.ops[batch.start]
        if not (self.rows["atomic"][batch.start] and isinstance(op, Atomic)):
            return self.rows["value"][batch.start : batch.start + 1]
        if len(batch) == 1:
            return self.rows["value"][batch.start - 1 + len(forced) : batch.start + len(forced + free)]
        made, possible = (
            np.sort(self.rows["operand"][part].astype(f"u{op.word}")) for part in (forced, free)
        )
        if (key := (batch, made.tobytes(), possible.tobytes())) not in self._values:
            self._values[key] = self._partial_results(op, batch, made, possible)
        return self._values[key]

    def _partial_results(self, op: Atomic, batch: range, made: Array, possible: Array) -> Array | None:
        values = self.rows["value"][batch.start - 1 : batch.start, 0].astype(made.dtype)
        for operand in made[:, None]:
            values = op.combine(values, operand)
        most = max(_MAX_VALUES, 2 * len(possible))  # in `grid.sync()`, one block adds another number
        for operand, count in Counter(possible.tolist()).items():
            if len(values) * (count + 1) > most or op.size > op.word:
                return None
            layers = [values]
            for _ in range(count):
                layers.append(
                    np.broadcast_to(op.combine(layers[-1], np.array([operand], values.dtype)), len(values))
                )
            values = np.concatenate(layers)
        return pack([values])

    def _sees(self, views: Array, stamps: Array, events: Array) -> Array:
        own = (actor_of(stamps)[:, None] == actor_of(events)) & ((stamps & TIME)[:, None] > events & TIME)
        seen: Array = own | self.clocks.knows_each(views, events)
        return seen
