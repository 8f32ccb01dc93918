"""`--arg`: from words and Python values to the bytes of a kernel's parameters."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ptxgen.backend import MAP_BYTES, Argument, Array, Backend, Buffer, upload
from ptxgen.diagnostics.text import counted
from ptxgen.errors import InputError, LaunchError
from ptxgen.sim.api import Undecided
from ptxgen.sizes import parse_bytes
from ptxgen.verify.inputs import scalars, structs, tensor_maps
from ptxgen.verify.inputs.host_arrays import HostArrays
from ptxgen.verify.inputs.kernels import Kernel, Parameter
from ptxgen.verify.inputs.structs import Value
from ptxgen.verify.inputs.tensor_maps import TensorMap

_TYPED = re.compile(rf"({scalars.TYPE}):(.*)")
_RANDOM = re.compile(rf"random:({scalars.TYPE}):([^:]+)(?::([^:]+?\.\.[^:]+))?")
_NAMED = re.compile(r"([A-Za-z_]\w*)\s*=\s*(.*)", re.S)
_OFFSET = re.compile(r"([^@].*?)\s*\+\s*(\w+)", re.S)
_FORMS = (
    "a number, buffer:BYTES (zeroed), random:TYPE:BYTES, @FILE.npy, "
    "or a struct such as '{buffer:256, 4, f64:0.5}'"
)

Given = str | int | float | bytes | np.generic | Array | TensorMap | tuple["Given", ...] | None


def arrays_in(values: Iterable[Given]) -> Iterator[Array]:
    for value in values:
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, tuple | TensorMap):
            yield from arrays_in(value if isinstance(value, tuple) else [value.data])


class Reader:
    """Allocates the buffers on `backend`, first those of the arrays in `values`. `seed` is for `random:`."""

    def __init__(self, backend: Backend, values: Iterable[Given] = (), seed: int = 0) -> None:
        self.arrays = HostArrays(arrays_in(values), backend)
        self._backend, self._random = backend, np.random.default_rng(seed)
        self._named: dict[str, Buffer] = {}

    def arguments(self, kernel: Kernel, values: Sequence[Given]) -> list[Argument]:
        """Raises `InputError` with the kernel's signature."""
        help = f"the kernel is {kernel.signature}\n      each --arg is {_FORMS}"
        if len(values) != len(kernel.parameters):
            wanted = counted(len(kernel.parameters), "argument")
            raise InputError(f"`{kernel.name}` takes {wanted}, not {len(values)}", help=help)
        arguments = []
        for position, (value, parameter) in enumerate(zip(values, kernel.parameters, strict=True), 1):
            try:
                arguments.append(self.argument(value, parameter))
            except Undecided:
                raise
            except (InputError, LaunchError) as wrong:
                shown = (
                    f"`{value}`"
                    if isinstance(value, str | int | float)
                    else f"of type {type(value).__name__}"
                )
                message = f"argument {position}, {shown}, for `{parameter}`: {wrong.message}"
                raise InputError(message, help="\n      ".join(filter(None, (wrong.help, help)))) from None
        return arguments

    def argument(self, value: Given, parameter: Parameter) -> Argument:
        if tensor := _as_map(value):
            if parameter.is_pointer:
                return upload(self._backend, self._map(tensor))
            if parameter.size != MAP_BYTES:
                raise InputError("the parameter is neither a `CUtensorMap` nor a pointer")
            return self._map(tensor)
        if buffer := self.buffer(value, parameter.cpp_type):
            if parameter.size != 8 or parameter.type == "f64":
                raise InputError("the parameter is not a pointer")
            return buffer
        element, _ = scalars.element_type(parameter.cpp_type)
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        is_half = element and 8 * parameter.size == scalars.bits(element)  # C++ passes those as structs
        if _is_bare(value) and not (parameter.type or is_half):
            raise InputError("a struct takes its fields in braces")
        given = self.value(value, parameter.type or element)
        if parameter.is_pointer and any(given.data):
            raise InputError("a pointer takes a buffer, or 0")
        if len(given.data) != parameter.size:
            message = f"that is {counted(len(given.data), 'byte')}, and the parameter has {parameter.size}"
            raise InputError(message, help=None if parameter.type else _layouts(given, parameter))
        structs.check_fields(given, parameter.reads)
        return np.frombuffer(given.data, np.uint8)

    def value(self, value: Given, element: str | None = None) -> Value:
        """A number that does not name its type is an `element`, or else an `int` or a `float`."""
        if tensor := _as_map(value):
            return structs.scalar(self._map(tensor).tobytes(), "tensor map")
        if (buffer := self.buffer(value)) or value is None:
            return structs.scalar((buffer.address if buffer else 0).to_bytes(8, "little"), "pointer")
        if isinstance(value, bytes):
            return Value(value, 1, ((0, counted(len(value), "byte")),))
        if isinstance(value, np.generic) and not isinstance(value, str):
            return Value(value.tobytes(), value.dtype.alignment, ((0, value.dtype.name),))
        if isinstance(value, tuple):
            return structs.laid_out([self.value(member, element) for member in value])
        if not isinstance(value, str | int | float):
            raise InputError("pass a NumPy array for a pointer, and a tuple for a struct")
        if isinstance(value, bool):
            return self.value(int(value), element or "u8")
        if (word := str(value).strip()).startswith("{"):
            return self.value(tuple(structs.members(word)), element)
        typed = _TYPED.fullmatch(word)
        element = typed[1] if typed else element or ("f32" if scalars.integer(word) is None else "s32")
        return structs.scalar(scalars.encode(typed[2] if typed else word, element), element)

    def buffer(self, value: Given, cpp_type: str = "") -> Buffer | None:
        """None if the value is no pointer. An array must suit `cpp_type`."""
        if isinstance(value, np.ndarray):
            scalars.check_array(value.dtype, cpp_type)
            return self.arrays.buffer(value)
        if not isinstance(value, str):
            return None
        word = value.strip()
        if named := _NAMED.fullmatch(word):
            if named[1] in self._named:
                raise InputError(f"`{named[1]}` already names a buffer")
            if not (buffer := self.buffer(named[2], cpp_type)):
                raise InputError("only a buffer can have a name")
            return self._named.setdefault(named[1], buffer)
        if (moved := _OFFSET.fullmatch(word)) and (buffer := self.buffer(moved[1], cpp_type)):
            if (offset := parse_bytes(moved[2])) > buffer.size:
                raise InputError(f"the offset is past the buffer's {counted(buffer.size, 'byte')}")
            return Buffer(buffer.address + offset, buffer.size - offset)
        return self._named.get(word) or self._new_buffer(word, cpp_type)

    def _new_buffer(self, word: str, cpp_type: str) -> Buffer | None:
        if word.startswith("@"):
            array = _load_array(Path(word[1:]))
            scalars.check_array(array.dtype, cpp_type)
            return upload(self._backend, array)
        if word.startswith("buffer:{"):
            element, _ = scalars.element_type(cpp_type)
            content = self.value(word.removeprefix("buffer:"), None if element == "s8" else element)
            return upload(self._backend, np.frombuffer(content.data, np.uint8))
        if word.startswith("buffer:"):
            return self._backend.allocate(parse_bytes(word.removeprefix("buffer:")), fill=0)
        if not word.startswith("random:"):
            return None
        if not (random := _RANDOM.fullmatch(word)):
            raise InputError("random contents are written like random:f32:4K or random:s32:4K:0..100")
        scalars.check_elements(random[1], cpp_type)
        buffer = self._backend.allocate(parse_bytes(random[2]), fill=0)
        count, excess = divmod(8 * buffer.size, scalars.bits(random[1]))
        if excess:
            raise InputError(f"{counted(buffer.size, 'byte')} are no whole number of {random[1]}")
        self._backend.write(buffer, scalars.random_values(self._random, random[1], count, random[3]))
        return buffer

    def _map(self, tensor: TensorMap) -> Array:
        data: Array | str | None = tensor.data
        if not (buffer := self.buffer(data)):
            raise InputError("a map starts with its buffer")
        if isinstance(data, str):
            word = _NAMED.sub(r"\2", data)
            data = _load_array(Path(word[1:])) if word.startswith("@") else None
        return tensor_maps.encode(tensor, buffer, data, self._backend)


def _is_bare(value: Given) -> bool:
    """Whether it is a number that takes the type of its parameter."""
    if isinstance(value, str):
        return not (value.strip().startswith("{") or _TYPED.fullmatch(value.strip()))
    return isinstance(value, int | float)


def _as_map(value: Given) -> TensorMap | None:
    if isinstance(value, str) and value.strip().startswith("map:{"):
        return tensor_maps.parse(list(structs.members(value.strip().removeprefix("map:"))))
    return value if isinstance(value, TensorMap) else None


def _layouts(given: Value, parameter: Parameter) -> str:
    reads = f"\n      the kernel reads {structs.describe(parameter.reads)}" if parameter.reads else ""
    return f"in bytes, these fields are {structs.describe(given.layout) or 'none'}{reads}"


def _load_array(path: Path) -> Array:
    """In C order and little-endian, however the file stores it. The file is mapped, so its size is free."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
    except (ValueError, EOFError, SyntaxError):
        raise InputError("the file is not a whole array of numbers as `numpy.save` writes it") from None
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
