"""Pairs of accesses to one cell, and the memory model's test of whether they need an order."""

import numpy as np

from ptxgen.arrays import expand, run_starts
from ptxgen.backend import Array
from ptxgen.sim.events import Scope
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.joint_grid import JointGrid
from ptxgen.verify.contention.trace import TOO_LARGE

MAX_PAIRS = 4_000_000


def pairs_with_a_write(grid: JointGrid, accesses: Array, keys: Array) -> tuple[Array, Array]:
    """Each write with each access that has its key, itself too, as positions."""
    order = np.argsort(keys, kind="stable")
    starts = run_starts(keys[order])
    runs = np.searchsorted(keys[order[starts]], keys[writes := np.flatnonzero(accesses["writes"])])
    counts = np.diff(starts, append=len(keys))[runs]
    if counts.sum() > MAX_PAIRS:
        raise Unproved(TOO_LARGE, grid.program.code[accesses["pc"][writes[counts.argmax()]]])
    owners, offsets = expand(counts)
    return writes[owners], order[starts[runs][owners] + offsets]


def in_parts(pairs: Array) -> list[Array]:
    """Few enough at a time to copy their accesses."""
    return np.array_split(pairs, len(pairs) // 100_000 + 1)


def distance(grid: JointGrid, ours: Array, theirs: Array) -> Array:
    """A scope that holds both threads, whichever they are."""
    size, is_shared = grid.shape.cluster_size, grid.spaces.owners(ours["location"]) >= 0
    in_block = (ours["block"] == theirs["block"]) & (ours["block"] >= 0) | (is_shared & (size == 1))
    in_cluster = (ours["block"] // size == theirs["block"] // size) & (ours["block"] >= 0) | is_shared
    on_device = (ours["device"] == theirs["device"]) & (ours["device"] >= 0)
    return np.select((in_block, in_cluster, on_device), (Scope.CTA, Scope.CLUSTER, Scope.DEVICE), Scope.GPU)


def are_coherent(ours: Array, theirs: Array, scope: Array) -> Array:
    """Whether they may come in either order. A counter or a lock works only if nothing else writes it
    then."""
    reaches = np.minimum(ours["scope"], theirs["scope"]) >= scope
    interferes = (ours["counter"] != theirs["counter"]) & (
        (ours["counter"] != 0) & theirs["writes"] | (theirs["counter"] != 0) & ours["writes"]
    )
    return np.asarray(reaches & (ours["size"] == theirs["size"]) & ~interferes)


def race(grid: JointGrid, write: Array, other: Array) -> Unproved:
    first, second = (grid.program.code[access["pc"]] for access in (write, other))
    where = grid.spaces.describe(int(write["location"]))
    return Unproved(
        f"no ticket, lock or barrier is sure to keep this apart from `{second.text}` at {second.place.span}, "
        f"on {where}",
        first,
    )
