"""Tells the padding of a struct from a result that nothing has computed."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from ptxgen.analysis import graph
from ptxgen.backend import Array, Buffer
from ptxgen.binary import Types
from ptxgen.sim.api import Allocation, Compute, Exchange, Fault, Grid, Load, Program, Store, carriers
from ptxgen.verify.values.origins import Origin, Origins, UnwrittenRegister
from ptxgen.verify.values.tracker import Transfer

_WORD, _MOST_ALIGNMENT, _LONGEST_PERIOD = 4, 16, 256


def is_padding(transfer: Transfer, numbers: Array, origins: Origins) -> Array:
    """Which bytes of a store to global memory are padding, given the origins of the undefined ones.

    Padding is unwritten, and is only copied. It stays undefined for whoever reads it.
    """
    grid, op = transfer[:2]
    if not (isinstance(op, Store) and numbers.any()):
        return np.zeros(1, bool)

    def only_from(test: Callable[[Origin], bool]) -> Array:
        return np.isin(numbers, [n for n in np.unique(numbers).tolist() if n and all(map(test, origins[n]))])

    is_copy = np.repeat([slot in _copies(grid.program) for slot in op.sources], op.word)
    is_unset = only_from(lambda origin: isinstance(origin, UnwrittenRegister))
    blank = is_copy & only_from(_is_unwritten) | is_unset
    if not blank.any():
        return np.zeros(1, bool)
    first = int(transfer.locations[blank.any(axis=1)][0])
    buffer = grid.memory.holder(first)
    offsets = transfer.bytes - buffer.location
    if (types := grid.launch.binary.types()) is None:
        may_be = _looks_like_padding(op, offsets, blank, is_unset)
    elif declared := _declared(grid, types, buffer, first - buffer.location):
        layouts = [np.frombuffer(layout, bool)[(offsets - start) % len(layout)] for start, layout in declared]
        return np.asarray(blank & np.any(layouts, axis=0))
    else:
        fits = any(not (blank & ~expected).any() for expected in _expected(types.paddings, offsets))
        # Only a debug build gives padding a store of its own.
        may_be = fits and (grid.launch.binary.is_debug_build or not blank.all(axis=1).any())
    fact = f"the unwritten bytes that `{op.text}` at {op.place.span} stores are the padding of a struct"
    return np.asarray(blank & (may_be and grid.machine.assume(fact)))


def _declared(grid: Grid, types: Types, buffer: Allocation, offset: int) -> list[tuple[int, bytes]]:
    """The structs that the source puts at this offset, each with the start of its array. None if unknown."""
    found = [(0, layout) for name, layout in types.variables.items() if buffer.name == f"`{name}`"]
    for argument, pointers in zip(
        grid.launch.arguments, types.pointees.get(grid.launch.entry, ()), strict=False
    ):
        data = argument.address.to_bytes(8, "little") if isinstance(argument, Buffer) else argument.tobytes()
        for at, layout in pointers.items():
            if 0 <= (start := int.from_bytes(data[at : at + 8], "little") - buffer.address) <= offset:
                found.append((start, layout))
    nearest = [(start, layout) for start, layout in found if start == max(found)[0]]
    return nearest if all(layout for _, layout in nearest) else []


def _expected(paddings: list[bytes], offsets: Array) -> Iterator[Array]:
    """Which of the bytes are padding, for an array of each struct and each place where that may start."""
    for padding in paddings:
        size = len(padding)
        for start in range(0, size, min(size & -size, _MOST_ALIGNMENT)):
            yield np.frombuffer(padding, bool)[(offsets - start) % size]


def _looks_like_padding(op: Store, offsets: Array, blank: Array, is_unset: Array) -> bool:
    """Padding recurs in every element, beside bytes that are written. A missing tail does not."""
    if blank.all(axis=1).any():
        return False
    holes, filled = np.unique(offsets[blank]), offsets[~blank]
    periods = (period for period in (holes[1:] - holes[0]).tolist() if period <= _LONGEST_PERIOD)
    if any(not np.isin(filled % period, holes % period).any() for period in periods):
        return True
    words = (blank & ~is_unset).reshape(len(blank), -1, max(op.word, min(op.bytes, _WORD)))
    return bool((blank == blank[0]).all() and not words.all(axis=2).any())


@functools.lru_cache(maxsize=16)
def _copies(program: Program) -> set[int]:
    """The slots that hold bytes as they were loaded, and are never set in another way."""
    loads = [op for op in program.code if isinstance(op, Load) or (isinstance(op, Exchange) and op.shuffle)]
    moves = [op for op in program.code if isinstance(op, Compute) and op.opcode in ("mov", "selp", "prmt")]
    computed = {slot for op in set(program.code).difference(loads, moves) for slot in op.writes}
    loaded = {slot for op in loads for slot in op.writes} - computed
    copies = graph.reachable(carriers(moves, program.slots), loaded) - computed
    # A choice among other values can be undefined only through its selector.
    choices = (op for op in moves if op.opcode != "mov" and copies.isdisjoint(op.reads[:2]))
    return copies.difference(*(op.writes for op in choices))


def _is_unwritten(origin: Origin) -> bool:
    return isinstance(origin, Fault) and origin.diagnostic.rule == "uninitialized-read"
