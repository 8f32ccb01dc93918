"""The events of each path through a thread. Values stay symbolic until each read is given a write."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ptxgen.litmus.program import GENERIC, Instruction, Operand, Thread
from ptxgen.ptx.operators import COMPARISONS, quotient
from ptxgen.ptx.orders import ACQUIRING, RELEASING

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: quotient(a, b) if b else 0,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    **COMPARISONS,
}


def calculate(operation: str, a: int, b: int) -> int:
    """Arithmetic wraps at 64 signed bits, and a comparison gives 0 or 1."""
    return (_OPERATIONS[operation](a, b) + 2**63) % 2**64 - 2**63


@dataclass(frozen=True, eq=False)
class Event:
    """An initial write has no thread or instruction. `pair` is the read that belongs to an atomic's write."""

    kind: Literal["read", "write", "fence", "proxy-fence", "barrier"]
    thread: int | None
    instruction: Instruction | None
    location: str = ""
    values: tuple[Value, ...] = ()
    depends_on: frozenset[Event] = frozenset()
    pair: Event | None = None

    @property
    def scope(self) -> str:
        """Empty for an event that is not strong."""
        return self.instruction.scope if self.instruction else ""

    @property
    def order(self) -> str:
        return self.instruction.order if self.instruction else ""

    @property
    def proxy(self) -> str:
        return self.instruction.proxy if self.instruction else GENERIC

    @property
    def releases(self) -> bool:
        return self.kind != "read" and self.order in RELEASING

    @property
    def acquires(self) -> bool:
        return self.kind != "write" and not self.in_reduction and self.order in ACQUIRING

    @property
    def in_reduction(self) -> bool:
        return self.instruction is not None and self.instruction.kind == "red"


@dataclass(frozen=True, eq=False)
class Term:
    operation: str
    left: Value
    right: Value
    reads: frozenset[Event]


Value = int | Event | Term  # an event stands for the value that it reads


def _reads(*values: Value) -> frozenset[Event]:
    found: set[Event] = set()
    for value in values:
        if not isinstance(value, int):
            found |= value.reads if isinstance(value, Term) else {value}
    return frozenset(found)


def _term(operation: str, left: Value, right: Value) -> Value:
    if isinstance(left, int) and isinstance(right, int):
        return calculate(operation, left, right)
    return Term(operation, left, right, _reads(left, right))


@dataclass(frozen=True)
class Trace:
    """One path so far. It is taken if each of `guards` comes out as stated."""

    thread: int
    registers: dict[str, Value]
    position: int = 0
    events: tuple[Event, ...] = ()
    guards: tuple[tuple[Value, bool], ...] = ()
    control: frozenset[Event] = frozenset()
    jumps_back: tuple[int, ...] = ()
    length: int = 0

    def value(self, operand: Operand) -> Value:
        return operand if isinstance(operand, int) else self.registers.get(operand, 0)

    def adding(self, event: Event) -> Trace:
        return replace(self, events=(*self.events, event))

    def setting(self, register: str, value: Value) -> Trace:
        return replace(self, registers=self.registers | {register: value}) if register else self

    def forks(self, test: Value) -> Iterator[tuple[Trace, bool]]:
        for truth in (False, True):
            if not isinstance(test, int):
                yield replace(self, guards=(*self.guards, (test, truth))), truth
            elif test == truth:
                yield self, truth


def traces(thread: Thread, index: int, unroll: int) -> Iterator[Trace | None]:
    """Each path that takes no backward jump more than `unroll` times, and None for each that is cut."""
    pending = [Trace(index, dict(thread.registers))]
    while pending:
        trace = pending.pop()
        at = trace.position
        if at == len(thread.code):
            yield trace
        elif trace.jumps_back and trace.jumps_back.count(trace.jumps_back[-1]) > unroll:
            yield None
        elif thread.code[at].kind == "branch":
            pending.extend(_branch(trace, thread.code[at], thread.jumps[at]))
        else:
            pending.extend(_step(replace(trace, position=at + 1, length=trace.length + 1), thread.code[at]))


def _branch(trace: Trace, step: Instruction, label: int) -> Iterator[Trace]:
    test = _term(step.operation, *map(trace.value, step.operands)) if step.operation else 1
    at = trace.position
    for fork, taken in trace.forks(test):
        yield replace(
            fork,
            position=label if taken else at + 1,
            control=trace.control | _reads(test),
            jumps_back=(*trace.jumps_back, at) if taken and label < at else trace.jumps_back,
        )


def _step(trace: Trace, step: Instruction) -> Iterator[Trace]:
    values = tuple(map(trace.value, step.operands))
    match step.kind:
        case "label":
            yield trace
        case "compute":
            result = values[0] if step.operation == "move" else _term(step.operation, *values)
            yield trace.setting(step.result, result)
        case "store":
            yield trace.adding(_write(trace, step, values[0]))
        case "fence" | "proxy-fence" | "barrier":
            yield trace.adding(Event(step.kind, trace.thread, step, values=values))
        case _:
            read = Event("read", trace.thread, step, step.location, depends_on=trace.control)
            trace = trace.adding(read).setting(step.result, read)
            yield from (trace,) if step.kind == "load" else _update(trace, step, read, values)


def _update(trace: Trace, step: Instruction, read: Event, values: tuple[Value, ...]) -> Iterator[Trace]:
    if step.operation == "cas":
        test = _term("==", read, values[0])
        for fork, equal in trace.forks(test):
            yield fork.adding(_write(fork, step, values[1], read, test)) if equal else fork
    else:
        value = values[0] if step.operation == "exch" else _term(step.operation, read, values[0])
        yield trace.adding(_write(trace, step, value, read))


def _write(
    trace: Trace, step: Instruction, value: Value, pair: Event | None = None, test: Value = 1
) -> Event:
    depends_on = trace.control | _reads(value, test)
    return Event("write", trace.thread, step, step.location, (value,), depends_on, pair)
