"""Named barriers, cluster barriers and `setmaxnreg`: the order that they give, and divergent use."""

from collections import defaultdict

import numpy as np

from ptxgen.arrays import distinct, groups, run_numbers
from ptxgen.backend import Array
from ptxgen.sim.api import (
    ALIGNED_HELP,
    Grid,
    Op,
    SetRegisters,
    flow_of,
)
from ptxgen.sim.events import NamedBarrier, Scope
from ptxgen.sizes import WARP, WARPGROUP
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.order.vector_clocks import actor_of, stamp
from ptxgen.verify.report.findings import Dependences, OrderFault, ScheduleDependence
from ptxgen.verify.sync.phases import Phases

_SHUFFLED_ARRIVAL = "a shuffle of the result of `atom.or.acq_rel` orders its warp, as in cooperative groups"
_SAME_COUNT = "a `setmaxnreg` that repeats the last count needs no barrier before it"
_ARRIVES_TWICE = "a warp that arrives twice in one use of a named barrier counts twice"
_CLUSTER = range(Scope.CLUSTER, Scope.CLUSTER + 1)


class _Named:
    """The phases of the barrier with one id, in all blocks of a grid. See `Phases`, which serves one barrier.

    Each block has an actor, the stamp at which its last phase ended, and what its open phase has gathered.
    Each lane has the stamps of its arrivals in those two phases, or 0.
    """

    def __init__(self, ordering: Ordering, grid: Grid) -> None:
        self.actors = ordering.clocks.new_actors(grid.shape.blocks)
        ordering.barrier_actors += self.actors.tolist()
        self.ends, self.executed, self.happened = np.zeros((3, grid.shape.blocks), np.int64)
        self.open, self.last = np.zeros((2, grid.shape.blocks, grid.shape.stride), np.int64)


