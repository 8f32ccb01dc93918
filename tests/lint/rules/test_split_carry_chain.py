import pytest

from tests.lint.cases import findings

RULE = "split-carry-chain"
FIRES = [
    'asm("add.cc.u32 %0, %0, 1;" : "+r"(lo)); asm("addc.u32 %0, %0, 0;" : "+r"(hi));',
    'asm volatile("subc.cc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));',
    'asm volatile("madc.hi.u32 %0, %1, %1, %0;" : "+r"(a) : "r"(b));',
    'asm("add.u32 %0, %0, 1; addc.u32 %1, %1, 0;" : "+r"(lo), "+r"(hi));',
    'asm("addc.cc.u32 %0, %0, 1; addc.u32 %1, %1, 0;" : "+r"(lo), "+r"(hi));',
]
QUIET = [
    'asm("add.u32 %0, %0, 1;" : "+r"(a));',
    'asm("add.cc.u32 %0, %0, 1;" : "+r"(a));',
    'asm("add.cc.u32 %0, %0, 1; addc.u32 %1, %1, 0;" : "+r"(lo), "+r"(hi));',
    'asm("sub.cc.u64 %0, %0, 1; subc.u64 %1, %1, 0;" : "+l"(lo), "+l"(hi));',
    'asm("add.cc.u32 %0, %0, 1; addc.cc.u32 %1, %1, 0; addc.u32 %2, 0, 0;" : "+r"(a), "+r"(b), "=r"(c));',
    'asm("mad.lo.cc.u32 %0, %2, %2, %0; madc.hi.u32 %1, %2, %2, %1;" : "+r"(a), "+r"(b) : "r"(c));',
    'asm("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p add.cc.u32 %0, %0, 1; @p addc.u32 %1, %1, 0; }"'
    ' : "+r"(a), "+r"(b));',
]


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize("code", QUIET)
def test_quiet(code):
    assert findings(code, RULE) == []
