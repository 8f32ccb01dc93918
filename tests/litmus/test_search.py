"""The search prunes hard, so it is held to one that prunes nothing, and to plain interleaving."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ptxgen.litmus import decide
from ptxgen.litmus.axioms import AXIOMS
from ptxgen.litmus.search import Search
from tests.litmus.writing import litmus

ACCESSES = [
    "ld.weak {register}, {location}",
    "ld.relaxed.cta {register}, {location}",
    "ld.acquire.gpu {register}, {location}",
    "st.weak {location}, {value}",
    "st.relaxed.cta {location}, {value}",
    "st.release.gpu {location}, {value}",
    "atom.acq_rel.gpu.exch {register}, {location}, {value}",
]
STEP = st.tuples(st.sampled_from(ACCESSES), st.sampled_from("xy"))
PROGRAMS = st.lists(st.lists(STEP, min_size=1, max_size=2), min_size=2, max_size=2)
SHOWN = "locations [0:r0; 0:r1; 1:r0; 1:r1; x; y]"


def build(program, between=";", target="0 == 0"):
    threads = [
        between.join(
            form.format(register=f"r{i}", location=x, value=1 + 2 * t + i) for i, (form, x) in enumerate(own)
        )
        for t, own in enumerate(program)
    ]
    return litmus(*threads, final=f"{SHOWN} exists ({target})")


def interleavings(program, positions=(0, 0), state=(0,) * 6):
    if positions == tuple(map(len, program)):
        yield state
    for thread, at in enumerate(positions):
        if at < len(program[thread]):
            form, location = program[thread][at]
            after, cell = list(state), 4 + "xy".index(location)
            if "{register}" in form:
                after[2 * thread + at] = state[cell]
            if "{value}" in form:
                after[cell] = 1 + 2 * thread + at
            onward = tuple(position + (index == thread) for index, position in enumerate(positions))
            yield from interleavings(program, onward, tuple(after))


@settings(max_examples=60)
@given(PROGRAMS)
def test_pruning_loses_and_adds_no_outcome(program):
    test = build(program)
    candidates = Search(test).executions(waived=set(AXIOMS) - {"coherence"})
    consistent = (e for e in candidates if not any(axiom.broken_by(e) for axiom in AXIOMS.values()))
    outcomes = set(decide(test).outcomes)
    assert outcomes == {outcome for execution in consistent for outcome in execution.outcomes()}
    assert outcomes >= set(interleavings(program))


@settings(max_examples=40)
@given(PROGRAMS)
def test_strong_accesses_between_sc_fences_only_interleave(program):
    strong = [
        [(f.replace("weak", "relaxed.gpu").replace("cta", "gpu"), x) for f, x in own] for own in program
    ]
    assert set(decide(build(strong, "; fence.sc.gpu;")).outcomes) == set(interleavings(program))


@settings(max_examples=80)
@given(PROGRAMS, st.lists(st.integers(0, 4), min_size=3, max_size=3))
def test_every_refutation_is_a_closed_cycle(program, values):
    decision = decide(build(program, target=r"0:r0 == {} /\ 1:r1 == {} /\ x == {}".format(*values)))
    assert decision.allowed == any(
        decision.test.may_satisfy(decision.test.target, o) for o in decision.outcomes
    )
    if decision.refutation:
        assert decision.refutation.cycles
        for cycle in decision.refutation.cycles.values():
            assert [edge.target for edge in cycle] == [edge.source for edge in cycle[1:] + cycle[:1]]
