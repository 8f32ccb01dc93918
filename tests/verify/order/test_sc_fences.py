"""Launches in which every thread runs `__threadfence()`."""

import pytest

from tests.verify.bodies import check

# The poller does not fence before the barrier, so only the order of the fences carries the data.
HAND_ON = """
    if (b == 0) {{ x[t] = 1; {before}; __syncthreads(); if (t == 0) SET(f, 1); }}
    for (int k = 0; k < 3; k++) {{ __syncthreads(); {meanwhile}; }}
    if (b == 1) {{
      if (t == 0) while (!RELAXED(f)) {{}}
      __syncthreads(); {after}; out[t] = x[63 - t];
    }}"""
FENCE, NARROW = "__threadfence()", "__threadfence_block()"


@pytest.mark.parametrize("blocks", [2, 70])
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (FENCE, FENCE, "verified"),
        (f"if (t != 40) {FENCE}", FENCE, "data-race"),
        (FENCE, f"if (t != 40) {FENCE}", "data-race"),
        (NARROW, FENCE, "data-race"),
        (FENCE, NARROW, "data-race"),
    ],
)
def test_each_thread_needs_its_own_wide_fence(blocks, before, after, expected):
    check(blocks, 64, expected, HAND_ON.format(before=before, after=after, meanwhile=f"if (b > 1) {FENCE}"))


def test_a_fence_is_no_barrier():
    check(70, 64, "data-race", f"s[t] = t; {FENCE}; if (b == 9) out[t] = s[(t + 1) % 64];")
