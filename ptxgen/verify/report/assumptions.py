"""What a verdict takes for granted. Only those that bear on the run are listed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ptxgen.analysis import graph
from ptxgen.sim.api import Access, Compute, GridDependency, Machine, Op, Program, flow_of
from ptxgen.sim.events import Proxy
from ptxgen.verify.report.findings import ScheduleDependence

TRAPS_IN_TIME = "a wait that will end does so before its time-out traps"
NO_LOAD_BUFFERING = "no relaxed read sees a write that its own thread's later accesses lead to"
_EARLY_READS = "the previous kernel does not write what is read before `griddepcontrol.wait`"
_EARLY_WRITES = "the previous kernel does not use what is written before `griddepcontrol.wait`"


def assumptions(machine: Machine, readers: set[Op]) -> Iterator[str]:
    """`readers` are the operations that have read memory."""
    grids = machine.grids
    ops = [op for grid in grids for op in grid.program.code]
    yield from machine.assumptions
    for grid in (grid for grid in grids if grid.launch.starts_early is None):
        early, code = list(_early_accesses(grid.program)), grid.program.code
        stretches = (code[start:end] for of, start, end in machine.stretches if early and of is grid.program)
        writers = {op for stretch in stretches for op in stretch if _writes_global(op)}
        for fact, among in ((_EARLY_READS, readers - writers), (_EARLY_WRITES, writers)):
            if spans := dict.fromkeys(str(op.place.span) for op in early if op in among):
                yield f"{fact}, at {', '.join(spans)}"
    if any(isinstance(op, Access) and op.scope and op.size == 16 for op in ops):
        yield "an aligned, strong `.b128` access is one access, as libcu++ takes it to be"
    if any(op.proxy is Proxy.ASYNC for op in ops):
        yield "a bulk copy needs no proxy fence after reads of its destination"
    if any(op.text.startswith("wgmma.wait_group") for op in ops):
        yield "one thread's `wgmma.wait_group` covers the products of all four warps of its warpgroup"


def _writes_global(op: Op) -> bool:
    if isinstance(op, Access):
        return op.is_write
    return ".bulk_group" in op.text or op.text.startswith(("tensormap.", "wmma.store", "discard"))


def _early_accesses(program: Program) -> Iterator[Op]:
    """What can use global memory before its own thread's `griddepcontrol.wait`, if the kernel has one."""
    code = program.code
    if any(isinstance(op, GridDependency) for op in code):
        early = graph.reachable(
            flow_of(program).successors, [0], lambda pc: not isinstance(code[pc], GridDependency)
        )
        for op in (code[pc] for pc in sorted(early)):
            if op.pointer.space in ("global", "generic") if isinstance(op, Access) else _names_global(op):
                yield op


def _names_global(op: Op) -> bool:
    return ".global" in op.text or (op.text.startswith(("wmma.", "tensormap.")) and ".shared" not in op.text)


def remarks(machine: Machine, harmless: Sequence[ScheduleDependence]) -> Iterator[str]:
    """What is listed with the assumptions, though the verdict does not rest on it."""
    yield from machine.remarks
    flows = (flow_of(grid.program) for grid in machine.grids)
    if any(op.in_wait_loop and flow.guards_trap(op.pc) for flow in flows for op in flow.code):
        yield TRAPS_IN_TIME
    for dependence in harmless:
        if not isinstance(op := dependence.op, Compute):
            yield f"results may vary with the schedule, through `{op.text}` at {op.place.span}"
