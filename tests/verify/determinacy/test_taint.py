"""Values that do no harm in the first run, but do in another schedule. The labels are model-written."""

import pytest

from tests.verify.bodies import check

# Thread 0 finds 0 in the first run, since the store comes late.
LOOK = "const uint32_t v = RELAXED(f); out[t + 100] = 1;"
LATE = "out[t + 200] = 1; if (t == 64) SET(f, 1);"
BARRIER = """const uint32_t at = __cvta_generic_to_shared(&bar);
    if (t == 0) asm volatile("mbarrier.init.shared.b64 [%0], COUNT;" :: "r"(at) : "memory");
    __syncthreads();"""
EARLY = 'asm volatile("mbarrier.arrive.noComplete.shared.b64 _, [%0], 1;" :: "r"(at) : "memory");'
ARRIVE = 'asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(at) : "memory");'
SMID = 'uint32_t sm; asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));'


def reductions(first, second):
    one, other = (
        f"""asm volatile("fence.proxy.async; cp.reduce.async.bulk.global.shared::cta.bulk_group.{form} "
            "[%0], [%1], 16; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
            :: "l"(x), "r"((uint32_t)__cvta_generic_to_shared(s)) : "memory");"""
        for form in (first, second)
    )
    return f"""s[0] = s[1] = s[2] = s[3] = 1;
        if (b == 0) {{ {one} RELEASE(f, 1); }}
        else {{ {other} while (!ACQUIRE(f)) {{}} out[*x ? 0 : 9999] = 1; }}"""


