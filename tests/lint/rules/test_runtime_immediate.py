import pytest

from tests.lint.cases import findings

RULE = "runtime-immediate"
USE = '#define USE(e) asm volatile("cp.async.wait_group %0;" :: "n"(e) : "memory");\n'


@pytest.mark.parametrize(
    "code",
    [
        "void f(int n) { USE(n) }",
        "void f(const unsigned n = 1) { USE(n - 1) }",
        "void f() { int n = 1; USE(n) }",
        "void f(int m) { const int n = m / 2; USE(n) }",
        "void f() { for (int i = 0; i < 2; ++i) USE(i) }",
        "void f() { USE(threadIdx.x / 32) }",
        "struct S { int n; void f() { USE(n) } };",
    ],
)
def test_fires(code):
    assert len(findings(USE + code, RULE)) == 1


@pytest.mark.parametrize(
    "code",
    [
        "template <int N> void f() { USE(N - 1) }",
        "template <int N> void f() { const int n = N; USE(n) }",
        "int N; template <int N> struct S { void f() { USE(N) } };",
        "void f() { constexpr int n = g(); USE(n) }",
        "void f() { const int n = g(); USE(n) }",
        "void f(int n) { USE(sizeof(n)) }",
        "void f(Int<2> n) { USE(n) USE(n.value) }",
        "void f(int n) { USE(true ? 1 : n) }",
        "void f() { CONSTEXPR int n = 1; USE(n) }",
        "template <int A, int B> void f() { const int n = g<A, B, A>(); USE(B) }",
        "void f() { each([](auto n) { USE(n) }); }",
        "void f() { for (int i = 0; i < 2; ++i) g(); USE(i) }",
    ],
)
def test_is_quiet(code):
    assert findings(USE + code, RULE) == []
