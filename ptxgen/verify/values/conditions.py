"""Finds the tests of loaded data without which a run's undefined values or equal stores might be a fault."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ptxgen.analysis import graph
from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import (
    Access,
    Atomic,
    Branch,
    Compute,
    Exchange,
    Fault,
    Flow,
    Grid,
    Load,
    Machine,
    Op,
    Store,
    flow_of,
)
from ptxgen.verify.report.findings import OrderFault, place_of
from ptxgen.verify.values.data_sources import slot_sources
from ptxgen.verify.values.selections import flag_tested
from ptxgen.verify.values.tracker import arms_of, computed_from, data_slots, data_values, pointer_roots
from ptxgen.verify.values.undefined import Undefined

_PICKING = ("setp", "slct", "prmt", "shl", "shr", "shf", "bfe", "bfi")  # one operand says which bits count
_LARGE, _HUGE = 100, 1 << 30


class Condition(NamedTuple):
    """`op` tests data against `limit`. If it `decides` what is dropped or stored, it must go both ways."""

    grid: Grid
    op: Op
    limit: float | None
    decides: bool


class Excused:
    """What a run has let pass: undefined values that it did not use, and `stores` that raced with equal ones.

    `flows` has the operations that have read what each one wrote. A load of shared memory that is not among
    them was never reached, as when the compiler has made a branch of `test ? s[i] : 0`. Zeros can also keep
    all threads from a store there, as in a sort, and so hide its race with an access that they did reach.
    """

    def __init__(
        self, machine: Machine, undefined: Undefined, stores: set[Store], flows: Mapping[Op, set[Op]]
    ) -> None:
        self._grids, self._undefined, self.stores, self._flows = machine.grids, undefined, stores, flows
        self._stretches = machine.stretches

    @functools.cached_property
    def _unread(self) -> set[Op]:
        return self._shared(Load).difference(*self._flows.values())

    @functools.cached_property
    def _skipped(self) -> set[Op]:
        reached = {op for program, start, end in self._stretches for op in program.code[start:end]}
        return (self._shared(Store) | self._shared(Atomic)) - reached

    def _shared(self, kind: type[Access]) -> set[Op]:
        code = (op for grid in self._grids for op in grid.program.code)
        return {op for op in code if isinstance(op, kind) and op.pointer.space == "shared"}

    def covers(self, fault: Fault) -> bool:
        """Whether the fault of another run is one of these."""
        places = fault.places if isinstance(fault, OrderFault) else ()
        dropped = {place_of(origin) for origin in self._undefined.origins if isinstance(origin, Fault)}

        def involves(ops: Iterable[Op]) -> bool:
            return any(op.place is place for op in ops for place in places)

        is_race = involves(self.stores | self._unread)
        is_race |= involves(self._skipped) and involves(self._shared(Access) - self._skipped)
        return is_race or place_of(fault) in dropped or fault.diagnostic.rule == "uninitialized-read"

    def may_be_ruled_out(self, fault: Fault, condition: Condition) -> bool:
        """Whether data also decides what is written or read, so that real inputs may never give the fault.

        A length may say how much of a tile is filled, and a mask which of those elements are read. Indices
        may avoid the unwritten elements, and colours may keep neighbours from running together.
        """
        places = fault.places if isinstance(fault, OrderFault) else ()
        if any(store.place in places for store in self.stores):
            return False
        flow = flow_of(condition.grid.program)
        accesses = [op for op in flow.code if isinstance(op, Access)]
        indexed = _indexed(flow)
        if places:
            guarded = {op for branch in _data_branches(flow) for op in arms_of(flow, branch.pc).ops}
            if any(op.is_write and op.place in places for op in accesses if op in indexed or op in guarded):
                return True
        elif any(op.place == fault.place or (op.is_write and op.pointer.space != "global") for op in indexed):
            return True
        unset = {*self._undefined.blank[condition.grid], *self._undefined.holders}
        for branch in _data_branches(flow):
            arms, others = arms_of(flow, branch.pc), set(_tests(flow, branch.reads)) - {condition.op}
            fills = any(op.text.startswith(("st.shared", "st.local", "cp.async")) for op in arms.ops)
            if others and (fills or not unset.isdisjoint(arms.written)):
                return True
        return False

    def needs_mixtures(self, condition: Condition) -> bool:
        """Whether it can matter that the elements of a buffer differ from each other."""
        return bool(self.stores or self._skipped) or condition.limit is None

    def outcome(self, condition: Condition) -> bytes:
        """The last one in each thread of this run, which need not be the condition's own."""
        grid = next(grid for grid in self._grids if grid.first == condition.grid.first)
        return grid.registers[(*condition.op.writes, *condition.op.controls)[0]].tobytes()

    def conditions(self) -> list[Condition]:
        """The highest limit comes first, since data that passes it often passes the others too."""
        found: dict[Op, Condition] = {}
        for grid in self._grids:
            flow = flow_of(grid.program)
            undefined = computed_from(flow, bits(self._undefined.holders))
            for op, decides in sorted(self._deciders(grid, flow), key=itemgetter(1)):
                limit = _limit(grid, op)
                is_defined = op in self._undefined.hiders or not undefined & bits(op.reads)
                if is_defined and not (limit and _is_start_value(flow, op, limit)):
                    # An order between two data may be against a maximum so far, which every input passes.
                    can_differ = limit is not None or _is_equality(op)
                    is_direct = can_differ and not data_values(flow).isdisjoint(op.reads)
                    found[op] = Condition(grid, op, limit, decides and is_direct)
        return sorted(found.values(), key=lambda c: (not c.decides, -(c.limit or 0), c.op.pc))

    def _deciders(self, grid: Grid, flow: Flow) -> Iterator[tuple[Op, bool]]:
        unset = {slot for slot, blank in self._undefined.blank[grid].items() if blank.any()}
        holders, pointers = self._undefined.holders | unset, {store.pointer for store in self.stores}
        for op in flow.code if holders or pointers or self._unread or self._skipped else ():
            if op in self._undefined.hiders:
                predicates = [slot for slot in op.reads if flow.slots[slot].dtype == bool]
                others = [slot for slot in op.reads if slot not in holders]
                yield from ((test, bool(predicates)) for test in _tests(flow, predicates or others))
                picks = isinstance(op, Exchange) or (isinstance(op, Compute) and op.opcode in _PICKING)
                if picks and not data_values(flow).isdisjoint(others):
                    yield op, False
            elif pointers and isinstance(op, Store | Atomic) and data_slots(flow) >> op.pointer.base & 1:
                yield op, False
            elif op in _data_branches(flow):
                arms = arms_of(flow, op.pc)
                uses = any(not holders.isdisjoint(inner.reads) for inner in arms.ops)
                writes = [w for w in arms.ops if isinstance(w, Access) and w.is_write]
                is_chosen = any(_is_chosen(flow, op, w) for w in writes if w in self.stores)
                writes = [w for w in writes if w not in self.stores]
                is_missed = not (self._unread | self._skipped).isdisjoint(arms.ops)
                if uses or is_chosen or (pointers and writes) or is_missed:
                    decides = (uses and arms.only_computes) or any(
                        w.pointer in pointers or self._may_be_passed_on(flow, w) for w in writes
                    )
                    yield from ((test, decides) for test in _tests(flow, op.reads))

    def _may_be_passed_on(self, flow: Flow, write: Access) -> bool:
        """Whether one of the equal stores gets its value from memory that this could have written."""
        roots = pointer_roots(flow)
        ours = (store for store in self.stores if store in flow.code)
        needed = graph.reachable(slot_sources(flow), (slot for store in ours for slot in store.sources))
        loads = (op for op in flow.code if isinstance(op, Load) and not needed.isdisjoint(op.writes))
        written = roots[write.pointer.base]
        return any(written & (read := roots[op.pointer.base]) or written == read for op in loads)


