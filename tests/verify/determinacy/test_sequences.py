"""Polls that remember what they have read. The labels are model-written."""

import pytest

from tests.verify.bodies import check

WAITS = {
    "it asserts that the count rises": ("trap", """
        uint32_t v, last = 0; do { v = ACQUIRE(f); if (v < last) __trap(); last = v; } while (v != 3);"""),
    "it notes that the count falls": ("out-of-bounds", """
        uint32_t v, last = 0, fell = 0; do { v = ACQUIRE(f); fell |= v < last; last = v; } while (v != 3);
        out[fell * 9999] = 1;"""),
    "it leaves if the count falls": ("out-of-bounds", """
        for (uint32_t v, last = 0; (v = ACQUIRE(f)) != 3; last = v)
          if (v < last) { out[9999] = 1; break; }"""),
}  # fmt: skip
RISING = "if (b == 0) { RELEASE(f, 1); RELEASE(f, 2); RELEASE(f, 3); return; }"
WATCHDOG = """for (uint32_t v, last = 0, n = 0; (v = ACQUIRE(f)) != 3; last = v) {{
    {}
    if (n > {}) __trap();
}}"""
SEQLOCK = """if (b == 0) {{ SET(f, 1); __threadfence(); SET(x, 2); RELEASE(f, 2); return; }}
    uint32_t v, data; do {{ v = ACQUIRE(f); data = RELAXED(x); {} }} while (v != RELAXED(f) || v & 1);
    if (data != v) __trap();"""
CASES = {
    "two failed values end it": ("data-race", """
        if (b == 0) { SET(f, 1); SET(f, 2); *x = 1; RELEASE(f, 3); return; }
        uint32_t v, seen = 0; do seen |= 1 << (v = ACQUIRE(f)); while (v != 3 && (seen & 6) != 6);
        *out = *x;"""),
    "four flags that come in one order end it": ("data-race", """
        if (b == 0) { *x = 1; for (int i = 0; i < 4; i++) RELEASE(f + i, 1); return; }
        for (uint32_t last = 0, m;; last = m) {
          m = RELAXED(f) | RELAXED(f + 1) << 1 | RELAXED(f + 2) << 2 | ACQUIRE(f + 3) << 3;
          if (m == 15 || (last == 1 && m == 3)) break;
        }
        *out = *x;"""),
    "it collects eight flags": ("verified", """
        if (b == 0) { *x = 1; for (int i = 0; i < 8; i++) RELEASE(f + i, 1); return; }
        for (uint32_t m = 255; m;) for (int i = 0; i < 8; i++) if (m >> i & 1 && ACQUIRE(f + i)) m ^= 1 << i;
        *out = *x;"""),
    "progress restarts its time-out": ("verified", RISING + WATCHDOG.format("n = v - last ? 0 : n + 1;", 99)),
    "it counts the changes": ("trap", RISING + WATCHDOG.format("n += v != last;", 1)),
    "a later loop asserts what it found": ("trap", RISING + """
        uint32_t v, sum = 0; while (!(v = ACQUIRE(f))) {}
        _Pragma("unroll 1") for (int i = 0; i < 4; i++) { sum += RELAXED(x + i); if (v + i == 1) __trap(); }
        *out = sum;"""),
    "a seqlock": ("verified", SEQLOCK.format("__threadfence();")),
    "a seqlock that lacks its fence": ("trap|stale-read", SEQLOCK.format("")),
    "two words agree, though never at one time": ("out-of-bounds", """
        if (b == 0) { SET(f, 1); SET(f, 2); SET(f + 1, 11); SET(f + 1, 12); return; }
        uint32_t v; do v = RELAXED(f); while (v + 10 != RELAXED(f + 1));
        if (v == 1) out[9999] = 1;"""),
}  # fmt: skip


@pytest.mark.parametrize("name", WAITS)
def test_the_order_of_the_values(name):
    rule, wait = WAITS[name]
    check(2, 1, "verified", RISING + wait)
    check(2, 1, rule, "if (b == 0) { RELEASE(f, 2); RELEASE(f, 1); RELEASE(f, 3); return; }" + wait)


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    check(2, 1, *CASES[name])
