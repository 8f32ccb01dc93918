import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptxgen.ptx.parser import parse_module
from ptxgen.ptx.plain import parse_plain

PLAIN = [
    "",
    "trap;",
    "ld.acquire.gpu.shared::cta.u32 %0, [%1+8];",
    "st.global.v2.b32 [ base + %2 ], { %0 , 0x1F };",
    "mov.u32 %0,%tid.x;\n\tmov.b64{lo,_},%1;",
    "{ .reg .pred p, q; .reg.b32 %t; AGAIN$1: setp.ne.u32 p, %t, 0; { @!p bra AGAIN$1; } }",
]
NOT_PLAIN = [
    "{ trap;",
    "trap; }",
    "trap",
    "add.u32 %0, %1,;",
    "add.u32 %0 %1;",
    "add.u32 %0, %1, 010;",
    "ld.v%2.u32 %0, [%1];",
    "cp.async.wait_group%0;",
    "ld .global.u32 %0, [%1];",
    "mov.b64 %0, {%1,};",
    "{" * 64 + "}" * 64,
]
PIECES = [*"{}[],;:@!+%.$_ \n", "::", "ld", "p", ".x", ".reg", ".b32", "%1", "0", "7", "0x", "call "]


def by_the_grammar(text):
    """The text's statements, read as a function's body, and how far that moves their offsets."""
    opening = ".func f {"
    (function,) = parse_module(f"{opening}{text}}}").functions
    return function.body.statements, len(opening)


def agrees(text):
    statements, shift = by_the_grammar(text)
    return parse_plain(" " * shift + text) == statements


@pytest.mark.parametrize("text", PLAIN)
def test_plain_snippets_get_the_grammars_tree(text):
    assert agrees(text)


@pytest.mark.parametrize("text", NOT_PLAIN)
def test_all_else_is_left_to_the_grammar(text):
    assert parse_plain(text) is None


@settings(max_examples=1500)
@given(
    st.sampled_from(PLAIN),
    st.lists(st.tuples(st.integers(0, 90), st.integers(0, 2), st.sampled_from(PIECES)), max_size=2),
)
def test_no_edit_makes_the_two_differ(text, edits):
    for place, removed, piece in edits:
        place %= len(text) + 1
        text = text[:place] + piece + text[place + removed :]
    assert parse_plain(text) is None or agrees(text)
