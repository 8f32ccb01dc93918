"""The oracle is checked too: against the axiomatic litmus checker, and on loops with known answers."""

import random
import re
from collections import Counter

import pytest

from ptxgen.litmus import decide, racing_instructions
from tests.litmus.writing import litmus
from tests.verify.random.kernel import Kernel, Layout
from tests.verify.random.oracle import enumerate_schedules

LAYOUTS = (Layout(2), Layout(3), Layout(1, warps=2), Layout(2, warps=2), Layout(4, cluster=2))
WRITES = ("st.relaxed.S X, N", "st.release.S X, N", "st.volatile X, N", "red.release.S.add X, N")
READS = (
    *("ld.relaxed.S R, X", "ld.acquire.S R, X", "ld.acquire.S R, X"),
    *("atom.acq_rel.S.exch R, X, N", "atom.relaxed.S.add R, X, N", "atom.acquire.S.cas R, X, 0, N"),
)
FENCES = ("fence.sc.S", "fence.sc.S", "fence.acq_rel.S", "fence.acquire.S", "fence.release.S")


def kernel_of(layout, *threads):
    lines = [f"bne me, {me}, Not{me}; {code}; goto End; Not{me}:" for me, code in enumerate(threads)]
    lines = tuple(filter(None, map(str.strip, ";".join(lines).split(";"))))
    return Kernel("", layout, lines, Counter(set(re.findall(r"(\w+)\[", ";".join(lines)))))


def loop_free(rng, me, is_chain):
    """Each value read is stored. A branch on it rules out load buffering, which the oracle lacks."""
    steps = [
        (rng.choice(rng.choice((WRITES, READS, FENCES))), rng.choice("xy")) for _ in range(rng.randint(2, 3))
    ]
    if is_chain:
        notice = [(rng.choice(READS), f"f{me}"), (rng.choice(FENCES), ""), (READS[1], f"f{me}")]
        signal = [(rng.choice(FENCES), ""), (WRITES[1], f"f{me + 1}"), (rng.choice(WRITES), f"f{me + 1}")]
        touch = (rng.choice(("st.weak X, N", "st.weak X, N", "ld.weak R, X", WRITES[0])), "x")
        steps = [notice[0], *rng.sample(notice[1:], rng.randint(0, 1))] * (me > 0)
        steps += [touch, *rng.sample(signal[:2], rng.randint(0, 1)), signal[2]]
    for at, (form, cell) in enumerate(steps):
        scope = rng.choice(("gpu",) * 10 + ("sys", "cluster", "cta"))
        yield (
            form.replace("S", scope)
            .replace("X", f"{cell}[0]")
            .replace("N", str(3 * me + at + 1))
            .replace("R", f"r{at}")
        )
        if "R" in form:
            yield f"st.weak seen{me}{at}[0], r{at}; beq r{at}, {0 if is_chain else 99}, End"
        if form.startswith("red"):  # nothing can branch on what it reads
            return


