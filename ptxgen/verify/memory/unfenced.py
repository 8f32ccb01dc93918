"""Finds the ordinary writes that the async proxy meets with no proxy fence between."""

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.events import CP_ASYNC
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.order.access_kinds import Kind
from ptxgen.verify.order.proxy_fences import ProxyFences
from ptxgen.verify.order.vector_clocks import TIME
from ptxgen.verify.report.explanations import Explanations

_COPIED_OPERAND = "a matrix product needs no proxy fence after `cp.async` has copied its operands"
_ALLOCATION = "the word that `tcgen05.alloc` has written needs no proxy fence before it is reused"


def unfenced(
    fences: ProxyFences,
    explanations: Explanations,
    batch: Batch,
    other: Kind,
    threads: Array,
    locations: Array,
    writes: Array,
) -> Array:
    """The positions of the writes that no proxy fence separates from the threads' asynchronous work."""
    grid, fenced = batch.grid, np.zeros(len(writes), bool)
    for block, at in groups(grid.spaces.owners(locations)):
        owner = grid.first + block * grid.shape.stride if block >= 0 else None
        fenced[at] = fences.separate(owner, writes[at], threads[at], batch.kind.width)
    bare = np.flatnonzero(~fenced)
    if len(bare) and not other.is_copy:
        writers = map(fences.ordering.op_of, np.unique(writes[bare] & TIME).tolist())
        if all(op.text.startswith("tcgen05.alloc") for op in writers):
            return bare[:0] if batch.grid.machine.assume(_ALLOCATION) else bare
    if len(bare) and batch.kind.role == "matrix" and other.is_copy:
        copies = map(fences.ordering.op_of, np.unique(writes[bare] & TIME).tolist())
        if all(explanations.completions[copy] == CP_ASYNC for copy in copies):
            return bare[:0] if batch.grid.machine.assume(_COPIED_OPERAND) else bare
    return bare
