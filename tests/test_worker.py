import os
import time
from pathlib import Path

import pytest

from ptxgen.errors import InputError
from ptxgen.ptx.targets import Version
from ptxgen.worker import Worker, WorkerDied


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
