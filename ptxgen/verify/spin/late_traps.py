"""Tells a trap that only ends a wait which has taken too long. That is no fault, but cuts its run short."""

from collections import Counter

import numpy as np

from ptxgen.analysis import graph
from ptxgen.backend import Array
from ptxgen.sim.api import Collective, Fault, Flow, Op, flow_of
from ptxgen.verify.order.happens_before import Ordering
from ptxgen.verify.order.recent import Forgotten
from ptxgen.verify.order.vector_clocks import TIME, actor_of
from ptxgen.verify.order.write_history import History
from ptxgen.verify.spin.expiry import expiring_tests
from ptxgen.verify.spin.timeouts import is_private

# A thread has been waiting if so many of its latest reads, out of twice as many, found the same write.
_RETRIES = 4


def is_timeout_trap(history: History, fault: Fault) -> bool:
    if fault.diagnostic.rule != "trap":
        return False
    threads = np.array(fault.threads, np.int64)
    return _have_expired(history.ordering, threads) or _has_retried(history, int(threads[0]))


def _have_expired(ordering: Ordering, threads: Array) -> bool:
    """Whether threads of the hasty program have made no access since a spin timed out."""
    grid = next(grid for grid in reversed(ordering.machine.grids) if grid.first <= threads[0])
    ops = (ordering.op_of(time) if time else None for time in ordering.last_event[threads].tolist())
    last, flow = [op for op in ops if not isinstance(op, Collective)], flow_of(grid.program)
    # The first try can lie before the loop.
    return any(
        all(op and (op.pc in test.loop.pcs or (op.polls and _leads_to(flow, op, test))) for op in last)
        and test.has_expired(grid.registers[test.hidden[0]][threads - grid.first])
        for test in expiring_tests(flow)
    )


def _leads_to(flow: Flow, read: Op, test: Op) -> bool:
    """Whether a thread can get from the read to the test with no other access."""
    return test.pc in graph.reachable(flow.successors, [read.pc + 1], lambda pc: is_private(flow.code[pc]))


def _has_retried(history: History, thread: int) -> bool:
    """The same for a wait whose time-out was not recognised, as when the compiler has unrolled all of it."""
    locations, writes = (
        dict(part for reads in log for part in reads[:, actor_of(reads[0]) == thread].T.tolist())
        for log in (history.strong_reads, history.reads_from)
    )
    latest = sorted(locations)[-2 * _RETRIES :]
    if latest and latest[0] & TIME <= history.compacted_at:
        raise Forgotten
    if max(Counter((locations[at], writes.get(at)) for at in latest).values(), default=0) < _RETRIES:
        return False
    last = int(history.ordering.last_event[thread])
    return last == latest[-1] & TIME or isinstance(history.ordering.op_of(last), Collective)
