"""Runs the cubes of `windows`. Each row is one alternative of one lane, and computes as that lane would.

What a lane gets from another depends on that one's alternative. So the bits on which those differ are
*unknown*, and are followed by the rules for undefined bits. No branch, address or wanted result may have any.
"""

import numpy as np

from ptxgen.arrays import add_lanes, groups
from ptxgen.backend import Array
from ptxgen.bitsets import members
from ptxgen.sim.api import (
    Atomic,
    Branch,
    Collective,
    Compute,
    Exchange,
    Exit,
    Load,
    Op,
    Store,
    shuffle_sources,
)
from ptxgen.sizes import WARP
from ptxgen.verify.contention.collectives import FULL, team_results
from ptxgen.verify.contention.stepping import Stepper
from ptxgen.verify.contention.worlds import DONE, Worlds
from ptxgen.verify.values import bit_rules
from ptxgen.verify.values.tracker import arms_of

_MAX_STEPS = 2000


class TooCoarse(Exception):
    """Something depends on more than a cube says of its lanes."""


class Cubes:
    """`places` are `cube * WARP + lane` for each row. Without them, each row stops at its first meeting."""

    def __init__(self, stepper: Stepper, rows: Worlds, places: Array | None) -> None:
        self.stepper, self.rows, self.needs, self._meet = stepper, rows, stepper.needs, places is not None
        self.places = np.zeros(0, np.int64) if places is None else places
        self._unknown: dict[int, Array] = {}

    def run(self, *, stops_at_reads: Array) -> None:
        """Until each row has left, is at a read with several answers, or waits for one that is."""
        stepper, rows, flow = self.stepper, self.rows, self.stepper.contest.flow
        active = {pc: at for pc, at in groups(rows.lanes["pc"]) if pc != DONE}
        waiting: dict[int, Array] = {}
        is_choosing = np.zeros(len(rows), bool)
        for _ in range(_MAX_STEPS):
            if not active:
                break
            op, at = flow.code[pc := min(active)], active.pop(pc)
            rows.lanes["pc"][at] = pc
            stepper.teams.visits.trace.spend(1, op)
            if pc not in stepper.contest.pcs or isinstance(op, Exit):
                for slot in members(self.needs.wanted.get(pc, 0)):
                    self._require([slot], at[stepper.exits.is_read_later(rows, slot, at)])
                stepper.exits.leave(rows, op, at)
            elif not self.needs.runs[pc]:
                add_lanes(active, flow.reconvergence[pc], at)
            elif isinstance(op, Branch):
                for target, taking in self._branch(op, at):
                    add_lanes(active, target, taking)
            elif isinstance(op, Collective):
                add_lanes(waiting, pc, at)
                is_met = self._meeting(op, waiting[pc])
                rows.define(op, waiting[pc][is_met])
                add_lanes(active, pc + 1, waiting[pc][is_met])
                waiting[pc] = waiting[pc][~is_met]
            else:
                is_choosing[at] = True
                if isinstance(op, Load) and pc in self.needs.exact:
                    self._require(op.controls, at)
                    at = at[~stops_at_reads[at]]
                is_choosing[going := self._step(op, at) if len(at) else at] = False
                add_lanes(active, pc + 1, going)
        cubes = self.places // WARP
        if active or (self._meet and not np.isin(cubes[rows.lanes["pc"] != DONE], cubes[is_choosing]).all()):
            raise TooCoarse

    def require_known(self, at: Array) -> None:
        """These rows must have no unknown bits in what they go on with."""
        for pc, here in groups(self.rows.lanes["pc"][at]):
            self._require(list(members(self.needs.needed[pc] * (pc != DONE))), at[here])

    def _require(self, slots: list[int] | tuple[int, ...], at: Array) -> None:
        if any(self._unknown[slot][at].any() for slot in slots if slot in self._unknown):
            raise TooCoarse

    def _mask(self, slot: int, at: Array) -> Array:
        mask: Array = self._unknown.get(slot, np.zeros_like(self.rows.registers[slot]))[at]
        return mask

    def _set(self, slot: int, at: Array, mask: Array | int) -> None:
        if slot in self._unknown or np.any(mask):
            self._unknown.setdefault(slot, np.zeros_like(self.rows.registers[slot]))[at] = mask

    def _ones(self, slot: int) -> Array:
        return ~np.zeros(1, self.rows.registers[slot].dtype)

    def _branch(self, op: Branch, at: Array) -> list[tuple[int, Array]]:
        """If its condition is unknown and its arms only compute, their results are unknown instead."""
        if not op.reads or not (is_unsure := self._mask(op.reads[0], at) != 0).any():
            return list(op.split(self.rows.registers, at))
        arms, pcs = arms_of(self.stepper.contest.flow, op.pc), self.stepper.contest.pcs
        if not (arms.only_computes and all(arm.thread_local and arm.pc in pcs for arm in arms.ops)):
            raise TooCoarse
        for slot in arms.written:
            self._set(slot, at[is_unsure], self._ones(slot))
        return [
            (arms.end, at[is_unsure]),
            *(() if is_unsure.all() else op.split(self.rows.registers, at[~is_unsure])),
        ]

    def _step(self, op: Op, at: Array) -> Array:
        """Gives the rows that go on. A write that a contest may read has to be counted for a whole world."""
        masks: list[Array | int] = [0] * len(op.writes)
        if isinstance(op, Store | Atomic) and op.pc in self.needs.exact:
            raise TooCoarse
        if not isinstance(op, Compute):
            self._require(op.controls, at)
        elif not self._unknown.keys().isdisjoint(op.reads):
            values, given = zip(
                *((self.rows.registers[s][at], self._mask(s, at)) for s in op.reads), strict=True
            )
            masks = list(_computed(op, list(values), list(given)))
        going = self.stepper.run(self.rows, op, at)
        self.rows.define(op, at)
        for slot, mask in zip(op.writes, masks, strict=True):
            self._set(slot, going, mask)
        return going

    def _meeting(self, op: Collective, at: Array) -> Array:
        """Which of the rows go on: those of the cubes whose rows are all here, or have left.

        It gives no order, not even as a `__syncwarp()`.
        """
        if not self._meet:
            return np.zeros(len(at), bool)
        cubes, is_inside = self.places // WARP, self.rows.lanes["pc"] != DONE
        expected = np.bincount(cubes, is_inside)[cubes[at]]
        is_met: Array = np.bincount(cubes[at])[cubes[at]] == expected
        if not len(at := at[is_met]):
            return is_met
        self._require(op.controls, at)
        masks, present = (
            self.stepper.collectives.masks(self.rows, op, at),
            np.zeros(cubes.max() + 1, np.int64),
        )
        np.bitwise_or.at(present, cubes[at], 1 << self.places[at] % WARP)
        if (masks != present[cubes[at]]).any() or np.isin(self.places[~is_inside], self.places[at]).any():
            raise TooCoarse
        if isinstance(op, Exchange):
            (self._shuffle if op.shuffle else self._combine)(op, at, masks)
        return is_met

    def _offered(self, slot: int, at: Array) -> tuple[Array, Array]:
        """By place: the bits that all the alternatives are known to have, and the other bits."""
        own, places = self.rows.registers[slot][at], self.places[at]
        values, masks = np.zeros((2, (self.places.max() // WARP + 1) * WARP), own.dtype)
        values[places] = own
        np.bitwise_or.at(masks, places, self._mask(slot, at) | (own ^ values[places]))
        return values & ~masks, masks

    def _shuffle(self, op: Exchange, at: Array, masks: Array) -> None:
        registers, lanes = self.rows.registers, self.places[at] % WARP
        partners, in_range = shuffle_sources(
            op.shuffle or "", lanes, *(registers[s][at] for s in op.sources[1:3])
        )
        is_unsure = (self._mask(op.sources[1], at) | self._mask(op.sources[2], at)) != 0
        if np.where(is_unsure, masks != FULL, masks >> partners & 1 == 0).any():
            raise TooCoarse
        unset = self.places[at[self.rows.is_unset(op.sources[0], at)]]
        if len(unset) and (is_unsure | np.isin(self.places[at] - lanes + partners, unset)).any():
            raise TooCoarse
        if op.pc in self.needs.exact:
            value, mask = (
                part[self.places[at] - lanes + partners] for part in self._offered(op.sources[0], at)
            )
            for slot, result, unknown in zip(op.results, (value, in_range), (mask, False), strict=False):
                registers[slot][at] = result
                self._set(slot, at, self._ones(slot) * is_unsure | unknown)
            self.rows.written.update(op.results)

    def _combine(self, op: Exchange, at: Array, masks: Array) -> None:
        """Votes but for `uni` are monotonic, so their extremes show which bits are known."""
        if op.pc not in self.needs.exact:
            return
        offered = [self._offered(slot, at) for slot in op.sources]
        is_monotonic = op.text.startswith("vote") and "uni" not in op.text.split(".")
        for mask, here in groups(masks):
            (cubes, which), lanes = (
                np.unique(self.places[at[here]] // WARP, return_inverse=True),
                np.array(list(members(mask))),
            )
            table, cells = (
                cubes[:, None] * WARP + lanes,
                (which, np.searchsorted(lanes, self.places[at[here]] % WARP)),
            )
            least = team_results(op, lanes, [values[table] for values, _ in offered])
            most = team_results(op, lanes, [(values | unknown)[table] for values, unknown in offered])
            is_unsure = np.any([unknown[table].any(axis=1) for _, unknown in offered], axis=0)[which]
            for slot, low, high in zip(op.results, least, most, strict=False):
                self.rows.registers[slot][at[here]] = low[cells]
                self._set(
                    slot, at[here], (low ^ high)[cells] if is_monotonic else self._ones(slot) * is_unsure
                )
        self.rows.written.update(op.results)


def _computed(op: Compute, values: list[Array], masks: list[Array]) -> list[Array]:
    """The position of the highest set bit is known if it is the same at the two extremes."""
    if op.opcode == "clz" or (op.opcode == "bfind" and op.text.endswith(("u32", "u64"))):
        (least,), (most,) = op.apply(values[0] & ~masks[0]), op.apply(values[0] | masks[0])
        return [(least != most) * ~np.zeros(1, least.dtype)]
    return list(bit_rules.computed(op, values, masks, [False] * len(values)))
