"""The CPU backend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from ptxgen.backend import POISON, Array, Buffer, Device, Launch, Tiled
from ptxgen.binary import Binary
from ptxgen.errors import LaunchError
from ptxgen.ptx.targets import Target
from ptxgen.sim.budgets import Budgets, higher
from ptxgen.sim.loader import Loaded, Loader, decoded, resident_blocks
from ptxgen.sim.machine import Machine
from ptxgen.sim.state.memory import ALIGNMENT, CAPACITY, Memory
from ptxgen.sim.state.slots import Symbol
from ptxgen.sim.stops import Undecided
from ptxgen.sim.values.tensor_map import encode_tiled

# Called now and then with the steps taken so far and the number of the schedule, which counts from 1.
Progress = Callable[[int, int], None]

HOPPER = Target(90, "a")
DEFAULT_BUDGETS = Budgets()
_MULTIPROCESSORS = 4


class Simulator:
    """Executes PTX. All blocks of a launch are resident at once. `output` is what the kernels printed."""

    name: Literal["gpu", "sim"] = "sim"

    def __init__(
        self, target: Target = HOPPER, *, budgets: Budgets = DEFAULT_BUDGETS, progress: Progress | None = None
    ) -> None:
        self.device = Device("simulator", target, _MULTIPROCESSORS, target.shared_bytes_per_block, CAPACITY)
        self._budgets, self._progress = budgets, progress
        self._memory = Memory()
        self._loader = Loader(self._memory, self.device)
        self._buffers = 0
        self.output = ""

    def allocate(self, size: int, *, fill: int = POISON, misalign: int = 0) -> Buffer:
        self._buffers += 1
        # `cudaMalloc` promises no more than this alignment, and an allocation would start on a page.
        held = self._memory.allocate(
            size, f"buffer {self._buffers}", fill=fill, misalign=ALIGNMENT + misalign
        )
        return Buffer(held.address, size)

    def free(self, buffer: Buffer) -> None:
        self._memory.free(buffer.address)

    def write(self, buffer: Buffer, data: Array) -> None:
        if data.nbytes > buffer.size:
            raise LaunchError(f"{data.nbytes} bytes do not fit a buffer of {buffer.size}")
        self._memory.view(buffer)[: data.nbytes] = np.frombuffer(data.tobytes(), np.uint8)
        self._memory.set_unwritten(Buffer(buffer.address, data.nbytes), False)

    def read(self, buffer: Buffer, dtype: DTypeLike = np.uint8) -> Array:
        return self._memory.view(buffer).copy().view(dtype)

    def tensor_map(self, tiled: Tiled) -> Array:
        return encode_tiled(tiled, self.device.target)

    def variables(self, binary: Binary, entry: str) -> list[tuple[Symbol, Buffer]]:
        """The `__device__` and `__constant__` variables that a kernel uses, each with its memory."""
        program = decoded(binary, entry)
        addresses = self._loader.place_globals(binary, program)
        return [(symbol, Buffer(addresses[name], symbol.size)) for name, symbol in program.globals.items()]

    def launch(self, *launches: Launch) -> None:
        with ExitStack() as cleanup:
            ready, has_peers = [], len({launch.device for launch in launches}) > 1
            for launch in launches:
                ready.append(self._loader.load(launch, has_peers=has_peers))
                cleanup.callback(self._loader.unload, ready[-1])
            self._execute(ready)

    def resident_blocks(self, launch: Launch) -> int:
        return resident_blocks(launch, _MULTIPROCESSORS)

    def _execute(self, launches: Sequence[Loaded]) -> None:
        self._check_threads(launches)
        machine = Machine(self._memory, launches, self._budgets, progress=lambda n: self._report(n, 1))
        try:
            machine.run()
        finally:
            machine.release()
            self.output += "".join(machine.output)

    def _check_threads(self, launches: Sequence[Loaded]) -> None:
        threads = sum(loaded.shape.lanes for loaded in launches)
        if threads > self._budgets.threads:
            raise Undecided(
                f"the launch has {threads:,} threads, counted in whole warps, and the budget is "
                f"{self._budgets.threads:,}: use a smaller grid, or {higher('threads')}"
            )

    def _report(self, steps: int, schedule: int) -> None:
        if self._progress:
            self._progress(steps, schedule)