class Barriers:
    def __init__(self, ordering: Ordering, dependences: Dependences) -> None:
        self.ordering, self.dependences = ordering, dependences
        self._named: dict[tuple[Grid, int], _Named] = {}
        self._clusters: dict[tuple[Grid, int], Phases] = defaultdict(lambda: Phases(ordering))
        # What the arrivals of a cluster's open phase, and of its last one, have `flushed`.
        self._flushed: dict[tuple[Grid, int], Array] = {}
        # The stamps of `setmaxnreg`, by a warp's first thread.
        self._resizes: dict[int, list[int]] = defaultdict(list)

    def arrive(self, grid: Grid, op: Op, lanes: Array, barrier: NamedBarrier, *, aligned: bool) -> None:
        ordering, blocks = self.ordering, barrier.blocks
        if (grid, barrier.id) not in self._named:
            self._named[grid, barrier.id] = _Named(ordering, grid)
        named = self._named[grid, barrier.id]
        self._check_in_turn(grid, op, lanes, barrier.id)
        if len(again := lanes[named.open.reshape(-1)[lanes] != 0]) and not grid.machine.assume(
            _ARRIVES_TWICE
        ):
            action = f"arrives at barrier {barrier.id} again before that has completed"
            help = "wait for the other warps in between, or give the second arrival another barrier"
            raise grid.fault("invalid-barrier", action, op, again, help)
        if aligned and (grid.living[blocks] < grid.shape.threads).any():
            self.check_bypassed(grid, op, lanes[grid.living[lanes // grid.shape.stride] < grid.shape.threads])
        stamps = named.open.reshape(-1)[lanes] = ordering.tick(op, grid.first + lanes)
        gathered = ordering.gathered(stamps, run_numbers(lanes // grid.shape.stride)[1])
        for known, more in zip((named.executed, named.happened), gathered, strict=True):
            known[blocks] = ordering.clocks.join(more, known[blocks])

    def _check_in_turn(self, grid: Grid, op: Op, lanes: Array, number: int) -> None:
        """Each arrival must follow the end of the last phase, or at least all its arrivals."""
        ordering, named, stride = self.ordering, self._named[grid, number], grid.shape.stride
        executed, ends = ordering.executed[grid.first + lanes], named.ends[lanes // stride]
        chosen, which = distinct(executed, ends)
        lanes = lanes[~ordering.clocks.knows(executed[chosen], ends[chosen])[which]]
        for block, members in groups(lanes // stride):
            threads, arrivals = grid.first + lanes[members], named.last[block][named.last[block] != 0]
            if len(early := threads[~ordering.follows(threads[:, None], arrivals).all(axis=1)]):
                message = f"a warp can reach barrier {number} while its last use is still open"
                late = tuple(np.setdiff1d(actor_of(arrivals), early).tolist())
                self.dependences.add(ScheduleDependence(op, message, early=tuple(early.tolist()), late=late))
                return

    def check_bypassed(self, grid: Grid, op: Op, lanes: Array, mask: int = -1) -> None:
        """Exited lanes are not waited for. But they must not have branched past the instruction."""
        mates = (np.unique(lanes // WARP)[:, None] * WARP + np.arange(WARP)).ravel()
        gone = mates[~grid.alive[mates] & (mask >> mates % WARP & 1 != 0)]
        for time, members in groups(self.ordering.last_event[grid.first + gone]):
            last = self.ordering.op_of(time)
            if time and flow_of(grid.program).comes_after(op.pc, last.pc):
                notes = last.place.notes(f"{grid.name(gone[members])} went round it, and on to here")
                action = f"executes `{op.text}`, which only part of its warp reaches"
                present = lanes[lanes // WARP == gone[members[0]] // WARP]
                raise grid.fault("divergent-warp", action, op, present, ALIGNED_HELP, notes)

    def shares_arrival(self, grid: Grid, teams: list[Array]) -> bool:
        """In a large tile of cooperative groups one lane arrives by `atom.or`, and shuffles the result."""
        last = (self.ordering.op_of(int(self.ordering.last_event[grid.first + team[0]])) for team in teams)
        arrives = all(op.text.startswith("atom.or.acq_rel.cta") for op in last)
        return arrives and grid.machine.assume(_SHUFFLED_ARRIVAL)

    def resize(self, grid: Grid, op: Op, warp: Array) -> None:
        """A warp may repeat `setmaxnreg` only once it knows that its warpgroup is past the last one."""
        thread = grid.first + warp[:1]
        own, first = self._resizes[int(thread[0])], int(thread[0] - warp[0] % grid.shape.stride % WARPGROUP)
        for peer in range(first, first + WARPGROUP, WARP) if own else ():
            theirs = np.array(self._resizes[peer][len(own) - 1 : len(own)], np.int64)
            if not self.ordering.follows(thread, theirs).any():
                last = self.ordering.op_of(own[-1])
                assert isinstance(op, SetRegisters) and isinstance(last, SetRegisters)
                if op.count == last.count and grid.machine.assume(_SAME_COUNT):
                    break
                message = f"{grid.name(warp[:1])} repeats `setmaxnreg` before its warpgroup has synchronised"
                help = "put a barrier of the warpgroup's 128 threads between the two"
                notes = last.place.notes("another warp may not be past this one")
                raise OrderFault("divergent-warp", message, op.place, help, notes, (int(thread[0]), peer))
        own.append(int(self.ordering.tick(op, thread)[0]))

    def complete(self, grid: Grid, op: Op, waiters: Array, barrier: NamedBarrier) -> None:
        ordering, named, blocks = self.ordering, self._named[grid, barrier.id], barrier.blocks
        threads, owners = grid.first + waiters, waiters // grid.shape.stride
        ordering.tick(op, grid.first + blocks[:1] * grid.shape.stride, of_threads=False)
        named.ends[blocks] = stamp(named.actors[blocks], ordering.now)
        # The end goes into the rows, so that the waiters' clocks keep room for their own stamps.
        teams, alike = np.tile(np.arange(len(blocks)), 2), (named.executed == named.happened)[blocks].all()
        for known in (named.executed,) if alike else (named.executed, named.happened):
            known[blocks] = ordering.clocks.gather_teams(teams, np.append(known[blocks], named.ends[blocks]))
        # The waiters have arrived too, so the barrier knows all that they did.
        ordering.executed[threads] = named.executed[owners]
        ordering.happened[threads] = (named.executed if alike else named.happened)[owners]
        ordering.last_barrier[threads] = named.ends[owners]
        ordering.share_flushed(threads, run_numbers(owners)[1])
        named.last[blocks] = named.open[blocks]
        named.open[blocks] = named.executed[blocks] = named.happened[blocks] = 0

    def cluster_arrive(self, grid: Grid, op: Op, lanes: Array) -> None:
        stamps = self.ordering.tick(op, grid.first + lanes)
        for cluster, members in groups(grid.shape.cluster_number(lanes)):
            phases = self._clusters[grid, cluster]
            phases.arrive(stamps[members], _CLUSTER if op.releases else range(0))
            phases.add_fenced(actor_of(stamps[members]), _CLUSTER)
            if op.releases and (flushed := self.ordering.flushed[:, actor_of(stamps[members])]).any():
                held = self._flushed.setdefault((grid, cluster), np.zeros((2, len(flushed)), np.int64))
                held[0] = [
                    self.ordering.clocks.gather(held[0, [n]], more)[0] for n, more in enumerate(flushed)
                ]

    def cluster_complete(self, grid: Grid, lanes: Array) -> None:
        phases = self._clusters[key := (grid, int(grid.shape.cluster_number(lanes[:1])[0]))]
        if key in self._flushed:
            self._flushed[key][1] = self._flushed[key][0]
        phases.complete(self.ordering.op_of(int(phases.open.arrivals[0][0])), cumulative=False)

    def cluster_wait(self, grid: Grid, op: Op, lanes: Array) -> None:
        self.ordering.last_poll[grid.first + lanes] = self.ordering.tick(op, grid.first + lanes)
        for cluster, members in groups(grid.shape.cluster_number(lanes)):
            self._clusters[grid, cluster].pass_to(threads := grid.first + lanes[members], Scope.CLUSTER)
            if (held := self._flushed.get((grid, cluster))) is not None:
                for known, flushed in zip(self.ordering.flushed, held[1, :, None], strict=True):
                    known[threads] = self.ordering.clocks.join(known[threads], flushed)
