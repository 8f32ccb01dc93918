from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from ptxgen.families.elementwise import Blocks, Elementwise
from ptxgen.gen.parameters import TimeoutMs

Registers = Annotated[int, Field(ge=24, le=256, multiple_of=8)]


class WarpSpecialized(Elementwise):
    consumers: Annotated[int, Field(ge=1, le=3)] = 2
    """Consumer warpgroups, beside the one producer warpgroup."""

    stages: Annotated[int, Field(ge=2, le=16)] = 4
    """Tiles in the ring."""

    packs_per_thread: Annotated[int, Field(ge=1, le=8)] | None = None
    """A tile's 16-byte packs for each consumer thread. By default 2, or 4 where `blocks` is set."""

    store: Literal["plain", "bulk"] = "plain"
    """How results leave."""

    blocks: Blocks | None = None
    """Blocks to launch. By default, so many that each fills its ring once."""

    blocks_per_sm: Annotated[int, Field(ge=1, le=4)] | None = None
    """The launch bound, which fixes a block's registers. By default 2, or 1 where `blocks` is set."""

    producer_registers: Registers | None = None
    """The producer's `setmaxnreg` budget. By default 40."""

    consumer_registers: Registers | None = None
    """A consumer's `setmaxnreg` budget. By default, all that the producer leaves."""

    timeout_ms: TimeoutMs = 5000
    """A wait that lasts longer traps."""
