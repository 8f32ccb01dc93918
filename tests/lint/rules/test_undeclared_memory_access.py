import pytest

from tests.lint.cases import findings

RULE = "undeclared-memory-access"
FIRES = [
    'asm volatile("st.global.u32 [%0], 1;" :: "l"(p));',
    'asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm volatile("red.global.add.u32 [%0], 1;" :: "l"(p));',
    'asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(at), "l"(p));',
]
QUIET = [
    'asm volatile("st.global.u32 [%0], 1;" :: "l"(p) : "memory");',
    'asm volatile("st.release.gpu.u32 [%0], 1;" :: "l"(p));',
    'asm("ld.global.nc.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm volatile("prefetch.global.L2 [%0];" :: "l"(p));',
    'asm("add.u32 %0, %1, 1;" : "=r"(v) : "r"(x));',
]


def test_it_is_off_by_default():
    assert findings(FIRES[0]) == []


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize("code", QUIET)
def test_quiet(code):
    assert findings(code, RULE) == []
