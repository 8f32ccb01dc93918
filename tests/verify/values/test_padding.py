"""Stores with unwritten bytes: the padding of a struct, or a result that is partly missing."""

import pytest

from ptxgen import verify_file
from tests.verify.bodies import outcome, verify

STAGED = """{} __global__ void k(T* out, int n) {{
    __shared__ T s[32]; const int t = threadIdx.x; T& p = s[t]; {}
    __syncthreads(); using W = {};
    for (int i = t; i < sizeof s / sizeof(W); i += n) ((W*)out)[i] = ((W*)s)[i]; }}"""
PAIR = "struct alignas(4) T { short a; char b; };"
WIDE = "struct B { int a; }; struct T : B { double b; char c[3]; };"

CASES = {
    "a byte of padding": ("verified", PAIR, "p.a = t; p.b = 1;", "int"),
    "a member that is not set": ("fault", PAIR, "p.a = t;", "int"),
    "... in one element": ("fault", PAIR, "p.a = t; if (t < 31) p.b = 1;", "int"),
    "whole words of padding": ("verified", WIDE, "p.a = t; p.b = 1; p.c[0] = p.c[1] = p.c[2] = 2;", "int"),
    "... in vectors": ("verified", WIDE, "p.a = t; p.b = 1; p.c[0] = p.c[1] = p.c[2] = 2;", "int2"),
    "a base class that is not set": ("fault", WIDE, "p.b = 1; p.c[0] = p.c[1] = p.c[2] = 2;", "int2"),
    "the short member of a union": ("verified", "union T { char a; int b; };", "p.a = t;", "int"),
    "a pixel without its alpha": ("fault", "using T = uchar4;", "p.x = p.y = p.z = t;", "int"),
    "a tail of bytes": ("fault", "using T = char;", "if (t < n - 3) p = t;", "int"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_types_tell_padding_from_results(tmp_path, name):
    expected, types, fill, word = CASES[name]
    (path := tmp_path / "k.cu").write_text(STAGED.format(types, fill, word))
    verification = verify_file(path, grid=1, block=32, arguments=["buffer:1K", "32"]).verification
    assert (verification.verdict, verification.assumptions) == (expected, ())


BYTES = "if ({}) ((char*)s)[t] = t; __syncthreads(); if (t < 8) out[t] = ((volatile uint32_t*)s)[t];"


def test_without_types_only_what_recurs_is_assumed_to_be_padding():
    assert outcome(verify(BYTES.format("t < 29"), 1, 32)) == "uninitialized-read"
    assert "padding" in verify(BYTES.format("t % 4 < 3"), 1, 32).verification.assumptions[0]
    assert outcome(verify(BYTES.format("t % 4 < 3"), 1, 32, strict=True)) == "uninitialized-read"


OTHER = "struct alignas(4) Other { short a; char b; }; __global__ void other(Other* p) { p->a = p[1].b; }"
PIXEL, COLOUR, PAIRED = "using T = uchar4;", "p.x = p.y = p.z = t;", "p.a = t; p.b = 1;"
HOLDERS = {
    "T* out": ("", "buffer:1K"),
    "Holder h": ("T* out = h.to[1];", "{1, {u64:0, buffer:1K+4}}"),
    "int": ("T* out = table;", "0"),
}


@pytest.mark.parametrize("parameter", HOLDERS)
@pytest.mark.parametrize(("verdict", "types", "fill"), [("fault", PIXEL, COLOUR), ("verified", PAIR, PAIRED)])
def test_only_the_type_of_the_buffer_counts(verify_text, parameter, verdict, types, fill):
    pointer, argument = HOLDERS[parameter]
    types += "struct Holder { int n; T* to[2]; }; __device__ T table[32];" + OTHER
    text = STAGED.format(types, pointer + fill, "int").replace("T* out,", f"{parameter},")
    found = verify_text(text, argument, "32", block=32, kernel="k")
    assert (found.verdict, found.assumptions) == (verdict, ())


def test_padding_in_a_buffer_without_a_type_is_assumed(verify_text):
    text = STAGED.format(PAIR, PAIRED, "int").replace("T* out", "void* out")
    assert "padding" in verify_text(text, "buffer:1K", "32", block=32).assumptions[0]
