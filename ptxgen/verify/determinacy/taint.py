"""Taint analysis: can a schedule-dependent value decide a branch, an address or a synchronisation?"""

from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import accumulate
from operator import or_

from ptxgen.analysis.dataflow import solve
from ptxgen.bitsets import bits
from ptxgen.sim.api import Aligned, Atomic, Branch, Clock, Exchange, Flow, Grid, Op, flow_of
from ptxgen.verify.report.findings import ScheduleDependence
from ptxgen.verify.spin.cas_loops import CasLoop, cas_loops
from ptxgen.verify.spin.expiry import Expiring, expiring_tests

_INTEGERS = (".b32", ".u32", ".s32", ".b64", ".u64", ".s64")


class Taint:
    """Through registers it follows every path of the program; through memory, the `readers` of each write.

    The branches of `cas` retry loops do not count if `ignores_retries`. Nor do the tests of timers, which the
    search makes go both ways. The solver's nodes are the operations of all the `flows`, end to end.
    A value also steers the `hiders`, which have dropped undefined bits that another value may let through.
    It steers the `partial_shuffles`, which only part of a warp has run, if it picks the lane to read.
    """

    def __init__(
        self,
        flows: list[Flow],
        readers: Mapping[Op, set[Op]],
        hiders: set[Op],
        ignores_retries: bool,
        partial_shuffles: Set[Op] = frozenset(),
    ) -> None:
        self._hiders, self._partial_shuffles = hiders, partial_shuffles
        self._readers, self._nodes = readers, [(flow, op) for flow in flows for op in flow.code]
        self._starts = dict(zip(flows, accumulate((len(f.code) for f in flows), initial=0), strict=False))
        self._retries = dict(pair for flow in flows if ignores_retries for pair in _retry_branches(flow))

    def steered_by(self, source: ScheduleDependence) -> Op | None:
        """An operation whose branch, address or synchronisation depends on the schedule-dependent values."""
        assert source.flow
        written: set[Op] = set()
        steered: list[Op] = []

        def transfer(node: int, slots: int) -> Iterator[tuple[int, int]]:
            flow, op = self._nodes[node]
            if (
                slots & flow.reads[op.pc]
                and (loop := self._retries.get(op))
                and loop.is_harmless(op, source.op)
            ):
                arms = flow.arms(op.pc)
                decided = bits(slot for pc in arms for slot in flow.code[pc].writes)
                yield from self._entering(flow, [(flow.reconvergence[op.pc], decided)])
                yield from self._through_memory(loop.cas, written)
            elif slots & flow.reads[op.pc]:
                if steered or self._is_steered(
                    flow, op, slots, by_time=isinstance(source.op, Clock | Expiring)
                ):
                    steered.append(op)
                    return
                yield from self._through_memory(op.inner if isinstance(op, Aligned) else op, written)
            after = flow.tainted_after(op.pc, slots)
            if isinstance(op, Expiring) and op.is_exact and not slots & bits(op.test.op.reads[2:]):
                after &= ~bits(op.test.op.writes)
            if op is source.tried:
                after &= ~bits(op.writes)
            yield from self._entering(flow, ((target, after) for target in flow.successors[op.pc]))

        seeds = self._entering(source.flow, source.registers.items())
        solve(
            [*seeds, *(self._through_memory(source.op, written) if source.in_memory else ())], transfer, or_
        )
        return steered[0] if steered else None

    def _entering(self, flow: Flow, entries: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(self._starts[flow] + pc, slots) for pc, slots in flow.live_only(entries)]

    def _is_steered(self, flow: Flow, op: Op, slots: int, *, by_time: bool) -> bool:
        if isinstance(op, Branch):
            return flow.in_slice[op.pc] or (flow.guards_trap(op.pc) and not by_time)
        controls = steering(flow, op, self._partial_shuffles)
        return (op in self._hiders or bool(slots & controls)) and op.pc not in flow.must_trap

    def _through_memory(self, writer: Op, written: set[Op]) -> Iterator[tuple[int, int]]:
        """The results of all that reads what the operation wrote. Copies and atomics pass it on."""
        work = [writer]
        while work:
            if (op := work.pop()) not in written:
                written.add(op)
                for reader in self._readers.get(op, ()):
                    flow = next(flow for flow in self._starts if _holds(flow, reader))
                    yield from self._entering(flow, [(reader.pc + 1, flow.writes[reader.pc])])
                    work.append(reader)


