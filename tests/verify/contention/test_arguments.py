"""Each kernel is verified by argument, with too many contenders to try their orders. No faulty twin is.

`W(n)` is true in twin n. It is read from memory, so that a kernel and its twins are compiled only once.
"""

import re

import numpy as np
import pytest

from ptxgen.backend import Launch
from ptxgen.errors import LaunchError
from ptxgen.sim.budgets import Budgets
from ptxgen.verify.verifier import Verifier
from tests.verify.bodies import arguments_spied, build

OPENING = """const uint32_t twin = f[1000], id = b * blockDim.x + t;
#define W(n) (twin == n)
#define LOCK(p) while (atomicCAS(p, 0, 1)) {}
"""
# The grid, the block and the body.
KERNELS = {
    "append": (
        2,
        32,
        """uint32_t slot = atomicAdd(f, 1);
        if (W(1) && id == 9 && slot == 50) slot = 0;
        if (W(2)) slot += id;
        if (W(3) && id == 9 && slot == 50) __trap();
        if (slot < 60) out[slot] = x[W(4) && id == 0 ? slot * 20 : id];
        if (W(5) && id == 3) out[3] = 1;""",
    ),
    "append by warps": (
        2,
        64,
        """uint32_t mask = __ballot_sync(~0u, id % 7 < 2), base;
        if (id % 7 >= 2) return;
        if (t % 32 == __ffs(mask) - 1) base = atomicAdd(f, __popc(mask) - (W(1) && id == 0));
        base = __shfl_sync(mask, base, __ffs(mask) - 1);
        out[base + __popc(mask & (1u << t % 32) - 1) + (W(2) && id == 127)] = id;""",
    ),
    "a queue in shared memory": (
        1,
        32,
        """if (t == 0) s[32] = 0;
        __syncthreads();
        uint32_t slot = atomicAdd(s + 32, 1);
        if (!(W(1) && t == 3 && slot == 20)) s[slot] = t;
        __syncthreads();
        out[t] = s[t];""",
    ),
    "ranges of a queue in shared memory": (
        1,
        16,
        """if (t == 0) s[63] = 0;
        __syncthreads();
        uint32_t count = 2 + t % 2, at = atomicAdd(s + 63, count);
        for (uint32_t n = W(1) && t == 3 && at == 20; n < count; ++n) s[at + n] = t;
        __syncthreads();
        out[t] = s[t] + s[t + 16] + s[t + 24];""",
    ),
    "a range for the block, and slots in it": (
        4,
        32,
        """if (t == 0) s[0] = 0;
        __syncthreads();
        uint32_t slot;
        if (id % 3 == 0) slot = atomicAdd(s, 1);
        __syncthreads();
        if (t == 0) s[1] = atomicAdd(f, s[0] - (W(1) && b == 3));
        __syncthreads();
        if (W(2) && id == 0) out[s[1]] = 0;
        if (id % 3 == 0) out[s[1] + slot + (W(3) && id == 0 && slot == 5)] = id;
        if (W(4) && id == 0) x[0] = out[s[1]];""",
    ),
    "a list under a lock": (
        8,
        1,
        """LOCK(f);
        __threadfence();
        out[1016 + W(1) + x[0]++] = b;
        __threadfence();
        atomicExch(f, 0);
        if (W(2) && b == 0) out[1023] = 1;""",
    ),
    "tiles for warps": (
        4,
        64,
        """for (;;) {
          uint32_t tile;
          if (t % 32 == 0) tile = atomicAdd(f, 1);
          if ((tile = __shfl_sync(~0u, tile, 0)) >= 20) return;
          x[(W(1) && tile == 19 ? 0 : tile) * 32 + t % 32] += 1;
        }""",
    ),
    "tiles for blocks": (
        8,
        32,
        """for (;;) {
          if (t == 0) s[32] = atomicAdd(f, 1);
          __syncthreads();
          uint32_t tile = s[32];
          if (tile >= 12) return;
          s[t] = x[tile * 32 + t];
          __syncthreads();
          x[tile * 32 + t] = s[31 - t];
          if (W(1) && tile > 9 && t == 0) out[0] = b;
          if (W(2) && tile == 11 && b == 0 && t < 2) out[0] = t;
          if (W(3) && tile == 11 && b == 0) s[32] = 0;
        }""",
    ),
    "work stealing": (
        8,
        1,
        """for (uint32_t step = 0, task; step < 8; ++step)
          while ((task = atomicAdd(f + (b + step) % 8, 1)) < 2)
            out[(W(1) ? step : (b + step) % 8) * 2 + task] += 1;""",
    ),
    "the last block": (
        12,
        32,
        """x[id] = id;
        __syncthreads();
        if (W(1) && id == 383) x[id] = 0;
        if (t == 0) {
          if (!(W(2) && b == 11)) __threadfence();
          s[0] = atomicInc(f, 99) == 11 - W(3);
          if (!(W(4) && b == 0)) __threadfence();
        }
        __syncthreads();
        if (!s[0]) return;
        for (uint32_t other = 0; other < 12; ++other) out[t] += x[other * 32 + t];
        if (t == 0) f[0] = 0;""",
    ),
    "the last to arrive signals": (
        1,
        16,
        """x[t] = t;
        uint32_t before;
        asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(f) : "memory");
        if (before == 15) { x[16] = x[0] + x[15]; RELEASE(f + 1, 1); }
        if (W(1) && t == 15) x[15] = 0;
        if (W(2) && t == 15) out[16] = x[16];
        while (ACQUIRE(f + 1) == 0) {}
        out[t] = x[16];""",
    ),
    "the last of two blocks signals": (
        2,
        8,
        """x[id] = id;
        __syncthreads();
        __threadfence();
        if (atomicAdd(f, 1) == 15) {
          if (!W(1)) __threadfence();
          SET(f + 1, 1);
        }
        while (ACQUIRE(f + 1) == 0) {}
        out[id] = x[8];""",
    ),
    "the last range of tickets": (
        8,
        1,
        """x[b] = 1;
        uint32_t count = min(b, 2);
        __threadfence();
        uint32_t base = atomicAdd(f, count);
        __threadfence();
        if (count && base + count == 13) out[0] = x[!W(1)] + x[7];""",
    ),
    "a lock": (
        8,
        1,
        """if (W(1) && b == 0) x[1] = 1;
        LOCK(f);
        if (!(W(2) && b == 0)) __threadfence();
        x[0] += b;
        if (!(W(3) && b == 7)) __threadfence();
        atomicExch(f, 0);
        if (W(1) && b == 7) out[0] = x[1];""",
    ),
    "a section that depends on the order": (
        8,
        1,
        """LOCK(f);
        __threadfence();
        uint32_t best = x[0], own = b * 3 % 8 + 1;
        if (W(1) && b == 0 && best == 7) __trap();
        if (own > best) { x[0] = own; out[W(2) && b == 3 ? 1 : 0] = b; }
        __threadfence();
        atomicExch(f, 0);
        if (b == 0) out[1] = 1;""",
    ),
    "a block holds a lock": (
        8,
        32,
        """if (t == 0) { LOCK(f + b % 2); __threadfence(); }
        __syncthreads();
        x[(W(1) ? 0 : b % 2 * 32) + t] += 1;
        if (W(3) && b == 5 && t == 1) x[34] = 0;
        if (!W(2)) __syncthreads();
        if (t == 0) { __threadfence(); atomicExch(f + b % 2, 0); }""",
    ),
    "two locks": (
        8,
        1,
        """LOCK(f + (W(1) && b == 7)); LOCK(f + !(W(1) && b == 7));
        __threadfence(); x[0] += 1; __threadfence();
        atomicExch(f, 0); atomicExch(f + 1, 0);""",
    ),
    "look-back in the order of tickets": (
        8,
        1,
        """if (W(1) && b == 0) x[0] = 1;
        uint32_t tile = atomicAdd(f + 64, 1), sum = 0;
        x[tile] = 4;
        if (W(2) && tile == 2) SET(f + tile, 1); else RELEASE(f + tile, 1);
        for (uint32_t j = tile, status; j--;) {
          while ((status = ACQUIRE(f + j)) == 0) {}
          sum += x[status == 2 ? 64 + j : j];
          if (status == 2) break;
        }
        x[64 + tile] = sum + 4 + (W(3) && tile == 3);
        RELEASE(f + tile, 2);
        out[sum] = b;""",
    ),
    "look-back by a warp": (
        6,
        32,
        """if (t == 0) SET(f + b, b ? 5 : 6);
        if (b == 0) return;
        uint32_t word;
        do word = t < b ? RELAXED(f + b - 1 - t) : 2; while (__any_sync(~0u, word == 0));
        uint32_t sum = t < __ffs(__ballot_sync(~0u, word & 2)) + W(1) ? word & ~3 : 0;
        for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
        if (t == 0) { SET(f + b, sum + 6); out[sum * 50] = b; }""",
    ),
    "look-back in two copies of the code, as in CUB": (
        6,
        32,
        """auto look = [&](uint32_t* to) {
          uint32_t word;
          do word = t < b ? RELAXED(f + b - 1 - t) : 2; while (__any_sync(~0u, word == 0));
          uint32_t sum = t < __ffs(__ballot_sync(~0u, word & 2)) + W(1) ? word & ~3 : 0;
          for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
          if (t == 0) { SET(f + b, sum + 6); to[sum * 50] = b; }
        };
        if (t == 0) SET(f + b, b ? 5 : 6);
        if (b == 5) { asm volatile("// last"); look(out + 1); asm volatile("// done"); }
        else if (b) look(out);""",
    ),
    "look-back over several windows": (
        36,
        32,
        """if (t == 0) SET(f + b, b ? 5 : 6);
        if (b == 0) return;
        uint32_t sum = 0, word, whole = 0;
        for (int j = b - 1 - t; !whole; j -= 32 - W(1)) {
          do word = j >= 0 ? RELAXED(f + j) : 2; while (__any_sync(~0u, word == 0 && !(W(2) && t == 20)));
          whole = __ballot_sync(~0u, word & 2);
          uint32_t part = !whole || t < __ffs(whole) + (W(3) && t == 25) ? word & ~3 : 0;
          for (int d = 16; d; d /= 2) part += __shfl_xor_sync(~0u, part, d);
          sum += part;
        }
        if (t == 0) { SET(f + b, sum + 6); out[sum] = b; }""",
    ),
    "a range for the block in each round of a loop": (
        3,
        32,
        """for (uint32_t i = id; i < 288 + twin / 9; i += 96) {
          if (t == 0) s[0] = 0;
          __syncthreads();
          uint32_t slot;
          const bool keep = (i + x[i]) % 3 == 0;
          if (keep) slot = atomicAdd(s, 1);
          __syncthreads();
          if (t == 0) s[1] = atomicAdd(f, s[0] - (W(1) && i == 256));
          __syncthreads();
          if (keep) out[s[1] + slot] = i;
          if (W(2) && i == 96) out[s[1]] = i;
        }""",
    ),
    "one word for a block's count and its base, in a loop": (
        2,
        8,
        """_Pragma("unroll 1") for (uint32_t round = 0; round < 3; ++round) {
          if (t == 0 && !(W(1) && round == 2)) s[0] = 0;
          __syncthreads();
          uint32_t slot;
          const bool keep = (id + round + x[id]) % 3;
          if (keep) slot = atomicAdd(s, 1);
          __syncthreads();
          if (t == 0) s[0] = atomicAdd(f, s[0]);
          __syncthreads();
          if (keep) out[slot += s[0]] = id;
          if (!W(2)) __syncthreads();
        }""",
    ),
    "a thread draws its next tile first": (
        8,
        1,
        """for (uint32_t tile = atomicAdd(f, 1), next; tile < 12; tile = next) {
          next = atomicAdd(f, 1);
          x[W(1) && tile == 3 && next == 9 ? 4 : tile] += 1;
          if (W(2) && next == 11) out[tile] = x[next - 1];
        }""",
    ),
    "a block draws its next tile first": (
        4,
        32,
        """if (t == 0) s[32] = atomicAdd(f, 1);
        __syncthreads();
        for (uint32_t turn = 0, tile; (tile = s[32 + turn]) < 8; turn ^= 1) {
          if (!(W(2) && tile == 1 && b == 0 && t == 3)) s[t] = x[tile * 32 + t];
          if (t == 0) s[33 - turn] = atomicAdd(f, 1);
          __syncthreads();
          x[(W(1) && tile == 1 && s[33 - turn] == 6 ? 7 : tile) * 32 + t] = s[31 - t];
          __syncthreads();
        }""",
    ),
    "a look, a claim and an append, as in a graph search": (
        2,
        16,
        """uint32_t vertex = id * 7 % 10;
        if (RELAXED(f + 8 + vertex) == 0 && (atomicCAS(f + 8 + vertex, 0, 1) == 0 || (W(1) && id == 31))) {
          out[atomicAdd(f, 1)] = vertex;
          x[vertex] = id;
        }""",
    ),
    "hash insertion": (
        1,
        12,
        """uint32_t slot = t % 3;
        while (atomicCAS(f + slot, 0, t + 1) != 0) slot = (slot + 1) % 16;
        out[W(1) && t == 0 && slot == 11 ? 0 : slot] = t;""",
    ),
    "a maximum in shared memory": (
        1,
        16,
        """if (t == 0) s[0] = 0;
        __syncthreads();
        uint32_t own = t * 7 % 16, seen = RELAXED(s), tried;
        while (seen < own && (seen = atomicCAS(s, tried = seen, own)) != tried) {}
        if (!W(1)) __syncthreads();
        out[t] = s[0];""",
    ),
    "a maximum": (
        1,
        16,
        """uint32_t own = t * 7 % 16, seen = RELAXED(f), tried;
        while (seen < own && (seen = atomicCAS(f, tried = seen, own)) != tried)
          if (W(1) && t == 9 && seen == 3) __trap();""",
    ),
}


