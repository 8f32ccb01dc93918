"""Ends the life of a ticket that a warp's leader draws in a loop, where the next round begins to draw.

    int base;
    if (is_leader) base = atomicAdd(count, size);
    base = __shfl_sync(mask, base, leader);

PTX has no scopes, so the other lanes seem to offer the last round's ticket to the shuffle, and all rounds
become one contest. Here `base` loses its value before the branch. If no run then uses it without a value,
the old one did not matter.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate

from ptxgen.analysis import graph
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Aligned, Branch, Compute, Exchange, Flow, Op, Program, Slot, flow_of
from ptxgen.verify.contention.contests import is_draw
from ptxgen.verify.contention.extents import decides_own_repeat


def without_old_tickets(program: Program) -> Program:
    slots, moves = list(program.slots), dict[int, list[Op]]()
    for branch, slot in _kept_tickets(flow_of(program)):
        move = Compute(lambda unset: (unset,), [len(slots)], [slot], "mov")
        move.text, move.place = "mov", branch.place
        slots.append(Slot(slots[slot].dtype))
        moves.setdefault(branch.pc, []).append(move)
    return _with_inserted(replace(program, slots=slots), moves) if moves else program


def _kept_tickets(flow: Flow) -> list[tuple[Op, int]]:
    """Each branch round a draw in a loop, with the variable that a shuffle gets, if that starts unset.

    Where a ticket decides whether to draw again, as in a work queue, the rounds are one contest anyway.
    """
    shuffled = bits(op.sources[0] for op in flow.code if isinstance(op, Exchange) and op.shuffle)
    looped = set[int]().union(*flow.loops.values()) if shuffled & flow.live[0] else ()
    draws = [pc for pc in looped if is_draw(flow.code[pc]) and not decides_own_repeat(flow, pc)]
    controllers = graph.controllers(flow.trap_free, flow.reconvergence) if draws else []
    kept: list[tuple[Op, int]] = []
    for pc in sorted({pc for draw in draws for pc in controllers[draw] if pc not in flow.arms(pc)}):
        written = bits(slot for arm in flow.arms(pc) for slot in flow.code[arm].writes)
        kept += ((flow.code[pc], slot) for slot in members(written & shuffled & flow.live[pc]))
    # In an unrolled loop, only the first copy's register is unset at the start.
    return kept if flow.live[0] & bits(slot for _, slot in kept) else []


def _with_inserted(program: Program, before: Mapping[int, list[Op]]) -> Program:
    groups = [[*before.get(op.pc, ()), copy.copy(op)] for op in program.code]
    code, moved = [op for group in groups for op in group], [*accumulate(map(len, groups), initial=0)]
    for pc, op in enumerate(code):
        op.pc, op.in_wait_loop = pc, False
        if isinstance(op, Branch):
            op.targets, op.yields_to = [moved[target] for target in op.targets], set()
        elif isinstance(op, Aligned):
            op.inner = copy.copy(op.inner)
            op.inner.pc = pc
    lifetimes = [(range(moved[call.start], moved[call.stop]), held) for call, held in program.lifetimes]
    rewritten = replace(program, code=code, lifetimes=lifetimes)
    flow_of(rewritten)  # marks its spin loops
    return rewritten
