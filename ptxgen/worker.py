"""Child processes for work that can kill or wedge its process: NVRTC can crash, and a kernel can hang.

multiprocessing does not fit: forking is unsafe beside CUDA, and spawning runs the caller's `__main__` again.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from ptxgen.errors import PtxgenError

T = TypeVar("T")

_START = "import sys; sys.path[:] = sys.argv[1:]; from ptxgen.worker import serve; serve()"


class WorkerDied(Exception):
    """The child crashed, or was killed for taking too long."""


class Worker:
    """One child that runs calls in turn. It starts on first use, and again after `stop` or a crash."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., T], *arguments: object, timeout: float | None = None) -> T:
        """Return or raise what a module-level function does in the child."""
        if self._child is None or self._child.poll() is not None:
            self.stop()
            # Its own session keeps Ctrl-C away: the parent decides when the child ends.
            self._child = subprocess.Popen(
                [sys.executable, "-c", _START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        child = self._child
        assert child.stdin and child.stdout
        watchdog = threading.Timer(threading.TIMEOUT_MAX if timeout is None else timeout, child.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            pickle.dump((function, arguments, Path.cwd()), child.stdin)
            child.stdin.flush()
            failed, answer = pickle.load(child.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            watchdog.join(0.1)
            late = not watchdog.is_alive()
            self.stop()
            raise WorkerDied(
                f"did not finish in {timeout:g} s" if late else f"crashed (status {child.returncode})"
            ) from None
        except BaseException:
            self.stop()
            raise
        finally:
            watchdog.cancel()
        if failed:
            raise answer
        return cast(T, answer)

    def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.kill()
            with contextlib.suppress(OSError), child:
                pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class WorkerPool(ThreadPoolExecutor):
    """A thread for each core, each with a child of its own. Leaving the block ends all work at once."""

    def __init__(self) -> None:
        super().__init__(usable_cores())
        self._workers: dict[int, Worker] = {}

    def worker(self) -> Worker:
        """The calling thread's."""
        if self._shutdown:
            raise CancelledError
        return self._workers.setdefault(threading.get_ident(), Worker())

    def __exit__(self, *_: object) -> None:
        self.shutdown(wait=False, cancel_futures=True)
        for worker in list(self._workers.values()):
            worker.stop()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def serve() -> None:
    """The child's loop. Whatever the work prints goes to stderr, since stdout carries the answers."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments, folder = pickle.load(sys.stdin.buffer)
            os.chdir(folder)
            answers.write(pickle.dumps(_outcome(function, arguments)))
            answers.flush()


def _outcome(function: Callable[..., Any], arguments: tuple[object, ...]) -> tuple[bool, Any]:
    try:
        return False, function(*arguments)
    except PtxgenError as error:
        return True, error
    except Exception:
        return True, RuntimeError(f"in a child process:\n{traceback.format_exc()}")
