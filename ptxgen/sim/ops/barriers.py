"""Named barriers."""

from __future__ import annotations

from typing import cast

import numpy as np

from ptxgen.arrays import groups, run_numbers, run_starts, unique
from ptxgen.backend import Array
from ptxgen.sim import events
from ptxgen.sim.events import NamedBarrier
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.ops.warp import ALIGNED_HELP, warp_bits
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sizes import WARP

BARRIERS = 16
WHOLE_BLOCK = 0
_SEVERAL_PLACES = "warps may meet at different `__syncthreads()` of a kernel"


def take_whole_warps(grid: Grid, gathering: Array) -> Array:
    """The lanes of the warps whose live lanes all have their flag set. Those flags are cleared."""
    present = warp_bits(gathering)
    complete = (present == warp_bits(grid.alive)) & (present != 0)
    lanes = np.flatnonzero(gathering & np.repeat(complete, WARP)) if complete.any() else present[:0]
    gathering[lanes] = False
    return lanes


class Barrier(Op):
    """`bar` and `barrier`, with `sync`, `arrive` or `red`."""

    spin_safe = True

    def __init__(self, s: Decoding) -> None:
        self.waits, self.aligned = not s.has("arrive"), s.effects.is_aligned
        self.reduction = s.choice(("popc", "and", "or")) if s.has("red") else None
        if self.reduction:
            self.vote, self.result = s.source(s.operand("c"), "pred"), s.result(s.operand("d"), s.type)
            self.neutral_vote = {"and": True, "or": False}.get(self.reduction)
        self.id, self.count = s.control("id"), s.optional_control("count")

    def run(self, grid: Grid, lanes: Array) -> bool:
        grid.unit(NamedBarriers).arrive(self, lanes)
        return False

    def awaited(self, grid: Grid, lanes: Array) -> str:
        return grid.unit(NamedBarriers).describe(int(lanes[0]))


# The current use of a barrier in one block. `expected` counts threads in whole warps, or is `WHOLE_BLOCK`.
# `opener` is the operation of its first arrival.
_USE = np.dtype([(name, np.int64) for name in ("expected", "opener", "warps", "votes")])


