"""The functions that the driver supplies to kernels: `printf` and `assert`."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ptxgen.backend import Array
from ptxgen.ptx.syntax import Operand
from ptxgen.sim import events
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.ops.control import Trap
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.state.memory import LOCAL_WINDOW
from ptxgen.sim.stops import NotModelled
from ptxgen.sim.values import format_printf

_MAX_STRING = 4096


class _Call(Op):
    """Arguments and results are `.param` variables, which live in local memory."""

    def __init__(self, s: Decoding, results: Sequence[Operand], arguments: Sequence[Operand]) -> None:
        symbols = [s.symbol(operand) for operand in (*results, *arguments)]
        addresses = [
            LOCAL_WINDOW + symbol.address for symbol in symbols if symbol and symbol.space == "local"
        ]
        if len(addresses) != len(symbols) or len(arguments) < 2:
            raise NotModelled
        self.results, self.arguments = addresses[: len(results)], addresses[len(results) :]

    def view(self, grid: Grid, lane: Array, address: int, size: int, *, writes: bool = False) -> Array:
        start = grid.locate(self, lane, "generic", _signed(address), size, 1)
        grid.report(self, lane, events.Access(start, size, writes))
        return grid.memory.bytes[start[0] :][:size]

    def pointer(self, grid: Grid, lane: Array, number: int) -> int:
        return int(self.view(grid, lane, self.arguments[number], 8).view(np.int64)[0])

    def string(self, grid: Grid, lane: Array, address: int, most: int = _MAX_STRING) -> bytes:
        """With its closing zero, if that comes before the end of its memory."""
        addresses = np.arange(most) + _signed(address)
        locations, valid = grid.spaces.try_locate(np.repeat(lane, most), "generic", addresses, 1)
        text, end, _ = (
            grid.memory.bytes[locations[np.logical_and.accumulate(valid)]].tobytes().partition(b"\0")
        )
        return text + end


class Print(_Call):
    def run(self, grid: Grid, lanes: Array) -> bool:
        for lane in lanes.reshape(-1, 1):
            template, packed = self._format(grid, lane), self.pointer(grid, lane, 1)
            read, string = partial(self._read, grid, lane, packed), partial(self._read_string, grid, lane)
            grid.machine.output.append(format_printf(template, read, string))
            for result in self.results:
                self.view(grid, lane, result, 4, writes=True)[:] = 0
        return True

    def _format(self, grid: Grid, lane: Array) -> str:
        """A null format prints nothing. Nothing writes to a literal, so its bytes need no check."""
        address = self.pointer(grid, lane, 0)
        held, text = grid.memory.around(address), self.string(grid, lane, address)
        if not address or (held and held.name.startswith("`$str") and text):
            return _text(text)
        return self._read_string(grid, lane, address, _MAX_STRING)

    def _read(self, grid: Grid, lane: Array, packed: int, offset: int, size: int) -> bytes:
        return self.view(grid, lane, packed + offset, size).tobytes()

    def _read_string(self, grid: Grid, lane: Array, address: int, precision: int) -> str:
        most = precision if 0 <= precision < _MAX_STRING else _MAX_STRING
        data = self.string(grid, lane, address, most)
        size = min(len(data) + (not data.endswith(b"\0")), most)
        return _text(self.view(grid, lane, address, size).tobytes()) if size else ""


def _signed(address: int) -> Array:
    return np.array([address % (1 << 64)], np.uint64).view(np.int64)


def _text(data: bytes) -> str:
    return data.removesuffix(b"\0").decode(errors="replace")


class AssertFail(_Call, Trap):
    def run(self, grid: Grid, lanes: Array) -> bool:
        condition = _text(self.string(grid, lanes[:1], self.pointer(grid, lanes[:1], 0)))
        help = "check the arguments and the launch shape against what the kernel asserts"
        raise grid.fault("trap", f"fails the assertion `{condition}`", self, lanes, help)


LIBRARY: dict[str, Callable[[Decoding, Sequence[Operand], Sequence[Operand]], Op]] = {
    "vprintf": Print,
    "__assertfail": AssertFail,
}
