"""Executes operations, each as soon as it is submitted, and checks it against those that it may overlap.

If no two unordered operations conflict, every order of them gives the same result, so this one stands for
all. Kernels may also synchronise through memory. Those are taken back, with all that has run since, and are
then verified side by side as a *team*. A team often grows with each launch, so that waits until something
other than a kernel could see its results. A kernel that cannot end alone stays in the queue until it can.
"""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ptxgen.bitsets import members
from ptxgen.diagnostics import Note
from ptxgen.extents import Extents
from ptxgen.runtime.conflicts import Checks, conflicts, may_synchronise
from ptxgen.runtime.findings import Findings, Stop
from ptxgen.runtime.host import Host
from ptxgen.runtime.launcher import Launcher
from ptxgen.runtime.memory import Contents
from ptxgen.runtime.operations import READ, WRITE, Callback, Kernel, Operation, Transfer
from ptxgen.sim.api import Access

_HANGS = ("deadlock", "missed-value")


class _Step(NamedTuple):
    """What ran together, and what the bytes that it wrote held before, if it may have to be taken back."""

    team: Sequence[Operation]
    written: Extents
    old: Contents | None


def bits_of(operations: Iterable[Operation]) -> int:
    return functools.reduce(operator.or_, (operation.bit for operation in operations), 0)


