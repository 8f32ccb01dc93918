"""The figures that a program can ask of its GPU: those of the largest card of the target."""

import ctypes
from typing import Any

from ptxgen.ptx.occupancy import chip
from ptxgen.ptx.targets import Target
from ptxgen.sim.loader import MAX_GRID

DEFAULT_SHARED = 48 << 10
PORTABLE_CLUSTER = 8
# By the major number of the target: GiB of memory, MiB of L2 cache, MHz of the cores and memory, bus width.
_CARDS = {
    7: (32, 6, 1530, 877, 4096),
    8: (80, 40, 1410, 1593, 5120),
    9: (80, 50, 1980, 2619, 5120),
    10: (180, 126, 1965, 3996, 7680),
    12: (96, 128, 2617, 14001, 512),
}
_PRESENT = (
    "CanMapHostMemory ConcurrentKernels UnifiedAddressing StreamPrioritiesSupported GlobalL1CacheSupported "
    "LocalL1CacheSupported ManagedMemory ConcurrentManagedAccess ComputePreemptionSupported GpuOverlap "
    "CooperativeLaunch CanUseHostPointerForRegisteredMem HostRegisterSupported MemoryPoolsSupported"
)
# The fields of `cudaDeviceProp` that are not named like their attribute.
_FIELDS = {
    "major": "ComputeCapabilityMajor",
    "minor": "ComputeCapabilityMinor",
    "sharedMemPerBlock": "MaxSharedMemoryPerBlock",
    "sharedMemPerBlockOptin": "MaxSharedMemoryPerBlockOptin",
    "sharedMemPerMultiprocessor": "MaxSharedMemoryPerMultiprocessor",
    "reservedSharedMemPerBlock": "ReservedSharedMemoryPerBlock",
    "regsPerBlock": "MaxRegistersPerBlock",
    "regsPerMultiprocessor": "MaxRegistersPerMultiprocessor",
    "totalConstMem": "TotalConstantMemory",
    "memPitch": "MaxPitch",
    "memoryBusWidth": "GlobalMemoryBusWidth",
    "persistingL2CacheMaxSize": "MaxPersistingL2CacheSize",
    "accessPolicyMaxWindowSize": "MaxAccessPolicyWindowSize",
    "deviceOverlap": "GpuOverlap",
}


def _card(target: Target) -> tuple[int, ...]:
    return _CARDS[max(major for major in _CARDS if major <= target.number // 10)]


def memory_bytes(target: Target) -> int:
    return _card(target)[0] << 30


def attributes(target: Target, device: int) -> dict[str, int]:
    """By the name of each `cudaDeviceAttr` in lower case, without its prefix. The others are 0."""
    figures, (_, cache, clock, memory_clock, bus) = chip(target), _card(target)
    reserved = 1024 * (target.number >= 80)
    values = {
        **dict.fromkeys(_PRESENT.split(), 1),
        **{f"MaxGridDim{axis}": most for axis, most in zip("XYZ", MAX_GRID, strict=True)},
        **dict.fromkeys(("MaxThreadsPerBlock", "MaxBlockDimX", "MaxBlockDimY"), 1024),
        **dict.fromkeys(
            ("MaxRegistersPerBlock", "MaxRegistersPerMultiprocessor", "TotalConstantMemory"), 65536
        ),
        "MaxBlockDimZ": 64,
        "WarpSize": 32,
        "ComputeCapabilityMajor": target.number // 10,
        "ComputeCapabilityMinor": target.number % 10,
        "MultiProcessorCount": figures.multiprocessors,
        "MaxThreadsPerMultiProcessor": figures.threads,
        "MaxBlocksPerMultiprocessor": figures.blocks,
        "MaxSharedMemoryPerBlock": DEFAULT_SHARED,
        "MaxSharedMemoryPerBlockOptin": target.shared_bytes_per_block,
        "MaxSharedMemoryPerMultiprocessor": target.shared_bytes_per_block + reserved,
        "ReservedSharedMemoryPerBlock": reserved,
        "L2CacheSize": cache << 20,
        "MaxPersistingL2CacheSize": (cache << 20) * 5 // 8,
        "MaxAccessPolicyWindowSize": 128 << 20,
        "ClockRate": clock * 1000,
        "MemoryClockRate": memory_clock * 1000,
        "GlobalMemoryBusWidth": bus,
        "MaxPitch": 2**31 - 1,
        "TextureAlignment": 512,
        "TexturePitchAlignment": 32,
        "AsyncEngineCount": 3,
        "SingleToDoublePrecisionPerfRatio": 2,
        "PciBusId": device + 1,
        "ClusterLaunch": int(target.number >= 90),
    }
    return {name.lower(): value for name, value in values.items()}


def properties(target: Target, device: int, bindings: Any, size: int) -> bytes:
    """A `cudaDeviceProp`, as `cuda.bindings.runtime` lays it out."""
    values, filled = attributes(target, device), bindings.cudaDeviceProp()
    for field in dir(filled):
        if (value := values.get(_FIELDS.get(field, field).lower())) is not None:
            setattr(filled, field, value)
    filled.name, filled.totalGlobalMem = f"ptxgen {target}".encode().ljust(256, b"\0"), memory_bytes(target)
    filled.maxThreadsDim, filled.maxGridSize = [1024, 1024, 64], list(MAX_GRID)
    return ctypes.string_at(filled.getPtr(), size)
