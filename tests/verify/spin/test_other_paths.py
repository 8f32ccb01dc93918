"""Polls whose failed iterations do more than the one that passes. The labels are model-written."""

import pytest

from tests.verify.bodies import check, verify

SEND = "if (b == 0) { *x = 1; RELEASE(f, 1); } out[50 + b] = 1; __syncthreads(); if (b == 0) return;"
FILLED = "if (t == 0) { s[0] = s[1] = s[2] = s[3] = 1; RELEASE(f, 1); } if (t != 32) return;"
COPY = "bulk_store(x, s, 16); bulk_commit(); bulk_wait<0>();"
TWO_PHASES = """__shared__ uint64_t other;
    if (t == 0) { init(&bar, 1); init(&other, 1); }
    __syncthreads();
    if (t == 0) { *x = 1; arrive(&bar); arrive(&other); }
    out[t + 9] = 1; __syncwarp(); if (t != 32) return;"""


def second_signal(wait, store):
    return f"""if (b == 0) {{ *x = 1; RELEASE(f, 1); RELEASE(f, 2); }}
        if (b == 1) {{ while (!{wait}(f)) {{}} {store}(f, 2); }}
        if (b == 2) {{ while (!ACQUIRE(f)) {{}} *out = *x; }}"""


CASES = {
    "a strong load follows the acquire on every pass": (2, 1, "data-race", f"""
        {SEND} uint32_t v; do {{ v = ACQUIRE(f); if (RELAXED(x) != 1) __trap(); }} while (!v);"""),
    "a failed pass reads with a narrow scope": (2, 1, "data-race", f"""
        {SEND} while (!ACQUIRE(f)) if (LOAD("relaxed.cta", f) == 7) __trap();"""),
    "... or with a wide one": (2, 1, "verified", f"""
        {SEND} while (!ACQUIRE(f)) if (RELAXED(f) == 7) __trap();"""),
    "only a failed pass acquires": (2, 1, "data-race", """
        if (b == 0) { *x = 1; RELEASE(f + 1, 1); SET(f, 1); return; }
        while (!RELAXED(f + 1)) {}
        while (!RELAXED(f)) if (ACQUIRE(f + 1) == 2) __trap();
        *out = *x;"""),
    "only the first try has a proxy fence": (1, 64, "unfenced-bulk-copy", f"""
        {FILLED} if (ACQUIRE(f)) proxy_fence(); else while (!ACQUIRE(f)) {{}} {COPY}"""),
    "every try has one": (1, 64, "verified", f"""
        {FILLED} uint32_t v; do {{ v = ACQUIRE(f); proxy_fence(); }} while (!v); {COPY}"""),
    "two incomplete phases pass": (1, 64, "data-race", f"""
        {TWO_PHASES} while (test(&bar, 0) != test(&other, 0)) {{}} *out = *x;"""),
    "the order in which two phases end counts": (1, 64, "trap|unknown", f"""
        {TWO_PHASES} _Pragma("unroll 1") for (uint32_t neither = 0;;) {{
          const bool p = test(&bar, 0), q = test(&other, 0);
          if (p & q) break;
          if (!p & !q) neither = 1;
          if (p & !q & neither) __trap();
        }}"""),
    "each phase is awaited once": (1, 64, "verified", f"""
        {TWO_PHASES} for (bool p = false, q = false; !(p && q);) {{
          if (!p) p = test(&bar, 0);
          if (!q) q = test(&other, 0);
        }}
        *out = *x;"""),
    "one of two later stores releases nothing": (3, 1, "data-race", second_signal("RELAXED", "SET")),
    "both release": (3, 1, "verified", second_signal("ACQUIRE", "RELEASE")),
    "a cas loop that quits could end the poll": (3, 1, "data-race", """
        if (b == 0) { *x = 1; RELEASE(f, 10); }
        if (b == 1) for (uint32_t old = out[7];;) {
          const uint32_t seen = atomicCAS(f, old, 5);
          if (seen == old || seen >= 5) break;
          old = seen;
        }
        if (b == 2) { while (!ACQUIRE(f)) {} *out = *x; }"""),
    "a cas that loses could be seen before the winner": (3, 1, "out-of-bounds", """
        if (b == 0) { out[9999 * RELAXED(f)] = 1; RELEASE(f + 1, 1); }
        if (b == 1) { while (!ACQUIRE(f + 1)) {} SET(f, 10); }
        out[50 + b] = 1; __syncthreads(); if (b == 2) atomicCAS(f, 0, 5);"""),
    "an atomic passes its thread's store": (2, 1, "data-race|unknown", """
        SET(f + b, 1); if (atomicAdd(f + 1 - b, 0) == 0) *x = b;"""),
    "... or a cas that fails does": (2, 1, "data-race|unknown", """
        SET(f + b, 1); if (atomicCAS(f + 1 - b, 1, 1) == 0) *x = b;"""),
    "stores to two words land in opposite orders": (2, 1, "out-of-bounds|unknown", """
        SET(f + b, 1); SET(f + 1 - b, 2);
        if (b) { RELEASE(f + 2, 1); return; }
        while (!ACQUIRE(f + 2)) {}
        if (RELAXED(f) == 1 && RELAXED(f + 1) == 1) out[9999] = 1;"""),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    check(*CASES[name])


def test_a_spin_that_stores_needs_its_peer_to_be_resident():
    body = "if (b) { RELEASE(f, 1); return; } uint32_t v; do *out = v = ACQUIRE(f); while (!v);"
    assert any("resident" in fact for fact in verify(body).verification.assumptions)


@pytest.mark.parametrize(
    ("signal", "wait", "verdict"), [("SET", "RELAXED", "unknown"), ("RELEASE", "ACQUIRE", "verified")]
)
def test_only_a_release_keeps_a_load_from_seeing_the_reply(signal, wait, verdict):
    body = f"""if (t == 0) {{ const uint32_t v = RELAXED(x); {signal}(f, 1); out[v * 9999] = 1; }}
        if (t == 32) {{ while (!{wait}(f)) {{}} SET(x, 1); }}"""
    assert verify(body, 1, 64, strict=True).verification.verdict == verdict
