"""Many files on several cores. This process works too, so a small tree starts no other."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections import deque
from collections.abc import Callable, Sequence

from ptxgen.lint.checker import Checker, Job, Outcome
from ptxgen.worker import Worker, WorkerDied, usable_cores

_MOST_PROCESSES = 8
_LARGEST_BATCH = 32


def run_jobs(jobs: Sequence[Job], processes: int, progress: Callable[[int], None]) -> list[Outcome]:
    """The outcomes, in order. `progress` hears how many are done."""
    processes = min(processes, usable_cores(), _MOST_PROCESSES)
    step = max(1, min(_LARGEST_BATCH, len(jobs) // (8 * processes)))
    batches = deque(range(start, min(start + step, len(jobs))) for start in range(0, len(jobs), step))
    done: dict[int, Outcome] = {}

    def help_out(worker: Worker) -> None:
        # Children take from the far end: neighbouring files share headers, which each process reads once.
        with contextlib.suppress(IndexError, WorkerDied, OSError, RuntimeError):
            while batch := batches.pop():
                done.update(zip(batch, worker.call(_run_in_child, [jobs[i] for i in batch]), strict=True))

    checker = Checker()
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker()) for _ in range(processes - 1)]
        stack.callback(batches.clear)
        helpers = [threading.Thread(target=help_out, args=(worker,), daemon=True) for worker in workers]
        for helper in helpers:
            helper.start()
        while batch := _first_of(batches):
            done.update({index: checker.run(jobs[index]) for index in batch})
            progress(len(done))
        for helper in helpers:
            helper.join()
    # Whatever a child failed to do is done here, where any error shows itself.
    return [done[index] if index in done else checker.run(job) for index, job in enumerate(jobs)]


def _first_of(batches: deque[range]) -> range | None:
    try:
        return batches.popleft()
    except IndexError:
        return None


_child_checker = functools.cache(Checker)


def _run_in_child(jobs: list[Job]) -> list[Outcome]:
    return [_child_checker().run(job) for job in jobs]
