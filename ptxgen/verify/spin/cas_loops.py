"""Finds the `cas` loops that are sure to end, and the loads that only give them their first try.

    do { tried = seen; seen = atomicCAS(p, tried, f(tried)); } while (seen != tried);

Such a loop leaves once its `cas` succeeds, and otherwise tries the same word with the very bits that it
found. So it goes round again only if another thread has written in between, and there are only so many
writes. A test of floats does not qualify: a NaN differs from itself even when the `cas` succeeds.
"""

import contextlib
import copy
import functools
from dataclasses import dataclass, replace

import numpy as np

from ptxgen.analysis import graph
from ptxgen.backend import Array
from ptxgen.bitsets import bits, members
from ptxgen.sim import events
from ptxgen.sim.api import Atomic, Branch, Compute, Flow, Grid, Load, Op, Program, flow_of
from ptxgen.verify.spin.regions import regions_of
from ptxgen.verify.spin.replay import Scratch
from ptxgen.verify.spin.symbolic import State, Terms, TooComplex

FIRST_TRY = "a plain load that only gives a `cas` loop its first try may race"


@dataclass(frozen=True)
class CasLoop:
    """`untried` is the part of the loop that a thread can run before its first `cas`.

    With `can_quit` a thread may leave without having written. `kept` are, as bits, the slots at a `cas` whose
    values still count in the next try.
    """

    cas: Atomic
    pcs: set[int]
    untried: set[int]
    can_quit: bool
    kept: int

    def is_harmless(self, branch: Op, source: Op) -> bool:
        """Whether a thread runs the `cas` at least once, however a value from `source` sends the branch."""
        is_first_look = isinstance(source, Load) and source.pointer == self.cas.pointer
        return not self.can_quit or source is self.cas or (is_first_look and branch.pc not in self.untried)


@functools.lru_cache(maxsize=16)
def cas_loops(flow: Flow) -> dict[Op, CasLoop]:
    found: dict[Op, CasLoop] = {}
    for op in flow.code:
        if isinstance(op, Atomic) and op.results and regions_of(flow).is_update_loop(op):
            with contextlib.suppress(TooComplex):
                if loop := _examine(flow, op):
                    found[op] = loop
    return found


def _examine(flow: Flow, cas: Atomic) -> CasLoop | None:
    header, pcs = min(((h, pcs) for h, pcs in flow.loops.items() if cas.pc in pcs), key=lambda at: len(at[1]))
    if not all(flow.code[pc].thread_local for pc in pcs - {cas.pc}):
        return None
    terms = Terms(flow)

    def expected(state: State) -> list[int]:
        return [terms.of(state, slot) for slot in cas.operands[0]]

    def after(state: State, result: list[int]) -> list[tuple[bool, State]]:
        return list(terms.paths(cas.pc + 1, state | dict(zip(cas.results, result, strict=True)), cas.pc, pcs))

    found = [terms.term(("found", word)) for word in range(len(cas.results))]
    terms.unequal = {frozenset((found[0], expected({})[0]))} if len(found) == 1 else set()
    failed, kept = after({}, found), 0
    # The first try may run on registers that the loop has not yet set, so success is judged on a later one.
    for result, ways in ((found, failed), (expected({}), after({}, expected({})))):
        for state in (state for again, state in ways if again):
            is_same_word = terms.of(state, cas.pointer.base) == terms.of({}, cas.pointer.base)
            if (
                not is_same_word
                or expected(state) != result
                or any(again for again, _ in after(state, result))
            ):
                return None
    for state in (state for again, state in failed if again):
        for slot in members(flow.live[cas.pc]):
            kept |= terms.inputs[terms.of(state, slot)]
    untried = graph.reachable(flow.trap_free, [header], lambda pc: pc in pcs and pc != cas.pc)
    can_quit = not all(again for again, _ in failed) or any(set(flow.trap_free[pc]) - pcs for pc in untried)
    return CasLoop(cas, pcs, untried, can_quit, kept)


@dataclass(frozen=True)
class FirstTry:
    """One `word` of a load, which the `cas` checks before anything depends on it. `between` leads there.

    If the `cas` succeeds, the value was that of memory. If it fails, nothing computed from the value is left.
    """

    load: Load
    word: int
    between: list[Compute]
    cas: Atomic

    def is_of_the_same_word(self, grid: Grid, lanes: Array) -> bool:
        registers, rows = Scratch(lambda slot: grid.registers[slot][lanes]), np.arange(len(lanes))
        for op in self.between:
            op.compute(registers, slice(None))
        pointer = self.cas.pointer
        there, _ = grid.spaces.try_locate(
            lanes, pointer.space, pointer.addresses(registers, rows), self.cas.bytes
        )
        return np.array_equal(there, self.load.locate(grid, lanes) + self.word * self.load.word)

    def run(self, usual: Op, grid: Grid, lanes: Array) -> bool:
        """Load the word unchecked. A conflicting plain access still races with the `cas`."""
        load = self.load
        if not (
            self.is_of_the_same_word(grid, lanes)
            and (load.scope >= self.cas.scope or grid.machine.assume(FIRST_TRY))
        ):
            return usual.run(grid, lanes)
        locations = load.locate(grid, lanes)
        for number, (slot, word) in enumerate(zip(load.results, load.fetch(grid, locations), strict=True)):
            if number != self.word:
                grid.report(
                    load, lanes, events.Access(locations + number * load.word, load.word, writes=False)
                )
            grid.registers[slot][lanes] = word
        return True


def first_try(flow: Flow, loop: CasLoop) -> FirstTry | None:
    cas, pc = loop.cas, loop.cas.pc - 1
    while pc > 0 and flow.code[pc].thread_local and flow.successors[pc] == [pc + 1]:
        pc -= 1
    load, between = flow.code[pc], [op for op in flow.code[pc : cas.pc] if isinstance(op, Compute)]
    if loop.can_quit or not isinstance(load, Load) or load.acquires or load.word != cas.bytes:
        return None
    for word, slot in enumerate(() if load.scope and len(load.results) > 1 else load.results):
        tainted = bits([slot])
        for op in between:
            tainted = flow.tainted_after(op.pc, tainted)
        if tainted & bits(cas.operands[0]) and not tainted & loop.kept:
            return FirstTry(load, word, between, cas)
    return None


@functools.lru_cache(maxsize=32)
def with_relaxed_first_looks(program: Program) -> Program:
    """The plain loads before loops that may quit, as an emulated `atomicMax` does, become relaxed ones.

    Such a value decides whether to try at all, so it must be checked like any strong read. It must be of the
    word of the `cas`, nothing else may use it, and nothing computed from it may outlast a failed try.
    """
    flow, code = flow_of(program), list(program.code)
    for loop in (loop for loop in cas_loops(flow).values() if loop.can_quit):
        for load in (op for op in flow.code if isinstance(op, Load) and not op.scope and op.count == 1):
            if (load.pointer, load.bytes) == (loop.cas.pointer, loop.cas.bytes):
                held = flow.taint([(load.pc + 1, bits(load.writes))])
                users = {op for op in flow.code if held.get(op.pc, 0) & flow.reads[op.pc]}
                decided = (pc for op in users if isinstance(op, Branch) for pc in flow.arms(op.pc))
                effects = {op for op in (*users, *(flow.code[pc] for pc in decided)) if not op.thread_local}
                if effects == {loop.cas} and not held.get(loop.cas.pc, 0) & loop.kept:
                    code[load.pc] = copy.copy(load)
                    code[load.pc].scope = loop.cas.scope
    return program if code == program.code else replace(program, code=code)
