import contextlib
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from ptxgen.backend import Buffer
from ptxgen.errors import LaunchError, UnavailableError
from ptxgen.families.base import Mismatch
from ptxgen.families.collective.bench import cases
from ptxgen.families.collective.check import Scenario, check, run_scenario
from ptxgen.families.collective.host import Communicator
from ptxgen.families.collective.plan import ERA, STATION_HEADER_BYTES, make_plan
from ptxgen.families.elements import ElementName
from ptxgen.msccl.model import STEP_TYPES
from ptxgen.ptx.targets import Target
from ptxgen.sim.simulator import Simulator
from ptxgen.verify.verifier import Verifier
from tests.families.support import slow
from tests.msccl.schedules import block, xml

CHAIN = str(Path(__file__).parents[3] / "examples" / "chain_allreduce.xml")
PROTOCOLS = ["Simple", "LL", "LL128"]
MODES = ["specialized", "interpreted"]
OPS = ["sum", "prod", "max", "min"]
BUILT_IN = [(c, a) for c in ("allreduce", "allgather", "reduce_scatter") for a in ("ring", "allpairs")]
BUILT_IN.append(("alltoall", "allpairs"))

# Chunks 0 and 1 go up a chain and down again, so that only messages order rank 0's first two blocks.
# Chunk 2 is gathered on rank 0, and reduced there by a block of its own.
LEAF = block("s i2; r >i2", send=0, recv=0, chan=1)
EVERY_STEP = xml(
    [
        [
            block("s i0 x2", send=1),
            block("r >i0 x2", recv=1),
            block("rrc i2 >s0 !; s i2 after 4.2", send=1, recv=1, chan=1),
            block("r >s1 !; s i2 after 4.2", send=2, recv=2, chan=1),
            block("nop after 2.0; cpy s0 >i2 after 3.0; re s1 >i2 !"),
        ],
        [block("rrs i0 x2", send=2, recv=0), block("rcs >i0 x2", send=0, recv=2), LEAF],
        [block("rrcs i0 >i0 x2", send=1, recv=1), LEAF],
    ],
    chunks=3,
    scratch=2,
)


def run(job, *scenarios):
    plan = make_plan(job.variant)
    communicator = Communicator(job, plan, most_slices=1)
    for scenario in scenarios:
        run_scenario(job, plan, communicator, scenario)


