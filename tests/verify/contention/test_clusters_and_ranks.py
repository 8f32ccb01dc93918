"""Contenders in clusters and on several devices. No launch here has few enough orders to try them all."""

import contextlib

import numpy as np
import pytest

from ptxgen.backend import Launch
from ptxgen.errors import LaunchError
from ptxgen.sim.budgets import Budgets
from ptxgen.verify.verifier import Verifier
from tests.verify.bodies import build, outcome, verify

BUDGETS = Budgets(schedules=6)
IN_CLUSTER = """
  uint32_t rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  const auto peer = [](uint32_t* own, uint32_t to) {
    asm("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(to));
    return own;
  };
"""

# Each is correct with its defaults. A twin changes some of them, and is a fault by the given rule or, if the
# fault needs one particular order, at least not verified.
SCHEDULER = (
    """{start};
    while (true) {{
      if (rank == 0 && t == 0) {{ const uint32_t tile = {draw}(f, 1); {relay}; }}
      {first};
      const uint32_t tile = {read};
      {second};
      if (tile >= 9) break;
      s[8 + t] = x[tile * 64 + rank * 32 + t];
      {inner};
      out[tile * 64 + {half} + t] = s[39 - t];
      {more};
    }}""",
    {
        "start": "cluster_sync()",
        "draw": "atomicAdd",
        "relay": "*peer(s, 0) = *peer(s, 1) = tile",
        "first": "cluster_sync()",
        "read": "s[0]",
        "second": "cluster_sync()",
        "inner": "__syncthreads()",
        "half": "rank * 32",
        "more": "",
    },
)
LAST_CLUSTER = (
    """s[8 + t] = t;
    cluster_sync();
    if (rank == {writer}) x[b / 2 * 32 + t] = s[8 + t] + *peer(s + 8 + t, 1 - rank);
    {written};
    if (rank == 0 && t == 0) {{
      {release};
      const uint32_t is_last = atomicAdd(f, 1) == gridDim.x / 2 - 1;
      {acquire};
      for (int to = 0; to < 2; ++to) *peer(s, to) = is_last;
    }}
    cluster_sync();
    if (!s[0]) return;
    uint32_t sum = 0;
    for (int n = rank; n < gridDim.x / 2; n += 2) sum += x[n * 32 + t];
    s[8 + t] = sum;
    __syncthreads();
    out[rank * 32 + t] = s[39 - t];
    {more};""",
    {
        "writer": 0,
        "written": "__syncthreads()",
        "release": "__threadfence()",
        "acquire": "__threadfence()",
        "more": "",
    },
)
SHARED_LIST = (
    """if (t == 0) s[0] = 0;
    {start};
    if (t < 16) out[b / 2 * 32 + {draw}(peer(s, 0), 1)] = t;
    {end};""",
    {"start": "cluster_sync()", "draw": "atomicAdd", "end": "cluster_sync()"},
)
REMOTE_SLOTS = (
    """cluster_sync();
    if (t == 0) {{ const uint32_t slot = atomicAdd(f, 1); if ({chosen}) *peer(s + slot, rank ^ 1) = 1; }}
    {end};""",
    {"chosen": "slot == 5 && b < 3", "end": "cluster_sync()"},
)
LOCK = (
    """if (t == 0) s[0] = s[1] = 0;
    cluster_sync();
    if (t < 4) {{
      while (atomicCAS({lock}, 0, 1)) {{}}
      {fence};
      *{data} += 1;
      {fence};
      atomicExch({lock}, 0);
    }}
    cluster_sync();""",
    {
        "lock": "peer(s, 0)",
        "data": "peer(s + 1, 0)",
        "fence": 'asm volatile("fence.acq_rel.cluster;" ::: "memory")',
    },
)
CLUSTER_FENCE = LOCK[1]["fence"]
GPU_FENCE = CLUSTER_FENCE.replace("cluster", "gpu")
RELAXED_SYNC = 'asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory")'
NOT_VERIFIED = "unknown|data-race|early-exit|early-access"


