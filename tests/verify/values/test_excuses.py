"""Faults that resemble a harmless race or a dropped value, each beside its harmless twin."""

import pytest

from tests.verify.bodies import check
from tests.verify.values.test_uses import PAD

APART = 'asm volatile("" ::: "memory");'
TWO = "uint32_t p = f[t], q = f[t + 64];" + APART
TWICE = (
    "if (!t) {{ *x = {}; "
    + APART
    + "*out = x[*f];"
    + APART
    + """*x = 2; }}
    __nanosleep(1); __syncwarp(); if (t == 32) *x = 2;"""
)
FAR = """uint32_t v = 0; if (t < 16) v = __shfl_down_sync(0xFFFF, b, {}); if (!t) *s = v; __nanosleep(1);
    if (t == 32) *s = b; __syncthreads(); out[t] = *s;"""
POLL = """uint32_t w; if (t < 9) w = x[t]; if (!b) {{ if (!t) RELEASE(f, 1); return; }}
    for (bool done = false; !done;) done = (t >= {}) | (ACQUIRE(f) > w);"""
CALLS = """struct F {{ static __device__ __noinline__ uint32_t last(int n, int k) {{ uint32_t a[4];
        _Pragma("unroll 1") for (int i = 0; i < n; i++) a[i] = i * k; return a[k]; }} }};
    _Pragma("unroll 1") for (int i = 0; i < 2 + *f; i++) out[t] += F::last({}, 3 + *f);"""
POINTERS = """__shared__ uint32_t* p[32]; uint32_t a[4] = {{t, t, t, t}}; p[t] = a; __syncthreads();
    out[t] = p[{} + *f][*f];"""
PUBLISHED = """s[0] = b; uint32_t** p = (uint32_t**)x;
    if (!b) {{ *p = {}; RELEASE(f, 1); }} else {{ while (!ACQUIRE(f)); *out = **p; }}"""
CARRY = 'uint32_t w; asm volatile("{} addc.u32 %0, %1, 0;" : "=r"(w) : "r"(t)); out[t] = w;'
SORT = """s[t] = x[t]; __syncthreads(); for (int j = 32; j; j /= 2) {{ uint32_t o = t ^ j;
    if (o > t && s[t] > s[o]) {{ uint32_t a = s[t]; s[t] = s[o]; s[o] = a; }} {} }}
    __syncthreads(); out[t] = s[t];"""
SWAP = """struct F {{ static __device__ __noinline__ uint32_t swap(uint32_t v) {{
    return __shfl_xor_sync(~0u, v, 1); }} }}; uint32_t v = x[t]; x[t ^ 1] = F::swap({});"""
COMPACT = """if (!t) bar = 0; __syncthreads(); uint32_t* n = (uint32_t*)&bar;
    if (x[t]) s[atomicAdd(n, 1)] = t; {} if (t < *n) out[t] = s[t];"""
BOTH = "if (!t) *s = 0; __syncthreads(); if (x[t] > 3 && f[t] > 7) *s = 1; {} out[t] = *s;"
DANGLING = """struct F {{ static __device__ __noinline__ uint32_t* at(uint32_t* given, int k) {{
        uint32_t a[4], *p = {}; asm volatile("" : "+l"(p)); p[k] = 1; return p; }} }};
    uint32_t own[4]; F::at(own, *f)[*f] = 2;"""
FLAG = """if (!t) *s = 0; __syncthreads(); if (x[b * 32 + t] {}) *s = 1; __syncthreads();
    if (!t) out[{}] = *s;"""
EVERY = """if (__syncthreads_and(x[{} * 32 + t])) {{ if (!t) {{ SET(f + b, 1); *out = 1; }} }}
    else if (!t) {{ *out = 0; SET(f + b, 2); }}"""
HISTOGRAM = """s[t] = 0; __syncthreads(); atomicAdd(s + x[b * 32 + t] % 32, 1); __syncthreads();
    if (t) out[{}] = s[t];"""
COUNT = "if (!t) *s = 0; {} if (x[t]) atomicAdd(s, 1); __syncthreads(); out[t] = *s;"
UNWRITTEN = "uninitialized-read"

