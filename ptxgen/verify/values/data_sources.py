"""Traces a value back to the buffers that it may come from, through registers, memory and copies."""

import functools
from collections.abc import Iterator, Mapping

from ptxgen.analysis import graph
from ptxgen.sim.api import (
    Access,
    Aligned,
    Atomic,
    Flow,
    Grid,
    Load,
    MatrixOp,
    Op,
    carriers,
    flow_of,
    tensor_sources,
)

_MATRIX_ELEMENT = 2


@functools.lru_cache(maxsize=16)
def slot_sources(flow: Flow) -> list[list[int]]:
    """For each slot, the registers that it is computed from."""
    sources: list[list[int]] = [[] for _ in flow.slots]
    for op in (op for op in flow.code if not isinstance(op, Access)):
        for slot in op.writes:
            sources[slot] += op.reads
    return sources


class Inputs:
    """Finds where a grid's data comes from. `flows` has the operations that have read what each one wrote."""

    def __init__(self, grid: Grid, flows: Mapping[Op, set[Op]]) -> None:
        self._grid, flow = grid, flow_of(grid.program)
        self._sources, self._pointers = (
            [*map(list, slot_sources(flow))],
            graph.reverse(carriers(flow.code, flow.slots)),
        )
        code = [op.inner if isinstance(op, Aligned) else op for op in flow.code]
        writers: dict[Op, list[Op]] = {op: [] for op in code}
        for writer in writers.keys() & flows.keys():
            for reader in writers.keys() & flows[writer]:
                writers[reader].append(writer)
        # For each load, itself and the asynchronous work that has brought its bytes there.
        self._loads: dict[Op, list[Op]] = {
            op: [op] for op in code if isinstance(op, Load | MatrixOp) and op.writes
        }
        for load, movers in self._loads.items():
            for mover in movers:
                fresh = [writer for writer in writers[mover] if writer not in movers]
                movers += (writer for writer in fresh if not isinstance(writer, Access))
                stored = {
                    slot
                    for op in fresh
                    if not isinstance(op, Atomic)
                    for slot in {*op.reads} - {*op.controls}
                }
                for slot in load.writes:
                    self._sources[slot] += stored

    def of(self, op: Op) -> Iterator[tuple[int, int]]:
        """An address in each buffer that the operands may come from, with the size of an element there."""
        needed, grid = graph.reachable(self._sources, op.reads), self._grid
        for load in (load for load in self._loads if not needed.isdisjoint(load.writes)):
            size = load.word if isinstance(load, Load) else _MATRIX_ELEMENT
            for mover in self._loads[load]:
                yield from ((address, size) for address in grid.unit(tensor_sources).get(mover, ()))
                for slot in graph.reachable(self._pointers, mover.controls):
                    if grid.program.slots[slot].kind in ("parameter", "global"):
                        yield int(grid.registers[slot][0]), size
