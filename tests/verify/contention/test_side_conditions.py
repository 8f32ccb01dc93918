"""Faults that the first run does not show, and that an argument could overlook. `BUG` switches each on."""

import pytest

from tests.verify.contention.test_arguments import verify

OPEN, CLOSE = "LOCK(f); __threadfence();", "__threadfence(); atomicExch(f, 0);"
IN_TURN = "if (tile) while (!ACQUIRE(f + tile - 1)) {}"
KERNELS = {
    "a fence that one ticket skips": (8, 1, """x[b] = 1;
        uint32_t slot = atomicAdd(f, 1);
        out[8 + slot] = b;
        if (!(BUG && b == 0 && slot == 5)) __threadfence();
        SET(f + 1 + b, 1);
        if (b == 7) { while (!RELAXED(f + 1)) {} __threadfence(); out[0] = x[0]; }"""),
    "a proxy fence that one ticket skips": (1, 32, """s[t] = t;
        uint32_t slot = atomicAdd(f, 1);
        x[slot] = t;
        if (!(BUG && t == 3 && slot == 20)) proxy_fence();
        __syncthreads();
        if (t == 0) { bulk_store(out, s, 128); bulk_commit(); bulk_wait<0>(); }"""),
    "a barrier that needs one ticket": (8, 32, """if (b == 0) s[t] = x[t];
        uint32_t slot = 0;
        if (t == 0) slot = atomicAdd(f, 1);
        out[32 + 32 * (slot = __shfl_sync(~0u, slot, 0)) + t] = b;
        if (!BUG || slot == 0) __syncthreads();
        if (b == 0) out[t] = s[31 - t];"""),
    "a barrier more before the draw": (2, 64, """
        if (t < 32) { if (BUG) asm volatile("barrier.sync 0;" ::: "memory"); }
        if (t == 0) s[0] = atomicAdd(f, 1);
        asm volatile("barrier.sync 0;" ::: "memory");
        out[64 * s[0] + t] = b;"""),
    "a non-coherent load under a lock": (8, 1, f"""{OPEN}
        if (b == 0) out[0] = BUG ? __ldg(x) : x[0]; else x[0] = b; {CLOSE}"""),
    "a non-coherent load of an own store": (8, 1, """uint32_t slot = atomicAdd(f, 1);
        if (BUG && b == 0 && slot == 5) x[slot] = 1;
        asm volatile("" ::: "memory");
        out[slot] = __ldg(x + slot);"""),
    "an mbarrier that is set up under a lock": (1, 8, f"""{OPEN}
        if (t == 0) init(&bar, 1);
        if (BUG && t == 7) arrive(&bar); {CLOSE}"""),
    "a discard under a lock": (8, 1, f"""{OPEN}
        if (b == 0) out[0] = x[0];
        if (BUG && b == 7) asm volatile("discard.global.L2 [%0], 128;" :: "l"(x) : "memory"); {CLOSE}"""),
    "halves of a word under a lock": (8, 1, f"""{OPEN}
        if (BUG && (b == 1 || b == 2)) ((short*)x)[b - 1] = 1;
        if (!BUG && b == 1) x[0] = 1;
        if (b == 0 && x[0] == 65536) __trap(); {CLOSE}"""),
    "a holder waits for an exit": (8, 64, """if (t == 0) { LOCK(f + b); __threadfence(); RELEASE(f + b, 0); }
        if (t < 32) return;
        if (t == 32) { LOCK(f + b); __threadfence(); }
        if (BUG) __syncthreads();
        if (t == 32) RELEASE(f + b, 0);"""),
    "a holder waits for one of two equal stores": (3, 1, """
        if (b < 2) { LOCK(f + b); __threadfence(); x[b]++; RELEASE(f + b, 0); SET(f + 8, 1); return; }
        LOCK(f); LOCK(f + 1); __threadfence(); x[0]++; x[1]++;
        if (BUG) while (!RELAXED(f + 8)) {}
        RELEASE(f, 0); RELEASE(f + 1, 0);"""),
    "a holder gives up": (8, 1, f"""if (b == 0) RELEASE(f + 1, 1);
        {OPEN} x[0] += 1;
        if (b == 3) for (uint32_t n = 0; !ACQUIRE(f + 1);) if (BUG && ++n > 100000) return;
        {CLOSE}"""),
    "shared memory that only one ticket fills": (8, 32, """if (t == 0) s[0] = atomicAdd(f, 1);
        __syncthreads();
        if (s[0] == 0) s[2 + t] = x[t];
        __syncthreads();
        if (BUG && b == 0) out[t] = s[2 + t];"""),
    "an atomic beside the first store": (4, 32, """if (t == 0) s[0] = atomicAdd(f, 1);
        __syncthreads();
        if (s[0] == 2 && b == 0) {
          if (t == 0) { if (BUG) ((volatile uint32_t*)s)[1] = 0; else s[1] = 0; }
          if (!BUG) __syncthreads();
          if (t == 1) atomicAdd(s + 1, 1);
        }"""),
    "an atomic on local memory": (8, 1, """uint32_t own[2] = {1, 2}, * volatile local = own;
        uint32_t slot = atomicAdd(f, 1);
        atomicAdd(BUG && b == 0 && slot == 3 ? local : x + slot, 1);"""),
    "a later contest reads a relay": (8, 32, """if (t == 0) s[0] = 0;
        __syncthreads();
        if (t == 0) s[0] = atomicAdd(f, 1);
        __syncthreads();
        out[s[0] * 32 + t] = 1;
        __syncthreads();
        if (t) return;
        uint32_t slot = atomicAdd(f + 1, 1);
        if (BUG && b == 0 && slot == 5 && *(volatile uint32_t*)s == 3) __trap();
        x[slot] = 1;"""),
    "a warp fills the words that a search tries": (2, 32, """uint32_t i = 0;
        if (b == 1) {
          if (t == 0) i = RELAXED(f);
          if (__shfl_sync(~0u, i, 0) == 0 && t < 7) SET(f + 8 + t, 5);
        } else if (t == 0) {
          while (atomicCAS(f + 8 + i, 0, 99)) ++i;
          if (BUG && i == 6) __trap();
          SET(f, 1);
        }"""),
    "a block's number decides a status that is overwritten": (8, 1, f"""uint32_t tile = atomicAdd(f + 64, 1);
        SET(f + tile, uint32_t(BUG && b == 7));
        x[tile] = 1;
        RELEASE(f + tile, 1);
        {IN_TURN} if (tile) out[tile] = x[tile - 1];"""),
    "one block leaves out an arrival": (8, 64, f"""
        if (t >= 32) {{ if (BUG && b) named_arrive(1, 64); return; }}
        if (t == 0) s[0] = atomicAdd(f + 64, 1);
        __syncwarp();
        uint32_t tile = s[0];
        if (BUG && tile) named_sync(1, 64);
        if (t == 0) {{ {IN_TURN} RELEASE(f + tile, 1); }}"""),
}  # fmt: skip


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("bug", [0, 1])
def test_only_the_correct_twin_is_verified(name, bug):
    grid, block, body = KERNELS[name]
    verification, is_argued = verify(name, 0, (grid, block, body.replace("BUG", str(bug))))
    assert (verification.verdict == "verified", is_argued) == (not bug, not bug), verification
