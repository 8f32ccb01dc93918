import pytest

from tests.lint.cases import findings

RULE = "missing-volatile"
FIRES = [
    'asm("ld.volatile.global.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("ld.u32.global.sys.acquire %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("ld.mmio.relaxed.sys.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("atom.global.add.u32 %0, [%1], 1;" : "=r"(v) : "l"(p));',
    'asm("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(state) : "r"(bar));',
    'asm("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"'
    ' : "=r"(v) : "r"(b));',
    'asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.popc.u32 %0, 0, p; }" : "=r"(n) : "r"(c));',
    'asm("ld.global.u32 %0, [%1]; membar.gl;" : "=r"(v) : "l"(p));',
    'asm("st.global.u32 [%0], 1; add.u64 %0, %0, 4;" : "+l"(p));',
    'asm("mov.u32 %0, %%clock;" : "=r"(t));',
    'asm("mov.u64 %0, %%clock64;" : "=l"(t));',
    'asm("mov.u64 %0, %globaltimer;" : "=l"(t));',
]
QUIET = [
    'asm("call (%0), _optix_get_launch_index_x, ();" : "=r"(x));',
    'asm volatile("ld.volatile.global.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    '__asm__ __volatile__("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("ld.acquire.gpu.u32 %0, [%1];" : "=r"(v) : "l"(p) : "memory");',
    'asm volatile("atom.global.add.u32 %0, [%1], 1;" : "=r"(v) : "l"(p));',
    'asm volatile("mov.u64 %0, %%clock64;" : "=l"(t));',
    'asm("st.release.gpu.u32 [%0], 1;" :: "l"(p));',
    'asm("red.global.add.u32 [%0], 1;" :: "l"(p));',
    'asm("membar.gl;");',
    'asm("ld.global.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("ld.global.nc.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("mov.u32 %0, %%laneid;" : "=r"(v));',
    'asm("mov.u32 %0, %%smid;" : "=r"(v));',
    'asm("add.u32 %0, %1, 1;" : "=r"(v) : "r"(x));',
    'asm("cvta.to.shared.u64 %0, %1;" : "=l"(v) : "l"(p));',
    'asm("mbarrier.pending_count.b64 %0, %1;" : "=r"(v) : "l"(state));',
    'asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));',
    'asm("{ .local .u32 cell; st.local.u32 [cell], %1; ld.local.u32 %0, [cell]; }" : "=r"(v) : "r"(x));',
    '#define V volatile\nasm V("ld.volatile.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm SOME_MACRO("ld.volatile.u32 %0, [%1];" : "=r"(v) : "l"(p));',
    'asm("ld.volatile.u32 %0, [%1];" : "=r"(v) : "l"(p) : SOME_CLOBBERS);',
]


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize("code", QUIET)
def test_quiet(code):
    assert findings(code, RULE) == []
