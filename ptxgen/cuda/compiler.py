"""CUDA C++ to PTX and a cubin: in child processes, in parallel, and cached."""

from __future__ import annotations

import atexit
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ptxgen.binary import Binary
from ptxgen.cuda import cache, headers, log, nvrtc
from ptxgen.errors import CompileError, UnavailableError
from ptxgen.ptx.targets import Target
from ptxgen.worker import Worker, WorkerDied, WorkerPool

T = TypeVar("T")

TIMEOUT_S = 300
# libcu++ unrolls its type lists further for NVRTC than for nvcc, which doubles the time to include it.
_UNROLL_AS_FOR_NVCC = "-D_CCCL_META_UNROLL_LIMIT=10"
_OPTIONS = ("--device-int128", "--ptxas-options=-v", _UNROLL_AS_FOR_NVCC)
_AS_IN_NVCC = f"--pre-include={headers.IMPLICIT}"
# What can name a file outside the toolkit's folders: quotes, a macro, or a path that leaves them.
_LOCAL_INCLUDE = re.compile(
    r"(?:(?:#|%:)(?:\s|/\*.*?\*/)*include\w*|__has_include\s*\()\s*(?:[^<\s\w]|\b\w|<[./])"
)
_NAMES_FILES = re.compile(r"-I|-[^D].*(?:include|pch|file)|-include")


@dataclass(frozen=True)
class Source:
    """`headers` holds the text of includes that are not on disk, beside the stand-ins for the standard ones.

    Line info records absolute paths.
    """

    name: str
    text: str
    target: Target
    options: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    line_info: bool = True
    standard: str = "c++17"


@functools.cache
def toolkit() -> nvrtc.Toolkit:
    """Raises `UnavailableError` where there is no NVRTC."""
    try:
        return _in_child(nvrtc.describe)
    except WorkerDied as death:
        raise UnavailableError(f"loading NVRTC {death}", help=nvrtc.INSTALL_HELP) from None


def compile_source(source: Source) -> Binary:
    """Raises `CompileError` at the C++ line, or `UnavailableError` if no compiler here knows the target."""
    found = toolkit()
    if source.target.number not in found.architectures:
        extra = "cu12" if found.version >= (13, 0) else "cu13"
        raise UnavailableError(
            "NVRTC {}.{} cannot compile for {}".format(*found.version, source.target),
            help=f"install `ptxgen[{extra}]` instead",
        )
    output = _build(source, str(source.target))
    if not output.succeeded and "is undefined" in output.log and _AS_IN_NVCC not in source.options:
        # Only now, because sources that are written for NVRTC define these names themselves.
        return compile_source(replace(source, options=(_AS_IN_NVCC, *source.options)))
    if not output.succeeded:
        if log.blames_ptx(output.log) and not source.line_info:
            return compile_source(replace(source, line_info=True))
        virtual = str(source.target).replace("sm_", "compute_")
        ptx = _build(source, virtual).ptx if log.blames_ptx(output.log) else ""
        raise log.failure(source.name, output.log, ptx)
    return Binary(
        source.name,
        source.target,
        output.ptx,
        output.cubin,
        log.registers(output.log),
        log.warnings(output.log),
        source.text,
        spills=log.spills(output.log),
    )


def try_to_compile(source: Source) -> Binary | CompileError | UnavailableError:
    try:
        return compile_source(source)
    except (CompileError, UnavailableError) as error:
        return error


def compile_all(sources: Iterable[Source]) -> Iterator[Binary | CompileError | UnavailableError]:
    """One answer for each source, in order. A failure does not stop the others."""
    toolkit()
    with WorkerPool() as pool:
        yield from pool.map(try_to_compile, sources)


def _build(source: Source, architecture: str) -> nvrtc.Output:
    folders = (*source.include_dirs, *toolkit().include_dirs)
    options = (f"-arch={architecture}", f"--std={source.standard}", *_OPTIONS, *source.options)
    options += tuple(f"-I{folder}" for folder in folders)
    options += ("-lineinfo",) if source.line_info else ()
    # Where there is a driver, NVRTC has a cache of its own, whose hits lack ptxas's registers and warnings.
    options += ("--no-cache",) if toolkit().version >= (12, 9) else ()
    request = (source.name, source.text, {**headers.stand_ins(), **source.headers}, options)
    cacheable = not _reads_own_headers(source)
    entry = cache.entry_for(toolkit().build, *request)
    if cacheable and (cached := cache.load(entry)):
        return cached
    try:
        output = _in_child(nvrtc.build, *request)
    except WorkerDied as death:
        raise CompileError(
            f"NVRTC {death}", path=source.name, help="`ptxgen lint` may find the statement that causes it"
        ) from None
    if cacheable and output.succeeded:
        cache.store(entry, output)
    return output


def _reads_own_headers(source: Source) -> bool:
    """NVRTC does not say which files it read, so the cache could not see one of the user's change."""
    flags = (option for option in source.options if option != _AS_IN_NVCC)
    texts = (re.sub(r"\\\r?\n", "", text) for text in (source.text, *source.headers.values()))
    return any((*source.include_dirs, *map(_NAMES_FILES.match, flags), *map(_LOCAL_INCLUDE.search, texts)))


_idle: list[Worker] = []


def _in_child(function: Callable[..., T], *arguments: object) -> T:
    try:
        worker = _idle.pop()
    except IndexError:
        worker = Worker()
        atexit.register(worker.stop)
    try:
        return worker.call(function, *arguments, timeout=TIMEOUT_S)
    finally:
        _idle.append(worker)
