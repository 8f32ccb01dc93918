"""`ptxgen exec` on the cases of cases.cu, and on executables."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from ptxgen.runtime import build, calls
from ptxgen.runtime.program import Settings, execute
from ptxgen.verify.inputs import tools
from ptxgen.verify.inputs.program import read_source
from tests.families.support import EXAMPLES

CASES = Path(__file__).with_name("cases.cu")
TEXT = CASES.read_text()
BUGS = [
    (*bug.replace("\\", "").split(), TEXT.count("\n", 0, found.start()) + 1)
    for found in re.finditer(r"  // finds: ((?:\\\n|.)*)", TEXT)
    for bug in found[1].split(";")
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build.build(read_source(CASES, None, (), ()), calls.covered(), tmp_path_factory.mktemp("cases"))


@pytest.fixture
def run(built, monkeypatch):
    """The file is not preprocessed anew for each case."""
    monkeypatch.setattr(build, "build", lambda *_: built)
    return lambda *words, **settings: (
        execute(CASES, Settings([*map(str, words)], **{"devices": 2, **settings})).verification
    )


@pytest.mark.parametrize("case", re.findall(r"CASE\((\w+)\)(?! if)", TEXT))
def test_a_correct_program_is_verified_and_gets_its_results(run, case):
    found = run(case)
    assert (found.verdict, found.facts["exit_status"], found.diagnostics) == ("verified", 0, ())


@pytest.mark.parametrize(("case", "bug", "rule", "line"), BUGS)
def test_a_bug_is_found_at_its_line(run, case, bug, rule, line):
    found = run(case, bug)
    assert found.verdict == "fault"
    assert (rule, str(CASES), line) in {(d.rule, d.span.path, d.span.line) for d in found.diagnostics}


@pytest.mark.parametrize("devices", [4, pytest.param(8, marks=pytest.mark.slow)])
def test_barriers_between_more_devices_are_decided(run, devices):
    found, faulty = (run("barriers", bug, devices=devices) for bug in (0, 1))
    assert (found.verdict, found.facts["exit_status"]) == ("verified", 0)
    assert faulty.diagnostics[0].rule == "data-race"


def test_only_identical_launches_are_not_verified_again(run):
    repeated = [launch["repeated"] for launch in run("repeats").facts["launches"]]
    assert repeated == [False, False, *[True] * 19] * 2 + [True]


def test_a_refused_launch_returns_its_error_and_is_no_success(run):
    found = run("launches", 3)
    assert (found.facts["exit_status"], found.facts["launches"][-1]["verdict"]) == (0, "fault")


def test_a_kernel_prints_when_the_host_waits_for_it(run, capfd):
    run("printing")
    assert capfd.readouterr().out == "launched\nthread 0\nthread 1\nended\none\ntwo\n"


@pytest.mark.parametrize(
    ("bug", "reason"),
    [
        (3, "`cudaIpcCloseMemHandle`, which is not covered"),
        (4, "`cublasCreate`, which is in a closed library"),
        (5, "give `ptxgen exec` a higher --max-threads"),
        (6, "still launching after 10 launches"),
        (8, "a child process calls"),
    ],
)
def test_what_cannot_be_run_stops_the_program(run, capfd, bug, reason):
    found = run("ending", bug, max_launches=10)
    assert (found.verdict, found.facts["exit_status"]) == ("unknown", None)
    assert reason in found.reasons[0].message
    assert "Passed" not in capfd.readouterr().out


def test_the_kernels_of_a_graph_count_as_launches(run):
    assert "still launching after 10 launches" in run("graph", 3, max_launches=10).reasons[0].message


def test_work_in_a_capture_that_never_ends_is_no_success(run):
    assert "has never run" in run("graph", 4).reasons[0].message


def test_bytes_that_atomics_choose_are_not_taken_to_be_apart(run):
    assert "share a buffer" in run("tickets", 1).reasons[0].message


def test_an_endless_loop_is_reported_and_leaves_no_process(run, capfd):
    (reason,) = run("ending", 2, host_timeout=1).reasons
    assert "still running after 1 s" in reason.message
    assert "forever" in TEXT.splitlines()[reason.span.line - 1]
    child = Path("/proc", max(capfd.readouterr().out.split(), key=int))
    assert not (child / "exe").exists()


def test_a_program_that_launches_nothing_is_not_verified(run):
    assert run().verdict == "unknown"


def test_findings_can_be_waived_and_assumptions_refused(run):
    waived = run("streams", 3, ignore=["stream-race"])
    assert (waived.verdict, [found.rule for found in waived.waived]) == ("verified", ["stream-race"])
    assert run("pinned", strict=True).verdict == "unknown"
    assert run("dependent", strict=True).verdict == "verified"


def test_the_command_keeps_json_apart_and_fails_with_the_program(run, cli, capfd, tmp_path):
    result = cli("exec", CASES, "--format", "json", "--html", tmp_path / "page.html", "--", "ending")
    assert (result.exit_code, json.loads(result.stdout)["launches"][0]["kernel"]) == (0, "fill")
    assert capfd.readouterr().err == "Passed\n"
    assert "1 block of 32 threads" in (tmp_path / "page.html").read_text()
    assert cli("exec", CASES, "--", "ending", 7).exit_code == 1


def test_a_header_that_only_the_host_sees_renews_the_build(tmp_path, cli):
    main = tmp_path / "main.cu"
    main.write_text('int main() {\n#ifndef __CUDA_ARCH__\n#include "status.h"\n#endif\n}\n')
    for status in (4, 15):
        (tmp_path / "status.h").write_text(f"return {status};\n")
        assert json.loads(cli("exec", main, "--format", "json").stdout)["exit_status"] == status


def test_an_executable_needs_the_shared_runtime(tmp_path, cli):
    compiler, compiled = Path(tools.find("nvcc")), tmp_path / "program.o"
    subprocess.run(
        [compiler, "-arch=sm_80", "-lineinfo", "-c", EXAMPLES / "two_streams.cu", "-o", compiled], check=True
    )
    runtime = next(Path(np.__path__[0]).parent.glob("nvidia/cu13/lib/libcudart.so.13"))
    for name, library in (("shared", runtime), ("static", runtime.with_name("libcudart_static.a"))):
        subprocess.run(["g++", compiled, library, "-ldl", "-pthread", "-o", tmp_path / name], check=True)
    assert "two_streams.cu:13" in cli("exec", tmp_path / "shared").output
    assert "verified: " in cli("exec", tmp_path / "shared", "--", "wait").output
    refused = cli("exec", tmp_path / "static")
    assert (refused.exit_code, "-cudart shared" in refused.output) == (2, True)
