"""Tells whether a few splits of a warp by `activemask` stand for all.

They do if the mask only serves to *aggregate*: a group elects a leader, which adds the group's size to a
counter, and each lane takes the result plus its rank. Any split then hands out the tickets as some order of
single lanes would. What only leaders do is done by most lanes when each is alone, and by fewest when all are
together, and those two are tried. They do not mix leaders with other lanes in every way, so those may do
nothing of their own. Whatever else is computed from the mask is a schedule dependence.
"""

import functools
from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from ptxgen.analysis import graph
from ptxgen.backend import Array
from ptxgen.bitsets import bits
from ptxgen.sim.api import (
    ActiveMask,
    Atomic,
    Branch,
    Collective,
    Compute,
    Exchange,
    Flow,
    Grid,
    Op,
    Placement,
    Store,
    flow_of,
)
from ptxgen.sizes import WARP
from ptxgen.verify.report.findings import ScheduleDependence
from ptxgen.verify.values.tracker import arms_of, before

_SPLIT = "which lanes `activemask` finds together is the hardware's choice"
_ELECTS_OTHERS = "a lane that is alone is not its own leader"


class Role(Enum):
    MASK = auto()  # a group: the active lanes, or those of them that vote or match alike
    PEERS = auto()  # some of a group, such as the lanes below this one
    SIZE = auto()
    RANK = auto()
    LEADER = auto()
    ELECTED = auto()  # one value for leaders, and another for the rest
    BASE = auto()  # what a counter held before a group's size was added
    SLOT = auto()  # that plus the rank, which is like a single lane's ticket


_SCALING = ("add", "sub", "mul", "mad", "shl")
# By the roles of an instruction's operands, and then by its opcode, the role of its result.
_RULES: dict[frozenset[Role], dict[str, Role]] = {
    frozenset({Role.MASK}): {"popc": Role.SIZE, "and": Role.PEERS, "setp": Role.ELECTED}
    | dict.fromkeys(("brev", "bfind", "clz"), Role.LEADER),
    frozenset({Role.PEERS}): {"popc": Role.RANK, "setp": Role.ELECTED},
    frozenset({Role.SIZE}): dict.fromkeys(("mul", "shl", "neg"), Role.SIZE),
    frozenset({Role.RANK}): dict.fromkeys(_SCALING, Role.RANK) | {"setp": Role.ELECTED},
    frozenset({Role.LEADER}): dict.fromkeys(("bfind", "clz", "add", "sub", "xor"), Role.LEADER)
    | {"setp": Role.ELECTED},
    frozenset({Role.ELECTED}): dict.fromkeys(("and", "or", "not", "xor", "selp", "setp"), Role.ELECTED),
    frozenset({Role.BASE}): dict.fromkeys(_SCALING, Role.BASE),
    frozenset({Role.BASE, Role.RANK}): dict.fromkeys(("add", "mad"), Role.SLOT),
    frozenset({Role.BASE, Role.SIZE}): {"setp": Role.SLOT},  # the last group to count down, as in libcu++
}


