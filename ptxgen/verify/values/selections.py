"""Shows that both partners of a butterfly shuffle select the same value, as each step of an argmax needs.

One lane asks whether `a < b` and the other whether `b < a`, so their expressions differ. Here each bit of an
identity stands for one way in which the comparisons can turn out. A predicate's identity is then its truth
table, and a selection takes each bit from one operand or the other. Two selections that agree in every case
get one identity, however they are written. Floats are taken to be ordered: no NaN, and no zeros of two signs.
"""

import functools
from collections import deque
from collections.abc import Callable

import numpy as np

from ptxgen.analysis import graph
from ptxgen.backend import Array
from ptxgen.sim.api import Branch, Compute, Exchange, Flow, Grid, Op, carriers, flow_of
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.values.identities import DATA, Identities, mix, spread
from ptxgen.verify.values.tracker import arms_of, as_bytes, data_slots

# Whether each comparison holds where the first operand is less, equal and greater.
_HOLDS = {"lt": "100", "le": "110", "eq": "010", "ne": "101", "ge": "011", "gt": "001"}
_HOLDS |= {f"{name}u": holds for name, holds in _HOLDS.items()}
_HOLDS |= {"lo": "100", "ls": "110", "hs": "011", "hi": "001"}
_LOGIC: dict[str, Callable[..., Array]] = {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "mov": np.copy,
}
_MOST_BRANCHES = 6
_ALL = ~np.uint64(0)


class Selections(Identities):
    def __init__(self, ordering: Ordering) -> None:
        super().__init__(ordering)
        self._compared: deque[tuple[Array, Array, Array]] = deque(maxlen=8)  # lanes, and their operands
        # By the end of a branch's arms: the lanes on the way there, and what the arms leave in each slot.
        self._merged: dict[tuple[Grid, int], tuple[Array, dict[int, Array]]] = {}

    def step(self, grid: Grid, op: Op, lanes: Array) -> None:
        flow = flow_of(grid.program)
        if merged := self._merged.get((grid, op.pc)):
            self._close(grid, op, lanes)
            chosen = lanes[merged[0][lanes]]
            for slot, identities in merged[1].items():
                self._set(grid, chosen, slot, identities[chosen])
            merged[0][chosen] = False
        if isinstance(op, Branch) and _only_selects(flow, op.pc):
            end = arms_of(flow, op.pc).end
            pending, held = self._merged.setdefault((grid, end), (np.zeros(grid.size, bool), {}))
            self._close(grid, op, lanes)
            if len(fresh := lanes[~pending[lanes] & self._get(grid, lanes, op.reads[0]).any(axis=1)]):
                for slot, identities in self._both_ways(grid, fresh, op.pc, op.pc).items():
                    shape = grid.size, identities.shape[1]
                    held.setdefault(slot, np.zeros(shape, np.uint64))[fresh] = identities
                pending[fresh] = True
            return
        super().step(grid, op, lanes)

    def _compute(self, grid: Grid, op: Compute, lanes: Array) -> None:
        tables = _truth_tables(flow_of(grid.program))
        if op.opcode == "selp" and op.reads[2] in tables:
            deciding, result = (
                op.reads[2:],
                self._select(lanes, *(self._cases(grid, lanes, n) for n in op.reads)),
            )
        elif op.writes and op.writes[0] in tables and (flag := flag_tested(flow_of(grid.program), op)):
            deciding, result = op.reads, self._cases(grid, lanes, flag.reads[2]) ^ (".eq" in op.text) * _ALL
        elif op.writes and op.writes[0] in tables:
            deciding, operands = op.reads, [self._cases(grid, lanes, slot) for slot in op.reads]
            result = (
                self._compare(op, lanes, *operands) if op.opcode == "setp" else _LOGIC[op.opcode](*operands)
            )
        else:
            super()._compute(grid, op, lanes)
            return
        depends = self._depending(grid, lanes, deciding) != 0
        super()._compute(grid, op, lanes)
        self._set(grid, lanes[depends], op.writes[0], result[depends] | DATA)

    def _cases(self, grid: Grid, lanes: Array, slot: int) -> Array:
        """A register's identities, where even the bytes that follow from the launch have one."""
        identities, values = self._get(grid, lanes, slot), grid.registers[slot][lanes]
        known = values[:, None] * _ALL if values.dtype == bool else _of_values(as_bytes(values))
        return np.where(identities, identities, known)

    def _compare(self, op: Compute, lanes: Array, ours: Array, theirs: Array) -> Array:
        (_, name, *_, type_name), (a, b) = op.text.split("."), map(_digest, (ours, theirs))
        self._compared.append((lanes, ours, theirs))
        equal, less = _ties(a, b), mix(a + b, ord(type_name[0])) ^ (a > b) * _ALL
        cases = zip((less & ~equal, equal, ~less & ~equal), _HOLDS[name], strict=True)
        return np.asarray(sum(case for case, holds in cases if holds == "1"))[:, None]

    def _select(self, lanes: Array, taken: Array, other: Array, truth: Array) -> Array:
        """Of two values that were compared, it does not matter which is taken where they are equal."""
        result: Array = taken & truth | other & ~truth
        for owners, *pair in (one for one in self._compared if one[1].shape[1] == result.shape[1]):
            a, b = (side[owners.searchsorted(lanes).clip(max=len(owners) - 1)] for side in pair)
            is_either = ~((result ^ a) & (result ^ b)).any(axis=1)
            equal = (_ties(_digest(a), _digest(b)) * is_either)[:, None]
            result = result & ~equal | a & b & equal
        return result

    def _both_ways(self, grid: Grid, lanes: Array, branch: int, pc: int) -> dict[int, Array]:
        """What the branch's arms leave, from `pc` on. They are run, and their registers are put back."""
        flow = flow_of(grid.program)
        arms, op = arms_of(flow, branch), flow.code[pc]
        if pc == arms.end:
            return {slot: self._cases(grid, lanes, slot) for slot in arms.written}
        if isinstance(op, Branch):
            other, *taken = (self._both_ways(grid, lanes, branch, target) for target in op.targets)
            for slot in other if taken else ():
                other[slot] = self._select(
                    lanes, taken[0][slot], other[slot], self._cases(grid, lanes, op.reads[0])
                )
            return {slot: identities | DATA for slot, identities in other.items()}
        assert isinstance(op, Compute)
        saved = [(slot, grid.registers[slot][lanes], self._get(grid, lanes, slot)) for slot in op.writes]
        self._compute(grid, op, lanes)
        op.compute(grid.registers, lanes)
        left = self._both_ways(grid, lanes, branch, pc + 1)
        for slot, values, identities in saved:
            grid.registers[slot][lanes] = values
            self._set(grid, lanes, slot, identities)
        return left


