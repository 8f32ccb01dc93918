"""A time-out can expire in some schedule, however long it is. One that only traps is no fault."""

import numpy as np
import pytest

from ptxgen.backend import Launch
from ptxgen.sim.budgets import Budgets
from ptxgen.verify.verifier import Verifier
from tests.verify.bodies import build, check, verify

SEND = "if (b == 0) { x[t] = 1; __syncthreads(); if (t == 0) RELEASE(f, 1); return; }"
ROLLED = '_Pragma("unroll 1")'
# Each runs the statement `{}` when it has waited too long.
WAITS = {
    "count up": ROLLED + " for (int n = 0; !ACQUIRE(f);) if (++n == 1000000) {}",
    "unrolled": "for (int n = 0; !ACQUIRE(f); n++) if (n > 4000) {}",
    "count down": "for (uint64_t n = 1ull << 40; !ACQUIRE(f); __nanosleep(9)) if (!n--) {}",
    "clock": "for (auto end = clock64() + 2000000000; !ACQUIRE(f);) if (clock64() > end) {}",
    "clock now and then": """uint32_t n = 0; long long start = 0;
        while (!ACQUIRE(f)) if (++n % 256 == 0) {{
          const auto now = clock64(); if (!start) start = now; if (now - start > 1 << 30) {}
        }}""",
}


@pytest.mark.parametrize("wait", WAITS)
@pytest.mark.parametrize(
    ("way_out", "expected"),
    [
        ("{ out[64 + t] = 1; return; }", "verified"),
        ("{ x[t] = 2; return; }", "data-race"),
        ("break;", "data-race"),
    ],
)
def test_the_way_out(wait, way_out, expected):
    check(2, 64, expected, f"{SEND} {WAITS[wait].format(way_out)} out[t] = x[t];")


def wait(way_out):
    return WAITS["count up"].format(way_out)


COUNTED = "int n = 0; while (!ACQUIRE(f) && ++n < 9999) {}"
ABORTING = """for (auto end = clock64() + 2000000000; !ACQUIRE(f);) {{
    if (RELAXED(f + 1)) {}
    if (clock64() > end) {{ atomicExch(f + 1, 1); return; }}
}}"""
BOUNDED = "int i; for (i = 0; i < 1000; i++) if (ACQUIRE(f)) break;"
REPORT = "{ out[64 + t] = 1; return; }"
STEPS = "int n = 0; " + ROLLED + " while (!ACQUIRE(f) && (n += {}) < 1000) {{}} if (n == 1000) return;"
ON_PASS = """uint32_t v; const auto end = clock64() + 99999;
    do {{ v = ACQUIRE(f); if (clock64() > end) {{ out[1 + v * {}] = 1; return; }} }} while (!v);"""
TWO = """uint32_t n = 0; const auto end = clock64() + 99999;
    while (!ACQUIRE(f)) {{
      if (++n > 5000) {{ out[1] = 1; return; }}
      if (clock64() > end) {{ {} = 1; return; }}
    }}"""
