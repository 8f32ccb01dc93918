import pytest

from tests.lint.cases import findings

RULE = "malformed-asm"


@pytest.mark.parametrize(
    "code",
    [
        'asm("mov.u32 %[to], 1;" : [to] "=r"(x));',
        'asm("mov.u32 %0, %n1;" : "=r"(x) : "n"(1));',
        'asm("{ .reg .pred %p1; setp.eq.u32 %p1, %0, 1; }" :: "r"(x));',
        'asm("mov.u32 %0, 1;" "=r"(x));',
        'asm("mov.u32 %0, 1;", "=r"(x));',
        'asm("mov.u32 %0, %1;" : "=r"(x), : "r"(y));',
        'asm("mov.u32 %0, %1;" : "=r"(x) :: "r"(y));',
        'asm("membar.gl;" ::: "memory",);',
        'asm("membar.gl;" ::::);',
        'asm("{ .reg .b32 t; mov.u32 t, %%laneid; }" ::: "memory");',
    ],
)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize(
    "code",
    [
        'asm("add.u32 %0, %1, %2;" : "=r"(x) : "r"(y) "r"(z));',
        'asm("mov.u32 %0, %%r1;" : "=r"(x) : :);',
        'asm("mov.u32 %0, %clock;" : "=r"(x));',
        'asm("mov.u32 %0, %1;" : "=r"(a[f(1, 2)]) : "r"(c ? a::b : sizeof(")")));',
        'asm("{ .reg .b32 %r1; mov.u32 %r1, %laneid; } // 100%%");',
    ],
)
def test_is_quiet(code):
    assert findings(code, RULE) == []
