"""Which values of a kernel can be used. States that differ only in the others are one state."""

import functools

from tests.verify.random.kernel import BRANCHES, COLLECTIVES, OF_WARPS


class Liveness:
    """`live` has the registers that matter before each line, and `used` the lines whose result does.

    `guesses` are the loads that only give a `cas` loop its first try.
    """

    def __init__(self, code):
        self._code = code
        self.labels = {op.target: pc for pc, op in enumerate(code) if op.opcode == "label"}
        self.labels |= {"End": len(code), "Trap": len(code) + 1}
        live, before, self.used = [set() for _ in range(len(code) + 2)], None, set()
        while live != before:
            before = live.copy()
            for pc, op in reversed(list(enumerate(code))):
                after = set().union(*(live[at] for at in self._successors(pc)))
                if op.result in after:
                    self.used.add(pc)
                matters = op.addresses or not op.result or op.result in after or op.opcode in COLLECTIVES
                live[pc] = after - {op.result} | (op.inputs if matters else set())
        self.live = [sorted(names) for names in live]
        self.guesses = {pc for pc, op in enumerate(code) if op.opcode == "ld" and self._is_guess(pc)}

    @functools.cached_property
    def warp_instructions_before(self):
        """For each line, those from which it can be reached, and to which it cannot return."""
        barriers = [pc for pc, op in enumerate(self._code) if op.opcode in OF_WARPS]
        lines = range(len(self._code))
        ahead = functools.cache(self._ahead)
        return [[at for at in barriers if pc in ahead(at) and at not in ahead(pc)] for pc in lines]

    @property
    def unused_loads(self):
        return sum(op.opcode == "ld" and pc not in self.used for pc, op in enumerate(self._code))

    @property
    def reads_unset_register(self):
        written = {"me", "t", "b", *(op.result for op in self._code)}
        return bool(set(self.live[0]) - {"me", "t", "b"} or any(op.inputs - written for op in self._code))

    def _successors(self, pc):
        op = self._code[pc]
        jump = [self.labels[op.target]] if op.target and op.opcode != "label" else []
        return jump if op.opcode == "goto" else [pc + 1, *jump]

    def _ahead(self, pc):
        found, work = set(), [pc]
        while work:
            if (pc := work.pop()) not in found and pc < len(self._code):
                found.add(pc)
                work += self._successors(pc)
        return found

    def _is_guess(self, load):
        """The value goes straight to a `cas`, and one branch later it is gone, on the way back or out.

        Before that, one branch may take the same way out, as when a maximum is high enough already.
        """
        (cas, holders), quits = self._follow(load + 1, {self._code[load].result}), []
        if cas < len(self._code) and self._code[cas].opcode in BRANCHES:
            quits = [self._follow(self.labels[self._code[cas].target], holders)]
            cas, holders = self._follow(cas + 1, holders)
        if cas >= len(self._code) or self._code[cas].modifiers[-1:] != ("cas",):
            return False
        op = self._code[cas]
        branch, left = self._follow(cas + 1, holders - {op.result})
        if (
            op.operands[0] not in holders
            or branch >= len(self._code)
            or self._code[branch].opcode not in BRANCHES
        ):
            return False
        ways = [self._follow(pc, left) for pc in self._successors(branch)]
        is_loop = any(load < pc <= cas for pc, _ in ways) and {pc for pc, _ in quits} <= dict(ways).keys()
        return is_loop and all(kept.isdisjoint(self.live[pc]) for pc, kept in (*ways, *quits))

    def _follow(self, pc, holders):
        """The end of the arithmetic from here, and the registers that then hold something of the value."""
        while pc < len(self._code) and not (op := self._code[pc]).addresses:
            if not (op.result or op.opcode == "label") or op.opcode in COLLECTIVES:
                break
            holders = holders | {op.result} if holders & op.inputs else holders - {op.result}
            pc += 1
        return pc, holders
