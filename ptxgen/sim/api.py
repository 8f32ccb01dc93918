"""All that the verifier may use of the simulator, besides the `events` that a run reports."""

# ruff: noqa: F401
# isort: off
# To run a launch, and to look at its state.
from ptxgen.sim.budgets import Budgets, higher
from ptxgen.sim.loader import Loaded, decoded, resident_blocks, with_whole_vectors
from ptxgen.sim.machine import Machine
from ptxgen.sim.simulator import DEFAULT_BUDGETS, HOPPER, Progress, Simulator
from ptxgen.sim.state.grid import Grid, Op, Placement, Program
from ptxgen.sim.state.memory import Allocation, Memory
from ptxgen.sim.state.shape import GEOMETRY, Shape
from ptxgen.sim.state.slots import Registers, Slot, Symbol
from ptxgen.sim.stops import Fault, OutOfTime, Place, Undecided
from ptxgen.sim.values.formats import FORMATS

# To analyse the code, and to replay a spin loop on other values.
from ptxgen.sim.decode.provenance import carriers
from ptxgen.sim.flow import Flow, flow_of
from ptxgen.sim.operands.compute import Compute
from ptxgen.sim.ops.access import Access, Atomic, Fence, Load, Store
from ptxgen.sim.ops.barriers import Barrier
from ptxgen.sim.ops.cluster_barriers import ClusterArrive, ClusterWait
from ptxgen.sim.ops.copies import GroupOp
from ptxgen.sim.ops.matrices import MatrixOp
from ptxgen.sim.ops.control import Branch, Clock, Exit, GridDependency, Opaque
from ptxgen.sim.ops.library import Print
from ptxgen.sim.ops.mbarrier import INIT_HELP, Init, Invalidate, Test
from ptxgen.sim.ops.setmaxnreg import RegisterPools, SetRegisters
from ptxgen.sim.ops.shared_matrices import tiles_off_pattern
from ptxgen.sim.ops.tcgen05 import TensorProduct
from ptxgen.sim.ops.tensor_copies import tensor_sources
from ptxgen.sim.ops.warp import ALIGNED_HELP, ActiveMask, Aligned, Collective, Exchange, Warpgroup
from ptxgen.sim.values import shuffle_sources
