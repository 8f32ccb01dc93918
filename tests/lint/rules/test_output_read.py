import pytest

from tests.lint.cases import findings

RULE = "output-read"


def wgmma(setup, scale, inputs=""):
    return (
        f'asm volatile("{{ .reg .pred p; {setup} wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 '
        f'{{%0, %1, %2, %3}}, %4, %5, {scale}, 1, 1, 0, 0; }}" '
        f': "=f"(d0), "=f"(d1), "=f"(d2), "=f"(d3) : "l"(a), "l"(b){inputs});'
    )


ERRORS = [
    'asm("add.u32 %0, %0, %1;" : "=r"(y) : "r"(x));',
    'asm("add.u32 %0, %0, %1;" : "=&r"(y) : "r"(x));',
    'asm("mov.u32 %1, %0;" : "=r"(y) : "r"(x));',
    'asm volatile("st.global.u32 [%1], %0;" : "=r"(y) : "l"(p));',
    'asm volatile("ld.global.u64 %0, [%0];" : "=l"(p));',
    'asm("mov.u32 %0, %1; mov.u32 %1, 0;" : "=r"(a), "=r"(b));',
]
WARNINGS = [
    'asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mov.u32 %0, 1; add.u32 %0, %0, 1; }" : "=r"(y) : "r"(x));',
    wgmma("", "1"),
    wgmma("setp.ne.b32 p, 1, 0;", "p"),
    wgmma("setp.ne.b32 p, %6, 0;", "p", ', "r"(accumulate)'),
    wgmma("setp.ne.b32 p, %6, 0;", "p", ', "n"(1)'),
]
FIRES = ERRORS + WARNINGS
QUIET = [
    'asm("add.u32 %0, %0, %1;" : "+r"(y) : "r"(x));',
    'asm("add.u32 %0, %1, %1;" : "=r"(y) : "r"(x));',
    'asm("mov.u32 %0, 1; add.u32 %0, %0, %1;" : "=r"(y) : "r"(x));',
    'asm("mov.u32 %0, 1; mov.u32 %1, %0;" : "=r"(a), "=r"(b));',
    'asm("mov.b64 {%0, %1}, %2; xor.b32 %0, %0, %1;" : "=r"(a), "=r"(b) : "l"(wide));',
    'asm("{ .reg .pred p; L: ld.volatile.u32 %0, [%1]; setp.eq.u32 p, %0, 0; @p bra L; }"'
    ' : "=r"(y) : "l"(p));',
    'asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mov.u32 %0, 1; @p add.u32 %0, %0, 1; }"'
    ' : "=r"(y) : "r"(x));',
    'asm("frobnicate %0; add.u32 %0, %0, 1;" : "=r"(y));',
    'asm volatile("// %0" : "=r"(y));',
    wgmma("", "0"),
    wgmma("", "%6", ', "n"(Scale)'),
    wgmma("setp.ne.b32 p, 0, 0;", "p"),
    wgmma("setp.ne.b32 p, %6, 0;", "p", ', "n"(0)'),
    wgmma("setp.ne.b32 p, %6, 0;", "p", ', "r"(0)'),
    wgmma("setp.ne.b32 p, %6, 0;", "p", ', "n"(Scale)'),
]


def test_only_a_sure_read_is_an_error():
    severities = [found.severity for code in FIRES for found in findings(code, RULE)]
    assert severities == ["error"] * len(ERRORS) + ["warning"] * len(WARNINGS)


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize("code", QUIET)
def test_quiet(code):
    assert findings(code, RULE) == []
