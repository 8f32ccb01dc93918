"""The record of one instruction of a replay, and the keys that name what it reads."""

from dataclasses import dataclass, field

import numpy as np

from ptxgen.backend import Array
from ptxgen.sim.api import Access, Load, Op


@dataclass
class Step:
    """A read of one scalar or mbarrier, a fence or a weak store, by some rows of a replay.

    A key names what is read. `values` hold it as the history does, and `words` are what is stored.
    """

    op: Op
    rows: Array
    locations: Array
    keys: Array | None = None
    values: Array = field(default_factory=lambda: np.zeros((0, 2), np.uint64))
    words: list[Array] = field(default_factory=list)


def keys_of(op: Access, locations: Array) -> Array:
    return locations << 5 | op.size


def location_of(keys: Array) -> Array:
    return keys >> 5


def is_weak_load(op: Op) -> bool:
    return isinstance(op, Load) and not op.scope


def only(step: Step, chosen: Array) -> Step:
    """The part of a step that some of its rows took."""
    if chosen.all():
        return step
    if step.keys is None:
        return Step(step.op, step.rows[chosen], step.locations[chosen], words=[w[chosen] for w in step.words])
    return Step(step.op, step.rows[chosen], step.locations[chosen], step.keys[chosen], step.values[chosen])


def touches(op: Access, starts: Array, locations: Array) -> Array:
    """Which accesses cover any of the sorted locations."""
    covers: Array = np.searchsorted(locations, starts) != np.searchsorted(locations, starts + op.bytes)
    return covers
