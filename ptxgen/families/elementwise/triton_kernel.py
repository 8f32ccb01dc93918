"""The Triton baseline. Triton reads a kernel's source from its module, so it has one of its own."""

import triton
import triton.language as tl


def _multiply_add(y: tl.tensor, x: tl.tensor, count: tl.tensor, tile: tl.constexpr) -> None:
    indices = tl.program_id(0) * tile + tl.arange(0, tile)
    inside = indices < count
    tl.store(y + indices, 6.9 * tl.load(x + indices, mask=inside) + 4.2, mask=inside)


multiply_add = triton.jit(_multiply_add)
