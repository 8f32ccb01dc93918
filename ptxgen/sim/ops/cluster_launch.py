"""`clusterlaunchcontrol`: a running cluster cancels one that has not started, and does its work.

The hardware chooses which clusters run. By default the first two do, and they take the others in turn. The
verifier tries other ways too. What a cluster leaves starts after its end.
"""

import numpy as np

from ptxgen.backend import POISON, Array
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.ops.copies import Delivery
from ptxgen.sim.state.grid import Grid, Op
from ptxgen.sim.state.shape import GEOMETRY

_RESPONSE_BYTES = 16
_FAILED = [POISON * 0x01010101] * 3 + [0]  # PTX leaves the block undefined


class ClusterQueue:
    """The clusters that have not started. Their lanes are not alive."""

    def __init__(self, grid: Grid) -> None:
        self.grid, lanes = grid, grid.ready.pop(0)
        self._lanes = np.split(lanes, grid.shape.blocks // grid.shape.cluster_size)
        count = len(self._lanes)
        chains = grid.machine.placement.chains or (range(0, count, 2), range(1, count, 2))
        self._queues = [queue for chain in chains if (queue := [n for n in chain if n < count])]
        self._running = [0] * len(self._queues)
        self.failures: set[int] = set()  # the locations of the responses that have failed
        grid.alive[:], grid.living[:] = False, 0
        for runner in range(len(self._queues)):
            self._start(runner)
        grid.at_exit.append(self._replace_finished)
        if len(self._lanes) > 1:
            grid.machine.choosers.add("try_cancel")

    def cancel(self, lane: Array) -> list[int]:
        """The response: the first block of the cancelled cluster, and whether there is one."""
        shape = self.grid.shape
        if not (queue := self._queues[self._running.index(int(shape.cluster_number(lane)[0]))]):
            return _FAILED
        first = self._lanes[queue.pop(0)][:1]
        return [*(int(np.ravel(GEOMETRY[f"%ctaid.{axis}"](shape, first))[0]) for axis in "xyz"), 1]

    def _start(self, runner: int) -> None:
        grid = self.grid
        self._running[runner] = self._queues[runner].pop(0)
        lanes = self._lanes[self._running[runner]]
        grid.alive[lanes], grid.living[lanes // grid.shape.stride] = True, grid.shape.threads
        grid.resume(0, lanes)

    def _replace_finished(self, exit: Op, blocks: Array) -> None:
        for runner, cluster in enumerate(self._running):
            if self._queues[runner] and not self.grid.alive[self._lanes[cluster]].any():
                self._start(runner)


class TryCancel(Delivery):
    def __init__(self, s: Decoding) -> None:
        super().__init__(s)
        self.target = s.pointer("a")
        s.layout.program.units.add(ClusterQueue)

    def run(self, grid: Grid, lanes: Array) -> bool:
        for lane in lanes.reshape(-1, 1):
            queue, target = grid.unit(ClusterQueue), self.target.locate(grid, self, lane, _RESPONSE_BYTES)
            if int(target[0]) in queue.failures:  # a block reuses those bytes once it has seen what they say
                action = "tries to cancel a cluster after a request has failed, which PTX leaves undefined"
                raise grid.fault("invalid-copy", action, self, lane, "leave the loop at the first failure")
            if (response := queue.cancel(lane)) is _FAILED:
                queue.failures.add(int(target[0]))
            self.deliver(grid, lane, np.array([response], np.uint32).view(np.uint8), target, [], None)
        return True


def query_cancel(s: Decoding) -> None:
    fields = {"is_canceled": [3], "get_first_ctaid": [0, 1, 2, 3]}
    fields |= {f"get_first_ctaid::{axis}": [number] for number, axis in enumerate("xyz")}
    wanted = fields[s.choice(fields)]

    def query(*halves: Array) -> tuple[Array, ...]:
        return tuple(np.stack(halves, axis=1).view(np.uint32).T[wanted])

    s.compute(query, s.sources(s.operand(1), "b64"), s.results(s.operand(0), s.choice(("pred", "b32"))))
