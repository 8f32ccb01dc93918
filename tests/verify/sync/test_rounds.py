"""Lanes that must agree at a warp instruction, each beside a look-alike in which they do."""

import pytest

from tests.verify.bodies import check

LOOP = '_Pragma("unroll 1") for (int i = 0; i < 3 + *f; i++)'
UNIFORM = """asm volatile("{{.reg .pred p; setp.lt.u32 p, %0, {}; @p bra.uni L; st.u32 [%1], %0; L: }}"
    :: "r"(t), "l"(out + t));"""
LDU = 'uint32_t w; asm volatile("ldu.global.u32 %0, [%1];" : "=r"(w) : "l"(x + {})); out[t] = w;'
OLD_PRODUCT = """asm volatile("{.reg .b32 d<4>; mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 "
    "{d0,d1,d2,d3}, {%0,%0}, {%0,%0}, {%0,%0,%0,%0};}" :: "r"(t));"""
DIVERGES = "divergent-warp"

CASES = {
    "a barrier that lanes take in turns": (1, 32, DIVERGES, """_Pragma("unroll 1")
        for (int i = 0; i < 2 + *f; i++) if (i + t & 1) __syncthreads(); out[t] = 1;"""),
    "... or in every other round": (1, 48, "verified", LOOP + """{
        if (i & 1) __syncthreads(); if (t == 3) out[t] += 1; }"""),
    "... or once all have joined in": (1, 32, "verified", LOOP + """{
        if (t < i * 16) { x[t] = i; if (i == 2) __syncthreads(); } out[t] += 1; }"""),
    "... or that some never take": (1, 32, DIVERGES, LOOP + "{ if (t < 16) __syncthreads(); out[t] += 1; }"),
    "... or in an inner loop of uneven length": (1, 32, DIVERGES, LOOP + """{ _Pragma("unroll 1")
        for (int j = t; j < 40 + *f; j += 32) { s[t] = j; __syncthreads(); } out[t] += 1; }"""),
    "... or after that loop": (1, 32, "verified", LOOP + """{ _Pragma("unroll 1")
        for (int j = t; j < 40 + *f; j += 32) s[j] = j; __syncthreads(); out[t] += 1; }"""),
    "a vote that lanes go round": (1, 32, DIVERGES, LOOP + """{
        uint32_t v = 0; if (t < 16) v = __ballot_sync(~0u, x[t]); out[t] += v; }"""),
    "... which its mask leaves out": (1, 32, "verified", LOOP + """{
        uint32_t v = 0; if (t < 16) v = __ballot_sync(0xFFFF, x[t]); out[t] += v; }"""),
    "... on their way out": (1, 32, "verified", LOOP + """
        if (i * 32 + t < 80) out[i * 32 + t] = __ballot_sync(~0u, x[t]);"""),
    "masks that differ": (1, 32, DIVERGES, "__syncwarp(t < 16 ? ~0u : 0xFFFF0000); if (!t) *out = 1;"),
    "... from round to round": (1, 32, "verified", LOOP + """{
        __syncwarp(i ? ~0u : 0xFFFFu << (t & 16)); out[t] += 1; if (t >= 16) return; }"""),
    "a uniform branch that splits a warp": (1, 64, DIVERGES, UNIFORM.format(7)),
    "... or a block": (1, 64, "verified", UNIFORM.format(32)),
    "a uniform load of many words": (1, 64, DIVERGES, LDU.format("t")),
    "... or of one for each warp": (1, 64, "verified", LDU.format("t / 32")),
    "an unmodelled product by half a warp": (1, 16, DIVERGES, OLD_PRODUCT),
    "... or by all of it": (1, 32, "verified", OLD_PRODUCT),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    check(*CASES[name])
