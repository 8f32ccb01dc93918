"""Which declarations lose their value in each round."""

import re

import pytest

from ptxgen.verify.inputs.loop_variables import with_loop_variables_unset


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("int a; for (int i = 0; i < n; i++) { unsigned int b, c[N]; if (n) { float d; } } int e;", "b c d"),
        ("do { bool a; } while (n); if (n) { int b; }", "a"),
        ("while (n) { float a, b; a = 1; if (n) b = a; }", "b"),
        ("while (n) n--; { int a; }", ""),
        ("while (n) { static int a; __shared__ float b[4]; struct S { int c; }; int d = 0; }", ""),
        ("while (n) { for (int i; n;) {} f(\"} int a;\", '}'); /* int b; */ // }\n int c; }", "c"),
        ("while (n) {\n#define X \\\n int a;\n int b; }", "b"),
    ],
)
def test_only_plain_variables_of_a_loop_are_unset(body, names):
    text = with_loop_variables_unset(f"void f() {{ {body} if (n); }}")
    assert re.findall(r"(\w+)(?:\) ptxgen_element)? = \[\]", text) == names.split()
    assert text.count("\n") == body.count("\n")
