"""Drops rows from the history of strong writes, and renumbers the rest in their order."""

import numpy as np

from ptxgen.arrays import last_of_each
from ptxgen.backend import Array
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import History


def current_bases(history: History) -> Array:
    """Those of the chains that can still grow. A weak write has ended the others."""
    locations = np.unique(history.rows["location"][1 : history.count])
    heads = (heads[locations // size] for size, heads in history.heads.items())
    return np.asarray(history.rows["base"][np.concatenate([locations[:0], *heads])])


def compact(history: History, kept: Array, horizon: int) -> Array:
    """Gives each row's new number, or 0. Which rows the reads up to the time `horizon` took is dropped too.

    The first row that is kept of a chain becomes its base. The last must be kept, unless the chain has ended.
    """
    rows, old = history.rows[: history.count], np.flatnonzero(kept)
    numbers, locations = np.cumsum(kept) * kept - kept, np.unique(rows["location"][1:])
    history.dropped_writes = _summary(history, history.writes(~(kept & kept[rows["previous"]])))
    _rechain(history, old[1:])
    history.rows, history.count = rows[old], len(old)
    for column in ("previous", "base"):
        history.rows[column] = numbers[history.rows[column]]
    for size, heads in history.heads.items():
        heads[locations // size] = numbers[heads[locations // size]]
    history.writers = {int(numbers[row]): stamps for row, stamps in history.writers.items() if kept[row]}
    history.observers = history.observers.earliest(old)
    reads, taken = np.concatenate([np.zeros((2, 0), np.int64), *history.reads_from], axis=1)
    recent = np.array([reads, numbers[taken]])[:, reads & TIME > horizon]
    history.reads_from = [recent] if recent.size else []
    if history.strong_reads:
        stamps, words = log = np.concatenate(history.strong_reads, axis=1)
        history.strong_reads = [
            log[:, last_of_each(words, actor_of(stamps), history.ordering.kinds_of(stamps))]
        ]
    history.compacted_at = history.ordering.now
    return np.asarray(numbers)


def _rechain(history: History, kept: Array) -> None:
    rows = history.rows
    kept = kept[rows["base"][kept].argsort(kind="stable")]
    places = np.arange(len(kept))
    is_first = np.diff(rows["base"][kept], prepend=0) != 0
    starts = np.maximum.accumulate(places * is_first)
    cuts = kept[is_first & (rows["depth"][kept] > 0)]
    history.resolve(cuts)
    rows["is_cut"][cuts] = rows["ordered"][cuts] = True
    rows["atomic"][cuts] = False
    rows["previous"][kept] = np.roll(kept, 1) * ~is_first
    rows["base"][kept], rows["depth"][kept] = kept[starts], places - starts


def _summary(history: History, writes: Array) -> Array:
    """One write of each instruction and cluster to each word."""
    clusters = history.ordering.domains[1, actor_of(writes["stamp"])]
    keys = (
        writes["location"],
        clusters,
        history.ordering.kinds_of(writes["stamp"]),
        writes["spread"].astype(np.int64),
    )
    return np.asarray(writes[last_of_each(*keys)])
