"""A few of the random kernels. `make random-kernels` runs many more."""

import random
from collections import Counter, defaultdict

import pytest
from click.testing import CliRunner

from ptxgen import Budgets
from ptxgen.binary import Binary
from ptxgen.diagnostics.verdict import Verification
from ptxgen.ptx.targets import Target
from ptxgen.verify.inputs.tools import assemble
from tests.verify.random import cache, comparison
from tests.verify.random.__main__ import main
from tests.verify.random.generator import generate
from tests.verify.random.kernel import Kernel, Layout
from tests.verify.random.mutations import SMALL, mutated
from tests.verify.random.spelling import HEADER, Spelling

SEEDS = range(50)
SPECIALISED_SEEDS = range(51, 200, 3)


@pytest.mark.parametrize("seeds", [SEEDS, SPECIALISED_SEEDS], ids=["any", "specialised"])
def test_the_verifier_agrees_with_plain_enumeration(seeds):
    results = {seed: comparison.compare(generate(seed)) for seed in seeds}
    assert {seed: result.disagreement for seed, result in results.items() if result.disagreement} == {}
    # Deciding nothing would agree too.
    outcomes = Counter(result.outcome for result in results.values())
    assert outcomes["unknown"] + outcomes["too large"] <= len(seeds) // 5, outcomes
    assert min(outcomes["verified"], outcomes["fault"]) >= len(seeds) // 4, outcomes


def test_ptxas_takes_the_kernels():
    entries = (Spelling(generate(seed)).ptx.replace(" k(", f" k{seed}(") for seed in SPECIALISED_SEEDS)
    ptx = HEADER + "".join(entry.removeprefix(HEADER) for entry in entries)
    assert len(assemble(Binary("k.ptx", Target(90), ptx)).registers) == len(SPECIALISED_SEEDS)


@pytest.mark.parametrize(
    ("seed", "pattern"),
    [
        pytest.param(596, "equal_flags", id="a poll can read either of two equal stores"),
        pytest.param(2009, "cas_update", id="a cas loop never ends in some other order"),
        pytest.param(292, "two_protocols", id="a word changes between two reads of a poll"),
    ],
)
def test_faults_that_a_shortcut_can_hide(seed, pattern):
    kernel = generate(seed)
    assert (kernel.pattern, comparison.compare(kernel).outcome) == (pattern, "fault")


LANES, BLOCKS, CLUSTER = Layout(1, lanes=2), Layout(2), Layout(2, cluster=2)
SIGNAL = "bne me, 0, A; st.weak x[0], 7; st.release.gpu f[0], 1; goto End; A:"
CLEARED = "bne t, 0, Ready; st.weak s_x[0], 0; Ready:; barrier.sync 0"
REMOTE = """st.weak s_x[0], 0; cluster.arrive.release; cluster.wait; red.relaxed.gpu.add s_x[0]@0, 1;
    cluster.arrive"""
