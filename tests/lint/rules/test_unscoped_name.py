import pytest

from tests.lint.cases import findings

RULE = "unscoped-name"
FIRES = [
    'asm volatile(".reg .pred p; setp.ne.u32 p, %0, 0; @p trap;" :: "r"(c));',
    'asm volatile("AGAIN: bar.sync 0; bra AGAIN;");',
    'asm volatile(".reg .u32 %%t; mov.u32 %%t, %0;" :: "r"(c));',
    'asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p bra DONE; } DONE:" :: "r"(c));',
    'asm volatile(".reg .u32 t;");',
]
QUIET = [
    'asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p trap; }" :: "r"(c));',
    'asm volatile("{ AGAIN: bar.sync 0; bra AGAIN; }");',
    'asm volatile("L%=: nanosleep.u32 %0; bra L%=;" :: "r"(c));',
    'asm volatile(".reg .u32 t%=; mov.u32 t%=, %0;" :: "r"(c));',
    'asm volatile("L_%0: bra L_%0;" :: "n"(Id));',
    'asm volatile("{"); asm volatile(".reg .u32 t;"); asm volatile("}");',
    'asm volatile("{ .reg .u32 t;"); asm volatile("L: mov.u32 t, 1; }");',
    'asm(".global .u32 counter;");',
    'asm volatile("fence.proxy.async.shared::cta;");',
    'asm volatile("1: pause; jmp 1b");',
]


@pytest.mark.parametrize(
    "code",
    [
        'asm volatile(".reg .u32 t; mov.u32 t, 1;"); asm volatile("mov.u32 %0, t;" : "=r"(y));',
        'asm volatile(".reg .pred p<2>; mov.pred p1, 1;"); asm volatile("@p1 trap;");',
        'asm volatile("bra DONE;"); asm volatile("DONE: trap;");',
        'asm volatile(".reg .u32 t;");',
    ],
)
def test_a_name_that_others_may_need_gets_no_braces(code):
    assert [found.fix for found in findings(f"__device__ void f() {{ {code} }}", RULE)] == [()]


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize("code", QUIET)
def test_quiet(code):
    assert findings(code, RULE) == []
