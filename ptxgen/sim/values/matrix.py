"""`mma.sync`: products of matrices that are spread over the registers of a warp."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.stops import NotModelled
from ptxgen.sim.values.formats import FORMATS
from ptxgen.sim.values.model import Form, Operation, numeric, width
from ptxgen.sizes import WARP

_SHAPES = ("m8n8k4", "m8n8k16", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32")
_BYTES = {
    name: width(name) // 8
    for name in ("f64", "f32", "s32", "tf32", "f16", "bf16", "s8", "u8", "e4m3", "e5m2")
}
_TF32_MASK = 0xFFFFE000


@dataclass(frozen=True)
class _Fragment:
    """A matrix is cut into tiles of 8 rows, which are numbered down the columns.

    Four neighbouring lanes hold one row of a tile, and each of them `run` neighbouring elements.
    """

    element: str
    rows: int
    columns: int
    run: int

    @property
    def registers(self) -> tuple[str, ...]:
        size = _BYTES[self.element]
        count = self.rows * self.columns // WARP * size // max(size, 4)
        return (self.element if self.element in ("f64", "f32", "s32") else "b32",) * count

    def gather(self, registers: tuple[Array, ...]) -> Array:
        bits = np.stack(registers, axis=1).view(f"u{_BYTES[self.element]}")
        tiles = self._decode(bits).reshape(8, 4, -1, self.rows // 8, self.run)
        return tiles.transpose(3, 0, 2, 1, 4).reshape(self.rows, self.columns)

    def scatter(self, matrix: Array) -> tuple[Array, ...]:
        tiles = matrix.reshape(self.rows // 8, 8, -1, 4, self.run).transpose(1, 3, 2, 0, 4)
        values = np.ascontiguousarray(tiles).reshape(WARP, -1)
        bits = values.astype(np.uint32) if self.element == "s32" else FORMATS[self.element].encode(values)
        return tuple(bits.view(f"u{max(bits.itemsize, 4)}").T.copy())

    def _decode(self, bits: Array) -> Array:
        if self.element == "tf32":
            return FORMATS["f32"].decode(bits & _TF32_MASK)
        if self.element in FORMATS:
            return FORMATS[self.element].decode(bits)
        return bits.view(numeric(self.element)).astype(np.int64)


def multiply_accumulate(form: Form) -> Operation:
    for required in ("sync", "aligned", "row", "col"):
        form.choice((required,))
    m, n, k = map(int, re.findall(r"\d+", form.choice(_SHAPES)))
    d_type, a_type, b_type, c_type = (form.choice(_BYTES) for _ in range(4))
    run = max(4 // _BYTES[a_type], 1)
    if k % (4 * run):  # the first generation's m8n8k4 on f16 has a layout of its own
        raise NotModelled
    saturates = d_type == "s32" and form.flag("satfinite")
    a, b = _Fragment(a_type, m, k, run), _Fragment(b_type, n, k, run)
    c, d = _Fragment(c_type, m, n, 2), _Fragment(d_type, m, n, 2)
    b_start = len(a.registers)
    c_start = b_start + len(b.registers)

    def apply(lanes: Array, *registers: Array) -> tuple[Array, ...]:
        with np.errstate(all="ignore"):
            product = a.gather(registers[:b_start]) @ b.gather(registers[b_start:c_start]).T
            total = product + c.gather(registers[c_start:])
            return d.scatter(total.clip(-(2**31), 2**31 - 1) if saturates else total)

    return Operation(d.registers, a.registers + b.registers + c.registers, apply, exact=d_type == "s32")
