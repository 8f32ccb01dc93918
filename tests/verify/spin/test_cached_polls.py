"""Waits that are skipped on a value that an earlier one has read. The labels are model-written."""

import pytest

from ptxgen.sim.budgets import Budgets
from tests.verify.bodies import check, verify

RING = """uint64_t seen = {first};
    for (uint64_t step = 0; step < f[9] + 12; step++) {{
      if (t == 0 && b == 0) while (seen + {slots} < step + 1) seen = ACQUIRE(f + 1);
      if (t == 0 && b == 1) while (seen < step + 1) seen = ACQUIRE(f);
      __syncthreads();
      if (b == 0) x[step % 4 * 32 + t] = step; else out[t] += x[step % 4 * 32 + t];
      __syncthreads();
      if (t == 0) RELEASE(f + b, (uint32_t)step + 1);
    }}"""
STREAM = """const uint32_t n = f[9] + {};
    if (b == 0) {{ for (uint32_t i = 0; i < n; i++) {{ x[i] = 1; RELEASE(f, i + 1); }} return; }}
    uint32_t seen = {};
    _Pragma("unroll 1") for (uint32_t i = 0; i < n; i++) {{ {} *out += x[i]; }}"""
WAIT = "while (seen <= i) seen = ACQUIRE(f);"
ABORTING = """for (int spins = 0; seen <= i;) {
    seen = ACQUIRE(f);
    if (++spins == 1000000) { spins = 0; if (RELAXED(f + 3)) break; }
}"""


@pytest.mark.parametrize(
    ("first", "slots", "expected"), [(0, 4, "verified"), (0, 5, "data-race"), (1, 4, "data-race")]
)
def test_a_ring(first, slots, expected):
    check(2, 32, expected, RING.format(first=first, slots=slots))


@pytest.mark.parametrize(("first", "wait"), [("ACQUIRE(f)", WAIT), (0, ABORTING)])
def test_a_stream(first, wait):
    check(2, 1, "verified", STREAM.format(12, first, wait))


@pytest.mark.parametrize(
    "wait",
    [
        "if (seen != i + 2) while (seen <= i) seen = ACQUIRE(f); else x[3] = 2;",
        "if (seen + (i == 3) <= i) do seen = ACQUIRE(f); while (seen <= i);",
        "while (seen + i < 13) seen = ACQUIRE(f) + 12 - 2 * i;",
    ],
)
def test_a_skip_that_is_not_the_same_as_reading_again(wait):
    assert verify(STREAM.format(4, 0, wait), budgets=Budgets(steps=2000)).verification.verdict != "verified"


def test_a_value_that_is_kept_while_the_word_is_reset():
    body = """if (b == 0) {
          RELEASE(f, 1); RELEASE(f, 9); while (!ACQUIRE(f + 1)) {}
          RELEASE(f, 0); RELEASE(f + 2, 1); x[1] = 1; RELEASE(f, 2); return;
        }
        _Pragma("unroll 1") for (uint32_t i = 0, seen = 0; i < f[9] + 2; i++) {
          while (seen <= i) seen = ACQUIRE(f);
          *out += x[i]; RELEASE(f + 1, 1); while (!ACQUIRE(f + 2)) {}
        }"""
    check(2, 1, "data-race", body)


@pytest.mark.parametrize("access", ["out[i + 1] = x[i + {}];", "x[i + {}] = 2;"])
@pytest.mark.parametrize(("ahead", "expected"), [("0", "verified"), ("(i == 1)", "data-race")])
def test_work_between_waits_that_the_first_value_can_all_end(access, ahead, expected):
    check(2, 1, expected, STREAM.format(3, 0, f"{WAIT} {access.format(ahead)}").replace("*out += x[i];", ""))


@pytest.mark.parametrize("access", ["*out = x[{}];", "x[{}] = 2;"])
@pytest.mark.parametrize(("index", "expected"), [(1, "verified"), (0, "data-race")])
def test_work_between_a_look_and_its_wait(access, index, expected):
    body = f"""if (b == 0) {{ *x = 1; RELEASE(f, 1); return; }}
        uint32_t v = ACQUIRE(f); {access.format(index)} while (!v) v = ACQUIRE(f); out[1] = *x;"""
    check(2, 1, expected, body)


@pytest.mark.parametrize(("ahead", "expected"), [("0", "verified"), ("(i == 1)", "data-race")])
@pytest.mark.parametrize("unroll", [1, 3])
def test_loads_between_waits(unroll, ahead, expected):
    body = f"""if (b == 0) {{ for (uint32_t i = 0; i < 3; i++) {{ x[i] = 1; RELEASE(f, i + 1); }} return; }}
        uint32_t seen = 0, sum = 0;
        _Pragma("unroll {unroll}") for (uint32_t i = 0; i < 3; i++) {{ {WAIT} sum += x[i + {ahead}]; }}
        *out = sum;"""
    check(2, 1, expected, body)


@pytest.mark.parametrize(
    ("before", "after", "expected"), [("", "d = RELAXED(x);", "verified"), ("d = RELAXED(x);", "", "trap")]
)
def test_a_strong_read_between_a_look_and_its_wait(before, after, expected):
    body = f"""if (b == 0) {{ SET(x, 1); RELEASE(f, 1); return; }}
        uint32_t d, v = ACQUIRE(f); {before} while (!v) v = ACQUIRE(f); {after} if (!d) __trap();"""
    check(2, 1, expected, body)
