import pytest

from ptxgen.cuda.compiler import Source, compile_source
from ptxgen.families.litmus.harness import Harness
from ptxgen.families.litmus.layout import layout_of
from ptxgen.families.litmus.lowering import lower
from ptxgen.families.litmus.runnable import Unrunnable, only_waits
from ptxgen.litmus import decide
from ptxgen.ptx.targets import Target
from ptxgen.workflows.litmus import prepare
from tests.litmus.writing import SAME_BLOCK, litmus

ANY = "exists (0 == 0)"
CLUSTER = ["cta 0,cluster 0,gpu 0", "cta 1,cluster 0,gpu 0"]


@pytest.mark.parametrize(
    ("threads", "parts", "reason"),
    [
        (["", ""], {"places": ["cta 0,gpu 0", "cta 0,gpu 1"]}, "more than one GPU"),
        (["tld.weak r0, x"], {}, "proxy"),
        (["fence.proxy.alias"], {}, "proxy"),
        (["ld.weak r0, y"], {"state": "x = 0; y @ generic aliases x"}, "`y` is an alias"),
        (["red.relaxed.gpu.mul x, 2"], {}, "multiplies"),
        (["st.weak x, 5000000000"], {}, "32 bits"),
        (["bar.cta.sync 1, 1, 2"] * 3, {"places": SAME_BLOCK}, "quorum"),
        (["ld.weak r0, x; bar.cta.sync 1, r0"], {}, "found as the test runs"),
        (["ld.weak r0, x; beq r0, 1, LC0; bar.cta.sync 1; LC0:"], {}, "skip or repeat"),
        (
            ["bar.cta.sync 0; bar.cta.sync 1", "bar.cta.sync 1; bar.cta.sync 0"],
            {"places": SAME_BLOCK},
            "hang",
        ),
        (["fence.sc.cluster"], {}, "needs sm_90"),
        (["", ""], {"places": CLUSTER}, "no clusters"),
    ],
)
def test_what_cannot_run_is_skipped_with_the_reason(threads, parts, reason):
    with pytest.raises(Unrunnable, match=reason):
        prepare(decide(litmus(*threads, final=ANY, **parts)), Target(80))


@pytest.mark.parametrize(
    ("body", "waits"),
    [
        ("ld.acquire.gpu r0, x; beq r0, 0, LC0", True),
        ("ld.relaxed.gpu r0, x; fence.sc.gpu; beq r0, r1, LC1; goto LC0; LC1:", True),
        ("atom.acquire.gpu.cas r0, x, 0, 1; bne r0, 0, LC0", True),
        ("atom.acquire.gpu.cas r0, x, 0, 1; beq r0, 0, LC0", False),
        ("atom.relaxed.gpu.add r0, x, 1; blt r0, 5, LC0", False),
        ("add r1, r1, 1; ld.acquire.gpu r0, x; beq r0, 0, LC0", False),
        ("ld.weak r0, x; beq r0, 1, LC1; ld.weak r1, y; LC1:; bne r0, 2, LC0", False),
    ],
)
def test_only_a_pure_wait_may_spin_longer_than_in_the_model(body, waits):
    test = litmus(f"LC0:; {body}", final=ANY)
    (thread,) = test.threads
    assert only_waits(thread, *thread.loops) is waits
    assert any("it.patience" in statement for statement in lower(test).threads[0]) is waits


def test_threads_of_a_block_get_warps_of_their_own_and_clusters_are_padded():
    places = [
        "cta 5,cluster 1,gpu 0",
        "cta 0,cluster 0,gpu 0",
        "cta 7,cluster 1,gpu 0",
        "cta 5,cluster 1,gpu 0",
    ]
    layout = layout_of(litmus("", "", "", "", final=ANY, places=places))
    assert layout == (4, 2, 2, ((0, 0), (2, 0), (1, 0), (0, 1)))


def test_the_dialect_becomes_real_ptx():
    code = """red.acq_rel.sys.sub x, 1; atom.acq_rel.gpu.sub r0, x, -2; ld.volatile r1, x; membar.gl;
        bar.cta.arrive 7"""
    program = lower(litmus(code, "bar.cta.sync 7", "LC0:", final=ANY, places=SAME_BLOCK))
    source = Harness.of("k", [program]).generate(Target(75)).source
    binary = compile_source(Source("k.cu", source, Target(75)))
    assert not binary.warnings
    for opcode in (
        "red.release.sys.global.add",
        "atom.acq_rel.gpu.global.add",
        "ld.volatile",
        "fence.sc.gpu",
    ):
        assert opcode in binary.ptx
    assert "it.arrive(1, 2)" in source
