"""Runs worlds until each has left its contest, or has come to a read with more than one answer."""

import numpy as np

from ptxgen.arrays import add_lanes, groups
from ptxgen.backend import Array
from ptxgen.sim.api import (
    Access,
    Atomic,
    Barrier,
    Branch,
    Collective,
    Compute,
    Exchange,
    Exit,
    Fault,
    Fence,
    Invalidate,
    Load,
    Op,
    Store,
)
from ptxgen.sim.events import MBARRIER_BYTES, Scope
from ptxgen.verify.contention.clusters import RemoteUses
from ptxgen.verify.contention.collectives import Collectives
from ptxgen.verify.contention.contests import AnyBarrier, Unproved, orders_team
from ptxgen.verify.contention.exits import Exits
from ptxgen.verify.contention.inner_tickets import InnerTickets
from ptxgen.verify.contention.log import ACCESS, VALUE_BYTES, joined
from ptxgen.verify.contention.readable import OPTION, Readable
from ptxgen.verify.contention.slices import Slice
from ptxgen.verify.contention.teams import NotAlike, Sharing, Teams
from ptxgen.verify.contention.tickets import TicketBatch, acquire_scope
from ptxgen.verify.contention.trace import MAX_ACCESSES, TOO_LARGE
from ptxgen.verify.contention.worlds import DONE, Worlds

_ACCESS_WORK = 4
# Between two choices, worlds get this many steps beyond a few times the whole run's. More is an endless spin.
_SPARE_STEPS = 200


def can_explore(op: Op) -> bool:
    if isinstance(op, Barrier):
        return op.waits and op.count is None
    if isinstance(op, Fence):  # the others leave records that a thread cannot be made to forget
        return op.scope > Scope.WEAK and not op.event.for_shared
    return op.thread_local or orders_team(op) or isinstance(op, Exchange | Load | Store | Atomic | Invalidate)


