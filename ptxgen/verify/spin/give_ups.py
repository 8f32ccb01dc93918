"""Shows, in one run of the patient program, that any number of threads may give up without harm.

Before a poll passes, its thread's way from the time-out to its exit is replayed, and those accesses are
checked for races as if it had made them too. That covers every mixture of threads that give up and threads
that do not, on two conditions:

- Only a poll that can itself time out waits for anything that such a thread does after its own poll. The
  waiter then just gives up as well.
- What a thread writes as it gives up is polled only as an abort flag, and the way out that this opens has
  been replayed too: from each read of the flag, straight to the exit. The loop may not remember its failed
  iterations.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ptxgen.arrays import last_of_each
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import Access, Op, Test
from ptxgen.sim.events import Proxy
from ptxgen.verify.order.vector_clocks import TIME, actor_of, stamp
from ptxgen.verify.report.assumptions import TRAPS_IN_TIME
from ptxgen.verify.report.findings import ScheduleDependence
from ptxgen.verify.spin.alternatives import Alternatives
from ptxgen.verify.spin.expiry import expiring_tests
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.remembering import remembers
from ptxgen.verify.spin.replay import NOWHERE
from ptxgen.verify.spin.steps import location_of
from ptxgen.verify.spin.way_out import Alarm, WayOut
from ptxgen.verify.spin.ways import aborts, failures, late_passes
from ptxgen.verify.sync.mbarriers import MBarriers

GIVES_UP = "this spin can give up, and other threads may depend on what it does then or would have done"


def can_time_out(iteration: Iteration) -> bool:
    """Whether the patient program keeps this poll from giving up."""
    region = iteration.region
    return region is not None and any(
        op.holds_back and op.pc in region.pcs for op in expiring_tests(region.flow)
    )


class GiveUps:
    def __init__(self, mbarriers: MBarriers) -> None:
        self.mbarriers, self.accesses = mbarriers, mbarriers.accesses
        self.ordering, self.history = self.accesses.ordering, self.accesses.races.history
        self._failed: list[Op] = []
        # Of the threads that could have given up at each poll: the first and the last of some next events.
        self._next_events: dict[Op, list[Array]] = defaultdict(list)
        self._leaving = NOWHERE  # the threads that could give up at the poll that is passing
        self._raised: dict[Alarm, Op] = {}
        self._writers, self._readers = (defaultdict[Alarm, set[Op]](set) for _ in range(2))
        self._heard: set[tuple[int, frozenset[Alarm]]] = set()  # the key of a side read, and the alarms tried
        self._polled: set[int] = set()  # the keys of the other reads whose records are dropped
        # What each thread knew after its last poll that can time out, and pairs of that and a later clock.
        self._since, self._stretches = np.zeros(self.ordering.threads, np.int64), list[Array]()

    def try_out(self, iteration: Iteration, alternatives: Alternatives) -> None:
        """The poll is about to pass."""
        times_out = can_time_out(iteration)
        if not (iteration.columns and (times_out or iteration.side_reads.keys)):
            return
        assert iteration.region
        failing, op = self._failing(alternatives), iteration.columns[0].op
        rows = alternatives.rows[failing]
        values = iteration.replacing(rows, alternatives.columns[failing], alternatives.values[failing])
        ways, values_of_ways = ours = failures(iteration.region, rows, values)
        if times_out:
            late = late_passes(iteration, rows, values)
            iteration.late = np.unique(late[0]["row"])
            ways, values_of_ways = (np.concatenate(pair) for pair in zip(ours, late, strict=True))
        if not len(ways):
            return
        threads = iteration.grid.first + iteration.lanes[np.unique(ways["row"])]
        next_events = stamp(threads, self.ordering.now + 1)
        iteration.gave_up = np.unique(rows)
        iteration.gave_up_on = iteration.names(
            rows, alternatives.columns[failing], alternatives.values[failing]
        )
        if times_out:
            way_out = self._way_out(iteration, ways, values_of_ways)
            if times_out := not way_out.only_traps:
                self._stretches.append(np.array([self._since[threads], self._known(threads)]))
                self._check(op, way_out)
                self._leaving = threads
            else:
                iteration.grid.machine.remarks[TRAPS_IN_TIME] = None
        alarms = {(key, value) for key, value in self._raised if key in iteration.side_reads.keys}
        iteration.aborts = bool(alarms)
        for alarm in alarms:
            readers = [reader for reader, keys in iteration.side_reads.ops.items() if alarm[0] in keys]
            self._check(op, self._way_out(iteration, *aborts(iteration.region, rows, values, readers), alarm))
            self._readers[alarm].update(readers)
        if alarms and remembers(iteration.region):
            self._failed.append(op)
        self._heard.update((key, frozenset(alarms)) for key in iteration.side_reads.keys)
        if times_out or alarms:
            self._next_events[op].append(np.array([next_events] * 2))

    def overhear(self, keys: Array) -> None:
        """These side reads are made on the way round a vote, where no way out is tried."""
        self._heard.update((key, frozenset()) for key in keys.tolist())

    @property
    def polls(self) -> list[Op]:
        """Those at which some thread can give up."""
        return list(self._next_events)

    def passed(self) -> None:
        threads, self._leaving = self._leaving, NOWHERE
        self._since[threads] = self._known(threads)

    def dependences(self, iterations: list[Iteration]) -> Iterator[ScheduleDependence]:
        """After the run: the polls for which a condition does not hold."""
        self._stretches.append(np.array([self._since, self._known(np.arange(self.ordering.threads))]))
        self._check_stretches()
        self._failed += [op for alarm, op in self._raised.items() if not self._is_heeded(alarm, iterations)]
        for alarm, writers in self._writers.items():  # an alarm's value can depend on the schedule too
            for writer in writers:
                self.accesses.races.flows[writer] |= self._readers[alarm]
        yield from (ScheduleDependence(op, GIVES_UP) for op in self._failed)

    def forget(self, iterations: list[Iteration], horizon: int) -> None:
        """These are dropped. Each thread's next events up to the `horizon` become one range for each poll."""
        self._polled.update(
            key for old in iterations if not old.is_aside for key in old.keys.ravel().tolist()
        )
        self._check_stretches()
        for parts in self._next_events.values():
            count = sum(int(part[1, 0]) & TIME <= horizon for part in parts)
            if count > 1:
                firsts, lasts = np.concatenate(parts[:count], axis=1)
                ends = (np.sort(at[last_of_each(actor_of(at))]) for at in (firsts[::-1], lasts))
                parts[:count] = [np.array(list(ends))]

    def _check_stretches(self) -> None:
        """No thread may have learnt of a next event in one. None can have learnt of one that is to come."""
        if self._stretches:
            before, after = np.unique(np.concatenate(self._stretches, axis=1), axis=1)[:, :, None]
            knows, self._stretches = self.ordering.clocks.knows, []
            for op, parts in self._next_events.items():
                if any((knows(after, first) & ~knows(before, last)).any() for first, last in parts):
                    self._failed.append(op)

    def _way_out(
        self, iteration: Iteration, ways: Array, values: Array, alarm: Alarm | None = None
    ) -> WayOut:
        way_out = WayOut(iteration, ways, values, alarm)
        live = list(members(way_out.region.flow.live[way_out.region.start]))
        way_out.undefined = self.accesses.judge.undefined.held_by(way_out.grid, way_out.lanes, live)
        way_out.run()
        return way_out

    def _known(self, threads: Array) -> Array:
        return self.ordering.clocks.join(self.ordering.executed[threads], self.ordering.happened[threads])

    def _failing(self, alternatives: Alternatives) -> Array:
        """Those on which the poll goes round again, and which it can really find."""
        iteration, outcomes = alternatives.iteration, alternatives.outcomes
        failing: Array = alternatives.other[outcomes.rejected if outcomes else []]
        for column, step in enumerate(iteration.columns):
            if isinstance(step.op, Test):
                unsure = self.mbarriers.uncertain(iteration.grid, iteration.lanes[step.rows], step.locations)
                is_sure = np.isin(alternatives.rows[failing], step.rows[~unsure])
                failing = failing[~(is_sure & (alternatives.columns[failing] == column))]
        return failing

    def _check(self, poll: Op, way_out: WayOut) -> None:
        grid = way_out.grid
        # A block must outlive its copies, and the accesses of other blocks to its shared memory.
        may_exit = grid.shape.cluster_size == 1 and all(op.proxy is Proxy.GENERIC for op in grid.program.code)
        if way_out.reads_undefined or not (may_exit and way_out.all_exit):
            self._failed.append(poll)
            return
        for step in (step for step in way_out.accesses if not grid.spaces.is_local(step.locations).all()):
            assert isinstance(step.op, Access)
            lanes, locations = np.unique([way_out.lanes[step.rows], step.locations], axis=1)
            self.accesses.possible(grid, step.op, grid.first + lanes, locations)
        for alarm, writers in way_out.raised.items():
            self._raised[alarm] = poll
            self._writers[alarm] |= writers

    def _is_heeded(self, alarm: Alarm, iterations: list[Iteration]) -> bool:
        """Whether every strong read of the word is a side read that has been tried with this value."""
        key, value = alarm
        # An access of another size would have raced with the write.
        is_used = key in self._polled or location_of(np.array(key)) in self.history.writes()["location"]
        if is_used or any(key in iteration.keys for iteration in iterations if not iteration.is_aside):
            return False
        hearers = [alarms for heard, alarms in self._heard if heard == key]
        is_only = value is not None and sum(other == key for other, _ in self._raised) == 1
        return not hearers or (is_only and all(alarm in alarms for alarms in hearers))
