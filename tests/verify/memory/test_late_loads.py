"""Writes to bytes that `ld.global.nc` has read. ptxas moves such a load down to its first use."""

import pytest

from tests.verify.bodies import check, outcome, verify

FAULT = "non-coherent-load"
SCALE = "x[t] = __ldg(x + t) * 3;"
LOOP = """uint32_t v = __ldg(x + t); _Pragma("unroll 1") for (int i = 0; i < 3 + *f; i++) {
    const uint32_t next = __ldg(x + 64 * (i + 1) + t); x[64 * (i + %d) + t] = v + 1; v = next; }"""

CASES = {
    "in place": ("verified", SCALE),
    "read and cleared": (FAULT, "uint32_t v = __ldg(x + t); x[t] = 0; __syncwarp(); out[t] = v;"),
    "... after the use": ("verified", "out[t] = __ldg(x + t); __syncwarp(); x[t] = 0;"),
    "... by a branch": ("verified", "if (__ldg(x + t) == 0) x[t] = 1;"),
    "... by an atomic": (FAULT, "uint32_t v = __ldg(x + t); atomicAdd(x + t, 1); out[t] = v;"),
    "reversed across a barrier": (FAULT, "uint32_t v = __ldg(x + 63 - t) * 3; __syncthreads(); x[t] = v;"),
    "... through shared memory": ("verified", "s[t] = __ldg(x + 63 - t); __syncthreads(); x[t] = s[t ^ 1];"),
    "a swap": (FAULT, "uint32_t p = __ldg(x + t), q = __ldg(x + t + 64); x[t] = q; x[t + 64] = p;"),
    "a rotation": ("verified", """uint32_t p = __ldg(x + t), q = __ldg(x + t + 64);
        x[t] = p + q; x[t + 64] = p - q;"""),
    "a loop that loads ahead": ("verified", LOOP % 0),
    "... and stores ahead": (FAULT, LOOP % 1),
    "an element that is dropped": ("verified", """uint2 v = __ldg((uint2*)x + t);
        x[2 * t + 1] = 1; __syncwarp(); out[t] = v.x;"""),
    "through a shuffle": ("verified", "x[t ^ 1] = __shfl_xor_sync(~0u, __ldg(x + t), 1);"),
    "a neighbour": ("verified", "uint32_t v = __ldg(x + 2 * t); x[2 * t + 1] = 0; out[t] = v;"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    check(1, 64, *CASES[name])


def test_an_update_in_place_rests_on_an_assumption():
    assert "non-coherent" in verify(SCALE, 1, 64).verification.assumptions[0]
    assert outcome(verify(SCALE, 1, 64, strict=True)) == FAULT
    assert verify("out[t] = __ldg(x + t);", 1, 64, strict=True).verification.verdict == "verified"
