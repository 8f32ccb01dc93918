"""Tickets that a team shares out among its own lanes, as the `slot` in `list[base + slot]`.

    if (keep) slot = atomicAdd(&count, 1);           // inner
    __syncthreads();
    if (first) base = atomicAdd(total, count);       // the contest's own draw
    __syncthreads();
    if (keep) list[base + slot] = value;

Say that the holders of the inner tickets all use them together, and are alike in all else that steers that
code. Another order of the draws then makes the same accesses, with the holders renamed. So worlds keep the
tickets of the real run, and each such access counts as made by an unknown thread of the team. None may be
to local memory, where one address means other bytes in each thread.
"""

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.bitsets import bits, members
from ptxgen.sim.api import Branch, Compute, Load, Op, Store
from ptxgen.verify.contention.contests import Unproved
from ptxgen.verify.contention.slices import Slice
from ptxgen.verify.contention.teams import Teams
from ptxgen.verify.contention.tickets import Tickets
from ptxgen.verify.contention.worlds import Worlds


def _course_of(op: Op, needs: Slice) -> tuple[int, ...]:
    """What it reads, apart from data that steers nothing."""
    return op.controls if isinstance(op, Store) and op.pc not in needs.exact else op.reads


class InnerTickets:
    """Each class must be a single team. `pcs` are the operations that an inner ticket steers."""

    def __init__(self, teams: Teams, needs: Slice, tickets: Tickets) -> None:
        contest, entering = teams.visits.contest, Worlds.entering(teams)
        self.teams, self.flow, self.draw = teams, contest.flow, contest.flow.code[min(contest.inner)]
        self._require(len(contest.inner) == 1, "they are drawn in several places")
        self._require(teams.span == 1, "they are used across a cluster barrier")
        self._holds = self._holders(tickets)
        ops = [op for op in contest.ops if not self._only_asks_who_holds(op, entering)]
        self.pcs, steered = self.flow.decided_by(bits(self.draw.writes), ops)
        branches = {pc for pc in self.pcs if isinstance(self.flow.code[pc], Branch)}
        arms = set().union(*map(self.flow.arms, branches))
        self._require(
            self.pcs <= contest.pcs - contest.relays
            and all(isinstance(self.flow.code[pc], Compute | Branch | Load | Store) for pc in self.pcs)
            and all(pc not in self.flow.arms(pc) for pc in branches)
            and all(arms.union(branches).issuperset(self.flow.predecessors[pc]) for pc in arms),
            "they steer more than plain loads and stores",
        )
        # For each step that all holders take together: its other inputs, and whether it uses memory.
        self._steps: dict[int, tuple[int, bool]] = {}
        for pc in self.pcs - arms:
            step = [self.flow.code[at] for at in {pc}.union(self.flow.arms(pc) if pc in branches else ())]
            inputs = needs.needed[pc] & ~steered & bits(slot for op in step for slot in _course_of(op, needs))
            self._steps[pc] = inputs, not all(op.thread_local for op in step)
        others = needs.needed[self.draw.pc + 1] & steered & ~bits(self.draw.writes)
        self._check_alike([entering.registers[slot] for slot in members(others)], self._holds)

    def check(self, worlds: Worlds, op: Op, rows: Array) -> None:
        """The rows are about to run the operation."""
        parties, visits = worlds.lanes["party"], self.teams.visits
        if op.pc in visits.contest.inner_uses[0]:
            is_blank = visits.rows["is_blank"][worlds.parties(rows)["visit"]]
            is_blank |= bool(visits.contest.spent_tickets) & ~self._holds[parties[rows]]
            self._require(not is_blank.any(), "a thread that has none may use one")
        if op.pc in self._steps:
            (inputs, uses_memory), holds = self._steps[op.pc], self._holds[parties]
            is_here = np.bincount(rows, minlength=len(parties)) > 0
            holds &= (holds & is_here).reshape(len(worlds), -1).any(axis=1).repeat(worlds.width)
            values = (worlds.registers[slot] for slot in members(inputs))
            self._check_alike([is_here, worlds.lanes["view"] * uses_memory, *values], holds)

    def forget_holders(self, accesses: Array) -> None:
        """Any thread of its team may make an access that an inner ticket steers."""
        steered, teams = np.flatnonzero(np.isin(accesses["pc"], list(self.pcs))), self.teams
        for number, at in groups(accesses["party"][steered] // teams.width):
            parties = teams.parties[number * teams.width :][: teams.width]
            accesses["end"][steered[at]] = teams.visits.ordering.clocks.gather(
                parties["end"][parties["visit"] >= 0]
            )
        accesses["thread"][steered], accesses["has_many"][steered] = -1, True

    def _holders(self, tickets: Tickets) -> Array:
        """Which parties come straight from the draw. Those of a team must make up one batch."""
        visits = self.teams.parties["visit"]
        rows = self.teams.visits.rows[visits]
        batches = tickets.numbers_of(rows["accessed"]) * ((rows["pc"] == self.draw.pc + 1) & (visits >= 0))
        holds = np.isin(batches, [n for n, batch in tickets.batches.items() if batch.op.pc == self.draw.pc])
        for _, at in groups(np.flatnonzero(holds) // self.teams.width):
            batch = tickets.batches[int((held := batches[holds][at])[0])]
            is_whole = batch.is_uniform and (held == batch.number).sum() == len(held) == len(batch.rows)
            self._require(is_whole, "they are not the single tickets of one team")
        draws = sum(len(batch.rows) for batch in tickets.batches.values() if batch.op.pc == self.draw.pc)
        self._require(holds.sum() == draws, "their counter has other uses")
        return holds

    def _only_asks_who_holds(self, op: Op, entering: Worlds) -> bool:
        """Whether it is a test that every ticket passes alike, as `slot >= 0`."""
        variables = {slot for slot in op.reads if self.flow.slots[slot].kind != "constant"}
        if not (isinstance(op, Compute) and op.opcode == "setp" and variables == set(self.draw.writes)):
            return False
        is_kept = all(variables.isdisjoint(other.writes) for other in self.teams.visits.contest.ops)
        answers = op.apply(*(entering.registers[slot][self._holds] for slot in op.reads))
        return is_kept and len(np.unique(answers[0])) < 2

    def _check_alike(self, columns: list[Array], holds: Array) -> None:
        rows = np.flatnonzero(holds)
        is_neighbour = np.diff(rows // self.teams.width) == 0
        are_alike = all((c[rows[1:]] == c[rows[:-1]])[is_neighbour].all() for c in columns)
        self._require(are_alike, "their holders differ in more than the ticket")

    def _require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            raise Unproved(f"these tickets are used along with another, and {otherwise}", self.draw)
