"""An mbarrier is valid from `mbarrier.init` to `mbarrier.inval`. Neither may come while it is in use."""

from ptxgen.backend import Array
from ptxgen.sim.api import Grid, Op
from ptxgen.sim.events import MBarrier
from ptxgen.verify.report.findings import OrderFault
from ptxgen.verify.sync.phases import Phases


class MBarrierLives:
    def __init__(self) -> None:
        self.fed_by_cp_async: set[MBarrier] = set()
        self._inits: dict[int, Op] = {}  # of the valid mbarriers, by location

    def begin(self, grid: Grid, op: Op, lanes: Array, barrier: MBarrier) -> None:
        if earlier := self._inits.get(barrier.location):
            action = f"initialises {barrier.name} again, while it is still valid"
            help = (
                "put `mbarrier.inval` after its last use, or keep it and flip the parity that is waited for"
            )
            notes = earlier.place.notes("initialised here")
            raise grid.fault("invalid-barrier", action, op, lanes, help, notes)
        self._inits[barrier.location] = op

    def end(self, grid: Grid, op: Op, threads: Array, barrier: MBarrier, phases: Phases) -> None:
        """The arrival of `cp.async` is asynchronous too, so only a wait shows that it has come."""
        self._inits.pop(barrier.location, None)
        if barrier in self.fed_by_cp_async and (
            phases.open.has_copies or len(phases.not_after(phases.last, threads))
        ):
            message = (
                f"{grid.machine.name(int(threads[0]))} invalidates {barrier.name} before copies arrive there"
            )
            help = "first wait for the phase in which `cp.async.mbarrier.arrive` named it"
            raise OrderFault("copy-in-flight", message, op.place, help, [], threads[:1].tolist())
