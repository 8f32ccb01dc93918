"""The fixed sizes of a GPU, and rounding to them."""

WARP = 32
WARPGROUP = 4 * WARP
REGISTER_FILE = 65_536


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step