# name: grid, block, the verdicts or rules that are right, the kernel's body
CASES = {
    "it is overwritten by an equal value": (1, 96, "out-of-bounds", f"""{LOOK}
        if (t == 0) SET(x, v); out[t + 300] = 1; if (t == 32) SET(x, 0); {LATE}
        __syncthreads(); if (t == 0) out[*x * 9999] = 1;"""),
    "it is overwritten after a barrier": (1, 96, "verified", f"""{LOOK}
        if (t == 0) SET(x, v); {LATE} __syncthreads(); if (t == 32) SET(x, 0);
        __syncthreads(); if (t == 0) out[*x * 9999] = 1;"""),
    "it is stored after the read": (1, 96, "out-of-bounds", f"""
        if (t == 32) {{ uint32_t i = RELAXED(x); out[i * 9999] = 1; }}
        out[t + 100] = 1; if (t == 0) SET(x, RELAXED(f)); {LATE}"""),
    "it is added after the read": (1, 96, "out-of-bounds", f"""
        if (t == 32) {{ uint32_t i = RELAXED(x); out[i * 9999] = 1; }}
        out[t + 100] = 1; if (t == 0) atomicAdd(x, RELAXED(f)); {LATE}"""),
    "it decides whether a cas writes": (1, 96, "data-race", f"""
        if (t == 32) *out = *x; {LOOK} if (t == 0) atomicCAS(x, 1 - v, 5); {LATE}"""),
    "it picks a lane of a partial warp": (1, 96, "absent-lane", f"""{LOOK}
        if (t < 2) out[t] = __shfl_sync(3, t, v * 4); {LATE}"""),
    "it picks a lane of a whole warp": (1, 96, "verified", f"""{LOOK}
        out[t] = __shfl_sync(~0u, t, v * 4); {LATE}"""),
    "it is shuffled to a lane at another shuffle": (1, 96, "out-of-bounds", f"""{LOOK}
        if (t == 0) out[1] = __shfl_sync(3, v, 0);
        else if (t == 1) {{ __nanosleep(1); out[2 + __shfl_sync(3, 0, 0) * 9999] = 1; }} {LATE}"""),
    "it is counted at another barrier": (1, 96, "out-of-bounds", f"""{LOOK}
        if (t < 32) out[t] = __syncthreads_count(v);
        else {{ __nanosleep(1); if (t == 64) SET(f, 1); out[t + __syncthreads_count(0) * 9999] = 1; }}"""),
    "wide exchanges differ in their high halves": (1, 2, "out-of-bounds|unknown", """
        asm volatile("{.reg .b128 a, b; mov.b128 a, {%1, %2}; atom.exch.b128 b, [%0], a;}"
                     :: "l"(x), "l"(1ull), "l"(1ull - t) : "memory");
        __syncthreads(); if (t == 0) out[x[2] * 9999] = 1;"""),
    "an arrival that must not complete can be last": (1, 64, "too-many-arrivals", f"""
        {BARRIER.replace("COUNT", "2")} if (t == 0) {EARLY} out[t] = 1; if (t == 32) {ARRIVE}"""),
    "an arrival that must not complete is followed": (1, 64, "verified", f"""
        {BARRIER.replace("COUNT", "128")} {EARLY} {ARRIVE}"""),
    "a pending count is an index": (1, 2, "out-of-bounds|unknown", BARRIER.replace("COUNT", "3") + """
        uint32_t n;
        asm volatile("{.reg .b64 q; mbarrier.arrive.noComplete.shared.b64 q, [%1], 1;"
                     "mbarrier.pending_count.b64 %0, q;}" : "=r"(n) : "r"(at) : "memory");
        if (t == 0) out[(3 - n) * 9999] = 1;"""),
    "two blocks store what their SMs decide": (2, 1, "data-race", f"{SMID} *out = sm == 7;"),
    "one block stores what its SM decides": (2, 64, "verified", f"{SMID} out[b] = sm == 7;"),
    "the SM decides whether a cas writes": (2, 1, "unknown", f"""
        {SMID} if (b) *out = *x; else atomicCAS(x, sm - 7, 5);"""),
    "a counter is cleared with no barrier": (1, 64, "uninitialized-read", """
        if (t == 0) *(volatile uint32_t*)s = 0; out[t + 100] = 1; if (t == 32) *out = atomicAdd(s, 1);"""),
    "a counter is cleared before a barrier": (1, 64, "verified", """
        if (t == 0) *(volatile uint32_t*)s = 0; __syncthreads(); out[t] = atomicAdd(s, 1);"""),
    "an unwritten value is stored after the read": (1, 64, "uninitialized-read|unknown", """
        if (t == 0) *s = 0; __syncthreads(); uint32_t u = ((volatile uint32_t*)s)[3];
        if (t == 32) *out = LOAD("relaxed.cta", s); out[t + 100] = 1;
        if (t == 0) STORE("relaxed.cta", s, u);"""),
    "a racy value is overwritten": (1, 96, "data-race|unknown", """
        if (t == 0) s[0] = s[3] = 0; __syncthreads(); if (t == 0) STORE("relaxed.cta", s, s[3]);
        out[t + 100] = 1; if (t == 64) s[3] = 9999; if (t == 32) STORE("relaxed.cta", s, 0);
        __syncthreads(); if (t == 0) out[*s] = 1;"""),
    "bulk reductions do not commute": (2, 1, "unknown", reductions("and.b32", "add.u32")),
    "bulk reductions commute": (2, 1, "verified", reductions("add.u32", "add.u32")),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_value_that_varies(name):
    check(*CASES[name])


def test_a_read_that_only_the_first_run_allows_does_not_spoil_a_proof(verify_text):
    text = """#include <cuda/barrier>
    struct Count { int* rounds; __device__ void operator()() noexcept { *rounds += 1; } };
    __global__ void k(int* out) {
      using Barrier = cuda::barrier<cuda::thread_scope_block, Count>;
      __shared__ alignas(8) char bytes[sizeof(Barrier)];
      __shared__ int rounds;
      if (threadIdx.x == 0) { rounds = 0; new (bytes) Barrier(blockDim.x, Count{&rounds}); }
      __syncthreads();
      reinterpret_cast<Barrier*>(bytes)->arrive_and_wait();
      out[threadIdx.x] = rounds;
    }"""
    assert verify_text(text, "buffer:128", block=32).verdict == "verified"
