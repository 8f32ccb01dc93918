"""With `strict`, what an assumption excused is a fault, or unknown where no fault can be shown."""

import json

import pytest

from tests.verify.bodies import outcome, verify

FENCE_BEFORE_BARRIER = """
    if (b == 0) { x[t] = 1; __threadfence(); __syncthreads(); if (t == 0) SET(f, 1); }
    else { while (!ACQUIRE(f)) {} out[t] = x[t]; }"""
TAGGED = """uint32_t tag = 1, v = 7;
    if (b == 0) { asm volatile("st.volatile.v2.u32 [%0], {%1, %2};" :: "l"(f), "r"(v), "r"(tag)); return; }
    do asm volatile("ld.volatile.v2.u32 {%0, %1}, [%2];" : "=r"(v), "=r"(tag) : "l"(f)); while (!tag);
    *out = v;"""
PARITY = """uint32_t at = __cvta_generic_to_shared(&bar);
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(at));
    for (int i = 0; i < 3; i++) asm volatile("{.reg .pred p; mbarrier.arrive.shared.b64 _, [%0];"
      "L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L;}" :: "r"(at), "r"(PHASE));"""
FIRST_TRY = """uint32_t old = *x, tried;
    do { tried = old; old = atomicCAS(x, tried, tried + 3); } while (old != tried);"""


@pytest.mark.parametrize(
    ("body", "block", "expected"),
    [
        (FENCE_BEFORE_BARRIER, 2, "data-race"),
        ("if (b) *out = *f; else while (atomicOr(f, 0)) {}", 1, "data-race"),
        (PARITY.replace("PHASE", "i"), 1, "invalid-barrier"),
        (PARITY.replace("PHASE", "i & 1"), 1, "verified"),
        (TAGGED, 1, "torn-vector"),
        (FIRST_TRY, 1, "data-race"),
        ("if (b == 0) SET(f, 1); else while (!RELAXED(f)) {}", 1, "unknown"),
        ("out[b] = atomicAdd(f, 1);", 1, "verified"),
    ],
)
def test_it_takes_no_assumption(body, block, expected):
    assert outcome(verify(body, 2, block)) == "verified"
    assert outcome(verify(body, 2, block, strict=True)) == expected


def test_the_command_names_the_assumption(cli, tmp_path):
    path = tmp_path / "k.cu"
    path.write_text("__global__ void k(volatile int* f) { if (blockIdx.x) *f = 1; else while (!*f) {} }")
    result = cli("verify", path, "--grid=2", "--block=1", "--arg=buffer:4", "--strict", "--format=json")
    assert result.exit_code == 3
    assert "resident" in json.loads(result.stdout)["reasons"][0]["message"]


CANCEL = """__global__ void k(uint4* out) {
  __shared__ uint4 response; __shared__ unsigned long long bar;
  unsigned r = __cvta_generic_to_shared(&response), b = __cvta_generic_to_shared(&bar);
  if (threadIdx.x == 0) asm volatile("{.reg .pred p; mbarrier.init.shared.b64 [%1], 1;"
    "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];"
    "mbarrier.arrive.expect_tx.shared.b64 _, [%1], 16;"
    "L: mbarrier.try_wait.parity.relaxed.cta.shared.b64 p, [%1], 0; @!p bra L;}"
    :: "r"(r), "r"(b) : "memory");
  BETWEEN; if (threadIdx.x == READER) *out = response;
}"""


@pytest.mark.parametrize(
    ("between", "reader", "strict", "expected"),
    [
        ("__syncthreads()", 33, False, "verified"),
        ("__syncthreads()", 33, True, "fault"),
        ("__syncwarp()", 0, False, "fault"),
    ],
)
def test_a_barrier_acquires_a_cancellation(verify_text, between, reader, strict, expected):
    defines = {"BETWEEN": between, "READER": reader}
    found = verify_text(CANCEL, "buffer:16", arch="sm_100a", defines=defines, strict=strict)
    assert found.verdict == expected, found
