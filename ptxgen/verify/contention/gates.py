"""Finds the loops that take locks, and checks that a thread leaves one only with the lock, and always
alike."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ptxgen.analysis import graph
from ptxgen.arrays import expand
from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import Access, Atomic, Exit, Fence, Flow, Load, Op
from ptxgen.sim.events import Scope
from ptxgen.verify.contention.contests import Contest, Unproved, carried
from ptxgen.verify.contention.exploration import Exploration
from ptxgen.verify.contention.probes import Probes
from ptxgen.verify.contention.readable import OPTION, Readable
from ptxgen.verify.contention.slices import Slice
from ptxgen.verify.contention.stepping import Stepper
from ptxgen.verify.contention.teams import Sharing, Teams
from ptxgen.verify.contention.tickets import Demand, Tickets
from ptxgen.verify.contention.trace import Trace, Visits
from ptxgen.verify.contention.worlds import Worlds
from ptxgen.verify.order.vector_clocks import stamp
from ptxgen.verify.spin.expiry import hidden_slots
from ptxgen.verify.spin.regions import regions_of

_TAKING = ("cas", "exch", "or")


class Lock(NamedTuple):
    """The values of a lock's word, and the scope that holds all that could use it."""

    free: int
    held: set[int]
    reach: Scope


def gate_of(flow: Flow, op: Op) -> frozenset[int] | None:
    """If the operation is part of a spin that retries a `cas` or an `exch` of one word, all that spin's
    reads."""
    regions = regions_of(flow)
    spins = (region for other in flow.code if (region := regions.at(other)) and op.pc in region.pcs)
    pcs = set[int]().union(*(region.pcs for region in spins))
    polls = {pc for pc in pcs if flow.polls(flow.code[pc])}
    takes = [pc for pc in polls if isinstance(atomic := flow.code[pc], Atomic) and atomic.operator in _TAKING]
    reads = polls & graph.reachable(flow.predecessors, takes, lambda pc: pc in polls or _is_silent(flow, pc))
    retried = {pc for pc in reads for header, loop in flow.loops.items() if pc in loop and header in pcs}
    moves = any(
        carried(flow, pc) & bits(flow.code[pc].controls) or regions.is_update_loop(flow.code[pc])
        for pc in retried
    )
    return frozenset(reads) if op.pc in reads and retried and not moves else None


def gate(flow: Flow, reads: frozenset[int]) -> Contest:
    """It goes on up to the first effect that is not one of its reads."""
    pcs = graph.reachable(flow.successors, reads, lambda pc: pc in reads or _is_silent(flow, pc))
    return Contest(flow, set(reads), pcs, set(), set())


def _is_silent(flow: Flow, pc: int) -> bool:
    op = flow.code[pc]
    is_local = op.thread_local and not isinstance(op, Exit) and pc not in flow.must_trap
    return is_local or (isinstance(op, Fence) and op.in_wait_loop)


class _LockValues(Readable):
    """A lock is free, or held for a while. To take it is to win it, and to gain a marker."""

    def __init__(self, trace: Trace, locks: dict[int, Lock]) -> None:
        self.locks, self.rivals = locks, defaultdict(dict)
        self._marker = stamp(trace.ordering.clocks.new_actors(1), 1)[0]

    def options(self, op: Access, locations: Array, parties: Array, views: Array) -> tuple[Array, Array]:
        if not set(locations.tolist()) <= self.locks.keys() or op.size > op.word or op.count > 1:
            raise Unproved("this spin reads something besides a lock", op)
        locks = [self.locks[location] for location in locations.tolist()]
        owners, offsets = expand(np.array([1 + len(lock.held) for lock in locks]))
        options, takes = np.zeros(len(owners), OPTION), np.flatnonzero(offsets == 0)
        options["value"][:, 0] = [value for lock in locks for value in (lock.free, *lock.held)]
        options["is_stale"], options["won"][takes] = offsets > 0, locations + 1
        if isinstance(op, Atomic):
            options["gains"][takes, [lock.reach - 1 for lock in locks]] = self._marker
        return options, owners


class _GateStepper(Stepper):
    """A thread must leave with the clocks and the lock that it would have after one try that succeeds."""

    takes_lock = True
    readable: _LockValues

    def answer(
        self, worlds: Worlds, op: Load | Atomic, rows: Array, locations: Array, options: Array
    ) -> Array:
        writes = super().answer(worlds, op, rows, locations, options)
        made, found, state = self.accesses.pop(), options["value"][:, 0], worlds.worlds
        takes: Array = writes & (options["won"] != 0)
        is_held = [
            int(v) in self.readable.locks[at].held
            for v, at in zip(made["value"][:, 0], locations.tolist(), strict=True)
        ]
        is_right = np.where(takes, is_held, ~writes | (made["value"][:, 0] == found)) & (state["won"] == 0)
        reach = max(self.readable.locks[at].reach for at in locations.tolist())
        if not is_right.all() or op.scope < reach:
            raise Unproved("this does not simply take a lock that is free, and leave one that is held", op)
        state["writes"] = 0
        return takes


def check_gate(visits: Visits, trace: Trace, locks: dict[int, Lock]) -> None:
    """The real run has left each visit with the lock, so every way through must end as that did."""
    contest, flow = visits.contest, visits.contest.flow
    written = bits(slot for op in contest.ops for slot in op.writes) & ~hidden_slots(flow)
    exits = {to for pc in contest.pcs for to in flow.successors[pc]} - contest.pcs
    wanted = {pc: flow.needed[pc] & written for pc in exits}
    needs = Slice(contest, wanted, {}, contest.sources)
    if (visits.current >= 0).any():
        raise Unproved("a thread gets past this spin without taking a lock", flow.code[min(contest.sources)])
    teams = Teams(visits, needs, Sharing.BLOCK, np.zeros(len(visits.rows), np.int64))
    stepper = _GateStepper(teams, needs, _LockValues(trace, locks))
    Exploration(stepper, Tickets(trace.history, set(), set()), Demand(), Probes({}, {}), 0).run()
