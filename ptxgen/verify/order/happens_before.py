"""The vector clocks of each thread, and how releases, acquires, fences and barriers advance them."""

from __future__ import annotations

import numpy as np

from ptxgen.arrays import are_equal
from ptxgen.backend import Array
from ptxgen.sim.api import Grid, Machine, Op, Undecided
from ptxgen.sim.events import Scope
from ptxgen.sizes import WARP
from ptxgen.verify.order.event_log import EventLog
from ptxgen.verify.order.vector_clocks import TIME, TIME_BITS, Clocks, stamp

LEVELS = (Scope.CTA, Scope.CLUSTER, Scope.DEVICE, Scope.GPU)
_MEMBAR = "what a thread fences with `__threadfence()` before a barrier is visible after it, as with `membar`"


class Ordering:
    """Two clocks for each thread.

    `happened` is the memory model's happens-before, and decides races. `executed` is *executes-before*: it
    also advances when a thread waits for another without acquiring. It tells which writes a read cannot see
    because they are made only after it.

    A release is held as one clock for each of `LEVELS`. The clock at a level holds the releases of at least
    that scope, by threads within that scope.

    Unless the run `keeps_all`, its checks may drop old records: see `Forgotten`.
    """

    def __init__(self, machine: Machine, *, keeps_all: bool) -> None:
        self.machine, self.keeps_all = machine, keeps_all
        threads = self.threads = sum(grid.size for grid in machine.grids)
        self.clocks = Clocks(threads, machine.budgets.memory)
        self.happened, self.executed, self.last_event, self.last_poll = np.zeros((4, threads), np.int64)
        self.fenced = np.zeros((len(LEVELS), threads), np.int64)  # what a later strong write releases
        self.has_peers = len({grid.launch.device for grid in machine.grids}) > 1
        # What is before a known `fence.sc` of the widest scope; with peers, also of one device's.
        self.flushed = np.zeros((1 + self.has_peers, threads), np.int64)
        self.unacquired = np.zeros((len(LEVELS), threads), np.int64)  # what a later fence acquires
        self.domains = np.concatenate([_domains(grid) for grid in machine.grids], axis=1)
        self.owners: dict[int, int] = {}  # the thread of each actor that is one thread's copies
        self.barrier_actors: list[
            int
        ] = []  # their stamps tell only that a phase of a named barrier has ended
        self.last_barrier = np.zeros(threads, np.int64)  # that stamp, of the last one that each has waited at
        self.now, self.events = 0, EventLog()

    def tick(self, op: Op, threads: Array, *, of_threads: bool = True) -> Array:
        """Stamps for a new event of these threads, or else of a barrier that they use."""
        now = self.now = self.now + 1
        self.events.add(op, threads[0])
        if of_threads:
            self.last_event[threads] = now
        if now > TIME:
            raise Undecided("the run has more events than the verifier can number: use a smaller launch")
        return stamp(threads, now)

    def op_of(self, event: int) -> Op:
        return self.events.op(event & TIME)

    def kinds_of(self, events: Array) -> Array:
        """A number for each event, which those of one instruction share."""
        times, which = np.unique(events & TIME, return_inverse=True)
        return np.array([id(self.events.op(time)) for time in times.tolist()], np.int64)[which]

    def thread_of(self, event: int) -> int:
        """For a copy, the thread that started it."""
        actor = event >> TIME_BITS
        return actor if actor < self.threads else self.owners.get(actor, self.events.thread(event & TIME))

    def sees(self, threads: Array, stamps: Array) -> Array:
        """Whether the events happen before what the threads do next."""
        seen: Array = (stamps >> TIME_BITS == threads) | self.clocks.knows(self.happened[threads], stamps)
        return seen

    def sees_each(self, threads: Array, stamps: Array) -> Array:
        """As `sees`, with a row for each thread and a column for each event."""
        seen = self.clocks.knows_each(self.happened[threads], stamps)
        seen |= stamps >> TIME_BITS == threads[:, None]
        return seen

    def follows(self, threads: Array, stamps: Array) -> Array:
        """Whether the events execute before what the threads do next."""
        seen: Array = (stamps >> TIME_BITS == threads) | self.clocks.knows(self.executed[threads], stamps)
        return seen

    def distance(self, threads: Array, others: Array) -> Array:
        """The narrowest scope that holds both."""
        blocks, clusters, devices, _ = self.domains
        far = clusters[threads] != clusters[others]
        farthest = devices[threads] != devices[others] if self.has_peers else far
        scopes: Array = 1 + (blocks[threads] != blocks[others]) + far + farthest
        return scopes

    def spelling(self, scope: Scope) -> str:
        """As in PTX."""
        return ("cta", "cluster", "gpu", "sys" if self.has_peers else "gpu")[scope - 1]

    def separation(self, threads: Array, others: Array) -> Array:
        """Like `distance`, but 0 within a warp."""
        return np.asarray(self.distance(threads, others) * (threads // WARP != others // WARP))

    def released(self, threads: Array, stamps: Array, scope: Scope, *, releases: bool) -> Array:
        """What a strong write of each thread makes available, by level."""
        clocks: Array = self.fenced[:, threads]
        if releases:
            clocks[:scope] = self.clocks.join(self.happened[threads], stamps)
        # By the axioms a fence serves only its own thread's signals. The manual promises more for `membar`.
        for reach, flushed in zip(LEVELS[::-1], self.flushed[:, threads], strict=False):
            adds = (
                scope >= reach
                and flushed.any()
                and not self.clocks.covers(clocks[reach - 1], flushed, 0 * flushed).all()
            )
            if adds and self.machine.assume(_MEMBAR):
                clocks[:reach] = [self.clocks.join(level, flushed) for level in clocks[:reach]]
        return clocks

    def acquire(self, threads: Array, released: Array, scope: Scope) -> None:
        """Take in what a strong read has found: up to `scope` now, and the rest at a later fence."""
        for index, clocks in enumerate(released):
            if not np.count_nonzero(clocks) or (0 < index < scope and are_equal(clocks, released[index - 1])):
                continue
            known = self.happened if index < scope else self.unacquired[index]
            known[threads] = self.clocks.join(known[threads], clocks)

    def wait_for(self, threads: Array, clocks: Array) -> None:
        self.executed[threads] = self.clocks.join(self.executed[threads], clocks)

    def meet(self, op: Op, threads: Array, teams: Array, *, orders_memory: bool) -> None:
        """The threads of each team wait for each other. `teams` numbers them from 0."""
        executed, happened = self.gathered(self.tick(op, threads), teams, with_happened=orders_memory)
        self.executed[threads] = executed[teams]
        if orders_memory:
            self.happened[threads] = happened[teams]
            self.share_flushed(threads, teams)

    def gathered(self, stamps: Array, teams: Array, *, with_happened: bool = True) -> tuple[Array, Array]:
        """For each team, all that executes before its events of now, and all that happens before them."""
        threads = stamps >> TIME_BITS
        executed, happened = self.executed[threads], self.happened[threads]
        before = self.clocks.gather_teams(teams, executed, stamps)
        if not with_happened or are_equal(executed, happened):
            return before, before
        return before, self.clocks.gather_teams(teams, happened, stamps)

    def share_flushed(self, threads: Array, teams: Array) -> None:
        """The threads of each team have passed a barrier together."""
        for known in self.flushed:
            if (flushed := known[threads]).any():
                known[threads] = self.clocks.gather_teams(teams, flushed)[teams]

    def fence(self, op: Op, threads: Array, stamps: Array, *, is_sequential: bool) -> None:
        if op.acquires:
            self.acquire(threads, self.unacquired[: op.scope, threads], op.scope)
            self.unacquired[: op.scope, threads] = 0
        if op.releases:
            self.fenced[: op.scope, threads] = self.clocks.join(self.happened[threads], stamps)
        for reach, flushed in zip(LEVELS[::-1], self.flushed, strict=False):
            if is_sequential and op.scope >= reach:
                flushed[threads] = self.fenced[reach - 1, threads]


class Stream:
    """Gives a thread a second actor for work that completes later and in order, such as its copies."""

    def __init__(self, ordering: Ordering) -> None:
        self.ordering = ordering
        self._actors = np.zeros(ordering.threads, np.int64)

    def issue(self, threads: Array) -> Array:
        if len(fresh := threads[self._actors[threads] == 0]):
            self._actors[fresh] = self.ordering.clocks.new_actors(len(fresh))
            self.ordering.owners.update(zip(self._actors[fresh].tolist(), fresh.tolist(), strict=True))
        return self.until(threads, self.ordering.now)

    def until(self, threads: Array, times: Array | int) -> Array:
        """Stamps that stand for all that the threads started by then."""
        actors = self._actors[threads]
        return np.where((actors != 0) & (times != 0), stamp(actors, times), 0)


def _domains(grid: Grid) -> Array:
    """For each level and lane, the first thread of its block, its cluster, its device and the system."""
    lanes, block = np.arange(grid.size), grid.shape.stride
    threads = grid.first + lanes
    device = next(other.first for other in grid.machine.grids if other.launch.device == grid.launch.device)
    cluster = threads - lanes % (block * grid.shape.cluster_size)
    return np.array([threads - lanes % block, cluster, 0 * lanes + device, 0 * lanes])