def verify(name, twin, kernel=None):
    grid, block, body = kernel or KERNELS[name]
    verifier = Verifier(budgets=Budgets(schedules=1))
    buffers = [verifier.allocate(4096, fill=0) for _ in range(3)]
    verifier.write(buffers[1], np.where(np.arange(1024) == 1000, twin, 0).astype(np.uint32))
    with arguments_spied() as held:
        try:
            verifier.launch(Launch(build(OPENING + body), "k", grid, block, buffers))
        except LaunchError:
            assert verifier.verification.verdict != "verified"
    return verifier.verification, any(held)


@pytest.mark.parametrize("name", KERNELS)
def test_it_is_verified_by_argument(name):
    verification, is_argued = verify(name, 0)
    assert (verification.verdict, is_argued) == ("verified", True), verification


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        (name, int(n))
        for name, (_, _, body) in KERNELS.items()
        for n in sorted(set(re.findall(r"W\((\d)", body)))
    ],
)
def test_a_faulty_twin_is_not(name, twin):
    assert verify(name, twin)[0].verdict != "verified"


def test_a_signal_that_reaches_only_the_last_block_is_not_verified():
    body = """uint32_t before;
        asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(f) : "memory");
        if (before == 15) { x[16] = 1; __threadfence_block(); SET(f + 1, 1); }
        if (b == 1) { while (ACQUIRE(f + 1) == 0) {} out[t] = x[16]; }"""
    assert verify("", 0, (2, 8, body))[0].verdict != "verified"


