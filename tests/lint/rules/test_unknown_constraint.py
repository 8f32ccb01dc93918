import pytest

from tests.lint.cases import findings

RULE = "unknown-constraint"


@pytest.mark.parametrize(
    "lists",
    [
        '"=r"(x) : "i"(1)',
        '"=r"(x) : "m"(y)',
        '"=r"(x) : "rn"(y)',
        '"=r"(x) : "0"(x)',
        '"=r"(x) : "+r"(y)',
        '"r"(x) : "r"(y)',
        '"=n"(x) : "r"(y)',
        '"=p"(x) : "r"(y)',
    ],
)
def test_fires(lists):
    assert len(findings(f'asm("mov.u32 %0, %1;" : {lists});', RULE)) == 1


@pytest.mark.parametrize("lists", ['"=&r"(x) : "n"(1)', '"+r"(x) : "r"(y)', '"=" "r"(x) : "r"(y)'])
def test_is_quiet(lists):
    assert findings(f'asm("mov.u32 %0, %1;" : {lists});', RULE) == []
