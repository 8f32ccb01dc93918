"""Adds strong stores and atomics to the write history, where polls find them."""

from dataclasses import replace

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Access, Atomic, Grid, Store, flow_of
from ptxgen.verify.memory.accesses import kind_of
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.order.vector_clocks import actor_of
from ptxgen.verify.order.write_history import scalar
from ptxgen.verify.report.findings import ScheduleDependence
from ptxgen.verify.spin.cas_loops import cas_loops
from ptxgen.verify.spin.iterations import Iteration
from ptxgen.verify.spin.polls import Polls
from ptxgen.verify.spin.steps import Step, keys_of

MAY_SUCCEED = "whether this `cas` succeeds depends on the schedule"
_COMMUTING = {"add", "and", "or", "xor", "min", "max"}


def always_commute(forms: set[tuple[str, str]]) -> bool:
    """Whether atomics with these operators and types leave the same value in every order."""
    operators, types = {operator for operator, _ in forms}, {name for _, name in forms}
    integers = all(name[:1] in ("u", "s", "b") and name[1:].isdigit() for name in types)
    same_order = len(forms) == 1 or not operators & {"min", "max"}
    return len(operators) == 1 and operators <= _COMMUTING and integers and same_order


def _only_accumulate(grids: list[Grid]) -> bool:
    """Whether all their strong accesses are atomics that commute, and whose results go unused.

    Such a launch, like a histogram's, needs no history. No read takes a value from it, and no order of the
    writes changes memory. An atomic acquires only from a write that it knows already, which adds nothing.
    """
    strong = [(g, op) for g in grids for op in g.program.code if isinstance(op, Access) and op.scope]
    forms = [
        (op.operator, op.type)
        for g, op in strong
        if isinstance(op, Atomic) and not flow_of(g.program).polls(op)
    ]
    return len(forms) == len(strong) and always_commute(set(forms))


class StrongWrites:
    """`last_atomic` is each thread's latest row.

    `unexplored` is a contended write that only control flow, and the order of the writes to other words,
    puts after the previous one. The memory model lets the two land in the other order, which no interleaving
    shows.
    """

    def __init__(self, polls: Polls) -> None:
        self.polls, self.accesses = polls, polls.accesses
        self.history, self.ordering = polls.history, polls.ordering
        self.last_atomic = np.zeros(self.ordering.threads, np.int64)
        self.unexplored: Access | None = None
        self._turns: dict[
            int, Array
        ] = {}  # what has executed up to the last write or `cas` of each such word
        self._only_accumulates = _only_accumulate(self.ordering.machine.grids)

    def store(self, grid: Grid, op: Store, stamps: Array, starts: Array, words: list[Array]) -> None:
        for element in range(op.count):
            locations = starts + element * op.size
            heads = self.polls.newest(op, locations)
            self._check_order(op, stamps, locations, heads)
            self.history.append_stores(op, stamps, heads, scalar(op, words, element))
        self.accesses.of(grid, op, stamps, starts, writes=True)

    def atomic(
        self, grid: Grid, op: Atomic, lanes: Array, starts: Array, old: list[Array], new: list[Array]
    ) -> None:
        if self._only_accumulates:
            self.accesses.of(grid, op, self.ordering.tick(op, grid.first + lanes), starts, writes=True)
            return
        given = op.given(grid.registers, lanes)
        wrote = op.matches(old, given)
        self.last_atomic[grid.first + lanes] = 0
        if wrote.any():
            stamps = self.ordering.tick(op, grid.first + lanes[wrote])
            heads = [self.polls.newest(op, starts[wrote] + element * op.size) for element in range(op.count)]
            self.accesses.of(grid, op, stamps, starts[wrote], writes=True)
            for element, newest in enumerate(heads):
                values, operands = scalar(op, new, element)[wrote], scalar(op, given[-1], element)[wrote, 0]
                self._update(op, stamps, starts[wrote] + element * op.size, newest, values, operands)
        if not wrote.all():
            self._fail(
                grid, op, lanes[~wrote], starts[~wrote], *(scalar(op, v, 0)[~wrote] for v in (old, given[0]))
            )

    def _update(
        self, op: Atomic, stamps: Array, locations: Array, heads: Array, values: Array, operands: Array
    ) -> None:
        """An atomic acquires from the previous write only if that comes before it in every schedule."""
        history, threads = self.history, actor_of(stamps)
        exact = self._check_order(op, stamps, locations, heads)
        rows = history.append(op, stamps, heads, values, operands)
        if exact:
            history.observe(stamps, rows)
        else:
            self.last_atomic[threads] = rows
        sure = history.rows["settled"][rows]
        self.polls.under_acquired.update(locations[~sure].tolist())
        if op.results and sure.any():  # the read in a `red` acquires nothing
            history.take(op, threads[sure], history.rows["previous"][rows[sure]])
        if exact:
            self.ordering.last_poll[threads] = stamps

    def _fail(
        self, grid: Grid, op: Atomic, lanes: Array, locations: Array, values: Array, expected: Array
    ) -> None:
        """A `cas` that fails is a read, but would have been a write if it had come in time."""
        if locations[0] in self.polls.contended:
            stamps = self.ordering.tick(op, grid.first + lanes)
            self._check_order(op, stamps, locations, self.polls.newest(op, locations))
            self.polls.read_chosen(grid, op, grid.first + lanes, locations, lambda writes: int(writes[-1]))
            return
        threads, loop = grid.first + lanes, cas_loops(flow_of(grid.program)).get(op)
        step = Step(op, np.arange(len(lanes)), locations, keys_of(op, locations), values)
        self.polls.read_oldest(Iteration(grid, lanes, [step], expected=None if loop else expected))
        if not loop:
            self._check_early_write(grid, op, threads, locations, expected)
        elif loop.can_quit:
            # The thread may never write in this run, but would if it had come first.
            self.accesses.possible(grid, op, threads, locations)

    def _check_early_write(
        self, grid: Grid, op: Atomic, threads: Array, locations: Array, expected: Array
    ) -> None:
        """A plain load that came before the winning write may have no order with one that could beat it."""
        owners, rows = self.history.readable(threads, self.polls.newest(op, locations))
        if len(at := owners[(self.history.rows["value"][rows] == expected[owners]).all(axis=1)]):
            batch = Batch(grid, kind_of(op, writes=True), threads[at], threads[at], locations[at], op.bytes)
            if self.accesses.races.misses_a_load(batch):
                found = ScheduleDependence(op, MAY_SUCCEED, locations=set(locations[at].tolist()))
                self.polls.dependences.add(replace(found, early=tuple(threads[at].tolist())))

    def _check_order(self, op: Access, stamps: Array, locations: Array, heads: Array) -> bool:
        """Whether the scalar is contended. If it is, the access is that of one thread."""
        if locations[0] not in self.polls.contended:
            return False
        threads = actor_of(stamps)
        if (
            self.ordering.follows(threads, self.history.rows["stamp"][heads])
            & ~self.history.is_overwritable(threads, heads)
        ).any():
            self.unexplored = op
        if (turn := self._turns.get(int(locations[0]))) is not None:
            self.ordering.wait_for(threads, turn)
        self._turns[int(locations[0])] = self.ordering.clocks.join(self.ordering.executed[threads], stamps)
        return True
