"""Every example: its golden text, its lint, its builds for each target, and its run."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from ptxgen import families, lint_paths
from ptxgen.errors import InputError
from ptxgen.ptx.targets import Target
from ptxgen.workflows.spec import generate, generate_all
from tests.families.support import EXAMPLES, NVCC, ROOT, slow

TARGETS = ["sm_75", *slow("sm_80", "sm_90", "sm_90a", "sm_100a"), "sm_120"]
REFUSED = {("gemm", "sm_75"), ("warp_specialized", "sm_75"), ("litmus", "sm_75"), ("litmus", "sm_80")}

each_example = pytest.mark.parametrize("name", families.NAMES)
# The longest to build and to simulate. Their families' own tests do both on smaller specs.
LARGE = ("gemm", "rows")
each_example_by_size = pytest.mark.parametrize(
    "name", [*(name for name in families.NAMES if name not in LARGE), *slow(*LARGE)]
)


def test_golden_holds_just_the_examples():
    specs = {path.stem for path in EXAMPLES.glob("*.toml")}
    assert {path.name for path in (ROOT / "golden").iterdir()} == specs == set(families.NAMES)


@each_example
def test_golden_is_fresh(cli, name):
    result = cli("gen", EXAMPLES / f"{name}.toml", "-o", ROOT / "golden" / name, "--check")
    assert result.exit_code == 0, f"{result.output}run `make golden`"


@each_example
def test_golden_is_clean_under_every_rule(name):
    report = lint_paths([ROOT / "golden" / name], select=["all"])
    assert (list(report.diagnostics), report.checked > 0, len(report.skipped)) == ([], True, 0)


@each_example_by_size
def test_golden_compiles_under_nvcc_without_a_warning(name, tmp_path):
    """All of a family in one file for each target, which also shows that their names do not clash."""
    folder = ROOT / "golden" / name
    by_arch = {}
    for kernel in json.loads((folder / "manifest.json").read_text())["kernels"]:
        by_arch.setdefault(kernel["arch"], []).append(folder / (kernel["file"] or kernel["header"]))
    for arch, files in by_arch.items():
        (tmp_path / "all.cu").write_text("".join(f'#include "{file}"\n' for file in files))
        code = f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}"
        done = subprocess.run([NVCC, "-c", code, "all.cu"], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stdout + done.stderr) == (0, "")


@each_example
@pytest.mark.parametrize("arch", TARGETS)
def test_compiles_for_each_target_without_a_warning(name, arch):
    target = Target.parse(arch)
    variants = {kernel.variant.name: kernel.variant for kernel in generate_all(EXAMPLES / f"{name}.toml")}
    moved = [replace(variant, target=target, targets=(target,)) for variant in variants.values()]
    if (name, arch) in REFUSED:
        with pytest.raises(InputError, match=r"sm_[89]0"):
            generate(moved[0])
        return
    for variant in moved:
        assert generate(variant).build().warnings == ()


@each_example_by_size
def test_passes_on_the_simulator_and_is_verified(cli, name):
    report = json.loads(cli("run", EXAMPLES / f"{name}.toml", "--backend", "sim", "--format", "json").stdout)
    assert report["backend"] == "sim"
    for result in report["results"]:
        assert result["status"] == "passed", result
        assert result["steps"]["sim"].get("verdict") == (None if name == "litmus" else "verified")


@pytest.mark.gpu
@each_example
def test_passes_on_a_hopper_gpu(gpu, cli, name):
    if gpu.device.target != Target(90):
        pytest.skip("the examples are for sm_90a")
    report = json.loads(cli("run", EXAMPLES / f"{name}.toml", "--backend", "gpu", "--format", "json").stdout)
    assert report["backend"] == "gpu"
    assert [result for result in report["results"] if result["status"] != "passed"] == []


def test_the_cmake_project_generates_and_lints_as_it_builds(tmp_path):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    source, build = shutil.copytree(EXAMPLES / "cmake", tmp_path / "source"), tmp_path / "build"

    def cmake(*words):
        return subprocess.run(["cmake", *words], env=environment, capture_output=True, text=True)

    # The wheel keeps its libraries in lib/, and nvcc looks in lib64/.
    toolkit = [f"-DCMAKE_CUDA_COMPILER={NVCC}", f"-DCMAKE_CUDA_FLAGS=-L{NVCC.parents[1] / 'lib'}"]
    for done in (cmake("-S", source, "-B", build, *toolkit), cmake("--build", build)):
        assert done.returncode == 0, done.stdout + done.stderr
    assert (build / "libhandoff.a").exists() and (build / "softmax").exists()
    with (source / "handoff.cu").open("a") as file:
        file.write((EXAMPLES / "stale_poll.cu").read_text())
    broken = cmake("--build", build)
    assert (broken.returncode != 0, "missing-volatile" in broken.stdout) == (True, True)
