"""Rewrites a program so that it polls again where it would skip a poll on a value that it has kept.

    while (seen < step) seen = load_acquire(head);   // as in NCCL

To skip the loop is the same as to enter it, and read once more the write that `seen` came from: the same test
passes, and there is nothing new to acquire. So the rewritten program has all the schedules of the original,
and some more. It can verify a launch, but its faults may not be real. That write must still be readable,
though, which `Rereads` checks.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ptxgen.analysis import graph
from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import Branch, Clock, Compute, Flow, Load, Op, Program, Slot, flow_of
from ptxgen.verify.order.vector_clocks import actor_of
from ptxgen.verify.spin.loop_flow import LoopFlow

# Each comparison as `<` or `==`: which of them, whether its operands swap, and whether it is negated.
_COMPARISONS = {
    "lt": ("<", False, False), "ge": ("<", False, True), "gt": ("<", True, False), "le": ("<", True, True),
    "eq": ("==", False, False), "ne": ("==", False, True),
}  # fmt: skip


class _Site(NamedTuple):
    """A loop, and the `test` of the slot `cache` that skips it unless it gives `enters`."""

    cache: int
    test: Compute
    enters: bool
    load: Load
    form: tuple[str, ...]  # the load, and the conversions of what it reads
    loop: set[int]
    users: set[int]  # the operations before the loop that compute the test from the cache


class Reentry(Compute):
    """Makes the test with the cache's first value, until the thread has been in one of the `loads`' loops."""

    def __init__(self, site: _Site, has_polled: int, loads: set[Op], *, always: bool) -> None:
        super().__init__(
            self._apply, (*(() if always else site.test.reads), has_polled), (*site.test.writes, has_polled)
        )
        self.pc, self.text, self.place = site.test.pc, "reentry", site.test.place
        self._site, self.loads = site, loads

    def _apply(self, *values: Array) -> tuple[Array, ...]:
        *operands, has_polled = values
        site = self._site
        enters = (has_polled != 0) | (site.test.apply(*operands)[0] == site.enters if operands else True)
        return enters == site.enters, enters


@functools.lru_cache(maxsize=16)
def without_cached_polls(program: Program) -> Program:
    flow, code, slots = flow_of(program), list(program.code), list(program.slots)
    found = [site for header in flow.wait_loops if (site := _site(flow, header))]
    for cache in {site.cache for site in found}:
        sites = [site for site in found if site.cache == cache]
        loops, users = (
            set[int]().union(*parts) for parts in zip(*(site[-2:] for site in sites), strict=True)
        )
        after = graph.reachable(flow.successors, loops)
        others = [op for op in flow.code if cache in (*op.reads, *op.writes) and op.pc not in loops | users]
        if any(op.pc in after for op in others) or len({site.form for site in sites}) > 1:
            continue
        # The first value can come from the word as well. Then there is always a write to read again.
        always = [(op.text,) for op in others] == [sites[0].form] and cache in others[0].writes
        loads = set[Op](others * always)
        fresh, has_polled = len(slots), len(slots) + 1
        slots += slots[cache], Slot(np.dtype(np.uint8), key="timer")
        for site in sites:
            code[site.test.pc] = Reentry(site, has_polled, loads, always=always)
            for pc in site.loop:
                code[pc] = _renamed(code[pc], cache, fresh)
            loads.add(code[site.load.pc])
    return program if code == program.code else replace(program, code=code, slots=slots)


def _renamed(op: Op, old: int, new: int) -> Op:
    if old not in (*op.reads, *op.writes):
        return op
    op = copy.copy(op)
    op.reads, op.writes = (
        tuple(new if slot == old else slot for slot in part) for part in (op.reads, op.writes)
    )
    if isinstance(op, Load):
        op.results = list(op.writes)
    return op


def _site(flow: Flow, header: int) -> _Site | None:
    """The loop's last branch must make the same test of the new value as its guard does of the old one."""
    pcs = flow.loops[header]
    ahead, body = _way_in(flow, header), [flow.code[pc] for pc in sorted(pcs)]
    guards, tests = ([op for op in ops if isinstance(op, Branch) and op.reads] for ops in (ahead, body))
    if not (guards and tests and all(isinstance(op, Compute | Branch | Load) for op in body)):
        return None
    guard, last = guards[0], tests[-1]
    ways, ends = ([_past_jumps(flow, pc) for pc in op.targets] for op in (guard, last))
    if len(ways) != 2 or len(ends) != 2 or len(shared := set(ways) & set(ends) - pcs) != 1:
        return None
    (end,), ahead, entry = shared, ahead[: ahead.index(guard)], ahead[ahead.index(guard) :]
    skips, passes = ways[1] == end, ends[1] == end
    optional = {
        pc for pc in pcs if last.pc in graph.reachable(flow.successors, [header], (pcs - {pc}).__contains__)
    }
    loads = [op for op in body if isinstance(op, Load) and op.pc not in optional]
    kept = flow.needed[end] & bits(slot for op in (*entry, *body) for slot in op.writes)
    if kept.bit_count() != 1 or len(loads) != 1 or not loads[0].polls or flow.live[ways[not skips]] & kept:
        return None
    cache, new = kept.bit_length() - 1, _terms([*ahead, *entry, *body], {}, optional)
    again = _terms(ahead, {cache: new[cache]}, set()).get(guard.reads[0])
    if not (again and (form := _form(new[cache], loads[0]))):
        return None
    # Any other test of the value could send a thread elsewhere that would have skipped the loop.
    loaded = LoopFlow(flow, pcs).follow([(loads[0].pc + 1, flow.writes[loads[0].pc])])
    if any(loaded.get(op.pc, 0) & flow.reads[op.pc] and not flow.guards_trap(op.pc) for op in tests[:-1]):
        return None
    if _outcome(again, is_true=skips) != _outcome(new.get(last.reads[0]), is_true=passes):
        return None
    held, users = kept, set[int]()
    for op in ahead:
        users |= {op.pc} if held & flow.reads[op.pc] else set()
        held = flow.tainted_after(op.pc, held)
    test = next(op for op in reversed(ahead) if guard.reads[0] in op.writes)
    escapes = held & ~kept & (flow.live[ways[0]] | flow.live[ways[1]])
    if escapes or test.pc not in users or any(cache in op.writes for op in (*ahead, *entry)):
        return None
    return _Site(cache, cast(Compute, test), not skips, loads[0], form, pcs, users)


