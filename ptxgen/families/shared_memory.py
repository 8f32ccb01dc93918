"""How much shared memory one block can have."""

from __future__ import annotations

from ptxgen.gen.parameters import Refusal
from ptxgen.ptx.targets import Target

STATIC_LIMIT = 48 * 1024

_KIB = {70: 96, 72: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 101: 227, 103: 227, 110: 227}


def shared_limit(target: Target) -> int:
    """In bytes, with the opt-in for dynamic shared memory."""
    return _KIB.get(target.number, 48 if target.number < 70 else 99) * 1024


def require_shared(size: int, target: Target, *, key: str, help: str) -> None:
    if size > (limit := shared_limit(target)):
        raise Refusal(
            f"it needs {size:,} bytes of shared memory, and a block has {limit:,}", key=key, help=help
        )
