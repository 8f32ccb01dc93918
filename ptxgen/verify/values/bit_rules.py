"""Which bits of an instruction's results are undefined, given those of its sources.

A *mask* has the type of its value, with a 1 for each undefined bit. A rule may set too many, never too few.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Compute, Exchange
from ptxgen.verify.values.tracker import as_bytes

# In these, a bit of the result follows from one bit of each source, once the sources from this position on
# (amounts and selectors) are defined.
_BITWISE = dict.fromkeys(("mov", "not", "brev", "xor", "and", "or", "selp"), 4)
_BITWISE |= {"shl": 1, "shr": 1, "bfe": 1, "szext": 1, "shf": 2, "bfi": 2, "prmt": 2, "slct": 2, "lop3": 3}
_MASKING = ("and", "or", "lop3")
_CARRYING = ("add", "sub", "neg", "mul", "mad")
_ORDERS = {"lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"}
_INTEGERS = {f"{kind}{size}" for kind in "usb" for size in (8, 16, 32, 64)}
_PACKED = {"f16x2", "bf16x2", "u16x2", "s16x2", "f32x2"}
# Small and positive in every type that `mma` takes; and a NaN, or a larger integer.
_PLAIN, _CONSPICUOUS = np.uint64(0x0101010101010101), np.uint64(0x7FFF7FFF7FFF7FFF)


def computed(op: Compute, values: list[Array], masks: list[Array], is_data: list[bool]) -> Sequence[Array]:
    """The masks of the results. A source that `is_data` hides nothing by being zero in this launch."""
    opcode, words = op.opcode, set(op.text.split(".")[1:])
    results = op.apply(*values)
    if opcode in _MASKING and "pred" not in words and len(results) == 1:
        free = [
            _whole(np.ones(len(m), bool), m) if data else m for m, data in zip(masks, is_data, strict=True)
        ]
        return [_at_corners(op.apply, values, free)[0] & reduce(np.bitwise_or, masks)]
    if opcode == "cvt" and words <= _INTEGERS:
        return _at_corners(op.apply, values, masks)
    if opcode == "cvt" and "pack" in words:  # a field's greatest and least values differ in every bit
        greatest, least = ([(m != 0) * np.uint32(end) for m in masks[:2]] for end in (2**31 - 1, 2**31))
        return [op.apply(*greatest, *masks[2:])[0] ^ op.apply(*least, *map(np.zeros_like, masks[2:]))[0]]
    if opcode == "selp" and any(is_data[:2]):  # the two may be equal only in this run
        return [_at_corners(op.apply, values, masks)[0] | _whole(masks[2], results[0])]
    if opcode in _BITWISE and (opcode != "lop3" or len(results) == 1):
        unsure = _any(masks[_BITWISE[opcode] :], values[0])
        return [mask | _whole(unsure, mask) for mask in _at_corners(op.apply, values, masks)]
    if opcode in _CARRYING and words - {"lo", "hi", "wide"} <= _INTEGERS and len(results) == 1:
        if opcode in ("mul", "mad"):
            masks = [_in_product(words, values, masks, is_data, results[0]), *masks[2:]]
        lowest = reduce(np.bitwise_or, masks)
        return [lowest | -lowest]
    if opcode in ("dp4a", "dp2a"):
        return [_whole(_in_dot_product(op, values, masks, is_data), results[0])]
    if opcode == "setp" and len(values) == 2 and words & _INTEGERS:
        return [_in_comparison(op, words, values, masks)] * len(results)
    if (
        words & _PACKED
        and len(results) == 1
        and (halves := _by_halves(opcode, masks, results[0])) is not None
    ):
        return [halves]
    return [_whole(_any(masks, result), result) for result in results]


def exchanged(op: Exchange, lanes: Array, masks: list[Array]) -> Sequence[Array] | None:
    """The masks of one team's results, or None if all their bits are undefined. Not for shuffles."""
    opcode, *words = op.text.split(".")
    if opcode == "movmatrix" or "ballot" in words:
        return op.apply(lanes, *masks)
    if opcode not in ("mma", "wmma") or any(word.startswith(("sp", "b1", "block_scale")) for word in words):
        return None
    # An element of the product is undefined if it changes along with the undefined registers.
    plain = op.apply(lanes, *(np.full(len(m), _PLAIN).astype(m.dtype) for m in masks))
    marked = op.apply(lanes, *(np.where(m != 0, _CONSPICUOUS, _PLAIN).astype(m.dtype) for m in masks))
    return [_whole(ours != theirs, ours) for ours, theirs in zip(plain, marked, strict=True)]


def _whole(undefined: Array, like: Array) -> Array:
    mask: Array = undefined * ~np.zeros(1, like.dtype)
    return mask


def _any(masks: Sequence[Array], like: Array) -> Array:
    return np.asarray(reduce(np.logical_or, masks, np.zeros(len(like), bool)))


def _at_corners(
    apply: Callable[..., tuple[Array, ...]], values: list[Array], masks: list[Array]
) -> list[Array]:
    """The bits that change as the undefined bits of each source are all cleared or all set."""
    options = [(v & ~m, v | m) if m.any() else (v,) for v, m in zip(values, masks, strict=True)]
    outcomes = zip(*(apply(*corner) for corner in product(*options)), strict=True)
    return [
        reduce(np.bitwise_or, (other ^ first for other in rest), first ^ first) for first, *rest in outcomes
    ]


def _in_comparison(op: Compute, words: set[str], values: list[Array], masks: list[Array]) -> Array:
    either = masks[0] | masks[1]
    if words.isdisjoint(_ORDERS):
        return np.asarray((either != 0) & ((values[0] ^ values[1]) & ~either == 0))
    # An order is monotonic in each source, so the corners are its extremes, unless a sign is undefined.
    has_no_sign = (either >> 8 * either.itemsize - 1 != 0) & any(word[0] == "s" for word in words)
    # A bound of zero, as a zeroed buffer gives, must not hide a value of which nothing is defined.
    return np.asarray(_at_corners(op.apply, values, masks)[0] | has_no_sign | (~either == 0))


def _in_product(
    words: set[str], values: list[Array], masks: list[Array], is_data: list[bool], result: Array
) -> Array:
    """An undefined integer counts unless the other factor is zero. A float would, since it may be a NaN."""
    a, b = ((values[n] | masks[n] != 0) | is_data[n] for n in (0, 1))
    either = (masks[0] | masks[1]) * (a & b)
    return _whole(either != 0, result) if "hi" in words else either.astype(result.dtype)


def _in_dot_product(op: Compute, values: list[Array], masks: list[Array], is_data: list[bool]) -> Array:
    """An undefined element counts unless its partner is zero."""

    def ones(words: Array) -> Array:
        return np.ravel((as_bytes(words) != 0).view(np.uint32))

    a, b = (ones(values[n] | masks[n] | np.uint32(0x01010101 * is_data[n])) for n in (0, 1))
    zero = np.zeros_like(a)
    return _any([*op.apply(ones(masks[0]), b, zero), *op.apply(a, ones(masks[1]), zero), masks[2]], a)


def _by_halves(opcode: str, masks: list[Array], result: Array) -> Array | None:
    if result.itemsize < 4 or any(mask.dtype != result.dtype for mask in masks):
        return None
    half = f"u{result.itemsize // 2}"
    if opcode != "cvt":
        halves = reduce(np.bitwise_or, masks).view(half)
    elif len(masks) == 2:  # packs two values, of which the first goes above
        halves = np.stack(masks[::-1], axis=1).ravel()
    else:
        return None
    return _whole(halves != 0, np.zeros(0, half)).view(result.dtype)
