import pytest

from tests.lint.cases import findings

RULE = "unknown-instruction"
FIRES = {
    'asm("cp.async.commit;");': "did you mean `cp.async.commit_group`",
    'asm("mbarrier.wait.b64 [%0];" :: "l"(p));': "`mbarrier.test_wait` or `mbarrier.try_wait`",
    'asm("membra.gl;");': "did you mean `membar`",
    '__device__ void f() { asm("LD.u32 %0, [%1];" : "=r"(v) : "l"(p)); }': "did you mean `ld`",
    'asm("mbarrier.arive.b64 _, [%0];" :: "l"(p));': "did you mean `mbarrier.arrive`",
    'asm("cp.async.comit_group;");': "did you mean `cp.async.commit_group`",
    'asm("cp.aysnc.wait_all;");': "did you mean `cp.async`",
    'asm("cp_async.wait_all;");': "did you mean `cp.async.wait_all`",
    'asm("mbarrier.shared.init.b64 [%0], 1;" :: "r"(p));': "in one piece: `mbarrier.init`",
}
QUIET = [
    'asm("membar.gl;");',
    'asm("bar.cta.arrive 1, 64;");',
    'asm("tcgen05.wait::ld.sync.aligned;");',
    'asm("fabric.submit;");',
    'asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c));',
    'asm("mbarrier.%1.b64 [%0];" :: "l"(p), "C"(operation));',
    'asm volatile("mfence" ::: "memory");',
    'asm("// only a comment");',
]


@pytest.mark.parametrize(("code", "text"), FIRES.items())
def test_fires(code, text):
    (found,) = findings(code, RULE)
    assert text in f"{found.message} {found.help}"
    assert (found.category, found.severity) == ("build", "error")


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []


@pytest.mark.parametrize(("ptx_isa", "severity"), [(None, "warning"), ("9.4", "warning"), ("9.0", "error")])
def test_a_name_that_may_be_newer_is_an_error_only_where_the_table_covers_the_isa(ptx_isa, severity):
    (found,) = findings('asm("teleport.global.b32 [%0];" :: "l"(p));', RULE, ptx_isa=ptx_isa)
    assert found.severity == severity
