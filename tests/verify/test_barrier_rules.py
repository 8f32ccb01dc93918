"""What the manual leaves undefined about barriers and copies. Each kernel has a faulty and a correct form."""

import pytest

from tests.verify.bodies import outcome, verify

PRELUDE = """
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")
#define WAIT(form, phase) PTX("{ .reg .pred p; L: mbarrier.try_wait" form ".b64 p, [%0], %1;" \\
                              "@!p bra L; }" :: "l"(&bar), phase)
#define INIT(count) if (t == 0) init(&bar, count); cluster_sync();
auto in = [](void* pointer, uint32_t rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(pointer) : "r"(rank));
  return (uint32_t*)pointer;
};
"""
ASYNC = ".shared::cluster.mbarrier::complete_tx::bytes"


def run(body, choice, grid, block, **options):
    return verify(PRELUDE + body.replace("$", choice), grid, block, (grid, 1, 1), **options)


# The blocks of the one cluster, their threads, the rule, a body, and its faulty and correct choice for `$`.
FAULTS = {
    "parity as a state": (
        1,
        2,
        "invalid-barrier",
        "INIT(2) auto state = arrive(&bar); $;",
        'WAIT("", "l"(0ull))',
        'WAIT("", "l"(state))',
    ),
    "state as a parity": (
        1,
        2,
        "deadlock",
        """INIT(2) for (int i = 0; i < 2; i++) {
        uint32_t state = arrive(&bar); WAIT(".parity", "r"($)); }""",
        "state",
        "i",
    ),
    "state of another mbarrier": (
        1,
        1,
        "invalid-barrier",
        """INIT(1) init((uint64_t*)s, 1);
        uint64_t states[] = {arrive(&bar), arrive((uint64_t*)s)}; WAIT("", "l"(states[$]));""",
        "1",
        "0",
    ),
    "load of an mbarrier": (
        1,
        1,
        "uninitialized-read",
        "INIT(1) arrive(&bar); $ *out = *(volatile uint32_t*)&bar;",
        "",
        'PTX("mbarrier.inval.b64 [%0];" :: "l"(&bar)); bar = *x;',
    ),
    "init in another block": (
        2,
        1,
        "invalid-barrier",
        'cluster_sync(); PTX("mbarrier.init.b64 [%0], 1;" :: "l"(in(&bar, $))); cluster_sync();',
        "b ^ 1",
        "b",
    ),
    "state from another block": (
        2,
        1,
        "invalid-barrier",
        """INIT(1) uint64_t state;
        PTX("mbarrier.arrive.b64 $, [%1];" : "=l"(state) : "l"(in(&bar, b ^ 1))); cluster_sync();""",
        "%0",
        "_",
    ),
    "no phase waits for 0 bytes": (
        1,
        2,
        "data-race",
        """INIT(1)
        if (t) { expect_bytes(&bar, $); wait(&bar, 0); *out = *x; }
        else { *x = 1; __threadfence_block();
               PTX("mbarrier.complete_tx.b64 [%0], $;" :: "l"(&bar)); }""",
        "0",
        "4",
    ),
    "nor for an empty copy": (
        1,
        2,
        "overtaken-wait",
        """INIT(1)
        if (t == 0) wait(&bar, 1), bulk_load(s, x, *f + $, &bar);
        if (t == 1) expect_bytes(&bar, $), wait(&bar, 0);""",
        "0",
        "16",
    ),
    "inval before copies arrive": (
        1,
        1,
        "copy-in-flight",
        """INIT(1) copy16(s, x);
        PTX("cp.async.mbarrier.arrive.noinc.b64 [%0];" :: "l"(&bar)); $
        PTX("mbarrier.inval.b64 [%0];" :: "l"(&bar));""",
        "",
        "wait(&bar, 0);",
    ),
    "st.async without a cluster": (
        1,
        1,
        "invalid-copy",
        "INIT(1) $",
        f"""PTX("st.async{ASYNC}.u32 [%0], 1, [%1];"
        :: "r"(shared(s)), "r"(shared(&bar)));""",
        "*s = 1;",
    ),
    "bulk copy within a block": (
        1,
        1,
        "invalid-copy",
        """*(uint4*)s = {}; proxy_fence(); INIT(1)
        expect_bytes(&bar, 16); $ wait(&bar, 0);""",
        """PTX("cp.async.bulk.shared::cluster.shared::cta"
        ".mbarrier::complete_tx::bytes [%0+16], [%0], 16, [%1];" :: "r"(shared(s)), "r"(shared(&bar)));""",
        "bulk_load(s, x, 16, &bar);",
    ),
    "prefetch size": (
        1,
        1,
        "invalid-copy",
        'PTX("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(x), "r"(*f + $));',
        "20",
        "32",
    ),
    "prefetch address": (
        1,
        1,
        "misaligned-access",
        'PTX("cp.async.bulk.prefetch.L2.global [%0], 16;" :: "l"(x + $));',
        "1",
        "4",
    ),
    "stores of other data by one instruction": (
        1,
        2,
        "copy-in-flight",
        """for (int i = 0; i < 2 + *f; i++) {
        ((uint2*)s)[t] = ((uint2*)x)[2 * i + t]; proxy_fence(); __syncwarp();
        if (t == i) bulk_store(out, s, 16), bulk_commit(), $<0>();
        __syncwarp(); }""",
        "bulk_wait_read",
        "bulk_wait",
    ),
    "exit after a relaxed arrival": (
        2,
        1,
        "early-exit",
        """*s = 1; cluster_sync(); uint32_t v = *in(s, b ^ 1);
        PTX("barrier.cluster.arrive.$; barrier.cluster.wait;" ::); out[b] = v;""",
        "relaxed",
        "release",
    ),
    "exit before a reduction lands": (
        2,
        1,
        "early-exit",
        """*s = 0; cluster_sync(); atomicAdd(in(s, b ^ 1), 1);
        PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::); $""",
        "",
        "while (!RELAXED(s)) {}",
    ),
    "a cluster barrier waits for the warp": (
        2,
        2,
        "deadlock",
        """PTX("barrier.cluster.arrive;" ::);
        if (t == $) while (!ACQUIRE(f + b)) {}
        PTX("barrier.cluster.wait;" ::); if (t == 0) RELEASE(f + b, 1);""",
        "1",
        "2",
    ),
    "a count includes exited warps": (
        1,
        96,
        "deadlock",
        """if (t >= $) return;
        if (t < 32) PTX("barrier.sync 1;" ::); else PTX("barrier.sync 1, 96;" ::);""",
        "64",
        "96",
    ),
    "two reductions at one barrier": (
        1,
        64,
        "invalid-barrier",
        """
        if (t < 32) PTX("{ .reg .pred p; barrier.red.or.pred p, 1, 1; }" ::);
        else PTX("{ .reg .pred q; barrier.red.$.pred q, 1, 1; }" ::);""",
        "and",
        "or",
    ),
    "ldmatrix outside its block's memory": (
        1,
        32,
        "out-of-bounds",
        """s[t] = 1; __syncwarp();
        PTX("ldmatrix.sync.aligned.m8n8.x1.b16 {%0}, [%1];" : "=r"(out[t]) : "l"($ + t % 8 * 4));""",
        "x",
        "s",
    ),
    "zeros that come by ldmatrix": (
        1,
        32,
        "uninitialized-read",
        """s[t] = x[t]; $ __syncwarp();
        uint32_t mask, value = ((volatile uint32_t*)s)[32 + t];
        PTX("ldmatrix.sync.aligned.m8n8.x1.b16 {%0}, [%1];" : "=r"(mask) : "l"(s + t % 8 * 4));
        out[t] = mask ? value : 0;""",
        "",
        "s[32 + t] = 1;",
    ),
    "a narrow scope after two wide ones": (
        2,
        2,
        "data-race",
        """
        if (b == 0) { if (t == 0) { atomicAdd(x, 1); RELEASE(f, 1); } }
        else if (t == 0) { while (!ACQUIRE(f)) {} atomicAdd(x, 1); SET(f + 1, 1); }
        else { while (!RELAXED(f + 1)) {} $(x, 1); }""",
        "atomicAdd_block",
        "atomicAdd",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_only_the_faulty_form_is_reported(name):
    grid, block, rule, body, faulty, correct = FAULTS[name]
    assert outcome(run(body, faulty, grid, block)) == rule
    assert outcome(run(body, correct, grid, block)) == "verified"


# The blocks, the threads, words of the assumption, a body, and its choices that do and do not need it.
ASSUMED = {
    "no wait": (1, 1, "no wait has seen", "INIT(1) arrive(&bar); $ arrive(&bar);", "", "wait(&bar, 0);"),
    "all drop": (
        1,
        2,
        "drop out",
        'INIT($) PTX("mbarrier.arrive_drop.b64 _, [%0];" :: "l"(&bar));',
        "2",
        "3",
    ),
    "two __syncthreads": (
        1,
        64,
        "different `__syncthreads()`",
        """if (t < 32) PTX("$.sync 0;" ::);
        else PTX("$.cta.sync 0;" ::);""",
        "bar",
        "barrier",
    ),
    "two arrivals of one warp": (
        1,
        64,
        "arrives twice",
        'if (t < 32) PTX("bar.arrive 1, 64;" ::); if (t / 32 == $) PTX("bar.sync 1, 64;" ::);',
        "0",
        "1",
    ),
    "narrow wait": (
        2,
        1,
        "scope `.cta` acquires",
        f"""INIT(1) expect_bytes(&bar, 4);
        PTX("st.async{ASYNC}.u32 [%0], 1, [%1];" :: "r"(in_block(s, b ^ 1)), "r"(in_block(&bar, b ^ 1)));
        WAIT(".parity.acquire.$", "r"(0)); out[b] = *s;""",
        "cta",
        "cluster",
    ),
    "red.async to its own block": (
        2,
        1,
        "its own block",
        f"""*s = 0; INIT(1) expect_bytes(&bar, 4);
        PTX("red.async.relaxed.cluster{ASYNC}.add.u32 [%0], 1, [%1];"
            :: "r"(in_block(s, $)), "r"(in_block(&bar, $)));
        WAIT(".parity.acquire.cluster", "r"(0));""",
        "b",
        "b ^ 1",
    ),
    "early write": (1, 1, "written before", '$ PTX("griddepcontrol.wait;" ::); *x = 1;', "*out = 1;", ""),
}


@pytest.mark.parametrize("name", ASSUMED)
def test_what_only_the_hardware_allows_is_listed_and_is_not_strict(name):
    grid, block, words, body, needs, does_not = ASSUMED[name]
    verification = run(body, needs, grid, block).verification
    assert verification.verdict == "verified"
    assert [fact for fact in verification.assumptions if words in fact]
    assert outcome(run(body, needs, grid, block, strict=True)) != "verified"
    assert outcome(run(body, does_not, grid, block, strict=True)) == "verified"


def test_an_empty_copy_leaves_the_phases_alone():
    body = """INIT(1) for (int i = 0; i < 3; i++)
        expect_bytes(&bar, *f), bulk_load(s, x, *f, &bar), wait(&bar, i % 2);"""
    assert outcome(run(body, "", 1, 1)) == "verified"
