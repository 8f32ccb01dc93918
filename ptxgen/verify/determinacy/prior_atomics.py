"""Checks that a poll accepts the same values whatever else the atomic before it could have given."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ptxgen.arrays import distinct
from ptxgen.backend import Array
from ptxgen.sim.api import Flow
from ptxgen.verify.determinacy.candidates import Candidates
from ptxgen.verify.spin.alike import used_part
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.variants import replay_with


@dataclass
class PriorAtomicReview:
    """The arrays are those of a `ReadReview`, with one entry for each candidate."""

    iteration: Iteration
    flow: Flow
    reads: Array
    found: Array
    rejected: Array

    def differences(self, candidates: Candidates, leaders: Array) -> Iterator[tuple[int, dict[int, int]]]:
        """Each word whose order matters, and the registers that it changes if that is all it does."""
        assert self.iteration.prior_atomic
        op, writes = self.iteration.prior_atomic
        alike: dict[bytes, int] = {}
        checked = set()
        for row, write in zip(leaders.tolist(), candidates.rows[writes], strict=True):
            if chain := candidates.unordered.get(int(write["base"])):
                results = chain.values_before(int(write["depth"]))
                if (case := (row, chain.location, chain.kinds[write["depth"]])) in checked:
                    continue
                checked.add(case)
                # If a lane in the same state has been compared with all results, its own stands for them.
                if results is not None and (first := alike.setdefault(self._state(row, results), row)) != row:
                    results = self.iteration.registers[op.results[0]][first : first + 1, None]
                differing = None if results is None else self._differences(row, results[:, 0])
                if differing is None or differing:
                    yield chain.location, differing or {}

    def _state(self, row: int, results: Array) -> bytes:
        """All that `_differences` depends on, apart from the lane's own result."""
        iteration, at = self.iteration, self.reads["row"] == row
        assert iteration.prior_atomic
        own = iteration.prior_atomic[0].results[0]
        parts = [values[row] for slot, values in iteration.registers.items() if slot != own]
        parts += [iteration.keys[row], iteration.values[row], np.array(len(results)), results]
        parts += [self.reads["column"][at], self.found["value"][at], self.rejected[at]]
        return b"".join(part.tobytes() for part in parts)

    def _differences(self, row: int, results: Array) -> dict[int, int] | None:
        """The registers that other results change, or None if they change more than registers."""
        iteration, at = self.iteration, np.flatnonzero(self.reads["row"] == row)
        values = iteration.replacing(self.reads["row"][at], self.reads["column"][at], self.found["value"][at])
        # The lane's own values come last, so that there is a variant even if it read nothing.
        values, rejected = np.vstack((values, iteration.values[[row]])), np.append(self.rejected[at], False)
        assert iteration.prior_atomic
        used = used_part(self.flow, iteration.prior_atomic[0].results[0], results)
        results = results[distinct(used)[0]]
        variants = np.tile(values, (len(results), 1, 1))
        outcomes = replay_with(iteration, np.full(len(variants), row), variants, results.repeat(len(values)))
        diverging = outcomes.diverges | (outcomes.rejected != np.tile(rejected, len(results)))
        return None if diverging.any() or outcomes.stores_differ else outcomes.registers
