import pytest

from tests.lint.cases import findings

RULE = "invalid-immediate"
FIRES = {
    'asm("cp.async.cg.shared.global [%0], [%0], 8;" :: "l"(p));': "must be 16, not 8",
    'asm("cp.async.ca.shared.global [%0], [%0], %1;" :: "l"(p), "n"(sizeof(short)));': "4, 8 or 16, not 2",
    'asm("cp.async.ca.shared.global [%0], [%0], %1, 8;" :: "l"(p), "n"(4));': "from 0 to 4, not 8",
    'asm("bar.sync 16;");': "from 0 to 15",
    'asm("bar.sync 1, 3 * 16;");': "not 48",
    'constexpr int N = 100;\nasm("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(N));': "multiple of 8",
    'template <int Id> __device__ void wait() { asm("bar.sync %0;" :: "n"(Id)); }\n'
    "__global__ void k() { wait<1>(); wait<17>(); }": "not 17",
}
QUIET = [
    'asm("cp.async.cg.shared.global [%0], [%0], 16, 0;" :: "l"(p));',
    'asm("cp.async.ca.shared.global [%0], [%0], %1;" :: "l"(p), "n"(Unknown));',
    'asm("bar.sync 15, 1024;");',
    'asm("bar.sync %0;" :: "r"(16));',
    'asm("bar.sync 1, 2048;");',
    'asm("mbarrier.init.b64 [%0], 0;" :: "l"(p));',
    'asm("setmaxnreg.dec.sync.aligned.u32 24;");',
    'asm("bar.warp.sync 0xffffffff;");',
]


@pytest.mark.parametrize(("code", "text"), FIRES.items())
def test_fires(code, text):
    (found,) = findings(code, RULE)
    assert text in f"{found.message} {found.help}"
    assert (found.category, found.severity) == ("build", "error")


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []
