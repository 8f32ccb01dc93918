"""Keeps only the latest repeats of each fence, and notices when an older one could have mattered."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Generic, TypeVar

from ptxgen.backend import Array
from ptxgen.sim.api import Op
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.order.vector_clocks import TIME

_REPEATS = 32
Record = TypeVar("Record")


class Forgotten(Exception):
    """A check may need a record that the run has dropped. It is then repeated, and drops none."""


class Recent(Generic[Record]):
    """A record for each execution of a fence, of which the last few by the same threads are kept.

    A dropped fence can only make two events seem unordered, and must follow the earlier one to order them.
    """

    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        self._records: dict[int, Record] = {}  # by time
        self._repeats: dict[tuple[Op, int], deque[int]] = defaultdict(deque)
        self._last_dropped = 0

    def __len__(self) -> int:
        return len(self._records)

    def add(self, threads: Array, record: Record) -> None:
        """The threads have just executed the fence."""
        now = self._ordering.now
        self._records[now] = record
        (times := self._repeats[self._ordering.op_of(now), int(threads[0])]).append(now)
        if len(times) > _REPEATS and not self._ordering.keeps_all:
            self._last_dropped = max(self._last_dropped, times[0])
            del self._records[times.popleft()]

    def since(self, time: int) -> Iterator[Record]:
        """The latest first."""
        for made, record in reversed(self._records.items()):
            if made < time:
                return
            yield record

    def confirm_unordered(self, earlier: Array) -> None:
        """None of the fences that are kept has ordered these events."""
        if self._last_dropped and (earlier & TIME < self._last_dropped).any():
            raise Forgotten
