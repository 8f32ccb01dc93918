"""The oracle's barriers, shuffles and votes.

Each waits for the threads of the warp that have not returned, or for those of the block. So a thread that
comes to one just stands there, and one move takes them all through it.
"""

from typing import NamedTuple

from tests.verify.random.arithmetic import union
from tests.verify.random.kernel import COLLECTIVES, OF_WARPS
from tests.verify.random.memory import UNWRITTEN, WORD, Fault

VOTES = {
    "any": any,
    "or": any,
    "all": all,
    "and": all,
    "ballot": lambda votes: sum(vote << lane for lane, vote in enumerate(votes)),
}


class State(NamedTuple):
    """`warps` has (block, barrier, the warp, what it knew, whether it waits) for open barriers with a count.

    `arrived` has (thread, release) for the open phase of the cluster barrier, and `passed` (thread, what it
    will learn) for those that have yet to wait for the last phase. `beyond` has (thread, place) for each
    instruction of a warp that a thread has left behind, with an effect since.
    """

    warps: tuple = ()
    arrived: frozenset = frozenset()
    passed: frozenset = frozenset()
    beyond: frozenset = frozenset()


class Collectives:
    def __init__(self, machine):
        self._machine, self._memory, self.state = machine, machine.memory, State()
        self._kinds = [_kind(op) if op.opcode in COLLECTIVES else None for op in machine.code]

    def moves(self):
        machine = self._machine
        for thread, state in enumerate(machine.threads):
            if state and (kind := self._kinds[state[0]]) and machine.started >> thread & 1:
                team = machine.alive(machine.groups[thread][kind[0]])
                is_complete = team[0] == thread and all(
                    self._kinds[machine.threads[t][0]] == kind for t in team
                )
                if is_complete and not self._is_held(team, machine.code[state[0]]):
                    yield self._meet, (team,)

    def note_effect(self, thread, pc):
        if places := self._machine.flow.warp_instructions_before[pc]:
            self.state = self.state._replace(beyond=self.state.beyond | {(thread, place) for place in places})

    def settle(self, thread):
        """The cluster barrier is complete once each thread has arrived or returned."""
        if not self.state.arrived:
            return
        cluster = self._machine.groups[thread]["cluster"]
        here = {pair for pair in self.state.arrived if cluster >> pair[0] & 1}
        if here and dict(here).keys() >= set(alive := self._machine.alive(cluster)):
            if len(here) < cluster.bit_count():
                self._machine.doubts.add("a return stands for an arrival")
            release = union(release for _, release in here)
            passed = {(waiter, self._memory.acquire(waiter, cluster, release)) for waiter in alive}
            self.state = self.state._replace(
                arrived=self.state.arrived - here, passed=self.state.passed | passed
            )

    def _is_held(self, team, op):
        if op.modifiers == ("wait",):
            return team[0] not in dict(self.state.passed)
        return any(team[0] in warp and waits for _, _, warp, _, waits in self.state.warps)

    def _meet(self, team):
        machine = self._machine
        places = [machine.threads[thread][0] for thread in team]
        op, results = machine.code[places[0]], {}
        if op.opcode in OF_WARPS:
            self._check_none_went_round(team, places)
        for thread, pc in zip(team, places, strict=True):
            self.note_effect(thread, pc)
        if op.opcode == "cluster":
            self._cluster_barrier(team, places)
        elif op.opcode == "barrier" and len(op.operands) > 1:
            team = self._counted_barrier(team, op)
        elif op.opcode not in ("shfl", "vote"):  # those two order no memory
            self._share(team, union(map(self._memory.publish, team)))
        if op.result:
            results = self._exchange(team, op)
        for thread in team:
            pc, registers = machine.threads[thread]
            result = [(machine.code[pc].result, results[thread])] if results else []
            machine.threads[thread] = pc + 1, (*registers, *result)
        for thread in team:
            machine.resume(thread)

    def _share(self, team, known):
        for thread in team:
            self._memory.learn(thread, known)

    def _exchange(self, team, op):
        machine, operands = self._machine, {}
        for thread in team:
            pc, registers = machine.threads[thread]
            operands[thread] = [dict(registers).get(value, value) for value in machine.code[pc].operands]
        (mode,), lanes = op.modifiers, machine.layout.lanes
        first = team[0] // lanes * lanes
        if op.opcode != "shfl":
            voters = range(first, first + lanes) if mode == "ballot" else team
            votes = [operands.get(thread, [0])[0] for thread in voters]
            return dict.fromkeys(team, VOTES[mode](vote & WORD != 0 for vote in votes) | union(votes) & ~WORD)
        results = {}
        for thread, (_, selector) in operands.items():
            lane = (selector ^ (thread - first if mode == "bfly" else 0)) % 32
            value = operands.get(first + lane, [UNWRITTEN])[0] if lane < lanes else UNWRITTEN
            results[thread] = value | selector & ~WORD
        return results

    def _counted_barrier(self, team, op):
        """Gives the threads that go on."""
        block, waits = team[0] // self._machine.layout.per_block, op.modifiers == ("sync",)
        arrival = block, op.operands, tuple(team), union(map(self._memory.publish, team)), waits
        warps, going = sorted((*self.state.warps, arrival)), [] if waits else list(team)
        here = [warp for warp in warps if (warp[0], warp[1][0]) == (block, op.operands[0])]
        if any(operands != op.operands for _, operands, *_ in here):
            raise Fault("barrier with two counts")
        if len(here) == op.operands[1] // 32:
            waiters = [thread for _, _, warp, _, waits in here if waits for thread in warp]
            self._share(waiters, union(known for _, _, _, known, _ in here))
            warps, going = [warp for warp in warps if warp not in here], going + waiters
        self.state = self.state._replace(warps=tuple(warps))
        return going

    def _cluster_barrier(self, team, places):
        memory, (_, arrived, passed, _) = self._memory, self.state
        for thread, pc in zip(team, places, strict=True):
            modifiers = self._machine.code[pc].modifiers
            if modifiers == ("wait",):
                memory.learn(thread, known := dict(passed)[thread])
                passed -= {(thread, known)}
            elif thread in dict(arrived | passed):
                raise Fault("second arrival at the cluster barrier")
            elif "relaxed" in modifiers:
                arrived |= {(thread, memory.views[thread].fenced)}
            else:
                arrived |= {(thread, memory.release(thread, self._machine.groups[thread]["cluster"]))}
        self.state = self.state._replace(arrived=arrived, passed=passed)
        self.settle(team[0])

    def _check_none_went_round(self, team, places):
        """CUDA lets a lane that a mask names return early, but not skip the instruction and carry on."""
        warp = self._machine.groups[team[0]]["warp"]
        if any(
            warp >> thread & 1 and thread not in team and pc in places for thread, pc in self.state.beyond
        ):
            raise Fault("divergent warp")


def _kind(op):
    """Who must come, and what the instructions that they stand at must have in common."""
    is_whole_block = op.opcode == "tally" or (op.opcode == "barrier" and len(op.operands) == 1)
    modifiers = op.modifiers[:1] if op.opcode == "cluster" else op.modifiers
    return "cta" if is_whole_block else "warp", op.opcode, modifiers, () if op.result else op.operands
