import pytest

from tests.lint.cases import findings

RULE = "unused-operand"
FIRES = [
    'asm("add.u32 %0, %1, %1;" : "=r"(y) : "r"(a), "r"(b));',
    'asm volatile("st.global.v2.u32 [%0], {%1, %1};" :: "l"(p), "r"(a), "r"(b));',
    'asm volatile("st.global.u32 [%0], 1;" :: "l"(p), "r"(a));',
    'asm volatile("bar.sync %0, %0;" :: "r"(id), "r"(count));',
    'asm volatile("bar.sync %0;" :: "r"(id), "r"(count));',
    'asm volatile("cp.async.wait_group 0;" :: "n"(Pending));',
    'asm("add.u32 %0, %1, 1;" : "=r"(y) : "r"(a), "r"(b), "r"(c));',
]
QUIET = [
    'asm("add.u32 %0, %1, %3;" : "=r"(y) : "r"(a), "r"(a), "r"(b));',
    'asm("add.u32 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));',
    'asm("add.u32 %0,%1,%2;" : "=r"(y) : "r"(a), "n"(4));',
    'asm volatile("ld.global.u32 %0, [%1+%2];" : "=r"(y) : "l"(p), "n"(4));',
    'asm volatile("ld.global.L2::%2B.u32 %0, [%1];" : "=r"(y) : "l"(p), "n"(128));',
    'asm volatile("" :: "r"(keep));',
    'asm volatile("// marker" :: "r"(keep));',
    'asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d) :: "memory");',
    'asm volatile("wgmma.fence.sync.aligned;" :: "f"(d) : "memory");',
    'asm volatile("mov.u32 %0, %%clock;" : "=r"(t), "+r"(after));',
    'asm volatile("mov.u32 %0, %%clock;" : "=r"(t) : "r"(after));',
    'asm("mov.u32 %0, %1; // not %2" : "=r"(y) : "r"(a), "r"(b));',
    'asm(\n#if FAST\n"mov.u32 %0, %1;"\n#else\n"add.u32 %0, %1, %2;"\n#endif\n : "=r"(y) : "r"(a), "r"(b));',
    'asm("add.u32 %0, %1" : "=r"(y) : "r"(a), "r"(b));',
]


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize("code", QUIET)
def test_quiet(code):
    assert findings(code, RULE) == []