class Schedule:
    """`known` are the operations that the host has waited for. `kernels` are all that were submitted."""

    def __init__(self, launcher: Launcher, host: Host, findings: Findings) -> None:
        self._launcher, self._host, self._findings = launcher, host, findings
        self._allocations = launcher.allocations
        self._checks = Checks(self._allocations, findings)
        self.kernels: list[Kernel] = []
        self.running: Sequence[Operation] = ()
        self.known = self._done = self._count = 0
        self._open: dict[int, Operation] = {}  # by number, those in the queue and the log
        self._queue: list[Operation] = []
        self._log: list[_Step] = []
        self._stuck: set[int] = set()  # the teams that have not ended, since memory last changed
        self._joined = 0  # the kernels that have not run since their team last grew
        self._keeps_old, self._has_host = False, True
        self._in_flight = (
            0,
            Extents.union([]),
        )  # what the host has not waited for, and its writes

    def submit(self, operation: Operation, *, by_host: bool = False) -> None:
        if not by_host:
            self.take_host_writes()
        operation.bit, operation.before = 1 << self._count, operation.before | self.known
        self._open[self._count], self._count = operation, self._count + 1
        if isinstance(operation, Kernel):
            self.kernels.append(operation)
            operation.start, operation.team = operation.start | self.known, operation.bit
        elif isinstance(operation, Transfer) and operation.stage:
            operation.given = operation.stage()
        self._queue.append(operation)
        self.known |= operation.bit * by_host
        self._run()
        # In another order, the team may write other bytes, and the host must not read those too early.
        launches = (k.launch for k in self._listed(self._joined) if isinstance(k, Kernel) and k.launch)
        if self._joined and self._allocations.may_reach_host(a for each in launches for a in each.arguments):
            self._run(in_teams=True)

    def take_host_writes(self) -> None:
        for extents, data in self._allocations.host_writes():
            given, stack = Contents(data, np.zeros(len(data), bool)), self._findings.stack
            write = Transfer(
                title="the host, before this call,", stack=stack, footprint={WRITE: extents}, given=given
            )
            self.submit(write, by_host=True)

    def host_reads(self, address: int) -> None:
        """It may be a write too, which conflicts with no less."""
        footprint = {READ: Extents.of(self._allocations.on_device(address), 1)}
        read = Operation(title="the host", stack=self._findings.stack, before=self.known, footprint=footprint)
        read.bit = 1 << self._count
        self._check(read, 0)

    def is_done(self, operations: int) -> bool:
        return not operations & ~self._done

    def wait(self, operations: int) -> None:
        self.take_host_writes()
        self._run(in_teams=True)
        if not self.is_done(operations):
            raise self._hang()
        fresh, self.known = operations & ~self.known, self.known | operations
        for kernel in self._listed(fresh):
            if isinstance(kernel, Kernel) and kernel.output:
                self._host.print(kernel.output)
                kernel.output = ""
        while self._log and not self._queue and not bits_of(self._log[0].team) & ~self.known:
            for operation in self._log.pop(0).team:
                del self._open[operation.bit.bit_length() - 1]
                operation.footprint, operation.before = {}, 0
        self._keeps_old &= bool(self._log)

    def _hang(self) -> Stop:
        if self._host.has_threads:
            return self._findings.unknown(
                "this waits for a kernel that only another host thread could let end"
            )
        self.end()
        return Stop()

    def end(self) -> None:
        """Nothing more will be submitted, so the kernels that are stuck stay so."""
        self._has_host = False
        self._run(in_teams=True)
        for kernel in self._queue:
            if isinstance(kernel, Kernel):
                kernel.verification = kernel.hang

    def protect(self) -> None:
        """Call this before the host goes on."""
        if self._allocations.shared:
            writing, (counted, written) = self._done & ~self.known, self._in_flight
            if counted & ~writing:
                counted, written = 0, Extents.union([])
            fresh = (operation.written for operation in self._listed(writing & ~counted))
            self._in_flight = writing, Extents.union([written, *fresh])
            self._allocations.protect(self._in_flight[1])

    def _listed(self, operations: int) -> list[Operation]:
        first = next(iter(self._open), 0)
        return [self._open[first + n] for n in members(operations >> first) if first + n in self._open]

    def _run(self, *, in_teams: bool = False) -> None:
        while (in_teams and self._take_back()) or any(map(self._try, self._candidates())):
            self._stuck.clear()

    def _candidates(self) -> Iterable[int]:
        """Each team that can start; then all those together; then with the kernels behind them too."""
        together = behind = 0
        for operation in list(self._queue):
            team = operation.team if isinstance(operation, Kernel) else operation.bit
            missing = (
                functools.reduce(operator.or_, (each.before for each in self._listed(team))) & ~self._done
            )
            if not missing & ~team:
                together |= team
                yield team
            if isinstance(operation, Kernel) and not missing & ~(behind | team):
                behind |= team
        yield from filter(None, (together, behind))

    def _try(self, bits: int) -> bool:
        if bits in self._stuck:
            return False
        team = self.running = self._listed(bits)
        kernels = [kernel for kernel in team if isinstance(kernel, Kernel)]
        if not kernels and self._take_back():
            return True
        old = self._launcher.run(kernels) if kernels else self._execute(team[0])
        if old is None:
            return self._stay(kernels)
        self._keeps_old |= any(use.is_strong for operation in team for use in operation.footprint)
        written = Extents.union(operation.written for operation in team)
        self._log.append(_Step(team, written, old if self._keeps_old else None))
        self._queue, self._done = [each for each in self._queue if not each.bit & bits], self._done | bits
        if team[0].where and self._has_host:
            self._allocations.show_host(written)
        for kernel in kernels:
            kernel.team, kernel.hang = bits, None
            if primary := kernel.primary:
                kernel.start |= (
                    primary.start if primary.triggers_early and primary.primary else primary.before
                )
        if partners := functools.reduce(operator.or_, (self._check(operation, bits) for operation in team)):
            self._join(bits | partners)
        return True

    def _execute(self, operation: Operation) -> Contents:
        old = self._allocations.load(operation.written)
        if isinstance(operation, Callback) and operation.call:
            self._call_back(operation)
        elif isinstance(operation, Transfer):
            if self._checks.access(operation):
                raise self._stop(operation)
            contents = operation.given or self._allocations.load(operation.footprint[READ])
            if WRITE in operation.footprint:
                self._allocations.store(operation.footprint[WRITE], contents)
            elif operation.deliver:
                operation.deliver(contents)
                operation.deliver = None
        return old

    def _call_back(self, callback: Callback) -> None:
        """The function knows what is before it in its stream, and its writes are the operation's."""
        call, callback.call, known, self.known = callback.call, None, self.known, callback.before
        self.protect()
        assert call
        call()
        self.known, writes = known, list(self._allocations.host_writes())
        for extents, data in writes:
            self._allocations.store(extents, Contents(data, np.zeros(len(data), bool)))
        callback.footprint = {WRITE: Extents.union(extents for extents, _ in writes)}

    def _stay(self, kernels: Sequence[Kernel]) -> bool:
        """A kernel that did not end stops the program, unless it may be waiting for another."""
        found = kernels[0].verification
        assert found
        polls = any(isinstance(op, Access) and op.polls for k in kernels for op in k.function.program.code)
        if not (polls and found.diagnostics and all(each.rule in _HANGS for each in found.diagnostics)):
            for kernel in kernels:  # these explain a fault better than its symptom does
                self._checks.access(kernel)
            raise Stop
        for kernel in kernels:
            kernel.hang, kernel.verification = found, None
        self._stuck.add(bits_of(kernels))
        return False

    def _check(self, operation: Operation, team: int) -> int:
        """Gives the kernels that it must be verified together with."""
        operation.note_buffers()
        if isinstance(operation, Kernel) and self._checks.access(operation):
            raise self._stop(operation)
        unordered, partners = self._done & ~operation.before & ~team, 0
        if isinstance(operation, Kernel) and operation.primary:
            unordered |= operation.before & ~operation.start
        for other in self._listed(unordered):
            if other.bit & partners & ~operation.before or not any(
                writes or other.buffers[window]
                for window, writes in operation.buffers.items()
                if window in other.buffers
            ):
                continue
            pair = (other, operation) if other.bit < operation.bit else (operation, other)
            found = list(conflicts(*pair))
            if not found or not may_synchronise(found):
                if any(map(self._checks.race, found)):
                    raise self._stop(*pair)
                if not (found or other.bit & operation.before) and (operation.is_partial or other.is_partial):
                    self._findings.unknown(
                        f"{pair[1]} and {pair[0]} share a buffer, and atomics may choose the bytes they use",
                        Note("order them by a stream or an event, or give each its own buffers"),
                    )
            elif isinstance(other, Kernel) and isinstance(operation, Kernel) and not found[0].is_early:
                partners |= other.team
            else:
                raise self._not_modelled(*pair)
        return partners

    def _join(self, team: int) -> None:
        joined = 0
        while joined != team:
            joined, before = (
                team,
                functools.reduce(operator.or_, (each.before for each in self._listed(team))),
            )
            for between in (each for each in self._listed(before & ~team) if each.before & team):
                if not isinstance(between, Kernel):
                    raise self._not_modelled(*self._listed(team)[:2])
                team |= between.team
        self._joined |= team
        for member in self._listed(team):
            assert isinstance(member, Kernel)
            member.team, member.verification = team, None

    def _take_back(self) -> bool:
        """Undo the teams that have grown, and all that has run since. Gives whether there were any."""
        joined, self._joined = self._joined, 0
        while self._done & joined:
            step = self._log.pop()
            if step.old is None:
                raise self._not_modelled(*self._listed(joined)[:2])
            self._allocations.store(step.written, step.old)
            for kernel in (kernel for kernel in step.team if isinstance(kernel, Kernel)):
                kernel.verification = None
            self._done, self._in_flight = self._done & ~bits_of(step.team), (0, Extents.union([]))
            self._queue = sorted((*self._queue, *step.team), key=lambda operation: operation.bit)
        return bool(joined)

    def _not_modelled(self, earlier: Operation, later: Operation) -> Stop:
        message = f"only flags in memory could order {later} and {earlier}, and that is not modelled here"
        return self._findings.unknown(message, Note("order them by a stream, an event or a synchronisation"))

    def _stop(self, *culprits: Operation) -> Stop:
        """The latest finding becomes the verdict of the last kernel that has a part in it."""
        for kernel in [kernel for kernel in culprits if isinstance(kernel, Kernel)][-1:]:
            kernel.verification = self._findings.parts.pop()
        return Stop()