@pytest.mark.parametrize("is_chain", [False, True])
def test_races_and_final_values_are_those_of_the_axioms(is_chain):
    rng, races = random.Random(0), Counter()
    for _ in range(25):
        layout = rng.choice(LAYOUTS)
        threads = [";".join(loop_free(rng, me, is_chain)) for me in range(min(layout.threads, 3))]
        kernel = kernel_of(layout, *threads)
        if not kernel.arrays:
            continue
        blocks = [me // layout.per_block for me in range(len(threads))]
        test = litmus(
            *(f"{thread.replace('[0]', '')}; End:" for thread in threads),
            places=[f"cta {block},cluster {block // layout.cluster},gpu 0" for block in blocks],
            final="exists ({})".format(" /\\ ".join(f"{name} == 0" for name in kernel.arrays)),
        )
        finding = enumerate_schedules(kernel, max_states=100_000)
        races[finding.fault] += 1
        assert finding.fault == ("race" if racing_instructions(test) else None), threads
        if not finding.fault:
            order = [kernel.arrays.index(variable.name) for variable in test.variables]
            endings = {tuple(ending[at] for at in order) for ending in finding.endings}
            assert endings == set(decide(test, max_steps=10**6).outcomes), threads
    assert min(races["race"], races[None]) >= 2


SEND = "st.weak x[0], 7; st.release.gpu f[0], 1"
USE = "ld.weak v, x[0]; bne v, 7, Trap"
POLL = "L:; ld.acquire.gpu r, f[0]; bne r, 0, Go; {}; goto L; Go:; " + USE
LOCK = "L{0}:; atom.acquire.gpu.exch r, f[0], 1; bne r, 0, L{0}; st.weak x[0], {0}; st.{1}.gpu f[0], 0"
UPDATE = "ld.weak r, x[0]; {}; L:; mov g, r; or n, g, 1; atom.relaxed.gpu.cas r, x[0], g, n; {} r, g, L"
PHASE = "barrier.sync 0; L:; mbarrier.try_wait.acquire.cta r, s_m[0], 0; beq r, 0, L; " + USE
ARRIVE = "mbarrier.init s_m[0], {}; barrier.sync 0; st.weak x[0], 7; mbarrier.arrive.{}.cta s_m[0]"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (SEND, POLL.format(""), None),
        (SEND, POLL.format("timeout.count 50, Trap"), None),
        (SEND, POLL.format("timeout.count 50, End"), None),
        (SEND, POLL.format("timeout.clock 400, Go"), "race"),
        ("", POLL.format("timeout.count 50, Trap"), "hang"),
        (f"{SEND}; st.relaxed.gpu f[0], 0", POLL.format(""), "hang"),
        (SEND, "ld.weak unused, x[0]", None),
        (SEND, "ld.acquire.gpu r, f[0]; ld.weak v, x[0]; beq r, 0, End; bne v, 7, Trap", None),
        (SEND, "ld.weak v, x[0]; ld.acquire.gpu r, f[0]; beq r, 0, End; st.weak y[0], v", "race"),
        (SEND, "L:; ld.acquire.gpu r, f[0]; ld.weak v, x[0]; beq r, 0, L; bne v, 7, Trap", None),
        (SEND, "ld.weak v, x[1]", "out of bounds"),
        (SEND, "ld.weak v, s_x[0]; st.weak y[0], v", "unwritten value"),
        ("st.weak x[0], 7", "st.weak x[0], 7", "equal stores"),
        (LOCK.format(1, "release"), LOCK.format(2, "release"), None),
        (LOCK.format(1, "release"), LOCK.format(2, "relaxed"), "race"),
        ("red.relaxed.gpu.add x[0], 2", UPDATE.format("", "bne"), "first guess"),
        ("red.relaxed.gpu.add x[0], 2", UPDATE.format("st.weak y[0], r", "bne"), "race"),
        ("red.relaxed.gpu.or x[0], 2147483647", UPDATE.format("", "bneu"), "hang"),
        (ARRIVE.format(1, "release"), PHASE, None),
        (ARRIVE.format(1, "relaxed"), PHASE, "race"),
        (ARRIVE.format(2, "release"), PHASE, "hang"),
        ("st.weak x[0], 7; barrier.arrive 1, 64", f"barrier.sync 1, 64; {USE}", None),
        ("st.weak x[0], 7; barrier.sync 1, 64", f"barrier.arrive 1, 64; {USE}", "race"),
        ("st.weak x[0], 7", f"barrier.sync 0; {USE}", "race"),
        ("", "barrier.sync 1, 64", "hang"),
    ],
)
def test_loops_and_barriers(first, second, expected):
    finding = enumerate_schedules(kernel_of(Layout(1, warps=2), first, second))
    assert (finding.fault or min(finding.excused, default=None)) == expected


