import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ptxgen.errors import InputError
from ptxgen.ptx.targets import Version
from ptxgen.worker import Worker, WorkerDied, WorkerPool


@pytest.fixture
def worker():
    with Worker() as worker:
        yield worker


def test_one_child_serves_many_calls(worker):
    assert worker.call(os.getpid) == worker.call(os.getpid) != os.getpid()


def test_our_errors_arrive_whole(worker):
    with pytest.raises(InputError) as caught:
        worker.call(Version.parse, "x")
    assert caught.value.help == "write it like 8.8"


def test_output_does_not_disturb_the_answer(worker):
    assert worker.call(os.write, 1, b"noise\n") == 6


@pytest.mark.parametrize(("call", "why"), [((os.abort,), "crashed"), ((time.sleep, 600), "did not finish")])
def test_a_dead_child_is_replaced(worker, call, why):
    first = worker.call(os.getpid)
    with pytest.raises(WorkerDied, match=why):
        worker.call(*call, timeout=1 if "finish" in why else None)
    assert worker.call(os.getpid) != first


def test_the_child_follows_the_working_directory(worker, tmp_path, monkeypatch):
    worker.call(os.getpid)
    monkeypatch.chdir(tmp_path)
    assert Path(worker.call(os.getcwd)) == tmp_path


def test_the_work_cannot_read_the_requests(worker):
    assert worker.call(os.read, 0, 1, timeout=30) == b""


def test_leaving_a_pool_kills_any_child_that_its_threads_wait_for(worker, tmp_path):
    began = tmp_path / "began"
    with WorkerPool() as pool:
        future = pool.submit(worker.call, exec, f"open({str(began)!r}, 'w'); import time; time.sleep(100)")
        while not began.exists():
            time.sleep(0.01)
    assert isinstance(future.exception(timeout=0), WorkerDied)


def test_a_busy_child_ends_with_a_parent_that_was_killed():
    work = "import os, time; os.kill(os.getppid(), 9); time.sleep(100)"
    parent = f"from ptxgen.worker import Worker; Worker().call(exec, {work!r})"
    # The child shares the parent's stderr, so this returns only when both have ended.
    assert subprocess.run([sys.executable, "-c", parent], capture_output=True, timeout=60).returncode == -9
