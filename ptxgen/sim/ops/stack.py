"""`alloca`. It takes its bytes from one local variable, from the top down, with a gap above each array."""

from ptxgen.backend import Array
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.ops.copies import immediate
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.state.memory import LOCAL_WINDOW
from ptxgen.sim.stops import Undecided

_STACK_BYTES = 4096
_LEAST_ALIGNMENT = 8
_GAP = 32


def depth(s: Decoding) -> int:
    """The slot that counts the bytes which a thread has taken."""
    return s.hidden("stack")


class Allocate(Op):
    def __init__(self, s: Decoding) -> None:
        self.size, self.result, self.depth = s.control(1, "u64"), s.result(s.operand(0), s.type), depth(s)
        self.reads, self.writes = (self.size, self.depth), (self.result, self.depth)
        self.alignment = max(immediate(s, 2) if len(s.instruction.operands) > 2 else 0, _LEAST_ALIGNMENT)
        stack = next((symbol for symbol in s.layout.program.local if symbol.name == "alloca"), None)
        stack = stack or s.layout.local("alloca", _STACK_BYTES, 256)
        self.stack = stack

    def run(self, grid: Grid, lanes: Array) -> bool:
        registers, mask = grid.registers, self.alignment - 1
        sizes, before = registers[self.size][lanes].clip(max=_STACK_BYTES + 1), registers[self.depth][lanes]
        taken = before + sizes + _GAP
        if (taken := ((taken + mask) | mask) - mask).max() > _STACK_BYTES:
            raise Undecided(
                f"`alloca` of more than {_STACK_BYTES} bytes in all is not modelled", self.place.span
            )
        top = self.stack.offset + self.stack.size
        registers[self.depth][lanes], registers[self.result][lanes] = (
            taken,
            LOCAL_WINDOW + self.stack.tag + top - taken,
        )
        grid.spaces.set_local_arrays(lanes, top - taken, sizes, top - before)
        return True
