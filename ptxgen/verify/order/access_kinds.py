"""The memory model's test of whether two accesses can race, given that nothing orders them."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

from ptxgen.sim.events import Scope

# What asynchronous work uses bytes as: a matrix in shared memory, or a tensor map. In tensor memory: a
# product's result, its A, or what a warp loads or stores.
Role = Literal["matrix", "map", "accumulator", "operand", "registers"]
IN_TENSOR_MEMORY = ("accumulator", "operand", "registers")


class Kind(NamedTuple):
    """What decides whether two accesses can race. `size` is that of a strong access's scalars."""

    writes: bool
    scope: Scope = Scope.WEAK
    size: int = 0
    is_copy: bool = False
    async_proxy: bool = False
    on_barrier: bool = False
    role: Role | None = None
    width: int = 1  # so many lanes, from each thread on, start the access together
    on_halves: bool = False  # the model takes an atomic on a packed pair of 16-bit floats as one on each

    def is_coherent_with(self, other: Kind) -> bool:
        """Whether the two are morally strong, given scopes that reach."""
        same_size = self.size == other.size or (self.on_halves and other.on_halves)
        alike = same_size and self.async_proxy == other.async_proxy
        return bool(self.scope and other.scope) and alike and self.on_barrier == other.on_barrier

    def needs_proxy_fence_after(self, other: Kind) -> bool:
        return self.async_proxy and other.writes and not other.async_proxy

    @functools.cache  # noqa: B019 (there are few kinds)
    def may_race_with(self, other: Kind) -> bool:
        everywhere = self.scope == other.scope == Scope.GPU and self.is_coherent_with(other)
        return (self.writes or other.writes) and not everywhere