def _indexed(flow: Flow) -> set[Access]:
    return {op for op in flow.code if isinstance(op, Access) and data_slots(flow) >> op.pointer.base & 1}


def is_at_offset(fault: Fault, condition: Condition) -> bool:
    """Whether data gives the address of the access."""
    return any(op.place == fault.place for op in _indexed(flow_of(condition.grid.program)))


def _is_chosen(flow: Flow, branch: Op, store: Access) -> bool:
    """Whether the way to a store within the branch's arms can decide its operands, or who votes on them.

    Identities take a branch into account only where its arms end, which an early return puts off.
    """
    setters = Counter(slot for op in flow.code for slot in op.writes)
    ops = arms_of(flow, branch.pc).ops
    merged = [slot for op in ops for slot in op.writes if setters[slot] > 1]
    merged += (slot for op in ops if isinstance(op, Exchange) and not op.shuffle for slot in op.writes)
    return computed_from(flow, bits(merged)) & flow.reads[store.pc] != 0


def _is_float(op: Op) -> bool:
    return op.text.rpartition(".")[2].startswith(("f", "bf"))


def _is_equality(op: Op) -> bool:
    return op.text.startswith(("setp.eq", "setp.ne"))


def _tests_own_bit(flow: Flow, test: Op) -> bool:
    """Whether it is like `mask >> lane & 1`, where no small number sets the bit of every thread."""
    operands = {*test.reads, *(source for slot in test.reads for source in slot_sources(flow)[slot])}
    shifts = (op for op in flow.code if isinstance(op, Compute) and op.opcode in ("shl", "shr", "bfe"))
    return any(op.writes[0] in operands and flow.slots[op.reads[1]].kind != "constant" for op in shifts)


