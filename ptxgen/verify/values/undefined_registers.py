"""Follows undefined bits through registers, and reports their origins at a use. See `undefined`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim import events
from ptxgen.sim.api import (
    Aligned,
    Atomic,
    Branch,
    Compute,
    Exchange,
    Fault,
    Flow,
    Grid,
    Load,
    MatrixOp,
    Op,
    Opaque,
    Store,
    Undecided,
    flow_of,
)
from ptxgen.sizes import WARP
from ptxgen.verify.report.findings import Findings, OrderFault
from ptxgen.verify.values import bit_rules
from ptxgen.verify.values.origins import Origin, Origins
from ptxgen.verify.values.tracker import (
    Arms,
    Meeting,
    Tracker,
    arms_of,
    data_values,
    library_accesses,
    pointer_roots,
)


class Shadow(NamedTuple):
    """For some values or bytes: their undefined bits, and the number of those bits' set of origins."""

    masks: Array
    origins: Array


class UndefinedRegisters(Tracker):
    """With `checks_results`, not even a result may come from an instruction that is not modelled.

    If it `is_lenient`, a branch that seems to change only local memory is no use. That can miss a fault, and
    is meant for a debug build, which keeps in local memory what the real one selects in registers.
    """

    def __init__(self, findings: Findings, *, checks_results: bool, is_lenient: bool) -> None:
        self._is_lenient = is_lenient
        self.findings, self.checks_results, self.origins = findings, checks_results, Origins()
        self._registers: dict[Grid, dict[int, Shadow]] = defaultdict(dict)
        # By the end of a branch's arms, the branches on the way there that had an undefined condition.
        self._open: dict[tuple[Grid, int], dict[int, Array]] = defaultdict(dict)
        self.blank: dict[Grid, dict[int, Array]] = defaultdict(dict)  # see `UnwrittenRegisters`
        self._reported: set[int] = set()
        self._by_address: Array | None = None  # the origins of the address of the access that comes next
        self.holders: set[int] = set()  # the slots that have held undefined bits
        self.hiders: set[Op] = set()  # what has dropped undefined bits, as it might not with other operands

    def step(self, grid: Grid, op: Op, lanes: Array) -> None:
        for branch, causes in self._open.get((grid, op.pc), {}).items():
            if len(chosen := lanes[causes[lanes] != 0]):
                self.spoil(grid, chosen, arms_of(flow_of(grid.program), branch).written, causes[chosen])
                causes[chosen] = 0
        table = self._registers[grid]
        if not table or (isinstance(op, Exchange) and table.keys().isdisjoint(op.controls)):
            return
        origins = self._origins(grid, lanes, op.reads if op.thread_local else op.controls)
        if origins is not None and not op.thread_local and op in library_accesses(flow_of(grid.program)):
            self._by_address = origins
        elif not op.thread_local:
            inner = op.inner if isinstance(op, Aligned) else op
            if isinstance(inner, MatrixOp):
                return  # only some lanes give an address
            passes_on = isinstance(op, Load | Store | Atomic | Exchange)
            self._use(grid, op, lanes, origins if passes_on else self._origins(grid, lanes, op.reads))
            if not isinstance(op, Atomic | Exchange):
                self._clear(grid, lanes, op.writes)
        elif origins is None:
            self._clear(grid, lanes, op.writes)
        elif isinstance(op, Compute):
            self._compute(grid, op, lanes, origins)
        elif isinstance(op, Opaque):
            self.spoil(grid, lanes, op.writes, origins)
        elif isinstance(op, Branch) and (arms := self._pure_arms(grid, op)):
            causes = self._open[grid, arms.end].setdefault(op.pc, np.zeros(grid.size, np.int32))
            causes[lanes] = self.origins.join(causes[lanes], origins)
        else:
            self._use(grid, op, lanes, origins)

    def exchange(self, meeting: Meeting) -> None:
        grid, lanes, table = meeting.grid, meeting.lanes, self._registers[meeting.grid]
        if all(table.keys().isdisjoint(op.sources) for op, _ in meeting.copies):
            for op, at in meeting.copies:
                self._clear(grid, lanes[at], op.results)
            return
        sources = [self._get(grid, lanes, slot) for slot in meeting.op.sources]
        for op, at in meeting.copies:
            for source, slot in zip(sources, op.sources, strict=True):
                source.masks[at], source.origins[at] = self._get(grid, lanes[at], slot)
        results = np.zeros((max(len(op.results) for op, _ in meeting.copies), len(lanes)), np.uint64)
        origins = reduce(
            self.origins.join, (source.origins for source in sources[bool(meeting.op.shuffle) :])
        )
        if meeting.op.shuffle:
            partners, results[:, origins != 0] = meeting.partners(), ~np.uint64(0)
            results[0] |= sources[0].masks[partners]
            self.hiders.update(op for op, _ in meeting.copies if sources[0].masks.any())
            origins = self.origins.join(origins, sources[0].origins[partners])
        for team in () if meeting.op.shuffle else (team for team in meeting.teams if origins[team].any()):
            masks = bit_rules.exchanged(
                meeting.op, lanes[team] % WARP, [source.masks[team] for source in sources]
            )
            results[:, team] = ~np.uint64(0) if masks is None else masks
            origins[team] = self.origins.union(np.unique(origins[team]).tolist())
        for op, at in meeting.copies:
            for slot, result in zip(op.results, results, strict=False):
                self._set(grid, lanes[at], slot, Shadow(result[at], origins[at]))

    def poll(self, grid: Grid, lanes: Array, reads: list[int], writes: list[int]) -> None:
        self._use(grid, None, lanes, self._origins(grid, lanes, reads))
        self._clear(grid, lanes, writes)

    def observe(self, grid: Grid, op: Op, lanes: Array, event: events.Undefined) -> None:
        def origin() -> Origin:
            if event.unmodelled:
                return Undecided(event.unmodelled, op.place.span)
            action = "shuffles from a lane that has exited or is not in the mask"
            help = "let every lane take part, with a neutral value if need be, or use only real results"
            return grid.fault("absent-lane", action, op, lanes, help)

        self.spoil(grid, lanes, event.slots, self.origins.number(op, origin))

    def spoil(self, grid: Grid, lanes: Array, slots: Sequence[int], origins: Array | int) -> None:
        """Make all the bits of these registers undefined."""
        for slot in slots:
            masks, held = self._get(grid, lanes, slot)
            joined = self.origins.join(held, np.broadcast_to(origins, lanes.shape))
            self._set(grid, lanes, slot, Shadow(np.where(joined != 0, ~(masks ^ masks), masks), joined))

    def races_in_flight(self) -> Iterator[Fault]:
        """The races whose values a run that was cut short might still have used."""
        for grid, table in self._registers.items():
            pcs = {*grid.ready, *grid.spinning, *np.unique(grid.at[grid.alive]).tolist()}
            live = reduce(or_, (flow_of(grid.program).live[pc] for pc in pcs), 0)
            for held in (held for slot, held in table.items() if live >> slot & 1):
                origins = self.origins[self.origins.union(np.unique(held.origins[grid.alive]).tolist())]
                yield from (origin for origin in origins if isinstance(origin, OrderFault))

    def _pure_arms(self, grid: Grid, branch: Branch) -> Arms | None:
        """Its arms, if they only compute or lie within those of an undefined branch that do."""
        flow = flow_of(grid.program)
        around = (arms_of(flow, pc) for (owner, _), pcs in self._open.items() if owner is grid for pc in pcs)
        arms = arms_of(flow, branch.pc)
        is_pure = arms.only_computes or (self._is_lenient and _seems_private(flow, branch.pc))
        return arms if is_pure or any(branch in outer.ops for outer in around) else None

    def _get(self, grid: Grid, lanes: Array, slot: int) -> Shadow:
        if held := self._registers[grid].get(slot):
            return Shadow(held.masks[lanes], held.origins[lanes])
        return Shadow(np.zeros(len(lanes), grid.program.slots[slot].dtype), np.zeros(len(lanes), np.int32))

    def _set(self, grid: Grid, lanes: Array, slot: int, shadow: Shadow) -> None:
        table, masks = self._registers[grid], shadow.masks.astype(grid.program.slots[slot].dtype)
        if not masks.any():
            self._clear(grid, lanes, [slot])
            return
        if slot not in table:
            self.holders.add(slot)
            table[slot] = Shadow(np.zeros(grid.size, masks.dtype), np.zeros(grid.size, np.int32))
        table[slot].masks[lanes], table[slot].origins[lanes] = masks, shadow.origins * (masks != 0)

    def _clear(self, grid: Grid, lanes: Array, slots: Sequence[int]) -> None:
        table = self._registers[grid]
        for slot in table.keys() & slots:
            table[slot].masks[lanes] = table[slot].origins[lanes] = 0
            if not table[slot].masks.any():
                del table[slot]

    def _origins(self, grid: Grid, lanes: Array, slots: Sequence[int]) -> Array | None:
        table = self._registers[grid]
        held = [table[slot].origins[lanes] for slot in slots if slot in table]
        return origins if held and (origins := reduce(self.origins.join, held)).any() else None

    def _compute(self, grid: Grid, op: Compute, lanes: Array, origins: Array) -> None:
        flow = flow_of(grid.program)
        data = data_values(flow) if grid.memory.has_placeholders else ()
        is_data = [flow.slots[n].kind != "constant" if op.opcode == "selp" else n in data for n in op.reads]
        values = [grid.registers[slot][lanes] for slot in op.reads]
        masks = [self._get(grid, lanes, slot).masks for slot in op.reads]
        results = bit_rules.computed(op, values, masks, is_data)
        for slot, result in zip(op.writes, results, strict=True):
            self._set(grid, lanes, slot, Shadow(result, origins))
            if op.opcode != "mov" and (~result[origins != 0]).any():
                self.hiders.add(op)

    def _use(
        self, grid: Grid, op: Op | None, lanes: Array, origins: Array | None, *, steers: bool = True
    ) -> None:
        if origins is None:
            return
        for number, at in zip(
            *(part.tolist() for part in np.unique(origins, return_index=True)), strict=True
        ):
            use = f"{grid.name(lanes[at : at + 1])} uses the value" + (
                f" in `{op.text}`" if op else " in a poll"
            )
            for origin in self.origins[number]:
                if isinstance(origin, Undecided):
                    if steers or self.checks_results:
                        where = f" at {op.place.span}" if op else ""
                        raise Undecided(f"{origin.reason.message}, and {use}{where}", origin.reason.span)
                elif number not in self._reported:
                    self.findings.add(
                        origin if isinstance(origin, OrderFault) or not op else _noted(origin, op, use)
                    )
            self._reported.add(number)


@lru_cache(maxsize=4096)
def _seems_private(flow: Flow, branch: int) -> bool:
    acting = (op for op in arms_of(flow, branch).ops if not (op.thread_local or isinstance(op, Load)))
    return all(isinstance(op, Store) and not pointer_roots(flow)[op.pointer.base] for op in acting)


def _noted(fault: Fault, op: Op, message: str) -> Fault:
    fault.diagnostic = replace(fault.diagnostic, notes=(*fault.diagnostic.notes, *op.place.notes(message)))
    return fault
