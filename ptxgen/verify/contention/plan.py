"""Chooses an argument for each read on which a run depended. A wrong choice can only make a proof fail."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ptxgen.bitsets import bits
from ptxgen.sim.api import Atomic, Flow, Load, Op
from ptxgen.verify.contention.contests import Contest, Readers, carried, is_draw
from ptxgen.verify.contention.extents import find_contests, outer_draws
from ptxgen.verify.contention.gates import gate_of
from ptxgen.verify.contention.last_arrivers import Rounds
from ptxgen.verify.contention.stepping import can_explore


@dataclass(frozen=True)
class Plan:
    """It names operations by their numbers. `flows` are the pairs of a write and its reader seen so far."""

    sources: frozenset[int] = frozenset()  # of contests
    inner: frozenset[int] = frozenset()  # the draws whose tickets a contest keeps as they are
    gates: frozenset[frozenset[int]] = frozenset()  # the reads of each loop that takes a lock
    role: int | None = None  # the draw that decides all that a team does afterwards
    rounds: Rounds = field(default_factory=dict)  # of the counters whose last arriver signals
    flows: frozenset[tuple[int, int]] = frozenset()

    @property
    def is_empty(self) -> bool:
        return not (self.sources or self.gates) and self.role is None

    def contests(self, flow: Flow) -> list[Contest]:
        return find_contests(flow, self.sources, self._readers(flow), self.inner)

    def with_flows(self, readers: Readers) -> Plan:
        flows = {(op.pc, reader.pc) for op in readers if hasattr(op, "pc") for reader in readers[op]}
        return replace(self, flows=self.flows | flows)

    def with_reads(self, flow: Flow, ops: Iterable[Op]) -> Plan:
        """Tickets and locks come first, since other reads often vary only for want of the order that they
        give."""
        ops = [flow.code[op.pc] for op in ops if isinstance(op, Load | Atomic)]
        plan = self._with(flow, [op for op in ops if is_draw(op) or gate_of(flow, op)])
        return plan if plan != self else self._with(flow, ops)

    def _with(self, flow: Flow, ops: list[Op]) -> Plan:
        plan = self
        for op in ops:
            if reads := gate_of(flow, op):
                plan = replace(plan, gates=plan.gates | {reads})
            elif is_draw(op) and (outer := outer_draws(flow, op.pc, self._readers(flow))):
                plan = replace(plan, sources=plan.sources | outer, inner=plan.inner | {op.pc})
            elif is_draw(op) and _leads_to_waits(*find_contests(flow, [op.pc], self._readers(flow))):
                plan = replace(plan, role=op.pc if plan.role is None else plan.role)
            elif flow.is_used(op, op.writes):
                plan = replace(plan, sources=plan.sources | {op.pc})
        return plan

    def _readers(self, flow: Flow) -> Readers:
        found: dict[Op, set[Op]] = defaultdict(set)
        for writer, reader in self.flows:
            found[flow.code[writer]].add(flow.code[reader])
        return found


def _leads_to_waits(contest: Contest) -> bool:
    flow = contest.flow
    loads = (op for op in contest.ops if isinstance(op, Load) and op.polls and op.in_wait_loop)
    return not all(map(can_explore, contest.ops)) or any(
        not carried(flow, op.pc) & bits(op.controls) for op in loads
    )
