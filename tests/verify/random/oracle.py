"""Decides a kernel by visiting every state of every schedule. Nothing here comes from ptxgen."""

from collections import defaultdict
from typing import NamedTuple

from tests.verify.random.machine import Machine
from tests.verify.random.memory import WORD, Fault, TooLarge


class Finding(NamedTuple):
    """`excused` names races that an assumption may cover. `endings` are the final contents of memory.

    `doubts` names what did no harm in any schedule, but has no guarantee in the manual.
    """

    fault: str | None
    excused: frozenset = frozenset()
    endings: frozenset = frozenset()
    doubts: frozenset = frozenset()


def decide(kernel):
    """The finding, or `None` if the kernel is too large."""
    try:
        return enumerate_schedules(kernel)
    except TooLarge:
        return None


def enumerate_schedules(kernel, max_states=4000):
    """Stops at the first fault. Raises `TooLarge` past `max_states`."""
    machine, numbers, work = Machine(kernel), {}, []
    ends, endings, sources = [], set(), defaultdict(list)

    def reached():
        state = machine.save()
        count = len(numbers)
        if (number := numbers.setdefault(state, count)) == count:
            work.append((number, state))
            if not (any(machine.threads) or any(machine.copies.moves())):
                ends.append(number)
                endings.add(tuple(writes[-1].value & WORD for writes in machine.memory.cells))
        if count >= max_states:
            raise TooLarge
        return number

    try:
        machine.start()
        reached()
        while work:
            number, state = work.pop()
            machine.restore(state)
            for move, arguments, is_stale in machine.moves():
                machine.restore(state)
                move(*arguments)
                following = reached()
                if not is_stale:
                    sources[following].append(number)
    except Fault as fault:
        return Finding(str(fault))
    # A read sees the latest write sooner or later, so from every state an end must be in reach with no other.
    can_end = set()
    while ends:
        if (number := ends.pop()) not in can_end:
            can_end.add(number)
            ends += sources[number]
    fault = "hang" if len(can_end) < len(numbers) else None
    doubts = machine.doubts | ({"results vary"} if len(endings) > 1 else set())
    return Finding(fault, frozenset(machine.memory.excused), frozenset(endings), frozenset(doubts))
