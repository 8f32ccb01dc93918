"""What the machine tells whoever watches a run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from ptxgen.backend import Array
from ptxgen.sim.program import Op

if TYPE_CHECKING:
    from ptxgen.sim.grid import Grid
    from ptxgen.sim.machine import Machine
    from ptxgen.sim.ops.access import Access, Atomic, Fence, Fill, Store
    from ptxgen.sim.ops.barriers import ClusterArrive, ClusterWait, Generation
    from ptxgen.sim.ops.copies import BulkCopy, Commit, Copy, WaitGroup
    from ptxgen.sim.ops.mbarrier import BarrierOp, MBarrier, Test
    from ptxgen.sim.ops.warp import Collective
    from ptxgen.sim.stops import Fault


class Observer(Protocol):
    """Accesses are reported before they change memory. Any method may end the run by raising."""

    def start(self, machine: Machine) -> None:
        """The grids exist and nothing has run. Their `code` may be replaced now."""

    def idle(self) -> bool:
        """No thread can run. Return True after letting one go on that was held back."""

    def explain(self, deadlock: Fault) -> Fault:
        """A chance to name a deadlock's cause."""

    def check_budget(self) -> None: ...

    def access(self, grid: Grid, op: Access, lanes: Array, locations: Array) -> None:
        """A load, or the rows of `ldmatrix` or `stmatrix`."""

    def store(self, grid: Grid, op: Store, lanes: Array, locations: Array, words: list[Array]) -> None: ...

    def fill(self, grid: Grid, op: Fill, lanes: Array, locations: Array, size: int) -> None: ...

    def atomic(
        self, grid: Grid, op: Atomic, lanes: Array, locations: Array, old: list[Array], new: list[Array]
    ) -> None:
        """Lanes that share a location act in their order."""

    def fence(self, grid: Grid, op: Fence, lanes: Array) -> None: ...

    def meet(self, grid: Grid, op: Collective, teams: list[Array]) -> None: ...

    def barrier_arrive(self, grid: Grid, generation: Generation, lanes: Array) -> None: ...

    def barrier_complete(self, grid: Grid, generation: Generation, waiters: Array) -> None: ...

    def cluster_arrive(self, grid: Grid, op: ClusterArrive, lanes: Array) -> None: ...

    def cluster_complete(self, grid: Grid, cluster: int) -> None: ...

    def cluster_wait(self, grid: Grid, op: ClusterWait, lanes: Array) -> None: ...

    def mbarrier_set(self, grid: Grid, op: BarrierOp, lanes: Array, barrier: MBarrier) -> None:
        """`init` or `inval`."""

    def mbarrier_update(self, grid: Grid, op: BarrierOp, lanes: Array, barrier: MBarrier) -> None:
        """The lanes are about to arrive, or to change the byte count, all in the current phase."""

    def mbarrier_complete(self, grid: Grid, barrier: MBarrier) -> None: ...

    def mbarrier_test(self, grid: Grid, op: Test, lanes: Array, locations: Array, done: Array) -> None: ...

    def copy(self, grid: Grid, op: Copy, lanes: Array, targets: Array, sources: Array, sizes: Array) -> None:
        """`sizes` are those of the sources."""

    def bulk_copy(
        self, grid: Grid, op: BulkCopy, lane: Array, target: range, source: range, barrier: MBarrier | None
    ) -> None: ...

    def commit(self, grid: Grid, op: Commit, lanes: Array) -> None: ...

    def wait_group(self, grid: Grid, op: WaitGroup, lanes: Array) -> None: ...

    def exited(self, grid: Grid, op: Op, lanes: Array, finished_blocks: Array) -> None: ...
