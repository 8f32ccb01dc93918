"""Compiling anyone's `.cu` file, or reading their `.ptx` file."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ptxgen.binary import Binary
from ptxgen.cuda.compiler import Source, compile_source
from ptxgen.errors import CompileError, InputError, UnavailableError, did_you_mean
from ptxgen.files import read_text
from ptxgen.ptx.targets import Target
from ptxgen.verify.inputs import tools
from ptxgen.verify.inputs.debug_info import source_types
from ptxgen.verify.inputs.nvcc import compile_with_nvcc
from ptxgen.verify.report.names import without_comments

DEFAULT_TARGET = Target(90, "a")
OLDEST_TARGET = Target(70)

_SIZE_LIMIT = 64 << 20
_MACRO = re.compile(r"[A-Za-z_]\w*(?:\([\w,. ]*\))?(?:=.*)?")
_STANDARDS = ("c++11", "c++14", "c++17", "c++20", "c++23")
_OWN_OPTIONS = {
    "--arch": "-+(?:arch|code|gencode|generate-code|gpu-)",
    "--std": "-+std",
    "-I": "-I|--include-path",
    "-D": "-D|--define-macro",
}
_PLAIN_WORD = re.compile(r"[-\w=+.,:/@]+")
# NVRTC reads none of these, so it would compile something else than the user's own build does.
_NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_TARGET = re.compile(r"^\s*\.target\s+(sm_(\d+)[af]?)", re.M)
_FILE = re.compile(r'^(\s*\.file\s+\d+\s+)"([^"]*)"', re.M)
_OCTAL = re.compile(rb"\\([0-3][0-7]{2})")
_MISSING_HEADER = "cannot open source file"
_PROGRAM = re.compile(r"<<<|\bint\s+main\s*\(")
_HOST_CODE = re.compile(r"<<<|\b__host__\b|\bmain\s*\(|\bcuda[A-Z]\w*\s*\(")
_NVCC_HELP = (
    "name the folders of your own headers with -I. For host code and system headers, install nvcc and g++ "
    "(`pip install nvidia-cuda-nvcc`), or hide them behind `#ifndef __CUDACC_RTC__`, or verify the output "
    "of `nvcc -ptx -lineinfo`"
)


def _checked(target: Target) -> Target:
    if target < OLDEST_TARGET:
        raise InputError(f"{target} has no formal memory model", help=f"use {OLDEST_TARGET} or later")
    return target


def read_ptx(path: Path, target: Target | None) -> Binary:
    text = read_text(path, limit=_SIZE_LIMIT, errors="replace")
    if not (declared := _TARGET.search(without_comments(text))):
        raise InputError("the file has no `.target`, so it is not a PTX module", path=path)
    if target is None:
        target = OLDEST_TARGET if int(declared[2]) < OLDEST_TARGET.number else Target.parse(declared[1])
    if target.number < int(declared[2]):
        raise InputError(f"the file is for {declared[1]}, so it cannot run on {target}", path=path)
    return tools.assemble(Binary(str(path), _checked(target), with_plain_paths(text, str(path))))


def read_source(
    path: Path,
    target: Target | None,
    defines: Sequence[str],
    include_dirs: Sequence[Path],
    standard: str | None = None,
    flags: Sequence[str] = (),
) -> Source:
    for define in defines:
        if not _MACRO.fullmatch(define):
            raise InputError(f"`-D {define}` does not define a macro", help="write -D NAME or -D NAME=VALUE")
    for folder in include_dirs:
        if not folder.is_dir():
            raise InputError("this include folder does not exist", path=folder)
    standard = f"c++{(standard or '17').lower().removeprefix('c++')}"
    if standard not in _STANDARDS:
        raise InputError(f"`{standard}` is not a known standard", help=did_you_mean(standard, _STANDARDS))
    return Source(
        str(path),
        read_text(path, limit=_SIZE_LIMIT, errors="replace"),
        _checked(target or DEFAULT_TARGET),
        options=(*(f"-D{define}" for define in defines), *_flags(flags)),
        include_dirs=tuple(map(str, include_dirs)),
        standard=standard,
    )


def _flags(flags: Sequence[str]) -> Iterator[str]:
    for word in (word for flag in flags for word in flag.split()):
        if own := next((option for option, pattern in _OWN_OPTIONS.items() if re.match(pattern, word)), None):
            raise InputError(f"`{word}` cannot be passed on as a flag", help=f"use {own}")
        if not _PLAIN_WORD.fullmatch(word):
            raise InputError(f"the flag `{word}` has characters that nvcc would hand to a shell")
        yield word


def compile_anything(source: Source) -> Binary:
    """With NVRTC where it can, since that is fast and needs no toolkit; else with nvcc."""
    binary = _compile(source)
    return replace(
        binary, ptx=with_plain_paths(binary.ptx, source.name), types=source_types(_compile, source)
    )


def with_plain_paths(ptx: str, main: str) -> str:
    """The compilers make paths absolute, and spell bytes outside ASCII in octal."""

    def as_user_writes(line: re.Match[str]) -> str:
        path = Path(os.fsdecode(_OCTAL.sub(lambda byte: bytes([int(byte[1], 8)]), line[2].encode())))
        if path.absolute() == Path(main).absolute():
            return f'{line[1]}"{main}"'
        return f'{line[1]}"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}"'

    return _FILE.sub(as_user_writes, ptx)


def _compile(source: Source) -> Binary:
    nvcc = tools.find("nvcc")
    if nvcc and (any(map(os.environ.get, _NVCC_VARIABLES)) or _PROGRAM.search(without_comments(source.text))):
        with contextlib.suppress(UnavailableError):
            return compile_with_nvcc(nvcc, source)
    try:
        return _compile_with_nvrtc(source)
    except (CompileError, UnavailableError) as error:
        refusal = error
    if refusal.message.startswith("ptxas"):
        raise refusal
    obstacle = "there is no nvcc"
    try:
        if nvcc:
            return compile_with_nvcc(nvcc, source)
    except UnavailableError as error:
        obstacle = error.message
    needs_nvcc = _MISSING_HEADER in refusal.message or _HOST_CODE.search(without_comments(source.text))
    if needs_nvcc and isinstance(refusal, CompileError):
        message = f"NVRTC cannot compile this ({refusal.message.splitlines()[0]}), and {obstacle}"
        raise UnavailableError(message, path=refusal.path, line=refusal.line, help=_NVCC_HELP)
    raise refusal


def _compile_with_nvrtc(source: Source) -> Binary:
    return compile_source(replace(source, options=("-default-device", *source.options)))
