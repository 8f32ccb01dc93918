"""The schedule as straight-line code. Blocks that differ only in their operands share it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from ptxgen.families.collective.plan import Plan
from ptxgen.families.collective.program import Flag, Operation, Program
from ptxgen.families.collective.records import padded, wait_words
from ptxgen.msccl.model import Chunk

_BUFFERS = {"i": "input", "o": "output", "s": "scratch"}
_MEMBERS_NAMED = 8
_COLUMNS = 92


@dataclass(frozen=True)
class Role:
    """Each of `calls` is the C++ statement for one step."""

    members: str
    chunks_out: int
    chunks_in: int
    calls: list[str]


def specialize(plan: Plan) -> tuple[list[Role], list[list[int]]]:
    """The roles, and the table row of each rank and block."""
    groups: dict[Hashable, list[Program]] = defaultdict(list)
    for program in plan.programs:
        groups[tuple(map(_shape, program.operations))].append(program)
    roles = []
    rows: dict[tuple[int, int], list[int]] = {}
    for number, members in enumerate(groups.values()):
        table = _Table([[number, *program.to, *program.source] for program in members])
        steps = zip(*(program.operations for program in members), strict=True)
        calls = [table.call(position, alike) for position, alike in enumerate(steps)]
        traffic = members[0].chunks(Flag.SENDS), members[0].chunks(Flag.RECEIVES)
        roles.append(Role(_name(members), *traffic, calls))
        rows.update(zip(((program.rank, program.block) for program in members), table.rows, strict=True))
    return roles, padded([rows[place] for place in sorted(rows)])


def _shape(operation: Operation) -> Hashable:
    buffers = [chunk and chunk.buffer for chunk in (operation.destination, *operation.sources)]
    return operation.flags, operation.count, len(operation.waits), *buffers


def _name(members: list[Program]) -> str:
    names = ", ".join(f"{program.rank}.{program.block}" for program in members[:_MEMBERS_NAMED])
    others = f" and {len(members) - _MEMBERS_NAMED} more" if len(members) > _MEMBERS_NAMED else ""
    return f"Rank and block {names}{others}."


def _statement(opening: str, arguments: list[str]) -> str:
    """A call, with its lines broken only between arguments."""
    lines = [opening + arguments[0]]
    for argument in arguments[1:]:
        if len(lines[-1]) + len(argument) <= _COLUMNS:
            lines[-1] += f", {argument}"
        else:
            lines[-1] += ","
            lines.append(" " * len(opening) + argument)
    return "\n".join(lines) + ");"


class _Table:
    """The rows of one role's blocks. An operand that they all share stays out of it, as a literal."""

    def __init__(self, rows: list[list[int]]) -> None:
        self.rows = rows

    def call(self, position: int, alike: Sequence[Operation]) -> str:
        model = alike[0]
        flags = " | ".join(str(flag.name).lower() for flag in model.flags) or "0"
        waits = f"{{row + {self._append([wait_words(op) for op in alike])}, {len(model.waits)}}}"
        sources = [self._chunk(chunks) for chunks in zip(*(op.sources for op in alike), strict=True)]
        if sources:
            sources[0] = "all({" + sources[0]
            sources[-1] += "})"
        destinations = [op.destination for op in alike if op.destination]
        arguments = ["block", str(position), flags, str(model.count), waits if model.waits else "{}"]
        arguments += [*(sources or ["{}"]), self._chunk(destinations) if destinations else "{}"]
        return _statement("step<F>(", arguments)

    def _chunk(self, alike: Sequence[Chunk]) -> str:
        offsets = tuple(chunk.offset for chunk in alike)
        offset = str(offsets[0]) if len(set(offsets)) == 1 else f"row[{self._column(offsets)}]"
        return f"at({_BUFFERS[alike[0].buffer]}, {offset})"

    def _column(self, values: tuple[int, ...]) -> int:
        columns = list(zip(*self.rows, strict=True))
        return columns.index(values) if values in columns else self._append([[value] for value in values])

    def _append(self, words: list[list[int]]) -> int:
        start = len(self.rows[0])
        for row, more in zip(self.rows, words, strict=True):
            row += more
        return start
