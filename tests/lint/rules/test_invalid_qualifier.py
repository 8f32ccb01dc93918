import pytest

from tests.lint.cases import findings

RULE = "invalid-qualifier"
FIRES = {
    '#if HAS_COPIES\nasm("cvta.to.global.u32 %0, %0;" : "+r"(p));\n#endif': "it takes `.u64`",
    'asm("ld.L2:128B.u32 %0, [%1];" : "=r"(v) : "l"(p));': "did you mean `.L2::128B`",
    'asm("ld.f16 %0, [%1];" : "=h"(v) : "l"(p));': "it needs `.b16`, `.u16` or `.s16`",
    'asm("ld.volatile.sys.u32 %0, [%1];" : "=r"(v) : "l"(p));': "cannot take `.volatile`",
    'asm("ld.acquire.u32 %0, [%1];" : "=r"(v) : "l"(p));': "needs `.cta`, `.cluster`, `.gpu` or `.sys`",
    'asm("ld.release.gpu.u32 %0, [%1];" : "=r"(v) : "l"(p));': "does not take `.release`",
    'asm("ld.aquire.gpu.u32 %0, [%1];" : "=r"(v) : "l"(p));': "did you mean `.acquire`",
    'asm("ld.global.L2::128b.u32 %0, [%1];" : "=r"(v) : "l"(p));': "did you mean `.L2::128B`",
    'asm("ld.shared_cta.u32 %0, [%1];" : "=r"(v) : "r"(p));': "did you mean `.shared::cta`",
    'asm("ld.v3.u32 {%0, %0, %0}, [%1];" : "=r"(v) : "l"(p));': ".v2, .v4 or .v8",
    'asm("fence.gpu.sys;");': "only one of `.gpu` and `.sys`",
    'asm("fence.sc.sc.gpu;");': "written twice",
    'asm("atom.add.s64 %0, [%1], 1;" : "=l"(v) : "l"(p));': "`atom` with `.add` cannot take `.s64`",
    'asm("cp.async.ca.global.shared [%0], [%1], 4;" :: "r"(a), "l"(b));': "out of order",
    'asm("mul.u32.lo %0, %0, 3;" : "+r"(v));': "out of place",
    'asm("cvt.s32.f32 %0, %1;" : "=r"(i) : "f"(x));': "`.rni`",
    'asm("dp2a.s32.s32 %0, %0, %0, %0;" : "+r"(v));': "needs `.lo` or `.hi`",
}
QUIET = [
    '#if !HAS_PTR_64\nasm("cvta.to.global.u32 %0, %0;" : "+r"(p));\n#endif',
    'asm("ld.u32.global.gpu.acquire %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("ld.global.nc.L1::no_allocate.L2::256B.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("ld.relaxed.%2.u32 %0, [%1];" : "=r"(v) : "l"(p), "C"(scope));',
    'asm("ld.volatile.local.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("atom.add.noftz.f16x2 %0, [%1], %0;" : "+r"(v) : "l"(p));',
    'asm("fence.proxy.async.shared::cta;");',
    'asm("fence.mbarrier_init.release.cluster;");',
    'asm("tcgen05.relinquish_alloc_permit.cta_group::%0.sync.aligned;" :: "n"(Group));',
    'asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(i) : "f"(x));',
    'asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));',
    'asm("xor .b32 %0, %0, 1;" : "+r"(v));',
    'asm("suld.b.2d.v2.b32.trap {%0, %0}, [%1, {%0, %0}];" : "+r"(v) : "l"(surface));',
]


@pytest.mark.parametrize(("code", "text"), FIRES.items())
def test_fires(code, text):
    (found,) = findings(code, RULE)
    assert text in f"{found.message} {found.help}"
    assert (found.category, found.severity) == ("build", "error")


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []


@pytest.mark.parametrize("word", ["L2::512B", "quantum"])
@pytest.mark.parametrize(("ptx_isa", "severity"), [(None, "warning"), ("8.8", "error")])
def test_a_qualifier_that_may_be_newer(word, ptx_isa, severity):
    (found,) = findings(f'asm("ld.{word}.u32 %0, [%1];" : "=r"(v) : "l"(p));', RULE, ptx_isa=ptx_isa)
    assert found.severity == severity


def test_the_caret_is_under_the_qualifier():
    code = 'asm("ld.global.wb.u32 %0, [%1];" : "=r"(v) : "l"(p));'
    (found,) = findings(code, RULE)
    assert code[found.span.column - 1 :][: found.span.length] == ".wb"
