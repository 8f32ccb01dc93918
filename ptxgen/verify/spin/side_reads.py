"""The words that a poll reads only in iterations that fail, such as an abort flag or a reloaded pointer.

Only the iteration that succeeds is recorded, so these reads are found by the replays with older values. They
are recorded as reads outside any poll. So a plain one is checked for races, and a strong one becomes a
schedule dependence if it can see another value.
"""

from collections.abc import Iterator, KeysView

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Op
from ptxgen.verify.spin.steps import Step, only


class SideReads:
    """Holds what each word held when the poll passed. A key names a word, as in `Step`."""

    def __init__(self) -> None:
        self._values: dict[int, Array] = {}
        self.ops: dict[Op, set[int]] = {}  # and the keys that each reads

    @property
    def keys(self) -> KeysView[int]:
        return self._values.keys()

    def lookup(self, keys: Array) -> tuple[Array, Array]:
        """The values, and which keys have one."""
        values, found = np.zeros((len(keys), 2), np.uint64), np.zeros(len(keys), bool)
        for key, value in self._values.items():
            values[keys == key], found[keys == key] = value, True
        return values, found

    def keep(self, steps: list[Step], failed: Array, origins: Array) -> Iterator[Step]:
        """Keep the reads of the replay's rows that `failed`. Gives each once, by the lanes' own rows."""
        seen = set()
        for step in (only(step, failed[step.rows]) for step in steps):
            assert step.keys is not None
            reads, at = np.unique([origins[step.rows], step.keys], axis=1, return_index=True)
            if len(at) and (step.op, reads.tobytes()) not in seen:
                seen.add((step.op, reads.tobytes()))
                self.ops.setdefault(step.op, set()).update(reads[1].tolist())
                self._values.update(zip(reads[1].tolist(), step.values[at], strict=True))
                yield Step(step.op, reads[0], step.locations[at], reads[1], step.values[at])
