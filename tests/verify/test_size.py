"""Large launches and long runs: what the verifier keeps of them, and its time-out."""

import itertools

import pytest

from ptxgen.sim.budgets import Budgets
from ptxgen.verify.determinacy.reads import ReadReview
from ptxgen.verify.monitor import Monitor
from ptxgen.verify.order import recent, stamp_sets, vector_clocks
from tests.verify.bodies import outcome, verify

TILES = """
    uint32_t sum = 0;
    for (int k = 0; k < {tiles} + *f; k++) {{
      s[t] = x[(k * 64 + t) % 1024]; {first};
      for (int i = 0; i < 4; i++) sum += s[(t + 17 * i) % 64];
      {second};
    }}
    if (sum) out[0] = sum;"""
SYNC = "__syncthreads()"
RING = """
    if (t == 0) init(&bar, 64);
    __syncthreads();
    for (int k = 0; k < {tiles} + *f; k++) {{
      if (t == k % 64) s[0] = k;
      arrive(&bar); wait(&bar, 0);
      if (s[0] != k) __trap();
      {second};
      arrive(&bar); wait(&bar, 1);
    }}"""

BULK_STORES = """
    _Pragma("unroll 1") for (int k = 0; k < {tiles} + *f; k++) {{
      if (t == 0) bulk_wait_read<0>();
      __syncthreads();
      s[t] = k; proxy_fence();
      __syncthreads();
      if (t == 0) bulk_store(out + 64 * b, s, 256), bulk_commit(), bulk_wait<0>();
    }}"""
HISTOGRAM = "for (int k = 0; k < {tiles} + *f; k++) atomicAdd(out + (t + k) % 8, k), __syncthreads();"


@pytest.fixture
def records(monkeypatch):
    """Frees clocks at every chance, and notes the bytes of those that are left, and of other records."""
    sizes, check = [], Monitor.check_budget

    def measure(monitor):
        check(monitor)
        sizes.append(monitor.ordering.clocks.nbytes + monitor.races.nbytes + monitor.history.nbytes)

    monkeypatch.setattr("ptxgen.sim.machine._CHECK_EVERY", 40)
    monkeypatch.setattr(vector_clocks.Clocks, "has_garbage", True)
    monkeypatch.setattr(Monitor, "check_budget", measure)
    return sizes


@pytest.fixture
def ticking_clock(monkeypatch):
    """A second passes at each look at the clock."""
    seconds = itertools.count()
    for module in ("ptxgen.sim.machine", "ptxgen.verify.runner"):
        monkeypatch.setattr(f"{module}.monotonic", seconds.__next__)


def peak(records, body, grid):
    records.clear()
    assert outcome(verify(body, grid, 64)) == "verified"
    return max(records)


@pytest.mark.parametrize("body", [TILES, RING])
def test_records_do_not_grow_with_the_run(records, body):
    short, long = (peak(records, body.format(tiles=n, first=SYNC, second=SYNC), 2) for n in (16, 40))
    assert long < 1.2 * short


def test_a_histogram_keeps_no_record_of_each_addition(records, monkeypatch):
    monkeypatch.setattr(stamp_sets, "_CROWD", 0)
    short, long = (peak(records, HISTOGRAM.format(tiles=n), 1) for n in (60, 150))
    assert long < 1.2 * short


def test_old_proxy_fences_are_forgotten(monkeypatch):
    counts = []
    monkeypatch.setattr("ptxgen.sim.machine._CHECK_EVERY", 40)
    monkeypatch.setattr(
        Monitor, "check_budget", lambda run: counts.append(len(run.races.proxy_fences._fences))
    )
    assert outcome(verify(BULK_STORES.format(tiles=60), 1, 64)) == "verified"
    assert max(counts) == recent._REPEATS


@pytest.mark.parametrize(("signalled", "expected"), [(1, "verified"), (0, "unfenced-bulk-copy")])
def test_a_forgotten_proxy_fence_still_counts(signalled, expected):
    body = f"""
        if (t == 0) {{
          *(uint4*)s = uint4{{}};
          _Pragma("unroll 1") for (int k = 0; k < 40 + *x; k++) {{
            if (k == {signalled}) RELEASE(f, 1);
            proxy_fence();
          }}
        }}
        if (t == 32) {{ while (!ACQUIRE(f)) {{}} bulk_store(out, s, 16); bulk_commit(); bulk_wait<0>(); }}"""
    assert outcome(verify(body, 1, 64)) == expected


def test_records_grow_no_faster_than_the_grid(records):
    few, many = (peak(records, TILES.format(tiles=3, first=SYNC, second=SYNC), n) for n in (40, 400))
    assert many < 12 * few


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("", SYNC),
        (SYNC, ""),
        (SYNC, "__syncwarp()"),
        (SYNC, f"if (b != 70) {SYNC}"),
        (f"if (b != 70 || k < 2) {SYNC}", SYNC),
        (SYNC, 'asm volatile("bar.sync %0, 32;" :: "r"(1 + t / 32) : "memory")'),
        (SYNC, f"if (k == 1 && t >= 32) {{ if (sum) *out = sum; return; }} {SYNC}"),
        (SYNC, f"{SYNC}; if (k == 2 && b == 70 && t == 5) x[3] = 1"),
    ],
)
def test_a_race_is_found_in_any_block_of_a_large_launch(records, first, second):
    assert outcome(verify(TILES.format(tiles=3, first=first, second=second), 80, 64)) == "data-race"


def test_reads_in_more_patterns_than_are_kept_still_race():
    body = """
        uint32_t sum = 0;
        if (t) for (int k = 1; k < 100 + *f; k++) sum += x[k == 1 ? 1000 + t % 2 : t * k % 997];
        if (sum) *out = sum;
        __syncthreads();
        if (b == 1 && t == 0) x[1001] = 1;"""
    assert outcome(verify(body, 2, 32)) == "data-race"


def test_a_time_out_names_the_loop_that_was_running(ticking_clock):
    body = "\nfor (uint64_t i = 0;; ++i)\n*(volatile uint32_t*)x = i;"
    verification = verify(body, 1, 1).verification
    stop, loop, known = verification.reasons
    assert verification.verdict == "unknown"
    assert "after 50 s" in stop.message
    assert "--timeout" in stop.message
    assert (loop.message, loop.span.path) == ("this loop was running", "k.cu")
    assert "of 1 schedule" in known.message


def test_one_time_out_covers_all_schedules_and_says_what_was_open(ticking_clock):
    body = "if (RELAXED(f)) out[b] = RELAXED(x); SET(f, b); SET(x, b);"
    verification = verify(body, 3, 1, budgets=Budgets(timeout=200)).verification
    assert verification.verdict == "unknown"
    assert verification.facts["schedules"] > 1
    assert any("the schedule" in reason.message for reason in verification.reasons)


def test_the_time_out_also_ends_the_review_of_a_run_with_a_fault(ticking_clock, monkeypatch):
    def endless(review):
        for _ in range(100):
            review.iteration.grid.machine.check_time()

    monkeypatch.setattr(ReadReview, "run", endless)
    verification = verify("*out = RELAXED(f) + t;", 1, 2).verification
    assert verification.verdict == "unknown"
    assert "after 50 s" in verification.reasons[0].message


def test_a_fault_that_was_found_in_time_stands(ticking_clock):
    assert outcome(verify("*out = t; for (uint32_t i = 0;; ++i) SET(x + t, i);", 1, 2)) == "data-race"


@pytest.mark.parametrize(("seconds", "status"), [("3", 3), ("inf", 0), ("0", 2), ("nan", 2), ("soon", 2)])
def test_the_time_out_on_the_command_line(cli, tmp_path, ticking_clock, seconds, status):
    path = tmp_path / "k.cu"
    path.write_text("__global__ void k(volatile int* p) { for (int i = 0; i < 99; ++i) *p = i; }")
    assert (
        cli("verify", path, "--grid=1", "--block=1", "--arg=buffer:4", "--timeout", seconds).exit_code
        == status
    )
