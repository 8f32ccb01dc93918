"""Names the usual mistakes behind a strong read whose value varies."""

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Load, Op
from ptxgen.verify.determinacy.equal_data import OTHER_DATA, hold_data
from ptxgen.verify.determinacy.split_loads import has_split_load, is_wide_load
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.vector_clocks import actor_of
from ptxgen.verify.order.write_history import History
from ptxgen.verify.report.explanations import Conflict, Explanations
from ptxgen.verify.report.findings import OrderFault
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.variants import replay_changed


class ReadFaults:
    def __init__(self, iteration: Iteration, history: History, explanations: Explanations) -> None:
        self.iteration, self.history, self.explanations = iteration, history, explanations
        self.rows = history.rows

    def split_load(self, reads: Array, values: Array) -> OrderFault | None:
        """Would the poll end otherwise if one half of a `.b128` came from one of these rejected values?"""
        iteration = self.iteration
        # Compilers peel a poll, so the load that passed need not be the one that a retry runs.
        if not (iteration.region and has_split_load(iteration.grid.program, iteration.region)):
            return None
        wide = [n for n, step in enumerate(iteration.columns) if is_wide_load(step.op)]
        at = np.flatnonzero(np.isin(reads["column"], wide))
        rows, columns = reads["row"][at], reads["column"][at]
        old, new = values[at], iteration.values[rows, columns]
        old[(old == new) & hold_data(self.history, reads["newest"][at])[:, None]] ^= OTHER_DATA
        for half in np.eye(2, dtype=bool) if len(at) else ():
            outcomes = replay_changed(iteration, rows, columns, np.where(half, old, new))
            for read in reads[at[outcomes.differs & ~outcomes.rejected]][:1]:
                return self.explanations.split_load(self.conflict(read))
        return None

    def unordered_volatile(self, op: Op, read: Array, candidate: Array) -> OrderFault | None:
        """`volatile` in shared memory is meant for lockstep, where `relaxed` is meant for a race."""
        location = self.rows["location"][[read["oldest"]]]
        if isinstance(op, Load) and op.is_volatile and self.iteration.grid.spaces.owners(location)[0] >= 0:
            return self.explanations.unordered_volatile(self.conflict(read, int(candidate["write"])))
        return None

    def idle_poll(self, op: Op, reads: Array, found: Array) -> OrderFault | None:
        """A poll that succeeds on the word's earlier value has not waited for the store that it may see."""
        writes = self.rows[np.maximum(found["write"], reads["newest"])]
        idle = (reads["taken"] == reads["oldest"]) & ~writes["atomic"] & (writes["depth"] > 0)
        # A seqlock reads its word twice, and is content with the earlier data.
        keys = np.sort(self.iteration.keys[reads["row"]])
        idle &= ~((keys[:, 1:] == keys[:, :-1]) & (keys[:, 1:] != 0)).any(axis=1)
        for at in np.flatnonzero(idle)[:1] if isinstance(op, Load) else ():
            return self.explanations.idle_poll(self.conflict(reads[at], int(found["write"][at])))
        return None

    def conflict(self, read: Array, candidate: int = 0) -> Conflict:
        """Between the read and the newest write that it saw, or the candidate if that is later."""
        write, thread = self.rows[max(candidate, int(read["newest"]))], int(actor_of(read["stamp"]))
        accesses = Kind(True), int(write["stamp"]), Kind(False), int(read["stamp"])
        return Conflict(self.iteration.grid, int(write["location"]), thread, *accesses)
