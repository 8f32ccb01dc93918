"""Lists what a read in a contest can return in any schedule.

That is each write of the run that the clocks do not rule out, and each value that a contest can write there.
The latter depend on what is read, so contests are explored again until no new value appears. No execution can
go beyond that: its first read of a further value would need a write that follows only from listed ones.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np

from ptxgen.arrays import distinct, expand, groups
from ptxgen.backend import Array
from ptxgen.sim.api import Access, Atomic
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.log import VALUE_BYTES, bytes_at
from ptxgen.verify.contention.teams import unique_rows
from ptxgen.verify.contention.trace import Trace
from ptxgen.verify.order.happens_before import LEVELS

# A value that a read can return, and what it `gains` at each level if it acquires. An update that takes it
# has `won` a write that no other update can take. It `is_stale` if it is sure to be overwritten while the
# reader waits, and `is_rival` if a contest wrote it. A draw takes the tickets from `low` to `high` of a
# batch. `time` is that of a write of the real run.
OPTION = np.dtype(
    [("value", np.uint64, 2), ("gains", np.int64, len(LEVELS)), ("won", np.int64), ("marker", np.int64)]
    + [(name, np.int32) for name in ("time", "batch", "low", "high")]
    + [(name, bool) for name in ("is_stale", "is_rival")]
)
_MAX_WRITES = 2048
_LISTING_WORK = 4


class DataNeeded(Exception):
    """The operation with this number writes what a contest reads, so its data must be computed too."""


class Readable:
    """`rivals` holds, by location and value, the classes that can write it. `asked` are the ranges read."""

    def __init__(self, trace: Trace) -> None:
        self.grid, self.history, self.clocks = trace.grid, trace.history, trace.ordering.clocks
        self._log, self._varying = trace.log, trace.varying
        self.rivals: dict[int, dict[bytes, set[int]]] = defaultdict(dict)
        self.asked: dict[int, Access] = {}
        self._tokens: dict[tuple[int, int], int] = {}
        self._spend = trace.spend
        self._cache: dict[tuple[object, ...], Array] = {}

    def options(self, op: Access, locations: Array, parties: Array, views: Array) -> tuple[Array, Array]:
        """The options of each read in turn, and the read that each belongs to."""
        if op.bytes > VALUE_BYTES:
            raise Unproved("this reads too many bytes at once to try each value", op)
        for location in np.unique(locations).tolist():
            if self.asked.setdefault(location, op).bytes != op.bytes:
                raise Unproved("this word is read in several sizes", op)
        first, last = self._overlapping(locations, op.bytes)
        is_busy = (first < last) | np.isin(locations, list(self.rivals)) | isinstance(op, Atomic)
        busy, quiet = np.flatnonzero(is_busy), np.flatnonzero(~is_busy)
        plain = np.zeros(len(quiet), OPTION)
        plain["value"] = bytes_at(self.grid, locations[quiet], op.bytes)
        lists, which = list[Array](), np.zeros(len(busy), np.int64)
        for location, at in groups(locations[busy]):
            chosen, readers = distinct(views[busy[at]], parties["visit"][busy[at]])
            found, numbers = self._of(op, location, parties[busy[at[chosen]]], views[busy[at[chosen]]])
            which[at] = len(lists) + numbers[readers]
            lists += found
        counts = np.array([len(options) for options in lists], np.int64)
        owners, offsets = expand(counts[which])
        options = np.concatenate((*lists, plain))
        picks = np.concatenate(
            ((np.cumsum(counts) - counts)[which][owners] + offsets, counts.sum() + np.arange(len(quiet)))
        )
        return options[picks], np.concatenate((busy[owners], quiet))

    def add_rivals(self, writes: Array) -> bool:
        """Take in what contests can write where something is read. Gives whether any of it is new."""
        size, code = self._size(), self.grid.program.code
        read = np.unique([at + byte for at, op in self.asked.items() for byte in range(op.bytes)])
        writes = writes[
            np.searchsorted(read, writes["location"])
            < np.searchsorted(read, writes["location"] + writes["length"])
        ]
        facts = np.column_stack([writes[name] for name in ("location", "pc", "team", "is_exact")])
        for write in writes[unique_rows(np.hstack((facts, writes["value"].view(np.int64))))[0]]:
            reader = self.asked.get(int(write["location"]))
            if not (reader and reader.bytes == write["length"]):
                raise Unproved("this writes part of a word that steers a thread", code[write["pc"]])
            if not write["is_exact"]:
                raise DataNeeded(int(write["pc"]))
            values = self.rivals[int(write["location"])]
            values.setdefault(write["value"].tobytes(), set()).add(int(write["team"]))
            if len(values) > _MAX_WRITES:
                raise Unproved("the values that this can read are too many to list", reader)
        return self._size() > size

    @cached_property
    def _writes(self) -> Array:
        writes = self._log.accesses(lambda entry: entry.batch.kind.writes)
        return writes.take(np.argsort(writes["location"], kind="stable"))

    @cached_property
    def _reach(self) -> Array:
        return np.maximum.accumulate(self._writes["location"] + self._writes["length"])

    def _size(self) -> int:
        return sum(len(teams) for values in self.rivals.values() for teams in values.values())

    def _overlapping(self, locations: Array, length: int) -> tuple[Array, Array]:
        """A range of `_writes` that holds all those to these bytes."""
        starts = np.searchsorted(self._reach, locations, "right")
        return starts, np.searchsorted(self._writes["location"], locations + length)

    def _of(self, op: Access, location: int, parties: Array, views: Array) -> tuple[list[Array], Array]:
        """The options of the parties, and which list each has. They differ only by how they stand to the
        writes that every schedule makes."""
        first, last = self._overlapping(np.array([location]), op.bytes)
        real = self._writes[first[0] : last[0]]
        real = real[real["location"] + real["length"] > location]
        real = real[np.argsort(real["time"], kind="stable")]
        writes, parties = real[~self._varying[real["pc"]]], parties[:, None]
        is_past = writes["time"] < parties["left"]
        is_later = ((writes["thread"] == parties["thread"]) & ~is_past) | self.clocks.knows(
            writes["executed"], parties["end"] * parties["is_single"]
        )
        distances = self.history.ordering.distance(parties["thread"], writes["thread"])
        facts = (
            is_later & parties["is_single"],
            self.clocks.knows(views[:, None], writes["end"]),
            is_past,
            distances * parties["is_single"],
        )
        table = np.hstack((parties["is_single"], *facts)).astype(np.int8)
        chosen, which = unique_rows(table)
        rivals = np.zeros(len(values := self.rivals.get(location, {})), OPTION)
        rivals["value"], rivals["is_rival"] = np.frombuffer(b"".join(values), np.uint64).reshape(-1, 2), True
        self._spend(len(chosen), op)
        lists = []
        for at in chosen.tolist():
            if (key := (op.bytes, op.scope, location, table[at].tobytes())) not in self._cache:
                self._spend(_LISTING_WORK, op)
                kept = ~facts[0][at]
                self._cache[key] = self._of_the_run(
                    op, location, parties[at, 0], real, writes[kept], facts[1][at, kept]
                )
            lists.append(np.concatenate((self._cache[key], rivals)))
        if op.count > 1 and max(map(len, lists)) > 1:
            raise Unproved("the words of this vector can come from different writes", op)
        return lists, which

    def _of_the_run(
        self, op: Access, location: int, party: Array, real: Array, writes: Array, is_known: Array
    ) -> Array:
        """Position 0 stands for the first value, and each further one for one of the `writes`."""
        is_part = (writes["location"] > location) | (
            writes["location"] + writes["length"] < location + op.bytes
        )
        if is_part.any() and not (is_known.all() and len(writes) == len(real)):
            raise Unproved("this reads a word that is written in parts, in an order that varies", op)
        times = np.append(0, writes["time"])
        if is_known.all():  # if they have no order among themselves, that is a dependence of its own
            visible, is_stale = np.array([len(writes)]), np.zeros(1, bool)
            is_unique = np.array([self._precedes(writes[:-1], writes[-1:]).all()])
        else:
            is_update = any(isinstance(self.grid.program.code[pc], Atomic) for pc in np.unique(writes["pc"]))
            if is_update or len(writes) > _MAX_WRITES or len(np.unique(times)) < len(times):
                raise Unproved("the values that this can read are too many to list", op)
            precedes = np.vstack((np.ones(len(writes), bool), self._precedes(writes[:, None], writes)))
            visible = np.flatnonzero(~(precedes & is_known).any(axis=1))
            # By induction on the time in this run, a write that came before the reader left is sure to come.
            is_stale = (precedes & (writes["time"] < party["left"])).any(axis=1)[visible]
            is_unique = np.ones(len(visible), bool)
        options = np.zeros(len(visible), OPTION)
        for option, number, unique in zip(options, visible.tolist(), is_unique, strict=True):
            option["value"] = self._value_after(op, location, real[real["time"] > times[number]])
            if unique:
                option["won"] = self._tokens.setdefault((location, int(times[number])), len(self._tokens) + 1)
            if number and op.scope and party["is_single"]:
                option["gains"] = self._gains(
                    op, int(party["thread"]), location, int(writes["end"][number - 1])
                )
        options["is_stale"], options["time"] = is_stale, times[visible]
        return options

    def _precedes(self, writes: Array, others: Array) -> Array:
        in_turn = (writes["thread"] == others["thread"]) & (writes["time"] < others["time"])
        return np.asarray(in_turn | self.clocks.knows(others["view"], writes["end"]))

    def _value_after(self, op: Access, location: int, later: Array) -> Array:
        """Each byte is what the first of the later writes found there, or else what memory holds now."""
        value: Array = bytes_at(self.grid, np.array([location]), op.bytes)[0]
        for byte in range(op.bytes) if len(later) else ():
            offsets = location + byte - later["location"]
            for at in np.flatnonzero((offsets >= 0) & (offsets < later["length"]))[:1]:
                if offsets[at] >= VALUE_BYTES:
                    raise Unproved("this steers a thread by what a copy overwrites", op)
                value.view(np.uint8)[byte] = later["value"][at].view(np.uint8)[offsets[at]]
        return value

    def _gains(self, op: Access, thread: int, location: int, write: int) -> Array | int:
        rows = self.history.rows[: self.history.count]
        found = np.flatnonzero(
            (rows["stamp"] == write) & (rows["location"] == location) & (rows["depth"] > 0)
        )
        if len(found) != 1 or rows["atomic"][found[0]]:
            return 0
        return self.history.gains(np.array([thread]), found, op.scope)[: len(LEVELS), 0]
