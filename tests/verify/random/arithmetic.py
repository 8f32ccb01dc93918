"""What the oracle computes in registers."""

import functools
import operator
import struct

from tests.verify.random.memory import WORD

OPERATORS = {
    "mov": lambda a: a,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "rem": operator.mod,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "max": max,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: new,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "beq": operator.eq,
    "bne": operator.ne,
    "blt": operator.lt,
    "bge": operator.ge,
    "bneu": lambda a, b: operator.ne(*struct.unpack("2f", struct.pack("2I", a, b))),
    "goto": lambda: True,
}


def values(operands, registers):
    """Without the reads that they come from. `None` stays."""
    return [registers[value] & WORD if type(value) is str else value and value & WORD for value in operands]


def union(sets):
    return functools.reduce(operator.or_, sets, 0)
