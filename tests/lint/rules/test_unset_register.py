import pytest

from tests.lint.cases import findings

RULE = "unset-register"


def asm(body):
    """`p` is `%1 != 0`, and `%0` is read and written."""
    declarations = ".reg .pred p, q; .reg .u32 t, r<3>; .reg .v2 .u32 v;"
    return f'asm("{{ {declarations} setp.ne.u32 p, %1, 0; {body} }}" : "+r"(y) : "r"(c), "r"(d));'


ERRORS = [
    asm("mov.u32 %0, t;"),
    asm("add.u32 t, t, 1;"),
    asm("@q mov.u32 %0, 1;"),
    asm("selp.u32 %0, 1, 0, q;"),
    asm("mov.u32 r0, 1; mov.u32 %0, r1;"),
    asm("mov.u32 %0, t; mov.u32 t, 1;"),
    asm("mov.u32 %0, v.x;"),
    asm("mov.u32 t, 1; { .reg .u32 t; mov.u32 %0, t; }"),
    asm("ld.shared.u32 %0, [t+4];"),
    asm("setp.eq.and.u32 q, %2, 0, q;"),
    asm("prmt.b32 %0, %1, %2, t;"),
    asm(".reg .b16 lo, hi; mov.b16 lo, 1; mov.b16 lo, 2; mov.b32 %0, {lo, hi};"),
    asm(".reg .b16 lo, hi; mov.b16 hi, 1; mov.b32 %0, {lo, hi};"),
    asm(".reg .b64 wide; mov.u32 r0, 1; mov.b64 wide, {r0, r1};"),
]
WARNINGS = [
    asm("@p mov.u32 t, 1; mov.u32 %0, t;"),
    asm("@p mov.u32 t, 1; @!p mov.u32 %0, t;"),
    asm("@p setp.eq.u32 q, %2, 0; selp.u32 %0, 1, 0, q;"),
    asm("@p setp.eq.u32 q, %1, 2; @q mov.u32 %0, 1;"),
    asm("@p bra L; mov.u32 t, 1; L: mov.u32 %0, t;"),
    asm("L: add.u32 %0, %0, t; mov.u32 t, 1; @p bra L;"),
    asm("setp.ne.u32 q, %2, 0; @p mov.u32 t, 1; @q mov.u32 %0, t;"),
    asm("@p mov.u32 t, 1; selp.u32 %0, 0, t, p;"),
]
FIRES = ERRORS + WARNINGS
QUIET = [
    asm(""),
    asm("mov.u32 t, 1; mov.u32 %0, t;"),
    asm("mov.u32 r2, 1; mov.u32 %0, r2;"),
    asm("mov.u32 v.x, 1; mov.u32 %0, v.x;"),
    asm("ld.shared.v2.u32 v, [%2]; mov.u32 %0, v.y;"),
    asm("@p mov.u32 t, 1; @p mov.u32 %0, t;"),
    asm("@p mov.u32 t, 1; @!p mov.u32 t, 2; mov.u32 %0, t;"),
    asm("@p mov.u32 t, 1; selp.u32 %0, t, 0, p;"),
    asm("@!p mov.u32 t, 1; selp.u32 %0, 0, t, p;"),
    asm("setp.ne.and.u32 q, %2, 0, p; @p mov.u32 t, 1; @q mov.u32 %0, t;"),
    asm("@p setp.eq.u32 q, %2, 0; and.pred q, q, p; @q mov.u32 %0, 1;"),
    asm("@!p bra L; mov.u32 t, 1; L: @p mov.u32 %0, t;"),
    asm("bra B; A: mov.u32 %0, t; bra C; B: mov.u32 t, 1; bra A; C:"),
    asm("L: mov.u32 t, 1; add.u32 %0, %0, t; @p bra L;"),
    asm("{ mov.u32 t, 1; } mov.u32 %0, t;"),
    asm("{ bra L; L: mov.u32 t, 1; } { bra L; L: mov.u32 %0, t; }"),
    asm("shfl.sync.up.b32 t|q, %0, 1, 0, -1; @q add.u32 %0, %0, t;"),
    asm("prmt.b32 %0, %1, t, 0x123;"),
    asm("mov.u32 t, 1; frobnicate r0; mov.u32 %0, r1;"),
    asm("mbarrier.try_wait.of_the_future.b64 q, t, [%1], %2;"),
    asm("xor.b32 t, t, t; mov.u32 %0, t;"),
    asm("frobnicate t; mov.u32 %0, t;"),
    asm("mov.u32 %0, %%laneid;"),
    'asm volatile("{ .reg .u32 t;"); asm volatile("mov.u32 t, 1;"); asm volatile("mov.u32 %0, t; }"'
    ' : "=r"(y));',
    'asm("{ .reg .b16 lo, hi; .reg .b32 t; mov.b16 lo, %1; mov.b32 t, {lo, hi}; mov.b32 {%0, _}, t; }"'
    ' : "=h"(y) : "h"(x));',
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
