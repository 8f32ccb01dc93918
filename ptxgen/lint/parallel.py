"""Many files on several cores. This process works too, so a small tree starts no other."""

from __future__ import annotations

import contextlib
import functools
import gc
import threading
from collections import deque
from collections.abc import Callable, Sequence

from ptxgen.lint.checker import Checker, Job, Outcome
from ptxgen.worker import Worker, WorkerDied, usable_cores

_MOST_PROCESSES = 8
_BATCH_FILES = 16
_LARGE_BYTES = 256 << 10


def run_jobs(jobs: Sequence[Job], processes: int, progress: Callable[[int], None]) -> list[Outcome]:
    """The outcomes, in order. `progress` hears how many are done."""
    processes = min(processes, usable_cores(), _MOST_PROCESSES)
    batches = _batches([job.size for job in jobs])
    done: dict[int, Outcome] = {}

    def help_out(worker: Worker) -> None:
        # Children take from the far end: neighbouring files share headers, which each process reads once.
        with contextlib.suppress(IndexError, WorkerDied, OSError, RuntimeError):
            worker.call(gc.set_threshold, *gc.get_threshold())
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
    # Whatever a child failed to do is done here.
    return [done[index] if index in done else checker.run(job) for index, job in enumerate(jobs)]


def _batches(sizes: list[int]) -> deque[list[int]]:
    """Work is taken from both ends. Large files lie there, so that none is left to the last."""
    large = sorted((i for i, size in enumerate(sizes) if size >= _LARGE_BYTES), key=sizes.__getitem__)
    small = [index for index, size in enumerate(sizes) if size < _LARGE_BYTES]
    batches = deque(small[start : start + _BATCH_FILES] for start in range(0, len(small), _BATCH_FILES))
    for turn, index in enumerate(large):
        (batches.append if turn % 2 else batches.appendleft)([index])
    return batches


def _first_of(batches: deque[list[int]]) -> list[int] | None:
    try:
        return batches.popleft()
    except IndexError:
        return None


_child_checker = functools.cache(Checker)


def _run_in_child(jobs: list[Job]) -> list[Outcome]:
    return [_child_checker().run(job) for job in jobs]
