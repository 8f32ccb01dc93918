import pytest

from tests.lint.cases import findings

RULE = "narrow-address"
FIRES = {
    'asm("cp.async.ca.shared.global [%0], [%0], 4;" :: "r"(a));': "64-bit global address",
    'asm("ld.shared.u32 %0, [%1];" : "=r"(v) : "h"(a));': "32-bit shared address",
}
QUIET = [
    'asm("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(a), "l"(b));',
    'asm("cp.async.mbarrier.arrive.shared.b64 [%0];" :: "r"(a));',
    'asm("ld.shared.u32 %0, [%1];" : "=r"(v) : "l"(a));',
    'asm("ld.global.u32 %0, [%1];" : "=r"(v) : "r"(refused_by_ptxas));',
    'asm("cp.async.mbarrier.arrive.%1.b64 [%0];" :: "r"(a), "C"(space));',
    'asm("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=r"(v) : "r"(a));',
]


@pytest.mark.parametrize(("code", "text"), FIRES.items())
def test_fires(code, text):
    (found,) = findings(code, RULE)
    assert text in f"{found.message} {found.help}"
    assert (found.category, found.severity) == ("correctness", "error")


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []


def test_a_generic_address_is_a_warning():
    (found,) = findings('asm("cp.async.mbarrier.arrive.b64 [%0];" :: "r"(a));', RULE)
    assert found.severity == "warning"
    assert "name the state space" in found.help
