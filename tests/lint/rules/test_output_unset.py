import pytest

from tests.lint.cases import findings

RULE = "output-unset"


def guarded(body, outputs='"=r"(y)', condition='"r"(c)'):
    """`p` is `%2 != 0`, and `%1` is a pointer."""
    return f'asm("{{ .reg .pred p, q; setp.ne.u32 p, %2, 0; {body} }}" : {outputs} : "l"(at), {condition});'


FIRES = [
    guarded("@p ld.global.u32 %0, [%1];"),
    guarded("@!p ld.global.u32 %0, [%1];"),
    guarded("@p mov.u32 %0, 1; @p mov.u32 %0, 2;"),
    guarded("@!p bra SKIP; ld.global.u32 %0, [%1]; SKIP:"),
    guarded("@p atom.global.add.u32 %0, [%1], 1;"),
    guarded("setp.eq.u64 q, %1, 0; @p mov.u32 %0, 1; @q mov.u32 %0, 2;"),
    'asm volatile("{ .reg .pred p; elect.sync _|p, -1; @p mov.u32 %0, 1; }" : "=r"(leader));',
    'asm("mov.u32 %0, 1; mov.u32 %0, 2;" : "=r"(a), "=r"(b));',
    'asm volatile("st.global.u32 [%1], 1;" : "=r"(y) : "l"(p));',
]
QUIET = [
    guarded("@p ld.global.u32 %0, [%1];", outputs='"+r"(y)'),
    guarded("@p ld.global.u32 %0, [%1];", condition='"n"(Enabled)'),
    guarded("mov.u32 %0, 0; @p ld.global.u32 %0, [%1];"),
    guarded("@p ld.global.u32 %0, [%1]; @!p mov.u32 %0, 0;"),
    guarded("not.pred q, p; @p ld.global.u32 %0, [%1]; @q mov.u32 %0, 0;"),
    guarded("setp.eq.u32 q, %2, 0; @p ld.global.u32 %0, [%1]; @q mov.u32 %0, 0;"),
    guarded("@p ld.global.u32 %0, [%1]; setp.eq.u32 p, %2, 0; @p mov.u32 %0, 0;"),
    guarded("setp.lt.u32 p|q, %2, 4; @p mov.u32 %0, 1; @q mov.u32 %0, 2;"),
    guarded("@p bra A; mov.u32 %0, 0; bra B; A: ld.global.u32 %0, [%1]; B:"),
    guarded("@p mov.u32 %0, 1; @!p trap;"),
    guarded("@!p exit; mov.u32 %0, 1;"),
    guarded("@!p bra ELSEWHERE; mov.u32 %0, 1;"),
    guarded("selp.u32 %0, 1, 0, p;"),
    'asm("{ .reg .pred p; setp.ne.u64 p, %2, 0; selp.u32 %1, 1, 0, p; @p ld.u32 %0, [%2]; }"'
    ' : "=r"(y), "=r"(ok) : "l"(p));',
    'asm volatile("" : "=r"(anything));',
    'asm("frobnicate %0;" : "=r"(y));',
    'asm("mov.u32 %0, 1" : "=r"(y));',
]


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize("code", QUIET)
def test_quiet(code):
    assert findings(code, RULE) == []
