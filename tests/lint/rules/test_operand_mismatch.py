import pytest

from tests.lint.cases import findings

RULE = "operand-mismatch"
FIRES = {
    'asm("add.u32 %0, %0;" : "+r"(v));': "takes 3 operands here, not 2",
    'asm("ld.u32 %0, [%1], %1;" : "=r"(v) : "l"(p));': "only with `.L2::cache_hint`",
    'asm("ld.u32 %0, %1;" : "=r"(v) : "l"(p));': "square brackets",
    'asm("ld.global.u32 %0, [%1];" : "=r"(v) : "r"(p));': "64-bit global address",
    'asm("ld.u32 %0, [%1+%0];" : "+r"(v) : "l"(p));': "a register plus a constant",
    'asm("ld.u64 %0, [%1];" : "=r"(v) : "l"(p));': 'bind it with "l"',
    'asm("atom.exch.b32 %0, [%1], %1;" : "=r"(v) : "l"(p));': "must be `.b32`",
    'asm("ld.v4.u32 {%0, %0}, [%1];" : "=r"(v) : "l"(p));': "a vector of 4",
    'asm("mov.b64 %0, {%1, %1};" : "=l"(v) : "h"(x));': "must be `.b32`",
    'asm("mov.u64 %0, %%clock;" : "=l"(v));': "special register `%clock`",
    'asm("add.u32 %0, %%laneid, 1;" : "=r"(v));': "copy it into one with `mov`",
    'asm("add.f32 %0, %0, 1;" : "+f"(x));': "decimal point",
    'asm("cp.async.wait_group %0;" :: "r"(n));': "must be a constant",
    'asm("@%0 trap;" :: "r"(failed));': "a guard must be a predicate",
    'asm("{ .reg .b32 p; setp.eq.u32 p, %0, 0; }" :: "r"(v));': "must be a predicate",
    'asm("mbarrier.arrive.shared::cluster.b64 %0, [%1];" : "=l"(s) : "r"(b));': "the sink `_`",
    'asm("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %0}, [%1];" : "=r"(v) : "r"(p));': "hold 4 registers",
}
QUIET = [
    '#ifndef __x86_64__\nasm("ld.global.u32 %0, [%1];" : "=r"(v) : "r"(p));\n#endif',
    'asm("ld.u8 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("ld.shared.f32 %0, [%1+%2];" : "=r"(v) : "l"(p), "n"(Offset));',
    'asm("ld.v2.u32 {%0, _}, [%1+-8];" : "=r"(v) : "l"(p));',
    'asm("ld.u32 {%0}, [table+4];" : "=r"(v));',
    'asm("mov.b64 {%0, %1}, %2;" : "=r"(a), "=f"(b) : "d"(x));',
    'asm("mov.u16 %0, %%tid.x;" : "=h"(v));',
    'asm("mov.u64 %0, some_variable;" : "=l"(v));',
    'asm("cvt.u64.u32 %0, %%smid;" : "=l"(v));',
    'asm("mad.wide.u32 %0, %1, 4, %0;" : "+l"(v) : "r"(i));',
    'asm("{ .reg .f16x2 m; set.gtu.u32.f16x2 m, %0, %0; and.b32 %0, m, %0; }" : "+r"(v));',
    'asm("{ .reg .pred p; shfl.sync.up.b32 %0|p, %0, 1, 0, -1; }" : "+f"(x));',
    'asm("{ .reg .pred p<2>; setp.eq.and.u32 p0|_, %0, 0, !p1; }" :: "r"(v));',
    'asm("{ .reg .b32 t; mov.b32 t, 0; } { .reg .b64 t; mov.b64 t, 0; }");',
    'asm("{ .reg .v2 .u32 t; ld.v2.u32 t, [%1]; add.u32 %0, t.x, t.y; }" : "=r"(v) : "l"(p));',
    'asm("cp.async.cg.shared.global [%0], [%1], 16, %0;" :: "r"(a), "l"(b));',
    'asm("add.u32 %0, %1;" : "=r"(v) : "C"(both));',
    'asm("add.u32 %0, %0, %7;" : "+r"(v));',
]


@pytest.mark.parametrize(("code", "text"), FIRES.items())
def test_fires(code, text):
    (found,) = findings(code, RULE)
    assert text in f"{found.message} {found.help}"
    assert (found.category, found.severity) == ("build", "error")


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []


@pytest.mark.parametrize(
    ("arch", "count"), [("sm_90", 1), ("sm_100a", 0), (["sm_90", "sm_120"], 1), (None, 0)]
)
def test_a_float_register_passes_as_an_integer_from_sm_100(arch, count):
    assert len(findings('asm("ld.u32 %0, [%1];" : "=f"(x) : "l"(p));', RULE, arch=arch)) == count


def test_a_ptx_file():
    module = ".version 8.0\n.target sm_80\n.entry k() {\n.reg .b32 %r<4>;\nadd.u64 %r1, 1, 2;\n}"
    (found,) = findings(module, RULE, path="k.ptx")
    assert (found.span.line, found.span.column) == (5, 9)
