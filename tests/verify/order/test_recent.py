"""Only the last repeats of a fence are kept, and yet an older one still orders what it did."""

import pytest

from ptxgen.verify.order import recent
from tests.verify.bodies import outcome, verify

ROUNDS = '_Pragma("unroll 1") for (int k = 0; k < 6 + x[999]; k++)'
RESTRICTED = f"""
    if (t == 0) {{
      *s = *x + 1;
      {ROUNDS} {{
        if (k == SIGNALLED) SET(f, 1);
        asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
      }}
    }}
    {ROUNDS} out[t] += k;
    if (t == 32) {{ while (!ACQUIRE(f)) {{}} out[t] = *s; }}"""
MAP = """
    struct alignas(64) Map { char bytes[128]; };
    extern "C" __global__ void k(Map* map, unsigned* other, unsigned* flag) {
      __shared__ alignas(128) unsigned row[32];
      const unsigned from = __cvta_generic_to_shared(row);
      if (threadIdx.x == 0) {
        if (CHANGES) asm volatile("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;"
                                  :: "l"(map), "l"(other) : "memory");
        _Pragma("unroll 1") for (int k = 0; k < 6 + flag[1]; k++) {
          if (k == SIGNALLED) asm volatile("st.release.gpu.u32 [%0], 1;" :: "l"(flag) : "memory");
          asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
          asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(map) : "memory");
        }
      }
      if (threadIdx.x != 1) return;
      *(uint4*)row = uint4{};
      for (unsigned seen = 0; !seen;)
        asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(seen) : "l"(flag) : "memory");
      asm volatile("fence.proxy.async; cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {0}], [%1];"
                   "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                   :: "l"(map), "r"(from) : "memory");
    }"""


@pytest.fixture
def kept(monkeypatch):
    """Two repeats are kept. Gives how many fences were held after each one."""
    counts, add = [], recent.Recent.add
    monkeypatch.setattr(recent, "_REPEATS", 2)
    monkeypatch.setattr(recent.Recent, "add", lambda own, *fence: (add(own, *fence), counts.append(len(own))))
    return counts


@pytest.mark.parametrize(
    ("signalled", "expected", "most"), [(5, "verified", 2), (1, "verified", 6), (0, "data-race", 6)]
)
def test_restricted_fences(kept, signalled, expected, most):
    assert outcome(verify(RESTRICTED.replace("SIGNALLED", str(signalled)), 1, 64)) == expected
    assert max(kept) == most


@pytest.mark.parametrize(
    ("changes", "signalled", "expected", "most"),
    [(1, 5, "verified", 2), (1, 1, "verified", 6), (0, 1, "verified", 6), (1, 0, "fault", 6)],
)
def test_tensor_map_fences(verify_text, kept, changes, signalled, expected, most):
    text = f"#define CHANGES {changes}\n#define SIGNALLED {signalled}\n{MAP}"
    verification = verify_text(
        text, "map:{buffer:128,type=u32,shape=32,box=4}", "buffer:128", "buffer:8", block=2
    )
    assert (verification.verdict, max(kept)) == (expected, most), verification
    assert not any("first at its address" in fact for fact in verification.assumptions)
