import pytest

from tests.lint.cases import findings

RULE = "undeclared-name"
FIRES = {
    'asm("{ setp.ne.u32 p, %0, 0; }" :: "r"(v));': "`p` is not declared",
    'asm("{ .reg .b32 temp; add.u32 %0, tmep, 1; }" : "=r"(v));': "did you mean `temp`",
    'asm("{ .reg .b32 t<2>; mov.b32 t2, 0; }");': "`t2` is not declared",
    'asm("{ Again: bra Agian; }");': "there is no label `Agian`",
    'asm("mov.u32 %0, %%lane_id;" : "=r"(v));': "did you mean `%laneid`",
    'asm("{ .reg .pred p; }");\nasm("@p trap;");': "`p` is not declared",
}
QUIET = [
    'asm("{ .reg .pred p, q<2>; setp.ne.u32 p|q1, %0, WARP_SZ; }" :: "r"(v));',
    'asm("{ bra Done; Done: }");',
    'asm("L%=: bra L%=;" :: "r"(v));',
    'asm("mov.u64 %0, device_variable;" : "=l"(v));',
    'asm("ld.shared.u32 %0, [tile+4];" : "=r"(v));',
    'asm("call helper;");',
    'asm("mov.u32 %0, %%ctaid.y;" : "=r"(v));',
    'asm("{ .reg .v2 .u32 t; mov.u32 t.x, 0; }");',
    'void use() { asm("@p trap;"); }\nvoid declare() { asm(".reg .pred p;"); }',
    'void f() { asm("{ .reg .pred p;"); asm("@p trap; }"); }',
    '__device__ void f() { asm("bra Later;"); asm("Later:"); }',
]


@pytest.mark.parametrize(("code", "text"), FIRES.items())
def test_fires(code, text):
    (found,) = findings(code, RULE)
    assert text in f"{found.message} {found.help}"
    assert (found.category, found.severity) == ("build", "error")


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []


def test_an_unknown_special_register_may_be_newer():
    (found,) = findings('asm("mov.u32 %0, %%perctamemorysize;" : "=r"(v));', RULE)
    assert found.severity == "warning"