def packed(words: list[Array]) -> Array:
    """Registers as the `value` of an access."""
    values = np.zeros((len(words[0]), VALUE_BYTES // words[0].itemsize), words[0].dtype)
    values[:, : len(words)] = np.stack(words, axis=1)[:, : values.shape[1]]
    return values.view(np.uint64)


def unpacked(op: Access, values: Array) -> list[Array]:
    return list(np.ascontiguousarray(values).view(f"u{op.word}").T[: op.bytes // op.word])


class Stepper:
    """`accesses` are all that the worlds have made."""

    takes_lock = False

    def __init__(
        self, teams: Teams, needs: Slice, readable: Readable, inner: InnerTickets | None = None
    ) -> None:
        self.teams, self.needs, self.readable, self.inner = teams, needs, readable, inner
        self.contest, self.grid = teams.visits.contest, teams.visits.grid
        self.code, self.collectives = self.contest.flow.code, Collectives(teams, needs)
        self.accesses: list[Array] = [np.zeros(0, ACCESS)]
        self.reads_after: set[tuple[int, int]] = set()  # a class, and how many writes it made before a read
        self.reads_shared = False  # besides what its own teams relay
        self.reads_old = False  # whether such a read can find what an earlier team of its block left
        self.ended: dict[int, TicketBatch] = {}  # the batches whose last ticket a world has drawn
        self._relays = {pc: n * teams.span for n, pc in enumerate(sorted(self.contest.relays))}
        self._remote = RemoteUses(teams) if self.grid.shape.cluster_size > 1 else None
        self.exits = Exits(teams, needs, self._remote, takes_lock=self.takes_lock)
        self._steps = self._recorded = 0

    def advance(self, worlds: Worlds) -> Array:
        """Gives, for each world, the first row that has a choice to make, or -1 if all have left."""
        active, waiting = dict[int, Array](), dict[int, Array]()
        active.update((pc, rows) for pc, rows in groups(worlds.lanes["pc"]) if pc != DONE)
        choosing = [np.zeros(0, np.int64)]
        limit = self._steps + _SPARE_STEPS + 4 * self.grid.machine.steps
        while active:
            pc = min(active)
            op, rows = self.code[pc], active.pop(pc)
            worlds.lanes["pc"][rows] = pc
            self._steps += 1
            if self._steps > limit:
                raise Unproved("this runs for too long in another schedule", op)
            self.teams.visits.trace.spend(1 if op.thread_local else _ACCESS_WORK, op)
            if self.inner:
                self.inner.check(worlds, op, rows)
            if pc not in self.contest.pcs or isinstance(op, Exit):
                self.exits.leave(worlds, op, rows)
            elif not self.needs.runs[pc]:
                add_lanes(active, self.contest.flow.reconvergence[pc], rows)
            elif isinstance(op, Branch):
                for target, taking in op.split(worlds.registers, rows):
                    add_lanes(active, target, taking)
            elif isinstance(op, AnyBarrier | Collective):
                add_lanes(waiting, pc, rows)
                going, waiting[pc] = self.collectives.meet(worlds, op, waiting[pc])
                worlds.define(op, going)
                add_lanes(active, pc + 1, going)
            else:
                going = self.run(worlds, op, rows)
                worlds.define(op, rows)
                choosing.append(rows[:0] if going is rows else np.setdiff1d(rows, going, assume_unique=True))
                add_lanes(active, pc + 1, going)
        choosers, rows = np.full(len(worlds), -1), np.sort(np.concatenate(choosing))[::-1]
        choosers[rows // worlds.width] = rows
        for pc, rows in waiting.items():
            if (choosers[rows // worlds.width] < 0).any():
                raise Unproved("in another schedule, some threads may not reach this", self.code[pc])
        return choosers

    def take_accesses(self) -> Array:
        parts, self.accesses = self.accesses, []
        return joined(*parts)

    def locate(self, worlds: Worlds, op: Access | Invalidate, rows: Array) -> Array:
        pointer, size = (op.pointer, op.bytes) if isinstance(op, Access) else (op.barrier, MBARRIER_BYTES)
        parties, spaces = worlds.parties(rows), self.grid.spaces
        try:
            addresses = pointer.addresses(worlds.registers, rows)
            locations = self.grid.locate(op, parties["lane"], pointer.space, addresses, size, pointer.base)
        except Fault as fault:
            raise Unproved(
                f"in some order of the contenders, perhaps: {fault.diagnostic.message}", op
            ) from None
        if self._remote:
            self._remote.note(worlds, op, rows, spaces.owners(locations))
        is_astray = (spaces.owners(locations) >= 0) & (parties["block"] < 0)
        is_private = op.pc not in self.needs.exact or op.pc in self._relays or isinstance(op, Load)
        if is_astray.any() and not (self.teams.is_block and is_private):
            raise NotAlike(self.teams.visits, Sharing.BLOCK)
        if isinstance(op, Atomic) and spaces.is_local(locations).any():
            raise Unproved("in some order of the contenders, perhaps, this is given local memory", op)
        if self.inner and op.pc in self.inner.pcs and spaces.is_local(locations).any():
            raise Unproved("this ticket is used along with another, and picks from a thread's own memory", op)
        if (spaces.is_local(locations) & ~parties["is_single"]).any():
            raise NotAlike(self.teams.visits, Sharing.NONE)
        return locations

    def options(self, worlds: Worlds, op: Access, rows: Array, locations: Array) -> tuple[Array, Array]:
        parties, is_shared = worlds.parties(rows), self.grid.spaces.owners(locations) >= 0
        if (is_shared & (parties["block"] < 0)).any():
            raise NotAlike(self.teams.visits, Sharing.BLOCK)
        teams, made = (worlds.worlds[name][rows // worlds.width] for name in ("team", "writes"))
        self.reads_after.update(zip(teams.tolist(), made.tolist(), strict=True))
        self.reads_shared |= bool(is_shared.any())
        options, owners = self.readable.options(op, locations, parties, worlds.lanes["view"][rows])
        if is_shared.any() and self.contest.relays:
            before = self.teams.previous_entries[worlds.lanes["party"][rows] // self.teams.width][owners]
            self.reads_old |= bool(
                (is_shared[owners] & ~options["is_rival"] & (options["time"] <= before)).any()
            )
        return options, owners

    def answer(
        self, worlds: Worlds, op: Load | Atomic, rows: Array, locations: Array, options: Array
    ) -> Array:
        """The rows read these options. Gives which of them write too."""
        old, new, writes = unpacked(op, options["value"]), None, np.zeros(len(rows), bool)
        if isinstance(op, Atomic):
            given = op.given(worlds.registers, rows)
            new, writes = packed(op.updated(old, given)), op.matches(old, given)
        self._record(worlds, op, rows, locations, new, writes)
        for slot, word in zip(op.results, old, strict=False):
            worlds.registers[slot][rows] = word
        worlds.written.update(op.results)
        worlds.acquire(rows, options["gains"], acquire_scope(op))
        worlds.acquire(rows, options["marker"][:, None], Scope.CTA)
        worlds.lanes["pc"][rows] = op.pc + 1
        return writes

    def run(self, worlds: Worlds, op: Op, rows: Array) -> Array:
        """Gives the rows that go on."""
        is_exact = op.pc in self.needs.exact
        if type(op) is Compute:
            op.compute(worlds.registers, slice(None) if len(rows) == len(worlds.lanes) else rows)
            worlds.written.update(op.writes)
        elif isinstance(op, Fence):
            worlds.fence(op, rows)
            if op.event.is_sequential:
                self._follow_draws(worlds, op, rows)
        elif isinstance(op, Atomic) and (op.pc in self.needs.answered or op.pc in self.contest.draws):
            return rows[:0]
        elif isinstance(op, Load) and is_exact:
            return self._load(worlds, op, rows)
        elif isinstance(op, Load | Store | Atomic | Invalidate):
            words = (
                [worlds.registers[slot][rows] for slot in op.sources]
                if isinstance(op, Store) and is_exact
                else None
            )
            writes = np.full(len(rows), not isinstance(op, Load))
            self._record(
                worlds, op, rows, self.locate(worlds, op, rows), packed(words) if words else None, writes
            )
        else:
            raise Unproved("this steers a thread, and cannot be tried in other schedules", op)
        return rows

    def _follow_draws(self, worlds: Worlds, op: Fence, rows: Array) -> None:
        """Any lane that knows of its team's last ticket gains from the order of `fence.sc`."""
        team = Scope.CLUSTER if self.teams.span > 1 else Scope.CTA
        for number, at in groups(worlds.worlds["batch"][rows // worlds.width]):
            if batch := self.ended.get(number):
                told = rows[at][worlds.clocks.knows(worlds.lanes["view"][rows[at]], batch.marker)]
                gain = batch.fenced(self.teams.visits.trace.fences, op.scope, team)
                worlds.acquire(told, gain.repeat(len(told))[:, None], Scope.CTA)

    def _load(self, worlds: Worlds, op: Load, rows: Array) -> Array:
        locations = self.locate(worlds, op, rows)
        if (relayed := worlds.relayed(op, rows, locations)) is None:
            raise Unproved("which of its team's stores this reads depends on the schedule", op)
        options, counts = np.zeros(len(rows), OPTION), np.ones(len(rows), np.int64)
        options["value"][relayed[0]] = relayed[1]
        if len(rest := np.delete(np.arange(len(rows)), relayed[0])):
            found, owners = self.options(worlds, op, rows[rest], locations[rest])
            options[rest[owners]], counts[rest] = found, np.bincount(owners)
        if (is_sure := counts == 1).any():
            self.answer(worlds, op, rows[is_sure], locations[is_sure], options[is_sure])
        going: Array = rows[is_sure]
        return going

    def _record(
        self,
        worlds: Worlds,
        op: Access | Invalidate,
        rows: Array,
        locations: Array,
        values: Array | None,
        writes: Array,
    ) -> None:
        self._recorded += len(rows)
        if self._recorded > MAX_ACCESSES:
            raise Unproved(TOO_LARGE, op)
        made, chosen = np.zeros(len(rows), ACCESS), rows // worlds.width
        made["location"], made["pc"], made["time"] = locations, op.pc, self._steps
        made["length"] = length = op.bytes if isinstance(op, Access) else MBARRIER_BYTES
        for name in ("view", "party", "meetings"):
            made[name] = worlds.lanes[name][rows]
        for name in ("team", "phase", "leg", "batch", "low", "high", "earlier", "won", "synced"):
            made[name] = worlds.worlds[name][chosen]
        made["reads"], made["writes"] = isinstance(op, Load | Atomic), writes
        # A strong load that only fetches data, or that follows a ticket, is meant to see one certain write.
        is_contended = op.pc in self.contest.sources or not self.contest.draws
        may_race = op.pc in self.needs.exact and is_contended if isinstance(op, Load) else True
        if isinstance(op, Access) and may_race and op.pc not in self._relays:
            made["scope"], made["size"] = op.scope, op.size
        if values is not None:
            made["value"], made["is_exact"] = values, True
            np.add.at(worlds.worlds["writes"], chosen[writes], op.pc not in self.contest.draws)
        worlds.overwrite(rows[writes], locations[writes], length)
        for rank, at in (
            groups(self.grid.spaces.owners(locations) % self.teams.span) if op.pc in self._relays else ()
        ):
            relayed = rows[at], locations[at], length, made["value"][at]
            if not (length <= VALUE_BYTES and worlds.relay(self._relays[op.pc] + rank, *relayed)):
                raise Unproved("this hands a block more than one word", op)
        if op.pc not in self.contest.sure_draws:
            self.accesses.append(made)
