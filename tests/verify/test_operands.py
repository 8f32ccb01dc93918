"""Operands for which PTX or CUDA promises nothing, each beside the nearest one that is allowed."""

from contextlib import suppress

import numpy as np
import pytest

from ptxgen.backend import Launch
from ptxgen.errors import LaunchError
from ptxgen.ptx.targets import Target
from ptxgen.verify.verifier import Verifier
from tests.verify.bodies import build, check, outcome, verify

STATE = """init(&bar, 1); uint64_t first = arrive(&bar); wait(&bar, 0);
    for (int i = 1; i < {}; i++) {{ arrive(&bar); wait(&bar, i & 1); }}
    asm volatile("{{.reg .pred p; L: mbarrier.test_wait.shared.b64 p, [%0], %1; @!p bra L;}}"
                 :: "r"(shared(&bar)), "l"(first) : "memory");"""
BYTES = """init(&bar, 1); for (int i = 0; i < 2; i++)
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], {};" :: "r"(shared(&bar)) : "memory");"""
PENDING = """init(&bar, 3); asm volatile("{{.reg .b64 q; mbarrier.arrive{}.shared.b64 q, [%1], 1;"
    "mbarrier.pending_count.b64 %0, q;}}" : "=r"(*out) : "r"(shared(&bar)) : "memory");"""
CALL = """struct F {{ static __device__ __noinline__ int twice(int v) {{ return 2 * v; }} }};
    int (*call)(int) = {}; asm volatile("" : "+l"(call)); *out = call(t) + F::twice(*x);"""
ROUNDED = "((char*)((uint64_t)x + {0} - 1 & -{0}))[4095] = 1;"

CASES = {
    "a state that is three phases old": (1, "invalid-barrier", STATE.format(3)),
    "... or one": (1, "verified", STATE.format(1)),
    "more bytes than an mbarrier counts": (1, "invalid-barrier", BYTES.format(1 << 19)),
    "... or fewer": (1, "verified", BYTES.format((1 << 19) - 1)),
    "the pending count of a plain arrival": (1, "invalid-barrier", PENDING.format("")),
    "... or of one that cannot complete": (1, "verified", PENDING.format(".noComplete")),
    "a search from beyond the mask": (1, "unknown", "out[__fns(*x | 1, 32 + *f, 1) & 31] = 1;"),
    "... or from its last bit": (1, "verified", "out[__fns(*x | 1, 31 + *f, 1) & 31] = 1;"),
    "a call of a small integer": (1, "unknown", CALL.format("(int (*)(int))2")),
    "... or of a function": (1, "verified", CALL.format("F::twice")),
    "a buffer that is taken to start on 512 bytes": (1, "out-of-bounds", ROUNDED.format(512)),
    "... or on 256": (1, "verified", ROUNDED.format(256)),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    check(1, *CASES[name])


@pytest.mark.parametrize(("then", "expected"), [("", "early-exit"), ("wait(&bar, 0);", "verified")])
def test_a_block_must_outlast_an_asynchronous_store_to_itself(then, expected):
    body = f"""init(&bar, 1); cluster_sync(); expect_bytes(&bar, 4);
        asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], 1, [%1];"
                     :: "r"(in_block(s, b)), "r"(in_block(&bar, b)) : "memory"); {then}"""
    assert outcome(verify(body, cluster=(2, 1, 1))) == expected


@pytest.mark.parametrize(
    "instructions",
    [
        "stmatrix.sync.aligned.m8n8.x1.b16 [%0], {%1};",
        "st.bulk [%0], 16, 0;",
        "{.reg .b32 m; tcgen05.alloc.cta_group::1.sync.aligned.b32 [%0], 32; bar.sync 0; ld.u32 m, [%0];"
        "tcgen05.dealloc.cta_group::1.sync.aligned.b32 m, 32;}",
    ],
    ids=["stmatrix", "st.bulk", "tcgen05.alloc"],
)
def test_some_instructions_reach_only_their_own_shared_memory(instructions):
    row = "0" if "alloc" in instructions else "t % 16 * 4"
    guard = "if (t < 16)" if "bulk" in instructions else ""
    body = f"""uint32_t* p = x;
        if (*f < 2) asm("mapa.u64 %0, %1, %2;" : "=l"(p) : "l"(s), "r"(b ^ *f));
        cluster_sync(); {guard} asm volatile("{instructions}" :: "l"(p + {row}), "r"(t) : "memory");
        cluster_sync();"""
    binary, outcomes = build(body, 100), []
    for where in range(3):  # its own block, the other block, and global memory
        verifier = Verifier(Target(100, "a"))
        buffers = [verifier.allocate(256, fill=0) for _ in range(3)]
        verifier.write(buffers[1], np.array([where], np.uint32))
        with suppress(LaunchError):
            verifier.launch(Launch(binary, "k", 2, 32, buffers, (2, 1, 1)))
        outcomes.append(outcome(verifier))
    assert outcomes == ["verified", "out-of-bounds", "out-of-bounds"]
