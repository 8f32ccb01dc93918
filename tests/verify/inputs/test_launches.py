"""Launches that a GPU would refuse, or would run in another shape."""

import pytest

from ptxgen import InputError, verify_file

KERNEL = "__global__ void {} k(float* out) {{ {} }}"
STORE = "out[blockIdx.x * blockDim.x + threadIdx.x] = 1;"
UNROLLED = '_Pragma("unroll") for (int i = 0; i < 80; i++)'
REGISTERS = f"""volatile float* p = out; float a[80]; {UNROLLED} a[i] = p[i];
    __syncthreads(); if (*p) {{ {UNROLLED} p[i] = a[i]; }}"""


@pytest.mark.parametrize(
    ("attribute", "body", "wrong", "right", "reason"),
    [
        ("__cluster_dims__()", STORE, {"grid": 2}, {"grid": 2, "cluster": 2}, "size of its clusters"),
        ("__launch_bounds__(64, 1, 2)", STORE, {"grid": 4, "cluster": 4}, {"grid": 2}, "at most 2"),
        ("", STORE, {"grid": (1, 65536)}, {}, "a grid can have"),
        ("", REGISTERS, {"block": 1024}, {}, "registers"),
    ],
)  # fmt: skip
def test_a_launch_past_a_limit_is_refused(verify_text, attribute, body, wrong, right, reason):
    with pytest.raises(InputError, match=reason):
        verify_text(KERNEL.format(attribute, body), "buffer:1K", **wrong)
    assert verify_text(KERNEL.format(attribute, body), "buffer:1K", **right).verdict == "verified"


@pytest.mark.parametrize(("clusters", "verdict"), [(4, "verified"), (5, "fault")])
def test_a_kernel_with_block_size_is_launched_in_clusters(verify_text, clusters, verdict):
    text = KERNEL.format("__block_size__((32, 1, 1), (2, 1, 1))", STORE)
    assert verify_text(text, "buffer:1K", grid=clusters, block=1).verdict == verdict


def test_only_the_kernel_with_the_grid_barrier_is_cooperative(verify_text):
    other = '__global__ void other(int* p) { asm("mov.u32 %0, %%envreg2;" : "=r"(*p)); }'
    wait = "if (blockIdx.x) atomicExch(out, 1); else while (!atomicAdd(out, 0.f)) {}"
    found = verify_text(other + KERNEL.format("", wait), "buffer:4", grid=2, block=1, kernel="k")
    assert any("resident" in fact for fact in found.assumptions)


@pytest.mark.parametrize(("member", "wrong"), [("float", "1"), ("double", "1.5"), ("long", "-1")])
def test_a_field_that_would_be_read_as_another_number_is_refused(verify_text, member, wrong):
    text = f"struct S {{ {member}* p; {member} v; }}; __global__ void k(S s) {{ *s.p = s.v + 1; }}"
    with pytest.raises(InputError, match="the field at byte 8"):
        verify_text(text, f"{{buffer:8, {wrong}}}", block=1)
    assert verify_text(text, "{buffer:8, 0}", block=1).verdict == "verified"


def test_ptx_is_refused_for_an_older_target(tmp_path):
    (path := tmp_path / "k.ptx").write_text(".version 8.0\n.target sm_90\n.entry k() { ret; }")
    with pytest.raises(InputError, match="cannot run on sm_80"):
        verify_file(path, grid=1, block=1, arch="sm_80")
