"""Spellings of a look-back by a warp. `test_arguments` has its faulty twins."""

import pytest

from ptxgen.sim.budgets import Budgets
from tests.verify import bodies
from tests.verify.contention.test_arguments import verify
from tests.verify.contention.test_clusters_and_ranks import IN_CLUSTER

BUTTERFLY = """uint32_t part = !whole || t < __ffs(whole) ? word & ~3 : 0;
    for (int d = 16; d; d /= 2) part += __shfl_xor_sync(~0u, part, d);"""
# As in CUB, where only lane 0 gets the sum.
SEGMENTS = """uint32_t part = word & ~3, last = __clz(__brev(whole >> t << t | 1u << 31));
    for (int d = 1; d < 32; d *= 2) {
      uint32_t more = __shfl_down_sync(~0u, part, d);
      if (t + d <= last) part += more;
    }"""
OWN_SPIN = "word = 2; if (j >= 0) while (!(word = RELAXED(f + j))) {}"
BALLOT = "word = j < 0 ? 2 : 0; do { if (!word) word = RELAXED(f + j); } while (__ballot_sync(~0u, !word));"


def look_back(wait, reduction, users="t == 0"):
    body = f"""if (t == 0) SET(f + b, b ? 5 : 6);
        if (b == 0) return;
        uint32_t sum = 0, word, whole = 0;
        for (int j = b - 1 - t; !whole; j -= 32) {{
          {wait} whole = __ballot_sync(~0u, word & 2); {reduction} sum += part;
        }}
        if (t == 0) SET(f + b, sum + 6);
        if ({users}) out[sum + t] = b;"""
    return verify("", 0, (16, 32, body))


@pytest.mark.parametrize(
    ("wait", "reduction"),
    [
        (OWN_SPIN, BUTTERFLY),
        (BALLOT, SEGMENTS),
        (BALLOT, "uint32_t part = __reduce_add_sync(~0u, whole & (1u << t) - 1 ? 0 : word & ~3);"),
    ],
)
def test_it_is_verified_by_argument(wait, reduction):
    verification, is_argued = look_back(wait, reduction)
    assert (verification.verdict, is_argued) == ("verified", True), verification


def test_lanes_that_acquire_on_every_pass_and_read_their_values_apart():
    body = """if (t == 0) { x[b ? b : 64] = 4; RELEASE(f + b, b ? 1 : 2); }
        if (b == 0) return;
        uint32_t sum = 0, whole = 0, status;
        for (int j = b - 32 + t; !whole; j -= 32) {  // the last lane is the nearest
          do { status = j >= 0 ? RELAXED(f + j) : 3; __threadfence(); } while (!__all_sync(~0u, status));
          uint32_t part = status == 3 ? 0 : x[status == 1 ? j : 64 + j];
          whole = __ballot_sync(~0u, status > 1);
          sum += __reduce_add_sync(~0u, t + __clz(whole) < 31 ? 0 : part);
        }
        if (t == 0) { x[64 + b] = sum + 4; RELEASE(f + b, 2); out[sum] = b; }"""
    verification, is_argued = verify("", 0, (16, 32, body))
    assert (verification.verdict, is_argued) == ("verified", True), verification


def test_a_sum_that_another_lane_uses_must_be_the_same_in_every_order():
    assert look_back(BALLOT, SEGMENTS, "t == 0 || (t == 9 && b == 15)")[0].verdict != "verified"


@pytest.mark.parametrize(("end", "expected"), [("cluster_sync();", "verified"), ("", "unknown|early-exit")])
def test_a_lane_that_uses_another_blocks_memory_in_some_orders(end, expected):
    body = f"""{IN_CLUSTER} cluster_sync();
        if (t == 0) SET(f + b, b ? 5 : 6);
        uint32_t sum = 0, word, whole = 0;
        for (int j = b - 1 - t; b && !whole; j -= 32) {{
          {OWN_SPIN}
          if (word == 14 && t == 5) *peer(s, rank ^ 1) = 1;
          whole = __ballot_sync(~0u, word & 2); {BUTTERFLY} sum += part;
        }}
        if (t == 0 && b) SET(f + b, sum + 6);
        if (t == 0) out[sum] = b;
        {end}"""
    verifier = bodies.verify(body, 16, 32, 2, budgets=Budgets(schedules=1))
    assert bodies.outcome(verifier) in expected.split("|"), verifier.verification
