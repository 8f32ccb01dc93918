"""Litmus tests, decided by the PTX memory model. Needs neither CUDA nor NumPy."""

from ptxgen.litmus.decision import Decision, decide, racing_instructions
from ptxgen.litmus.dot import to_dot
from ptxgen.litmus.parser import parse_litmus, read_litmus
from ptxgen.litmus.program import Litmus
from ptxgen.litmus.search import UndecidedError

__all__ = [
    "Decision",
    "Litmus",
    "UndecidedError",
    "decide",
    "parse_litmus",
    "racing_instructions",
    "read_litmus",
    "to_dot",
]
