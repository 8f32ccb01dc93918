"""Typical racy kernels, each verified again after doing what its finding says."""

import pytest

OPENING = """__global__ void k(int* in, int* out) {
  __shared__ int s[256];
  const int t = threadIdx.x, b = blockIdx.x;
"""
FILL = "s[t] = in[t];\n__syncthreads();\n"
REDUCE = FILL + "for (int n = FIRST; n; n /= 2) {\nif (t < n) s[t] += s[t + n];\n@\n}\nif (!t) *out = *s;"
WARP, BLOCK = "__syncwarp()", "__syncthreads()"


def advice(verify_text, body, opening=OPENING, **options):
    found = verify_text(f"{opening}{body}\n}}", "random:s32:1K:1..9", "buffer:1K", **options)
    assert found.verdict == ("fault" if found.diagnostics else "verified")
    return [diagnostic.help for diagnostic in found.diagnostics]


@pytest.mark.parametrize(
    ("barrier", "body"),
    [
        (WARP, "s[t] = in[t];\n@\nout[t] = s[t ^ 1];"),
        (BLOCK, "s[t] = in[t];\n@\nout[t] = s[63 - t];"),
        (BLOCK, "s[t] = in[t];\n@\nout[t] = s[(t + 1) % 64];"),  # only two pairs are in different warps
        (BLOCK, "s[t] = in[t];\n@\nout[t] = s[t ^ 1] + s[t ^ 32];"),
        (BLOCK, "if (t == 0) s[0] = in[0];\n@\nout[t] = s[0];"),
        (BLOCK, "if (t == 0) s[0] = 0;\n@\natomicAdd(s, 1);\n__syncthreads();\nout[t] = s[0];"),
        (BLOCK, FILL + "out[t] = s[0];\n@\nif (t == 0) s[0] = 7;\n__syncthreads();\nout[t] += s[0];"),
        (WARP, REDUCE.replace("FIRST", "32")),  # only the first warp takes part
        (BLOCK, "s[t + 64] = 1;\n" + REDUCE.replace("FIRST", "64")),
        (
            BLOCK,
            "for (int i = 0; i < 3; ++i) {\ns[t] = in[t + 64 * i];\n__syncthreads();\n"
            "out[t] += s[(t + 1) % 64];\n@\n}",
        ),
        (BLOCK, "for (int i = 0; i < 2; ++i) {\nout[(t + i) % 64] = t;\n@\n}"),
    ],
)
def test_the_barrier_that_is_advised_is_enough(verify_text, barrier, body):
    helps = advice(verify_text, body.replace("@", ""))
    assert helps
    assert all(f"`{barrier}`" in help and "both atomic" not in help for help in helps)
    assert advice(verify_text, body.replace("@", f"{barrier};")) == []


@pytest.mark.parametrize(
    ("racy", "words", "fixed"),
    [
        ("*out += in[t];", "one atomic", "atomicAdd(out, in[t]);"),
        ("out[in[t]]++;", "one atomic", "atomicAdd(out + in[t], 1);"),
        ("int v = *out;\nv += in[t];\n*out = v;", "one atomic", "atomicAdd(out, in[t]);"),
        ("if (in[t] > *out) *out = in[t];", "`atomicMax`", "atomicMax(out, in[t]);"),
        ("*out = t;", "let one thread store", "if (t == 0) *out = t;"),
        ("*out = t;", "`atomicExch`", "atomicExch(out, t);"),
        (
            "out[t] = out[t + 1];",
            f"read into a variable, put `{BLOCK}`",
            "int v = out[t + 1];\n__syncthreads();\nout[t] = v;",
        ),
    ],
)
def test_advice_where_a_barrier_alone_cannot_help(verify_text, racy, words, fixed):
    helps = advice(verify_text, racy)
    assert helps
    assert all(words in help for help in helps)
    assert advice(verify_text, fixed) == []


@pytest.mark.parametrize(("group", "cluster"), [("grid", None), ("cluster", 2)])
def test_between_blocks(verify_text, group, cluster):
    opening = f"#include <cooperative_groups.h>\n{OPENING}"
    body = "in[2 * b + t] = t;\n@\nout[2 * b + t] = in[(2 * b + t + 1) % 4];"
    options = {"grid": 2, "block": 2, "cluster": cluster}
    (help,) = advice(verify_text, body.replace("@", ""), **options)
    assert f"`{group}.sync()`" in help
    fixed = body.replace("@", f"cooperative_groups::this_{group}().sync();")
    assert advice(verify_text, fixed, opening, **options) == []


@pytest.mark.parametrize("fence", ["", "__threadfence();"])
@pytest.mark.parametrize(
    ("read", "waits"),
    [("if (atomicAdd(in, 1) == 0) return;", False), ("while (atomicAdd(in, 0) == 0) {}", True)],
)
def test_only_a_loop_is_called_a_wait(verify_text, read, waits, fence):
    body = f"if (b == 0) {{ out[0] = 1; {fence} atomicAdd(in, 1); }} else {{ {read} out[1] = out[0]; }}"
    (race,) = verify_text(f"{OPENING}{body}\n}}", "buffer:4", "buffer:8", grid=2, block=1).diagnostics
    text = " ".join([race.help, *(note.message for note in race.notes)])
    assert ("wait" in text.replace("fences wait", ""), "an atomic here" in text) == (waits, not waits), text