def steering(flow: Flow, op: Op, partial_shuffles: Set[Op] = frozenset()) -> int:
    """As bits, the slots that decide where an operation acts, or whether it does."""
    if isinstance(op, Atomic) and op.operator == "cas" and op not in cas_loops(flow):
        return bits((*op.controls, *op.operands[0]))
    if isinstance(op, Exchange) and op in partial_shuffles:
        return bits(op.sources[1:])
    return bits(op.controls)


def pending_counts(flow: Flow) -> Iterator[ScheduleDependence]:
    for op in (op for op in flow.code if op.text.startswith("mbarrier.pending_count")):
        message = "this count depends on the order of the arrivals"
        yield ScheduleDependence(op, message, flow, {op.pc + 1: bits(op.writes)})


def reduction_results(flow: Flow, readers: Mapping[Op, set[Op]]) -> Iterator[ScheduleDependence]:
    """Asynchronous reductions are not in the history. Those of a word commute if they repeat an integer form.

    `inc` and `dec` do not, since each has its own limit.
    """
    reductions = [op for op in flow.code if op.text.startswith(("cp.reduce.async", "red.async"))]
    for op in reductions:
        earlier = {other.text for other in reductions if op in readers.get(other, ())}
        commutes = op.text.endswith(_INTEGERS) and {"inc", "dec"}.isdisjoint(op.text.split("."))
        if earlier - {op.text} or (earlier and not commutes):
            yield ScheduleDependence(
                op, "what these reductions leave depends on their order", flow, in_memory=True
            )


def mixed_halves(flows: list[Flow]) -> Iterator[ScheduleDependence]:
    """The history keeps each size apart, so it has no order between atomics on halves and on their pairs."""
    atomics = [(flow, op) for flow in flows for op in flow.code if isinstance(op, Atomic) and op.on_halves]
    message = "atomics on a half and on a pair of halves can come in either order"
    for flow, op in atomics if len({op.size for _, op in atomics}) > 1 else ():
        yield ScheduleDependence(op, message, flow, {op.pc + 1: bits(op.writes)}, in_memory=True)


def timer_readings(grid: Grid, can_fail: Set[Op], *, tries_giving_up: bool) -> Iterator[ScheduleDependence]:
    """The clock, and the counters of the spins that have gone round, or have a read that `can_fail`."""
    flow, message = flow_of(grid.program), "how often this spin goes round depends on the schedule"
    for test in expiring_tests(flow):
        verdict = test.loop.verdict if tries_giving_up else None
        fails = any(flow.code[pc] in can_fail for pc in test.loop.pcs)
        if grid.registers[test.hidden[0]].any() or (fails and not test.loop.is_exact):
            yield ScheduleDependence(test, message, flow, {test.pc: bits(test.test.moving)}, tried=verdict)
        if fails:
            yield ScheduleDependence(test, message, flow, dict(test.loop.counts), tried=verdict)
    for op in (op for op in flow.code if isinstance(op, Clock)):
        yield ScheduleDependence(op, "the time that this reads varies", flow, {op.pc + 1: 1 << op.result})


def _retry_branches(flow: Flow) -> Iterator[tuple[Op, CasLoop]]:
    """The branches of `cas` loops that decide nothing but registers, and whether the `cas` runs again."""
    for loop in cas_loops(flow).values():
        for branch in (pc for pc in loop.pcs if len(flow.trap_free[pc]) > 1):
            arms = flow.arms(branch) - {loop.cas.pc}
            if all(flow.code[pc].thread_local and not flow.guards_trap(pc) for pc in arms):
                yield flow.code[branch], loop


def _holds(flow: Flow, op: Op) -> bool:
    return op.pc < len(flow.code) and flow.code[op.pc].place is op.place
