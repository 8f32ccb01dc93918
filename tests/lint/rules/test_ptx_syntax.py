import pytest

from tests.lint.cases import findings

RULE = "ptx-syntax"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ('asm("membar.gl");', "semicolon"),
        ('asm("membar.gl"); asm("fence.sc.gpu;");', "semicolon"),
        ('asm("mov.u32 %0, 1\\n" "add.u32 %0, %0, 1;" : "=r"(x));', "semicolon"),
        ('asm("membar.gl;;");', "empty statement"),
        ('asm("{ membar.gl; };");', "empty statement"),
        ('asm("add.u32 %0 %1, 1;" : "=r"(x) : "r"(y));', "comma"),
        ('void f() { asm("{ .reg .pred p; membar.gl;"); }', "never closed"),
        ('void f() { asm("membar.gl; }"); }', "closes nothing"),
        ('asm("ld.v2.u32 {%0, %1, [%2];" : "=r"(x), "=r"(y) : "l"(p));', ""),
    ],
)
def test_fires(code, message):
    (found,) = findings(code, RULE)
    assert message in found.message


@pytest.mark.parametrize(
    "code",
    [
        'asm("xor .b32 %0, %1, 1;" : "=r"(x) : "r"(y));',
        'asm volatile("{ .reg.b32 t; ld.b32 t,[%0]; st.b32[%0], t; }" :: "l"(p) : "memory");',
        'asm volatile("{ L%=: bra L%=; }" :: "n"(0));',
        'asm volatile("mov.u32 %0, %%tid.x; // {" : "=r"(x));',
        'void f() { asm("{ .reg .b32 t;"); asm("mov.b32 t, 1;"); asm("}"); }',
        'void open() { asm("{ .reg .b32 t;"); } void close() { asm("}"); }',
        '__device__ void f() { asm volatile("mov.u32 %0, " : "=r"(x)); asm volatile("1;"); }',
        '__device__ void f() { asm volatile("{ .reg .b32 t; mov.u32 t, 1"); asm volatile("; }"); }',
        'asm("tcgen05.dealloc.cta_group::%0.sync.aligned.b32 0, 32;" :: "n"(1));',
    ],
)
def test_is_quiet(code):
    assert findings(code, RULE) == []


def test_a_ptx_file():
    (found,) = findings(".version 8.0\n.target sm_80\n.entry k() {\n  ret\n}\n", RULE, path="k.ptx")
    assert found.span.line == 4
