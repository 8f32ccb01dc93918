"""Which operations each instruction becomes, by its name in the instruction table."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from ptxgen.backend import Array
from ptxgen.ptx.effects import Leaf, reads, writes
from ptxgen.ptx.syntax import Address, Name, scalars
from ptxgen.sim import values
from ptxgen.sim.operands.compute import Compute
from ptxgen.sim.operands.decoding import Decoding, split_offset
from ptxgen.sim.ops import (
    access,
    barriers,
    cluster_barriers,
    cluster_launch,
    copies,
    matrices,
    mbarrier,
    setmaxnreg,
    stack,
    tcgen05,
    tensor_allocation,
    tensor_copies,
    tensor_memory,
    warp,
    wgmma,
)
from ptxgen.sim.ops.control import Clock, GridDependency, LaunchDependents, Opaque, Trap, Unmodelled
from ptxgen.sim.state.grid import Op
from ptxgen.sim.state.memory import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, WINDOW_BITS
from ptxgen.sim.state.slots import Slot
from ptxgen.sim.stops import NotModelled
from ptxgen.sim.unspecified import watched
from ptxgen.sim.values import storage

# How far right each of these shifts the time.
_CLOCKS = dict.fromkeys(("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"), 0)
_CLOCKS |= dict.fromkeys(("%clock_hi", "%globaltimer_hi"), 32)
_RANK_FIELD = 0xF << RANK_SHIFT
# Hints, and what concerns other kernels or tools.
_WITHOUT_EFFECT = {
    "nanosleep",
    "prefetch",
    "prefetchu",
    "applypriority",
    "cp.async.bulk.prefetch.tensor",
    "pmevent",
}


def decode(s: Decoding) -> None:
    name = s.effects.name
    if not s.effects.known:
        raise NotModelled
    if name in _OPERATIONS:
        if s.has("aligned") and name.startswith("barrier.cluster"):
            s.emit(warp.Collective())
        s.emit(_OPERATIONS[name](s))
    elif lower := _LOWERINGS.get(name) or _LOWERINGS.get(s.instruction.opcode):
        lower(s)
    elif operation := values.warp_operation(s.instruction):
        s.emit(warp.Exchange(s, watched(operation, s.instruction)))
    elif name not in _WITHOUT_EFFECT:
        _arithmetic(s)


def is_modelled(name: str) -> bool:
    """Whether any form of the instruction table's entry is."""
    by_opcode = {*_LOWERINGS, *values.OPCODES, "bra", "brx", "call", "ret", "exit"}
    return name in {*_OPERATIONS, *_LOWERINGS, *_WITHOUT_EFFECT} or name.partition(".")[0] in by_opcode


def decode_unmodelled(s: Decoding, reason: str) -> None:
    """An instruction that only turns registers into registers need not end the run."""
    instruction, does = s.instruction, s.effects
    acts = does.reads_memory or (does.has_side_effect and does.name not in ("mov", "mma", "wmma.mma"))

    def slots(leaves: Iterable[Leaf]) -> list[int]:
        names = (leaf.text.partition(".")[0] for leaf in leaves if isinstance(leaf, Name))
        return [slot for name in names for slot in s.layout.register(s.names, name) or ()]

    if acts or not does.known or any(isinstance(operand, Address) for operand in instruction.operands):
        s.emit(Unmodelled(reason))
        return
    if does.is_aligned:
        s.emit(warp.Collective()).needs_all_lanes = True
    s.emit(Opaque(reason, slots(reads(instruction)), slots(writes(instruction))))


def _arithmetic(s: Decoding) -> None:
    operation = values.operation(s.instruction)
    if operation is None:
        raise NotModelled
    operation = watched(operation, s.instruction)
    first, *rest = s.instruction.operands
    flat = [part for operand in rest for part in scalars(operand)]
    sources = [s.source(*pair) for pair in zip(flat, operation.sources, strict=False)]
    results = [s.result(*pair) for pair in zip(scalars(first), operation.results, strict=False)]
    carry = [s.hidden("carry", np.dtype(bool))]
    s.compute(
        operation.apply,
        sources + carry * operation.reads_carry,
        results + carry * operation.writes_carry,
        s.instruction.opcode,
    )