@pytest.fixture(params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    return Simulator() if request.param == "sim" else request.getfixturevalue("gpu")


def test_the_schedule_has_every_step_type():
    assert all(f'type="{name}"' in EVERY_STEP for name in STEP_TYPES)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("protocol", ["Simple", "LL", *slow("LL128")])
def test_every_step_type_gives_the_right_result_and_is_verified(job, saved, protocol, mode):
    verifier = Verifier()
    check(job(verifier, schedule=saved(EVERY_STEP), protocol=protocol, mode=mode))
    assert verifier.verification.verdict == "verified", verifier.verification


@pytest.mark.gpu
@pytest.mark.parametrize("scope", ["gpu", "sys"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_step_type_on_the_gpu(job, gpu, saved, protocol, mode, scope):
    checked = check(job(gpu, schedule=saved(EVERY_STEP), protocol=protocol, mode=mode, scope=scope))
    assert "match NumPy" in checked.summary


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("element", get_args(ElementName))
def test_every_type_and_operator(job, backend, element, op):
    run(
        job(backend, collective="reduce_scatter", ranks=2, type=element, op=op, vectors=1),
        Scenario(32),
        Scenario(19),
    )


@pytest.mark.parametrize(("element", "op"), [("bf16", "sum"), ("bf16", "prod"), ("f16", "max")])
def test_half_floats_without_their_packed_instruction(job, element, op):
    fallback = job(Simulator(Target(75)), collective="reduce_scatter", ranks=2, type=element, op=op)
    assert fallback.code.fallbacks
    run(fallback, Scenario(32))


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("collective", "algorithm"), BUILT_IN)
def test_built_in_schedules(job, backend, collective, algorithm, in_place):
    keys = {"collective": collective, "schedule": algorithm, "in_place": in_place}
    run(job(backend, ranks=3, mode="interpreted", vectors=1, **keys), Scenario(7, apart=True))


@pytest.mark.parametrize(("protocol", "vectors"), [("Simple", 4), ("LL", 2), ("LL128", 3), ("LL128", 4)])
def test_tiles_that_end_in_any_vector(job, backend, protocol, vectors):
    keys = {"collective": "reduce_scatter", "ranks": 2, "threads": 32, "vectors": vectors}
    run(job(backend, protocol=protocol, **keys), *(Scenario(128 * rows + 5) for rows in range(vectors + 1)))


def test_long_runs_of_like_steps_become_loops(job, backend):
    ring = job(backend, ranks=12, threads=32, vectors=1)
    assert ring.code.source.count("for (unsigned i = 0; i < 10; ++i)") == 2
    run(ring, Scenario(4))


def test_a_loop_of_steps_waits_and_publishes_step_by_step(job, saved):
    copies = ";".join(f"cpy i{chunk} >s{chunk} !" for chunk in range(9))
    returns = ";".join(f"cpy s{chunk} >o{chunk} after 0.{chunk}" for chunk in range(9))
    text = xml([[block(copies), block(returns)]], chunks=9, scratch=9, inplace=0)
    verifier = Verifier()
    run(job(verifier, schedule=saved(text)), Scenario(4))
    assert verifier.verification.verdict == "verified"


@pytest.mark.gpu
@pytest.mark.parametrize("vectors", [1, 2, 3])
@pytest.mark.parametrize("mode", MODES)
def test_lines_with_unused_words_do_not_tear(job, gpu, mode, vectors):
    assert "match NumPy" in check(job(gpu, protocol="LL128", mode=mode, vectors=vectors)).summary


def test_one_rank_copies_its_input(job, backend):
    run(job(backend, ranks=1, protocol="LL"), Scenario(9))


def test_a_step_with_more_waits_than_a_warp_takes(job, saved):
    copies = [block(f"cpy i0 >s{number} !") for number in range(32)]
    waits = "".join(f"nop after {number}.0;" for number in range(31))
    text = xml([[*copies, block(waits + "cpy s31 >i0 after 31.0")]], scratch=32)
    verifier = Verifier()
    run(job(verifier, schedule=saved(text), mode="interpreted"), Scenario(4))
    assert verifier.verification.verdict == "verified"


def skip_to_pass(job, communicator, number):
    """Leave the ring's stations as if it had run that many passes."""
    for workspace in communicator.workspaces:
        for counter in (0, 384):  # `passes` and `head`
            job.backend.write(Buffer(workspace.address + counter, 8), np.array([number], np.int64))


@pytest.mark.parametrize("protocol", ["LL", "LL128"])
def test_queues_are_wiped_before_tags_repeat(job, backend, protocol):
    ring = job(backend, ranks=2, protocol=protocol, threads=32, vectors=1)
    plan = make_plan(ring.variant)
    communicator = Communicator(ring, plan, most_slices=1)
    run_scenario(ring, plan, communicator, Scenario(256))
    queue = Buffer(
        communicator.workspaces[0].address + STATION_HEADER_BYTES, plan.station_bytes - STATION_HEADER_BYTES
    )
    skip_to_pass(ring, communicator, ERA - 2)
    for tags_left in (True, False):
        run_scenario(ring, plan, communicator, Scenario(1))
        assert backend.read(queue).any() == tags_left
    run_scenario(ring, plan, communicator, Scenario(256))


@pytest.mark.parametrize(
    ("protocol", "edit"),
    [
        ("Simple", ("st.release.gpu", "st.relaxed.gpu")),
        ("Simple", ("ld.acquire.gpu", "ld.acquire.cta")),
        ("Simple", ("block.sent + count - block.slots", "0")),
        ("LL", ("fence.acq_rel.gpu", "fence.acq_rel.cta")),
        ("LL", ("(line.y == tag) & (line.w == tag)", "line.y == tag")),
    ],
)
def test_a_weakened_protocol_is_not_verified(job, protocol, edit):
    verifier = Verifier()
    with contextlib.suppress(LaunchError, Mismatch):
        run(job(verifier, edit, schedule=CHAIN, protocol=protocol, mode="interpreted"), Scenario(3 * 128))
    assert verifier.verification.verdict == "fault"


def test_blocks_that_cannot_all_be_resident_are_refused(job, backend):
    wide = job(
        backend, schedule="allpairs", collective="alltoall", ranks=24, threads=1024, mode="interpreted"
    )
    with pytest.raises(UnavailableError, match="all 576 blocks of the schedule must be resident"):
        check(wide)


@pytest.mark.gpu
def test_the_benchmark_measures_beside_its_baselines(job, gpu):
    rows = {case.name: (case.measure(), *(b() for b in case.baselines.values())) for case in cases(job(gpu))}
    assert len(rows["1 KiB"]) == len(rows["64 MiB, bytes moved"]) == 2
    assert all(value > 0 for row in rows.values() for value in row)


@pytest.mark.parametrize("protocol", ["Simple", "LL"])
def test_ranks_on_devices_of_their_own_need_the_system_scope(job, protocol):
    keys = {"collective": "allgather", "ranks": 2, "protocol": protocol, "scope": "sys"}
    right, narrow = Verifier(), Verifier()
    check(job(right, **keys))
    with pytest.raises(LaunchError, match="in rank 1"):
        check(job(narrow, edit=(".sys.", ".gpu."), **keys))
    assert (right.verification.verdict, narrow.verification.verdict) == ("verified", "fault")
    assert "`.sys`" in narrow.verification.diagnostics[0].help
