import pytest

from tests.lint.cases import findings

RULE = "nonstandard-form"
FIRES = {
    'asm("bar.sync.sync 0;");': "written twice",
    'asm("setmaxnreg.dec.sync.aligned.s32 40;");': "does not define `setmaxnreg.dec` with `.s32`",
    'asm("atom.or.b32 %0, [%1], %0, %0;" : "+r"(v) : "l"(p));': "the operand `unused`",
    'asm("cp.async.bulk.gpu.global.shared::cta.bulk_group [%0], [%0], 16;" :: "l"(p));': "with `.gpu`",
    'asm("ld.u32 %0, [%1];" : "=f"(x) : "l"(p));': "builds only for sm_100 or later",
}
QUIET = [
    'asm("bar.sync 0;");',
    'asm("setmaxnreg.dec.sync.aligned.u32 40;");',
    'asm("atom.cas.b32 %0, [%1], %0, %0;" : "+r"(v) : "l"(p));',
    'asm("ld.b32 %0, [%1];" : "=f"(x) : "l"(p));',
    'asm("ld.f32 %0, [%1];" : "=r"(x) : "l"(p));',
    'asm("ld.u64 %0, [%1];" : "=f"(refused_everywhere) : "l"(p));',
    '#if __CUDA_ARCH__ < 900\nasm("ld.u32 %0, [%1];" : "=f"(x) : "l"(p));\n#endif',
]


@pytest.mark.parametrize(("code", "text"), FIRES.items())
def test_fires(code, text):
    (found,) = findings(code, RULE)
    assert text in f"{found.message} {found.help}"
    assert (found.category, found.severity) == ("portability", "warning")


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []


@pytest.mark.parametrize(("arch", "count"), [("sm_80", 1), ("sm_90", 0), (None, 0)])
def test_a_one_way_fence_is_defined_from_sm_90_on(arch, count):
    assert len(findings('asm("fence.acquire.gpu;");', RULE, arch=arch)) == count
