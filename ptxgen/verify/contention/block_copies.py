"""Repeats what a class of blocks, or of clusters, does to shared memory for each of its teams.

Most of that would be checked again and again with one result. Take a team that has its blocks to itself, and
the cells that it uses only after a barrier which follows all the real run's accesses to them. Each real
access is then ordered before each of the team's, and the checks depend only on which accesses those are. So
of the teams with the same real accesses, one stands for all, unless those have stored undefined bits.
"""

import numpy as np

from ptxgen.arrays import distinct, expand
from ptxgen.backend import Array
from ptxgen.verify.contention.footprints import Footprint, without_repeats
from ptxgen.verify.contention.log import joined, overlaps
from ptxgen.verify.contention.teams import Teams
from ptxgen.verify.spin.replay import mix

_FIRST_TEAM = 1 << 24  # above the numbers of all classes


def for_each_block(footprints: list[Footprint], undefined: Array) -> list[Array]:
    """The accesses of each footprint. `undefined` are the locations that have held undefined bits."""
    blocks = [footprint.teams.spanned().ravel() for footprint in footprints]
    return [_copies(f, np.bincount(np.concatenate(blocks)) == 1, undefined) for f in footprints]


def _copies(footprint: Footprint, has_one_team: Array, undefined: Array) -> Array:
    spaces, teams, accesses = footprint.grid.spaces, footprint.teams, footprint.accesses
    is_copied = (spaces.owners(accesses["location"]) >= 0) & (accesses["block"] < 0)
    if not is_copied.any():
        return accesses
    copied = without_repeats(accesses.compress(is_copied), "party", "synced", "is_written")
    classes, starts = copied["party"].astype(np.int64) // teams.width, spaces.starts[teams.blocks]
    copied["location"] -= starts[teams.firsts[classes]]
    cells = classes << 32 | copied["location"]
    is_early = np.isin(cells, cells[~copied["synced"]])
    table = teams.table.ravel()
    together = teams.visits.ordering.clocks.gather_teams(
        np.arange(len(table)) // teams.width, teams.visits.rows["view"][table] * (table >= 0)
    )
    is_alone = np.asarray(has_one_team[teams.spanned()].all(axis=1))
    is_repeat = _repeats(teams, np.unique(cells[~is_early]), together, is_alone)
    is_repeat &= ~np.isin(teams.spanned(), spaces.owners(undefined)).any(axis=1)
    whole, early = (np.bincount(part, minlength=len(teams.sizes)) for part in (classes, classes[is_early]))
    owners, offsets = expand(np.where(is_repeat, early[teams.classes], whole[teams.classes]))
    order = np.lexsort((~is_early, classes))
    copies = copied.take(order[(whole.cumsum() - whole)[teams.classes[owners]] + offsets])
    lanes = teams.parties_of(teams.table[owners, copies["party"] % teams.width])
    copies["location"] += starts[owners]
    copies["view"] = np.where(copies["synced"], together[owners], lanes["view"])
    copies["team"] = _FIRST_TEAM + footprint.exploration.first_team + owners
    for name in ("end", "thread", "block"):
        copies[name] = lanes[name]
    copies["has_many"] = copies["batch"] = copies["won"] = 0
    return joined(accesses.compress(~is_copied), copies)


def _repeats(teams: Teams, late_cells: Array, together: Array, is_alone: Array) -> Array:
    """For which teams another of their class stands. A cell has its class in the upper half."""
    trace, spaces = teams.visits.trace, teams.visits.grid.spaces
    team_of = np.full(len(spaces.starts) + 1, -1)  # the last entry is for global memory
    team_of[teams.spanned()[is_alone]] = np.flatnonzero(is_alone)[:, None]
    digests, is_ordered = np.zeros(len(is_alone), np.uint64), is_alone.copy()
    for op, _, batch, *_ in (entry for entry in trace.log.entries if not trace.varying[entry.op.pc]):
        owners = team_of[spaces.owners(batch.locations)]
        cells = teams.classes[owners] << 32 | batch.locations - spaces.starts[teams.blocks[owners]]
        if len(at := np.flatnonzero((owners >= 0) & overlaps(late_cells, cells, batch.length))):
            owners, facts = owners[at], hash((op.pc, batch.length, batch.kind.writes, batch.kind.async_proxy))
            is_ordered[owners[~trace.ordering.clocks.knows(together[owners], batch.stamps[at])]] = False
            np.add.at(digests, owners, mix(mix(np.array([facts]).view(np.uint64), cells[at]), cells[at]))
    is_repeat = is_ordered.copy()
    is_repeat[distinct(teams.classes, is_ordered, digests)[0]] = is_repeat[teams.firsts] = False
    return is_repeat
