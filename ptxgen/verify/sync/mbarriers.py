"""The order that mbarriers give, and checks that each arrival and wait always meets the same phase."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.sim.api import Grid, Op, Test
from ptxgen.sim.events import CP_ASYNC, MBARRIER_BYTES, MBarrier, MBarrierUpdate, Scope
from ptxgen.sizes import WARP
from ptxgen.verify.memory.accesses import Accesses
from ptxgen.verify.memory.async_work import AsyncAccesses
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.vector_clocks import TIME, actor_of, stamp
from ptxgen.verify.report.explanations import IN_STEP
from ptxgen.verify.report.findings import Dependences, OrderFault, ScheduleDependence
from ptxgen.verify.sync.mbarrier_lives import MBarrierLives
from ptxgen.verify.sync.phases import Phases

_USE = Kind(True, Scope.GPU, MBARRIER_BYTES, on_barrier=True)
_OVERTAKING_HELP = (
    "a wait can tell only the parity of a phase: make every waiter pass each phase before the next can end, "
    "with an arrival that follows its wait, or with a barrier; if one lane acts for its warp, put "
    "`__syncwarp()` between the wait and that act, or let only that lane wait"
)
_BARRIER_ACQUIRES = "a barrier acquires the response of a `try_cancel` that a relaxed wait has seen arrive"
_NO_WAIT = "an mbarrier goes on to its next phase even if no wait has seen the last one end"
_ANY_SCOPE_SEES = "a wait of scope `.cta` acquires what another block has copied for that mbarrier"


class MBarriers:
    """`overtaken` is the first wait that can end in the wrong phase. The run goes on, and may then hang."""

    def __init__(self, accesses: Accesses, async_accesses: AsyncAccesses, dependences: Dependences) -> None:
        self.accesses, self.ordering = accesses, accesses.ordering
        self.async_accesses, self.dependences = async_accesses, dependences
        self._phases: dict[MBarrier, Phases] = defaultdict(lambda: Phases(self.ordering))
        self.overtaken: OrderFault | None = None
        # Stamps of failed tests. They rely on the open phase not being over, but do not keep it open.
        self._failed_tests: dict[MBarrier, list[Array]] = defaultdict(list)
        # Likewise of `expect_tx`. An arrival must follow it: a copy holds the phase only once announced.
        # So must an arrival follow one with `.noComplete`, which may not be the last.
        self._announced: dict[MBarrier, list[Array]] = defaultdict(list)
        self._before_arrivals: dict[MBarrier, list[Array]] = defaultdict(list)
        self._lives = MBarrierLives()
        # What arrivals have released, whatever their scope: in all phases, and in those that are over.
        self._released: dict[MBarrier, list[Array]] = defaultdict(list)
        self._freed: dict[MBarrier, Array] = {}
        self._fed_by_peers: set[MBarrier] = set()  # those that count another block's copies
        # The stamp of the last response of a `try_cancel`: at each mbarrier, and awaited by each thread.
        self._responses: dict[MBarrier, Array] = {}
        self._awaited = np.zeros(self.ordering.threads, np.int64)

    def set(self, grid: Grid, op: Op, lanes: Array, event: MBarrierUpdate) -> None:
        barrier = event.barrier
        self._access(grid, op, lanes, barrier, Kind(True))
        self.accesses.races.forget_value(np.array([barrier.location]), MBARRIER_BYTES)
        if event.action == "inval":
            self._lives.end(grid, op, grid.first + lanes, barrier, self._phases[barrier])
        else:
            self._lives.begin(grid, op, lanes, barrier)

    def update(self, grid: Grid, op: Op, lanes: Array, event: MBarrierUpdate) -> None:
        barrier, action, after = event
        phases, threads = self._phases[barrier], grid.first + lanes
        stamps = self._access(grid, op, lanes, barrier, _USE)
        if action == "touch":
            return
        self._check_in_turn(grid, op, threads, barrier)
        if action == "arrive" and barrier.phase and not (phases.last.waits or grid.machine.assume(_NO_WAIT)):
            message = f"arrives at {barrier.name} before any wait has seen its phase {barrier.phase - 1} end"
            raise grid.fault("invalid-barrier", message, op, lanes, "let some thread wait for every phase")
        if after == CP_ASYNC:
            self._lives.fed_by_cp_async.add(barrier)
        if after:
            phases.open.has_copies = True
            happened, executed = self.async_accesses.started(after, threads)
            phases.open.released[0] += happened
            phases.open.executed += executed
        if action != "expect":
            self._arrive(grid, op, stamps, barrier)
        if action == "expect" or ".noComplete" in op.text:
            self._announced[barrier].append(stamps)
        elif action == "arrive":
            self._before_arrivals[barrier] += [self.ordering.executed[threads], stamps]

    def signal(self, grid: Grid, op: Op, lane: Array, barrier: MBarrier) -> Array:
        """Count a copy's bytes in the open phase. Gives the stamp that waiters learn when the phase ends."""
        phases, batch = self._phases[barrier], self._batch(grid, op, lane, barrier, _USE)
        self.accesses.check_races(op, batch)  # only: it is the copy that must end before the block exits
        self._check_in_turn(grid, op, grid.first + lane, barrier)
        phases.open.has_copies = True
        phases.arrive(batch.stamps, range(0))
        if any(distance > Scope.CTA for distance, _ in self._by_distance(grid, batch.threads, barrier)):
            self._fed_by_peers.add(barrier)
        done = stamp(phases.actor, self.ordering.now)
        if op.text.startswith("clusterlaunchcontrol"):
            self._responses[barrier] = done
        return done

    def acquire_responses(self, threads: Array) -> None:
        """The threads arrive at a barrier of their block, which libcu++ takes for an acquire fence here."""
        ordering = self.ordering
        unaware = threads[~ordering.sees(threads, self._awaited[threads])] if self._responses else threads[:0]
        if len(unaware) and ordering.machine.assume(_BARRIER_ACQUIRES):
            happened = ordering.happened
            happened[unaware] = ordering.clocks.join(happened[unaware], self._awaited[unaware])

    def complete(self, grid: Grid, barrier: MBarrier) -> None:
        phases, ordering = self._phases[barrier], self.ordering
        closer, waits = int(phases.open.arrivals[-1][-1]), phases.last.waits
        phases.complete(ordering.op_of(closer), cumulative=True)
        if released := self._released.get(barrier):
            self._freed[barrier] = ordering.clocks.gather(*released)
            released[:] = [self._freed[barrier]]
        for event in self._unawaited(barrier):
            message = "no arrival follows this, so the phase can also end before it"
            late = (ordering.thread_of(event),)
            self.dependences.add(ScheduleDependence(ordering.op_of(event), message, late=late))
        for event in self._unknown(phases.executed, waits):
            waiter, other = ordering.thread_of(event), ordering.thread_of(closer)
            closing = ordering.op_of(closer).place.notes(f"{grid.machine.name(other)} ends that phase here")
            mates = stamp(waiter // WARP * WARP + np.arange(WARP), event & TIME)
            in_step = [IN_STEP] if ordering.clocks.knows(phases.executed, mates).any() else []
            self.overtaken = self.overtaken or OrderFault(
                "overtaken-wait",
                f"the wait of {grid.machine.name(waiter)} can be overtaken: phase {barrier.phase - 1} of "
                f"{barrier.name} can end first, and then it waits for the wrong phase",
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
                    f"{barrier.name} can also end two phases earlier",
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
            self._failed_tests[barrier].append(self._access(grid, op, lanes[members], barrier, _USE))
            if len(early := phases.not_after(phases.last, threads)):
                self.dependences.add(phases.dependence(op, "this can also test the phase before", early))

    def uncertain(self, grid: Grid, lanes: Array, locations: Array) -> Array:
        """Which lanes that found a phase complete could have come too early for that."""
        unsure = np.zeros(len(lanes), bool)
        for location, members in groups(locations):
            phases, threads = self._phases[grid.mbarriers[location]], grid.first + lanes[members]
            unsure[members] = np.isin(threads, phases.not_after(phases.last, threads))
        return unsure

    def asked_about(self, grid: Grid, op: Test, lanes: Array, locations: Array, done: Array) -> Array:
        """How many phases have ended once each test can pass; or -1 if it could pass on an earlier one."""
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

    def _access(self, grid: Grid, op: Op, lanes: Array, barrier: MBarrier, kind: Kind) -> Array:
        batch = self._batch(grid, op, lanes, barrier, kind)
        self.accesses.check(op, batch, reads=False)
        return batch.stamps

    def _batch(self, grid: Grid, op: Op, lanes: Array, barrier: MBarrier, kind: Kind) -> Batch:
        threads, locations = grid.first + lanes, np.full(len(lanes), barrier.location)
        stamps = self.ordering.tick(op, threads)
        return Batch(grid, kind, threads, stamps, locations, MBARRIER_BYTES, lands=kind != _USE)

    def _arrive(self, grid: Grid, op: Op, stamps: Array, barrier: MBarrier) -> None:
        phases, threads = self._phases[barrier], actor_of(stamps)
        for distance, at in self._by_distance(grid, threads, barrier):
            reach = range(distance, min(op.scope, Scope.CLUSTER) + 1)
            phases.arrive(stamps[at], reach if op.releases else range(0))
            if not op.releases:
                phases.add_fenced(threads[at], reach)
        if op.releases and grid.shape.cluster_size > 1:
            self._released[barrier] += [self.ordering.happened[threads], stamps]

    def _pass(self, grid: Grid, op: Test, threads: Array, barrier: MBarrier) -> None:
        for distance, at in self._by_distance(grid, threads, barrier):
            if distance > Scope.CTA:
                action = f"waits on {barrier.name}, which belongs to another block"
                help = "wait in the block that holds the mbarrier: others can only arrive"
                raise grid.fault("invalid-barrier", action, op, threads[at] - grid.first, help)
        self._phases[barrier].pass_to(threads, op.scope if op.acquires else Scope.WEAK)
        if op.acquires and op.scope == Scope.CTA and barrier in self._fed_by_peers:
            grid.machine.assumptions[_ANY_SCOPE_SEES] = None
        if (response := self._responses.get(barrier)) is not None:
            self._awaited[threads[self.ordering.follows(threads, response)]] = response
        if op.acquires and barrier in self._freed:
            freed = self.accesses.races.freed
            freed[threads] = self.ordering.clocks.join(freed[threads], self._freed[barrier])

    def _by_distance(
        self, grid: Grid, threads: Array, barrier: MBarrier
    ) -> Iterable[tuple[int, Array | slice]]:
        if grid.shape.cluster_size == 1:  # no address leads to another block's shared memory
            return [(Scope.CTA, slice(None))]
        owner = grid.first + grid.spaces.owners(np.array([barrier.location])) * grid.shape.stride
        return groups(self.ordering.distance(threads, owner))

    def _unawaited(self, barrier: MBarrier) -> list[int]:
        """Events that had to come before the end of the last phase, though no arrival waited for them."""
        events = self._unknown(self._phases[barrier].executed, self._failed_tests.pop(barrier, []))
        arrivals = self._before_arrivals.pop(barrier, [])
        if announced := self._announced.pop(barrier, []):
            events += self._unknown(self.ordering.clocks.gather(*arrivals), announced)
        return events

    def _unknown(self, clock: Array, stamps: list[Array]) -> list[int]:
        """The first of these events that the clock does not know, if there is one."""
        if not stamps:
            return []
        events = np.concatenate(stamps)
        return [int(event) for event in events[~self.ordering.clocks.knows(clock, events)][:1]]

    def _check_in_turn(self, grid: Grid, op: Op, threads: Array, barrier: MBarrier) -> None:
        phases = self._phases[barrier]
        if not len(early := phases.not_after(phases.last, threads)):
            return
        closer = int(phases.last.arrivals[-1][-1])
        if not phases.last.has_copies:
            message = "this can count towards the phase before its own"
            self.dependences.add(phases.dependence(op, message, early))
            return
        notes = self.ordering.op_of(closer).place.notes("this completes the earlier phase")
        if (opener := self.ordering.op_of(int(phases.last.arrivals[0][0]))) != self.ordering.op_of(closer):
            notes += opener.place.notes("that phase begins with this")
        # Copies are over at once in this run, but can take any time.
        raise OrderFault(
            "mbarrier-miscount",
            f"`{op.text}` of {grid.machine.name(int(early[0]))} counts towards phase {barrier.phase} of "
            f"{barrier.name}, but can come while phase {barrier.phase - 1} still waits for a copy",
            op.place,
            "let `expect_tx` announce the bytes of all the phase's copies, and `mbarrier.init` all its "
            "arrivals; wait for a phase before starting on the next",
            notes,
            (int(early[0]), self.ordering.thread_of(closer)),
        )
