import pytest

from tests.lint.cases import findings

RULE = "value-out-of-range"
FIRES = {
    'asm("bar.sync %0;" :: "r"(16));': "from 0 to 15, not 16",
    'asm("bar.sync 1, 2048;");': "from 32 to 1024",
    'asm("bar.sync 1, %0;" :: "r"(100));': "multiple of 32",
    'asm("mbarrier.init.b64 [%0], 0;" :: "l"(p));': "from 1 to 1048575",
    'asm("mbarrier.expect_tx.b64 [%0], %1;" :: "l"(p), "r"(1 << 20));': "not 1048576",
    'asm("cp.async.wait_group -1;");': "at least 0",
    'asm("cp.async.bulk.global.shared::cta.bulk_group [%0], [%0], %1;" :: "l"(p), "r"(24));': "not 24",
}
QUIET = [
    'asm("bar.sync %0, %1;" :: "r"(15), "r"(128));',
    'asm("bar.sync %0;" :: "r"(id));',
    'asm("bar.sync 16;");',
    'asm("mbarrier.init.b64 [%0], %1;" :: "l"(p), "r"(1));',
    'asm("mbarrier.arrive.expect_tx.b64 _, [%0], 0;" :: "l"(p));',
    'asm("cp.async.wait_group 0;");',
    'asm("cp.async.bulk.global.shared::cta.bulk_group [%0], [%0], %1;" :: "l"(p), "r"(4096));',
    '__device__ void f() { int id = 99; id = 1; asm("bar.sync %0;" :: "r"(id)); }',
]


@pytest.mark.parametrize(("code", "text"), FIRES.items())
def test_fires(code, text):
    (found,) = findings(code, RULE)
    assert text in f"{found.message} {found.help}"
    assert (found.category, found.severity) == ("correctness", "error")


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []


def test_a_value_is_followed_through_a_wrapper():
    code = (
        '__device__ void wait(int id) { asm("bar.sync %0;" :: "r"(id)); }\n__global__ void k() { wait(18); }'
    )
    (found,) = findings(code, RULE)
    assert (found.span.line, [note.span.line for note in found.notes]) == (1, [2])
