"""nvcc and ptxas, which are optional: for files with host code, and for PTX that did not come from NVRTC."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ptxgen.backend import Binary
from ptxgen.cuda import log
from ptxgen.cuda.compiler import TIMEOUT_S, Source
from ptxgen.errors import CompileError, UnavailableError

_WHEEL_FOLDERS = ("nvidia/cu13/bin", "nvidia/cuda_nvcc/bin")
_HOST_ERROR = re.compile(r"^(.+?):(\d+):\d+: (?:fatal )?error: (.*)", re.M)
_PTXAS_ERROR = re.compile(r"^ptxas .*?, line (\d+); (?:error|fatal) *: (.*)", re.M)
# These say that this ptxas is too old or too new for the file, and nothing about the file.
_OTHER_RELEASE = re.compile(r"Unsupported \.version|Unsupported \.target|is not defined for option")


def _folders() -> Iterator[str]:
    """The user's own toolkit comes first: it is the one that their file builds with."""
    yield from (f"{os.environ[name]}/bin" for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name))
    yield from os.get_exec_path()
    yield from (f"{site}/{folder}" for site in sys.path if site for folder in _WHEEL_FOLDERS)
    yield "/usr/local/cuda/bin"


def find(tool: str) -> str | None:
    return shutil.which(tool, path=os.pathsep.join(_folders()))


def _run(words: Sequence[str | Path]) -> tuple[bool, str]:
    """Whether the tool succeeded, and its log."""
    try:
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"cannot run {words[0]}: {error}") from None
    return done.returncode == 0, done.stdout + done.stderr


def compile_with_nvcc(nvcc: str, source: Source) -> Binary:
    """Raises `CompileError` for a fault in the source, and `UnavailableError` if nvcc itself cannot work."""
    name = Path(source.name)
    with tempfile.TemporaryDirectory() as folder:
        copy, output = Path(folder, "source.cu"), Path(folder, "source.ptx")
        quoted = re.sub(r'["\\]', r"\\\g<0>", source.name)
        copy.write_text(f'#line 1 "{quoted}"\n{source.text}', encoding="utf-8", errors="surrogateescape")
        includes = [f"-I{Path(each).absolute()}" for each in (str(name.parent), *source.include_dirs)]
        options = ["-ptx", f"-arch={source.target}", "-lineinfo", "--std=c++17", "--expt-relaxed-constexpr"]
        definitions = _definitions(source.options, Path(folder, "definitions.h"))
        succeeded, text = _run(
            [nvcc, *options, "--extended-lambda", *definitions, *includes, copy, "-o", output]
        )
        if not succeeded:
            raise _failure(source.name, text)
        ptx = output.read_text(encoding="utf-8", errors="replace")
    ptx = ptx.replace(f'"{Path.cwd() / name}"', f'"{source.name}"')
    return assemble(Binary(source.name, source.target, ptx, source=source.text))


def _definitions(options: Sequence[str], header: Path) -> list[str | Path]:
    """nvcc splits `-D` at commas and hands it to a shell, so macros go in a header."""
    macros = (option.removeprefix("-D").partition("=") for option in options if option.startswith("-D"))
    header.write_text("".join(f"#define {name} {value if given else 1}\n" for name, given, value in macros))
    return [*(option for option in options if not option.startswith("-D")), "--pre-include", header]


def _failure(name: str, text: str) -> CompileError | UnavailableError:
    if found := _HOST_ERROR.search(text):
        return CompileError(found[3], path=found[1], line=int(found[2]))
    if (error := log.failure(name, text)).line:
        return error
    return UnavailableError(f"nvcc failed: {text.strip()}", help="it needs a host C++ compiler, such as g++")


def assemble(binary: Binary) -> Binary:
    """Have ptxas judge the PTX and count its registers. Without a ptxas that can, nothing is learnt."""
    if not (ptxas := find("ptxas")):
        return binary
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "source.ptx")
        copy.write_text(binary.ptx, encoding="utf-8")
        succeeded, text = _run(
            [ptxas, "-v", f"-arch={binary.target}", copy, "-o", copy.with_suffix(".cubin")]
        )
    if succeeded:
        return replace(binary, registers=log.registers(text), warnings=log.warnings(text))
    if _OTHER_RELEASE.search(text) or not (found := _PTXAS_ERROR.search(text)):
        return binary
    if binary.source:
        raise log.failure(binary.name, text, binary.ptx)
    raise CompileError(f"ptxas: {found[2]}", path=binary.name, line=int(found[1]))
