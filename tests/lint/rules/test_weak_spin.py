import pytest

from tests.lint.cases import findings

RULE = "weak-spin"
HEAD = """#define LD(q) asm volatile("ld" q ".u32 %0, [%1];" : "=r"(v) : "l"(p) : "memory");
__device__ int weak(const int* p) { int v; LD(".global") return v; }
__device__ int stale(const int* p) { int v; LD(".global.nc") return v; }
__device__ int twice(const int* p) { return weak(p); }
__device__ void into(int& v, const int* p) { LD(".shared") }
__global__ void k(int* p, int* out) { int v = 0, n = 0;
"""
IN_PTX = 'asm volatile("{{ .reg .pred q; .reg .b32 t; L: {} setp.eq.u32 q, t, 0; @q bra L; }}" :: "l"(p));'


@pytest.mark.parametrize(
    "body",
    [
        'do { LD(".global") } while (!v);',
        'while (v != 3) { LD(".weak") __nanosleep(20); }',
        'for (;;) { LD("") if (v) break; }',
        'while (true) { LD(".global") if (v > 2) { return; } if (++n > 99) __trap(); }',
        "while (weak(p) == 0) {}",
        "while (weak(&p[blockIdx.x]) != n) __nanosleep(32);",
        'bool done = false; while (!done) { LD(".global") done = v == 1; }',
        "while (weak(p + 1) < 4 && ++n < 1000);",
        "while ((v = weak(p)) == 0) {}",
        "do v = twice(p); while (v == 0);",
        "do { int seen = weak(p); if (seen) break; } while (1);",
        "do { into(v, p); } while (v == 0);",
        "while (!stale(p)) __threadfence();",
        IN_PTX.format("ld.global.u32 t, [%0];"),
    ],
)
def test_fires(body):
    assert len(findings(f"{HEAD}{body} }}", RULE)) == 1


@pytest.mark.parametrize(
    "body",
    [
        'do { LD(".acquire.gpu") } while (!v);',
        'do { LD(".volatile") } while (!v);',
        'do { LD(".global.cv") } while (!v);',
        'do { LD(".global") ++p; } while (v);',
        'for (int i = 0; i < 9; ++i) { LD(".global") n += v; }',
        "for (int i = 0; i < weak(p); ++i) n += i;",
        "while (weak(p + n)) ++n;",
        "while ((v = weak(p + v))) {}",
        "do { int* q = p + n++; v = weak(q); } while (v);",
        "while (weak(p)) p[0] -= 1;",
        "while (!weak(p)) __syncthreads();",
        "do { v = weak(p); } while (atomicCAS(p, v, v + 1) != v);",
        "for (int i = 0; i < 9; ++i) { if (weak(p)) break; n += out[i]; }",
        "while (weak(list.next())) {}",
        IN_PTX.format("ld.relaxed.gpu.u32 t, [%0];"),
        IN_PTX.format("ld.global.u32 t, [%0]; add.u64 %0, %0, 4;"),
    ],
)
def test_is_quiet(body):
    assert findings(f"{HEAD}{body} }}", RULE) == []
