import pytest

from tests.lint.cases import findings

RULE = "setmaxnreg-divergent"
DEC = 'asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");'
INC = 'asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");'


def kernel(body, threads=384):
    return (
        f"__device__ void release() {{ {DEC} }}\n"
        f"__global__ void __launch_bounds__({threads}, 1) k(int n) {{ int warp = threadIdx.x / 32; {body} }}"
    )


FIRES = {
    kernel(f"if (threadIdx.x < 32) {DEC}"): "thread 0 runs this `setmaxnreg`, but thread 32",
    kernel(f"if (threadIdx.x == 0) {DEC}"): "but thread 31",
    kernel(f"if (warp == 8) release(); else if (warp < 8) {INC}"): "thread 256 runs",
    kernel(f"if (warp < 4) {{ if (warp == 0 && n) {DEC} }}"): "but thread 32",
}
QUIET = [
    kernel(f"if (warp < 4) {DEC} else {INC}"),
    kernel(f"if (warp == 0) {DEC} else if (warp < 4) release(); else {INC}"),
    kernel(f"if (warp == 0) {DEC} else if (n) release();"),
    kernel(f"if (warp == 0) {DEC} else cutlass::arch::warpgroup_reg_dealloc<40>();"),
    kernel(f"if (warp == 0) {DEC} else cutlass::arch::warpgroup_reg_alloc<232>();"),
    kernel(f"if (warp == 4) {DEC}", threads=160),
    kernel(f"if (role(warp) == 0) {DEC}"),
    kernel(f"if (threadIdx.x < 32 && threadIdx.y < 4) {DEC}"),
]


@pytest.mark.parametrize(("code", "text"), FIRES.items())
def test_fires(code, text):
    (found,) = findings(code, RULE)
    assert text in found.message


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []
