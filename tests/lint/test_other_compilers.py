"""What only nvcc on Linux refuses is no fault in a branch that it never compiles."""

import pytest

from tests.lint.cases import rules_fired

FOR_CLANG = {
    'asm("add.u32 %[d], %1, 1;" : [d] "=r"(y) : "r"(x));': "malformed-asm",
    'asm("add.u32 %0, %1, %2;" : "=r"(y) : "r"(x), "i"(4));': "unknown-constraint",
    'asm("add.u32 %0, %1, 1;" : "=r"(y) : "r"(x) : "cc");': "bad-clobber",
    'asm("add.u32 %0, %1, 1;" : "=r"(y) : "r"(flag));': "constraint-type-mismatch",
}


def guarded(directive, statement):
    return f"__device__ void f(int x, int y, bool flag, long n) {{\n{directive}\n{statement}\n#endif\n}}"


@pytest.mark.parametrize(("statement", "rule"), FOR_CLANG.items())
def test_a_branch_for_clang_may_use_its_dialect(statement, rule):
    assert rules_fired(guarded("#ifdef __clang__", statement)) == []
    assert rules_fired(guarded("#ifndef __clang__", statement)) == [rule]


def test_a_branch_for_clang_must_still_be_ptx():
    assert rules_fired(guarded("#ifdef __clang__", 'asm volatile("bar.sync 16;" ::: "memory");')) == [
        "invalid-immediate"
    ]


def test_long_is_narrow_on_windows():
    statement = 'asm("add.u32 %0, %1, 1;" : "=r"(y) : "r"(n));'
    assert rules_fired(guarded("#if defined(_WIN32)", statement)) == []
    assert rules_fired(guarded("#if !defined(_WIN32)", statement)) == ["constraint-type-mismatch"]
