"""One lane is replayed for all that wait for a counter alike. That must not hide the one that differs."""

import pytest

from ptxgen.sim.budgets import Budgets
from ptxgen.verify.order import visibility
from ptxgen.verify.spin import alike
from ptxgen.verify.spin.replay import Replay
from tests.verify.bodies import outcome, verify

BARRIER = """
    const uint32_t n = gridDim.x;
    x[b] = 1; __threadfence();
    {wait}
    if (x[(b + 1) % n] != 1) __trap();"""
COUNT = "atomicAdd(f, 1); while (ACQUIRE(f) < n) {}"
FLIP = "const uint32_t old = atomicAdd(f, b ? 1 : 0x80000000 - (n - 1));"
SIGN = FLIP + "while (((old ^ ACQUIRE(f)) & 0x80000000) == 0) {}"
LATER = 'asm volatile("red.relaxed.gpu.add.u32 [%0], 1;" :: "l"(f) : "memory");'
CASES = {
    "a count": (True, COUNT),
    "a sign": (True, SIGN),
    "two rounds": (True, COUNT + "__threadfence(); atomicAdd(f, 1); while (ACQUIRE(f) < 2 * n) {}"),
    "the end of a round": (True, "auto end = atomicAdd(f, 1) / n * n + n; while (ACQUIRE(f) < end) {}"),
    "later additions": (True, COUNT + LATER),
    "one waits for too few": (False, "atomicAdd(f, 1); while (ACQUIRE(f) < n - (b == 17)) {}"),
    "a low bit counts too": (False, FLIP + "while (int(old ^ ACQUIRE(f)) >= 0 && old != 5) {}"),
    "the count can be missed": (False, "atomicAdd(f, 1); while (ACQUIRE(f) != n) {}" + LATER),
    "one adds twice": (False, "if (b == 17) atomicAdd(f, 1);" + COUNT),
    "one adds too narrowly": (False, COUNT + "if (b == 17) atomicAdd_block(f, 1);"),
    "a later store releases nothing": (False, COUNT + "if (b == 0) SET(f, n + 1);"),
    "an abort flag": (False, "SET(out, b); atomicAdd(f, 1); while (ACQUIRE(f) < n && !RELAXED(out)) {}"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_that_of_replaying_each_lane(name, monkeypatch):
    is_correct, wait = CASES[name]
    body, budgets = BARRIER.format(wait=wait), Budgets(schedules=1)
    shared = verify(body, 24, 1, budgets=budgets).verification
    monkeypatch.setattr(alike, "MANY", 100)
    monkeypatch.setattr(visibility, "_SINGLE_STEPS", 100)
    each = verify(body, 24, 1, budgets=budgets).verification
    assert (shared.verdict == "verified") == is_correct
    assert (shared.verdict, shared.diagnostics, shared.reasons) == (
        each.verdict,
        each.diagnostics,
        each.reasons,
    )


@pytest.mark.parametrize("wait", [COUNT, SIGN])
def test_replays_grow_no_faster_than_the_grid(wait, monkeypatch):
    rows, run = [], Replay.run
    monkeypatch.setattr(Replay, "run", lambda replay: (rows.append(len(replay.lanes)), run(replay)))

    def replayed(blocks):
        rows.clear()
        assert outcome(verify(BARRIER.format(wait=wait), blocks, 1)) == "verified"
        return sum(rows)

    assert replayed(200) < 12 * replayed(20)
