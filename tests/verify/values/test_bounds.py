"""Indices that leave their variable and land in another one."""

import numpy as np
import pytest

from ptxgen.verify.inputs import verify_file
from tests.verify.bodies import check

TILES = """__shared__ uint32_t p[1024], q[1024];
    for (int i = t; i < 1024; i += 32) p[i] = q[i] = i; __syncthreads(); out[32 + t] = p[t ^ 1] + q[t ^ 1];"""
SWAPPED = """uint32_t *from = p, *to = q; _Pragma("unroll 1") for (int i = 0; i < 2 + *f; i++) {
    out[t] += from[t + (i ? 0 : %d)]; uint32_t* was = from; from = to; to = was; }"""
STORED = "uint32_t* volatile held[2] = {p, q}; out[t] = held[*f][t + %d];"
APART = "(__cvta_generic_to_shared(q + *f) - __cvta_generic_to_shared(p)) / 4"
SHUFFLED = """uint32_t a = __shfl_sync(~0u, (uint32_t)__cvta_generic_to_shared(t ? q : p), 0);
    out[t] = *(uint32_t*)__cvta_shared_to_generic(a + %d);"""
LOCALS = """uint32_t p[64], q[64]; _Pragma("unroll 1") for (int i = 0; i < 64; i++) p[i] = q[i] = x[i];
    out[t] = p[*f + %d] + q[*f + %d];"""
WRAPPED = "out[t] = ((uint4*)x + 1)[t - %du].x;"

CASES = {
    "far into the next shared array": ("out-of-bounds", TILES + "out[t] = p[t + 1536 + *f];"),
    "far into the one before": ("out-of-bounds", TILES + "out[t] = q[(int)(t + *f) - 1000];"),
    "an atomic that does so": ("out-of-bounds", TILES + "__syncthreads(); atomicAdd(p + 1536 + *f, 1);"),
    "a poll that does so": ("out-of-bounds", TILES + "while (((volatile int*)p)[1536 + *f] == 0) {}"),
    "tiles that swap": ("verified", TILES + SWAPPED % 992),
    "... with an index into the other": ("out-of-bounds", TILES + SWAPPED % 1536),
    "a pointer from memory": ("verified", TILES + STORED % 992),
    "... with an index into the next": ("out-of-bounds", TILES + STORED % 1536),
    "a distance between arrays": ("verified", TILES + "volatile long d = q - p; out[t] = p[d + t];"),
    "an address in 16 bits": ("verified", TILES + """
        volatile unsigned short a = __cvta_generic_to_shared(t % 2 ? p : q);
        out[t] = *(uint32_t*)__cvta_shared_to_generic(a);"""),
    "... with an index into the one after": ("out-of-bounds", TILES + """
        volatile unsigned short a = __cvta_generic_to_shared(t < 99 + *f ? p : q);
        out[t] = *(uint32_t*)__cvta_shared_to_generic(a + 6144);"""),
    "a distance in 16 bits": ("verified", TILES + f"out[t] = p[{APART} & 0xffff];"),
    "a choice by arithmetic": ("verified", TILES + f"out[t] = p[t % 2 * ({APART})];"),
    "a pointer from another lane": ("verified", TILES + SHUFFLED % 0),
    "... with an index past its end": ("out-of-bounds", TILES + SHUFFLED % 6144),
    "a poll through a chosen pointer": ("out-of-bounds", TILES + """
        volatile uint32_t* from = *f ? q : p; while (from[1536] == 0) {}"""),
    "local arrays": ("verified", LOCALS % (63, 0)),
    "far into the next local array": ("out-of-bounds", LOCALS % (112, 0)),
    "far into the local array before": ("out-of-bounds", LOCALS.replace("*f", "(int)*f") % (0, -48)),
    "an unsigned index": ("verified", WRAPPED % 0),
    "... that wraps into the next buffer": ("out-of-bounds", WRAPPED % 1),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    check(1, 32, *CASES[name])


@pytest.mark.parametrize(("index", "verdict"), [(3, "verified"), (4, "fault")])
def test_an_index_stays_in_its_parameter(tmp_path, index, verdict):
    (path := tmp_path / "k.cu").write_text("""struct Four { int at[4]; };
        __global__ void k(const __grid_constant__ Four a, int i, int* out) { *out = a.at[i]; }""")
    arguments = ["{1,2,3,4}", str(index), np.zeros(1, np.int32)]
    assert verify_file(path, grid=1, block=1, arguments=arguments).verification.verdict == verdict
