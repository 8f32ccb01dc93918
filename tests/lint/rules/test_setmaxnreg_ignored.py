import pytest

from tests.lint.cases import findings

RULE = "setmaxnreg-ignored"
HEAD = """template <int N> __device__ void shrink() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(N));
}
"""


@pytest.mark.parametrize(
    "head", ["__global__ void k()", "__global__ void __launch_bounds__(f(3, 128)) k(int n)"]
)
def test_fires(head):
    (found,) = findings(f"{HEAD}{head} {{ shrink<40>(); shrink<24>(); }}", RULE)
    assert "`k`" in found.message


@pytest.mark.parametrize(
    "head",
    [
        "__global__ void __launch_bounds__(384, 1) k()",
        "template <int T> __launch_bounds__(T, 1) __global__ void k()",
        "__global__ void __maxnreg__(128) k()",
        "__global__ void BOUNDS(384) k()",
        "__global__ __launch_bounds__(384, 1) void k();\n__global__ void k()",
        "__device__ void k()",
    ],
)
def test_is_quiet(head):
    assert findings(f"{HEAD}{head} {{ shrink<40>(); }}", RULE) == []


@pytest.mark.parametrize(
    ("tuning", "count"),
    [("", 1), (".maxntid 384", 1), (".reqntid 384 .minnctapersm 1", 0), (".maxnreg 64", 0)],
)
def test_a_ptx_file(tuning, count):
    module = f".version 8.0\n.target sm_90a\n.entry k() {tuning} {{ setmaxnreg.dec.sync.aligned.u32 40; }}"
    assert len(findings(module, RULE, path="k.ptx")) == count
