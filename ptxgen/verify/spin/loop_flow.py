"""Data flow within one loop."""

import re
from collections.abc import Iterable
from operator import or_

from ptxgen.analysis.dataflow import solve
from ptxgen.analysis.registers import spread
from ptxgen.bitsets import bits
from ptxgen.sim.api import Flow, Op

_WIDENING = re.compile(r"cvt\.[su](\d+)\.([su])(\d+)$")
_CHOOSERS = ("min.", "max.", "selp.")
UNBOUNDED = (1 << 64) - 1


class LoopFlow:
    """`predicates` are, as bits, those that the loop writes."""

    def __init__(self, flow: Flow, pcs: set[int]) -> None:
        self.flow, self.pcs, self.ops = flow, pcs, [flow.code[pc] for pc in sorted(pcs)]
        self.predicates = bits(slot for op in self.ops for slot in op.writes if self.is_predicate(slot))

    def largest(self, slot: int, *, is_signed: bool, seen: int = 0) -> int:
        """A bound on what the loop writes to a slot, if it is a narrow number, or is masked or capped."""
        bounds = []
        for op in (op for op in self.ops if slot in op.writes and not seen >> slot & 1):
            opcode, *types = op.text.split(".")
            last, bound = self.flow.slots[op.reads[-1]] if op.reads else None, UNBOUNDED
            if last is None or (types[-1:] and types[-1][0] == "s" and not is_signed):
                pass
            elif opcode == "mov" and len(op.reads) == len(op.writes) == 1:
                bound = self.largest(op.reads[0], is_signed=is_signed, seen=seen | 1 << slot)
            elif opcode in ("and", "min", "rem") and last.kind == "constant":
                bound = int(last.key) % (1 << 8 * last.dtype.itemsize)
            elif (form := _WIDENING.match(op.text)) and int(form[1]) > int(form[3]):
                bound = (1 << int(form[3]) - (form[2] == "s")) - 1
            bounds.append(bound)
        return max(bounds, default=UNBOUNDED)

    def grows(self, slot: int) -> bool:
        """Whether it comes from a clock or a running count, that no cap and no test of itself can stop."""
        ops = [op for op in self.ops if op.thread_local]
        steps = [(self.flow.writes[op.pc], self.flow.reads[op.pc]) for op in ops]
        plain = [step for op, step in zip(ops, steps, strict=True) if not op.text.startswith(_CHOOSERS)]
        feeding = spread(1 << slot, plain)
        return any(
            written & feeding & spread(read, plain)
            and not written & spread(spread(read, steps) & self.predicates, steps)
            for written, read in plain
        )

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
