"""A block's shared memory exists from its start until its last thread exits. Every use must lie between."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ptxgen.arrays import bounds, groups
from ptxgen.backend import Array
from ptxgen.diagnostics import Note
from ptxgen.sim.api import Fault, Grid, Op, flow_of
from ptxgen.verify.memory.pending import Batch
from ptxgen.verify.memory.races import ANY_SCOPE_FREES, Races
from ptxgen.verify.order.vector_clocks import actor_of, stamp
from ptxgen.verify.report.findings import OrderFault

_EXIT_HELP = (
    "keep the block alive until then: wait for its copies, and end with a cluster barrier that releases"
)


@dataclass
class _Uses:
    """The stamp of the last use by each copy or other block's thread, by what shows that it is complete.

    Any wait is enough for a copy, an arrival, or a strong read whose result is used. A plain access must be
    released. So must any other strong write, unless it is read. Those also go by their location and size.
    """

    awaited: dict[int, int] = field(default_factory=dict)
    plain: dict[int, int] = field(default_factory=dict)
    writes: dict[tuple[int, int, int], int] = field(default_factory=dict)


class BlockLifetimes:
    def __init__(self, races: Races) -> None:
        self.races, self.ordering = races, races.ordering
        self._uses: dict[tuple[Grid, int], _Uses] = defaultdict(_Uses)

    def use(self, op: Op, batch: Batch) -> Fault | None:
        """Raises `Fault` if a block has exited, and gives one if a block may not have started."""
        grid, shared, (low, high) = batch.grid, batch.grid.spaces.shared, bounds(batch.locations)
        if high < shared.location or low >= shared.location + shared.size:
            return None
        owners = grid.spaces.owners(batch.locations)
        is_remote = owners >= 0
        if not (batch.kind.async_proxy or op.text.startswith(("st.async", "red.async"))):
            is_remote &= owners != (batch.threads - grid.first) // grid.shape.stride
        remote, too_early = is_remote.nonzero()[0], None
        for block, members in groups(owners[remote]):
            if not grid.living[block]:
                action = f"uses the shared memory of {grid.shape.block_name(block)}, which has exited"
                lanes = batch.threads[remote[members]] - grid.first
                raise grid.fault(
                    "early-exit", action, op, lanes, _EXIT_HELP, [Note("nothing made that block wait")]
                )
            self._note(op, batch, block, remote[members])
            if grid.shape.cluster_size > 1:
                too_early = too_early or self._too_early(op, grid, block, batch.threads[remote[members]])
        return too_early

    def end(self, grid: Grid, exit: Op, block: int) -> None:
        if not (uses := self._uses.pop((grid, block), None)):
            return
        ordering, threads = (
            self.ordering,
            grid.first + block * grid.shape.stride + np.arange(grid.shape.threads),
        )
        released = ordering.unacquired[:, threads].ravel()
        unknown = self._unknown(threads, [*uses.awaited.values()], ordering.executed[threads])
        unknown += self._unknown(threads, [*uses.plain.values()], released)
        unreleased = set(self._unknown(threads, [*uses.writes.values()], released))
        for (_, location, size), write in uses.writes.items():
            if write in unreleased and not unknown:
                locations, writes = np.full((len(threads), 2), (location, write)).T
                unknown += [write] * (
                    not self.races.history.was_observed(threads, locations, size, writes).any()
                )
        for event in unknown[:1]:
            use, user = ordering.op_of(event), ordering.thread_of(event)
            raise OrderFault(
                "early-exit",
                f"{grid.shape.block_name(block)} can exit while `{use.text}` of "
                f"{grid.machine.name(user)} still uses its shared memory",
                use.place,
                _EXIT_HELP,
                exit.place.notes("the block's last thread exits here, and nothing has made it wait"),
                (int(threads[0]), user),
            )

    def _note(self, op: Op, batch: Batch, block: int, chosen: Array) -> None:
        uses, kind, stamps = self._uses[batch.grid, block], batch.kind, batch.stamps[chosen]
        actors = actor_of(stamps).tolist()
        if (
            kind.is_copy
            or kind.on_barrier
            or (kind.scope and not kind.writes)
            or flow_of(batch.grid.program).polls(op)
        ):
            uses.awaited.update(zip(actors, stamps.tolist(), strict=True))
        elif not kind.scope:
            uses.plain.update(zip(actors, stamps.tolist(), strict=True))
        else:
            words = zip(actors, batch.locations[chosen].tolist(), [kind.size] * len(actors), strict=True)
            uses.writes.update(zip(words, stamps.tolist(), strict=True))

    def _unknown(self, threads: Array, events: list[int], seen: Array) -> list[int]:
        """Those of the events that neither happen before any of the threads, nor are known to `seen`."""
        clocks, freed, stamps = self.ordering.clocks, self.races.freed[threads], np.array(events, np.int64)
        if len(stamps):
            stamps = stamps[~clocks.knows(clocks.gather(self.ordering.happened[threads], seen), stamps)]
        if len(stamps) and (is_freed := clocks.knows(clocks.gather(freed), stamps)).any():
            stamps = stamps[~(is_freed & self.ordering.machine.assume(ANY_SCOPE_FREES))]
        return list(stamps.tolist())

    def _too_early(self, op: Op, grid: Grid, block: int, threads: Array) -> Fault | None:
        """A thread knows that another block has started if it follows any event of that block."""
        outsiders = threads[(threads - grid.first) // grid.shape.stride != block]
        if not len(outsiders):
            return None
        residents = grid.first + block * grid.shape.stride + np.arange(grid.shape.threads)
        views, first = np.unique(self.ordering.executed[outsiders], return_index=True)
        unaware = ~self.ordering.clocks.knows(views[:, None], stamp(residents, 1)).any(axis=1)
        if unaware.any():
            action = f"uses the shared memory of {grid.shape.block_name(block)}, which may not have started"
            help = "pass a cluster barrier before the first access to another block's shared memory"
            lanes = outsiders[first[unaware]] - grid.first
            return grid.fault("early-access", action, op, lanes, help)
        return None
