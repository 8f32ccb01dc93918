"""The order that mbarriers give, and the ways in which their protocols go wrong."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.sim.arrays import groups
from ptxgen.sim.grid import Grid
from ptxgen.sim.ops.copies import BulkCopy
from ptxgen.sim.ops.mbarrier import BYTES, ArriveAfterCopies, BarrierOp, Init, MBarrier, Test, Transact
from ptxgen.sim.program import Op, Scope
from ptxgen.sizes import WARP
from ptxgen.verify.accesses import Accesses
from ptxgen.verify.clocks import TIME, actor_of, stamp
from ptxgen.verify.findings import Doubt, Doubts, OrderFault
from ptxgen.verify.ordering import Stream
from ptxgen.verify.phases import Phases
from ptxgen.verify.races import Batch
from ptxgen.verify.stories import IN_STEP, Kind

_USE = Kind(True, Scope.GPU, BYTES, on_barrier=True)
_OVERTAKING_HELP = (
    "a wait can tell only the parity of a phase: make every waiter pass each phase before the next can end, "
    "with an arrival that follows its wait, or with a barrier; if one lane acts for its warp, put "
    "`__syncwarp()` between the wait and that act, or let only that lane wait"
)


class MBarriers:
    """`overtaken` is the first wait that can end in the wrong phase. The run goes on, and may then hang."""

    def __init__(self, accesses: Accesses, copies: Stream, doubts: Doubts) -> None:
        self.accesses, self.ordering, self.copies, self.doubts = accesses, accesses.ordering, copies, doubts
        self._phases: dict[MBarrier, Phases] = defaultdict(lambda: Phases(self.ordering))
        self.overtaken: OrderFault | None = None
        # Stamps of what counts on the open phase not being over, without holding it open.
        self._loose: dict[MBarrier, list[Array]] = defaultdict(list)
        # Likewise of announcements. A copy cannot vouch for one, since only that makes the phase wait for it.
        self._announced: dict[MBarrier, list[Array]] = defaultdict(list)
        self._before_arrivals: dict[MBarrier, list[Array]] = defaultdict(list)
        self._inits: dict[int, Op] = {}  # of the valid mbarriers, by location
        # What arrivals have released, whatever their scope: in all phases, and in those that are over.
        self._offered: dict[MBarrier, list[Array]] = defaultdict(list)
        self._vacated: dict[MBarrier, Array] = {}

    def set(self, grid: Grid, op: BarrierOp, lanes: Array, barrier: MBarrier) -> None:
        self._access(grid, op, lanes, barrier, Kind(True))
        earlier = self._inits.pop(barrier.location, None)
        if not isinstance(op, Init):
            return
        if earlier:
            deed = f"initialises {barrier.describe(grid)} again, while it is still valid"
            help = (
                "put `mbarrier.inval` after its last use, or keep it and flip the parity that is waited for"
            )
            raise grid.fault(
                "invalid-barrier", deed, op, lanes, help, earlier.place.notes("initialised here")
            )
        self._inits[barrier.location] = op

    def update(self, grid: Grid, op: BarrierOp, lanes: Array, barrier: MBarrier) -> None:
        phases, threads = self._phases[barrier], grid.first + lanes
        stamps = self._access(grid, op, lanes, barrier, _USE)
        self._check_in_turn(grid, op, threads, barrier)
        if isinstance(op, ArriveAfterCopies):
            phases.open.has_copies = True
            phases.open.released[0].append(self.copies.until(threads, self.ordering.now))
        if op.arrives or (isinstance(op, Transact) and op.sign < 0):
            self._arrive(grid, op, stamps, barrier)
        else:
            self._announced[barrier].append(stamps)
        if op.arrives:
            self._before_arrivals[barrier] += [self.ordering.executed[threads], stamps]

    def signal(self, grid: Grid, op: BulkCopy, lane: Array, barrier: MBarrier) -> Array:
        """A copy is to count its bytes here. Gives the stamp that the end of the phase vouches for."""
        phases, stamps = self._phases[barrier], self._access(grid, op, lane, barrier, _USE)
        self._check_in_turn(grid, op, grid.first + lane, barrier)
        phases.open.has_copies = True
        phases.arrive(stamps, range(0))
        return stamp(phases.actor, self.ordering.now)

    def complete(self, grid: Grid, barrier: MBarrier) -> None:
        phases, ordering = self._phases[barrier], self.ordering
        closer, waits = int(phases.open.arrivals[-1][-1]), phases.last.waits
        phases.complete(ordering.op_of(closer), cumulative=True)
        if offered := self._offered.get(barrier):
            self._vacated[barrier] = ordering.clocks.gather(*offered)
            offered[:] = [self._vacated[barrier]]
        for event in self._unheld(barrier):
            message = "no arrival follows this, so the phase can also end before it"
            self.doubts.add(Doubt(ordering.op_of(event), message, late=(ordering.thread_of(event),)))
        for event in self._unknown(phases.executed, waits):
            waiter, other = ordering.thread_of(event), ordering.thread_of(closer)
            closing = ordering.op_of(closer).place.notes(f"{grid.machine.name(other)} ends that phase here")
            mates = stamp(waiter // WARP * WARP + np.arange(WARP), event & TIME)
            in_step = [IN_STEP] if ordering.clocks.knows(phases.executed, mates).any() else []
            self.overtaken = self.overtaken or OrderFault(
                "overtaken-wait",
                f"the wait of {grid.machine.name(waiter)} can be overtaken: phase {barrier.phase - 1} of "
                f"{barrier.describe(grid)} can end first, and then it waits for the wrong phase",
                ordering.op_of(event).place,
                _OVERTAKING_HELP,
                [*closing, *in_step],
                (other, waiter),
            )

    def passed(self, grid: Grid, op: Test, lanes: Array, locations: Array) -> None:
        """The lanes have found a phase complete."""
        for location, members in groups(locations):
            barrier, threads = grid.mbarriers[location], grid.first + lanes[members]
            phases, stamps = self._phases[barrier], self._access(grid, op, lanes[members], barrier, _USE)
            for thread in phases.not_after(phases.before_last, threads)[:1].tolist():
                self.overtaken = self.overtaken or OrderFault(
                    "overtaken-wait",
                    f"the wait of {grid.machine.name(thread)} for phase {barrier.phase - 1} of "
                    f"{barrier.describe(grid)} can also end two phases earlier",
                    op.place,
                    _OVERTAKING_HELP,
                    [Note(f"nothing makes it wait for phase {barrier.phase - 2} first")],
                    (thread,),
                )
            phases.last.waits.append(stamps)
            self.ordering.last_poll[threads] = stamps
            self._pass(grid, op, threads, barrier)

    def failed(self, grid: Grid, op: Test, lanes: Array, locations: Array) -> None:
        """The lanes have found a phase incomplete, and act on that."""
        for location, members in groups(locations):
            barrier, threads = grid.mbarriers[location], grid.first + lanes[members]
            phases = self._phases[barrier]
            self._loose[barrier].append(self._access(grid, op, lanes[members], barrier, _USE))
            if len(early := phases.not_after(phases.last, threads)):
                self.doubts.add(phases.doubt(op, "this can also test the phase before", early))

    def uncertain(self, grid: Grid, lanes: Array, locations: Array) -> Array:
        """Which lanes that found a phase complete could have come too early for that."""
        unsure = np.zeros(len(lanes), bool)
        for location, members in groups(locations):
            phases, threads = self._phases[grid.mbarriers[location]], grid.first + lanes[members]
            unsure[members] = np.isin(threads, phases.not_after(phases.last, threads))
        return unsure

    def asked_about(self, grid: Grid, op: Test, lanes: Array, locations: Array, done: Array) -> Array:
        """How many phases are over once each test can pass; or -1 if it could pass on an earlier one."""
        counts = np.zeros(len(lanes), np.int64)
        for location, members in groups(locations):
            barrier, threads = grid.mbarriers[location], grid.first + lanes[members]
            self._access(grid, op, lanes[members], barrier, _USE)
            phases, is_done = self._phases[barrier], done[members]
            early = np.union1d(
                phases.not_after(phases.before_last, threads[is_done]),
                phases.not_after(phases.last, threads[~is_done]),
            )
            counts[members] = np.where(np.isin(threads, early), -1, barrier.phase + ~is_done)
        return counts

    def _access(self, grid: Grid, op: BarrierOp, lanes: Array, barrier: MBarrier, kind: Kind) -> Array:
        threads, locations = grid.first + lanes, np.full(len(lanes), barrier.location)
        stamps = self.ordering.tick(op, threads)
        batch = Batch(grid, kind, threads, stamps, locations, BYTES)
        if isinstance(op, BulkCopy):  # it is the copy that must be over before the block exits
            self.accesses.races.record(batch)
        else:
            self.accesses.check(op, batch, reads=False)
        return stamps

    def _arrive(self, grid: Grid, op: BarrierOp, stamps: Array, barrier: MBarrier) -> None:
        phases, threads = self._phases[barrier], actor_of(stamps)
        for distance, at in groups(self._distances(grid, threads, barrier)):
            reach = range(distance, min(op.scope, Scope.CLUSTER) + 1)
            phases.arrive(stamps[at], reach if op.releases else range(0))
            if not op.releases:
                phases.add_fenced(threads[at], reach)
        if op.releases and grid.shape.cluster_size > 1:
            self._offered[barrier] += [self.ordering.happened[threads], stamps]

    def _pass(self, grid: Grid, op: Test, threads: Array, barrier: MBarrier) -> None:
        if (remote := self._distances(grid, threads, barrier) > Scope.CTA).any():
            deed = f"waits on {barrier.describe(grid)}, which belongs to another block"
            help = "wait in the block that holds the mbarrier: others can only arrive"
            raise grid.fault("invalid-barrier", deed, op, threads[remote] - grid.first, help)
        self._phases[barrier].pass_to(threads, op.scope if op.acquires else Scope.WEAK)
        if op.acquires and barrier in self._vacated:
            vacated = self.accesses.races.vacated
            vacated[threads] = self.ordering.clocks.join(vacated[threads], self._vacated[barrier])

    def _distances(self, grid: Grid, threads: Array, barrier: MBarrier) -> Array:
        return self.ordering.distance(
            threads, grid.first + grid.spaces.owners(np.array([barrier.location])) * grid.shape.stride
        )

    def _unheld(self, barrier: MBarrier) -> list[int]:
        """Events that count on the phase that has just ended being open, though nothing waits for them."""
        events = self._unknown(self._phases[barrier].executed, self._loose.pop(barrier, []))
        arrivals = self._before_arrivals.pop(barrier, [])
        if announced := self._announced.pop(barrier, []):
            events += self._unknown(self.ordering.clocks.gather(*arrivals), announced)
        return events

    def _unknown(self, clock: Array, stamps: list[Array]) -> list[int]:
        """The first of these events that the clock does not know, if there is one."""
        events = np.concatenate([np.zeros(0, np.int64), *stamps])
        return [int(event) for event in events[~self.ordering.clocks.knows(clock, events)][:1]]

    def _check_in_turn(self, grid: Grid, op: BarrierOp, threads: Array, barrier: MBarrier) -> None:
        phases = self._phases[barrier]
        if not len(early := phases.not_after(phases.last, threads)):
            return
        closer = int(phases.last.arrivals[-1][-1])
        if not phases.last.has_copies:
            self.doubts.add(phases.doubt(op, "this can count towards the phase before its own", early))
            return
        # Copies are over at once in this run, but can take any time.
        raise OrderFault(
            "mbarrier-miscount",
            f"`{op.text}` of {grid.machine.name(int(early[0]))} counts towards phase {barrier.phase} of "
            f"{barrier.describe(grid)}, but can come while phase {barrier.phase - 1} still waits for a copy",
            op.place,
            "let `expect_tx` announce the bytes of all the phase's copies, and `mbarrier.init` all its "
            "arrivals; wait for a phase before starting on the next",
            self.ordering.op_of(closer).place.notes("this completes the earlier phase"),
            (int(early[0]), self.ordering.thread_of(closer)),
        )
