import pytest

from tests.lint.cases import findings

RULE = "swallowed-instruction"
FIRES = [
    'asm("membar.cta; // first"\n    "membar.gl;");',
    'asm("// first"\n    "\\tmembar.gl;\\n"\n    "membar.sys;");',
    'asm("//membar.cta;"\n    "membar.gl;" "membar.sys;");',
    'asm("membar.cta; // first \\\n    membar.gl;");',
    'asm("{ .reg .pred p; // again"\n    "@p bra AGAIN;\\n }");',
]
QUIET = [
    'asm("membar.cta; // first\\n"\n    "membar.gl;");',
    'asm("membar.cta;" // first\n    "membar.gl;");',
    'asm("membar.cta; /* a // b */"\n    "membar.gl;");',
    'asm("membar.cta; // not membar.gl;");',
    'asm("membar.cta; // "\n    "membar.gl;");',
    'asm("membar.cta; // a comment that "\n    "goes on, e.g. here;\\n");',
    'asm("membar.cta; // mov.b32 r, "\n    "t.x;\\n");',
    '#define OP "membar.gl;"\nasm("// runs " OP "\\n" OP);',
    'asm(R"(membar.cta; // first\n    membar.gl;)");',
]


@pytest.mark.parametrize("code", FIRES)
def test_fires(code):
    (found,) = findings(code, RULE)
    assert (found.span.line, [note.span.line for note in found.notes]) == (2, [1])


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []
