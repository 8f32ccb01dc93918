"""A long run drops its old records, and must still end as it does with all of them."""

from contextlib import contextmanager
from unittest import mock

import pytest

from ptxgen.sim.budgets import Budgets
from ptxgen.verify.determinacy import forgetting
from ptxgen.verify.monitor import Monitor
from tests.families.support import slow
from tests.verify import test_kernels
from tests.verify.bodies import outcome, verify
from tests.verify.random import comparison
from tests.verify.random.generator import generate

UNTIMED = Budgets(timeout=float("inf"))
ROUNDS = '_Pragma("unroll 1") for (uint32_t k = 1; k <= N + x[1000]; k++)'
BARRIER = """x[k % 2 * 8 + b] = k; __threadfence(); {arrive_and_wait}; __threadfence();
    out[b] += x[k % 2 * 8 + (b + 1) % 3];"""
EXCHANGE = "RELEASE(f + 1 - b, k); for (int i = 0; ACQUIRE(f + b) < k;) if (++i > 1000000) {};"
TAGGED = (
    "SET(f + (1 - b) * 64 + k % 2 * 32 + t, k); while ({}(RELAXED(f + b * 64 + k % 2 * 32 + t) != k)) {{}}"
)

# The grid, the block and one round.
LOOPS = {
    "a ring with idle lanes": (2, 64, """if (t) break;
        if (b == 0) { while (ACQUIRE(f + 1) + 2 < k) {} x[k % 2] = k; RELEASE(f, k); }
        else { while (ACQUIRE(f) < k) {} *out += x[k % 2]; RELEASE(f + 1, k); }"""),
    "a barrier": (3, 1, BARRIER.format(arrive_and_wait="atomicAdd(f, 1); while (RELAXED(f) < 3 * k) {}")),
    "one that flips a bit": (3, 1, BARRIER.format(arrive_and_wait="""
        uint32_t old = atomicAdd(f, b ? 1 : 0x7ffffffe); while (int(old ^ RELAXED(f)) >= 0) {}""")),
    "one with long rounds": (3, 1, BARRIER.format(arrive_and_wait="""
        _Pragma("unroll") for (int i = 0; i < 24; i++) SET(f + 1 + b, i);
        __threadfence(); atomicAdd(f, 1); while (RELAXED(f) < 3 * k) {}""")),
    "tagged words": (2, 4, TAGGED.format("")),
    "tagged words and a vote": (2, 4, TAGGED.format("__any_sync(15, ").replace(") {}", ")) {}")),
    "a time-out": (2, 1, EXCHANGE.format("return")),
    "a volatile reduction": (1, 4, """volatile uint32_t* v = s;
        v[t] = k; __syncwarp(15); out[t] += v[t ^ 1]; __syncwarp(15);"""),
    "tickets as data": (2, 2, "out[2 * b + t] += atomicAdd(f, 1);"),
    "a sum of floats": (2, 2, "atomicAdd((float*)out, 1.5f * k);"),
    "a sum that is cleared": (1, 4, """if (t == 0) *s = 0; __syncthreads();
        atomicAdd(s, t); __syncthreads(); out[t] += *(volatile uint32_t*)s; __syncthreads();"""),
    "a progress flag": (2, 1, "SET(f, k);"),
    "an abort flag": (2, 1, "if (RELAXED(f)) return; out[b] += k;"),
}  # fmt: skip

# Something old matters again, after `LONG` has made records enough to drop it. `BUG` is 0 or 1.
LATE = {
    "a write that an old poll can see": ("missed-value", """
        if (t == 0) SET(f, 1);
        if (t == 32) { ROUNDS while (RELAXED(f + (k > 1)) != (k == 1)) {} }
        LONG; if (!BUG) __syncthreads();
        if (t == 0) SET(f, 2);"""),
    "a write that can come before dropped ones": ("trap", """
        if (t == 0) { SET(f, 5); ROUNDS atomicAdd(f, 1); }
        LONG; if (!BUG) __syncthreads();
        if (t == 32) atomicAdd(f, 1);
        __syncthreads(); if (*f != 6 + N) __trap();"""),
    "a poll that can see a dropped write": ("data-race", """
        if (t == 0) { SET(f, BUG); *x = 1; ROUNDS RELEASE(f, k); }
        LONG;
        if (t == 32) { while (!ACQUIRE(f)) {} *out = *x; }"""),
    "a look at a counter": ("trap|unknown", """
        if (t % 32 == 0) ROUNDS atomicAdd(f, 1);
        LONG; if (!BUG) __syncthreads();
        if (t == 1 && RELAXED(f) == 5) __trap();"""),
    "one dropped write that does not commute": ("trap|unknown", """
        if (t % 32 == 0) ROUNDS { if (BUG && k == 3 && t) atomicOr(f, 1); else atomicAdd(f, 1); }
        LONG; __syncthreads();
        if (t == 0 && *f != 2 * N) __trap();"""),
    "a write that was seen long ago": ("data-race", """
        if (t == 0) STORE("relaxed.cta", f, 1);
        if (t == 32) { if (!BUG) while (!RELAXED(f)) {} ROUNDS STORE("relaxed.cta", f, 2); }
        LONG;
        if (t == 32) *out = LOAD("weak", f);"""),
    "the barrier's last round": ("data-race|unknown", """
        if (t % 32) return;
        ROUNDS {
          x[k % 2 * 64 + t] = k; __threadfence(); atomicAdd(f, 1);
          while (RELAXED(f) < 2 * k - (BUG && k == N)) {}
          __threadfence(); out[t] += x[k % 2 * 64 + (t ^ 32)];
        }"""),
}  # fmt: skip