@pytest.mark.parametrize(("condition", "is_verified"), [("b == 0", False), ("++tries > 1000000", True)])
@pytest.mark.parametrize(
    "body",
    [
        """uint32_t tile = atomicAdd(f + 64, 1), status;
        if (tile) do { status = ACQUIRE(f + tile - 1); CHECK; } while (!status);
        RELEASE(f + tile, 1);""",
        "while (atomicCAS(f, 0, 1)) CHECK; __threadfence(); x[0] += 1; __threadfence(); atomicExch(f, 0);",
    ],
)
def test_a_trap_in_a_spin_is_excused_only_as_a_time_out(body, condition, is_verified):
    body = "uint32_t tries = 0;" + body.replace("CHECK", f"if ({condition}) __trap()")
    assert (verify("", 0, (8, 1, body))[0].verdict == "verified") == is_verified


JUNK = "((volatile uint32_t*)s)"
IN_TURN = "uint32_t tile = atomicAdd(f + 64, 1); if (tile) while (!ACQUIRE(f + tile - 1)) {}"


@pytest.mark.parametrize(
    "kernel",
    [
        (1, 32, "uint32_t v, slot = atomicAdd(f, 1); if (slot != 20 || t != 9) v = x[slot]; out[t] = v;"),
        (1, 32, f"""s[t] = {JUNK}[32 + t]; if (atomicAdd(f, 1) != 20 || t != 9) {JUNK}[t] = 1;
            __syncthreads(); out[t] = s[t];"""),
        (1, 8, f"""if (t == 0) s[0] = {JUNK}[1]; __syncthreads(); LOCK(f); __threadfence();
            if (t == 7) out[0] = s[0]; else s[0] = 1;
            __threadfence(); atomicExch(f, 0);"""),
        (8, 1, f"""if (b) s[0] = 0; uint32_t v = {JUNK}[0]; {IN_TURN}
            if (tile == 5) out[0] = v; RELEASE(f + tile, 1);"""),
        (8, 1, f"""uint32_t v = {JUNK}[0]; {IN_TURN}
            out[tile] = tile + 8 * b == 5 ? v : 0; RELEASE(f + tile, 1);"""),
    ],
)  # fmt: skip
def test_an_undefined_value_that_only_another_order_uses_is_not_verified(kernel):
    assert verify("", 0, kernel)[0].verdict != "verified"


