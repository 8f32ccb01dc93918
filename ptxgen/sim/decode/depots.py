"""Parts a function's local variables, so that running from one into the next is noticed.

The compiler packs them into one array, its *depot*, whose address `%SPL` and `%SP` hold. It takes the address
of a variable only as `add.u64 %rd, %SP, start`, and adds any index to that. So these say where each starts.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from ptxgen.ptx.syntax import (
    Address,
    Block,
    Declaration,
    Expression,
    Instruction,
    Integer,
    Name,
    Operand,
    Statement,
)
from ptxgen.sim.operands.names import Layout, Names


def with_variables_apart(body: Block, layout: Layout, names: Names) -> Block:
    """Places each variable of the depot by itself, and gives the body with offsets that lead there."""
    depot = next((s for s in body.statements if _is_depot(s)), None)
    if not isinstance(depot, Declaration):
        return body
    (whole,), align = depot.variables, depot.align or 1
    size = whole.shape[0] or 0
    starts = sorted({0, *(start for start in _starts(body) if 0 < start < size)})
    parts, direct = [], _direct_offsets(body)
    for start, end in pairwise((*starts, size)):
        # A variable whose address is never taken has no start of its own, and may lie where padding could.
        slack = 0 if any(start < at < end for at in direct) else min(align, end & -end) - 1
        parts.append(layout.local(whole.name, end - start, align, skew=start % align, slack=slack))
    names[whole.name] = parts[0]

    def moved(offset: Integer) -> Integer:
        at = max(bisect_right(starts, offset.value) - 1, 0)
        return replace(offset, value=offset.value - starts[at] + parts[at].address - parts[0].address)

    def in_operand(operand: Operand) -> Operand:
        match operand:
            case Address((Expression("+", (Name("%SP" | "%SPL") as base, Integer() as offset)) as total,)):
                return replace(operand, parts=(replace(total, operands=(base, moved(offset))),))
        return operand

    def rewritten(statement: Statement) -> Statement:
        match statement:
            case Block():
                return in_block(statement)
            case Instruction(_, "add", _, (result, Name("%SP" | "%SPL") as base, Integer() as start)):
                return replace(statement, operands=(result, base, moved(start)))
            case Instruction():
                return replace(statement, operands=tuple(map(in_operand, statement.operands)))
        return statement

    def in_block(block: Block) -> Block:
        return replace(block, statements=tuple(rewritten(s) for s in block.statements if s is not depot))

    return in_block(body)


def _is_depot(statement: Statement) -> bool:
    match statement:
        case Declaration("local", ("b8",), _, (variable,)):
            return variable.name.startswith("__local_depot") and len(variable.shape) == 1
    return False


def _starts(block: Block) -> list[int]:
    starts = []
    for instruction in _instructions(block):
        match instruction:
            case Instruction(_, "add", ("u64",), (_, Name("%SP" | "%SPL"), Integer(start))):
                starts.append(start)
    return starts


def _direct_offsets(block: Block) -> set[int]:
    offsets = set()
    for operand in (operand for instruction in _instructions(block) for operand in instruction.operands):
        match operand:
            case Address((Expression("+", (Name("%SP" | "%SPL"), Integer(offset))),)):
                offsets.add(offset)
    return offsets


def _instructions(block: Block) -> Iterator[Instruction]:
    for statement in block.statements:
        if isinstance(statement, Block):
            yield from _instructions(statement)
        elif isinstance(statement, Instruction):
            yield statement
