"""Looking at another library's array without copying it, or importing that library."""

from __future__ import annotations

import ctypes
import functools
import math
import numbers
import sys
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ptxgen.cuda import context

_DLPACK_GPU = (2, 13)  # kDLCUDA and kDLCUDAManaged
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


class View(NamedTuple):
    """`stream` is where the producer's work may still be running, if it says so."""

    address: int
    size: int
    dtype: str
    contiguous: bool
    on_gpu: bool = True
    writable: bool = True
    stream: int | None = None


class Library(NamedTuple):
    """How to read one kind of operand. A warm call pays for all but `view`, so those are kept lean.

    `describe` gives a key that changes whenever the view does, apart from its address. `current_stream`
    takes all the operands, and answers for the first array.
    """

    address: Callable[[Any], int]
    describe: Callable[[Any], Hashable]
    current_stream: Callable[[Sequence[Any]], int]
    view: Callable[[Any], View | None]


@functools.cache
def library_for(*kinds: type) -> Library:
    """For operands of these types."""
    if len(set(kinds)) != 1:
        return _MIXED
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and issubclass(kinds[0], torch.Tensor):
        return _torch(torch)
    if cupy and issubclass(kinds[0], cupy.ndarray):
        return _cupy(cupy)
    return _NUMBERS if issubclass(kinds[0], numbers.Number) else _PROTOCOLS


def _torch(torch: Any) -> Library:
    """Its tensors offer both protocols, but at several times the cost of a launch."""

    def view(tensor: Any) -> View:
        dtype = str(tensor.dtype).removeprefix("torch.")
        return View(tensor.data_ptr(), tensor.nbytes, dtype, tensor.is_contiguous(), tensor.is_cuda)

    def public(device: int) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)

    stream_of = getattr(torch._C, "_cuda_getCurrentRawStream", public)
    return Library(
        torch.Tensor.data_ptr,
        lambda tensor: (tensor.nbytes, tensor.dtype, tensor.is_contiguous(), tensor.get_device()),
        lambda tensors: stream_of(device) if (device := tensors[0].get_device()) >= 0 else 0,
        view,
    )


def _cupy(cupy: Any) -> Library:
    current = cupy.cuda.get_current_stream
    return Library(
        attrgetter("data.ptr"),
        attrgetter("nbytes", "dtype", "_c_contiguous", "data.device_id"),  # `flags` is slow
        lambda _: current().ptr,
        lambda array: View(array.data.ptr, array.nbytes, array.dtype.name, array.flags.c_contiguous),
    )


def _describe(array: Any) -> Hashable:
    view = _view(array)
    device = context.device_of(view.address) if view.on_gpu and view.size else None
    return view._replace(address=0), device


def _view(array: Any) -> View:
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        dtype, shape = np.dtype(interface["typestr"]), interface["shape"]
        address, read_only = interface["data"]
        contiguous = _is_packed(shape, interface.get("strides"), dtype.itemsize)
        size = math.prod(shape) * dtype.itemsize
        name = dtype.name if dtype.isnative else dtype.str
        return View(address, size, name, contiguous, True, not read_only, interface.get("stream"))
    if hasattr(array, "__dlpack__"):
        return _dlpack_view(array)
    raise TypeError(f"{type(array).__name__} has neither DLPack nor the CUDA array interface")


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _dlpack_view(array: Any) -> View:
    """The producer orders its work before the default stream, which is stream 1 to the driver too."""
    on_gpu = array.__dlpack_device__()[0] in _DLPACK_GPU
    capsule = array.__dlpack__(stream=1) if on_gpu else array.__dlpack__()
    tensor = _open_capsule(capsule, b"dltensor").contents
    shape = tensor.shape[: tensor.ndim]
    contiguous = _is_packed(shape, tensor.strides[: tensor.ndim] if tensor.strides else None, 1)
    dtype = f"{_DLPACK_KINDS.get(tensor.code, 'opaque')}{tensor.bits}" + f"x{tensor.lanes}" * (
        tensor.lanes > 1
    )
    size = math.prod(shape) * tensor.bits * tensor.lanes // 8
    return View(tensor.data + tensor.byte_offset, size, dtype, contiguous, on_gpu, stream=1)


def _is_packed(shape: Sequence[int], strides: Sequence[int] | None, unit: int) -> bool:
    if strides is None or 0 in shape:
        return True
    return all(n == 1 or strides[i] == unit * math.prod(shape[i + 1 :]) for i, n in enumerate(shape))


def _own(operand: object) -> Library:
    kind: Any = type(operand)
    return library_for(kind)


_PROTOCOLS = Library(
    lambda array: _view(array).address, _describe, lambda arrays: _view(arrays[0]).stream or 0, _view
)
_NUMBERS = Library(lambda _: 0, repr, lambda _: 0, lambda _: None)  # repr tells 1 from 1.0, and 0.0 from -0.0
_MIXED = Library(
    lambda operand: _own(operand).address(operand),
    lambda operand: _own(operand).describe(operand),
    lambda operands: next((_own(o).current_stream([o]) for o in operands if _own(o) is not _NUMBERS), 0),
    lambda operand: _own(operand).view(operand),
)
