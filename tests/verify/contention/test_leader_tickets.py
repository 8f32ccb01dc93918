"""A warp's leader draws in a loop, into a variable that has no value in the other lanes."""

import pytest

from tests.verify.contention.test_arguments import verify

LOOP = """__global__ void k(int* list, int* count, int n) {
  const int lane = threadIdx.x %% 32;
  int base;
  for (int i = threadIdx.x; i < n; i += 64) { %s }
}"""
APPEND = """const unsigned kept = __ballot_sync(~0u, i %% 4 != 0);
  if (lane == 0) base = atomicAdd(count, __popc(kept) - %d);
  base = __shfl_sync(~0u, base, %d);
  if (kept >> lane & 1) list[base + __popc(kept & ((1u << lane) - 1))] = i;"""
ACTIVE = """if (i % 4 == 0) continue;
  const unsigned active = __activemask();
  if (lane == __ffs(active) - 1) base = atomicAdd(count, __popc(active));
  list[__shfl_sync(active, base, __ffs(active) - 1) + __popc(active & ((1u << lane) - 1))] = i;"""
KEPT = """if (lane == 0 && i < 64) base = atomicAdd(count, 160);
  list[__shfl_sync(~0u, base, 0) + i / 64 * 32 + lane] = i;"""
QUEUE = """if (lane == 0) base = atomicAdd(count, 1);
  base = __shfl_sync(~0u, base, 0);
  if (base >= 8) break;
  list[32 * base + lane] = 1;
  i -= 64;"""
CASES = {
    "by a ballot": (APPEND % (0, 0), set()),
    "too few tickets": (APPEND % (1, 0), {"data-race"}),
    "from another lane": (APPEND % (0, 1), {"data-race", "uninitialized-read"}),
    "by the active mask": (ACTIVE, set()),
    "a ticket that is kept for later rounds": (KEPT, set()),
    "a work queue": (QUEUE, set()),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(verify_text, name):
    body, rules = CASES[name]
    found = verify_text(LOOP % body, "buffer:1280", "buffer:4", 320, block=64)
    assert found.verdict == ("fault" if rules else "verified")
    assert {finding.rule for finding in found.diagnostics} == rules


# In the twin, one ticket makes the last warp read a lane that has not drawn in this round.
FROM_A_LANE = {
    "an unset value": """uint32_t base;
        if (t % 32 == 0) base = atomicAdd(f, 32);
        const uint32_t first = __shfl_sync(~0u, base, 0);
        out[__shfl_sync(~0u, base, W(1) && first == 0 && t >= 96) + t % 32] = t;""",
    "the last round's ticket": """uint32_t base;
        _Pragma("unroll 1") for (uint32_t i = 0; i < 3 + f[999]; ++i) {
          if (t % 32 == i) base = atomicAdd(f, 32);
          const uint32_t first = __shfl_sync(~0u, base, i);
          const bool is_late = i == 1 && first == 64 && t >= 96;
          out[first + t % 32] = t;
          if (__shfl_sync(~0u, base, W(1) && is_late ? 0 : i) == 32 && is_late) __trap();
        }""",
}


@pytest.mark.parametrize("twin", [0, 1])
@pytest.mark.parametrize("name", FROM_A_LANE)
def test_what_a_shuffle_reads_only_in_another_order(name, twin):
    verification, _ = verify("", twin, (1, 128, FROM_A_LANE[name]))
    assert (verification.verdict == "verified") == (not twin), verification
