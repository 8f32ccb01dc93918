"""The program's allocations. The host has its own copy of those that it can touch: pinned and managed ones.

Its writes are found by comparing the two copies. Its reads are found by protecting the pages that the device
may still be writing.
"""

import mmap
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ptxgen.backend import POISON, Array, Buffer
from ptxgen.extents import Extents
from ptxgen.runtime.findings import Findings
from ptxgen.runtime.host import Host, Stack
from ptxgen.sim.state.memory import CAPACITY, WINDOW_BITS, Memory
from ptxgen.sizes import round_up

Kind = Literal["device", "pooled", "variable", "managed", "pinned", "registered"]

# These windows of addresses lie between the simulator's own and a process's code, so a host can map them.
# All others lie above every address of the host's.
_MAPPABLE, FIRST_DEVICE_WINDOW = range(16, 1024), 1 << 48 - WINDOW_BITS
_MAP_FIXED_NOREPLACE = 0x100000
_QUARANTINE = 16 << 20
# What new host memory holds. A word that still does counts as never written.
_UNTOUCHED = np.array([0xCD, 0xAB, 0xF1, 0xFF], np.uint8)


@dataclass(eq=False)
class Pool:
    """Of stream-ordered memory. Only `cudaMemPoolSetAccess` maps it to `peers`."""

    device: int
    peers: set[int] = field(default_factory=set)


@dataclass(eq=False)
class Allocation:
    """`seen` is what the host's copy, at `host_address`, last held. `freed` is the operation that did."""

    buffer: Buffer
    name: str
    kind: Kind
    device: int
    stack: Stack
    host_address: int = 0
    pool: Pool | None = None
    is_static: bool = False  # a `__managed__` variable
    seen: Array = field(default_factory=lambda: np.zeros(0, np.uint8))
    freed: tuple[int, Stack] | None = None

    @property
    def extents(self) -> Extents:
        return Extents.of(self.buffer.address, self.buffer.size)


class Contents(NamedTuple):
    data: Array
    unwritten: Array


