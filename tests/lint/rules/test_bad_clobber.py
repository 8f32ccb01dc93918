import pytest

from tests.lint.cases import findings

RULE = "bad-clobber"


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (': "memory"', "among the outputs"),
        (':: "r"(x), "memory"', "among the inputs"),
        (':::: "memory"', "fourth colon"),
        ('::: "cc"', "no clobber"),
        ('::: "memory", "r0"', "no clobber"),
        ('::: "memroy"', "no clobber"),
        (':: "r"', "has no value"),
    ],
)
def test_fires(lists, message):
    (found,) = findings(f'asm volatile("membar.gl;" {lists});', RULE)
    assert message in found.message


@pytest.mark.parametrize("lists", ["", ":::", ': : : "memory"', '::: "mem" "ory"', "::: CLOBBER"])
def test_is_quiet(lists):
    assert findings(f'#define CLOBBER "memory"\nasm volatile("membar.gl;" {lists});', RULE) == []
