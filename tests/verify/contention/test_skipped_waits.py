"""Sense-reversing barriers of twelve blocks, in four rounds."""

import pytest

from tests.verify.contention.test_arguments import verify

FENCE = "__threadfence();"
USUAL = {
    "before": FENCE,
    "is_last": "atomicAdd(f, 1) == 11",
    "signal": f"SET(f, 0); {FENCE} SET(f + 1, r & 1);",
    "wait": f"else {{ while (RELAXED(f + 1) != (r & 1)) {{}} {FENCE} }}",
}
SPIN = "while (RELAXED(f + 1) != (r & 1)) {}"


def barrier(changes):
    code = "{before} if ({is_last}) {{ {signal} }} {wait}".format(**USUAL | changes)
    body = f"""auto sync = [&](uint32_t r) {{ __syncthreads(); if (t == 0) {{ {code} }} __syncthreads(); }};
        for (uint32_t r = 1; r < 5; r += 2) {{
          x[id] = r; sync(r); out[id] += x[(id + 2) % 24]; sync(r + 1);
        }}"""
    return verify("", 0, (12, 2, body))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"wait": f"{SPIN} {FENCE}"},
        {"wait": f"else {SPIN} {FENCE}"},
        {
            "before": f"uint32_t old = RELAXED(f + 1); {FENCE}",
            "signal": f"atomicExch(f, 0); {FENCE} atomicAdd(f + 1, 1);",
            "wait": "else while (ACQUIRE(f + 1) == old) {}",
        },
        {"is_last": "atomicInc(f, 11) == 11", "signal": f"{FENCE} SET(f + 1, r & 1);"},
    ],
)
def test_it_is_verified_by_argument(changes):
    verification, is_argued = barrier(changes)
    assert (verification.verdict, is_argued) == ("verified", True), verification


@pytest.mark.parametrize(
    "changes",
    [
        {"before": f"if (b != 11) {FENCE}"},
        {"signal": "SET(f, 0); RELEASE(f + 1, r & 1);"},
        {"signal": f"{FENCE} SET(f + 1, r & 1); SET(f, 0);"},
        {"wait": f"else {{ {SPIN} if (b != 11) {FENCE} }}"},
        {"wait": f"else {{ {SPIN} __threadfence_block(); }}"},
    ],
)
def test_a_faulty_twin_is_not(changes):
    assert barrier(changes)[0].verdict != "verified"


def test_a_block_that_is_lucky_to_hold_the_last_ticket_in_both_runs_is_not_verified():
    body = f"""{FENCE}
        if (atomicAdd(f, 1) == 15) {{ {FENCE} x[16] = 1; RELEASE(f + 1, 1); }}
        while (!RELAXED(f + 1)) {{}}
        if (b == 1) {{ __threadfence_block(); out[t] = x[16]; }}"""
    assert verify("", 0, (2, 8, body))[0].verdict != "verified"


def test_signals_of_two_counters_that_can_land_in_either_order_are_not_verified():
    body = f"""{FENCE}
        if (atomicAdd(f + b / 8, 1) == 7) {{ {FENCE} SET(f + 4, b / 8 + 1); RELEASE(f + 2 + b / 8, 1); }}
        while (!ACQUIRE(f + 2)) {{}}
        while (!ACQUIRE(f + 3)) {{}}
        if (f[4] == 1) __trap();"""
    assert verify("", 0, (16, 1, body))[0].verdict != "verified"
