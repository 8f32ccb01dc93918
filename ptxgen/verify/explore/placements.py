"""What PTX leaves to the hardware for a whole launch, and the choices that are tried for it."""

from collections.abc import Iterator, Set

import numpy as np

from ptxgen.analysis.registers import spread
from ptxgen.bitsets import bits
from ptxgen.ptx.occupancy import multiprocessors
from ptxgen.sim.api import (
    GEOMETRY,
    ActiveMask,
    Aligned,
    Atomic,
    Barrier,
    Branch,
    Compute,
    Exchange,
    Grid,
    Load,
    Op,
    Placement,
    flow_of,
)
from ptxgen.sizes import WARP
from ptxgen.verify.determinacy.taint import steering
from ptxgen.verify.explore.active_masks import Splits
from ptxgen.verify.explore.arithmetic import OpenArithmetic
from ptxgen.verify.explore.leaders import watch_leaders
from ptxgen.verify.explore.placed_addresses import PlacedAddresses
from ptxgen.verify.report.findings import ScheduleDependence
from ptxgen.verify.values.tracker import Trackers, computed_from

_PLACES = ("%smid", "%warpid", "%gridid")


def alternatives(choosers: Set[str]) -> Iterator[Placement]:
    """The choices furthest from the default, for the instructions and registers that a run has met.

    Two different leaders are enough to part the elected lane from any given one. Lanes that are each alone
    synchronise least, and halves make groups that are neither. Lanes may also part or meet between one
    `activemask` and the next. Blocks on one SM share all that is per SM.
    """
    if "elect" in choosers:
        yield Placement(leader=WARP - 1)
    if "activemask" in choosers:
        yield from (Placement(active_groups=groups) for groups in (WARP, 2))
    if "another activemask" in choosers:
        yield from (Placement(active_groups=WARP, whole_at=parity) for parity in (0, 1))
    if "approximation" in choosers:
        yield from (Placement(error=error) for error in (-1, 1))
    if "place" in choosers:
        yield from (Placement(multiprocessor=end) for end in ("first", "last"))


def other_leaders() -> list[Placement]:
    return [Placement(leader=lane) for lane in range(1, WARP - 1)]


class Placed:
    """Sets the registers that say where a thread runs, and finds what the hardware's choices decide.

    A decision could single out any SM or warp slot, and plain stores could collide at any.
    """

    def __init__(self, grid: Grid, trackers: Trackers) -> None:
        self.grid, self.flow = grid, flow_of(grid.program)
        if grid.machine.placement.leader == WARP - 1:
            watch_leaders(grid)
        is_split = any(isinstance(op, ActiveMask) for op in grid.program.code)
        self._splits, self._arithmetic = Splits(grid) if is_split else None, OpenArithmetic(grid)
        self._special = {n: slot for n, slot in enumerate(grid.program.slots) if slot.kind == "special"}
        self._places = {n: slot.key for n, slot in self._special.items() if slot.key in _PLACES}
        self._addresses: PlacedAddresses | None = None
        if self._places or any(slot.key == "%nsmid" for slot in self._special.values()):
            grid.machine.choosers.add("place")
            self._follow(self._set_registers(), trackers)

    def dependences(
        self, partial_shuffles: Set[Op], hiders: Set[Op], *, is_argued: bool
    ) -> Iterator[ScheduleDependence]:
        """After the run. If it `is_argued`, other orders of its contenders make other accesses."""
        yield from self._arithmetic.dependences
        yield from self._splits.dependences() if self._splits else ()
        if self._addresses:
            self._addresses.unchecked |= self._addresses.ops if is_argued else set()
            yield from self._addresses.dependences()
        flow, names = self.flow, " or ".join(sorted({f"`{name}`" for name in self._places.values()}))
        placed = computed_from(flow, bits(self._places)) if self._places else 0
        for op in flow.code if placed else ():
            is_passed_on = op.thread_local or isinstance(op, Exchange | Barrier)
            if not is_passed_on and placed & bits(op.reads) & ~bits(op.controls):
                inner = op.inner if isinstance(op, Aligned) else op
                results = {op.pc + 1: bits(op.writes)}
                yield ScheduleDependence(inner, "the hardware chooses what this stores", flow, results, True)
            decides = flow.in_slice[op.pc] or flow.guards_trap(op.pc)
            is_followed = self._addresses and op in self._addresses.ops
            steers = isinstance(op, Branch) or op in hiders
            controls = bits(op.reads) if steers else steering(flow, op, partial_shuffles)
            if decides and not is_followed and placed & controls:
                message = f"{names}, which the hardware chooses, decides what `{op.text}` does"
                yield ScheduleDependence(op, message)

    def _set_registers(self) -> dict[int | str, int]:
        """Gives how many values each of them can have."""
        grid, end, lanes = self.grid, self.grid.machine.placement.multiprocessor, np.arange(self.grid.size)
        usual, warps = (GEOMETRY[name](grid.shape, lanes) for name in ("%nsmid", "%nwarpid"))
        count = max(usual, multiprocessors(grid.launch.binary.target)) if end else usual
        for number, slot in self._special.items() if end else ():
            if slot.key == "%nsmid":
                value = count
            elif slot.key == "%smid":
                value = (count - 1) * (end == "last")
            elif slot.key == "%warpid" and end == "last":
                value = warps - 1 - GEOMETRY["%warpid"](grid.shape, lanes)
            else:
                continue
            grid.registers[number] = np.broadcast_to(value, grid.size).astype(slot.dtype)
        return {"%smid": int(count), "%warpid": int(warps)}

    def _follow(self, counts: dict[int | str, int], trackers: Trackers) -> None:
        """Only addresses that each thread computes by itself, from numbers with a known range."""
        flow, ranges = self.flow, {n: counts[name] for n, name in self._places.items() if name in counts}
        placed = computed_from(flow, bits(ranges))
        passed = (op for op in flow.code if not isinstance(op, Compute) and flow.reads[op.pc] & placed)
        lost = bits(s for op in passed if not isinstance(op, Load | Atomic) for s in op.writes)
        followed = placed & ~computed_from(flow, lost | bits(self._places.keys() - ranges))
        ops = {op for op in flow.code if isinstance(op, Load | Atomic) and followed & bits(op.controls)}
        if ops:
            backwards = [
                (flow.writes[op.pc], flow.reads[op.pc]) for op in flow.code if isinstance(op, Compute)
            ]
            slots = placed & spread(bits(slot for op in ops for slot in op.controls), backwards)
            ranges = {slot: count for slot, count in ranges.items() if slots >> slot & 1}
            self._addresses = PlacedAddresses(self.grid, ranges, slots, set(ops))
            trackers.start(self._addresses)
