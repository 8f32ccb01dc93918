"""Explores all of a launch's contests, pass after pass, until their writes offer their reads nothing new."""

from collections import defaultdict

import numpy as np

from ptxgen.verify.contention.contests import Readers, Unproved, signals
from ptxgen.verify.contention.cubes import TooCoarse
from ptxgen.verify.contention.exploration import Exploration
from ptxgen.verify.contention.inner_tickets import InnerTickets
from ptxgen.verify.contention.log import ACCESS
from ptxgen.verify.contention.probes import Probes, is_search
from ptxgen.verify.contention.readable import DataNeeded, Readable
from ptxgen.verify.contention.slices import Slice
from ptxgen.verify.contention.stepping import Stepper
from ptxgen.verify.contention.teams import NotAlike, Sharing, Teams
from ptxgen.verify.contention.tickets import Demand, Tickets
from ptxgen.verify.contention.trace import Trace, Visits

_SPARE_PASSES, _MAX_PASSES = 8, 100


def explore_all(
    trace: Trace, tickets: Tickets, readers: Readers, wanted: list[dict[int, int]], *, has_locks: bool
) -> list[Exploration]:
    """It begins with as little data, and as few classes, as might do. `wanted` has an entry for each
    contest."""
    contests = [visits.contest for visits in trace.visits]
    exact = {pc for contest in contests for pc in contest.draws | contest.relays}
    exact.update(op.pc for contest in contests if signals(contest, readers) for op in contest.ops if op.scope)
    # Only a draw gives the same answers, and the same order, to all the teams of a class.
    sharing = {
        v: Sharing.GRID if v.contest.draws and not (has_locks or v.contest.inner) else Sharing.NONE
        for v in trace.visits
    }
    in_windows = True
    while True:
        slices, size = list[Slice](), None
        while size != (size := len(exact)):
            slices = [
                Slice(contest, slots, readers, exact) for contest, slots in zip(contests, wanted, strict=True)
            ]
            exact.update(*(needs.exact for needs in slices))
        try:
            return _passes(trace, tickets, sharing, slices, in_windows=in_windows)
        except TooCoarse:
            in_windows = False
        except NotAlike as difference:
            sharing[difference.visits] = difference.sharing
        except DataNeeded as missing:
            if (pc := missing.args[0]) in exact:
                raise Unproved("a contender reads what this leaves", trace.grid.program.code[pc]) from None
            exact.add(pc)


def _passes(
    trace: Trace, tickets: Tickets, sharing: dict[Visits, Sharing], slices: list[Slice], *, in_windows: bool
) -> list[Exploration]:
    classes = [
        Teams(v, needs, sharing[v], tickets.first_drawn(v)) for v, needs in zip(sharing, slices, strict=True)
    ]
    firsts = np.cumsum([0, *(len(teams.table) for teams in classes)]).tolist()
    # A draw restarts the count of writes, except in a search.
    sizes = {
        number: size
        for first, teams, needs in zip(firsts, classes, slices, strict=False)
        if is_search(teams, needs) or not teams.visits.contest.draws
        for number, size in enumerate(teams.sizes.tolist(), first)
    }
    readable, most = Readable(trace), defaultdict[int, int](int)
    inner = [
        InnerTickets(teams, needs, tickets) if teams.visits.contest.inner else None
        for teams, needs in zip(classes, slices, strict=True)
    ]
    # A pass follows a value through one more contender. Values that outlast them all will hardly settle.
    for depth in range(min(_SPARE_PASSES + firsts[-1], _MAX_PASSES)):
        demand, probes, made = Demand(), Probes(sizes, most.copy()), [np.zeros(0, ACCESS)]
        explorations = [
            Exploration(
                Stepper(teams, needs, readable, kept), tickets, demand, probes, first, in_windows=in_windows
            )
            for teams, needs, kept, first in zip(classes, slices, inner, firsts, strict=False)
        ]
        for exploration in explorations:
            exploration.run()
            most.update(enumerate(exploration.most_writes.tolist(), exploration.first_team))
        for exploration in explorations:
            others = (other.stepper.reads_shared for other in explorations if other is not exploration)
            made.append(exploration.readable_writes(others_read_shared=any(others)))
        writes_more = any(e.counts_probes for e in explorations) and any(
            most[n] > probes.most[n] for n in most
        )
        has_new = readable.add_rivals(np.concatenate(made)) and depth < _longest_chain(explorations, most)
        if not (has_new or writes_more):
            demand.check()
            return explorations
    raise Unproved("the values that this can read are too many to list", next(iter(readable.asked.values())))


def _longest_chain(explorations: list[Exploration], most: dict[int, int]) -> int:
    """How many of the contests' writes can come before a read. Each pass lists at least one more of them.

    A schedule makes each write once, and a team cannot see those that it has yet to make.
    """
    if any(exploration.contest.draws for exploration in explorations):  # a draw restarts the count of writes
        return _MAX_PASSES
    reads = (read for exploration in explorations for read in exploration.stepper.reads_after)
    return sum(most.values()) - all(made < most[team] for team, made in reads)