class Aggregation:
    """`roles` has the slots that take part in it. `elections` compare a leader or a rank with something."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.roles, size = flow, dict[int, Role](), -1
        seeds = {(op.pc + 1, flow.writes[op.pc]) for op in flow.code if isinstance(op, ActiveMask)}
        while size != (size := len(self.roles) + len(seeds)):
            self._chosen = flow.taint(seeds)  # a register may hold something else before it gets its role
            for op in flow.code:
                if (role := self._result(op)) not in (None, Role.SLOT):
                    self.roles.setdefault(op.writes[0], role)
                for slot in self._flags(op):
                    self.roles.setdefault(slot, Role.ELECTED)
                    seeds.add((flow.reconvergence[op.pc], 1 << slot))
        tests = (op for op in flow.code if op.text.startswith("setp") and self._result(op) is Role.ELECTED)
        self.elections = {op for op in tests if self._given(op).isdisjoint((Role.MASK, Role.ELECTED))}
        self.one_sided: dict[Branch, int] = {}  # with the target on whose way nothing is done
        for op in flow.code:
            if isinstance(op, Branch) and self._given(op) == {Role.ELECTED} and op.pc not in flow.arms(op.pc):
                is_within = flow.reconvergence[op.pc].__ne__
                ways = {to: graph.reachable(flow.successors, [to], is_within) for to in op.targets}
                idle = [to for to, way in ways.items() if all(flow.code[pc].thread_local for pc in way)]
                if idle and not arms_of(flow, op.pc).only_computes:
                    self.one_sided[op] = idle[0]

    def dependences(self) -> Iterator[ScheduleDependence]:
        flow, held = self.flow, bits(self.roles)
        for op in (op for op in flow.code if self._given(op)):
            result = self._result(op)
            if result and (result is Role.SLOT or result is self.roles[op.writes[0]]):
                continue
            if isinstance(op, Branch):
                yield from self._branch(op)
            elif bits(slot for slot in op.controls if self.roles.get(slot) is not Role.MASK) & held or (
                bits(op.controls) & held and not isinstance(op, Collective)
            ):
                yield _decides(op)
            elif op.writes or not self._adds_size(op):
                yield self._varies(op, op.pc + 1, flow.writes[op.pc])

    def _branch(self, op: Branch) -> Iterator[ScheduleDependence]:
        """Leaders may do more than the other lanes, but not something else."""
        flow, end = self.flow, self.flow.reconvergence[op.pc]
        if not (arms_of(flow, op.pc).only_computes or op in self.one_sided):
            yield _decides(op)
        arms = [flow.code[pc] for pc in flow.arms(op.pc)]
        yield self._varies(op, end, bits(slot for arm in arms for slot in arm.writes) & ~bits(self.roles))
        for write in (arm for arm in arms if isinstance(arm, Store | Atomic) and not self._adds_size(arm)):
            yield self._varies(write, write.pc + 1, flow.writes[write.pc])

    def _flags(self, op: Op) -> tuple[int, ...]:
        """What `elect.sync` sets in the leader, and a constant that only a leader moves to a register."""
        if isinstance(op, Exchange) and self._result(op) is Role.LEADER:
            return op.writes[1:]
        if isinstance(op, Branch) and self._given(op) == {Role.ELECTED} and len(self.flow.arms(op.pc)) == 1:
            arm = self.flow.code[min(self.flow.arms(op.pc))]
            if type(arm) is Compute and all(self.flow.slots[slot].kind == "constant" for slot in arm.reads):
                return arm.writes
        return ()

    def _varies(self, op: Op, pc: int, slots: int) -> ScheduleDependence:
        return ScheduleDependence(op, _SPLIT, self.flow, {pc: slots}, in_memory=not op.thread_local)

    def _given(self, op: Op) -> frozenset[Role]:
        chosen = self._chosen.get(op.pc, 0)
        return frozenset(self.roles[slot] for slot in op.reads if slot in self.roles and chosen >> slot & 1)

    def _adds_size(self, op: Op) -> bool:
        is_sum = isinstance(op, Atomic) and op.operator == "add" and self.roles.keys().isdisjoint(op.controls)
        return is_sum and self._given(op) == {Role.SIZE}

    def _result(self, op: Op) -> Role | None:
        given, name = self._given(op), op.text.split(".")[0]
        if isinstance(op, ActiveMask):
            return Role.MASK
        if not (given and op.writes):
            return None
        if isinstance(op, Exchange):
            roles = [self.roles.get(slot) for slot in op.sources]
            if op.shuffle == "idx" and roles == [Role.BASE, Role.LEADER, None, Role.MASK]:
                return Role.BASE
            if name == "elect" and roles == [Role.MASK]:
                return Role.LEADER
            is_group = ".ballot" in op.text or op.text.startswith("match.any")
            return Role.MASK if is_group and roles == [None, Role.MASK] else None
        if not isinstance(op, Compute):
            return Role.BASE if self._adds_size(op) else None
        if len(op.writes) > 1 or sum(slot in self.roles for slot in op.reads) > len(given):
            return None
        if len(op.reads) == 1 and name in ("mov", "cvt", "cvta"):
            return next(iter(given))
        if name == "setp":
            is_zero = any(
                (s.kind, s.key) == ("constant", 0) for s in map(self.flow.slots.__getitem__, op.reads)
            )
            if not op.text.startswith(("setp.eq", "setp.ne")) or (Role.MASK in given and not is_zero):
                return None
        return _RULES.get(given, {}).get(name)


class Splits:
    """Watches one run for what the argument needs, with the help of the earlier ones."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self._aggregation = grid, _aggregation(flow_of(grid.program))
        self._is_alone = grid.machine.placement == Placement(active_groups=WARP)
        self._taken = set[str]()
        for op in self._aggregation.elections if self._is_alone else ():
            before(grid, op.pc, functools.partial(self._elect, op))
        for branch, idle in self._aggregation.one_sided.items():
            before(grid, branch.pc, functools.partial(self._branch, branch, idle))

    def dependences(self) -> Iterator[ScheduleDependence]:
        """After the run."""
        choosers, aggregation = self.grid.machine.choosers, self._aggregation
        if "activemask" in choosers:
            yield from aggregation.dependences()
            yield from map(_decides, aggregation.elections if _ELECTS_OTHERS in choosers else ())
        for branch in aggregation.one_sided if self._is_alone and self._taken else ():
            if self._name(branch) in choosers - self._taken:  # so it is for lanes that are not leaders
                yield _decides(branch)

    def _elect(self, op: Op, lanes: Array) -> None:
        """A comparison is an election only if each lane wins it when it is alone."""
        if np.not_equal(*(self.grid.registers[slot][lanes] for slot in op.reads[:2])).any():
            self.grid.machine.choosers.add(_ELECTS_OTHERS)

    def _branch(self, branch: Branch, idle: int, lanes: Array) -> None:
        if any(target != idle for target, _ in branch.split(self.grid.registers, lanes)):
            (self._taken if self._is_alone else self.grid.machine.choosers).add(self._name(branch))

    def _name(self, branch: Branch) -> str:
        return f"the arm of {self.grid.program.name} at {branch.pc}"


_aggregation = functools.lru_cache(maxsize=16)(Aggregation)


def _decides(op: Op) -> ScheduleDependence:
    return ScheduleDependence(op, f"{_SPLIT}, and decides what `{op.text}` does")
