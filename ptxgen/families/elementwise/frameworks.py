"""PyTorch and Triton as baselines, where installed.

They cannot take a C++ expression, so each does one multiply-add or less: no work that a spec asks for is
lighter.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from ptxgen.backend import Buffer
from ptxgen.cuda.gpu import Gpu
from ptxgen.families.elements import Element
from ptxgen.sizes import ceil_div

_TRITON_TILE = 1024


def methods(gpu: Gpu, element: Element) -> dict[str, Callable[[Buffer, Buffer], Callable[[], object]]]:
    if not element.is_float or not _has_cuda_torch():
        return {}

    def tensors(*buffers: Buffer) -> list[Any]:
        import torch

        torch.cuda.set_stream(torch.cuda.ExternalStream(int(gpu.stream())))
        dtype = getattr(torch, element.dtype.name)
        return [torch.as_tensor(_as_array(buffer), device="cuda").view(dtype) for buffer in buffers]

    def pytorch(y: Buffer, x: Buffer) -> Callable[[], object]:
        import torch

        result, source = tensors(y, x)
        return lambda: torch.mul(source, 6.9, out=result)

    def triton(y: Buffer, x: Buffer) -> Callable[[], object]:
        from ptxgen.families.elementwise.triton_kernel import multiply_add

        result, source = tensors(y, x)
        grid = (ceil_div(source.numel(), _TRITON_TILE),)
        return lambda: multiply_add[grid](result, source, source.numel(), _TRITON_TILE)

    return {"PyTorch": pytorch} | ({"Triton": triton} if importlib.util.find_spec("triton") else {})


def _has_cuda_torch() -> bool:
    try:
        import torch
    except ImportError:
        return False
    return bool(torch.cuda.is_available())


def _as_array(buffer: Buffer) -> SimpleNamespace:
    interface = {"shape": (buffer.size,), "typestr": "|u1", "data": (buffer.address, False), "version": 2}
    return SimpleNamespace(__cuda_array_interface__=interface)
