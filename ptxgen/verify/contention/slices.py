"""Finds what a contest's course is computed from, so that its worlds need run nothing else."""

from ptxgen.analysis import graph
from ptxgen.analysis.registers import RegisterFlow
from ptxgen.bitsets import bits
from ptxgen.sim.api import (
    Aligned,
    Atomic,
    Barrier,
    Branch,
    Clock,
    Exchange,
    Flow,
    Load,
    Op,
    Store,
)
from ptxgen.verify.contention.contests import Contest, Readers, carried, signals


class Slice:
    """What a contest's branches and addresses are computed from, and the slots `wanted` at its exits.

    The operations in `exact` matter by their data too: reads whose results are `needed`, and the writes that
    those may see. The rest of the data is left out, so threads that differ only in that are alike.
    """

    def __init__(self, contest: Contest, wanted: dict[int, int], readers: Readers, exact: set[int]) -> None:
        flow, self.exact, self.wanted = contest.flow, set(exact), wanted
        exits = {to for pc in contest.pcs for to in flow.successors[pc]} - contest.pcs - flow.must_trap
        roots = exits | {op.pc for op in contest.ops if _is_root(flow, op)} | contest.inner_uses[0]
        successors = [to if pc in contest.pcs else [] for pc, to in enumerate(flow.successors)]
        controllers = [
            [branch for branch in branches if branch in contest.pcs]
            for branches in graph.controllers(flow.trap_free, flow.reconvergence)
        ]
        size = None
        while size != (size := len(self.exact)):
            reads = [wanted.get(pc, 0) for pc in range(len(flow.code))]
            for op in contest.ops:
                reads[op.pc] = flow.reads[op.pc] if op.pc in self.exact else _always_read(op)
            slicer = RegisterFlow(successors, reads, flow.writes)
            self.needed, self.runs = slicer.backward_slice(roots, controllers)
            self.exact |= {pc for pc in contest.pcs if self.needed[pc + 1] & flow.writes[pc]}
            self.exact |= {
                op.pc
                for op in contest.ops
                for reader in readers.get(op, ())
                if reader.pc in self.exact or not isinstance(reader, Load | Atomic)
            }
        # What a last arriver's atomic finds is the same whoever that is, so it need not be tried.
        is_signal = signals(contest, readers)
        self.answered = {pc for pc in self.exact if not is_signal or flow.polls(flow.code[pc])}


def _always_read(op: Op) -> int:
    if isinstance(op, Exchange) and op.shuffle:
        return bits((*op.controls, *op.sources[1:3]))
    return bits(op.controls if isinstance(op, Store | Atomic | Exchange | Barrier | Aligned) else op.reads)


def _is_root(flow: Flow, op: Op) -> bool:
    """Every effect counts, and so does every loop and every trap, but for a spin's back-off and time-out."""
    if not isinstance(op, Branch):
        return not op.thread_local or not op.successors()
    if not (flow.guards_trap(op.pc) or min(op.targets) <= op.pc):
        return False
    body = [flow.code[pc] for pc in min((p for p in flow.loops.values() if op.pc in p), key=len, default=())]
    if not op.in_wait_loop:
        return not (any(isinstance(o, Clock) for o in body) and all(o.thread_local for o in body))
    changing = carried(flow, op.pc)
    if flow.guards_trap(op.pc) and (not changing & flow.reads[op.pc] or flow.joins_conditions(op.pc)):
        return True  # it is the same on every pass, or is more than a time-out
    polled = flow.taint((other.pc + 1, flow.writes[other.pc]) for other in flow.code if other.polls)
    moves = any(changing & bits(other.controls) for other in body)
    return moves or bool(polled.get(op.pc, 0) & flow.reads[op.pc])