FILL, GET = "st.weak s_x[0], 0", "ld.weak v, s_x[0]; st.weak y[0], v"
READY, WAIT = (
    "mbarrier.init s_m[0], 1; barrier.sync 0",
    "W:; mbarrier.try_wait.acquire.cta r, s_m[0], 0; beq r, 0, W",
)
LOAD, STORE = (
    "mbarrier.arrive.release.cta s_m[0], {}; bulk s_x[0], x[0], s_m[0], 1",
    "bulk x[0], s_x[0], 1; bulk.commit_group",
)
GONE = "memory of a block that is not running"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (f"cp s_x[0], x[0]; cp.commit_group; cp.commit_group; cp.wait_group 1; {GET}", "", None),
        (f"{FILL}; cp s_x[0], x[0]; cp.commit_group; cp.wait_group 1; {GET}", "", "race"),
        (f"{FILL}; cp s_x[0], x[0]; cp.wait_group 0; {GET}", "", "race"),
        (f"{FILL}; cp s_x[0], x[0]; barrier.sync 0; cp.wait_all", f"barrier.sync 0; {GET}", "race"),
        (f"{READY}; cp s_x[0], x[0]; cp.arrive.noinc s_m[0]", f"barrier.sync 0; {WAIT}; {GET}", None),
        (f"{READY}; cp s_x[0], x[0]; cp.arrive s_m[0]", f"barrier.sync 0; {WAIT}; {GET}", "hang"),
        (f"{READY}; {LOAD.format(1)}", f"barrier.sync 0; {WAIT}; {GET}", None),
        (f"{READY}; {LOAD.format(2)}", f"barrier.sync 0; {WAIT}; {GET}", "hang"),
        (f"{READY}; {LOAD.format(1)}", "barrier.sync 0", GONE),
        (f"{READY}; {FILL}; {LOAD.format(1)}; {WAIT}", "barrier.sync 0", "no proxy fence"),
        (
            f"{FILL}; barrier.sync 0",
            f"barrier.sync 0; proxy_fence; {STORE}; bulk.wait_group.read 0; {FILL}",
            None,
        ),
        (
            f"{FILL}; barrier.sync 0",
            f"proxy_fence; barrier.sync 0; {STORE}; bulk.wait_group 0",
            "no proxy fence",
        ),
        (f"{FILL}; proxy_fence.global; {STORE}; bulk.wait_group 0", "", "no proxy fence"),
        (f"{FILL}; proxy_fence; {STORE}; bulk.wait_group.read 0; st.weak x[0], 1", "", "race"),
    ],
)
def test_copies(first, second, expected):
    assert enumerate_schedules(kernel_of(Layout(1, warps=2), first, second)).fault == expected


MEET, LOOSELY = "cluster.arrive.release; cluster.wait", "cluster.arrive.relaxed; cluster.wait"
PUSH, ARRIVE_THERE = "st.weak s_x[0]@1, 7", "mbarrier.arrive.release.{} s_m[0]@1"
INIT, WAIT_WIDELY = "mbarrier.init s_m[0], 1", WAIT.replace("cta", "cluster")
CLUSTER, LANES = Layout(2, cluster=2), Layout(1, lanes=2)


@pytest.mark.parametrize(
    ("layout", "first", "second", "expected"),
    [
        (CLUSTER, f"{LOOSELY}; {PUSH}; {MEET}", f"{LOOSELY}; {MEET}; {GET}", None),
        (CLUSTER, f"{LOOSELY}; {PUSH}; {LOOSELY}", f"{LOOSELY}; {MEET}; {GET}", "race"),
        (CLUSTER, f"{PUSH}; {MEET}", MEET, GONE),
        (CLUSTER, f"{MEET}; {PUSH}", MEET, GONE),
        (CLUSTER, f"{MEET}; {PUSH}; {LOOSELY}", f"{MEET}; {MEET}", "race"),
        (
            CLUSTER,
            f"{LOOSELY}; {PUSH}; {ARRIVE_THERE.format('cluster')}",
            f"{INIT}; init_fence; {LOOSELY}; {WAIT_WIDELY}; {GET}",
            None,
        ),
        (
            CLUSTER,
            f"{MEET}; {PUSH}; {ARRIVE_THERE.format('cta')}",
            f"{INIT}; {MEET}; {WAIT_WIDELY}; {GET}",
            "race",
        ),
        (
            CLUSTER,
            f"{MEET}; {PUSH}; {ARRIVE_THERE.format('cluster')}",
            f"{INIT}; {MEET}; {WAIT}; {GET}",
            "race",
        ),
        (
            CLUSTER,
            f"{LOOSELY}; {ARRIVE_THERE.format('cluster')}",
            f"{INIT}; {LOOSELY}; {WAIT}",
            "mbarrier that may not be initialised",
        ),
        (LANES, f"{FILL}; bar.warp.sync -1", f"bar.warp.sync -1; {GET}", None),
        (LANES, f"{FILL}; vote.any v, t", f"vote.any v, t; {GET}", "race"),
        (LANES, "shfl.bfly v, t, 1; bne v, 1, Trap", "shfl.bfly v, t, 1; bne v, 0, Trap", None),
        (LANES, "shfl.idx v, t, 1; st.weak y[0], v", "", "unwritten value"),
        (LANES, "shfl.idx v, t, 1", "vote.any v, t", "hang"),
        (Layout(2, devices=2), SEND, POLL.format(""), "race"),
        (Layout(2, devices=2), SEND.replace("gpu", "sys"), POLL.format("").replace("gpu", "sys"), None),
    ],
)
def test_warps_clusters_and_devices(layout, first, second, expected):
    assert enumerate_schedules(kernel_of(layout, first, second)).fault == expected
