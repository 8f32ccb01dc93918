"""Turns a user's `.cu` or `.ptx` file and `--arg` values into one launch, and verifies it.

This is the top layer, and the only one that reads files or runs a compiler.
"""

from __future__ import annotations

import importlib
import math
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, TypeVar

from ptxgen.diagnostics.text import counted
from ptxgen.errors import CompileError, InputError, LaunchError, UnavailableError
from ptxgen.ptx.parser import load_grammar
from ptxgen.ptx.targets import Target
from ptxgen.sim.api import Budgets
from ptxgen.sizes import parse_bytes
from ptxgen.verify.inputs.debug_build import debug_steps, hidden_faults, may_hide_faults
from ptxgen.verify.inputs.kernels import Kernel, compile_kernel, find_kernel
from ptxgen.verify.inputs.loop_variables import with_loop_variables_unset
from ptxgen.verify.inputs.program import read_ptx, read_source
from ptxgen.verify.report.waivers import Waivers

if TYPE_CHECKING:
    from ptxgen.backend import Dim3
    from ptxgen.verify.inputs.arguments import Given
    from ptxgen.verify.inputs.host_arrays import HostArrays
    from ptxgen.verify.report import Report

__all__ = ["verify_file"]


T = TypeVar("T")
Shape = int | Sequence[int]


def verify_file(
    path: str | os.PathLike[str],
    *,
    grid: Shape,
    block: Shape,
    arguments: Sequence[Given] = (),
    variables: Mapping[str, Given] | None = None,
    seed: int = 0,
    kernel: str | None = None,
    cluster: Shape | None = None,
    shared_bytes: int | str = 0,
    arch: str | None = None,
    defines: Sequence[str] | Mapping[str, object] = (),
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    std: str | None = None,
    flags: Sequence[str] = (),
    ignore: Sequence[str] = (),
    budgets: Budgets | None = None,
    progress: Callable[[int, int], None] | None = None,
    timeline: bool = False,
    strict: bool = False,
) -> Report:
    """What `ptxgen verify` does. `arguments` are words as for `--arg`, arrays, tuples or `TensorMap`s.

    `progress` is told the steps so far and the schedule. Raises `InputError` or `UnavailableError`.
    """
    target, waivers = Target.parse(arch) if arch else None, Waivers(_listed(ignore))
    shape, clustered = (
        (_dim3(grid, "grid"), _dim3(block, "block")),
        _dim3(cluster, "cluster") if cluster else None,
    )
    shared_bytes, variables = parse_bytes(str(shared_bytes)), variables or {}
    folders = [*map(Path, _listed(include_dirs))]
    load = partial(_load, Path(path), kernel, target, _macros(defines), folders, std)
    with ThreadPoolExecutor(1) as meanwhile:
        meanwhile.submit(_prepare_verifier)
        found = load(_listed(flags))

    from ptxgen.backend import Launch
    from ptxgen.sim.api import decoded, flow_of
    from ptxgen.verify.inputs.arguments import Reader, arrays_in
    from ptxgen.verify.inputs.variables import set_variable
    from ptxgen.verify.report import Report
    from ptxgen.verify.values.unwritten_registers import has_unwritten_registers
    from ptxgen.verify.verifier import Verifier

    def verify(found: Kernel, budgets: Budgets, *, is_debug_build: bool) -> tuple[Report, HostArrays | None]:
        binary, results = found.binary, None
        verifier = Verifier(
            binary.target,
            budgets=budgets,
            progress=progress,
            timeline=timeline,
            strict=strict,
            checks_results=bool([*arrays_in(arguments)]),
            waives=waivers,
            is_lenient=is_debug_build,
        )
        untouched = verifier.verification
        try:
            reader = Reader(verifier, [*arguments, *variables.values()], seed)
            values = reader.arguments(found, arguments)
            for name, value in variables.items():
                set_variable(found, name, value, reader, verifier)
            verifier.launch(
                Launch(binary, found.entry, *shape, values, clustered, shared_bytes, found.is_cooperative)
            )
            results = reader.arrays
        except LaunchError as error:
            if verifier.verification == untouched:
                message = error.message.replace(f"`{found.entry}`", f"`{found.name}`")
                raise InputError(message, path=path, help=error.help) from None
        subject = (
            f"{found.name} on {binary.target}, {counted(blocks, 'block')} of {counted(threads, 'thread')}"
        )
        return Report(subject, verifier.verification, verifier.timelines), results

    budgets, (blocks, threads) = budgets or Budgets(), (math.prod(size) for size in shape)
    deadline = monotonic() + budgets.timeout
    report, results = verify(found, budgets, is_debug_build=False)
    time_left = deadline - monotonic()
    if report.verification.verdict != "fault" and time_left > 0 and may_hide_faults(found.binary):
        steps = min(budgets.steps, debug_steps(blocks * threads))
        budgets = replace(budgets, steps=steps, schedules=1, timeout=time_left)
        with suppress(InputError, UnavailableError):
            program = decoded(found.binary, found.entry)
            # Within a poll, any load of an unset value counts as a use.
            rewrite = str if any(map(flow_of(program).polls, program.code)) else with_loop_variables_unset
            other, _ = verify(load([*_listed(flags), "-G"], rewrite), budgets, is_debug_build=True)
            findings, only_stores = other.verification.diagnostics, has_unwritten_registers(program)
            if hidden := tuple(hidden_faults(findings, found.binary, only_stores=only_stores)):
                return replace(other, verification=replace(other.verification, diagnostics=hidden))
    if results:
        results.copy_back()
    return report


def _listed(items: Sequence[T]) -> Sequence[T]:
    """One string or path stands for a list of it, and not for its letters."""
    return [items] if isinstance(items, str | os.PathLike) else items  # type: ignore[list-item]


def _dim3(size: Shape, name: str) -> Dim3:
    try:
        sizes = [*map(operator.index, size if isinstance(size, Iterable) else [size])]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3:
        raise InputError(f"`{name}` takes one to three whole numbers, not {size!r}")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


def _macros(defines: Sequence[str] | Mapping[str, object]) -> Sequence[str]:
    if not isinstance(defines, Mapping):
        return _listed(defines)
    values = {name: int(value) if isinstance(value, bool) else value for name, value in defines.items()}
    return [name if value is None else f"{name}={value}" for name, value in values.items()]


def _prepare_verifier() -> None:
    """This takes about as long as compiling, so it runs beside the compiler, and this module imports late."""
    load_grammar()
    importlib.import_module("ptxgen.verify.verifier")


def _load(
    path: Path,
    kernel: str | None,
    target: Target | None,
    defines: Sequence[str],
    folders: Sequence[Path],
    std: str | None,
    flags: Sequence[str],
    rewrite: Callable[[str], str] = str,
) -> Kernel:
    try:
        if path.suffix.lower() != ".ptx":
            source = read_source(path, target, defines, folders, std, flags)
            return compile_kernel(replace(source, text=rewrite(source.text)), kernel)
        if defines or folders or std or flags:
            raise InputError(
                "-D, -I, --std and --flag have no effect on PTX",
                path=path,
                help="verify the .cu file instead",
            )
        return find_kernel(read_ptx(path, target), kernel)
    except CompileError as error:  # its exit status would read as a fault
        raise InputError(error.message, path=error.path, line=error.line, help=error.help) from None
