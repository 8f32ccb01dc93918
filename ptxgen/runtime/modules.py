"""The PTX in a program's fat binaries, and its kernels."""

import ctypes
import functools
import json
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ptxgen.binary import Binary
from ptxgen.cuda import cache
from ptxgen.cuda.nvrtc import Output
from ptxgen.errors import InputError, UnavailableError
from ptxgen.files import stamp_of
from ptxgen.ptx.parser import only_kernel
from ptxgen.ptx.targets import Target
from ptxgen.runtime.build import FLAGS_HELP
from ptxgen.runtime.host import Host
from ptxgen.sim.loader import decoded
from ptxgen.sim.state.grid import Program
from ptxgen.verify.inputs import nvcc, tools
from ptxgen.verify.inputs.program import OLDEST_TARGET, with_plain_paths
from ptxgen.verify.report.names import plain_name, short_name

# Of an entry: its kind, the sizes of its header, its data and that when compressed, flags, the full size.
_ENTRY = struct.Struct("<H2xIQI20xQ8xQ")
_PTX, _LZ4, _ZSTD = 1, 0x2000, 0x8000
_TARGET = re.compile(r"^\s*\.target\s+sm_(\d+)([af]?)", re.M)


class Module:
    """One source file's device code. `versions` has its PTX for each target that it was built for."""

    def __init__(self, host: Host, wrapper: int, number: int) -> None:
        (start,) = host.get(wrapper + 8, "Q")
        header, size = host.get(start, "6xHQ")
        self._executable, self._number = host.executable, number
        self._data = host.read(start + header, size)

    @functools.cached_property
    def versions(self) -> dict[Target, str]:
        texts = (data.rstrip(b"\0").decode(errors="replace") for data in _ptx_in(self._data))
        return {Target(int(found[1]), found[2]): text for text in texts if (found := _TARGET.search(text))}

    @functools.cache  # noqa: B019 (a module lasts as long as its program)
    def binary(self, device: Target) -> Binary:
        """With the PTX that the driver would choose."""
        program = self._executable
        fitting = [t for t in self.versions if (t.runs_on(device) if t.suffix else t.number <= device.number)]
        if not fitting or device < OLDEST_TARGET:
            others = f" for {device}, only for {', '.join(map(str, self.versions))}" if self.versions else ""
            raise InputError(f"this program has no PTX{others}", path=program.name, help=FLAGS_HELP)
        ptx = with_plain_paths(nvcc.renamed(self.versions[max(fitting)], program.renamed), program.name)
        name = program.name if program.source else f"{program.name}.{self._number}.ptx"
        # Two files with equal PTX still have their own variables.
        ptx += f"\n// module {self._number}\n"
        return Binary(name, max(device, max(fitting)), ptx, source=program.source, types=program.types)


@dataclass(eq=False)
class Function:
    """A kernel. `attributes` are those that the program has set, by device and `cudaFuncAttribute`."""

    module: Module
    entry: str
    target: Target | None = None
    attributes: dict[tuple[int, int], int] = field(default_factory=dict)

    @functools.cached_property
    def name(self) -> str:
        return short_name(plain_name(self.entry))

    @functools.cached_property
    def binary(self) -> Binary:
        """ptxas has judged this kernel, and counted its registers."""
        assert self.target
        whole = self.module.binary(self.target)
        alone = replace(whole, ptx=only_kernel(whole.ptx, self.entry))
        entry = cache.entry_for(
            "registers", self.entry, alone.ptx, str(alone.target), stamp_of([tools.find("ptxas") or ""])
        )
        if not (stored := cache.load(entry)):
            stored = Output(True, json.dumps(tools.assemble(alone).registers.get(self.entry, 0)), "", b"")
            cache.store(entry, stored)
        return replace(whole, registers={self.entry: count} if (count := json.loads(stored.log)) else {})

    @functools.cached_property
    def program(self) -> Program:
        return decoded(self.binary, self.entry)


def _ptx_in(data: bytes) -> Iterator[bytes]:
    at = 0
    while at + _ENTRY.size <= len(data):
        kind, header, size, compressed, flags, whole = _ENTRY.unpack_from(data, at)
        body, at = data[at + header : at + header + size], at + max(header + size, 1)
        if kind == _PTX:
            yield _expanded(body[:compressed], whole, flags) if flags & (_LZ4 | _ZSTD) else body


def _expanded(data: bytes, size: int, flags: int) -> bytes:
    result, sizes = ctypes.create_string_buffer(size), [*map(ctypes.c_size_t, (size, len(data)))]
    try:
        if flags & _ZSTD:
            ctypes.CDLL("libzstd.so.1").ZSTD_decompress(result, sizes[0], data, sizes[1])
        else:
            ctypes.CDLL("liblz4.so.1").LZ4_decompress_safe(data, result, len(data), size)
    except OSError as error:
        raise UnavailableError(
            f"the program's PTX is compressed: {error}", help="build it with -no-compress"
        ) from None
    return result.raw
