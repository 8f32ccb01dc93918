import itertools

import pytest

from ptxgen.errors import InputError
from ptxgen.verify.verifier import Verifier
from ptxgen.workflows.verify import check_on_simulator
from tests.families.support import check, edited, kernel

PROTOCOLS = ["tag", "sentinel", "flag", "barrier"]
SHAPES = [
    {"payload_bytes": 4, "scope": "sys"},
    {"payload_bytes": 22, "scalar_bits": 64, "scope": "cluster", "blocks": 2},
    {"payload_bytes": 1024, "arch": "sm_80", "scope": "cluster"},
]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("keys", SHAPES, ids=str)
def test_right_and_verified(protocol, keys):
    generated = kernel("allgather", protocol=protocol, threads=32, **keys)
    verifier = Verifier(generated.variant.target)
    check(generated, verifier)
    assert verifier.verification.verdict == "verified"


@pytest.mark.parametrize(
    "keys", [{"payload_bytes": 400, "threads": 32}, {"blocks": 2, "threads": 96}], ids=["too few", "too many"]
)
def test_threads_need_not_match_the_pieces(keys):
    verifier = Verifier()
    check(kernel("allgather", **keys), verifier)
    assert verifier.verification.verdict == "verified"


@pytest.mark.parametrize(("bits", "assumed"), [(64, False), (128, True)])
def test_only_b128_needs_an_assumption(bits, assumed):
    verifier = Verifier()
    check(kernel("allgather", scalar_bits=bits, threads=32), verifier)
    assert any("b128" in assumption for assumption in verifier.verification.assumptions) == assumed


@pytest.mark.slow
def test_the_check_sees_a_tag_that_cannot_wrap_around():
    broken = edited(kernel("allgather", threads=32), "== round_", ">= round_")
    assert check_on_simulator(broken, broken.build(), 0).status != "passed"


@pytest.mark.parametrize(
    ("keys", "space"),
    [
        ({}, "shared::cluster"),
        ({"distributed_shared": False}, "global"),
        ({"payload_bytes": 1024, "blocks": 16}, "global"),
    ],
)
def test_a_cluster_uses_distributed_shared_memory_where_the_slots_fit(keys, space):
    code = kernel("allgather", scope="cluster", **keys).code
    assert f"st.relaxed.cluster.{space}.b" in code.source
    assert bool(code.fallbacks) == ("payload_bytes" in keys)


def test_two_objects_can_take_turns_with_one_inbox():
    exchange = "all_gather.exchange("
    generated = edited(
        kernel("allgather", scope="cluster"), exchange, "(round % 3 ? other : all_gather).exchange("
    )
    verifier = Verifier()
    check(edited(generated, "all_gather(workspace);", "all_gather(workspace), other(workspace);"), verifier)
    assert verifier.verification.verdict == "verified"


def test_cluster_scope_falls_back_before_sm_90():
    code = kernel("allgather", "sm_80", scope="cluster").code
    assert "no clusters" in code.fallbacks[0]
    assert (code.entries[0].cluster, code.entries[0].cooperative) == (None, True)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"scope": "cluster", "blocks": 17}, "at most 16"),
        ({"payload_bytes": 1024, "blocks": 300}, "shared memory"),
        ({"arch": "sm_60"}, "begins at sm_70"),
    ],
)
def test_impossible_variants_are_refused(keys, reason):
    with pytest.raises(InputError, match=reason):
        kernel("allgather", **keys)


ON_GPU = itertools.product(
    PROTOCOLS, [(4, "gpu", 64), (40, "cluster", 128), (100, "sys", 64), (1024, "gpu", 128)]
)


@pytest.mark.gpu
@pytest.mark.parametrize(("protocol", "shape"), list(ON_GPU), ids=str)
def test_on_the_gpu(gpu, protocol, shape):
    keys = dict(zip(("payload_bytes", "scope", "scalar_bits"), shape, strict=True))
    assert check(kernel("allgather", str(gpu.device.target), protocol=protocol, **keys), gpu).compared
    gpu.free_all()
