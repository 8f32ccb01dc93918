"""What threads do once they see an abort flag, and time-outs that never expire. The labels are a model's."""

import pytest

from tests.verify.bodies import check
from tests.verify.spin.test_timeouts import ROLLED, SEND, wait

# `STRAY` is out of bounds in the faulty kernel only.
STRAY = "{ out[far + t] = 1; return; }"
HEARERS = {
    "two flags at once": "if (RELAXED(f + 1) & RELAXED(f + 2)) STRAY",
    "at its second read": "if (RELAXED(f + 1)) return; __nanosleep(9); if (RELAXED(f + 1)) STRAY",
    "after the first pass": "if (RELAXED(f + 1)) { if (a) STRAY return; } a = 1;",
    "and then the poll passes": "if (a) return; a = RELAXED(f + 1); seen = a;",
    "and reads the word again": "if (RELAXED(f + 1) && RELAXED(f)) STRAY",
    "at the rarer of two checks": """if (n % 64 == 0 && RELAXED(f + 1)) return;
        if (n % 8 == 3 && RELAXED(f + 1)) STRAY""",
    "as the time runs out": "a = RELAXED(f + 1); if (a && n < 9999) return; late = a;",
}


def aborting(far, check_flag, value="1"):
    return f"""{SEND} const uint32_t far = {far}, k = atomicAdd(f + 4, 1);
        uint32_t a = f[9], seen = 0, late = 0;
        {ROLLED} for (int n = 0; !ACQUIRE(f);) {{
          {check_flag}
          if (++n > 9999) {{ if (late) STRAY SET(f + 1, {value}); SET(f + 2, 1); return; }}
        }}
        if (seen) STRAY""".replace("STRAY", STRAY)


@pytest.mark.parametrize("name", HEARERS)
def test_a_fault_after_the_flag_is_seen(name):
    check(2, 2, "out-of-bounds|unknown", aborting(9999, HEARERS[name]))


@pytest.mark.parametrize("name", ["at its second read", "after the first pass", "at the rarer of two checks"])
def test_one_run_covers_a_straight_way_out(name):
    check(2, 64, "verified", aborting(0, HEARERS[name]))


@pytest.mark.parametrize(("value", "expected"), [("1", "verified"), ("1 + (k ^ t)", "out-of-bounds|unknown")])
def test_the_value_of_the_flag(value, expected):
    check(
        2,
        2,
        expected,
        aborting(0, "if (auto v = RELAXED(f + 1)) { out[(v - 1) * 9999 + t] = 1; return; }", value),
    )


# A wait that needs its time-out, the value of `c` with which it expires, and one with which it does not.
TIMERS = {
    "a narrow count": ("for (unsigned char n = 0; WAITS;) if (++n > c) return;", 200, 1000),
    "a count that skips its limit": ("for (uint32_t n = 0; WAITS; n += 2) if (n == c) return;", 1000, 1001),
    "a step of nothing": ("for (uint32_t n = 0; WAITS; n += c) if (n > 1000) return;", 1, 0),
    "a doubling": ("for (uint32_t n = c; WAITS; n *= 2) if (n > 100000) return;", 1, 0),
    "a capped back-off": ("for (uint32_t n = 8; WAITS; n = min(2 * n, 1024)) if (n > c) return;", 1000, 9999),
}


def needing(timer, c):
    return f"""{SEND} if (b == 1) {{ {wait("return;")} RELEASE(f + 1, 1); return; }}
        const uint32_t c = f[9] + {c}; {ROLLED} {timer.replace("WAITS", "!ACQUIRE(f + 1)")}"""


@pytest.mark.parametrize("name", TIMERS)
def test_a_time_out_must_be_in_reach(name):
    timer, near, far = TIMERS[name]
    check(3, 1, "verified", needing(timer, near))
    check(3, 1, "deadlock", needing(timer, far))


@pytest.mark.parametrize("step", ["n = min(2 * n, c)", "n *= n < c ? 2 : 1"])
def test_a_back_off_that_may_level_off(step):
    check(
        3, 1, "deadlock|unknown", needing(f"for (uint32_t n = 8; WAITS; {step}) if (n > 99999) return;", 1024)
    )


@pytest.mark.parametrize(
    ("step", "expected"), [("v", "trap|unknown"), ("1", "verified"), ("v == 1", "verified")]
)
def test_a_sum_of_polled_values_is_no_timer(step, expected):
    body = f"""if (b == 0) {{ RELEASE(f, 1); RELEASE(f, 2); return; }}
        {ROLLED} for (uint32_t n = 0, v = 0; v != 2;) {{
          v = ACQUIRE(f); n += {step}; if (n == 9) __trap();
        }}"""
    check(2, 1, expected, body)
