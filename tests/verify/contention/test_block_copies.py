"""The last block to finish uses its shared memory again. Whichever it is, its own earlier use counts."""

import pytest

from ptxgen.sim.budgets import Budgets
from ptxgen.verify.contention import conflicts
from tests.verify.bodies import outcome, verify

LAST_BLOCK = """
    __shared__ bool is_last;
    {before};
    if (t == 0) is_last = atomicAdd(f, 1) == gridDim.x - 1;
    __syncthreads();
    if (is_last) {{ const uint32_t other = s[63 - t]; __syncthreads(); s[t] = other; out[t] = other; }}
    {after};"""


def verdict(blocks, before="s[t] = t", after=""):
    return outcome(
        verify(LAST_BLOCK.format(before=before, after=after), blocks, 64, budgets=Budgets(schedules=3))
    )


def test_blocks_that_are_alike_are_checked_once(monkeypatch):
    monkeypatch.setattr(conflicts, "MAX_PAIRS", 10_000)
    assert verdict(60) == "verified"


@pytest.mark.parametrize(
    "change", [{"before": "if (b != 3 || t != 7) s[t] = t"}, {"after": "if (b == 3 && t == 7) s[9] = 1"}]
)
def test_one_block_that_differs_is_checked_too(change):
    assert verdict(8, **change) != "verified"


@pytest.mark.parametrize(("blank", "expected"), [(8, "verified"), (3, "unknown|uninitialized-read")])
def test_a_block_whose_same_stores_leave_undefined_bits_is_checked_too(blank, expected):
    body = f"""__shared__ volatile uint32_t source[64];
        __shared__ uint32_t word;
        uint32_t *copy = s, *is_last = &word;
        asm("" : "+l"(copy), "+l"(is_last));  // generic addresses, as in a debug build
        if (b != {blank}) source[t] = 1;
        copy[t] = source[t];
        if (t == 0) *is_last = atomicAdd(f, 1) == 7;
        __syncthreads();
        if (*is_last) out[t] = copy[63 - t];"""
    assert outcome(verify(body, 8, 64, budgets=Budgets(schedules=1))) in expected.split("|")
