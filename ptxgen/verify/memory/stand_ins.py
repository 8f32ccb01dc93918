"""When one access may stand in for others, so that those need not be kept or checked."""

from collections.abc import Iterable

import numpy as np

from ptxgen.arrays import distinct
from ptxgen.backend import Array
from ptxgen.sim.api import Access, Grid
from ptxgen.sim.events import Scope
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.order.access_kinds import Kind


def scopes_standing_in(grids: Iterable[Grid]) -> tuple[Scope, ...]:
    """An access of these scopes stands for any thread's earlier one that it follows.

    Whatever is morally strong with it must be so with that one too, and a narrow scope can hold only one.
    """
    return (Scope.WEAK,) if any(map(_has_narrow_scopes, grids)) else (Scope.WEAK, Scope.GPU)


def representatives(cells: Array, clocks: Array) -> Array:
    """Of the weak stores to one cell by threads with one clock, the first and the last.

    An earlier access that races with any of them races with one of these two. The stores also race with
    each other, so the rest are not overlooked.
    """
    return np.union1d(distinct(cells, clocks)[0], len(cells) - 1 - distinct(cells[::-1], clocks[::-1])[0])


def supersedes(batch: Batch, other: Kind) -> bool:
    """Whether a weak write stands for earlier accesses. A repeated bulk store must meet the reads too."""
    is_bulk_store = batch.kind.async_proxy and batch.grid.spaces.owners(batch.locations[:1])[0] < 0
    return batch.lands and (other.writes or not is_bulk_store)


def _has_narrow_scopes(grid: Grid) -> bool:
    """Whether a strong access can go to memory that threads outside its scope can reach."""
    private = "shared" if grid.shape.cluster_size == 1 else None
    accesses = (op for op in grid.program.code if isinstance(op, Access) and op.pointer.space != private)
    return any(Scope.WEAK < op.scope < Scope.GPU for op in accesses)
