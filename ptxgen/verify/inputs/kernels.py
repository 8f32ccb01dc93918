"""Finding the kernel that the user means, and its parameters."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ptxgen.binary import Binary
from ptxgen.cuda.compiler import Source
from ptxgen.errors import CompileError, InputError, did_you_mean
from ptxgen.ptx.parser import parse_module
from ptxgen.ptx.syntax import Declaration
from ptxgen.sim.api import decoded
from ptxgen.verify.inputs.program import compile_anything
from ptxgen.verify.report.names import (
    declared_name,
    is_called,
    plain_name,
    short_name,
    split_signature,
    without_comments,
    written_parameters,
)

_ENTRY = re.compile(r"^[ \t]*(?:\.\w+\s+)?\.entry\s+([\w$]+)\s*(\([^)]*\))?", re.M)
_SCALAR = re.compile(r"[bsuf](?:8|16|32|64|128)")
_TEMPLATE_ID = re.compile(r"[\w:]+<[\w\s:,<>*+\-()]*>")
_INSTANCE = "ptxgen_instance"
_INSTANCE_LINE = re.compile(rf"^.*\.u64 {_INSTANCE} = ([\w$]+);$", re.M)


@dataclass(frozen=True)
class Parameter:
    """`type` is PTX's, or None for a struct. `written` is the C++ declaration, where that is known.

    `cpp_type` is its type, with typedefs resolved if the kernel's name is mangled. `reads` are the offsets
    and types of the fields that the kernel loads.
    """

    type: str | None
    size: int
    is_pointer: bool
    written: str
    cpp_type: str = ""
    reads: tuple[tuple[int, str], ...] = ()

    def __str__(self) -> str:
        if self.type is None:
            return f"{short_name(self.written) or 'struct'} /* {self.size} bytes */"
        return short_name(self.written) or self.type


@dataclass(frozen=True)
class Kernel:
    binary: Binary
    entry: str
    parameters: tuple[Parameter, ...]

    @property
    def name(self) -> str:
        return short_name(plain_name(self.entry))

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    @property
    def is_cooperative(self) -> bool:
        """Cooperative groups find the grid barrier through registers that only such a launch fills."""
        return any(slot.key == "%envreg2" for slot in decoded(self.binary, self.entry).slots)


def compile_kernel(source: Source, wanted: str | None) -> Kernel:
    """A name with template arguments is instantiated, whether or not the file does so."""
    if not wanted or not _TEMPLATE_ID.fullmatch(wanted):
        return find_kernel(compile_anything(source), wanted)
    text = f"{source.text}\n__device__ auto {_INSTANCE} = &{wanted};\n"
    try:
        binary = compile_anything(replace(source, text=text))
    except CompileError as error:
        if error.path == source.name and error.line == text.count("\n"):
            reason = error.message.splitlines()[0]
            raise InputError(f"cannot instantiate `{wanted}`: {reason}", path=source.name) from None
        raise
    instance = _INSTANCE_LINE.search(binary.ptx)
    binary = replace(binary, ptx=_INSTANCE_LINE.sub("", binary.ptx), source=source.text)
    return find_kernel(binary, instance[1] if instance else wanted)


def find_kernel(binary: Binary, wanted: str | None) -> Kernel:
    heads = {found[1]: found[2] or "()" for found in _ENTRY.finditer(without_comments(binary.ptx))}
    entry = _choose(list(heads), wanted, binary)
    (function,) = parse_module(f".entry k {heads[entry]} {{}}").functions
    count = len(function.parameters)
    types, written = (
        items if len(items) == count else [""] * count
        for items in (split_signature(entry)[1], written_parameters(binary, entry))
    )
    if "<" in plain_name(entry):  # the source has the template's types, and not this instance's
        written = [
            f"{known} {declared_name(text)}".strip() for known, text in zip(types, written, strict=True)
        ]
    parameters = zip(function.parameters, written, types, strict=True)
    return Kernel(binary, entry, tuple(_parameter(binary.ptx, *parts) for parts in parameters))


def _choose(entries: Sequence[str], wanted: str | None, binary: Binary) -> str:
    matches = [entry for entry in entries if entry == wanted]
    matches = matches or [entry for entry in entries if not wanted or is_called(entry, wanted)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        names = [plain_name(entry) for entry in matches]
        choices = matches if len(set(names)) < len(names) else names
        which = f"{len(matches)} kernels" + (f" called `{wanted}`" if wanted else "")
        raise InputError(
            f"the file has {which}", path=binary.name, help=f"choose with --kernel: {', '.join(choices)}"
        )
    hints = [did_you_mean(wanted, {plain_name(entry) for entry in entries})] if wanted and entries else []
    if re.search(r"\btemplate\b[^;{]*__global__", binary.source):
        hints.append("give a template its arguments, as in --kernel 'reduce<float, 128>'")
    message = f"the file has no kernel called `{wanted}`" if wanted else "the file has no kernel"
    raise InputError(message, path=binary.name, help="; ".join(hints) or None)


def _parameter(ptx: str, declaration: Declaration, written: str, cpp_type: str) -> Parameter:
    type_name = next(filter(_SCALAR.fullmatch, declaration.qualifiers), "b64")
    name, shape = declaration.variables[0].name, declaration.variables[0].shape
    size = int(type_name[1:]) // 8 * math.prod(length or 0 for length in shape)
    cpp_type = cpp_type or written.removesuffix(declared_name(written))
    is_pointer = not shape and size == 8 and ("ptr" in declaration.qualifiers or "*" in cpp_type)
    load = rf"\bld\.param[\w:]*\.([\w.]+)[^;]*\[{re.escape(name)}(?:\+(\d+))?\]"
    reads = sorted({(int(offset or 0), kind) for kind, offset in re.findall(load, ptx)}) if shape else []
    return Parameter(
        None if shape else type_name, size, is_pointer, written or cpp_type, cpp_type, tuple(reads)
    )
