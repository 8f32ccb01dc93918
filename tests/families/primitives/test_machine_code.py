"""What ptxas makes of the header. A load that is one access in PTX need not be one on the GPU."""

import itertools
import re
import subprocess
from importlib.metadata import distribution

import pytest

from ptxgen.families.primitives import header
from ptxgen.ptx.targets import Target
from tests.families.primitives.building import compile_text

ARCHES = ["sm_80", "sm_90", "sm_120"]
ORDERS = ["volatile", "relaxed_gpu", "acquire_sys"]
SPACES = {"global": "slots", "generic": "*anywhere", "shared": "prims::SharedPtr<uint4>{tile}"}
# When a poll goes on, and what is used afterwards. Each leaves some word unused.
USES = [
    ("{0}.w != tag", "a.x + b.x"),
    ("{0}.w != tag", "a.x * a.y + b.y * b.z"),
    ("{0}.x != {0}.w", "0"),
    ("({0}.y ^ {0}.z) != tag", "0"),
]
POLL = """
extern "C" __global__ void poll{index}(
    const uint4* slots, const uint4** anywhere, unsigned tile, unsigned* out, unsigned tag, unsigned n) {{
  uint4 a = {{}}, b = {{}};
  const bool on = threadIdx.x < n;
  do {{
    if (on) a = prims::{load}({address} + threadIdx.x);
    if (on) b = prims::{load}({address} + (threadIdx.x + 256));
  }} while (on & (({first}) | ({second})));
  out[threadIdx.x] = {use};
}}"""


def polls():
    cases = list(itertools.product(ORDERS, SPACES.items(), USES))
    text = header("prims", {f"ld_{order}_{space}" for order, (space, _), _ in cases}, [Target(80)])
    for index, (order, (space, address), (stale, use)) in enumerate(cases):
        tests = {"first": stale.format("a"), "second": stale.format("b")}
        text += POLL.format(index=index, load=f"ld_{order}_{space}", address=address, use=use, **tests)
    return text


def load_widths(text, arch, folder):
    """In bits, of the strong loads."""
    (folder / "polls.cubin").write_bytes(compile_text(text, arch).cubin)
    nvdisasm = distribution("nvidia-cuda-nvdisasm").locate_file("nvidia/cu13/bin/nvdisasm")
    code = subprocess.check_output([nvdisasm, "-c", folder / "polls.cubin"], text=True)
    loads = re.findall(r"\b(?:LDG?\.\S*STRONG|LDS\b)\S*", code)
    return {128 if ".128" in load else 64 if ".64" in load else 32 for load in loads}


@pytest.mark.parametrize("arch", ARCHES)
def test_a_strong_load_of_16_bytes_stays_whole_whatever_is_used(arch, tmp_path):
    assert load_widths(polls(), arch, tmp_path) == {128}


def test_ptxas_splits_it_if_left_alone(tmp_path):
    text = polls().replace("detail::keep_whole(bits);", "")
    assert 32 in load_widths(text, "sm_90", tmp_path)