def program(body, rounds, bug=0):
    long = "ROUNDS SET(f + 100 + t, k)"
    return f"#define N {rounds}\n#define BUG {bug}\n#define ROUNDS {ROUNDS}\n#define LONG {long}\n{body}"


@contextmanager
def windows(events):
    """Windows of so many events, however few their records."""
    limits = {"_WINDOW_BYTES": -(1 << 60), "_WINDOW_EVENTS": events, "_LAST_WRITES": 1 + events // 8}
    with mock.patch.multiple(forgetting, **limits), mock.patch("ptxgen.sim.machine._CHECK_EVERY", 1 + events):
        yield


def findings(verification):
    return verification.verdict, verification.diagnostics, verification.reasons, {*verification.assumptions}


@pytest.fixture
def sizes(monkeypatch):
    """The bytes of the records, whenever they are checked."""
    seen, check = [], Monitor.check_budget

    def measure(monitor):
        check(monitor)
        seen.append(monitor.forgetting.nbytes)

    monkeypatch.setattr(Monitor, "check_budget", measure)
    return seen


@pytest.mark.parametrize("factor", [2, pytest.param(10, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [slow(name)[0] if name == "a time-out" else name for name in LOOPS])
def test_the_records_of_a_longer_run_are_no_bigger(sizes, name, factor):
    grid, block, body = LOOPS[name]
    end = "__syncthreads();" * ("idle" in name)
    rounds, peaks = 16 if "while" in body else 48, []
    for text in (program(f"ROUNDS {{ {body} }} {end}", rounds * n) for n in (1, factor)):
        sizes.clear()
        with windows(10):
            verification = verify(text, grid, block, budgets=UNTIMED).verification
        peaks.append(max(sizes))
    assert verification.verdict == "verified"
    assert peaks[1] < 1.2 * peaks[0]
    if factor > 2:
        assert findings(verify(text, grid, block, budgets=UNTIMED).verification) == findings(verification)
        assert max(sizes) > 3 * peaks[1]


@pytest.mark.parametrize("bug", [0, 1])
@pytest.mark.parametrize("name", LATE)
def test_what_was_dropped_still_counts(name, bug):
    rules, body = LATE[name]
    budgets = Budgets(schedules=3)
    with windows(3):
        verifier = verify(program(body, 12, bug), 1, 64, budgets=budgets)
    assert outcome(verifier) in (rules.split("|") if bug else ["verified"])
    in_full = verify(program(body, 12, bug), 1, 64, budgets=budgets)
    assert findings(verifier.verification) == findings(in_full.verification)


def test_a_wait_of_long_ago_still_needs_its_blocks_resident():
    body = program("if (b) while (!RELAXED(f)) {} else SET(f, 1); if (b) { ROUNDS SET(f, 2); }", 20)
    with windows(4):
        assert any("resident" in fact for fact in verify(body).verification.assumptions)


@pytest.mark.slow
@pytest.mark.parametrize("path", test_kernels.QUICK_TO_COMPILE[::8], ids=lambda path: path.stem)
def test_the_sample_kernels_end_alike(cli, path):
    for bug in (0, *test_kernels.header(path)[1]):
        reports = [test_kernels.verify(cli, path, bug)]
        with windows(0):
            reports.append(test_kernels.verify(cli, path, bug))
        in_full, forgetful = ((r["verdict"], r["diagnostics"], {*r["assumptions"]}) for r in reports)
        assert forgetful == in_full


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 4, 5, 7, 8, 10, 11, 13, 14])
def test_random_kernels_end_alike(seed):
    expected = findings(comparison.verify(kernel := generate(seed)))
    with windows(0):
        assert findings(comparison.verify(kernel)) == expected
