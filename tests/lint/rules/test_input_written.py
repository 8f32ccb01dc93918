import pytest

from tests.lint.cases import findings

RULE = "input-written"
FIRES = [
    'asm("add.u32 %1, %1, 1; mov.u32 %0, %1;" : "=r"(y) : "r"(x));',
    'asm("mov.u32 %1, %0;" : "+r"(y) : "r"(x));',
    'asm volatile("ld.global.u32 %0, [%1];" :: "r"(x), "l"(p));',
    'asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(y) : "r"(x), "l"(p));',
    'asm("mov.b64 {%0, %1}, %2;" :: "r"(a), "r"(b), "l"(wide));',
    'asm volatile("atom.global.add.u32 %1, [%0], %1;" :: "l"(p), "r"(x));',
    'asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p mov.u32 %0, 1; }" :: "r"(x));',
    'asm volatile("cvta.to.global.u64 %0, %0; st.global.u32 [%0], 1;" :: "l"(p));',
    'asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" :: "l"(state), "r"(bar));',
    'asm volatile("shfl.sync.down.b32 %0, %0, 1, 31, -1;" :: "r"(x));',
]
QUIET = [
    'asm("add.u32 %0, %1, 1;" : "=r"(y) : "r"(x));',
    'asm("add.u32 %0, %0, 1;" : "+r"(x));',
    'asm volatile("st.global.u32 [%0], %1;" :: "l"(p), "r"(x));',
    'asm volatile("red.global.add.u32 [%0], %1;" :: "l"(p), "r"(x));',
    'asm volatile("bar.sync %0, %1;" :: "r"(id), "r"(count));',
    'asm volatile("bar.arrive %0, %1;" :: "r"(id), "r"(count));',
    'asm volatile("bar.warp.sync %0;" :: "r"(mask));',
    'asm volatile("nanosleep.u32 %0;" :: "r"(time));',
    'asm volatile("cp.async.wait_group %0;" :: "n"(N));',
    'asm volatile("prefetch.global.L2 [%0];" :: "l"(p));',
    'asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(bar));',
    'asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" :: "r"(at), "r"(n));',
    'asm volatile("{ .reg .u32 t; add.u32 t, %0, 1; }" :: "r"(x));',
    'asm volatile("frobnicate.u32 %0, 1;" :: "r"(x));',
    'asm volatile("mov.u32 %0, 1;" :: "n"(3));',
]


def test_swapped_operands_make_one_finding_at_the_first():
    (found,) = findings('asm("mov.b64 {%1, %2}, %0;" : "+l"(wide) : "r"(a), "r"(b));', RULE)
    assert "the inputs `%1` and `%2`" in found.message
    assert (found.severity, found.span.column, found.span.length) == ("error", 15, 2)


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize("code", QUIET)
def test_quiet(code):
    assert findings(code, RULE) == []
