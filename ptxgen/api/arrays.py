"""Looking at another library's array without copying it, or importing that library."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Callable, Hashable, Sequence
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
    """`glance` is all that a warm call pays for: the address, and a key that changes when the view does."""

    glance: Callable[[Any], tuple[int, Hashable]]
    view: Callable[[Any], View]
    current_stream: Callable[[Any], int]


def library_of(kind: type) -> Library:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and issubclass(kind, torch.Tensor):
        return _torch(torch)
    if cupy and issubclass(kind, cupy.ndarray):
        return _cupy(cupy)

    def glance(array: Any) -> tuple[int, Hashable]:
        view = _view(array)
        device = context.device_of(view.address) if view.on_gpu and view.size else None
        return view.address, (view.address & 7, *view[1:], device)

    return Library(glance, _view, lambda array: _view(array).stream or 0)


def _torch(torch: Any) -> Library:
    """Its tensors offer both protocols, but at several times the cost of a launch."""

    def glance(tensor: Any) -> tuple[int, Hashable]:
        address = tensor.data_ptr()
        return address, (
            address & 7,
            tensor.numel(),
            tensor.dtype,
            tensor.is_contiguous(),
            tensor.get_device(),
        )

    def view(tensor: Any) -> View:
        dtype = str(tensor.dtype).removeprefix("torch.")
        return View(tensor.data_ptr(), tensor.nbytes, dtype, tensor.is_contiguous(), tensor.is_cuda)

    def public(device: int) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)

    raw = getattr(torch._C, "_cuda_getCurrentRawStream", public)
    return Library(glance, view, lambda tensor: raw(tensor.get_device()) if tensor.is_cuda else 0)


def _cupy(cupy: Any) -> Library:
    current = cupy.cuda.get_current_stream

    def glance(array: Any) -> tuple[int, Hashable]:
        memory = array.data
        address = memory.ptr
        return address, (
            address & 7,
            array.nbytes,
            array.dtype,
            array._c_contiguous,
            memory.device_id,
        )  # not .flags: slow

    def view(array: Any) -> View:
        return View(array.data.ptr, array.nbytes, array.dtype.name, array.flags.c_contiguous)

    return Library(glance, view, lambda _: current().ptr)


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
