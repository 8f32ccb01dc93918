"""Replays a poll that `remembers` with every sequence of values that its reads can find, one after another.

The search is breadth first. It stops at a state that it has seen, and at one that only repeats an earlier
state of the same sequence with other timers, since that is just waiting.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ptxgen.arrays import distinct, expand
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import Op
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.remembering import looks_back
from ptxgen.verify.spin.replay import mix
from ptxgen.verify.spin.variants import Outcomes, VariantReplay

# Words with so few combinations of values vary together, as do all in a loop that `looks_back`.
# Otherwise each that has three or more varies alone.
_FEW_COMBINATIONS = 8
_MAX_SEQUENCES, _MAX_READS = 1 << 17, 200


def sequences(iteration: Iteration, found: Array, rejected: Array) -> Iterator[tuple[Outcomes, Array]]:
    """How they end, and the last candidate of each. `found` lists a read's candidates in coherence order."""
    reads, (first, end) = iteration.reads, np.zeros((2, *iteration.keys.shape), np.int64)
    cells = reads["row"], reads["column"]
    first[cells], end[cells] = (
        found["read"].searchsorted(np.arange(len(reads)), s) for s in ("left", "right")
    )
    assert iteration.region
    rows, free = _varying(
        iteration.keys, end - first, np.inf if looks_back(iteration.region) else _FEW_COMBINATIONS
    )
    at, final = first[rows], np.where(free, end[rows] - 1, -1)
    script, past = np.zeros((len(rows), 0), np.int64), np.zeros((len(rows), 0), np.uint64)
    numbers, seen = np.arange(len(rows)), np.zeros(0, np.uint64)
    while len(rows):
        replay = _Scripted(iteration, rows, found["value"], script, final[numbers])
        outcomes, column = replay.outcomes(), replay.next_column[replay.variants]
        state, whole = (mix(part[replay.variants], numbers) for part in replay.states)
        for position in at.T:
            state, whole = mix(state, position), mix(whole, position)
        outcomes.diverges |= (column < 0) & (rejected[at * free[numbers]] & free[numbers]).any(axis=1)
        going = np.flatnonzero((column >= 0) & (past != state[:, None]).all(axis=1) & ~np.isin(whole, seen))
        going = going[distinct(whole[going].view(np.int64))[0]] if len(going) else going
        counts = end[rows[going], column[going]] - at[going, column[going]]
        is_too_many = counts.sum() > _MAX_SEQUENCES or script.shape[1] == _MAX_READS
        outcomes.diverges[going] |= is_too_many
        yield outcomes, script[:, -1] if script.size else final.max(axis=1)
        if outcomes.diverges.any():
            return
        owners, offsets = expand(counts)
        seen, going = np.concatenate((seen, whole[going])), going[owners]
        rows, numbers, at, chosen = (
            rows[going],
            numbers[going],
            at[going],
            (np.arange(len(going)), column[going]),
        )
        at[chosen] += offsets
        script, past = (
            np.column_stack((script[going], at[chosen])),
            np.column_stack((past[going], state[going])),
        )


def _varying(keys: Array, counts: Array, most: float) -> tuple[Array, Array]:
    """The row of each search, and the columns that vary in it. The first column of a word stands for all."""
    is_repeat = np.tril(keys[:, :, None] == keys[:, None, :], -1).any(axis=2)
    counts = np.where(is_repeat, 1, np.maximum(counts, 1))
    combinations = counts.prod(axis=1, dtype=np.float64)
    together = np.flatnonzero((combinations > 1) & (combinations <= most))
    rows, columns = np.nonzero((counts > 2) & (combinations > most)[:, None])
    free = np.vstack((counts[together] > 1, np.arange(keys.shape[1]) == columns[:, None]))
    return np.concatenate((together, rows)), free


class _Scripted(VariantReplay):
    """The reads of the words that vary find the candidates in `script`, and from then on the `final` ones.

    `next_column` is what a row reads when its script is over, or -1. `states` hash its registers there: the
    needed ones, and all.
    """

    def __init__(self, iteration: Iteration, rows: Array, values: Array, script: Array, final: Array) -> None:
        super().__init__(iteration, rows, iteration.values[rows])
        before = (len(self.origins) - len(rows), 0), (0, 0)
        self._candidates, self._script = values, np.pad(script, before)
        self._final = np.pad(final, before, constant_values=-1)
        self._made, self._repeats = np.zeros((2, len(self.origins)), np.int64)
        self.next_column = np.full(len(self.origins), -1)
        self.states = np.zeros((2, len(self.origins)), np.uint64)
        self.rejected[self.variants] = True  # so that they may make side reads
        self.max_iterations += script.shape[1]

    def find(self, op: Op, rows: Array, keys: Array, held: Callable[[], Array]) -> tuple[Array, Array]:
        matches, length = self.keys[rows] == keys[:, None], self._script.shape[1]
        varies = (matches & (self._final[rows] >= 0)).any(axis=1)
        ours, columns = rows[varies], matches[varies].argmax(axis=1)
        made, chosen = self._made[ours], self._final[ours, columns]
        chosen[made < length] = self._script[ours[made < length], made[made < length]]
        self.values[ours, columns] = self._candidates[chosen]
        self._made[ours] += 1
        if len(ending := ours[made == length]):
            self.next_column[ending], flow = columns[made == length], self.region.flow
            for states, slots in zip(self.states, (flow.needed[op.pc], flow.live[op.pc]), strict=True):
                states[ending] = op.pc + 1
                for slot in members(slots & self.region.written):
                    states[ending] = mix(states[ending], self.registers[slot][ending])
        return super().find(op, rows, keys, held)

    def repeats(self, rows: Array) -> Array:
        self._repeats[rows] += self._made[rows] > self._script.shape[1]
        return np.asarray(rows[self._repeats[rows] < 2])
