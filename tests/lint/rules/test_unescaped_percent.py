import pytest

from tests.lint.cases import findings

RULE = "unescaped-percent"
FIRES = [
    'asm("mov.u32 %0, %laneid;" : "=r"(v));',
    'asm("mov.u32 %0, %tid.x;" : "=r"(v));',
    'asm volatile("st.global.u32 [%0], %smid;" :: "l"(p));',
    'asm(R"(mov.u32 %0, %nsmid;)" : "=r"(v));',
]
QUIET = [
    'asm("mov.u32 %0, %%laneid;" : "=r"(v));',
    'asm("{ .reg .u32 %%r1; mov.u32 %%r1, 1; mov.u32 %0, %%r1; }" : "=r"(v));',
    'asm volatile("{ .reg .u32 t; mov.u32 t, %laneid; }");',
    'asm volatile("{ .reg .u32 t; mov.u32 t, %laneid; }" ::: "memory");',
    'asm volatile("L%=: nanosleep.u32 %0; bra L%=;" :: "r"(c));',
    'asm volatile("ld.global.L2::%2B.u32 %0, [%1];" : "=r"(y) : "l"(p), "n"(128));',
    'asm("mov.u32 %0, %n1;" : "=r"(v) : "n"(1));',
    'asm("movl %eax, %0" : "=r"(v));',
]


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize("code", QUIET)
def test_quiet(code):
    assert findings(code, RULE) == []
