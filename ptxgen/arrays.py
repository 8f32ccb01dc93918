"""Small tools for arrays of lanes."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ptxgen.backend import Array

_FEW = 32  # Python's own containers are quicker than NumPy for so many
_MANY = 4096  # and for up to so many, comparing bytes is


def is_uniform(values: Array) -> bool:
    """Of integers, or of rows of them."""
    if len(values) < 2:
        return True
    if values.size > _MANY:
        return not np.count_nonzero(values != values[0])
    raw = values.tobytes()
    return raw.startswith(memoryview(raw)[len(raw) // len(values) :])


def are_equal(ours: Array, theirs: Array) -> bool:
    """Of integers of one type and shape."""
    if ours.size > _MANY:
        return not np.count_nonzero(ours != theirs)
    return ours.tobytes() == theirs.tobytes()


def bounds(values: Array) -> tuple[int, int]:
    """The least and the greatest. `argmin` has a fraction of the overhead of `min`."""
    return values.item(values.argmin()), values.item(values.argmax())


def groups(keys: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct key, in order, with the positions that hold it."""
    if not len(keys):
        return
    if is_uniform(keys):
        yield int(keys[0]), np.arange(len(keys))
        return
    order = keys.argsort(kind="stable")
    keys = keys[order]
    for start, stop in pairwise([*run_starts(keys).tolist(), len(keys)]):
        yield int(keys[start]), order[start:stop]


def run_starts(keys: Array) -> Array:
    """Where each run of equal keys begins."""
    begins = np.empty(len(keys), bool)
    begins[:1] = True
    np.not_equal(keys[1:], keys[:-1], out=begins[1:])
    return begins.nonzero()[0]


def unique(keys: Array) -> Array:
    """As `np.unique`, but quick where equal keys are neighbours, as those of lanes mostly are."""
    if is_uniform(keys):
        return keys[:1].copy()
    if len(keys) > _FEW:
        keys = keys[run_starts(keys)]
    if len(keys) <= _FEW:
        return np.array(sorted(set(keys.tolist())), keys.dtype)
    keys.sort()
    return np.asarray(keys[run_starts(keys)])


def run_lengths(starts: Array, total: int) -> Array:
    lengths = np.empty_like(starts)
    lengths[:-1], lengths[-1:] = starts[1:], total
    lengths -= starts
    return lengths


def run_numbers(keys: Array) -> tuple[Array, Array]:
    """Where each run of equal keys begins, and for every position the number of its run."""
    starts = run_starts(keys)
    return starts, np.arange(len(starts)).repeat(run_lengths(starts, len(keys)))


def expand(counts: Array) -> tuple[Array, Array]:
    """For counts 2, 0, 1: the owners 0, 0, 2 and the offsets 0, 1, 0."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]


def turns(keys: Array) -> tuple[Array, Array]:
    """The stable order that sorts the keys, and in that order how many equal keys precede each."""
    order = keys.argsort(kind="stable")
    starts = run_starts(keys[order])
    return order, np.arange(len(keys)) - starts.repeat(run_lengths(starts, len(keys)))


def add_lanes(table: dict[int, Array], key: int, lanes: Array) -> None:
    """Lanes stay sorted."""
    if len(lanes):
        table[key] = np.sort(np.concatenate((table[key], lanes)), kind="stable") if key in table else lanes


def distinct(*keys: Array) -> tuple[Array, Array]:
    """One position for each distinct combination of keys, and for every position which of those it is."""
    if all(map(is_uniform, keys)):
        return np.zeros(1, np.int64), np.zeros(len(keys[0]), np.int64)
    starts = _changes(keys).nonzero()[0]  # only the first of equal neighbours is sorted
    firsts = [key[starts] for key in keys]
    order = np.lexsort(firsts)
    begins = _changes([key[order] for key in firsts])
    which = np.empty(len(order), np.int64)
    which[order] = begins.cumsum() - 1
    return starts[order[begins]], which.repeat(run_lengths(starts, len(keys[0])))


def last_of_each(*keys: Array) -> Array:
    """In order, the last position of each distinct combination of keys."""
    count = len(keys[0])
    return np.sort(count - 1 - distinct(*(key[::-1] for key in keys))[0]) if count else np.arange(0)


def _changes(keys: Sequence[Array]) -> Array:
    """Where any of the keys differs from the one before it."""
    changes = np.zeros(len(keys[0]), bool)
    changes[0] = True
    for key in keys:
        changes[1:] |= key[1:] != key[:-1]
    return changes


def grown(array: Array, length: int) -> Array:
    """The array, or a longer copy that is padded with zeros."""
    if length <= len(array):
        return array
    longer = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
