"""Barriers between devices, with their launches side by side."""

import contextlib
import functools
from pathlib import Path

import numpy as np
import pytest

from ptxgen.backend import Launch, upload
from ptxgen.cuda.compiler import Source, compile_source
from ptxgen.errors import LaunchError
from ptxgen.ptx.targets import Target
from ptxgen.verify.verifier import Verifier
from tests.verify.bodies import check, outcome

HEADER = Path(__file__).parents[1].joinpath("runtime/ranks.cuh").read_text()
KINDS = ("COUNTS", "SIGNALS", "FLAGS")
RACES = ("NO_RELEASE", "DEVICE_SCOPE", "NO_SYNC_BEFORE", "NO_SYNC_AFTER", "NO_ACQUIRE")


@functools.cache
def build(kind, bug):
    kernel = 'extern "C" __global__ void k(const Peers* peers, int rank, int ranks)'
    text = f"{HEADER}{kernel} {{ all_reduce<{kind}, {bug}>(peers, rank, ranks); }}"
    return compile_source(Source("ranks.cu", text, Target(90, "a")))


def all_reduce(kind, bug, ranks, launches=1):
    """Gives the verifier, and what the first rank ends up with."""
    verifier = Verifier()
    buffers = [verifier.allocate(256, fill=0) for _ in range(16)]
    peers = upload(verifier, np.array([buffer.address for buffer in buffers], np.uint64))
    side_by_side = []
    for number in range(launches * ranks):
        arguments = peers, np.int32(rank := number % ranks), np.int32(ranks)
        after = tuple(range(rank, number, ranks))
        side_by_side.append(Launch(build(kind, bug), "k", 1, 64, arguments, device=rank, after=after))
    with contextlib.suppress(LaunchError):
        verifier.launch(*side_by_side)
    return verifier, set(verifier.read(buffers[0], np.int32).tolist())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("ranks", "launches", "total"), [(2, 3, 14), (8, 1, 8)])
def test_one_run_decides_a_barrier_whatever_the_number_of_ranks(kind, ranks, launches, total):
    verifier, results = all_reduce(kind, 0, ranks, launches)
    assert (outcome(verifier), results) == ("verified", {total})
    assert verifier.verification.facts["schedules"] <= 1 + (kind == "COUNTS")  # it has a time-out


@pytest.mark.parametrize("kind", [*KINDS[:2], pytest.param("FLAGS", marks=pytest.mark.slow)])
@pytest.mark.parametrize("ranks", [2, pytest.param(4, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("bug", "rule"), [*((bug, "data-race") for bug in RACES), ("WRONG_SLOT", "deadlock")]
)
def test_a_faulty_barrier_is_a_fault(kind, ranks, bug, rule):
    assert outcome(all_reduce(kind, bug, ranks)[0]) == rule


@pytest.mark.parametrize(("expected", "more"), [("verified", ""), ("data-race", "x[1] = 0;")])
def test_a_spin_may_reload_its_address(expected, more):
    body = f"""
      if (t == 0) {{ while (ACQUIRE(f + x[1]) == 0) {{}} *out = *x; }}
      if (t == 32) {{ *x = 1; {more} RELEASE(f, 1); }}"""
    check(1, 64, expected, body)


def test_a_signal_that_either_of_two_threads_can_take_is_not_handed_to_one():
    body = """
      if (b == 0) { *x = 1; RELEASE(f, 1); return; }
      while (atomicCAS(f, 1, 0) != 1) {}
      __threadfence();
      if (b == 1) *out = 1; else if (*out == 0) __trap();
      RELEASE(f, 1);"""
    check(3, 1, "trap", body)
