"""Builds a program, runs it to its end or its first fault, and says what was found."""

import os
import platform
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ptxgen.diagnostics import Note
from ptxgen.diagnostics.text import counted
from ptxgen.diagnostics.verdict import Verification, combine
from ptxgen.errors import CompileError, InputError, UnavailableError
from ptxgen.ptx.targets import Target
from ptxgen.runtime import build, calls
from ptxgen.runtime.findings import Findings, Stop
from ptxgen.runtime.host import BadPointer, Ended, Host, Request
from ptxgen.runtime.launcher import Launcher
from ptxgen.runtime.operations import Kernel
from ptxgen.runtime.state import Runtime
from ptxgen.sim.api import Budgets, Place
from ptxgen.verify.inputs.program import read_source
from ptxgen.verify.report import KernelSummary, Report
from ptxgen.verify.report.waivers import Waivers

_MOST_TIMELINES = 8
_NOT_RUN = Verification("unknown")
_THREADS = "what one host thread has waited for is also complete for the others"


@dataclass(frozen=True)
class Settings:
    """`output` is the descriptor for the program's standard output. `status` is told what is going on."""

    arguments: Sequence[str] = ()
    arch: str | None = None
    devices: int = 1
    defines: Sequence[str] = ()
    include_dirs: Sequence[str] = ()
    std: str | None = None
    flags: Sequence[str] = ()
    ignore: Sequence[str] = ()
    strict: bool = False
    timeline: bool = False
    budgets: Budgets = Budgets()  # noqa: RUF009 (it is frozen)
    host_timeout: float = 60
    max_launches: int = 10_000
    output: int = 1
    status: Callable[[str], None] = lambda _: None


def execute(path: Path, settings: Settings) -> Report:
    """What `ptxgen exec` does. Raises `InputError` or `UnavailableError`."""
    if sys.platform != "linux":
        raise UnavailableError("`ptxgen exec` needs Linux")
    target, waivers = Target.parse(settings.arch) if settings.arch else None, Waivers(settings.ignore)
    with tempfile.TemporaryDirectory() as name:
        try:
            settings.status(f"building {path}")
            executable, target = _executable(path, target, settings, Path(name))
            libraries = build.libraries_for(executable, calls.covered(), Path(name))
            host = Host(executable, settings.arguments, libraries, settings.host_timeout, settings.output)
            try:
                return _Execution(host, target, waivers, settings).run()
            finally:
                host.close()
        except CompileError as error:  # its exit status would read as a fault
            raise InputError(error.message, path=error.path, line=error.line, help=error.help) from None


def _executable(
    path: Path, target: Target | None, settings: Settings, folder: Path
) -> tuple[build.Executable, Target | None]:
    options = settings.defines, [*map(Path, settings.include_dirs)], settings.std, settings.flags
    if path.suffix.lower() == ".cu":
        source = read_source(path, target, *options)
        return build.build(source, calls.covered(), folder), source.target
    with path.open("rb") as file:
        if file.read(4) != b"\x7fELF":
            raise InputError("this is neither a .cu file nor an executable", path=path)
    if any(options):
        raise InputError("-D, -I, --std and --flag have no effect on an executable", path=path)
    return build.Executable(path, str(path)), target