def _way_in(flow: Flow, header: int) -> list[Op]:
    """The only way into a loop, as far back as it just computes, and decides no more than once."""
    ops, sources = list[Op](), set(flow.predecessors[header]) - flow.loops[header]
    while len(sources) == 1:
        op = flow.code[sources.pop()]
        if type(op) not in (Compute, Branch) or sum(len(flow.successors[o.pc]) > 1 for o in (*ops, op)) > 1:
            break
        ops.append(op)
        sources = set(flow.predecessors[op.pc])
    return ops[::-1]


def _past_jumps(flow: Flow, pc: int) -> int:
    while isinstance(op := flow.code[pc], Branch) and not op.reads and op.targets[0] > pc:
        pc = op.targets[0]
    return pc


def _terms(ops: Sequence[Op], given: dict[int, Hashable], unsure: set[int]) -> dict[int, Hashable]:
    """What the operations leave in each slot, as an expression in the slots before them."""
    terms = dict(given)
    for op in ops:
        operands = tuple(terms.get(slot, slot) for slot in op.reads)
        is_known = isinstance(op, Compute) and not isinstance(op, Clock) and op.pc not in unsure
        for number, slot in enumerate(op.writes):
            is_copy = is_known and op.text.startswith("mov.") and len(operands) == len(op.writes) == 1
            terms[slot] = operands[0] if is_copy else (op.text if is_known else op.pc, number, operands)
    return terms


def _form(term: Hashable, load: Load) -> tuple[str, ...]:
    """The load and the conversions that give it, or nothing if it is more than what the load has read."""
    match term:
        case (str(text), _, (operand,)):
            return (*form, text) if (form := _form(operand, load)) else ()
    return (load.text,) if isinstance(term, tuple) and term[0] == load.pc else ()


def _outcome(term: Hashable, *, is_true: bool) -> Hashable:
    match term:
        case (str(text), 0, (left, right)) if (
            text.startswith("setp.") and text[5:7] in _COMPARISONS and text[8] in "bsu"
        ):
            kind, swaps, is_negated = _COMPARISONS[text[5:7]]
            return kind, text[7:], (right, left) if swaps else (left, right), is_true != is_negated
    return term, is_true


class Rereads:
    """Tells whether the write that a thread has kept is still the oldest that it can read."""

    def __init__(self, code: Sequence[Op], threads: int) -> None:
        tables = {op.writes[-1]: np.zeros((2, threads), np.int64) for op in code if isinstance(op, Reentry)}
        self._kept = {
            load: tables[op.writes[-1]] for op in code if isinstance(op, Reentry) for load in op.loads
        }

    def is_outdated(self, op: Op, rows: Array, reads: Array) -> bool:
        if (kept := self._kept.get(op)) is None:
            return False
        threads = actor_of(reads["stamp"])
        oldest, taken = (
            rows[numbers] for numbers in (reads["oldest"], np.maximum(reads["taken"], reads["oldest"]))
        )
        differs = (kept[:, threads] != [oldest["location"] + 1, oldest["stamp"]]).any(axis=0) & (
            kept[0, threads] > 0
        )
        kept[:, threads] = taken["location"] + 1, taken["stamp"]
        return bool(differs.any())