def _move(s: Decoding) -> None:
    source = s.operand(1)
    if isinstance(source, Name) and source.text in _CLOCKS:
        s.emit(
            Clock(s.hidden("clock"), s.hidden("tick"), s.result(s.operand(0), s.type), _CLOCKS[source.text])
        )
    elif s.type == "b128":
        sources, results = (
            (s.sources if n else s.results)(s.operand(n), "b32" if len(scalars(s.operand(n))) == 4 else "b64")
            for n in (1, 0)
        )
        s.compute(_REPACK[len(sources), len(results)], sources, results, "mov")
    elif s.has("v2", "v4"):
        s.compute(_copies, s.sources(source, s.type), s.results(s.operand(0), s.type), "mov")
    else:
        _arithmetic(s)


def _copies(*words: Array) -> tuple[Array, ...]:
    return tuple(word.copy() for word in words)


_REPACK: dict[tuple[int, int], Callable[..., tuple[Array, ...]]] = {
    (2, 2): _copies,
    (4, 4): _copies,
    (2, 4): lambda low, high: (low, low >> 32, high, high >> 32),
    (4, 2): lambda a, b, c, d: (b.astype(np.uint64) << 32 | a, d.astype(np.uint64) << 32 | c),
}


def _load(s: Decoding) -> None:
    """A load of a kernel parameter by name is a constant."""
    address = s.operand(1)
    base, offset = split_offset(address.parts[0] if isinstance(address, Address) else address)
    symbol = s.symbol(base)
    if not symbol or symbol.space != "param":
        load = s.emit(access.Load(s))
        if load.is_small_vector and s.layout.whole_vectors:
            parts, part = load.results, f"u{load.size}"
            load.results = [load.make_whole(s)]
            load.writes = tuple(load.results)
            unpack = Compute(
                lambda whole: tuple(whole.copy().view(part).reshape(len(whole), -1).T),
                load.results,
                parts,
                "mov",
            )
            s.ops.insert(s.ops.index(load) + 1, unpack)
        return
    dtype, results = storage(s.type), s.results(s.operand(0), s.type)
    if not 0 <= offset <= symbol.size - len(results) * dtype.itemsize:
        raise NotModelled("this load runs off the end of a parameter")
    offsets = (symbol.offset + offset + n * dtype.itemsize for n in range(len(results)))
    s.compute(_copies, [s.layout.fixed_slot(Slot(dtype, "parameter", at)) for at in offsets], results)


def _store(s: Decoding) -> None:
    store = s.emit(access.Store(s))
    if store.is_small_vector and s.layout.whole_vectors:
        parts, store.sources = store.sources, [store.make_whole(s)]
        store.reads = (*store.controls, *store.sources)
        pack = Compute(
            lambda *words: (np.stack(words, 1).view(f"u{store.size}").ravel(),), parts, store.sources, "mov"
        )
        s.ops.insert(s.ops.index(store), pack)


def _unary(s: Decoding, function: Callable[[Array], Array], result_type: str) -> None:
    source = s.source(s.operand(1), "u64")
    s.compute(lambda value: (function(value),), [source], [s.result(s.operand(0), result_type)])


def _convert_address(s: Decoding) -> None:
    window = np.uint64(SHARED_WINDOW if s.has("shared", "shared::cta", "shared::cluster") else 0)
    convert = np.subtract if s.has("to") else np.add
    _unary(s, lambda address: convert(address, window), s.type)


def _is_in_space(s: Decoding) -> None:
    space = s.choice(("global", "local", "shared", "shared::cta", "shared::cluster"))

    def test(address: Array, rank: Array) -> tuple[Array]:
        owner = address - np.uint64(SHARED_WINDOW) >> RANK_SHIFT
        if space.startswith("shared"):
            return (owner <= _RANK_FIELD >> RANK_SHIFT if space == "shared::cluster" else owner == rank,)
        compare = np.equal if space == "local" else np.greater
        return (compare(address >> WINDOW_BITS, LOCAL_WINDOW >> WINDOW_BITS),)

    sources = [s.source(s.operand(1), "u64"), s.special("%cluster_ctarank")]
    s.compute(test, sources, [s.result(s.operand(0), "pred")])


def _map_address(s: Decoding) -> None:
    def remap(address: Array, rank: Array) -> tuple[Array]:
        return ((address & ~np.uint64(_RANK_FIELD)) + (rank.astype(np.uint64) << RANK_SHIFT),)

    sources = [s.source(s.operand(1), "u64"), s.source(s.operand(2), "u32")]
    s.compute(remap, sources, [s.result(s.operand(0), s.type)])


def _wait_for_all(s: Decoding) -> None:
    s.emit(copies.commit_group(s))
    s.emit(copies.wait_group(s))


