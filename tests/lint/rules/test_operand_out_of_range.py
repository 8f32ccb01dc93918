import pytest

from tests.lint.cases import findings

RULE = "operand-out-of-range"


@pytest.mark.parametrize(
    "code",
    [
        'asm("mov.u32 %0, %1;" : "=r"(x));',
        'asm("mov.u32 %0, 1; // was %3" : "=r"(x));',
        'asm volatile("bar.sync %0;");',
        'asm("mov.u32 %0, %2;" : "=r"(x) : "r"(y)\n#if A\n, "r"(z)\n#endif\n);',
    ],
)
def test_fires(code):
    assert len(findings(code, RULE)) == 1


@pytest.mark.parametrize(
    "code",
    [
        'asm("mov.u32 %0, %1;" : "=r"(x) : "r"(y));',
        'asm("mov.u32 %0, %%envreg3;" : "=r"(x));',
        'asm("membar.gl; // %5");',
        '#define IN "r"(y), "r"(z)\nasm("add.u32 %0, %1, %2;" : "=r"(x) : IN);',
    ],
)
def test_is_quiet(code):
    assert findings(code, RULE) == []
