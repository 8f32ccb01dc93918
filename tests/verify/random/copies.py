"""The oracle's asynchronous copies. Each waits in a list of its thread until a move performs it.

A copy's accesses count as its thread's, but know only what that thread knew when it started the copy. A proxy
fence gives each known write a second bit, which is handed on like the first. The async proxy needs both.
"""

from typing import NamedTuple

from tests.verify.random.kernel import COPIES
from tests.verify.random.memory import WORD, Access, Fault, TooLarge, View

MOST_COPIES, MOST_GROUPS = 12, 4


class Copy(NamedTuple):
    """`cells` has each source and its target. `cp.async.mbarrier.arrive` is a copy with none.

    `group` is `cp`, `bulk` or `None`, and `age` the number of such groups committed since.
    Once it is performed, `read` and `written` are what a wait for it teaches.
    """

    line: int
    group: str | None
    cells: tuple = ()
    mbarrier: int | None = None
    value: int = 0
    known: int = 0
    age: int = 0
    is_done: bool = False
    read: int = 0
    written: int = 0


class Copies:
    def __init__(self, machine):
        self._machine, self._memory = machine, machine.memory
        self.state = ((),) * machine.layout.threads
        copied = {at.array for op in machine.code if op.opcode in COPIES for at in op.addresses[:2]}
        self._copied = [cell for (array, *_), cell in machine.cells.items() if array in copied]

    def moves(self):
        for thread, copies in enumerate(self.state):
            for at, copy in enumerate(copies):
                if not copy.is_done and (copy.cells or _are_done(_of_group(copies[:at], "cp"))):
                    yield self._perform, (thread, at)

    def blocks(self, thread, op):
        return not _are_done(self._awaited(thread, op))

    def execute(self, thread, pc, registers, operand=0):
        op, copies = self._machine.code[pc], self.state[thread]
        if op.opcode == "proxy_fence":
            cells, known = self._fenced_cells(thread, *op.modifiers), self._memory.views[thread].known
            for write in (write for cell in cells for write in self._memory.cells[cell] if write.bit & known):
                self._memory.learn(thread, self._second_bit(write))
        elif op.addresses:
            copies += tuple(self._start(thread, pc, registers, operand))
        for copy in self._awaited(thread, op):
            self._memory.learn(thread, copy.read | (0 if "read" in op.modifiers else copy.written))
        if op.modifiers in (("commit_group",), ("wait_all",)):
            copies = tuple(
                copy._replace(age=min(copy.age + (copy.group == op.opcode), MOST_GROUPS)) for copy in copies
            )
        self._set(thread, copies)

    def _awaited(self, thread, op):
        if op.modifiers[:1] not in (("wait_group",), ("wait_all",)):
            return []
        (pending,) = op.operands or (-1,)
        return [copy for copy in _of_group(self.state[thread], op.opcode) if copy.age > pending]

    def _fenced_cells(self, thread, space=None):
        machine = self._machine
        if space in (None, "global"):
            return [cell for cell in self._copied if not space or machine.owners[cell] is None]
        near = machine.groups[thread][space.removeprefix("shared::")]
        return [
            cell
            for cell in self._copied
            if machine.owners[cell] is not None and machine.residents(cell) & near
        ]

    def _start(self, thread, pc, registers, operand):
        machine, op, known = self._machine, self._machine.code[pc], self._memory.publish(thread)
        if "arrive" in op.modifiers:
            mbarrier = machine.cell(thread, op.addresses[0], registers)
            if "noinc" not in op.modifiers:
                machine.mbarriers.update(thread, mbarrier, (thread, len(self.state[thread])), arrivals=-1)
            yield Copy(pc, None, mbarrier=mbarrier, known=known)
            return
        target, source, signal = (*op.addresses, None)[:3]
        source, signal = (None, source) if op.opcode == "send" else (source, signal)
        for rank in range(machine.layout.cluster) if op.modifiers else [target.rank]:
            cells = tuple(
                (
                    source and machine.cell(thread, source, registers, offset),
                    machine.cell(thread, target._replace(rank=rank), registers, offset),
                )
                for offset in range(operand if op.opcode == "bulk" else 1)
            )
            mbarrier = signal and machine.cell(thread, signal._replace(rank=rank), registers)
            yield Copy(pc, None if signal else op.opcode, cells, mbarrier, operand, known)

    def _perform(self, thread, at):
        machine, memory, copies = self._machine, self._memory, self.state[thread]
        copy, own_view = copies[at], memory.views[thread]
        opcode, read, written = machine.code[copy.line].opcode, 0, 0
        memory.views[thread], proxy = View(copy.known), "async" if opcode == "bulk" else "generic"
        for cells in copy.cells:
            for cell in cells if opcode != "cp" else ():  # a thread's exit waits for its `cp.async`
                if cell is not None:
                    machine.check_exists(cell)
            accesses = (
                cell is not None and Access(thread, cell, "weak", 0, copy.line, proxy=proxy) for cell in cells
            )
            more_read, more_written = self._transfer(*accesses, copy.value)
            read, written = read | more_read, written | more_written
        for earlier in () if copy.cells else _of_group(copies[:at], "cp"):
            read, written = read | earlier.read, written | earlier.written
        if copy.mbarrier is not None:
            waiters = machine.residents(copy.mbarrier)
            release = memory.between(waiters, waiters, read | written)
            machine.mbarriers.update(
                thread, copy.mbarrier, (thread, at), not copy.cells, -len(copy.cells), release
            )
        memory.views[thread] = own_view
        done = Copy(copy.line, copy.group, age=copy.age, is_done=True, read=read, written=written)
        self._set(thread, (*copies[:at], done, *copies[at + 1 :]))

    def _transfer(self, source, target, value):
        """`value` stands in for a missing source. Gives what the ends of the read and of the write prove.

        That is the access itself and what it has overwritten, but nothing else that its thread knew.
        """
        memory, read = self._memory, 0
        for access in (source, target) if target.proxy == "async" else ():
            self._check_fenced(access)
        if source:
            value, read = memory.cells[source.cell][-1].value, memory.record_read(source)
            memory.use(value | read << 32)
        memory.write(target, len(memory.cells[target.cell]) - 1, value & WORD)
        there = sum(write.bit for write in memory.cells[target.cell]) | sum(memory.reads[target.cell])
        return read, memory.publish(target.thread) & there

    def _check_fenced(self, access):
        known = self._memory.views[access.thread].known
        for write in reversed(self._memory.cells[access.cell]):
            if not write.bit or write.proxy == "async":
                return
            if not self._second_bit(write) & known:
                raise Fault("no proxy fence" if write.bit & known else "race")

    def _second_bit(self, write):
        return self._memory.new_bit((write.bit, "fenced"), 0)

    def _set(self, thread, copies):
        if len(copies) > MOST_COPIES:
            raise TooLarge
        self.state = (*self.state[:thread], copies, *self.state[thread + 1 :])


def _of_group(copies, group):
    return [copy for copy in copies if copy.group == group]


def _are_done(copies):
    return all(copy.is_done for copy in copies)