class _Execution:
    def __init__(self, host: Host, target: Target | None, waivers: Waivers, settings: Settings) -> None:
        self._host, self._waivers, self._settings = host, waivers, settings
        self._findings = Findings(host, waivers, strict=settings.strict)
        self._runtime = Runtime(
            host, self._findings, target, settings.devices, settings.max_launches, self._launcher
        )
        self._started = time.monotonic()
        host.answer = self._answer

    def run(self) -> Report:
        self._settings.status(f"running {self._host.executable.name}")
        status = None
        try:
            self._host.serve()
        except Ended:
            if self._runtime.has_started and self._host.process.returncode >= 0:
                self._findings.stack = ()
                try:
                    self._runtime.schedule.end()
                except (Stop, Ended, BadPointer):
                    return self._report(None)
                for stream in (stream for stream in self._runtime.streams.all if stream.captured):
                    self._findings.unknown(
                        f"{stream.name} is still being captured, so its work has never run"
                    )
            if (status := self._host.process.returncode) < 0:
                self._findings.stack = ()
                self._ended_by(-status, 0)
                status = None
        except Stop:
            pass
        return self._report(status)

    def _launcher(self, target: Target) -> Launcher:
        settings = self._settings

        def progress(steps: int, schedule: int) -> None:
            queue, seconds = self._runtime.schedule, time.monotonic() - self._started
            names = " and ".join(kernel.title for kernel in queue.running)
            where = f"schedule {schedule}, {counted(steps, 'step')}, {seconds:.0f} s"
            settings.status(f"launch {len(queue.kernels)}, {names}: {where}")

        options = {"timeline": settings.timeline, "strict": settings.strict}
        return Launcher(target, budgets=settings.budgets, progress=progress, waives=self._waivers, **options)

    def _answer(self, request: Request) -> int:
        runtime = self._runtime
        if request.name == "signal":
            return self._on_signal(request)
        runtime.request, self._findings.stack = request, request.stack
        if request.process != self._host.process.pid:
            raise self._findings.unknown("a child process calls CUDA, which is not covered: run it by itself")
        result = calls.answer(runtime)
        if len(runtime.threads) > 1:
            self._findings.assume(_THREADS)
        if runtime.has_started:
            runtime.schedule.protect()
        return result

    def _on_signal(self, request: Request) -> int:
        """Says that the access may go on, if it only met a page that is protected."""
        (number, address), runtime = request.words[:2], self._runtime
        # The handler, its caller and the kernel's frame come first. The next is no return address.
        self._findings.stack = (request.stack[3] + 1, *request.stack[4:])
        if number == signal.SIGSEGV and runtime.has_started and runtime.allocations.is_protected(address):
            runtime.schedule.host_reads(address)
            if platform.machine() != "x86_64":  # the page stays open
                self._findings.assume("the host reads nothing else too early on a page that a kernel writes")
            return 1
        self._ended_by(number, address)
        raise Stop

    def _ended_by(self, number: int, address: int) -> None:
        if self._host.seconds > self._host.limit:
            self._findings.unknown(
                f"the host code is still running after {self._host.limit:g} s: "
                "if it is not in an endless loop, give `ptxgen exec` a higher --host-timeout"
            )
            return
        message = f"the host code ends with signal {number} ({signal.strsignal(number)})"
        help = "look for the cause as on a GPU; a kernel reads and writes only memory that CUDA has allocated"
        if number == signal.SIGSEGV:
            help = "check the pointer; the host cannot use one from `cudaMalloc`, nor one that has been freed"
        if not self._findings.fault("host-crash", message, help, Place(self._findings.span())):
            self._findings.unknown("the crash is waived, but nothing after it is checked")

    def _report(self, status: int | None) -> Report:
        runtime, name = self._runtime, self._host.executable.name
        kernels = runtime.schedule.kernels if runtime.has_started else []
        if output := "".join(kernel.output for kernel in kernels):
            os.write(self._settings.output, output.encode())
        parts = [*(_verification(kernel) for kernel in kernels), *self._findings.parts]
        if not any(kernel.launch for kernel in kernels) and status is not None:
            parts.append(Verification("unknown", reasons=(Note("the program launched no kernel"),)))
        if status is None:  # whatever else was found, the rest of the program is unchecked
            parts.append(_NOT_RUN)
        launches = [
            {"kernel": k.function.name, "verdict": _verification(k).verdict, "repeated": k.is_repeat}
            for k in kernels
        ]
        verification = replace(
            combine(parts),
            facts={"exit_status": status, "launches": launches},
            unreached=runtime.launcher.verification.unreached if kernels else (),
        )
        # The last launch of each kernel, since a fault ends the program.
        timelines = [
            *{
                kernel.function: kernel.timeline
                for kernel in kernels
                if kernel.timeline and kernel.timeline.events
            }.values()
        ]
        binaries = (kernel.function.binary for kernel in kernels)
        sources = {f"{binary.name}{'.ptx' * bool(binary.source)}": binary.ptx for binary in binaries}
        devices = f"{runtime.devices} devices of " * (runtime.devices > 1)
        subject = f"{name} on {devices}{runtime.target}, {len(kernels):,} launch{'es' * (len(kernels) != 1)}"
        return Report(subject, verification, timelines[-_MOST_TIMELINES:], sources, _summaries(kernels))


def _verification(kernel: Kernel) -> Verification:
    return kernel.verification or _NOT_RUN


def _summaries(kernels: Sequence[Kernel]) -> list[KernelSummary]:
    alike: dict[tuple[str, str, str], list[Kernel]] = {}
    for kernel in kernels:
        verdict = _verification(kernel).verdict if kernel.verification and kernel.launch else "not run"
        alike.setdefault((kernel.function.name, kernel.shape, verdict), []).append(kernel)
    return [
        KernelSummary(*key, len(all), sum(kernel.is_repeat for kernel in all)) for key, all in alike.items()
    ]
