"""Finds stores of loaded data. Two such values may be equal only by chance, as when buffers are zeroed."""

import functools

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import Flow, Op, Store, flow_of
from ptxgen.verify.order.vector_clocks import TIME
from ptxgen.verify.order.write_history import History
from ptxgen.verify.values.tracker import data_slots

OTHER_DATA = np.uint64(1 << 32 | 1)  # changes each word


def hold_data(history: History, writes: Array) -> Array:
    """Which rows were written by a store whose value comes from memory."""
    ordering, holding = history.ordering, np.zeros(len(writes), bool)
    for time, members in groups(history.rows["stamp"][writes] & TIME):
        op = ordering.op_of(time)
        holding[members] = any(op in _data_stores(flow_of(grid.program)) for grid in ordering.machine.grids)
    return holding


@functools.lru_cache(maxsize=16)
def _data_stores(flow: Flow) -> set[Op]:
    data = data_slots(flow)
    return {op for op in flow.code if isinstance(op, Store) and data & bits(op.sources)}
