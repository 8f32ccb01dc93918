"""All that a warm call reads of its operands.

A loop over them would cost a third of the launch itself. So, as `dataclasses` does, this writes straight-line
code, once for each combination of types. No text of the caller's goes into it.
"""

from __future__ import annotations

import functools
import math
import numbers
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from ptxgen.api.arrays import is_from, protocol_view
from ptxgen.cuda import context

# Takes the operands and any stream. Gives the plan's key, each operand's address and the stream, or None for
# operands of other types.
Glance = Callable[[Sequence[Any], int | None], tuple[Hashable, list[int], int] | None]


class _Reading(NamedTuple):
    """Expressions in the operand `{0}`. `key` changes whenever its view does, apart from the address."""

    address: str
    key: str
    stream: str | None


_NUMBER = _Reading("0", "repr({0})", None)  # repr tells 0.0 from -0.0
_TORCH = _Reading(
    "{0}.data_ptr()",
    "{0}.nbytes, {0}.dtype, {0}.is_contiguous(), ({0}_device := {0}.get_device())",
    "torch_stream({0}_device) if {0}_device >= 0 else 0",
)
_CUPY = _Reading(
    "{0}.data.ptr", "{0}.nbytes, {0}.dtype, {0}._c_contiguous, {0}.data.device_id", "cupy_stream().ptr"
)
_OTHER = _Reading("view({0}).address", "describe({0})", "view({0}).stream or 0")

# The gcd is the addresses' alignment. Threads must not share a plan, as each call writes to it.
_CODE = """
def glance(operands, stream):
    if len(operands) != {count}:
        return None
    [{names}] = operands
    if {other_types}:
        return None
    addresses = [{addresses}]
    key = (thread(), gcd(8, *addresses), {keys} ({stream}) if stream is None else stream)
    return key, addresses, key[-1]
"""


@functools.cache
def glance_at(kinds: tuple[type, ...]) -> Glance:
    readings = {f"operand{i}": _reading(kind) for i, kind in enumerate(kinds)}
    code = _CODE.format(
        count=len(kinds),
        names=", ".join(readings),
        other_types=" or ".join(f"type({name}) is not {name}_type" for name in readings) or False,
        stream=next((reading.stream.format(name) for name, reading in readings.items() if reading.stream), 0),
        addresses=", ".join(reading.address.format(name) for name, reading in readings.items()),
        keys=" ".join(f"{reading.key.format(name)}," for name, reading in readings.items()),
    )
    names = {f"{name}_type": kind for name, kind in zip(readings, kinds, strict=True)} | _helpers()
    exec(code, names)
    glance: Glance = names["glance"]
    return glance


def _reading(kind: type) -> _Reading:
    if issubclass(kind, numbers.Number):
        return _NUMBER
    return (
        _TORCH if is_from(kind, "torch", "Tensor") else _CUPY if is_from(kind, "cupy", "ndarray") else _OTHER
    )


def _helpers() -> dict[str, Any]:
    helpers = {"thread": threading.get_ident, "gcd": math.gcd, "view": protocol_view, "describe": _describe}
    if torch := sys.modules.get("torch"):
        helpers["torch_stream"] = getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda device: torch.cuda.current_stream(device).cuda_stream,
        )
    if cupy := sys.modules.get("cupy"):
        helpers["cupy_stream"] = cupy.cuda.get_current_stream
    return helpers


def _describe(array: Any) -> Hashable:
    view = protocol_view(array)
    return view._replace(address=0), context.device_of(view.address) if view.on_gpu and view.size else None
