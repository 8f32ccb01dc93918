"""The oracle's interpreter: the moves that a state allows, and where each leads.

Threads take turns at each strong access, `fence.sc`, wait, time-out, jump back and access to another block.
The rest of their code needs no turn: it is private, or a weak access, which races in either order if its
order matters. Each copy takes a turn of its own, at any time after its start.
"""

from tests.verify.random.arithmetic import OPERATORS, union, values
from tests.verify.random.collectives import Collectives
from tests.verify.random.copies import Copies
from tests.verify.random.kernel import BRANCHES, COLLECTIVES, COPIES
from tests.verify.random.liveness import Liveness
from tests.verify.random.mbarriers import MBarriers
from tests.verify.random.memory import UNWRITTEN, WORD, Access, Fault, Memory, View


class Machine:
    """A thread is its place and its live registers, or `None` once it has returned.

    `started` is a set of threads, in bits as all such sets are. `groups` has those around each thread.
    """

    def __init__(self, kernel):
        self.code, self.layout, self.flow = kernel.code, kernel.layout, Liveness(kernel.code)
        layout, self.cells = kernel.layout, {}
        for name in kernel.arrays:
            for block in range(layout.blocks) if name.startswith("s_") else [None]:
                for index in range(kernel.sizes[name]):
                    self.cells[name, block, index] = len(self.cells)
        self.owners = [block for _, block, _ in self.cells]
        self.memory = Memory(layout.threads, [0 if block is None else UNWRITTEN for block in self.owners])
        self.threads, self.started, self.doubts = [None] * layout.threads, -1, set()
        widths = {"warp": layout.lanes, "cta": layout.per_block, "cluster": layout.per_block * layout.cluster}
        widths |= {"gpu": layout.threads // layout.devices, "sys": layout.threads, "volatile": layout.threads}
        self.groups = [
            {scope: (1 << width) - 1 << thread // width * width for scope, width in widths.items()}
            for thread in range(layout.threads)
        ]
        self.collectives, self.mbarriers, self.copies = Collectives(self), MBarriers(self), Copies(self)
        self._reads_any = [_is_strong(op) or pc in self.flow.guesses for pc, op in enumerate(self.code)]
        self._takes_turn = [_takes_turn(op) or self._reads_any[pc] for pc, op in enumerate(self.code)]
        self._accesses, self._has_remote_accesses = {}, any(map(_is_remote, self.code))
        # The other arrays have only strong accesses that reach all threads, so their reads need no record.
        everyone = {scope for scope, width in widths.items() if width == layout.threads}
        narrow = (op for op in self.code if everyone.isdisjoint(op.modifiers))
        self._can_race = {address.array for op in narrow for address in op.addresses}

    def save(self):
        parts = self.collectives.state, self.mbarriers.state, self.copies.state
        return tuple(self.threads), self.memory.save(), self.started, *parts

    def restore(self, state):
        threads, memory, self.started, self.collectives.state, self.mbarriers.state, self.copies.state = state
        self.threads = list(threads)
        self.memory.restore(memory)

    def start(self):
        """Where blocks use each other's memory it matters when they start, so that is a move."""
        is_late = self._has_remote_accesses
        self.started = 0 if is_late else -1
        for me in range(self.layout.threads):
            b, t = divmod(me, self.layout.per_block)
            self.threads[me] = 0, (("me", me), ("t", t), ("b", b))
        for me in () if is_late else range(self.layout.threads):
            self.resume(me)

    def moves(self):
        """Each as a function, its arguments, and whether it reads an old value."""
        moves = [(*move, False) for move in (*self.collectives.moves(), *self.copies.moves())]
        for thread, state in enumerate(self.threads):
            if not self.started >> thread & 1:
                moves.append((self._start_block, (thread,), False))
            elif state:
                moves += [(self._move, (thread, way), is_old) for way, is_old in self._ways(thread, *state)]
        return moves

    def alive(self, threads):
        return [thread for thread, state in enumerate(self.threads) if state and threads >> thread & 1]

    def resume(self, thread):
        pc, registers = self.threads[thread]
        self._run(thread, pc, dict(registers))

    def cell(self, thread, address, registers, offset=0):
        index, rank = values(address[1:], registers)
        block = thread // self.layout.per_block
        if rank is not None:
            block = block - block % self.layout.cluster + rank if rank < self.layout.cluster else -1
        if (key := (address.array, block if address.is_shared else None, index + offset)) not in self.cells:
            raise Fault("out of bounds")
        return self.cells[key]

    def residents(self, cell):
        """The threads of the block whose memory this is."""
        return self.groups[self.owners[cell] * self.layout.per_block]["cta"]

    def check_exists(self, cell):
        if self.owners[cell] is not None and not self.alive(self.residents(cell) & self.started):
            raise Fault("memory of a block that is not running")

    def _start_block(self, thread):
        self.started |= self.groups[thread]["cta"]
        for resident in self.alive(self.groups[thread]["cta"]):
            self.resume(resident)

    def _ways(self, thread, pc, registers):
        op = self.code[pc]
        if self._reads_any[pc]:
            yield from self._positions(thread, pc, dict(registers))
        elif op.opcode == "timeout":
            yield False, False
            if not self._only_traps(self.flow.labels[op.target], dict(registers)):
                yield True, False
        elif op.opcode not in COLLECTIVES and not (op.opcode in COPIES and self.copies.blocks(thread, op)):
            yield None, False

    def _move(self, thread, choice):
        pc, registers = self.threads[thread]
        registers = dict(registers)
        self._run(thread, self._execute(thread, pc, registers, choice), registers, pc)

    def _only_traps(self, pc, registers):
        """A time-out that leads to a trap, whatever others do, is no fault, and no way to end either."""
        seen = set()
        while pc < len(self.code) and pc not in seen:
            op, following = self.code[pc], pc + 1
            seen.add(pc)
            if op.opcode in (*COLLECTIVES, "timeout") or (op.addresses and op.opcode != "st"):
                return False
            if op.opcode in (*BRANCHES, "goto") and OPERATORS[op.opcode](*values(op.operands, registers)):
                following = self.flow.labels[op.target]
            elif op.result and pc in self.flow.used:
                registers[op.result] = OPERATORS[op.opcode](*values(op.operands, registers))
            pc = following
        return pc == self.flow.labels["Trap"]

    def _positions(self, thread, pc, registers):
        op, cell = self.code[pc], self._access(thread, pc, registers).cell
        writes = self.memory.cells[cell]
        expected = values(op.operands, registers)[0] if op.modifiers[-1] == "cas" else None
        for position in self.memory.readable(thread, cell):
            fails = expected is not None and writes[position].value & WORD != expected
            if op.opcode == "ld" or fails or self.memory.can_follow(cell, position):
                yield position, op.opcode != "st" and position + 1 < len(writes)

    def _run(self, thread, pc, registers, last=-1):
        """Up to the thread's next turn."""
        has_looped, end = False, len(self.code)
        while pc < end and not self._takes_turn[pc]:
            if pc <= last and has_looped:
                break
            has_looped |= pc <= last
            pc, last = self._execute(thread, pc, registers, None), pc
        if pc > end:
            raise Fault("trap")
        if pc == end:
            self._finish(thread)
        else:
            self.threads[thread] = pc, tuple([(name, registers[name]) for name in self.flow.live[pc]])

    def _finish(self, thread):
        """A block must know that what others have left under way in its memory is complete.

        A release says so even if nothing acquires it. A strong read is complete once its value is used.
        """
        memory, block = self.memory, self.groups[thread]["cta"]
        known, _, observed = memory.views[thread]
        self.threads[thread], memory.views[thread] = None, View()
        self.collectives.settle(thread)
        if not self._has_remote_accesses:
            return
        memory.learn(thread, known | memory.acquire(thread, -1, union(release for _, release in observed)))
        if self.alive(block):
            return
        known = union(view.known for other, view in enumerate(memory.views) if block >> other & 1)
        for access, bit in memory.accesses():
            only_writes = self.code[access.line].opcode != "ld" and access.line not in self.flow.used
            is_under_way = access.order == "weak" or only_writes
            is_foreign = (
                not (access.proxy or block >> access.thread & 1) and self.owners[access.cell] is not None
            )
            if is_under_way and is_foreign and self.residents(access.cell) == block and not bit & known:
                raise Fault("race")

    def _execute(self, thread, pc, registers, choice):
        """Gives the next place."""
        op, origins = self.code[pc], 0
        if op.opcode == "label" or (op.result and not (op.addresses or pc in self.flow.used)):
            return pc + 1
        for name in op.inputs:
            origins |= registers[name] & ~WORD
        if op.opcode in OPERATORS:
            choice = OPERATORS[op.opcode](*values(op.operands, registers))
            if op.result:
                registers[op.result] = choice & WORD | origins
            elif origins:
                self.memory.use(origins)
        elif op.opcode not in ("timeout", "nanosleep"):
            self.collectives.note_effect(thread, pc)
            result = self._act(thread, pc, registers, choice, origins)
            if op.result:
                registers[op.result] = result
        return self.flow.labels[op.target] if op.target and choice else pc + 1

    def _act(self, thread, pc, registers, choice, origins):
        op = self.code[pc]
        if op.opcode == "st" and op.addresses[0].is_shared:  # its value is used only if it is loaded and used
            origins = union(registers.get(part, 0) for part in op.addresses[0][1:])
        if origins:
            self.memory.use(origins)
        if op.opcode == "fence":
            return self.memory.fence(thread, op.modifiers[0], self.groups[thread][op.modifiers[1]])
        if op.opcode == "init_fence":
            return self.mbarriers.fence_inits(thread)
        if op.opcode in (*COPIES, "proxy_fence"):
            return self.copies.execute(thread, pc, registers, *values(op.operands, registers))
        access, operands = self._access(thread, pc, registers), values(op.operands, registers)
        if op.addresses[0].rank is not None:
            self.check_exists(access.cell)
        if op.opcode == "mbarrier":
            moment = thread, pc, *values(self.flow.live[pc], registers)
            return self.mbarriers.execute(op.modifiers[0], access, moment, *operands)
        position = len(self.memory.cells[access.cell]) - 1 if choice is None else choice
        if op.opcode == "st":
            stored = registers.get(op.operands[0], operands[0]) if op.addresses[0].is_shared else operands[0]
            return self.memory.write(access, position, stored)
        return self._read(access, position, operands, registers)

    def _access(self, thread, pc, registers):
        op = self.code[pc]
        (address,) = op.addresses
        if (
            key := (thread, pc, registers.get(address.index), registers.get(address.rank))
        ) not in self._accesses:
            order, scope = (*op.modifiers[op.opcode == "mbarrier" :], "weak", "weak")[:2]
            reach = self.groups[thread].get(order if order == "volatile" else scope, 0)
            cell = self.cell(thread, address, registers)
            self._accesses[key] = Access(thread, cell, order, reach, pc, pc in self.flow.guesses)
        return self._accesses[key]

    def _read(self, access, position, operands, registers):
        op, memory = self.code[access.line], self.memory
        old, name = memory.observe(access, position, can_acquire=op.opcode != "red"), op.modifiers[-1]
        origins = old & ~WORD if op.opcode != "ld" and name != "exch" else 0
        if origins:
            self.doubts.add("an atomic may read no value")
        if origins and name == "cas":
            memory.use(origins)
        if op.opcode != "ld" and (name != "cas" or old & WORD == operands[0]):
            memory.write(
                access, position, OPERATORS[name](old & WORD, *operands) & WORD | origins, is_atomic=True
            )
        elif op.addresses[0].array in self._can_race and name == "cas":
            memory.use(memory.record_read(access) << 32)
        elif op.addresses[0].array in self._can_race:
            held = [registers[other] for other in self.flow.live[access.line + 1] if other != op.result]
            for mate in self.alive(self.groups[access.thread]["warp"] ^ 1 << access.thread):
                held += [value for _, value in self.threads[mate][1]]
            return old | memory.record_read(access, union(held) >> 32) << 32
        return old


def _is_strong(op):
    return op.opcode in ("ld", "st", "atom", "red") and op.modifiers[0] != "weak"


def _is_remote(op):
    return "multicast" in op.modifiers or any(address.rank is not None for address in op.addresses)


def _takes_turn(op):
    if op.opcode in COPIES:
        return op.modifiers[:1] in (("arrive",), ("wait_group",), ("wait_all",))
    if op.opcode == "mbarrier":
        return op.modifiers != ("init",)
    return op.opcode in (*COLLECTIVES, "timeout") or op.modifiers[:1] == ("sc",) or _is_remote(op)
