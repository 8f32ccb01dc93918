import pytest

from tests.lint.cases import findings

RULE = "inverted-retry"
WAIT = "mbarrier.try_wait.parity.shared.b64 p, [%0], %1;"
CAS = "atom.cas.b32 t, [%0], 0, 1;"
HEAD = """__device__ bool ready(unsigned bar, int parity) {
  unsigned ok;
  asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(ok) : "r"(bar), "r"(parity) : "memory");
  return ok != 0;
}
__device__ int lock(int* p) {
  int old;
  asm volatile("atom.acquire.gpu.cas.b32 %0, [%1], 0, 1;" : "=r"(old) : "l"(p) : "memory");
  return old;
}
__device__ int swap(int* p, int from, int to) {
  int old;
  asm volatile("atom.cas.b32 %0, [%1], %2, %3;" : "=r"(old) : "l"(p), "r"(from), "r"(to) : "memory");
  return old;
}
__global__ void k(unsigned bar, int* p) { bool ok; int n = 0, seen = *p; __shared__ long gate;
"""


def in_ptx(text):
    return findings(f'asm volatile("{{ .reg .pred p, q; .reg .b32 t; L: {text} }}" :: "r"(a), "r"(b));', RULE)


@pytest.mark.parametrize(
    "text",
    [
        f"{WAIT} @p bra L;",
        f"{WAIT} @!p bra DONE; bra L; DONE:",
        f"{WAIT} not.pred q, p; @!q bra.uni L;",
        f"{WAIT} @p bra DONE; DONE:",
        f"{WAIT} @p bra DONE; bra DONE; DONE:",
        f"{CAS} setp.eq.u32 p, t, 0; @p bra L;",
        "atom.cas.b32 t, [%0], %1, 1; setp.ne.u32 p, t, %1; @!p bra L;",
    ],
)
def test_a_ptx_loop_fires(text):
    assert len(in_ptx(text)) == 1


@pytest.mark.parametrize(
    "text",
    [
        WAIT,
        f"{WAIT} @!p bra L;",
        f"{WAIT} @p bra DONE; nanosleep.u32 20; bra L; DONE:",
        f"{WAIT} @p bra DONE; trap; DONE:",
        f"{WAIT} @p bra DONE; AGAIN: {WAIT} @!p bra AGAIN; DONE:",
        f"{WAIT} @!p bra DONE; st.shared.u32 [%0], 1; DONE:",
        f"{CAS} setp.ne.u32 p, t, 0; @p bra L;",
        "atom.cas.b32 t, [%0], 0, 0; setp.eq.u32 p, t, 0; @p bra L;",
    ],
)
def test_a_ptx_loop_is_quiet(text):
    assert in_ptx(text) == []


@pytest.mark.parametrize(
    "body",
    [
        "while (ready(bar, 0)) {}",
        "do { ok = ready(bar, 0); } while (ok && ++n < 100);",
        "for (;;) { if (!ready(bar, 0)) break; }",
        "while (lock(p) == 0) {}",
        "while (!lock(p));",
        "while (ready(__cvta_generic_to_shared(&gate), 0)) {}",
        "do { n = seen; seen = swap(p, n, n * 2); } while (seen == n);",
    ],
)
def test_a_cpp_loop_fires(body):
    assert len(findings(f"{HEAD}{body} }}", RULE)) == 1


@pytest.mark.parametrize(
    "body",
    [
        "while (!ready(bar, 0)) {}",
        "for (;;) { if (ready(bar, 0)) break; }",
        "while (ready(bar + 8 * n, 0)) ++n;",
        "while (ready(bar, 0)) consume();",
        "for (int i = 0; i < 9; ++i) { if (!ready(bar, 0)) return; p[i] = 1; }",
        "if (!ready(bar, 0)) return;",
        "while (lock(p) != 0) {}",
        "do { n = seen; seen = swap(p, n, n * 2); } while (seen != n);",
    ],
)
def test_a_cpp_loop_is_quiet(body):
    assert findings(f"{HEAD}{body} }}", RULE) == []
