"""The debug build shows what the optimiser hides, and blames no value that is dropped."""

import pytest

CASES = {
    "a sum": ("fault", "float a; for (int i = 0; i < n; i++) a += x[i]; out[t] = a;"),
    "a count that decides a store": ("fault", """
        int c; for (int i = 0; i < n; i++) c += x[i] > 0; if (c > 2) out[t] = 1;"""),
    "a constant on one path": ("fault", "float s; if (t < n) s = 1; out[t] = s;"),
    "... that is used only there": ("verified", "float s; if (t < n) s = 1; if (t < n) out[t] = s;"),
    "a missing element": ("fault", "float4 v; v.x = v.y = v.z = x[t]; if (t < n) ((float4*)out)[t] = v;"),
    "a sum in a do loop": ("fault", "float s; int i = 0; do s = x[i] + s; while (++i < n); out[t] = s;"),
    "a pointer": ("fault", "float* p; if (t < n) p = out + t; *p = 1;"),
    "a shared flag": ("fault", "__shared__ int s; if (n > 9) s = 1; __syncthreads(); out[t] = s;"),
    "a sine that is dropped": ("verified", """float v; if (t < n) v = x[t];
        v = sinf(v); __syncwarp(); if (t < n) out[t] = v;"""),
    "padding": ("verified", """struct S { char c; double d; } s; s.c = s.d = t;
        if (t < n) ((S*)out)[t] = s;"""),
    "the unloaded tail of a tile": ("verified", """float v[2];
        for (int i = 0; i < 2; i++) if (2 * t + i < n) v[i] = x[2 * t + i];
        for (int i = 0; i < 2; i++) { if (v[i] < 0) v[i] = 0; v[i] *= 2; }
        for (int i = 0; i < 2; i++) if (2 * t + i < n) out[2 * t + i] = v[i];"""),
    "a value from the last round": ("fault", """for (int i = t; i < 20 * n + 28; i += 64) {
        float v; if (i < 20 * n) v = x[t]; out[t] += v + __shfl_xor_sync(~0u, v, 1); }"""),
    "... in an array": ("fault", """for (int k = 0; k < n; k++) { float u, v[2];
        for (int i = 0; i < 2; i++) if (2 * k + i < 9) v[i] = x[i]; u = v[0]; out[t] += u + v[1]; }"""),
    "... that is dropped": ("verified", """for (int k = 0; k < n; k++) {
        float v; if (k < 4) v = x[t]; v = fmaxf(v, 1); __syncwarp(); if (k < 4) out[t] += v; }"""),
    "... that is declared before the loop": ("verified", """float v;
        for (int k = 0; k < n; k++) { if (k < 4) v = x[t]; out[t] += v; }"""),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_a_variable_that_is_declared_with_no_value(verify_text, name):
    verdict, body = CASES[name]
    text = f"__global__ void k(float* x, float* out, int n) {{ int t = threadIdx.x; {body} }}"
    found = verify_text(text, "buffer:256", "buffer:256", "5")
    assert found.verdict == verdict, found
    assert {finding.rule for finding in found.diagnostics} <= {"uninitialized-read"}


@pytest.mark.parametrize(("length", "rules"), [(4, []), (5, ["out-of-bounds"])])
def test_an_array_in_registers_has_bounds(verify_text, length, rules):
    text = f"""__global__ void k(float* x) {{ float a[4] = {{1, 2, 3, 4}}, sum = 0;
        for (int i = 0; i < {length}; i++) sum += a[i] * x[i];
        *x = sum; }}"""
    assert [finding.rule for finding in verify_text(text, "buffer:64", block=1).diagnostics] == rules


@pytest.mark.parametrize(("length", "rules"), [(4, []), (5, ["out-of-bounds"])])
@pytest.mark.parametrize(
    ("table", "element"),
    [
        ("", "((float*)&v)[i]"),
        ("", "(&v.x)[i]"),
        ("", "reinterpret_cast<float*>(&v)[i]"),
        ("__device__ const float w[4] = {1, 2, 3, 4};", "w[i]"),
        ("__constant__ constexpr float w[] = {1, 2, 3, 4};", "w[i]"),
    ],
)
def test_a_vector_in_registers_and_a_folded_table_have_bounds(verify_text, table, element, length, rules):
    text = f"""{table} __global__ void k(float* x) {{ float4 v = *(float4*)x; float sum = 0;
        for (int i = 0; i < {length}; i++) sum += {element} * x[i];
        *x = sum; }}"""
    assert [finding.rule for finding in verify_text(text, "buffer:64", block=1).diagnostics] == rules


@pytest.mark.parametrize(
    ("body", "rules"),
    [
        ("float* p = nullptr; if (t < 5) p = x + t; *p = 1;", ["out-of-bounds"]),
        ("float* p{}; if (t < 5) p = x + t; *p = 1;", ["out-of-bounds"]),
        ("float* p = t < 5 ? x : NULL; x[t + 1] = *p;", ["out-of-bounds"]),
        ("float* p = t < 5 ? x : NULL; x[t + 1] = p ? *p : 0;", []),
    ],
)
def test_a_path_on_which_a_pointer_is_null(verify_text, body, rules):
    found = verify_text(f"__global__ void k(float* x) {{ int t = threadIdx.x; {body} }}", "buffer:512")
    assert [finding.rule for finding in found.diagnostics] == rules


@pytest.mark.parametrize(
    ("body", "rules"),
    [
        ("if (t == 0) w = 5; x[t] = w;", {"data-race"}),
        ("if (t == 0) w = 5; __syncthreads(); x[t] = w;", set()),
        ("w = x[t];\nx[t] = 2 * w;", {"data-race"}),
        ("w = 5; x[t] = w;", set()),
        ("w = x[t]; x[t] = 1;", set()),
    ],
)
def test_a_shared_variable_that_the_optimiser_removes(verify_text, body, rules):
    text = f"__global__ void k(int* x) {{ int t = threadIdx.x; __shared__ int w; {body} }}"
    assert {finding.rule for finding in verify_text(text, "buffer:256", block=64).diagnostics} == rules
