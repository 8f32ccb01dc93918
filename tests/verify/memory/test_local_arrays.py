"""Writes into the padding between local variables."""

import pytest

FILL = "for (int i = 0; i < n; i++) a[i] = i; out[0] = a[out[1]];"
DOUBLES = "double w[3] = {1, 2, 3}; w[out[2]] = n; out[3] = w[out[4]];"

CASES = {
    "bytes beside doubles": (f"char a[5]; {DOUBLES} {FILL}", 5),
    "an aligned array": (f"alignas(16) float a[5]; {FILL}", 5),
    "no padding": (f"alignas(16) float a[8]; {FILL}", 8),
    "beside the arguments of printf": (f'char a[5]; {FILL} printf("%d %d", n, out[0]);', 5),
}


@pytest.mark.parametrize("name", CASES)
def test_an_array_ends_at_its_last_element(verify_text, name):
    body, length = CASES[name]
    text = f"#include <cstdio>\n__global__ void k(int* out, int n) {{ {body} }}"
    assert verify_text(text, "buffer:64", length, block=1).verdict == "verified"
    (finding,) = verify_text(text, "buffer:64", length + 1, block=1).diagnostics
    assert finding.rule == "out-of-bounds"


@pytest.mark.parametrize(
    "body",
    [
        "short h[3] = {1, 2, 3}; long long u = h[1]; ((int*)&u)[n] = 5; out[0] = u;",
        f"char a[27]; {FILL} out[1] = sinf(n * 1e9f);",
    ],
    ids=["a scalar whose address is taken", "the array of sinf"],
)
def test_a_shorter_array_does_not_bound_another_variable(verify_text, body):
    text = f"__global__ void k(int* out, int n) {{ {body} }}"
    assert verify_text(text, "buffer:64", 1, block=1).verdict == "verified"
