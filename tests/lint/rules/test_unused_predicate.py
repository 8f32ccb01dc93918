import pytest

from tests.lint.cases import findings

RULE = "unused-predicate"


def statement(text):
    return f'asm volatile("{{ .reg .pred p; {text} }}" :: "r"(x) : "memory");'


@pytest.mark.parametrize(
    "text", ["setp.ne.u32 p, %0, 0; trap;", "mbarrier.try_wait.parity.shared.b64 p, [%0], 0;"]
)
def test_fires(text):
    assert len(findings(statement(text), RULE)) == 1


@pytest.mark.parametrize("text", ["setp.ne.u32 p, %0, 0; @p trap;", "setp.ne.u32 p, 1, 0; bar.sync %0;"])
def test_stays_quiet(text):
    assert findings(statement(text), RULE) == []