def test_a_slot_that_picks_from_local_memory_is_not_verified():
    body = """volatile uint32_t own[8]; uint32_t slot;
        if (t == 0) s[0] = 0; __syncthreads();
        if (t < 8) { own[t] = x[t]; slot = atomicAdd(s, 1); } __syncthreads();
        if (t == 0) s[1] = atomicAdd(f, s[0]); __syncthreads();
        if (t < 8) out[s[1] + slot] = own[slot];"""
    assert verify("", 0, (3, 32, body))[0].verdict != "verified"


def test_a_store_that_one_ticket_makes_after_the_proxy_fence_is_not_verified():
    body = """s[t] = t;
        asm volatile("fence.proxy.async;" ::: "memory");
        if (atomicAdd(f, 1) == 20 && t == 3) s[3] = 0;
        __syncthreads();
        if (t == 0) asm volatile(
          "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128;"
          "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
          :: "l"(out), "r"((uint32_t)__cvta_generic_to_shared(s)) : "memory");"""
    assert any("no proxy fence" in note.message for note in verify("", 0, (1, 32, body))[0].reasons)


def test_unknown_says_what_was_tried():
    reasons = [note.message for note in verify("append", 1)[0].reasons]
    assert any("no ticket, lock or barrier is sure to keep this apart" in reason for reason in reasons)
    assert re.fullmatch(r"no fault showed in the \d+ schedules that were tried", reasons[-1])
