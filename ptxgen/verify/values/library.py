"""Recognises the code of CUDA's mathematical functions, such as `sinf` and `fmodf`, once it is inlined.

Some of them loop, index a table, or keep scratch arrays in local memory. For any argument they end, stay in
bounds, and change nothing but their result.
"""

import functools
from collections.abc import Sequence

from ptxgen.analysis import graph
from ptxgen.sim.api import Access, Exit, Flow, Load, Op, Store, carriers

_TABLE = "__cudart_"


@functools.lru_cache(maxsize=16)
def table_loads(flow: Flow) -> frozenset[Op]:
    tables = [n for n, s in enumerate(flow.slots) if s.kind == "global" and str(s.key).startswith(_TABLE)]
    pointers = graph.reachable(carriers(flow.code, flow.slots), tables) if tables else set()
    return frozenset(op for op in flow.code if isinstance(op, Load) and op.pointer.base in pointers)


@functools.lru_cache(maxsize=16)
def _user_pointers(flow: Flow) -> set[int]:
    """The slots that point into a local variable which some line with no table uses too.

    The compiler takes the address of a local variable, and nothing else, with `add.u64`.
    """
    lines, targets = {op.place.span for op in table_loads(flow)}, carriers(flow.code, flow.slots)
    bases = {op.pointer.base for op in flow.code if isinstance(op, Access) and op.place.span not in lines}
    variables = (graph.reachable(targets, op.writes) for op in flow.code if op.text == "add.u64")
    return {slot for pointers in variables if not bases.isdisjoint(pointers) for slot in pointers}


def is_library_code(flow: Flow, ops: Sequence[Op]) -> bool:
    """Whether these arms of a branch are. The library has no lines of its own, so all have the call's.

    So do those of a user's loop on one line, which need not end.
    """
    acting = [op for op in ops if not op.thread_local or isinstance(op, Exit)]
    tables = table_loads(flow).intersection(acting)
    if not all(op in tables or _is_scratch(flow, op) for op in acting):
        return False
    places = {op.place.span for op in ops if op.reads and op.text[:3] != "mov"}
    is_call = all(op.text[2:8] == ".param" for op in acting) and not any(op.place.is_loop for op in ops)
    return len(places) == 1 and bool(tables or is_call)


def _is_scratch(flow: Flow, op: Op) -> bool:
    if not isinstance(op, Load | Store):
        return False
    is_private = op.pointer.space in ("local", "param", "param::func")
    return is_private and op.pointer.base not in _user_pointers(flow)
