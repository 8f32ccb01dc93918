import re

import pytest

from ptxgen.cuda.compiler import Source, compile_source
from ptxgen.ptx.targets import Target
from tests.lint.cases import findings

RULE = "early-output-write"
FIRES = [
    'asm("mov.u32 %0, 1; add.u32 %0, %0, %1;" : "=r"(x) : "r"(x));',
    'asm("add.u32 %0, %0, 1; add.u32 %0, %0, %1;" : "+r"(x) : "r"(x));',
    'asm("mov.u32 %0, %3; mov.u32 %1, %2;" : "=r"(v[0]), "=r"(y) : "r"(v[ 0 ]), "r"(z));',
    'asm("{ .reg .pred p; L: add.u32 %0, %0, %1; setp.lt.u32 p, %0, 99; @p bra L; }" : "+r"(x) : "r"(x));',
]
QUIET = [
    'asm("add.u32 %0, %1, %1;" : "=r"(x) : "r"(x));',
    'asm("mov.u32 %0, 1; add.u32 %0, %0, %1;" : "=&r"(x) : "r"(x));',
    'asm("add.u32 %0, %0, 1; add.u32 %0, %0, %1;" : "+&r"(x) : "r"(x));',
    'asm("mov.u32 %0, 1; add.u32 %0, %0, %1;" : "=r"(y) : "r"(x));',
    'asm("add.u32 %0, %1, 1; add.u32 %0, %0, %0;" : "=r"(x) : "r"(x));',
    'asm("{ .reg .u32 t; shl.b32 t, %1, 4; add.u32 %0, t, %1; }" : "=r"(x) : "r"(x));',
    'asm("{ .reg .pred p; setp.eq.u32 p, %2, 0; @p mov.u32 %0, 1; @!p mov.u32 %0, %1; }"'
    ' : "=r"(x) : "r"(x), "r"(c));',
    'asm("add.cc.u32 %0, %2, 1; addc.u32 %1, %3, 0;" : "=r"(lo), "=r"(hi) : "r"(lo), "r"(hi));',
]


@pytest.mark.parametrize(("constraint", "shared"), [("+r", True), ("+&r", False)])
def test_the_compiler_does_share_the_register(constraint, shared):
    statement = f'asm("add.u32 %0, %0, 1; sub.u32 %0, %0, %1;" : "{constraint}"(x) : "r"(x));'
    code = f"__global__ void k(unsigned* p) {{ unsigned x = *p; {statement} *p = x; }}"
    ptx = compile_source(Source("k.cu", code, Target(90))).ptx
    assert bool(re.search(r"sub\.u32 (%r\d+), \1, \1;", ptx)) == shared
    assert bool(findings(code, RULE)) == shared


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize("code", QUIET)
def test_quiet(code):
    assert findings(code, RULE) == []
