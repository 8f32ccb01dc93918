"""Tells whether a run had one block wait for another, which the GPU must then run at the same time."""

import numpy as np

from ptxgen.sim.api import flow_of
from ptxgen.sim.events import Scope
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import History
from ptxgen.verify.spin.cas_loops import cas_loops
from ptxgen.verify.spin.regions import regions_of


def waits_across_clusters(history: History) -> bool:
    """Whether a word that a spin loop reads has a write from outside the reader's cluster.

    Which write ended the spin in this run does not matter, since another schedule may need another.
    """
    ordering, rows = history.ordering, history.writes()
    spins = {
        op
        for grid in ordering.machine.grids
        for flow in [flow_of(grid.program)]
        for op in grid.program.code
        if op.polls and op not in cas_loops(flow) and regions_of(flow).leads_to_spin(op)
    }
    if not spins:
        return False
    atomics = [rows[column][rows["atomic"]] for column in ("stamp", "location")]
    reads, locations = np.concatenate([atomics, *history.strong_reads], axis=1)
    spinning = np.isin(
        reads & TIME, [time for time in np.unique(reads & TIME).tolist() if ordering.op_of(time) in spins]
    )
    writes = rows[np.isin(rows["location"], locations[spinning])]
    if (writes["spread"] >= Scope.DEVICE).any():
        return True
    # Some reader and some writer of a word differ in their cluster exactly if its users are not all in one.
    used = spinning & np.isin(locations, writes["location"])
    words = np.concatenate((writes["location"], locations[used]))
    clusters = ordering.domains[1, actor_of(np.concatenate((writes["stamp"], reads[used])))]
    return len(np.unique(words * ordering.threads + clusters)) > len(np.unique(words))
