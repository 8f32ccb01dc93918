import re

import pytest

from ptxgen.cuda import nvrtc
from ptxgen.worker import Worker
from tests.lint.cases import findings

RULE = "constraint-type-mismatch"
HEAD = """struct Pair { short a; double b; };
using Wide = unsigned long long;
template <class T> __device__ float half_of(T x) { return x / 2; }
__device__ void f(bool b, char c, short h, int i, Wide w, float x, double d,
                  const int* p, float2 v, uint4* q) {
  unsigned a[2] = {}, u = 0, *pu = a;
  auto copy = x;
  Pair pair = {}, *to_pair = &pair;
"""
EXPRESSIONS = [
    *(
        "b",
        "c",
        "h",
        "i",
        "w",
        "x",
        "d",
        "p",
        "v",
        "v.x",
        "q->y",
        "q[1].z",
        "a",
        "a[1]",
        "u",
        "pu",
        "*p",
        "&i",
    ),
    *(
        "copy",
        "p + 1",
        "h + h",
        "i * w",
        "x * 2",
        "i < 2",
        "i << w",
        "(short)i",
        "static_cast<Wide>(i)",
        "1",
        "1.0",
    ),
    *("1.f", "1ull", "0xffffffff", "4294967295", "sizeof(int)", "threadIdx.x", "__cvta_generic_to_shared(p)"),
    *("pair.a", "to_pair->b"),
    *("half_of(i)", "(unsigned)__cvta_generic_to_shared(p)", "__float_as_uint(x)"),
]


def test_it_agrees_with_the_compiler():
    statements = [f'asm volatile("// %0" :: "{c}"({e}));' for e in EXPRESSIONS for c in "hrlfd"]
    code = HEAD + "\n".join(statements) + "\n}\n"
    options = ("-arch=compute_90", "--diag-suppress=177")
    refused = set()
    for start in range(0, len(statements), 50):  # the compiler stops at a hundred errors
        part = HEAD + "\n" * start + "\n".join(statements[start : start + 50]) + "\n}\n"
        with Worker() as worker:
            log = worker.call(nvrtc.build, "case.cu", part, {}, options).log
        refused |= {int(line) for line in re.findall(r"case\.cu\((\d+)\): error", log)}
    assert len(refused) > len(EXPRESSIONS)
    assert {found.span.line for found in findings(code, RULE)} == refused


@pytest.mark.parametrize(
    "code",
    [
        "template <class T> void f(T x) { USE(x) }",
        "float x; template <class T> void f(T x) { USE(x) }",
        "void f(float x) { { int x = 0; USE(x) } }",
        "void f(float x) { for (int x = 0; x < 2; ++x) USE(x) }",
        "void f(float x) { g([](int x) { USE(x) }); }",
        "void f(float x) { USE(reinterpret_cast<unsigned&>(x)) }",
        "void f(float x) { USE(*reinterpret_cast<unsigned*>(&x)) }",
        "void f() { float *p, x; unsigned y, *q; USE(y) }",
        "void f(unsigned (&x)[4]) { USE(x[0]) }",
        "void f(int* p, int* q) { USE(int(p - q)) }",
        "void f(Fragment x) { USE(x.x) }",
        "void f() {\n#if A\nfloat x;\n#else\nint x;\n#endif\nUSE(x) }",
    ],
)
def test_is_quiet(code):
    assert findings('#define USE(e) asm volatile("bar.sync %0;" :: "r"(e));\n' + code, RULE) == []


@pytest.mark.parametrize(
    ("before", "count"),
    [
        ("", 1),
        ("typedef unsigned short half;", 0),
        ("using half = uint16_t;", 0),
        ("#define half short\n", 0),
        ("template <class half>", 0),
    ],
)
def test_a_file_may_have_a_half_of_its_own(before, count):
    assert len(findings(before + 'void f(half v) { asm("mov.b16 %0, 0;" : "=h"(v)); }', RULE)) == count
