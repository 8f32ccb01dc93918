"""Data flow within one loop."""

from collections.abc import Iterable
from operator import or_

from ptxgen.analysis.dataflow import solve
from ptxgen.bitsets import bits
from ptxgen.sim.api import Flow, Op


class LoopFlow:
    """`predicates` are, as bits, those that the loop writes."""

    def __init__(self, flow: Flow, pcs: set[int]) -> None:
        self.flow, self.pcs, self.ops = flow, pcs, [flow.code[pc] for pc in sorted(pcs)]
        self.predicates = bits(slot for op in self.ops for slot in op.writes if self.is_predicate(slot))

    def is_predicate(self, slot: int) -> bool:
        return self.flow.slots[slot].dtype.kind == "b"

    def exits(self, ops: list[Op]) -> frozenset[int]:
        return frozenset(target for op in ops for target in self.flow.trap_free[op.pc]) - self.pcs

    def users(self, held: dict[int, int]) -> list[Op]:
        return [op for op in self.ops if held.get(op.pc, 0) & self.flow.reads[op.pc]]

    def follow(self, seeds: Iterable[tuple[int, int]], clean: int = 0) -> dict[int, int]:
        """Taint that stays within the loop, and never enters the `clean` slots."""

        def transfer(pc: int, slots: int) -> list[tuple[int, int]]:
            after = self.flow.tainted_after(pc, slots) & ~clean
            return [(target, after) for target in self.flow.successors[pc] if target in self.pcs]

        return solve(seeds, transfer, or_)
