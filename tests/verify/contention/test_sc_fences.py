"""Protocols in which every thread calls `__threadfence()`, and one of them draws or locks for its block."""

import re

import pytest

from tests.verify.contention.test_arguments import verify

# In twin n, FENCE(n) is missing, and in twin n + 1 it is too narrow.
OPENING = """
#define FENCE(n) if (W(n + 1)) __threadfence_block(); else if (!W(n)) __threadfence();
#define V(p) ((volatile uint32_t*)(p))
"""
KERNELS = {
    "the last block": """x[id] = 1; FENCE(1) __syncthreads();
        if (W(5) && id == 40) x[id] = 2;
        if (t == 0) s[0] = atomicInc(f, 7) == 7 - W(6);
        __syncthreads();
        if (!s[0]) return;
        FENCE(3)
        for (int n = 0; n < 8; ++n) out[t] += x[32 * n + t];
        if (t == 0) f[0] = 0;""",
    "a fence before the ticket is handed over": """x[id] = 1; __threadfence(); __syncthreads();
        if (t == 0) s[0] = atomicAdd(f, 1);
        if (W(1) && t) __threadfence();
        __syncthreads();
        if (W(2)) asm volatile("fence.acq_rel.gpu;" ::: "memory"); else if (!W(1)) __threadfence();
        if (s[0] == 7 && b == 0) out[t] = x[32 + t];""",
    "a counter for each tile, in a loop": """for (uint32_t part = b; part < 16; part += 8) {
          x[32 * part + t] = 1; __threadfence(); __syncthreads();
          if (t == 0) s[0] = atomicAdd(f + part / 4, 1);
          __syncthreads();
          if (s[0] == 3) { FENCE(1) out[part / 4 * 32 + t] = x[32 * (part ^ (W(3) ? 4 : 1)) + t]; }
          __syncthreads();
        }""",
    "a lock": """if (t == 0) LOCK(f);
        if (!W(5)) __syncthreads();
        FENCE(1) x[t] += b; FENCE(3) __syncthreads();
        if (W(6) && id == 40) x[t] += 1;
        if (t == 0) atomicExch(f, 0);""",
    "a lock that is freed by a release": """if (t == 0) LOCK(f);
        __syncthreads(); __threadfence(); x[t] += b;
        if (!W(1)) __threadfence();
        __syncthreads();
        if (t == 0) { if (W(1)) RELEASE(f, 0); else atomicExch(f, 0); }""",
    "the first holder of a lock stores": """if (t == 0) LOCK(f);
        __syncthreads(); __threadfence();
        if (f[1] == 2) __trap();
        if (f[1]) x[t] += b; else x[t] = b;
        __threadfence(); __syncthreads();
        if (t == 0) { f[1] = 1 + (W(1) && b == 7); __threadfence(); atomicExch(f, 0); }""",
    "a barrier": """x[id] = 1; __threadfence();
        if (W(1) && id == 40) x[id] = 2;
        __syncthreads();
        if (t == 0) {
          if (atomicAdd(f, 1) == 7) { __threadfence(); V(f)[1] = 1; } else while (!V(f)[1]) {}
        }
        __syncthreads(); FENCE(2)
        out[id] = x[(id + 32) % 256];""",
}


def twins(body):
    fences = [int(n) + more for n in re.findall(r"FENCE\((\d)", body) for more in (0, 1)]
    return sorted({*fences, *map(int, re.findall(r"W\((\d)", body))})


@pytest.mark.parametrize("name", KERNELS)
def test_it_is_verified_by_argument(name):
    verification, is_argued = verify("", 0, (8, 32, OPENING + KERNELS[name]))
    assert (verification.verdict, is_argued) == ("verified", True), verification


@pytest.mark.parametrize(("name", "twin"), [(name, n) for name, body in KERNELS.items() for n in twins(body)])
def test_a_faulty_twin_is_not(name, twin):
    assert verify("", twin, (8, 32, OPENING + KERNELS[name]))[0].verdict != "verified"