CASES = {
    "an error flag": (2, 64, "verified", f"""
        {SEND} {wait("{ f[1] = 1; return; }")} out[t] = x[t];"""),
    "the count says if it gave up": (2, 64, "verified", f"{SEND} {COUNTED} if (n < 9999) out[t] = x[t];"),
    "... by being at its limit": (2, 64, "verified", f"{SEND} {COUNTED} if (n != 9999) out[t] = x[t];"),
    "... but is compared wrongly": (2, 1, "data-race", f"{SEND} {COUNTED} if (n <= 9999) out[t] = x[t];"),
    "a count on the way is singled out": (2, 1, "unknown", f"{SEND} {COUNTED} if (n == 500) out[5000] = 1;"),
    "the leader traps after its spin": (3, 64, "verified", f"""
        {SEND} if (t == 0) {{ {COUNTED} if (n == 9999) __trap(); }}
        __syncthreads(); out[b * 64 + t] = x[t];"""),
    "a poll of many words accepts a mixture": (2, 1, "out-of-bounds|unknown", """
        if (b == 0) { for (int i = 0; i < 6; i++) RELEASE(f + i, 1); return; }
        for (uint32_t v[6];;) {
          for (int i = 0; i < 6; i++) v[i] = ACQUIRE(f + i);
          if (v[0] && v[1] && v[2] && v[3] && v[4] && v[5]) break;
          if (v[0] && v[1] && !v[2] && !v[3] && v[4] && v[5]) { out[5000] = 1; break; }
        }"""),
    "a loop needs each of many words": (2, 1, "verified", f"""
        if (b == 0) {{ *x = 1; for (int i = 0; i < 12; i++) RELEASE(f + i, 1); return; }}
        for (bool all = false; !all;) {{
          all = true; {ROLLED} for (int i = 0; i < 12; i++) all &= ACQUIRE(f + i) != 0;
        }}
        *out = *x;"""),
    "... or of some others": (2, 1, "data-race|unknown", """
        if (b == 0) { *x = 1; for (int i = 0; i < 4; i++) RELEASE(f + i, 1); while (!RELAXED(f + 9)) {} }
        if (b == 0) { SET(f + 4, 1); SET(f + 5, 1); return; }
        SET(f + 9, 1);
        uint32_t v[6];
        do for (int i = 0; i < 6; i++) v[i] = ACQUIRE(f + i);
        while (!((!!v[0] & !!v[1] & !!v[2] & !!v[3]) | (!!v[4] & !!v[5])));
        *out = *x;"""),
    "an inner spin gives up, and the outer one traps": (2, 1, "verified|unknown", f"""
        if (b == 1) {{ RELEASE(f, 1); RELEASE(f + 1, 1); return; }}
        const auto end = clock64() + 400;
        {ROLLED} for (uint32_t v;;) {{
          {ROLLED} while (!(v = ACQUIRE(f)) && clock64() < end) {{}}
          if (v != 1) __trap();
          if (ACQUIRE(f + 1)) break;
        }}"""),
    "a spin that is wholly unrolled traps": (2, 1, "unknown", """
        if (b == 1) { RELEASE(f, 1); return; }
        uint32_t v = 0; for (int n = 0; n < 6 && !v; n++) v = ACQUIRE(f);
        __syncwarp(); if (!v) __trap();"""),
    "only a spin that is served sets the result": (2, 1, "uninitialized-read", f"""
        {SEND} uint32_t v; {ROLLED} for (int n = 0; n < 1000; n++) if (ACQUIRE(f)) {{ v = *x; break; }}
        *out = v;"""),
    "an early value leads to an endless loop": (2, 1, "deadlock", """
        if (b == 0) { RELEASE(f, 1); RELEASE(f, 2); return; }
        uint32_t v; while (!(v = ACQUIRE(f))) {} if (v == 1) for (;;) __nanosleep(9);"""),
    "a count goes below zero": (2, 1, "data-race", f"""
        {SEND} {ROLLED} for (int n = 100000; !ACQUIRE(f); n -= 7) if (n < 0) {{ *x = 2; return; }}
        *out = *x;"""),
    "a bounded wait": (2, 64, "verified", f"{SEND} {BOUNDED} if (i == 1000) {REPORT} out[t] = x[t];"),
    "... with a limit from memory": (2, 1, "verified", f"""
        {SEND} int i, n = f[9] + 999; for (i = 0; i < n; i++) if (RELAXED(f)) break;
        __threadfence(); if (i == n) {REPORT} *out = *x;"""),
    "... that is off by one": (2, 1, "data-race", f"{SEND} {BOUNDED} if (i == 999) {REPORT} *out = *x;"),
    "steps hit the limit": (2, 1, "verified", f"{SEND} {STEPS.format(8)} *out = *x;"),
    "steps miss the limit": (2, 1, "data-race", f"{SEND} {STEPS.format(7)} *out = *x;"),
    "a late pass goes its own way": (2, 1, "out-of-bounds", f"""
        {SEND} int n = 0; uint32_t v; {ROLLED} while (!(v = ACQUIRE(f)) && ++n < 9999) {{}}
        if (n > 50) out[v * 9999] = 1;"""),
    "the clock is read after a pass too": (2, 1, "verified", f"{SEND} {ON_PASS.format(1)} *out = *x;"),
    "... and then the value counts": (2, 1, "out-of-bounds", f"{SEND} {ON_PASS.format(9999)} *out = *x;"),
    "... though the poll cannot fail": (1, 1, "out-of-bounds|unknown", f"SET(f, 1); {ON_PASS.format(9999)}"),
    "... and finds a later value": (2, 1, "out-of-bounds|unknown", f"""
        if (b == 0) {{ while (!ACQUIRE(f + 1)) {{}} out[5] = 1; SET(f, 2); return; }}
        SET(f, 1); RELEASE(f + 1, 1); {ON_PASS.format("(v - 1) * 9999")}"""),
    "an earlier wait has used up the count": (2, 1, "out-of-bounds|unknown", f"""
        {SEND} int n = 0; {ROLLED} while (!ACQUIRE(f)) if (++n > 9999) return;
        uint32_t v;
        {ROLLED} do {{ v = ACQUIRE(f); if (++n > 500) {{ out[9999] = 1; return; }} }} while (!v);"""),
    "two time-outs": (2, 1, "verified", f"{SEND} {TWO.format('out[2]')} *out = *x;"),
    "the second races": (2, 1, "data-race|unknown", f"{SEND} {TWO.format('*x')} *out = *x;"),
    "a high bit of the count ends it": (2, 1, "data-race", f"""
        {SEND} {ROLLED} for (int n = 1; !ACQUIRE(f); n++) {{
          if (n % 64 == 0 && RELAXED(f + 1)) return;
          if (n >> 20) break;
        }}
        *out = *x;"""),
    "only every eighth read acquires": (2, 1, "data-race", f"""
        {SEND} {ROLLED} for (uint32_t n = 0; !(n % 8 ? RELAXED(f) : ACQUIRE(f)); n++) {{}} *out = *x;"""),
    "it gives up on a sum that the run lacks": (3, 1, "out-of-bounds", f"""
        if (b < 2) {{ atomicAdd(f, 1u << b); return; }}
        {ROLLED} for (uint32_t v, n = 0; (v = RELAXED(f)) != 3;)
          if (++n > 9999) {{ out[(v == 2) * 9999] = 1; return; }}"""),
    "it gives up with two words unset": (2, 1, "out-of-bounds", f"""
        if (b == 0) {{ RELEASE(f, 1); RELEASE(f + 1, 1); return; }}
        {ROLLED} for (int n = 0;;) {{
          const uint32_t p = ACQUIRE(f), q = ACQUIRE(f + 1);
          if (p & q) break;
          if (++n > 9999) {{ out[(!p & !q) * 9999] = 1; return; }}
        }}"""),
    "a deadline shares its trap with an assertion": (2, 2, "trap", f"""
        if (b + t == 0) RELEASE(f, 1);
        out[2 * b + t] = 1; __syncthreads(); if (b == 0) return;
        for (const auto end = clock64() + 9999; !ACQUIRE(f);) if ((clock64() > end) | (t == 1)) __trap();
        {wait("return;")}"""),
    "the last to arrive skips the wait": (1, 1, "verified", f"""
        if (atomicAdd(f + 1, 1)) {wait("return;")} *out = 1;"""),
    "an abort flag ends it with two words unset": (3, 1, "out-of-bounds|unknown", f"""
        if (b == 0) {{ RELEASE(f, 1); RELEASE(f + 2, 1); return; }}
        if (b == 1) {{ {wait("{ SET(f + 1, 1); return; }")} return; }}
        {ROLLED} for (uint32_t p, q; !((p = ACQUIRE(f)) & (q = ACQUIRE(f + 2)));)
          if (RELAXED(f + 1)) {{ out[(!p & !q) * 9999] = 1; return; }}"""),
    "a lane that only votes sees the abort flag": (3, 2, "trap|unknown", f"""
        if (b == 0) {{ if (t == 0) RELEASE(f, 1); return; }}
        if (b == 1) {{ if (t == 0) {wait("{ SET(f + 1, 1); return; }")} return; }}
        while (!__all_sync(3, t || ACQUIRE(f))) if (t && RELAXED(f + 1)) __trap();"""),
    "an error count": (2, 64, "verified", f"""
        {SEND} {wait("{ atomicAdd(f + 1, 1); return; }")} out[t] = x[t];"""),
    "a wait in each round": (2, 32, "verified", f"""
        {ROLLED} for (int round = 0; round < 3; round++) {{
          if (b == 0) {{ x[round * 32 + t] = 1; RELEASE(f + t, round + 1); continue; }}
          for (int n = 0; ACQUIRE(f + t) <= round;) if (++n > 99999) return;
          out[t] += x[round * 32 + t];
        }}"""),
    "the data comes only with the second flag": (2, 1, "data-race", f"""
        if (b == 0) {{ RELEASE(f, 1); *x = 1; RELEASE(f, 2); return; }}
        {wait("return;")} *out = *x;
        {ROLLED} for (int n = 0; ACQUIRE(f) < 2;) if (++n == 99999) return;"""),
    "the block goes on without its leader": (2, 64, "data-race", f"""
        {SEND} if (t == 0) {wait("return;")} __syncthreads(); out[t] = x[t];"""),
    "the leader tells its block": (2, 64, "verified", f"""
        {SEND} if (t == 0) {{ s[0] = 1; {wait("{ s[0] = 0; break; }")} }}
        __syncthreads(); if (s[0]) out[t] = x[t];"""),
    "another block waits for the one that gave up": (3, 1, "deadlock", f"""
        {SEND} if (b == 1) {{ {wait("return;")} RELEASE(f + 1, 1); }} else while (!ACQUIRE(f + 1)) {{}}"""),
    "but looks at the abort flag": (3, 1, "verified", f"""
        {SEND} if (b == 1) {{ {wait("{ SET(f + 2, 1); return; }")} RELEASE(f + 1, 1); return; }}
        while (!ACQUIRE(f + 1)) if (RELAXED(f + 2)) return;
        *out = *x;"""),
    "every thread can raise the abort flag": (2, 64, "verified", f"""
        {SEND} {ABORTING.format("return;")} out[t] = x[t];"""),
    "the raised flag leads to the data": (2, 64, "data-race", f"""
        {SEND} {ABORTING.format("break;")} out[t] = x[t];"""),
    "it reports that it gives up": (2, 64, "verified", f"""
        {SEND} {wait('{ printf("thread %d is late", t); return; }')} out[t] = x[t];"""),
    "each waits for one that may give up": (4, 32, "verified", f"""
        if (b) {ROLLED} for (int n = 0; ACQUIRE(f + t) < b;) if (++n == 99999) return;
        x[t] += 1; RELEASE(f + t, b + 1);"""),
    "but the last has no time-out": (3, 32, "deadlock", f"""
        if (b == 1) {ROLLED} for (int n = 0; !ACQUIRE(f + t);) if (++n == 99999) return;
        if (b == 2) while (ACQUIRE(f + t) < 2) {{}}
        x[t] += 1; RELEASE(f + t, b + 1);"""),
    "the way out races with a thread that was served": (2, 2, "data-race", f"""
        {SEND} {wait("{ if (t) out[0] = 7; return; }")} out[t] = x[t];"""),
    "a flag that nobody sets": (1, 2, "verified", f"{wait('{ out[t] = 1; return; }')} out[9999] = 1;"),
    "a limit of none": (2, 1, "verified", f"""
        {SEND} const uint32_t limit = f[9];
        {ROLLED} for (uint32_t n = 0; !ACQUIRE(f);) if (++n > limit - 1) break;
        *out = *x;"""),
    "the count tells whether it was served": (2, 1, "verified|unknown", f"""
        {SEND} int n = 0; {ROLLED} while (!ACQUIRE(f) && n++ < 5000) {{}} if (n <= 5000) *out = *x;"""),
    "the count is misread": (2, 1, "data-race", f"""
        {SEND} int n = 0; {ROLLED} while (!ACQUIRE(f) && ++n < 5000) {{}} if (n <= 5000) *out = *x;"""),
    "the count picks an address": (2, 1, "out-of-bounds|unknown", f"""
        {SEND} int n = 0; {ROLLED} while (!ACQUIRE(f)) if (++n == 5000) return; out[n] = 1;"""),
    "an abort flag on every pass": (2, 64, "verified", f"""
        {SEND} while (!ACQUIRE(f)) if (RELAXED(f + 1)) return; __syncthreads(); out[t] = x[t];"""),
    "an abort flag now and then": (2, 64, "verified", f"""
        {SEND} for (int n = 1; !ACQUIRE(f); n++) if (n % 1024 == 0 && RELAXED(f + 1)) break;
        __syncthreads(); out[t] = x[t];"""),
    "an abort flag that is set": (3, 1, "data-race", f"""
        {SEND} if (b == 2) {{ SET(f + 1, 1); return; }}
        for (int n = 1; !ACQUIRE(f); n++) if (n % 1024 == 0 && RELAXED(f + 1)) break;
        *out = *x;"""),
    "an abort flag that is set, behind a time-out": (3, 1, "data-race", f"""
        {SEND} if (b == 2) {{ SET(f + 1, 1); return; }}
        {ROLLED} for (int n = 1; !ACQUIRE(f); n++) {{
          if (n == 1 << 20) return;
          if (n % 1024 == 0 && RELAXED(f + 1)) break;
        }}
        *out = *x;"""),
    "a thread that is served late goes another way": (2, 1, "data-race|unknown", f"""
        {SEND} int n = 0; while (!RELAXED(f)) if (++n > 99999) return; if (n > 50) *out = *x;"""),
    "a range of counts is singled out": (2, 1, "out-of-bounds|unknown", f"""
        {SEND} {COUNTED} if (n > 500 && n < 600) out[5000] = 1;"""),
    "the flag is read again after the time-out": (2, 1, "data-race", f"""
        {SEND} for (int n = 0; !ACQUIRE(f);) if (++n > 100000) break; if (RELAXED(f)) *out = *x;"""),
    "the second of two limits leads to the data": (2, 1, "data-race|unknown", f"""
        {SEND} uint32_t n = 0, high = f[8] + 5000, low = f[9] + 1000;
        {ROLLED} while (!ACQUIRE(f)) {{ if (++n > high) return; if (n > low) break; }} *out = *x;"""),
    "... or a clock on the same line": (2, 1, "data-race|unknown", f"""
        {SEND} uint32_t n = 0; const auto end = clock64() + 99999;
        {ROLLED} while (!ACQUIRE(f)) {{ if (++n > 5000) return; if (clock64() > end) break; }} *out = *x;"""),
    "two waits share one count": (2, 1, "verified", """
        if (b == 0) { *x = 1; RELEASE(f, 1); RELEASE(f + 1, 1); return; }
        int n = 0; while (!ACQUIRE(f)) if (++n > 100000) return;
        while (!ACQUIRE(f + 1)) if (++n > 100000) return; *out = *x;"""),
    "a lock that is given up": (2, 1, "verified", f"""
        {ROLLED} for (int n = 0; atomicCAS(f, 0, 1);) if (++n == 1000) return;
        __threadfence(); *x += 1; RELEASE(f, 0);"""),
    "a lock that is taken anyway": (2, 1, "data-race", f"""
        {ROLLED} for (int n = 0; atomicCAS(f, 0, 1);) if (++n == 1000) break;
        __threadfence(); *x += 1; RELEASE(f, 0);"""),
    "a wait that is overtaken gives up": (1, 64, "unknown", f"""
        if (t == 0) init(&bar, 1);
        __syncthreads();
        if (t == 0) {{ arrive(&bar); arrive(&bar); }}
        if (t == 32) {ROLLED} for (int n = 0; !test(&bar, 1);) if (++n == 1000) {{ *out = 1; return; }}"""),
    "an mbarrier that is given up": (1, 64, "data-race", f"""
        if (t == 0) init(&bar, 32);
        __syncthreads();
        if (t >= 32) {{ x[t - 32] = 1; arrive(&bar); return; }}
        {ROLLED} for (int n = 0; !test(&bar, 0);) if (++n == 1000) {{ x[t] = 2; return; }}
        out[t] = x[t];"""),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    check(*CASES[name])


def test_a_check_that_is_made_only_between_two_counts():
    body = f"""{SEND} uint32_t low = f[8] + 100, high = f[9] + 200;
        {ROLLED} for (uint32_t n = 0; !ACQUIRE(f); n++) if (n > low && n < high && !RELAXED(f + 1)) break;
        *out = *x;"""
    assert verify(body, budgets=Budgets(steps=3000)).verification.verdict != "verified"


def test_the_results_are_those_of_waits_that_end():
    verifier = Verifier()
    buffers = [verifier.allocate(8, fill=0) for _ in range(3)]
    body = f"if (b == 0) {{ {wait('return;')} *out = *x; }} else {{ *x = 7; RELEASE(f, 1); }}"
    verifier.launch(Launch(build(body), "k", 2, 1, buffers))
    assert verifier.read(buffers[2], np.uint32)[0] == 7
