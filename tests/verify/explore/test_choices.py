"""Kernels that rely on a result that the hardware chooses, each beside one that does not."""

import pytest

from tests.verify.bodies import check
from tests.verify.values.test_uses import PAD, SMID

QUOTIENT = "float q = __fdividef(t * 41.f, 41.f + b);"
LEADS = "bool leads = __ffs(__activemask()) - 1 == t;"

CASES = {
    "an index that is divided by zero": (1, 1, "unknown", "out[t / *f & 31] = 1;"),
    "... or by one": (1, 1, "verified", "out[t / (*f + 1) & 31] = 1;"),
    "a result that is divided by zero": (1, 32, "verified", "out[t] = x[t] / f[t];"),
    "an approximation that is cut to an index": (1, 32, "unknown", QUOTIENT + "out[(int)q] = t;"),
    "... by way of shared memory": (1, 32, "unknown", QUOTIENT + """
        s[t] = q; __syncthreads(); out[s[31 - t]] = t;"""),
    "... or rounded to one": (1, 32, "verified", QUOTIENT + "out[(int)(q + .5f)] = t;"),
    "... or tested": (1, 32, "unknown", QUOTIENT + "if (q < t) __trap();"),
    "... of a power of two": (1, 32, "verified", "if (__log2f(8.f + b) != 3) __trap();"),
    "an SM that picks an unwritten word": (1, 32, "unknown", SMID + PAD + "out[t] = sm == 77 ? v : 0;"),
    "... or a written one": (1, 32, "verified", SMID + "out[t] = sm == 77 ? t : 0;"),
    "an SM that decides a block's vote": (1, 32, "unknown", SMID + """
        if (__syncthreads_or(sm == 77)) __trap();"""),
    "a leader that races with a lane that is none": (1, 32, "unknown", LEADS + """
        if (leads && t == 5) *x = 1; __nanosleep(1); if (!leads && t == 9) *out = *x;"""),
    "... where leaders do nothing": (1, 32, "verified", LEADS + "if (!leads) out[t] = 1;"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    check(*CASES[name])
