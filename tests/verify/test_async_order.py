"""Asynchronous work is over at once in a run, but the verdict must hold for any later time."""

import pytest

from tests.verify.bodies import check, outcome, verify


def reduce(operator, value):
    return f"""asm volatile("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes"
        ".{operator}.u32 [%0], {value}, [%1];" :: "r"(in_block(s, 1)), "r"(in_block(&bar, 1)) : "memory");"""


@pytest.mark.parametrize(
    ("size", "meanwhile", "wrong", "expected"),
    [
        (8, reduce("add", 2), "s[0] != 7", "verified"),
        (8, reduce("min", 2), "s[0] == 2", "trap"),
        (4, "v = atomicAdd(s, 1);", "v == 5", "trap"),
        (4, "v = *(volatile uint32_t*)s;", "v == 5", "trap"),
    ],
    ids=["add", "min", "atomic", "load"],
)
def test_a_reduction_from_another_block_can_come_first(size, meanwhile, wrong, expected):
    body = f"""uint32_t v = s[0] = 0; init(&bar, 1); cluster_sync();
        if (b == 0) {{ {reduce("add", 5)} }}
        else {{ expect_bytes(&bar, {size}); {meanwhile} wait(&bar, 0); if ({wrong}) __trap(); }}
        cluster_sync();"""
    assert outcome(verify(body, cluster=(2, 1, 1))) == expected


def test_increments_with_different_limits_do_not_commute():
    body = """for (int i = 0; i < 4; i++) s[i] = b ? 0 : 9;
        proxy_fence();
        asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.inc.u32 [%0], [%1], 16;"
                     :: "l"(x), "r"(shared(s)) : "memory");
        bulk_commit(); bulk_wait<0>(); cluster_sync(); if (*x == 1) __trap();"""
    assert outcome(verify(body, cluster=(2, 1, 1))) == "trap"


@pytest.mark.parametrize(
    ("block", "space", "expected"),
    [(0, "cta", "unfenced-bulk-copy"), (0, "cluster", "verified"), (1, "cta", "verified")],
)
def test_a_proxy_fence_covers_only_the_memory_that_it_names(block, space, expected):
    body = f"""cluster_sync();
        if (b == 0) asm volatile("st.shared::cluster.v4.u32 [%0], {{1, 2, 3, 4}};"
                                 :: "r"(in_block(s, 1)) : "memory");
        cluster_sync();
        if (b == {block}) asm volatile("fence.proxy.async.shared::{space};" ::: "memory");
        cluster_sync();
        if (b == 1) {{ bulk_store(out, s, 16); bulk_commit(); bulk_wait<0>(); }}"""
    assert outcome(verify(body, cluster=(2, 1, 1))) == expected


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("if (t == 0) *x = *out;", "verified"),
        ("if (t == 0) *out = 7;", "copy-in-flight"),
        ("__syncwarp(); if (t == 0) *out = 7;", "verified"),
    ],
)
def test_each_lane_of_a_repeated_bulk_store_writes(then, expected):
    store = "s[t] = 1; proxy_fence(); __syncwarp(); bulk_store(out, s, 128); bulk_commit(); bulk_wait<0>();"
    check(1, 32, expected, f"{store} {then}")


@pytest.mark.parametrize(
    ("then", "expected"), [("__shfl_sync(3, 0, 0);", "data-race"), ("__syncwarp();", "verified")]
)
def test_each_lane_of_a_repeated_bulk_store_must_follow_the_reads(then, expected):
    body = f"""((uint2*)s)[t] = {{}}; proxy_fence(); __syncwarp();
        if (b == 0) {{ if (t == 0) {{ *out = *x; RELEASE(f, 1); }} return; }}
        if (t == 0) while (!ACQUIRE(f)) {{}}
        {then} bulk_store(x, s, 16); bulk_commit(); bulk_wait<0>();"""
    check(2, 2, expected, body)