class Allocations:
    def __init__(self, memory: Memory, host: Host, findings: Findings) -> None:
        self.memory, self._host, self._findings = memory, host, findings
        memory.next_window, memory.unwritten = FIRST_DEVICE_WINDOW, np.zeros(CAPACITY, bool)
        self.unwritten = memory.unwritten
        self.all: dict[int, Allocation] = {}  # by window
        self.shared: list[Allocation] = []  # with the host
        self.peers: set[tuple[int, int]] = set()  # the first device has mapped the second's memory
        self.resets: set[Stack] = set()  # the calls of `cudaDeviceReset`
        self._mappable, self._count = deque(_MAPPABLE), 0
        self._quarantine: deque[Allocation] = deque()
        self._protected = Extents.union([])

    def allocate(self, size: int, kind: Kind, device: int, registered: int = 0) -> Allocation:
        is_mapped = kind in ("managed", "pinned")
        if self.memory.top + size > CAPACITY // 2:
            raise self._findings.unknown(
                f"the buffers need more than {CAPACITY >> 21} MiB: give the program a smaller size"
            )
        if is_mapped and not self._mappable:
            raise self._findings.unknown(f"the program has over {len(_MAPPABLE)} pinned and managed buffers")
        self._count += 1
        window = self._mappable.popleft() if is_mapped else None
        held = self.memory.allocate(size, f"buffer {self._count}", fill=POISON, window=window)
        self.all.pop(held.address >> WINDOW_BITS, None)  # the window may have been used before
        new = self.adopt(Buffer(held.address, size), held.name, kind, device)
        self.memory.set_unwritten(new.buffer, kind != "registered")
        if is_mapped:
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED_NOREPLACE
            if (
                self._host.call("mmap", held.address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1)
                != held.address
            ):
                raise self._findings.unknown(f"the host's memory has no room at {held.address:#x}")
            self._host.write(held.address, np.resize(_UNTOUCHED, size).tobytes())
        if is_mapped or registered:
            new.host_address = registered or held.address
            self.memory.view(new.buffer)[:] = new.seen = self._host_copy(new)
            self.shared.append(new)
        return new

    def adopt(self, buffer: Buffer, name: str, kind: Kind, device: int) -> Allocation:
        return self.all.setdefault(
            buffer.address >> WINDOW_BITS, Allocation(buffer, name, kind, device, self._findings.stack)
        )

    def release(self, freed: Allocation) -> None:
        """The latest buffers stay for a while, so that a use of one is known for what it is."""
        if freed in self.shared:
            self.shared.remove(freed)
            self.protect(Extents.union([]))
            if freed.kind != "registered":
                self._host.call("munmap", freed.host_address, freed.buffer.size)
        self._quarantine.append(freed)
        while len(self._quarantine) > 64 or sum(old.buffer.size for old in self._quarantine) > _QUARANTINE:
            address = self._quarantine.popleft().buffer.address
            self.memory.free(address)
            if address >> WINDOW_BITS in _MAPPABLE:
                self._mappable.append(address >> WINDOW_BITS)

    def at(self, address: int) -> Allocation | None:
        """The allocation that a device address lies in or near, freed or not."""
        return self.all.get(address + (1 << WINDOW_BITS - 1) >> WINDOW_BITS)

    def on_device(self, address: int) -> int:
        """The device's address for one of the host's. They differ only for registered memory."""
        for held in self.shared:
            if 0 <= address - held.host_address < held.buffer.size:
                return held.buffer.address + address - held.host_address
        return address

    def may_reach_host(self, arguments: Iterable[object]) -> bool:
        """Whether a kernel with these arguments could find memory that is shared with the host."""
        parts = self.memory.bytes[: self.memory.top], *(np.asarray(a).ravel().view("u1") for a in arguments)
        words = [part[: len(part) // 8 * 8].view(np.uint64) for part in parts]
        return any(
            held.is_static
            or any((w - np.uint64(held.buffer.address) <= held.buffer.size).any() for w in words)
            for held in self.shared
        )

    def describe(self, address: int) -> str:
        held = self.memory.allocations.get(address >> WINDOW_BITS)
        return f"byte {address - held.address} of {held.name}" if held else f"address {address:#x}"

    def indices(self, extents: Extents) -> slice | Array:
        """Into the simulator's bytes."""
        starts = self.memory.locate(extents.starts, 0)[0]
        return Extents(starts, starts + extents.ends - extents.starts).indices()

    def load(self, extents: Extents) -> Contents:
        at = self.indices(extents)
        return Contents(self.memory.bytes[at].copy(), self.unwritten[at].copy())

    def store(self, extents: Extents, contents: Contents) -> None:
        at = self.indices(extents)
        self.memory.bytes[at], self.unwritten[at] = contents

    def host_writes(self) -> Iterator[tuple[Extents, Array]]:
        """The bytes that the host has changed since it was last asked, and their values."""
        for held in self.shared:
            now = self._host_copy(held)
            if (changed := now != held.seen).any():
                held.seen = now
                # A byte may get the value that it had, so a word's first write counts for all of it.
                words = np.logical_or.reduceat(changed, np.arange(0, len(now), len(_UNTOUCHED)))
                changed |= words.repeat(len(_UNTOUCHED))[: len(now)] & self.memory.is_unwritten(held.buffer)
                yield Extents.where(changed, held.buffer.address), now[changed]

    def show_host(self, written: Extents) -> None:
        """Bring the host's copy of these bytes up to date."""
        for held in self.shared:
            if part := written.within(held.buffer.address, held.buffer.size):
                # One write serves all the ranges, unless another thread may be changing the bytes between.
                if not self._host.has_threads:
                    part = Extents(part.starts[:1], part.ends[-1:])
                data = self.memory.view(held.buffer)
                for start, end in (np.column_stack((part.starts, part.ends)) - held.buffer.address).tolist():
                    held.seen[start:end] = data[start:end]
                    self._host.write(held.host_address + start, data[start:end].tobytes())

    def protect(self, written: Extents) -> None:
        """Have the host signal any access to the pages of these bytes, and to no others."""
        page, wanted = mmap.PAGESIZE, []
        for held in self.shared:
            part, first = written.within(held.buffer.address, held.buffer.size), held.host_address
            starts, ends = (at + (first - held.buffer.address) for at in (part.starts, part.ends))
            pages = Extents.merged(starts // page * page, -(-ends // page) * page)
            if held.kind == "registered":  # its first and last pages hold other data, perhaps a stack
                low, high = round_up(first, page), (first + held.buffer.size) // page * page
                if part and (starts[0] < low or ends[-1] > high):
                    self._findings.assume("the host does not read the ends of registered memory too early")
                pages = pages.within(low, max(high - low, 0))
            wanted.append(pages)
        if (new := Extents.union(wanted)) != self._protected:
            for pages, access in ((self._protected, mmap.PROT_READ | mmap.PROT_WRITE), (new, 0)):
                for start, end in zip(pages.starts.tolist(), pages.ends.tolist(), strict=True):
                    self._host.call("mprotect", start, end - start, access)
            self._protected = new

    def is_protected(self, address: int) -> bool:
        return bool(self._protected.within(address, 1))

    def _host_copy(self, held: Allocation) -> Array:
        return np.frombuffer(bytearray(self._host.read(held.host_address, held.buffer.size)), np.uint8)
