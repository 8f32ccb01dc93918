"""Finds the shared variables that each address can be computed from, so that it is checked against those."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ptxgen.analysis import graph
from ptxgen.sim.ops.warp import Exchange
from ptxgen.sim.state.grid import Op, Program
from ptxgen.sim.state.slots import Slot


def carriers(code: Iterable[Op], slots: Sequence[Slot]) -> list[list[int]]:
    """For each slot, those that get a value from it through registers, other than through a predicate."""
    targets: list[list[int]] = [[] for _ in slots]
    for op in code:
        for source in op.reads if op.thread_local or isinstance(op, Exchange) else ():
            targets[source] += (slot for slot in op.writes if slots[slot].dtype != bool)
    return targets


def trace_shared_addresses(program: Program) -> None:
    if not program.shared:
        return
    variables = {slot.key: number for number, slot in enumerate(program.slots) if slot.kind == "shared"}
    targets = carriers(program.code, program.slots)
    in_memory = [op for op in program.code if not (op.thread_local or isinstance(op, Exchange))]
    bases = {slot for op in in_memory for slot in op.controls}
    stored = {s for op in in_memory for s in op.reads if op.reads.count(s) > op.controls.count(s)}
    loaded = graph.reachable(targets, (slot for op in in_memory for slot in op.writes))
    sources = defaultdict(set)
    for offset, number in variables.items():
        holders = graph.reachable(targets, [number])
        holders |= set() if stored.isdisjoint(holders) else loaded
        program.address_holders |= holders
        for base in bases & holders:
            sources[base].add(int(offset))
    program.address_sources = {base: frozenset(offsets) for base, offsets in sources.items()}
