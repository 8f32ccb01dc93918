import pytest

from tests.lint.cases import findings

RULE = "setmaxnreg-over-budget"
HEAD = """
template <int N> __device__ void dec() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(N)); }
template <int N> __device__ void inc() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(N)); }
constexpr int kThreads = 3 * 128;
"""


def in_kernel(body, bounds="kThreads, 1"):
    return findings(f"{HEAD}__global__ void __launch_bounds__({bounds}) k(int n) {{ {body} }}", RULE)


@pytest.mark.parametrize(
    "body",
    [
        "if (threadIdx.x < 128) dec<40>(); else inc<240>();",
        "if (threadIdx.x >= 128) inc<176>();",
        "inc<176>();",
        "const int group = threadIdx.x / 128; if (group == 2) { dec<56>(); } else { inc<232>(); }",
        "int warp = __shfl_sync(~0u, threadIdx.x >> 5, 0); if (warp < 4) { dec<40>(); return; } inc<240>();",
        "switch (threadIdx.x / 128) { case 0: dec<40>(); break; default: inc<240>(); }",
        "if (n < 0) return; if (threadIdx.x < 128) dec<40>(); else inc<240>();",
        "if (threadIdx.x < 128) dec<176>();",
    ],
)
def test_fires(body):
    assert len(in_kernel(body)) == 1


@pytest.mark.parametrize(
    "body",
    [
        "if (threadIdx.x < 128) dec<40>(); else inc<232>();",
        "if (threadIdx.x < 128) dec<24>(); else inc<240>();",
        "if (threadIdx.x < 256) dec<120>(); else inc<256>();",
        "if (role() == 0) dec<24>(); else inc<256>();",
        "if (threadIdx.y == 0) dec<24>(); else inc<256>();",
        "if (threadIdx.x < 128) { inc<256>(); dec<24>(); } else { dec<120>(); inc<240>(); }",
        "if (threadIdx.x < 128) cutlass::arch::warpgroup_reg_dealloc<24>(); else inc<240>();",
        "switch (threadIdx.x / 128) { case 0: dec<24>(); break; case 1: case 2: inc<240>(); }",
        "if (threadIdx.x < 128) dec<40>(); else {\n#if BIG\ninc<240>();\n#else\ninc<232>();\n#endif\n}",
    ],
)
def test_is_quiet(body):
    assert in_kernel(body) == []


def test_blocks_share_the_register_file():
    body = "if (threadIdx.x < 128) dec<40>(); else inc<232>();"
    assert in_kernel(body, "256, 1") == []
    (found,) = in_kernel(body, "256, 2")
    assert "40 + 232" in found.message
