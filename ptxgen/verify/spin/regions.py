"""Finds the polls in a kernel's code.

Compilers peel, rotate and unroll spin loops, so a poll is recognised by its data flow. Its *region* runs from
a strong read to each branch that depends on the value and leads to another such read, and includes the arms
of those branches.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import or_

from ptxgen.analysis import graph
from ptxgen.analysis.dataflow import solve
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Atomic, Branch, Compute, Exit, Fence, Flow, Load, Op, Store
from ptxgen.verify.spin.arrivals import others_wait
from ptxgen.verify.spin.skipped_waits import early_tests_of


@dataclass(frozen=True)
class Region:
    """`slots` are all that it uses, and `written` (as bits) those that it changes."""

    flow: Flow
    start: int
    pcs: frozenset[int]
    slots: tuple[int, ...]
    written: int

    @functools.cached_property
    def has_vote(self) -> bool:
        return any(self.flow.code[pc].neutral_vote is not None for pc in self.pcs)


def can_replay(op: Op) -> bool:
    """Whether the operation is a vote, or is invisible to other threads unless they race with it."""
    is_vote, is_weak_store = op.neutral_vote is not None, isinstance(op, Store) and not op.scope
    return isinstance(op, Compute | Branch | Fence | Load) or op.polls or is_vote or is_weak_store


@functools.lru_cache(maxsize=16)
def regions_of(flow: Flow) -> Regions:
    return Regions(flow)


class Regions:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self._barred = {op.pc for op in flow.code if not can_replay(op)} | flow.must_trap
        self._barred.update(early_tests_of(flow), *early_tests_of(flow).values())
        self._found: dict[tuple[int, int], Region | None] = {}
        self._spans: dict[int, set[int]] = {}

    def at(self, op: Op) -> Region | None:
        """The poll that begins with this read, if it does begin one."""
        if not self.flow.polls(op) or self.is_update_loop(op):
            return None
        return self._region(op, op.pc) if not isinstance(op, Atomic) or self._retries(op) else None

    def after(self, op: Op) -> Region | None:
        """The poll whose test uses this atomic's result, as a counting barrier's does."""
        feeds_poll = isinstance(op, Atomic) and self.flow.polls(op) and len(op.results) == 1
        if not feeds_poll or self._retries(op) or others_wait(self.flow, op.pc):
            return None
        return self._region(op, op.pc + 1)

    def leads_to_spin(self, op: Op) -> bool:
        """Whether this read, or a copy of it, is repeated until another thread writes.

        The compiler may have moved the first try in front of its loop, and the loop may do more than wait.
        """
        flow, region = self.flow, self.at(op)
        if op.in_wait_loop or (region and any(flow.code[pc].in_wait_loop for pc in region.pcs)):
            return True
        loops = (pcs for pcs in flow.loops.values() if op.pc in pcs or (region and pcs & region.pcs))
        return isinstance(op, Load) and any(
            not any(flow.writes[pc] & bits(op.controls) for pc in pcs) for pcs in loops
        )

    def is_update_loop(self, op: Op) -> bool:
        """Whether this is a `cas` that is retried with the value it found, as in an emulated `atomicMax`."""
        if not (isinstance(op, Atomic) and op.operator == "cas" and op.in_wait_loop):
            return False
        return bool(self._depends(op).get(op.pc, 0) & bits(op.operands[0]))

    def span(self, site: int) -> set[int]:
        """The code from one read to the branches that depend on it, and their arms."""
        if site not in self._spans:
            flow, self._spans[site] = self.flow, set()
            depends = self._depends(flow.code[site])
            ahead = graph.reachable(
                flow.trap_free, [site + 1], lambda pc: pc != site and pc not in self._barred
            )
            for pc in ahead:
                if len(flow.trap_free[pc]) > 1 and depends.get(pc, 0) & flow.reads[pc]:
                    arms = self._arms_of_one_wait(pc)
                    if any(flow.polls(flow.code[arm]) for arm in arms):
                        way = graph.reachable(flow.predecessors, [pc], ahead.__contains__)
                        self._spans[site] |= arms | way
        return self._spans[site]

    def _retries(self, op: Op) -> bool:
        """Whether the atomic, or another copy of it, runs again depending on its result."""
        return any(self.flow.code[pc].text == op.text for pc in self.span(op.pc))

    def _region(self, op: Op, start: int) -> Region | None:
        if (op.pc, start) not in self._found:
            pcs, work = {start}, [op.pc]
            while work:
                fresh = self.span(work.pop()) - pcs
                pcs |= fresh
                work += [pc for pc in fresh if self.flow.polls(self.flow.code[pc])]
            ops = [self.flow.code[pc] for pc in pcs]
            written = bits(slot for op in ops for slot in op.writes)
            slots = tuple(members(written | bits(slot for op in ops for slot in op.reads)))
            region = Region(self.flow, start, frozenset(pcs), slots, written)
            self._found[op.pc, start] = region if self.span(op.pc) else None
        return self._found[op.pc, start]

    def _arms(self, branch: int) -> set[int]:
        onward, end = self.flow.trap_free, self.flow.reconvergence[branch]
        return graph.reachable(onward, onward[branch], lambda pc: pc != end and pc not in self._barred)

    def _arms_of_one_wait(self, branch: int) -> set[int]:
        """A time-out that returns makes the arms run on to the kernel's end, past later waits.

        A replay gives all the reads of a word one value, so it stops at a plain access between two waits. Nor
        can it follow undefined bits, so it stops at the first plain load after the last wait too.
        """
        flow, arms = self.flow, self._arms(branch)
        leading = graph.reachable(
            flow.predecessors, (pc for pc in arms if flow.polls(flow.code[pc])), arms.__contains__
        )
        plain = {pc for pc in leading if isinstance(flow.code[pc], Load | Store) and not flow.code[pc].scope}
        ends = plain - self.in_inner_waits
        if any(isinstance(op, Exit) for op in flow.code[flow.reconvergence[branch] :][:1]):
            ends |= {
                pc for pc in arms - leading if isinstance(flow.code[pc], Load) and not flow.code[pc].scope
            }
        return (
            graph.reachable(flow.trap_free, flow.trap_free[branch], (arms - ends).__contains__)
            if ends
            else arms
        )

    @functools.cached_property
    def in_inner_waits(self) -> set[int]:
        waits = self.flow.wait_loops.values()
        return set().union(*(pcs for pcs in waits if not any(other < pcs for other in waits)))

    def _depends(self, read: Op) -> dict[int, int]:
        """The slots that depend on the value read, by data or by control, on entry to each operation."""
        flow = self.flow

        def transfer(pc: int, slots: int) -> Iterator[tuple[int, int]]:
            op, after = flow.code[pc], slots & ~flow.writes[pc]
            if slots & flow.reads[pc] and (op.thread_local or op.neutral_vote is not None):
                after |= flow.writes[pc]
                if len(flow.trap_free[pc]) > 1 and flow.reconvergence[pc] < len(flow.code):
                    arms = [flow.code[arm] for arm in self._arms(pc)]
                    if all(arm.thread_local for arm in arms):
                        yield flow.reconvergence[pc], bits(slot for arm in arms for slot in arm.writes)
            yield from ((target, after) for target in flow.trap_free[pc])

        def allowed(entries: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
            return flow.live_only(entry for entry in entries if entry[0] not in self._barred)

        seeds = allowed([(read.pc + 1, bits(read.writes))])
        return solve(seeds, lambda pc, slots: allowed(transfer(pc, slots)), or_)
