"""What the order of this run's writes to a word does not tell a poll, and what it does."""

from typing import TypeGuard

import numpy as np

from ptxgen.arrays import groups
from ptxgen.backend import Array
from ptxgen.sim.api import Atomic, Op
from ptxgen.verify.order.vector_clocks import TIME
from ptxgen.verify.order.write_history import History


def without_previous(history: History, threads: Array, newest: Array) -> tuple[Array, Array]:
    """Which threads can find the newest atomic without the one before it, and the values that they then find.

    A thread whose own arrival came last has no older write to read, and yet its poll can fail.
    """
    rows = history.rows
    previous = rows["previous"][newest]
    at = np.flatnonzero(rows["atomic"][newest] & rows["atomic"][previous] & ~rows["ordered"][newest])
    at = at[~history.is_known(threads[at], previous[at])] if len(at) else at
    values, is_listed = rows["value"][rows["previous"][previous[at]]], np.zeros(len(at), bool)
    for time, part in groups(rows["stamp"][newest[at]] & TIME):
        op = history.ordering.op_of(time)
        if isinstance(op, Atomic) and op.operator != "cas" and op.size == op.word:
            words = values[part, 0], rows["operand"][newest[at[part]]]
            values[part, 0], is_listed[part] = op.combine(*(w.astype(f"u{op.word}") for w in words)), True
    return at[is_listed], values[is_listed]


def is_swap(op: Op) -> TypeGuard[Atomic]:
    return isinstance(op, Atomic) and op.operator in ("cas", "exch", "or")


def is_awaited(history: History, threads: Array, newest: Array) -> Array:
    """Whether each thread can still read older writes, but none with the value of the newest.

    An atomic that is retried until it finds that value has then waited for that very write, as the `cas` that
    takes a signal does. A lock that others have taken in the meantime has been free before.
    """
    rows, awaited = history.rows, ~history.is_known(threads, newest)
    at, older = np.flatnonzero(awaited), rows["previous"][newest[awaited]]
    while len(at):
        history.check_kept(older)
        awaited[at] = (rows["value"][older] != rows["value"][newest[at]]).any(axis=1)
        goes_on = awaited[at] & ~history.is_known(threads[at], older)
        at, older = at[goes_on], rows["previous"][older[goes_on]]
    return awaited
