"""Bounds a search for a free word, as in a hash table: rivals take no more words than they write."""

from collections import defaultdict

from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import Atomic, Load
from ptxgen.verify.contention.contests import Unproved, carried
from ptxgen.verify.contention.slices import Slice
from ptxgen.verify.contention.teams import Teams


def is_search(teams: Teams, needs: Slice) -> bool:
    """Whether single threads try one word after another."""
    contest = teams.visits.contest
    tries = (op for op in contest.ops if isinstance(op, Atomic) and op.pc in needs.exact - contest.draws)
    return teams.width == 1 and any(carried(contest.flow, op.pc) & bits(op.controls) for op in tries)


class Probes:
    """`most` is the number of writes that one team of each class can make. `sizes` has only the classes for
    which that is known."""

    def __init__(self, sizes: dict[int, int], most: dict[int, int]) -> None:
        self.sizes, self.most = sizes, most
        self._passed: dict[tuple[int, int], int] = {}
        self._rivals: dict[int, set[int]] = defaultdict(set)

    def can_be_taken(self, op: Atomic | Load, world: Array, location: int, writers: set[int]) -> bool:
        team, passed = int(world["team"]), int(world["passed"])
        if self._passed.setdefault((team, location), passed) != passed:
            raise Unproved("this search may come back to a word, and so never end", op)
        rivals = self._rivals[team]
        rivals |= writers
        if not rivals <= self.sizes.keys():
            return True
        unmade = max(self.most[team] - int(world["writes"]), 0) if team in rivals else 0
        return passed < sum(self.sizes[rival] * self.most[rival] for rival in rivals) - unmade
