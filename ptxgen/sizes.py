"""The fixed sizes of a GPU, and rounding to them."""

WARP = 32
WARPGROUP = 4 * WARP
REGISTER_STEP, MOST_REGISTERS = 8, 256  # of one thread
STATIC_SHARED_BYTES = 48 * 1024  # more must be dynamic, and asked for
_SCHEDULERS, _REGISTERS_PER_LANE = 4, 512


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, step: int) -> int:
    return ceil_div(value, step) * step


def registers_at_launch(threads: int, blocks: int) -> int:
    """The most that launch bounds leave each thread. A warp takes all of its own from one scheduler."""
    warps_per_scheduler = ceil_div(ceil_div(threads, WARP) * blocks, _SCHEDULERS)
    return min(_REGISTERS_PER_LANE // warps_per_scheduler // REGISTER_STEP * REGISTER_STEP, MOST_REGISTERS)