_LOWERINGS: dict[str, Callable[[Decoding], None]] = {
    "mov": _move,
    "st": _store,
    "ld": _load,
    "ldu": _load,
    "cvta": _convert_address,
    "isspacep": _is_in_space,
    "mapa": _map_address,
    "getctarank": lambda s: _unary(s, lambda address: (address & _RANK_FIELD) >> RANK_SHIFT, "u32"),
    "createpolicy": lambda s: s.compute(_copies, [s.constant(0)], [s.result(s.operand(0), "b64")]),
    "cp.async.wait_all": _wait_for_all,
    "tensormap.cp_fenceproxy": lambda s: warp.synchronised(s, tensor_copies.CopyAndRelease(s)),
    **{f"tcgen05.{name}": tensor_memory.decode for name in ("ld", "st", "wait::ld", "wait::st")},
    **{
        f"tcgen05.{name}": tensor_allocation.decode
        for name in ("alloc", "dealloc", "relinquish_alloc_permit")
    },
    "clusterlaunchcontrol.query_cancel": cluster_launch.query_cancel,
    "stacksave": lambda s: s.compute(_copies, [stack.depth(s)], [s.result(s.operand(0), s.type)]),
    "stackrestore": lambda s: s.compute(_copies, [s.source(s.operand(0), s.type)], [stack.depth(s)]),
    "wgmma": wgmma.decode,
}

_OPERATIONS: dict[str, Callable[[Decoding], Op]] = {
    "st.bulk": access.Fill,
    "discard": access.Fill,
    "atom": access.Atomic,
    "red": access.Atomic,
    "fence": lambda s: tensor_copies.MapFence(s) if s.has("tensormap::generic") else access.Fence(s),
    "membar": access.Fence,
    "trap": lambda s: Trap(),
    "brkpt": lambda s: Trap(),
    "griddepcontrol.wait": lambda s: GridDependency(),
    "griddepcontrol.launch_dependents": lambda s: LaunchDependents(),
    **dict.fromkeys(
        ("bar", "bar.arrive", "bar.red", "barrier", "barrier.arrive", "barrier.red"), barriers.Barrier
    ),
    "barrier.cluster.arrive": cluster_barriers.ClusterArrive,
    "barrier.cluster.wait": cluster_barriers.ClusterWait,
    "bar.warp": warp.SyncWarp,
    "setmaxnreg.inc": setmaxnreg.SetRegisters,
    "setmaxnreg.dec": setmaxnreg.SetRegisters,
    **dict.fromkeys(("ldmatrix", "stmatrix"), lambda s: warp.Aligned(matrices.Matrix(s))),
    **dict.fromkeys(
        ("wmma.load.a", "wmma.load.b", "wmma.load.c", "wmma.store.d"),
        lambda s: warp.Aligned(matrices.WarpMatrix(s)),
    ),
    "tcgen05.mma": tcgen05.TensorProduct,
    "tcgen05.cp": tcgen05.Copy,
    "tcgen05.commit": tcgen05.Commit,
    "tcgen05.fence::before_thread_sync": tcgen05.fence,
    "tcgen05.fence::after_thread_sync": tcgen05.fence,
    "clusterlaunchcontrol.try_cancel.async": cluster_launch.TryCancel,
    "alloca": stack.Allocate,
    "elect": warp.Elect,
    "activemask": warp.ActiveMask,
    "mbarrier.init": mbarrier.Init,
    "mbarrier.pending_count": mbarrier.PendingCount,
    "mbarrier.inval": mbarrier.Invalidate,
    "mbarrier.arrive": mbarrier.Arrive,
    "mbarrier.arrive_drop": mbarrier.Arrive,
    "mbarrier.expect_tx": mbarrier.Transact,
    "mbarrier.complete_tx": mbarrier.Transact,
    "mbarrier.test_wait": mbarrier.Test,
    "mbarrier.try_wait": mbarrier.Test,
    "cp.async": copies.Copy,
    "cp.async.commit_group": copies.commit_group,
    "cp.async.wait_group": copies.wait_group,
    "cp.async.mbarrier.arrive": mbarrier.ArriveAfterCopies,
    "cp.async.bulk": copies.BulkCopy,
    "cp.reduce.async.bulk": copies.BulkCopy,
    "cp.async.bulk.prefetch": copies.BulkPrefetch,
    "cp.async.bulk.commit_group": copies.commit_group,
    "cp.async.bulk.wait_group": copies.wait_group,
    "cp.async.bulk.tensor": tensor_copies.TensorCopy,
    "cp.reduce.async.bulk.tensor": tensor_copies.TensorCopy,
    "tensormap.replace": tensor_copies.Replace,
    "st.async": copies.AsyncStore,
    "red.async": copies.AsyncStore,
}