@pytest.mark.parametrize(
    ("kernel", "changes", "expected"),
    [
        (SCHEDULER, {}, "verified"),
        (SCHEDULER, {"start": "", "relay": "s[0] = tile", "read": "*peer(s, 0)"}, "verified"),
        (SCHEDULER, {"start": ""}, "early-access"),
        (SCHEDULER, {"draw": "atomicAdd_block"}, "data-race"),
        (SCHEDULER, {"first": RELAXED_SYNC}, "data-race"),
        (SCHEDULER, {"second": "__syncthreads()"}, "data-race"),
        (SCHEDULER, {"inner": ""}, "data-race"),
        (SCHEDULER, {"half": "0"}, "data-race"),
        (SCHEDULER, {"more": "if (tile == 2 && b == 3) x[999] = *peer(s + 8 + t, 0)"}, NOT_VERIFIED),
        (
            SCHEDULER,
            {"more": "if (tile == 2 && b / 2 == 1 && !t) { __syncwarp(1); out[999] = rank; }"},
            NOT_VERIFIED,
        ),
        (SCHEDULER, {"more": "if (tile == 2 && b / 2 == 1 && !t) atomicAdd_block(f + 1, 1)"}, NOT_VERIFIED),
        (LAST_CLUSTER, {}, "verified"),
        (
            LAST_CLUSTER,
            {"writer": 1, "written": "__threadfence(); cluster_sync()", "release": ""},
            "verified",
        ),
        (
            LAST_CLUSTER,
            {"writer": 1, "written": "cluster_sync()", "release": "", "acquire": GPU_FENCE},
            "data-race",
        ),
        (
            LAST_CLUSTER,
            {"release": CLUSTER_FENCE, "acquire": GPU_FENCE},
            "data-race",
        ),
        (LAST_CLUSTER, {"acquire": CLUSTER_FENCE}, "data-race"),
        (LAST_CLUSTER, {"more": "if (b == 2 && t == 0) *peer(s + 1, 1) = 0"}, NOT_VERIFIED),
        (SHARED_LIST, {}, "verified"),
        (SHARED_LIST, {"draw": "atomicAdd_block"}, "data-race"),
        (SHARED_LIST, {"end": ""}, "early-exit"),
        (REMOTE_SLOTS, {}, "verified"),
        (REMOTE_SLOTS, {"end": ""}, NOT_VERIFIED),
        (REMOTE_SLOTS, {"end": RELAXED_SYNC}, NOT_VERIFIED),
        (LOCK, {}, "verified"),
        (LOCK, {"lock": "s", "data": "(s + 1)", "fence": "__threadfence_block()"}, "verified"),
        (LOCK, {"lock": "f", "data": "x", "fence": "__threadfence()"}, "verified"),
        (LOCK, {"fence": "__threadfence_block()"}, "data-race"),
        (LOCK, {"lock": "f", "data": "x"}, "data-race"),
        (LOCK, {"lock": "s"}, "data-race"),
    ],
)
def test_contenders_in_clusters(kernel, changes, expected):
    verifier = verify(IN_CLUSTER + kernel[0].format(**kernel[1] | changes), 8, 32, 2, budgets=BUDGETS)
    assert outcome(verifier) in expected.split("|"), verifier.verification


APPEND = "out[{draw}(f, 1)] = t; {more};", {"draw": "atomicAdd_system", "more": ""}
TILES = (
    """while (true) {{
      if (t == 0) s[0] = {draw}(f, 1);
      __syncthreads();
      const uint32_t tile = s[0];
      __syncthreads();
      if (tile >= 12) return;
      out[tile * 32 + t] += x[t];
      {more};
    }}""",
    {"draw": "atomicAdd_system", "more": ""},
)
LAST_BLOCK = (
    """if (t) return;
    x[b] = 1;
    {release}();
    if (atomicAdd_system(f, 1) != 7) return;
    {acquire}();
    *out = *(uint32_t*)(*(uint64_t*)(f + 2)) + *(uint32_t*)(*(uint64_t*)(f + 4));""",
    {"release": "__threadfence_system", "acquire": "__threadfence_system"},
)
DEVICE_LOCK = (
    """if (t > 1) return;
    while (atomicCAS{scope}({lock}, 0, 1)) {{}}
    __threadfence{fence}();
    *{data} += 1;
    __threadfence{fence}();
    atomicExch{scope}({lock}, 0);""",
    {"scope": "_system", "fence": "_system", "lock": "f", "data": "out"},
)
OWN_LOCK = {"scope": "", "fence": "", "lock": "x"}


@pytest.mark.parametrize(
    ("kernel", "changes", "expected"),
    [
        (APPEND, {}, "verified"),
        (APPEND, {"draw": "atomicAdd"}, "data-race"),
        (("x[1 + atomicAdd(x, 1)] = t;", {}), {}, "verified"),
        (TILES, {}, "verified"),
        (TILES, {"draw": "atomicAdd"}, "data-race"),
        (TILES, {"more": "if (tile < 2 && t == 0) atomicAdd_system(f + 1, 1)"}, "verified"),
        (TILES, {"more": "if (tile < 2 && t == 0) atomicAdd(f + 1, 1)"}, NOT_VERIFIED),
        (LAST_BLOCK, {}, "verified"),
        (LAST_BLOCK, {"release": "__threadfence"}, "data-race"),
        (LAST_BLOCK, {"acquire": "__threadfence"}, "data-race"),
        (DEVICE_LOCK, {}, "verified"),
        (DEVICE_LOCK, OWN_LOCK | {"data": "(x + 1)"}, "verified"),
        (DEVICE_LOCK, OWN_LOCK, "data-race"),
        (DEVICE_LOCK, {"fence": ""}, "data-race"),
        (DEVICE_LOCK, {"scope": ""}, "data-race"),
    ],
)
def test_contenders_on_two_devices(kernel, changes, expected):
    """Each device has its own `x`, and `f` holds the addresses of both from its third word on."""
    verifier, binary = Verifier(budgets=BUDGETS), build(kernel[0].format(**kernel[1] | changes))
    *own, f, out = (verifier.allocate(4096, fill=0) for _ in range(4))
    verifier.write(f, np.array([0, *(x.address for x in own)], np.uint64))
    with contextlib.suppress(LaunchError):
        verifier.launch(*(Launch(binary, "k", 4, 32, (x, f, out), device=n) for n, x in enumerate(own)))
    assert outcome(verifier) in expected.split("|"), verifier.verification