def _selects_by_data(flow: Flow, op: Op) -> bool:
    """Whether data is the selector of a `prmt` or an `slct`. A small one never picks the second source."""
    return isinstance(op, Compute) and op.opcode in ("prmt", "slct") and op.reads[2] in data_values(flow)


def _limit(grid: Grid, op: Op) -> float | None:
    """What the first thread compares its data with, unless that is data too."""
    data = data_slots(flow_of(grid.program))
    others = [grid.registers[slot][:1] for slot in op.reads[:2] if not data >> slot & 1]
    if not (others and op.text.startswith("setp")):
        return None
    limit: float = others[0].view(f"{'f' if _is_float(op) else 'i'}{others[0].itemsize}")[0].item()
    return limit


def _is_start_value(flow: Flow, test: Op, limit: float) -> bool:
    """Whether the limit is where a maximum or the like starts. No real data is meant to lie beyond it."""
    if _is_equality(test) or 0 < limit < _LARGE:
        return False
    if limit == np.inf and any(op.text.startswith("abs") and op.writes[0] in test.reads for op in flow.code):
        return False  # `isnan` and `isinf`
    keepers = (op for op in flow.code if op.text.startswith(("selp", "max", "min")))
    return not abs(limit) < _HUGE or any({*test.reads} <= {*op.reads} for op in keepers)


@functools.lru_cache(maxsize=16)
def _data_branches(flow: Flow) -> set[Op]:
    return {op for op in flow.code if isinstance(op, Branch) and data_slots(flow) & bits(op.reads)}


def _tests(flow: Flow, slots: Iterable[int]) -> list[Op]:
    """The nearest comparisons of data that these slots are computed from."""
    tests, data = _comparisons(flow), data_slots(flow)
    found = {*slots}
    below = graph.reachable(slot_sources(flow), found, lambda slot: slot not in tests)
    found.update(source for slot in below for source in slot_sources(flow)[slot])
    return [tests[slot] for slot in sorted(found) if slot in tests and data >> slot & 1]


@functools.lru_cache(maxsize=16)
def _comparisons(flow: Flow) -> dict[int, Op]:
    tests = (op for op in flow.code if isinstance(op, Compute) and op.opcode in ("setp", "testp"))
    return {op.writes[0]: op for op in tests if not flag_tested(flow, op)}


def candidates(condition: Condition, size: int) -> Iterator[Array]:
    """Elements of this size that may change the outcome. Small ones come first, as a length must be small."""
    grid, op, limit, _ = condition
    if _is_float(op) and size > 1:
        values = [1] if limit is None else [1, 2 * limit, limit or -1, 1e4]
        values += [np.nan] * (".nan" in op.text or len({*op.reads}) == 1 or limit == np.inf)
        with np.errstate(over="ignore"):
            yield from np.array(values).astype(f"f{size}")[:, None]
    else:
        values = [1] if limit is None or not np.isfinite(limit) else [1, limit + 1, limit or -1, limit - 1]
        flow = flow_of(grid.program)
        values = [-1] * (_tests_own_bit(flow, op) or _selects_by_data(flow, op)) + values
        yield from np.array([int(value) % (1 << 8 * size) for value in values], f"u{size}")[:, None]
