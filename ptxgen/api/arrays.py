"""Looking at another library's array without copying it, or importing that library."""

from __future__ import annotations

import ctypes
import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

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


def is_from(kind: type, module: str, name: str) -> bool:
    """A library that has not been imported has made no arrays."""
    return module in sys.modules and issubclass(kind, getattr(sys.modules[module], name))


def view_of(operand: Any) -> View | None:
    """None for a number."""
    if isinstance(operand, numbers.Number):
        return None
    # Its protocols refuse bfloat16, or a tensor with a gradient.
    if is_from(type(operand), "torch", "Tensor"):
        dtype = str(operand.dtype).removeprefix("torch.")
        return View(operand.data_ptr(), operand.nbytes, dtype, operand.is_contiguous(), operand.is_cuda)
    if is_from(type(operand), "cupy", "ndarray"):
        return View(operand.data.ptr, operand.nbytes, operand.dtype.name, operand.flags.c_contiguous)
    return protocol_view(operand)


def protocol_view(array: Any) -> View:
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
    lanes = f"x{tensor.lanes}" if tensor.lanes > 1 else ""
    dtype = f"{_DLPACK_KINDS.get(tensor.code, 'opaque')}{tensor.bits}{lanes}"
    size = math.prod(shape) * tensor.bits * tensor.lanes // 8
    return View(tensor.data + tensor.byte_offset, size, dtype, contiguous, on_gpu, stream=1)


def _is_packed(shape: Sequence[int], strides: Sequence[int] | None, unit: int) -> bool:
    if strides is None or 0 in shape:
        return True
    return all(n == 1 or strides[i] == unit * math.prod(shape[i + 1 :]) for i, n in enumerate(shape))
