"""Accesses to a kind of memory that does not suit their instruction."""

import pytest

KERNEL = """__constant__ char flags[{}], bytes[16]; __constant__ int table[4]; struct Four {{ int at[4]; }};
__global__ void k(const __grid_constant__ Four four, int* out, int n) {{
    __shared__ alignas(8) int s[4]; int a[4] = {{}}, v = 0; a[n] = s[n] = s[n + 1] = 0;
    {} *out = v + a[n + 1]; }}"""
OPAQUE = 'int* p = (int*){}; asm volatile("" : "+l"(p));'
LOAD = 'asm volatile("ld.{}.u32 %0, [%1];" : "=r"(v) : "l"({}) : "memory");'
ACQUIRE, PAIR = LOAD.format("acquire.gpu", "p"), "atomicAdd((float2*)p, float2{1, 1});"

CASES = {
    "a store to a constant": (OPAQUE + "p[n] = 1;", "table", "out"),
    "an atomic on a parameter": (OPAQUE + "atomicAdd(p, 1);", "four.at", "out"),
    "ld.local": (LOAD.format("local", "{}"), "out", "__cvta_generic_to_local(a)"),
    "ld.const": (LOAD.format("const", "{}"), "out", "__cvta_generic_to_constant(table)"),
    "an acquire of a local": (OPAQUE + ACQUIRE, "a", "s"),
    "mmio": (OPAQUE + LOAD.format("mmio.relaxed.sys", "p"), "s", "out"),
    "a vector atomic": (OPAQUE + PAIR.replace("{1, 1}", "()"), "s", "(out + 2)"),
}


def rules(verify_text, body, padding=16):
    found = verify_text(KERNEL.format(padding, body), "{1, 2, 3, 4}", "buffer:64", 0, block=1)
    return [finding.rule for finding in found.diagnostics] or found.verdict


@pytest.mark.parametrize("name", CASES)
def test_the_memory_must_suit_the_instruction(verify_text, name):
    body, wrong, right = CASES[name]
    assert rules(verify_text, body.format(wrong)) == ["out-of-bounds"]
    assert rules(verify_text, body.format(right)) == "verified"


@pytest.mark.parametrize(("pointer", "expected"), [("s", "fault"), ("a", "fault"), ("out", "verified")])
def test_256_bits_are_for_global_memory(verify_text, pointer, expected):
    text = """__global__ void k(int* out) { __shared__ alignas(32) int s[8]; alignas(32) int a[8];
        asm volatile("st.v4.u64 [%0], {%1, %1, %1, %1};" :: "l"($), "l"(0ull) : "memory"); }"""
    found = verify_text(text.replace("$", pointer), "buffer:64", block=1, arch="sm_100")
    assert found.verdict == expected
    assert all("for global memory" in finding.message for finding in found.diagnostics)


def test_constants_are_packed_as_ptxas_packs_them(verify_text):
    body = OPAQUE.format("bytes") + "v = p[n];"
    assert rules(verify_text, body, padding=3) == ["misaligned-access"]
    assert rules(verify_text, body, padding=4) == "verified"
