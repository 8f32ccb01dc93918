"""The element types that specs name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import ml_dtypes
import numpy as np

from ptxgen.backend import Array

ElementName = Literal["f16", "bf16", "f32", "f64", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]


@dataclass(frozen=True)
class Element:
    """`storage` is the C++ type in memory, and `value` the one that arithmetic is done in.

    They differ for the 16-bit floats, whose own C++ types would need a header.
    """

    name: str
    dtype: np.dtype[Any]
    storage: str
    value: str

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return "f" in self.name

    def holds(self, value: float) -> bool:
        return self.is_float or (isinstance(value, int) and fits(value, self.dtype))

    def random(self, rng: np.random.Generator, count: int) -> Array:
        """Floats from a normal distribution, and integers of any bit pattern."""
        if self.is_float:
            return rng.standard_normal(count, np.float64 if self.size == 8 else np.float32).astype(self.dtype)
        return np.frombuffer(bytearray(rng.bytes(count * self.size)), self.dtype)


def fits(value: int, dtype: np.dtype[Any]) -> bool:
    return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


ELEMENTS: dict[str, Element] = {
    name: Element(name, np.dtype(dtype), storage, value or storage)
    for name, dtype, storage, value in (
        ("f16", np.float16, "unsigned short", "float"),
        ("bf16", ml_dtypes.bfloat16, "unsigned short", "float"),
        ("f32", np.float32, "float", None),
        ("f64", np.float64, "double", None),
        ("i8", np.int8, "signed char", None),
        ("u8", np.uint8, "unsigned char", None),
        ("i16", np.int16, "short", None),
        ("u16", np.uint16, "unsigned short", None),
        ("i32", np.int32, "int", None),
        ("u32", np.uint32, "unsigned", None),
        ("i64", np.int64, "long long", None),
        ("u64", np.uint64, "unsigned long long", None),
    )
}
