"""Records a run for the arguments: every access, and each thread's state as it enters a contest."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import Barrier, ClusterArrive, Collective, Exit, Fence, Grid, Op
from ptxgen.sizes import WARP
from ptxgen.verify.contention.contests import AnyBarrier, Contest, Unproved
from ptxgen.verify.contention.joint_grid import JointGrid
from ptxgen.verify.contention.log import Log
from ptxgen.verify.contention.unread import UnreadResults
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.memory.races import Races
from ptxgen.verify.order.sc_fences import SequentialFences
from ptxgen.verify.order.vector_clocks import TIME, stamp
from ptxgen.verify.values.tracker import Meeting, Tracker

MAX_ACCESSES = 3_000_000
_LEAST_WORK, _WORK_FOR_A_STEP, _WORK_FOR_A_BLOCK = 15_000, 4, 200  # in steps of a world
TOO_LARGE = "the launch is too large for the argument about this"

# One thread's pass through a contest. `meeting` is the same for the lanes of a warp that go through together.
# It `is_blank` if the registers for inner tickets hold no value.
# `unset` are the contest's `offered` slots that hold none.
# `barriers` counts those of the whole block that it has reached before.
VISIT = np.dtype(
    [(name, np.int64) for name in ("lane", "pc", "view", "executed", "entered", "left", "meeting")]
    + [(name, np.int64) for name in ("accessed", "is_blank", "unset", "barriers")]
)


class Visits:
    """`current` numbers each lane's visit while it is inside, and is -1 otherwise."""

    def __init__(self, contest: Contest, trace: "Trace") -> None:
        self.contest, self.grid, self.ordering, self.trace = contest, trace.grid, trace.ordering, trace
        self.current = np.full(self.grid.size, -1)
        self.rows, self.unread = np.zeros(0, VISIT), UnreadResults(contest, self.grid.size)
        self._snapshots: dict[int, list[tuple[Array, Array]]] = defaultdict(list)

    def registers(self, slot: int) -> Array:
        """A slot's value at the start of each visit."""
        if self.grid.program.slots[slot].kind != "register":
            return self.grid.values(slot, self.rows["lane"])
        values = np.zeros(len(self.rows), self.grid.program.slots[slot].dtype)
        for numbers, part in self._snapshots[slot]:
            values[numbers] = part
        return values

    def enter(self, pc: int, lanes: Array) -> Array:
        """Gives the lanes that were not inside yet."""
        if len(lanes := lanes[self.current[lanes] < 0]):
            ordering, rows = self.ordering, np.zeros(len(lanes), VISIT)
            rows["lane"], rows["pc"], rows["entered"], rows["left"] = lanes, pc, ordering.now, TIME
            rows["view"] = ordering.clocks.join(ordering.happened[lanes], stamp(lanes, ordering.now))
            rows["executed"], rows["accessed"] = ordering.executed[lanes], self.trace.last_access[lanes]
            rows["barriers"] = self.trace.barriers[lanes]
            self.current[lanes] = numbers = len(self.rows) + np.arange(len(lanes))
            self.rows = np.concatenate((self.rows, rows))
            for slot in members(self.contest.flow.live[pc]):
                if self.grid.program.slots[slot].kind == "register":
                    self._snapshots[slot].append((numbers, self.grid.values(slot, lanes)))
        return lanes

    def leave(self, lanes: Array) -> Array:
        """Gives the lanes that were inside."""
        lanes = lanes[self.current[lanes] >= 0]
        self.unread.leave(lanes, self.current[lanes])
        self.rows["left"][self.current[lanes]], self.current[lanes] = self.ordering.now + 1, -1
        return lanes

    def meet(self, lanes: Array) -> None:
        for _, at in groups(lanes // WARP):
            if not len(visits := self.current[lanes[at]][self.current[lanes[at]] >= 0]):
                continue
            met = self.rows["meeting"][visits]
            self.rows["meeting"][visits] = np.where(met, met, met.max() or visits[0] + 1)


class Trace(Tracker):
    """The run is one schedule of many, so it keeps only the order that all of them have.

    What a contest does is left out of shadow memory, and a thread forgets on leaving what it may have learnt
    there by luck. `on_writes` are called with the numbers of new strong writes, and `on_step` before each
    step.
    """

    def __init__(self, races: Races, fences: SequentialFences, contests: list[Contest]) -> None:
        self.history, self.ordering, self.fences = races.history, races.ordering, fences
        self.grid = JointGrid(self.ordering.machine)
        self.log, code = Log(self.grid, self.ordering), self.grid.program.code
        self.last_access, self.barriers = np.zeros((2, self.grid.size), np.int64)
        self.visits = [Visits(contest, self) for contest in contests]
        self.varying = np.zeros(len(code), bool)
        self.varying[[pc for contest in contests for pc in contest.pcs - contest.sure_draws]] = True
        self.on_writes: list[Callable[[Op, Array], None]] = []
        self.on_step: list[Callable[[Op, Array], None]] = []
        self.inside = {pc: visits for visits in self.visits for pc in visits.contest.pcs}
        self._is_inside = np.zeros(self.grid.size, bool)
        self.forgets = [visits for visits in self.visits if _learns_by_luck(visits.contest)]
        self._saved = [clocks.copy() for clocks in self._clocks()]
        self._arrivals = np.zeros(self.grid.shape.blocks // self.grid.shape.cluster_size, np.int64)
        self._work = 0
        self._written = self.history.count
        races.is_set_aside = self._record
        self.history.lucky_reads = {code[pc] for pc in np.flatnonzero(self.varying)}

    def spend(self, work: int, op: Op) -> None:
        """An argument that fails must leave time for the search. So its work is held to that of a few
        runs."""
        machine, self._work = self.ordering.machine, self._work + work
        machine.check_time()
        if (
            self._work
            > _LEAST_WORK + _WORK_FOR_A_STEP * machine.steps + _WORK_FOR_A_BLOCK * self.grid.shape.blocks
        ):
            raise Unproved(TOO_LARGE, op)

    def step(self, grid: Grid, op: Op, lanes: Array) -> None:
        if self._written < self.history.count:
            rows, self._written = np.arange(self._written, self.history.count), self.history.count
            rows = rows[self.history.rows["depth"][rows] > 0]
            for time, at in groups(self.history.rows["stamp"][rows] & TIME):
                for call in self.on_writes:
                    call(self.ordering.op_of(time), rows[at])
        inside, lanes = self.inside.get(op.pc), grid.first + lanes
        if inside or self._is_inside[lanes].any():
            self._move(op, lanes, None if isinstance(op, Exit) else inside)
        if isinstance(op, Barrier) and op.count is None:
            self.barriers[lanes] += 1
        for visits in self.visits:
            visits.unread.step(op, lanes, reads_all=op.polls or inside is not None)
        for call in self.on_step:
            call(op, lanes)

    def exchange(self, meeting: Meeting) -> None:
        """Copies of an instruction meet as one, so `meeting.op` may be a copy that no lane is at."""
        for inside in filter(None, dict.fromkeys(self.inside.get(op.pc) for op, _ in meeting.copies)):
            for team in meeting.teams:
                inside.meet(meeting.grid.first + meeting.lanes[team])

    def _move(self, op: Op, lanes: Array, inside: Visits | None) -> None:
        for visits in self.visits:
            if visits is not inside and len(left := visits.leave(lanes)) and visits in self.forgets:
                for clocks, saved in zip(self._clocks(), self._saved, strict=True):
                    clocks[..., left] = saved[..., left]
                if visits.contest.always_meets:  # whichever barrier was its last, that is over
                    o = self.ordering
                    o.executed[left] = o.clocks.join(o.executed[left], o.last_barrier[left])
        self._is_inside[lanes] = inside is not None
        if inside and len(entered := inside.enter(op.pc, lanes)):
            for clocks, saved in zip(self._clocks(), self._saved, strict=True):
                saved[..., entered] = clocks[..., entered]
        if inside and isinstance(op, Collective) and op.orders_memory:
            inside.meet(lanes)
        if inside and isinstance(op, ClusterArrive) and inside in self.forgets:
            self._arrive(inside, lanes)

    def _arrive(self, visits: Visits, lanes: Array) -> None:
        """A cluster passes one of a contest's cluster barriers in every order. So its threads need not forget
        what each of them knew on entry."""
        shape, clocks = self.grid.shape, self.ordering.clocks
        np.add.at(self._arrivals, shape.cluster_number(lanes), 1)
        full = np.flatnonzero(self._arrivals == shape.threads * shape.cluster_size)
        self._arrivals[full], width = 0, shape.stride * shape.cluster_size
        lanes = (full[:, None] * width + np.arange(width)).ravel()
        if len(lanes := lanes[visits.current[lanes] >= 0]):
            entries = stamp(lanes, visits.rows["entered"][visits.current[lanes]])
            teams = full.searchsorted(lanes // width)
            for saved in self._saved[:2]:
                saved[lanes] = clocks.gather_teams(teams, clocks.join(saved[lanes], entries))[teams]

    def _clocks(self) -> tuple[Array, ...]:
        o = self.ordering
        return o.happened, o.executed, o.fenced, o.flushed, o.unacquired

    def _record(self, batch: Batch) -> bool:
        """Gives whether the accesses depend on the schedule."""
        op, threads = self.ordering.op_of(self.ordering.now), batch.threads
        if op.pc in self.inside and not self._is_inside[threads].all():
            raise Unproved("this is part of a poll too", op)
        self.log.add(op, batch)
        if self.log.count > MAX_ACCESSES:
            raise Unproved(TOO_LARGE, op)
        self.last_access[threads] = batch.stamps
        return bool(self.varying[op.pc])


def _learns_by_luck(contest: Contest) -> bool:
    """Whether it has any synchronisation that another schedule could skip, or pair up in another way."""
    return any(
        op.polls or isinstance(op, AnyBarrier | Collective | Fence) if op.pc in contest.arms else op.polls
        for op in contest.ops
        if op.pc not in contest.sure_draws
    )
