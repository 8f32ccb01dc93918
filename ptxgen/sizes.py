"""The fixed sizes of a GPU, and rounding to them."""

WARP = 32
WARPGROUP = 4 * WARP
REGISTER_FILE = 65_536
STATIC_SHARED_BYTES = 48 * 1024  # more must be dynamic, and asked for


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step