def _of_values(data: Array) -> Array:
    return spread(_digest(data.astype(np.uint64)), data.shape[1])


def _digest(identities: Array) -> Array:
    return np.asarray(functools.reduce(mix, identities.T, np.ones(len(identities), np.uint64)))


def _ties(a: Array, b: Array) -> Array:
    """The cases in which two values are equal: three in eight, so that a tie of several keys has some."""
    return np.asarray(mix(a + b, 1) & (mix(a + b, 2) | mix(a + b, 3)) | (a == b) * _ALL)


@functools.lru_cache(maxsize=16)
def _truth_tables(flow: Flow) -> frozenset[int]:
    """The predicates that only compare with what a butterfly has brought, or combine such comparisons."""
    shuffled = [op.results[0] for op in flow.code if isinstance(op, Exchange) and op.shuffle == "bfly"]
    moves = (op for op in flow.code if isinstance(op, Compute) and op.opcode in ("mov", "cvt", "abs"))
    brought = graph.reachable(carriers(moves, flow.slots), shuffled)

    def fits(op: Op) -> bool:
        if not isinstance(op, Compute) or len(op.writes) > 1:
            return False
        if op.opcode != "setp":
            return op.opcode in _LOGIC and all(
                n in tables or flow.slots[n].kind == "constant" for n in op.reads
            )
        if flag := flag_tested(flow, op):
            return flag.reads[2] in tables
        _, name, *_, type_name = op.text.split(".")
        is_plain = len(op.reads) == 2 and name in _HOLDS and not type_name.endswith("x2")
        is_alike = len({data_slots(flow) >> slot & 1 for slot in op.reads}) == 1
        return is_plain and is_alike and not brought.isdisjoint(op.reads)

    tables = {slot for op in flow.code for slot in op.writes if shuffled and flow.slots[slot].dtype == bool}
    while unfit := {
        n for op in flow.code if tables.intersection(op.writes) and not fits(op) for n in op.writes
    }:
        tables -= unfit
    return frozenset(tables)


@functools.lru_cache(maxsize=4096)
def flag_tested(flow: Flow, op: Op) -> Op | None:
    """The `selp` of 1 or 0 whose result this compares with 0. That is how comparisons of halves come out."""
    if not op.text.startswith(("setp.eq", "setp.ne")) or len(op.reads) != 2:
        return None
    setters = [other for other in flow.code if op.reads[0] in other.writes]
    if len(setters) != 1 or not setters[0].text.startswith("selp") or len(setters[0].reads) != 3:
        return None
    slots = (flow.slots[slot] for slot in (*setters[0].reads[:2], op.reads[1]))
    is_kept = sum(setters[0].reads[2] in other.writes for other in flow.code) == 1
    return setters[0] if is_kept and [s.key for s in slots if s.kind == "constant"] == [1, 0, 0] else None


@functools.lru_cache(maxsize=4096)
def _only_selects(flow: Flow, branch: int) -> bool:
    tables = _truth_tables(flow)
    if tables.isdisjoint(flow.code[branch].reads):
        return False
    ops = arms_of(flow, branch).ops
    forks = [op for op in ops if isinstance(op, Branch) and op.reads]
    is_straight = all(type(op) in (Compute, Branch) and min(op.successors()) > op.pc for op in ops)
    return (
        is_straight
        and len(forks) <= _MOST_BRANCHES
        and len(ops) < 200
        and all(op.reads[0] in tables for op in forks)
    )
