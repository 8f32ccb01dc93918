"""What the simulator reports while it runs: all that the verifier learns of memory and synchronisation.

An event comes with the grid, the operation and the lanes that caused it, before it changes memory. It says
what happens, whichever instruction does it. The operation adds its `scope`, and whether it `acquires` or
`releases`. A *location* is an index into `Memory.bytes`, which holds every state space.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Literal, NamedTuple

from ptxgen.backend import Array

MBARRIER_BYTES = 8


class Scope(IntEnum):
    """How far an access is coherent, and how far apart two threads are.

    `GPU` is the widest, and stands for `.sys` and `.gpu`. Only where launches on several devices run side by
    side is `.gpu` narrower, and then it is `DEVICE`.
    """

    WEAK = 0
    CTA = 1
    CLUSTER = 2
    DEVICE = 3
    GPU = 4


class Proxy(Enum):
    """PTX's word for a path to memory. Only a proxy fence orders accesses that take different paths."""

    GENERIC = "generic"
    ASYNC = "async"


# Memory


class Access(NamedTuple):
    """A weak read or write of `size` bytes at each lane's location. One that `discards` leaves no value.

    Strong loads are not reported: the verifier executes them itself, since it chooses what they see.
    """

    locations: Array
    size: int
    writes: bool
    discards: bool = False


class StrongWrite(NamedTuple):
    """A store or an atomic with a scope. Lanes that share a location act in their order.

    `new` holds the words that each lane leaves there, and `old` those that an atomic finds.
    """

    locations: Array
    new: list[Array]
    old: list[Array]


class Fence(NamedTuple):
    """`proxy_spaces` are the state spaces in which it orders ordinary accesses before the async proxy's.

    With `shared::cta` among them, `shared` stands only for the memory of the lane's own block.
    """

    is_sequential: bool  # `fence.sc`
    covers_init: bool  # `fence.mbarrier_init`
    for_shared: bool  # `.sync_restrict`: it orders only accesses to shared memory
    proxy_spaces: tuple[str, ...]


class TensorMapFence(NamedTuple):
    """Each lane acquires the tensor map at its location. Without `maps`, it releases all that it knows of."""

    scope: Scope
    maps: Array | None


class Undefined(NamedTuple):
    """These slots now hold what PTX leaves open, or what the simulator lacks if `unmodelled` says so."""

    slots: Sequence[int]
    unmodelled: str = ""


# Barriers


class NamedBarrier(NamedTuple):
    """The barrier with this id in each of the blocks, which are sorted."""

    blocks: Array
    id: int


class ClusterBarrier:
    """The one barrier of each lane's cluster."""


@dataclass(eq=False)
class MBarrier:
    """`phase` counts the completed phases. `bytes` is the tx-count: bytes expected, and not yet delivered."""

    name: str
    location: int
    expected: int
    pending: int
    phase: int = 0
    bytes: int = 0


class WarpSync(NamedTuple):
    """Each team, the live lanes of a warp that its mask names, has reached a warp-synchronous instruction."""

    teams: list[Array]
    masks: Array
    orders_memory: bool


class Arrive(NamedTuple):
    """With `waits` the lanes stay until it is complete. With `aligned` their whole warp must take part."""

    barrier: NamedBarrier | ClusterBarrier
    waits: bool = False
    aligned: bool = False


class Complete(NamedTuple):
    """A phase ends. The lanes of a named barrier are those that waited, and they go on now."""

    barrier: NamedBarrier | ClusterBarrier | MBarrier


class ClusterWait:
    """The lanes get past `barrier.cluster.wait`."""


class MBarrierUpdate(NamedTuple):
    """`expect` gives the open phase more to wait for, and `complete` delivers bytes. `touch` counts 0 bytes.

    With `after`, the phase also waits for all the work of that kind that the lanes have started.
    """

    barrier: MBarrier
    action: Literal["init", "inval", "arrive", "expect", "complete", "touch"]
    after: Group | None = None


class MBarrierTest(NamedTuple):
    """`done` says which lanes found the phase that they asked for complete."""

    locations: Array
    done: Array


# Asynchronous work


class Group(NamedTuple):
    """A kind of async-group, which `{name}.commit_group` closes, or else the instruction `name` itself."""

    name: str
    has_read_wait: bool  # whether a thread can wait for the reads alone
    work: Literal["copy", "mma", "transfer"] = "copy"  # the last is between registers and tensor memory
    threads: int = 1  # so many start each piece of work together, and a wait by any of them covers all of it


CP_ASYNC = Group("cp.async", has_read_wait=False)
BULK = Group("cp.async.bulk", has_read_wait=True)


class Ranges(NamedTuple):
    """`size` bytes from each of the locations `starts`, on behalf of the lane at the same position."""

    lanes: Array
    starts: Array
    size: int


class RegisterOperands(NamedTuple):
    """The slots that asynchronous work `reads`, and those that it reads and `writes`.

    It needs a `RegisterFence` after other accesses to them, but none after work of the same `shape`.
    """

    reads: tuple[int, ...]
    writes: tuple[int, ...]
    shape: tuple[int, ...]


class TensorMemoryFence(NamedTuple):
    """`tcgen05.fence`, before or `after` a synchronisation of threads."""

    after: bool


class TensorAllocation(NamedTuple):
    """A warp gets or frees these columns of tensor memory, or gives up its block's right to get any."""

    action: Literal["alloc", "dealloc", "relinquish"]
    columns: range
    in_pair: bool


class RegisterFence:
    """`wgmma.fence`."""


class AsyncWork(NamedTuple):
    """Work that goes on after its instruction, and may use its bytes until `completion` says that it is over.

    That is the lanes' open group of some kind, or the open phase of an mbarrier. A reduction updates `writes`
    atomically within `scope`, in elements of `element` bytes. `tensor_map` is the location of the map that
    it follows, if kernels can write there. The work is done with that once its bulk group has read, too.
    Work that `repeats` writes what another lane of the warp has just begun to write by the same instruction.
    """

    proxy: Proxy
    reads: Sequence[Ranges]
    writes: Sequence[Ranges]
    completion: Group | MBarrier
    scope: Scope = Scope.WEAK
    element: int = 0
    tensor_map: int | None = None
    registers: RegisterOperands | None = None
    accumulates: bool | None = None  # for a product in tensor memory: whether it reads its `writes` first
    repeats: bool = False


class Commit(NamedTuple):
    group: Group


class WaitGroup(NamedTuple):
    """All but the latest `pending` groups are complete, or with `only_reads` have read their sources."""

    group: Group
    pending: int
    only_reads: bool


class Exit(NamedTuple):
    """`blocks` are those that have no thread left now."""

    blocks: Array


BarrierEvent = WarpSync | Arrive | Complete | ClusterWait | MBarrierUpdate | MBarrierTest
AsyncEvent = AsyncWork | Commit | WaitGroup | RegisterFence | TensorMapFence | TensorMemoryFence
Event = Access | StrongWrite | Fence | Undefined | BarrierEvent | AsyncEvent | TensorAllocation | Exit