# fmt: off
FOUND = {
    "a racy value stays in shared memory": (LANES, "verified", f"""
        {CLEARED}; ld.weak v, s_x[0]; st.relaxed.gpu s_x[0], v"""),
    "racy values are no equal stores": (LANES, "fault", f"""
        {CLEARED}; ld.weak v, s_x[0]; add v, v, 1; st.weak s_x[0], v"""),
    "a lane goes round a warp barrier": (LANES, "fault", """
        beq t, 0, A; bar.warp.sync -1; A:; st.weak x[t], 1"""),
    "a lane returns before a warp barrier": (LANES, "verified", """
        beq t, 0, End; bar.warp.sync -1; st.weak x[t], 1"""),
    "a spin gives up, and then asserts": (BLOCKS, "verified", f"""{SIGNAL};
        L:; ld.acquire.gpu r, f[0]; bne r, 0, B; timeout.count 50, B; goto L; B:; bne r, 1, Trap"""),
    "... after a look that needs a search": (BLOCKS, "unknown", f"""{SIGNAL};
        ld.acquire.gpu r, f[0]; beq r, 0, L; red.relaxed.gpu.add x[1], 1;
        L:; ld.acquire.gpu r, f[0]; bne r, 0, B; timeout.count 50, B; goto L; B:; bne r, 1, Trap"""),
    "... and asserts too much": (BLOCKS, "fault", f"""{SIGNAL}; ld.relaxed.gpu early, f[0];
        L:; ld.acquire.gpu r, f[0]; bne r, 0, B; timeout.count 50, B; goto L; B:; bne r, early, Trap"""),
    "a spin loads its data on every pass": (BLOCKS, "verified", f"""
        {SIGNAL}; L:; ld.acquire.gpu r, f[0]; ld.weak v, x[0]; beq r, 0, L; st.weak x[1], v"""),
    "... and keeps it": (BLOCKS, "fault", f"""{SIGNAL}; mov w, 0;
        L:; ld.acquire.gpu r, f[0]; mov u, w; ld.weak w, x[0]; beq r, 0, L; st.weak x[1], u"""),
    "... and gives up with it": (BLOCKS, "fault", f"""{SIGNAL}; L:; ld.acquire.gpu r, f[0]; ld.weak v, x[0];
        bne r, 0, B; timeout.count 50, B; goto L; B:; st.weak x[1], v"""),
    "a spin that gives up skips an assertion": (BLOCKS, "verified", f"""{SIGNAL};
        L:; ld.acquire.gpu r, f[0]; bne r, 0, B; timeout.count 50, End; goto L;
        B:; ld.weak v, x[0]; bne v, 7, Trap"""),
    "only a first look acquires": (BLOCKS, "fault", f"""{SIGNAL}; ld.acquire.gpu r, f[0]; beq r, 2, B;
        L:; ld.relaxed.gpu r, f[0]; beq r, 0, L; B:; ld.weak v, x[0]; st.weak x[1], v"""),
    "a spin asserts on every pass": (BLOCKS, "fault", f"""{SIGNAL.replace("weak", "relaxed.gpu")};
        L:; ld.acquire.gpu r, f[0]; ld.relaxed.gpu v, x[0]; bne v, 7, Trap; beq r, 0, L"""),
    "a load follows a cas that may fail": (BLOCKS, "verified", """atom.relaxed.gpu.cas r, x[0], 0, 1;
        ld.weak v, x[0]; st.weak f[me], v"""),
    "a cas that fails races with a store": (BLOCKS, "fault", """bne me, 0, A; st.weak x[0], 0; A:;
        atom.relaxed.gpu.cas r, x[0], 0, 1"""),
    "... or could come before a load": (BLOCKS, "fault", """bne me, 0, A; ld.weak v, x[0]; st.weak f[0], v;
        A:; atom.relaxed.gpu.cas r, x[0], 0, 1"""),
    "... and leave its own value": (LANES, "fault", """add mine, me, 1; atom.relaxed.gpu.cas r, x[0], 0, mine;
        barrier.sync 0; ld.weak v, x[0]; beq v, 2, Trap"""),
    "a spin is followed by a copy of an unwritten word": (BLOCKS, "verified", f"""{SIGNAL};
        L:; ld.acquire.gpu r, f[0]; bne r, 0, B; timeout.count 50, End; goto L;
        B:; ld.weak v, s_x[0]; st.weak s_x[0], v"""),
    "a spin has lost its load": (BLOCKS, "fault", f"{SIGNAL}; ld.acquire.gpu r, f[0]; L:; beq r, 0, L"),
    "a racy value meets a bound of zero": (BLOCKS, "fault", """
        st.weak x[me], 1; ld.weak v, x[0]; bge v, 0, End; st.weak f[0], 1"""),
    "a first look outlasts a cas that may quit": (BLOCKS, "fault", """ld.weak old, x[0]; add mine, old, 1;
        L:; mov guess, old; add new, guess, mine; atom.relaxed.gpu.cas old, x[0], guess, new;
        blt old, guess, L"""),
    "a maximum looks first": (BLOCKS, "verified", """add mine, me, 1; ld.weak old, x[0];
        L:; bge old, mine, End; mov guess, old; atom.relaxed.gpu.cas old, x[0], guess, mine;
        bne old, guess, L"""),
    "a store races with a value that does not last": (LANES, "fault", """bne me, 0, A; st.weak x[0], 2;
        st.weak x[0], 1; goto End; A:; st.weak x[0], 1"""),
    "a ballot of unwritten values is no padding": (LANES, "fault", """
        ld.weak v, s_x[t]; vote.ballot v, v; st.weak x[t], v"""),
    "... nor is a flag that one selects": (LANES, "fault", """
        ld.weak v, s_x[t]; vote.any v, v; st.weak x[t], v"""),
    "a lane polls again for its neighbour's sake": (Layout(2, lanes=2), "verified", """bne b, 0, L;
        atom.release.gpu.exch unused, f[t], 1; goto End;
        L:; ld.relaxed.gpu r, f[t]; vote.ballot go, r; bne go, 3, L"""),
    "a look at a flag reuses the register of an address": (Layout(1), "verified", """st.weak s_x[t], 7;
        st.weak s_f[t], 1; ld.acquire.gpu r, s_f[t]; beq r, 0, A; ld.relaxed.gpu v, s_x[t];
        bne v, 7, Trap; A:"""),
    "a block exits under a reduction": (CLUSTER, "fault", f"{REMOTE}.relaxed; cluster.wait"),
    "... or after it": (CLUSTER, "verified", f"{REMOTE}.release; cluster.wait"),
}
# fmt: on


