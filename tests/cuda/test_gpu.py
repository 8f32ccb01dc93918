import json
from dataclasses import replace

import numpy as np
import pytest

from ptxgen.backend import POISON, Launch
from ptxgen.cuda import driver, timing
from ptxgen.cuda.compiler import Source, compile_source
from ptxgen.errors import LaunchError
from tests.families.support import custom_spec

pytestmark = pytest.mark.gpu

POKE = 'extern "C" __global__ void poke(char* p, int at) { p[at] = 1; }'


def poke(gpu, *arguments):
    gpu.launch(Launch(compile_source(Source("poke.cu", POKE, gpu.device.target)), "poke", 1, 1, arguments))


def test_buffers_are_poisoned(gpu):
    buffer = gpu.allocate(3, misalign=1)
    poke(gpu, buffer, np.int32(1))
    assert (buffer.address % 256, gpu.read(buffer).tolist()) == (1, [POISON, 1, POISON])


def test_binaries_without_a_cubin_are_told_apart(gpu):
    buffer = gpu.allocate(2)
    for at in (0, 1):
        binary = compile_source(Source("poke.cu", POKE.replace("= 1", f"= {7 + at}"), gpu.device.target))
        gpu.launch(Launch(replace(binary, cubin=b""), "poke", 1, 1, [buffer, np.int32(at)]))
    assert gpu.read(buffer).tolist() == [7, 8]


def test_a_graph_lives_as_long_as_its_function(gpu, monkeypatch):
    buffer, statuses, destroy = gpu.allocate(1), [], driver.api().cuGraphExecDestroy
    monkeypatch.setattr(driver.api(), "cuGraphExecDestroy", lambda graph: statuses.extend(destroy(graph)))
    replay = timing.as_graph(gpu, [lambda: gpu.enqueue_fill(buffer, 7)])
    replay()
    assert (gpu.read(buffer).tolist(), statuses) == ([7], [])
    del replay
    assert statuses == [0]


@pytest.mark.parametrize(("at", "side"), [(-1, "before the start"), (3, "past the end")])
def test_guards_catch_a_stray_write(gpu, at, side):
    buffer = gpu.allocate(3)
    poke(gpu, buffer, np.int32(at))
    with pytest.raises(LaunchError, match=side):
        gpu.free(buffer)


def test_arguments_of_the_wrong_size_are_refused(gpu):
    with pytest.raises(LaunchError, match=r"\[8, 4\] bytes"):
        poke(gpu, gpu.allocate(1), np.int64(0))


def test_a_wait_times_out_and_the_next_kernel_still_runs(gpu, cli, tmp_path):
    body = """for (Deadline limit; {{ stuck | int }} && *(volatile unsigned*)y != 1; limit.check()) {}
              y[threadIdx.x] = x[threadIdx.x] + 1;"""
    spec = custom_spec(
        tmp_path, body, "axes = { stuck = [true, false] }\ntimeout_ms = 50", str(gpu.device.target)
    )
    result = cli("run", spec, "--backend", "gpu", "--format", "json")
    stuck, free = json.loads(result.stdout)["results"]
    assert (result.exit_code, stuck["status"], free["status"]) == (1, "failed", "passed")
    assert "timeout_ms" in stuck["steps"]["gpu"]["message"]


def test_a_second_build_reports_registers_too(gpu, tmp_path, monkeypatch):
    """The driver's own cache would answer it without running ptxas."""
    for name in ("first", "second"):
        monkeypatch.setenv("PTXGEN_CACHE_DIR", str(tmp_path / name))
        assert compile_source(Source("poke.cu", POKE, gpu.device.target)).registers["poke"] > 0
