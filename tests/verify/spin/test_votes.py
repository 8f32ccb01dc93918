"""While one thread's poll fails, a vote sends the others round the loop. The labels are model-written."""

import pytest

from tests.verify.bodies import check

SEND = "if (b == 0) { if (t == 0) { *x = 1; RELEASE(f, 1); } return; } int n = 0;"
WAITS = [
    "while (!__all_sync(~0u, t || ACQUIRE(f)))",
    "while (!__syncthreads_and(t || ACQUIRE(f)))",
    "while (!__syncthreads_or(!t && ACQUIRE(f)))",
]


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.parametrize(
    ("meanwhile", "expected"),
    [
        ("__nanosleep(9);", "verified"),
        ("if (t == 1 && RELAXED(f + 1)) __trap();", "verified"),
        ("if (t == 1) *x = 2;", "data-race"),
        ("n += t == 1;", "out-of-bounds"),
    ],
)
def test_what_the_others_do(wait, meanwhile, expected):
    check(2, 2, expected, f"{SEND} {wait} {meanwhile} __syncwarp(); out[t + n * 9999] = *x;")


def test_a_lane_that_leaves_whatever_the_vote():
    check(2, 2, "deadlock", f"{SEND} while (!(__all_sync(3, t || ACQUIRE(f)) || t)) {{}} __syncwarp(3);")


def test_a_warp_that_votes_only_once():
    check(
        2,
        64,
        "data-race",
        f"{SEND} if (t < 32) {WAITS[1]} {{}} else {{ __syncthreads_and(1); out[t] = *x; }}",
    )