CASES = {
    "a racy word that picks one of two zeros": (1, 64, "data-race", "s[t] = x[t];" + APART + TWO + """
        out[t] = s[63 - t] > 3 ? p : q;"""),
    "an unwritten word that does": (1, 32, UNWRITTEN, PAD + TWO + "out[t] = v > 3 ? p : q;"),
    "... for a result that is dropped": (1, 32, "verified", PAD + TWO + """
        uint32_t r = v > 3 ? p : q; asm volatile("" : "+r"(r)); if (t < 31) out[t] = r;"""),
    "one that a block's vote on zeros deselects": (1, 32, UNWRITTEN, PAD + """
        out[t] = __syncthreads_or(f[t]) ? v : 0;"""),
    "... or a mask of bits": (1, 32, UNWRITTEN, PAD + "out[t] = *f >> t & 1 ? v : 0;"),
    "... or a comparison of halves": (1, 32, UNWRITTEN, PAD + """uint32_t p;
        asm("{.reg .pred p; .reg .b16 one; mov.b16 one, 0x3C00; setp.gt.f16 p, %1, one;"
            "selp.u32 %0, 1, 0, p;}" : "=r"(p) : "h"(((short*)f)[t]));
        out[t] = p ? v : 0;"""),
    "rows of a sparse matrix that are staged": (1, 32, "verified", """int* p = (int*)f, first = *p;
        for (int j = t; j < p[32] - first; j += 32) s[j] = x[first + j]; __syncthreads();
        uint32_t sum = 0; for (int j = p[t]; j < p[t + 1]; j++) sum += s[j - first]; out[t] = sum;"""),
    "... all but the last element": (1, 32, "unknown", """int* p = (int*)f, first = *p;
        for (int j = t; j < p[32] - first - 1; j += 32) s[j] = x[first + j]; __syncthreads();
        uint32_t sum = 0; for (int j = p[t]; j < p[t + 1]; j++) sum += s[j - first]; out[t] = sum;"""),
    "a sort whose swaps zeros skip": (1, 64, "unknown", SORT.format("")),
    "... with its barriers": (1, 64, "verified", SORT.format("__syncthreads();")),
    "a flag that zeros never raise": (1, 64, "unknown", """
        if (!t) *s = 0; __syncthreads(); if (x[t] > 5) *s = 1; """ + APART + "out[t] = *s;"),
    "a flag of each block in one word": (2, 32, "data-race", FLAG.format("> 5", 0)),
    "... or in a word for each": (2, 32, "verified", FLAG.format("> 5", "b")),
    "... that tells whether two buffers differ": (2, 32, "data-race", FLAG.format("!= f[b * 32 + t]", 0)),
    "... from the middle of a buffer": (2, 32, "data-race", "x += 41;" + FLAG.format("> 5", 0)),
    "... of two buffers": (2, 32, "data-race", "x += 41; f += 77;" + FLAG.format("!= f[b * 32 + t]", 0)),
    "a vote on the middle of a buffer": (2, 32, "data-race", "x += 41;" + EVERY.format("b")),
    "... where all blocks vote on the same": (2, 32, "verified", "x += 41;" + EVERY.format(0)),
    "a block's vote on its own data in one word": (2, 32, "data-race", EVERY.format("b")),
    "... or on the same data": (2, 32, "verified", EVERY.format(0)),
    "a histogram of each block in one array": (2, 32, "data-race", HISTOGRAM.format("t")),
    "... or in an array for each": (2, 32, "verified", HISTOGRAM.format("b * 32 + t")),
    "a count that zeros never raise, and its reset": (1, 64, "unknown", COUNT.format("")),
    "... with a barrier between them": (1, 64, "verified", COUNT.format("__syncthreads();")),
    "unwritten bytes that a selector of zero leaves out": (1, 32, UNWRITTEN, PAD + """
        out[t] = __byte_perm(t, v, f[t]);"""),
    "... or that no selector can pick": (1, 32, "verified", PAD + """
        out[t] = __byte_perm(t, t < 31 ? v : 0, f[t]);"""),
    "a compaction of zeros": (1, 64, "unknown", COMPACT.format("")),
    "... with its barrier": (1, 64, "verified", COMPACT.format("__syncthreads();")),
    "a flag that two buffers raise": (1, 64, "unknown", BOTH.format(APART)),
    "... before a barrier": (1, 64, "verified", BOTH.format("__syncthreads();")),
    "an unwritten word that two buffers select": (1, 32, UNWRITTEN, PAD + """
        if (x[t + 64] > 3 && f[t] > 7) out[t] = v;"""),
    "... in the lanes that have one": (1, 32, "verified", PAD + """
        if (x[t + 64] > 3 && f[t] > 7 && t < 31) out[t] = v;"""),
    "a store by the one thread that has a flag": (1, 64, "verified", """
        if (!t) *s = 0; __syncthreads(); if (f[t]) *s = t; __syncthreads(); out[t] = *s;"""),
    "equal stores from a search that returns": (1, 32, "data-race", """
        for (int i = 0;; i++) { if (!x[t * 4 + i]) { *out = i; return; } if (f[i] == 7) return; }"""),
    "... of a flag": (1, 32, "verified", """
        for (int i = 0; i < 4; i++) if (!x[t * 4 + i]) { *out = 1; return; }"""),
    "... of the lanes that have not returned": (1, 64, "data-race", """
        if (x[t]) return; *out = __ballot_sync(~0u, 1);"""),
    "a read between another value and the equal one": (1, 64, "data-race", TWICE.format(1)),
    "... between two equal ones": (1, 64, "verified", TWICE.format(2)),
    "an undefined value that seems equal": (1, 64, "absent-lane", FAR.format(16)),
    "... and a defined one": (1, 64, "verified", FAR.format(8)),
    "a store after the predicate of a shuffle": (1, 32, "data-race", """uint32_t a = x[t], p;
        asm volatile("{.reg .pred p; .reg .b32 d; shfl.sync.bfly.b32 d|p, %1, 1, 31, -1;"
                     "selp.u32 %0, 1, 0, p;}" : "=r"(p) : "r"(a));
        out[t] = a; x[t ^ 1] = p;"""),
    "a store after a shuffle in a function": (1, 32, "verified", SWAP.format("v")),
    "... of something else": (1, 32, "data-race", SWAP.format("t") + "out[t] = v;"),
    "a poll for an unset value": (2, 32, UNWRITTEN, POLL.format(10)),
    "... in lanes that ignore it": (2, 32, "verified", POLL.format(9)),
    "an unset value that a poll may replace": (2, 1, UNWRITTEN, """uint32_t w, v; if (x[1]) w = x[2];
        if (b) { do { v = ACQUIRE(f); if (v == 7) w = 5; } while (!v); *out = w; } else RELEASE(f, 1);"""),
    "a carry that nothing has set": (1, 1, UNWRITTEN, CARRY.format("")),
    "... and one that is set": (1, 1, "verified", CARRY.format("add.cc.u32 %0, %1, 1;")),
    "an array that only the last call filled": (1, 2, UNWRITTEN, CALLS.format("4 - 2 * i")),
    "... or each call": (1, 2, "verified", CALLS.format(4)),
    "a pointer into another thread's local memory": (1, 32, "out-of-bounds", POINTERS.format(0)),
    "... or its own": (1, 32, "verified", POINTERS.format("t")),
    "a pointer into another block's shared memory": (2, 1, "out-of-bounds", PUBLISHED.format("s")),
    "... or into a buffer": (2, 1, "verified", PUBLISHED.format("x + 9")),
    "a write to the array of a function that has returned": (1, 1, "out-of-bounds", DANGLING.format("a")),
    "... or of its caller": (1, 1, "verified", DANGLING.format("given")),
    "a format that is written meanwhile": (1, 8, "data-race", """
        s[t] = t < 7 ? 0x41414141 : 0; if (!t) printf((char*)s, 1);"""),
    "... or before": (1, 8, "verified", """
        s[t] = t < 7 ? 0x41414141 : 0; __syncwarp(); if (!t) printf((char*)s, 1);"""),
    "a format that is out of bounds": (1, 1, "out-of-bounds", "printf((char*)x + 5000, 1);"),
    "a string that is printed while it is written": (1, 8, "data-race", """
        s[t] = t < 7 ? 0x41414141 : 0; if (!t) printf("%s", (char*)s);"""),
    "... that has no end": (1, 1, "out-of-bounds", '*s = 0x41414141; printf("%s", (char*)s);'),
    "... but a precision": (1, 1, "verified", '*s = 0x41414141; printf("%.4s", (char*)s);'),
    "... that is out of bounds": (1, 1, "out-of-bounds", 'printf("%s", (char*)x + 5000);'),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    check(*CASES[name])
