import pytest

from ptxgen.ptx.effects import effects, reads, writes
from ptxgen.ptx.parser import parse_snippet


def instruction(text):
    return parse_snippet(f"{text};")[0]


@pytest.mark.parametrize(
    ("text", "written", "read"),
    [
        ("@p ld.v2.u32 {a, _}, [b+8]", "a", "p b"),
        ("st.u32 [a], b", "", "a b"),
        ("ld.u32 [a], b", "", "a b"),
        ("setp.lt.and.s32 p|q, a, b, !r", "p q", "a b r"),
        ("bar.sync a, b", "", "a b"),
        ("bar.red.popc.u32 d, a, p", "d", "a p"),
        ("mbarrier.arrive.b64 _, [a]", "", "a"),
        ("wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {d, e}, a, b, p, 1, 1, 0, 0", "d e", "d e a b p"),
        ("tcgen05.ld.red.sync.aligned.32x32b.x2.min.f32 {d, e}, m, [a]", "d e m", "a"),
        ("call (d), f, (a)", "d", "f a"),
        ("call f, (a)", "", "f a"),
    ],
)
def test_registers(text, written, read):
    assert [leaf.text for leaf in writes(instruction(text))] == written.split()
    assert [leaf.text for leaf in reads(instruction(text))] == read.split()


@pytest.mark.parametrize(
    ("text", "order", "scope"),
    [
        ("ld.u32 d, [a]", "weak", None),
        ("ld.u32.cta.acquire d, [a]", "acquire", "cta"),
        ("atom.add.u32 d, [a], 1", "relaxed", "gpu"),
        ("multimem.red.add.u32 [a], b", "relaxed", "sys"),
        ("fence.gpu", "acq_rel", "gpu"),
        ("membar.gl", "sc", "gpu"),
        ("fence.proxy.async", None, None),
        ("bar.arrive 1, 64", "release", "cta"),
        ("barrier.cluster.wait", "acquire", "cluster"),
        ("mbarrier.try_wait.parity.b64 p, [a], 0", "acquire", "cta"),
        ("add.u32 d, a, b", None, None),
    ],
)
def test_order_and_scope_have_their_defaults(text, order, scope):
    does = effects(instruction(text))
    assert (does.order, does.scope) == (order, scope)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("add.u32 d, a, b", ""),
        ("mov.u32 d, %laneid", ""),
        ("ld.global.u32 d, [a]", "reads_memory"),
        ("ld.volatile.u32 d, [a]", "reads_memory has_side_effect"),
        ("red.add.u32 [a], 1", "reads_memory writes_memory is_atomic has_side_effect"),
        ("cp.async.wait_all", "waits has_side_effect"),
        ("bar.sync 0", "waits is_barrier is_convergent is_aligned has_side_effect"),
        ("barrier.arrive 1, 64", "is_barrier is_convergent has_side_effect"),
        ("mov.u64 d, %clock64", "reads_volatile_register has_side_effect"),
        ("addc.cc.u32 d, a, b", "sets_carry uses_carry has_side_effect"),
        ("bra L", "branches ends_flow has_side_effect"),
    ],
)
def test_flags(text, flags):
    does = effects(instruction(text))
    assert {name for name in does._fields if getattr(does, name) is True} == {"known", *flags.split()}


def test_each_address_has_its_space():
    copy = "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [a], [b], n, [m]"
    spaces = [use.space for use in effects(instruction(copy)).operands]
    assert spaces == ["shared::cluster", "global", None, "shared::cluster"]
    assert effects(instruction("ld.shared::cta.u32 d, [a]")).operands[1].space == "shared"
    assert effects(instruction("ld.u32 d, [a]")).operands[1].space == "generic"
    assert effects(instruction("ld.%2.u32 d, [a]")).operands[1].space is None


@pytest.mark.parametrize("text", ["frobnicate a, b", "fabric.wait a, b"])
def test_what_the_table_lacks_is_not_known(text):
    assert not effects(instruction(text)).known