class NamedBarriers:
    """A thread first waits for the rest of its warp. Then the warp arrives, and counts as 32 threads.

    All blocks are served at once. A barrier is open while its use has any `warps`.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._uses = np.zeros((BARRIERS, grid.shape.blocks), _USE)
        self._gathering, self._waiting, self._votes = np.zeros((3, grid.size), bool)
        self._requests = np.zeros(grid.size, np.int64)  # count * BARRIERS + id
        self._has_reductions = any(isinstance(op, Barrier) and op.reduction for op in grid.program.code)

    def arrive(self, op: Barrier, lanes: Array) -> None:
        grid = self.grid
        ids = grid.registers[op.id][lanes].astype(np.int64)
        if (bad := ids >= BARRIERS).any():
            action = f"uses barrier {ids[bad][0]}, but there are only 0 to {BARRIERS - 1}"
            help = "use an id below 16; `bar.sync` takes the id first and the count second"
            raise grid.fault("invalid-barrier", action, op, lanes[bad], help)
        self._requests[lanes] = self._counts(op, lanes) * BARRIERS + ids
        self._votes[lanes] = grid.registers[op.vote][lanes] if op.reduction else False
        self._gathering[lanes] = True
        grid.at[lanes] = op.pc
        grid.machine.changes += not op.in_wait_loop
        self._admit_warps()

    def settle(self) -> None:
        self._admit_warps()
        for number in np.flatnonzero(self._uses["warps"].any(axis=1)).tolist():
            self._complete_full(NamedBarrier(np.flatnonzero(self._uses["warps"][number]), number))

    def describe(self, lane: int) -> str:
        number = int(self._requests[lane]) % BARRIERS
        if self._gathering[lane]:
            return f"at barrier {number} for the rest of the warp"
        block = lane // self.grid.shape.stride
        if not (warps := self._uses["warps"][number, block]):
            return f"in a loop around barrier {number}, whose condition never changes"
        (needed,) = self._warps_needed(NamedBarrier(np.array([block]), number))
        return f"at barrier {number}, where {warps} of {needed} warps have arrived"

    def _counts(self, op: Barrier, lanes: Array) -> Array | int:
        if op.count is None:
            return WHOLE_BLOCK
        counts = self.grid.registers[op.count][lanes].astype(np.int64)
        if (bad := (counts % WARP != 0) | (counts == 0)).any():
            action = f"gives a barrier the count {counts[bad][0]}, which is not a positive multiple of {WARP}"
            raise self.grid.fault(
                "invalid-barrier", action, op, lanes[bad], "count the threads of whole warps"
            )
        return counts

    def _admit_warps(self) -> None:
        if not len(lanes := take_whole_warps(self.grid, self._gathering)):
            return
        self._check_uniform(lanes)
        for request, members in groups(self._requests[lanes]):
            arriving = lanes[members]
            while len(arriving):
                arriving = self._admit(request % BARRIERS, request // BARRIERS, arriving)

    def _check_uniform(self, lanes: Array) -> None:
        grid, same_warp = self.grid, np.diff(lanes // WARP) == 0
        other_request = np.diff(self._requests[lanes]) != 0
        for at in np.flatnonzero(same_warp & (other_request | (np.diff(grid.at[lanes]) != 0))):
            one, other = self._op(lanes[at]), self._op(lanes[at + 1])
            if other_request[at] or one.aligned or other.aligned:
                notes = other.place.notes(f"{grid.name(lanes[at + 1 : at + 2])} is at this one")
                action = "reaches a barrier while part of its warp is at another"
                raise grid.fault("divergent-warp", action, one, lanes[at:], ALIGNED_HELP, notes)

    def _admit(self, number: int, expected: int, lanes: Array) -> Array:
        """Gives the lanes of the warps that this use of the barrier has no room for. They go to the next."""
        grid, uses = self.grid, self._uses[number]
        leads = run_starts(lanes // WARP)
        starts, owners = run_numbers(lanes[leads] // grid.shape.stride)
        firsts = lanes[leads[starts]]
        barrier = NamedBarrier(blocks := firsts // grid.shape.stride, number)
        fresh = uses["warps"][blocks] == 0
        uses["expected"][blocks[fresh]], uses["opener"][blocks[fresh]] = expected, grid.at[firsts[fresh]]
        self._check_count(barrier, expected, firsts)
        if expected:  # a count that is given includes the warps that have exited, whichever comes first
            uses["expected"][blocks] = expected
        room = self._warps_needed(barrier) - uses["warps"][blocks]
        fits = np.arange(len(leads)) - starts[owners] < room[owners]
        admitted = fits.repeat(np.diff(leads, append=len(lanes)))
        lanes, rest = lanes[admitted], lanes[~admitted]
        uses["warps"][blocks] += np.bincount(owners[fits], minlength=len(blocks))
        if self._has_reductions:
            np.add.at(uses["votes"], lanes[self._votes[lanes]] // grid.shape.stride, 1)
        for pc, members in groups(grid.at[lanes]):
            op, arriving = cast(Barrier, grid.program.code[pc]), lanes[members]
            present = unique(arriving // grid.shape.stride)
            for opener in set(uses["opener"][present].tolist()) - {pc}:
                joining = arriving[uses["opener"][arriving // grid.shape.stride] == opener]
                self._check_meeting(cast(Barrier, grid.program.code[opener]), op, joining, number)
            grid.report(op, arriving, events.Arrive(NamedBarrier(present, number), op.waits, op.aligned))
            if op.waits:
                self._waiting[arriving] = True
            else:
                grid.resume(pc + 1, arriving)
        self._complete_full(barrier)
        return np.asarray(rest)

    def _check_count(self, barrier: NamedBarrier, expected: int, firsts: Array) -> None:
        uses, whole = self._uses[barrier.id, barrier.blocks], self.grid.shape.stride
        ours, counts = expected or whole, np.where(uses["expected"], uses["expected"], whole)
        for at in np.flatnonzero(counts != ours)[:1].tolist():
            raise self.grid.fault(
                "barrier-count-mismatch",
                f"expects {ours} threads at barrier {barrier.id}, while others there expect {counts[at]}",
                self._op(firsts[at]),
                firsts[at:],
                "give every arrival the same count, or give each group of threads its own barrier id",
                self.grid.program.code[uses["opener"][at]].place.notes(f"this arrival expects {counts[at]}"),
            )

    def _check_meeting(self, opener: Barrier, op: Barrier, lanes: Array, number: int) -> None:
        """The lanes join a use of the barrier that began at another operation."""
        grid, notes = self.grid, opener.place.notes("the others arrive here")
        if op.reduction != opener.reduction:
            action = f"meets `{opener.text}` with `{op.text}` at barrier {number}"
            help = "let all threads take part in the same reduction, or give it a barrier of its own"
            raise grid.fault("invalid-barrier", action, op, lanes, help, notes)
        is_for_all = any(one.aligned and one.count is None for one in (op, opener))
        if is_for_all and op.place != opener.place and not grid.machine.assume(_SEVERAL_PLACES):
            action = f"executes `{op.text}` while other warps of its block are at another barrier instruction"
            help = "use `barrier.sync`, which has no `.aligned`, where warps take different branches"
            raise grid.fault("invalid-barrier", action, op, lanes, help, notes)

    def _warps_needed(self, barrier: NamedBarrier) -> Array:
        alive = self.grid.alive.reshape(self.grid.shape.blocks, -1)[barrier.blocks]
        warps = (warp_bits(alive) != 0).reshape(len(alive), -1).sum(axis=1)
        expected = self._uses["expected"][barrier.id, barrier.blocks]
        return np.asarray(np.where(expected, expected // WARP, warps))

    def _complete_full(self, barrier: NamedBarrier) -> None:
        grid, uses, stride = self.grid, self._uses[barrier.id], self.grid.shape.stride
        blocks = barrier.blocks[uses["warps"][barrier.blocks] >= self._warps_needed(barrier)]
        if not len(blocks):
            return
        lanes = (blocks[:, None] * stride + np.arange(stride)).ravel()
        waiters = lanes[self._waiting[lanes] & (self._requests[lanes] & BARRIERS - 1 == barrier.id)]
        self._waiting[waiters] = False
        opener = grid.program.code[uses["opener"][blocks[0]]]
        grid.report(opener, waiters, events.Complete(NamedBarrier(blocks, barrier.id)))
        for pc, members in groups(grid.at[waiters]):
            op, going = cast(Barrier, grid.program.code[pc]), waiters[members]
            if op.reduction:
                votes, voters = (
                    part[going // stride] for part in (uses["votes"], np.bincount(waiters // stride))
                )
                outcomes = {"popc": votes, "and": votes == voters, "or": votes > 0}
                grid.registers[op.result][going] = outcomes[op.reduction]
            grid.resume(pc + 1, going)
        uses[blocks] = 0

    def _op(self, lane: int) -> Barrier:
        return cast(Barrier, self.grid.program.code[self.grid.at[lane]])
