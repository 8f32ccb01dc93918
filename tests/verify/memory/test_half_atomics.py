"""An atomic on a packed pair of 16-bit floats is one on each half, so it may meet an atomic on one half."""

import pytest

HEAD = """
__device__ short one(short* p) {
  short old;
  asm volatile("atom.add.noftz.f16 %0, [%1], %2;" : "=h"(old) : "l"(p), "h"((short)0x3c00) : "memory");
  return old;
}
__device__ void pair(short* p) {
  asm volatile("red.add.noftz.f16x2 [%0], %1;" :: "l"(p), "r"(0x3c003c00) : "memory");
}
"""
BOTH = "if (t & 1) one(x + 1); else pair(x);"
CASES = {
    "both sizes": ("verified", BOTH),
    "read after a barrier": ("verified", f"{BOTH} __syncthreads(); out[t] = x[1];"),
    "read by volatile loads": ("verified", f"{BOTH} __syncthreads(); out[t] = *(volatile int*)x;"),
    "read too early": ("fault", f"{BOTH} out[t] = x[1];"),
    "beside an integer atomic": ("fault", "if (t & 1) one(x + 1); else atomicAdd((int*)x, 1);"),
}


def source(body):
    return f"{HEAD} __global__ void k(short* x, int* out) {{ int t = threadIdx.x; {body} }}"


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(verify_text, name):
    verdict, body = CASES[name]
    assert verify_text(source(body), "buffer:4", "buffer:256", block=64).verdict == verdict


@pytest.mark.parametrize("test", ["==", "!="])
def test_their_order_is_open(verify_text, test):
    text = source(f"if (t) pair(x); else if (one(x + 1) {test} 0) out[64] = 1;")
    assert verify_text(text, "buffer:4", "buffer:256", block=2).verdict != "verified"