@pytest.mark.parametrize("name", FOUND)
def test_kernels_on_which_the_two_once_disagreed(name):
    layout, outcome, code = FOUND[name]
    kernel = Kernel(name, layout, tuple(map(str.strip, code.split(";"))), defaultdict(lambda: layout.threads))
    assert comparison.compare(kernel)[:2] == (outcome, "")


@pytest.mark.parametrize(
    ("seed", "pattern"),
    [
        pytest.param(2782, "look_back", id="a time-out traps at the end of a look-back"),
        pytest.param(5701, "tagged_slot", id="an atomic that adds nothing has no order with a store"),
        pytest.param(7156, "tagged_slot", id="a poll that goes round has not passed on an old value"),
        pytest.param(14564, "cas_update", id="a `cas` fails on the value that the word starts with"),
    ],
)
def test_correct_kernels_that_a_shortcut_can_blame(monkeypatch, seed, pattern):
    monkeypatch.setattr(comparison, "BUDGETS", Budgets())
    kernel = generate(seed)
    assert (kernel.pattern, comparison.compare(kernel).outcome) == (pattern, "verified")


def test_one_test_of_an_mbarrier_is_no_wait_that_a_read_could_be_stale_after():
    kernel = generate(10338)
    assert (kernel.pattern, comparison.compare(kernel).outcome) == ("loose_mix", "unknown")


def test_a_count_from_an_earlier_wait_expires_at_the_first_try():
    assert comparison.compare(generate(30325)).outcome in ("verified", "unknown")


ARGUED = {
    "slots in a block's range": (Layout(1, lanes=3), f"""{CLEARED}; mov slot, 0;
        beq me, 2, A; atom.relaxed.cta.add slot, s_x[0], 1; A:; barrier.sync 0;
        bne t, 0, B; ld.weak n, s_x[0]; atom.relaxed.gpu.add base, f[0], n; st.weak s_x[1], base; B:;
        barrier.sync 0; beq me, 2, End; ld.weak base, s_x[1]; add i, base, slot; st.weak x[i], me"""),
    "a list under a lock": (Layout(3), """L:; atom.acquire.gpu.cas r, f[0], 0, 1; bne r, 0, L;
        ld.weak n, f[1]; st.weak x[n], me; add n, n, 1; st.weak f[1], n; st.release.gpu f[0], 0"""),
}  # fmt: skip


@pytest.mark.parametrize("name", ARGUED)
def test_an_argument_agrees_with_plain_enumeration_on_mutants(name):
    layout, code = ARGUED[name]
    kernel = Kernel(name, layout, tuple(map(str.strip, code.split(";"))), defaultdict(lambda: layout.threads))
    assert comparison.compare(kernel) == ("verified", "", True)
    mutants = (mutated(random.Random(seed), kernel, SMALL) for seed in range(6))
    assert [mutant.lines for mutant in mutants if comparison.compare(mutant).disagreement] == []


def test_the_oracle_is_asked_once_for_each_kernel(monkeypatch, tmp_path):
    first, second = generate(0), generate(1)
    expected = cache.remembering(tmp_path)(first)
    monkeypatch.setattr(cache, "decide", lambda kernel: "asked")
    assert list(map(cache.remembering(tmp_path), (first, second))) == [expected, "asked"]


def test_a_wrong_verdict_is_shrunk_to_a_file_that_the_command_takes(monkeypatch, tmp_path, cli):
    monkeypatch.setattr(comparison, "verify", lambda kernel: Verification("verified"))
    ordinary = (seed for seed in SEEDS if seed % 3)
    seed = next(seed for seed in ordinary if comparison.compare(generate(seed)).disagreement.endswith("race"))
    result = CliRunner().invoke(main, ["--seed", str(seed), "--count", "1", "--out", str(tmp_path)])
    whole, shrunk = ((tmp_path / name).read_text() for name in (f"{seed}.ptx", f"{seed}-shrunk.ptx"))
    assert result.exit_code == 1
    assert shrunk in result.output
    assert len(shrunk.splitlines()) < len(whole.splitlines())
    assert "data-race" in cli(*shrunk.splitlines()[0].split()[2:]).output
