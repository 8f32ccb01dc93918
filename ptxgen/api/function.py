"""Calling a compiled kernel on other libraries' arrays."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Sequence
from threading import get_ident
from typing import Any, NamedTuple

from ptxgen.api.arrays import Library, library_of
from ptxgen.api.operands import checked
from ptxgen.backend import Buffer
from ptxgen.cuda import context
from ptxgen.cuda.gpu import Gpu
from ptxgen.cuda.launch import Relaunch
from ptxgen.errors import InputError
from ptxgen.families.base import Binding
from ptxgen.workflows.execute import job_for
from ptxgen.workflows.spec import Generated

_MOST_PLANS = 4096


class _Plan(NamedTuple):
    """All that a call with the same kinds and sizes of operands can use again."""

    launch: Relaunch
    producers: tuple[int, ...]


class _Libraries(dict[type, Library | None]):
    def __missing__(self, kind: type) -> Library | None:
        return self.setdefault(kind, None if issubclass(kind, numbers.Number) else library_of(kind))


_LIBRARIES = _Libraries()


class Function:
    """A compiled kernel. Calling it enqueues one launch in the current CUDA context, and does not wait."""

    def __init__(self, generated: Generated) -> None:
        self._generated = generated
        self._binary = generated.build()
        self._bindings: dict[int, tuple[Gpu, Binding]] = {}
        self._plans: dict[Hashable, _Plan] = {}

    @property
    def ptx(self) -> str:
        return self._binary.ptx

    @property
    def cubin(self) -> bytes:
        return self._binary.cubin

    def __call__(self, *operands: Any, stream: Any = None) -> None:
        """`stream` is a handle or a library's stream object. By default it is the first array's current one.

        Raises `TypeError` or `ValueError` for an operand that does not fit, before anything is launched.
        """
        handle = stream if stream is None or type(stream) is int else _handle_of(stream)
        addresses = []
        key: list[Hashable] = [get_ident(), context.current()]
        for operand in operands:
            if library := _LIBRARIES[type(operand)]:
                address, kind = library.glance(operand)
                addresses.append(address)
                key += (kind, address & 7)
                if handle is None:
                    handle = library.current_stream(operand)
            else:
                key.append(repr(operand))  # which tells 0.0 from -0.0, and 1 from 1.0
        key.append(handle)
        plan = self._plans.get(tuple(key)) or self._plan(tuple(key), operands, handle or 0)
        for producer in plan.producers:
            context.order_streams(producer, handle or 0)
        plan.launch.on(addresses)

    def close(self) -> None:
        """Free any workspace now, rather than when the process ends. No launch or graph may still need it."""
        self._plans.clear()
        while self._bindings:
            handle, (gpu, _) = self._bindings.popitem()
            with context.entered(handle):
                gpu.close()

    def _plan(self, key: tuple[Any, ...], operands: Sequence[Any], stream: int) -> _Plan:
        views = [library.view(given) if (library := _LIBRARIES[type(given)]) else None for given in operands]
        with context.outside_capture():
            places = {context.device_of(view.address) for view in views if view and view.on_gpu and view.size}
            gpu, binding = self._bind(min(places, default=0))
            if places - {gpu.ordinal}:
                raise ValueError(f"the arrays are on GPUs {sorted(places)}, but GPU {gpu.ordinal} is current")
            if len(operands) != len(binding.operands):
                names = ", ".join(operand.name for operand in binding.operands)
                raise TypeError(f"{self._generated.point.name}({names}) was given {len(operands)} operands")
            values = list(map(checked, binding.operands, operands, views))
            buffers = [value for value in values if isinstance(value, Buffer)]
            launch = binding.launch(*values)
            relaunch = Relaunch(launch, gpu.function(launch), stream, buffers)
        producers = {view.stream for view in views if view and view.stream} - {stream or 1}
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        plan = _Plan(relaunch, tuple(producers))
        if key[1]:  # a thread that had no context has one now
            self._plans[key] = plan
        return plan

    def _bind(self, ordinal: int) -> tuple[Gpu, Binding]:
        bind = self._generated.family.bind
        if bind is None:
            raise InputError(
                f"a kernel of the family {self._generated.point.family} cannot be called on arrays"
            )
        context.ensure(ordinal)
        if (current := context.current()) not in self._bindings:
            gpu = Gpu()
            self._bindings[current] = gpu, bind(job_for(self._generated, self._binary, gpu))
        return self._bindings[current]


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__int__"):
        return int(stream)
    raise TypeError(f"`stream` must be a CUDA stream or its handle, not {type(stream).__name__}")
