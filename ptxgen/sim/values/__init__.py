"""What PTX instructions compute, apart from any machine state.

A value is a one-dimensional array of bit patterns, one per thread: unsigned and as wide as its type, or
bool for `pred`. Sources are never changed, but a result may be one of them.
"""

from ptxgen.sim.values.atomics import combiner
from ptxgen.sim.values.model import Operation, storage, width
from ptxgen.sim.values.printf import format_printf
from ptxgen.sim.values.table import operation, warp_operation
from ptxgen.sim.values.warp import fragments_of_rows, rows_of_fragments, shuffle_sources

__all__ = [
    "Operation",
    "combiner",
    "format_printf",
    "fragments_of_rows",
    "operation",
    "rows_of_fragments",
    "shuffle_sources",
    "storage",
    "warp_operation",
    "width",
]
