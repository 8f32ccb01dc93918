import copy
import json
import random
from pathlib import Path

import pytest

import ptxgen.msccl
from ptxgen.msccl import builtin_schedule, check_schedule
from ptxgen.msccl.checker import FINDINGS_PER_RULE
from ptxgen.msccl.model import STEP_TYPES, Chunk
from ptxgen.msccl.reader import parse_schedule
from tests.msccl.schedules import block, pair, schedule, xml

EXCHANGE = "s i0; rrc i0 >i0"
RELAY = [
    [block("s i0", send=1), block("r >i0", recv=1)],
    [block("rrcs i0 >i0", send=0, recv=0)],
]


def edited(old, new, ranks=None):
    return parse_schedule(xml(ranks or pair(EXCHANGE)).replace(old, new, 1), "test.xml")


def burst(messages, **options):
    sends = [f"s i{chunk}" for chunk in range(messages)]
    receives = [f"rrc i{chunk} >i{chunk}" for chunk in range(messages)]
    return schedule(pair(";".join(sends + receives)), chunks=messages, **options)


SOUND = {
    "exchange": schedule(pair(EXCHANGE)),
    "ordered only by messages": schedule(RELAY),
    "ordered by a dependency": schedule(pair("s i0; r >s0 !", "re s0 >i0 after 0.1"), scratch=1),
    "a chain of dependencies": schedule(
        pair("s i0; r >s0 !", "cpy s0 >s1 after 0.1 !", "re s0 >i0 after 1.0"), scratch=2
    ),
    "a nop": schedule(pair("s i0 !; r >s0 !", "nop after 0.1; re s0 >i0 after 0.0"), scratch=1),
    "two readers": schedule(pair("s i0; rrc i0 >o0", "cpy i0 >s0"), scratch=1, inplace=0),
    "unused operands out of range": schedule(pair("s i0 >s99; r s-7 >s0; re s0 >i0"), scratch=1),
    "both placements": schedule(pair("s i0; rrc i0 >o0"), outofplace=1),
    "a burst that LL holds": burst(8, proto="LL"),
    "a burst that Simple holds": burst(2),
    "a peer that is never used": schedule(
        [
            [*rank, block("cpy i0 >s0 after 0.1", send=1 - r, chan=1)]
            for r, rank in enumerate(pair(EXCHANGE + " !"))
        ],
        scratch=1,
    ),
}

FAULTY = [
    ("bad-numbering", edited('ngpus="2"', 'ngpus="3"')),
    ("bad-numbering", edited('<gpu id="1"', '<gpu id="0"')),
    ("bad-numbering", edited('<tb id="0"', '<tb id="1"')),
    ("bad-numbering", edited('s="1" type', 's="2" type')),
    ("wrong-buffer-size", edited('i_chunks="1"', 'i_chunks="2"')),
    ("wrong-buffer-size", schedule(pair(EXCHANGE), coll="alltoall", chunks=3)),
    ("bad-connection", edited('send="1"', 'send="0"')),
    ("bad-connection", edited('send="1"', 'send="2"')),
    ("bad-connection", edited('send="1"', 'send="-1"')),
    ("bad-connection", edited('recv="1"', 'recv="-1"')),
    ("bad-connection", edited('chan="0"', 'chan="2"')),
    ("bad-connection", edited('send="-1"', 'send="1"', RELAY)),
    ("misplaced-nop", schedule(pair("s i0 !; nop; rrc i0 >i0 after 0.0"))),
    ("misplaced-nop", schedule(pair("s i0 !; nop after 0.0; rrc i0 >i0"))),
    ("misplaced-nop", schedule(pair("s i0 !; rrc i0 >i0; nop after 0.0"))),
    ("empty-step", schedule(pair(EXCHANGE + "; cpy i0 >i0 x0"))),
    ("chunk-out-of-bounds", schedule(pair("s i0; rrc i0 >i1"))),
    ("chunk-out-of-bounds", schedule(pair("s i0; rrc i-1 >i0"))),
    ("chunk-out-of-bounds", schedule(pair("s i1 x2; rrc i0 >i0 x2"), chunks=2)),
    ("chunk-out-of-bounds", edited('i_chunks="1"', 'i_chunks="0"')),
    ("bad-dependency", schedule(pair(EXCHANGE + " after 1.0"))),
    ("bad-dependency", schedule(pair(EXCHANGE + " after 0.5"))),
    ("bad-dependency", schedule(pair("s i0; r >s0", "re s0 >i0 after 0.1"), scratch=1)),
    ("bad-dependency", schedule(pair("s i0 !; nop after 0.0 !; rrc i0 >i0 after 0.1"))),
    ("count-mismatch", schedule(pair("s i0 x2; rrc i0 >i0"), chunks=2)),
    ("unpaired-message", schedule(pair("s i0; s i0; rrc i0 >i0"))),
    ("unpaired-message", schedule(pair("rrc i0 >i0"))),
    ("unpaired-message", edited('chan="0"', 'chan="1"')),
    ("schedule-deadlock", schedule(pair("rrc i0 >i0; s i0"))),
    ("schedule-deadlock", schedule(pair("s i0 after 1.0 !; r >i0", "cpy i0 >i0 after 0.0 !"))),
    ("schedule-deadlock", schedule(pair("s i0 after 0.1; rrc i0 >i0 !"))),
    ("schedule-deadlock", burst(3)),
    ("schedule-deadlock", burst(9, proto="LL128")),
    ("chunk-race", schedule(pair("s i0; r >s0 !", "re s0 >i0"), scratch=1)),
    ("chunk-race", schedule(pair("s i0 !; r >s0", "re s0 >i0 after 0.0"), scratch=1)),
    ("chunk-race", schedule(pair(EXCHANGE, "cpy i0 >s0"), scratch=1)),
    ("chunk-race", schedule(pair("s i0; rrc i0 >o0", "cpy i0 >s0"), scratch=1, outofplace=1)),
    ("chunk-race", schedule([[block("s i0", send=1 - r), block("rrc i0 >i0", recv=1 - r)] for r in (0, 1)])),
    ("undefined-chunk", schedule(pair("s s0; rrc i0 >i0"), scratch=1)),
    ("undefined-chunk", schedule(pair("s i0; r >s0; re s0 >o0"), scratch=1, inplace=0)),
    ("wrong-result", schedule(pair("s i0; r >i0"))),
    ("wrong-result", schedule(pair("s i0; r >s0; re s0 >i0; re s0 >i0"), scratch=1)),
    ("wrong-result", schedule(pair(EXCHANGE), chunks=2)),
    ("wrong-result", schedule(pair(EXCHANGE), outofplace=1)),
    ("wrong-result", schedule(pair(EXCHANGE + "; re i0 >i0" * 200))),
]

WARNED = [
    ("input-overwritten", schedule(pair(EXCHANGE + "; cpy i0 >o0"), inplace=0)),
    ("split-needs-deeper-queue", schedule(pair("s i0 x4; rrc i0 >i0 x4"), chunks=4)),
    ("past-runtime-limit", schedule(pair(EXCHANGE + "; cpy i0 >i0" * 255))),
    ("overlapping-operands", schedule(pair(EXCHANGE + "; cpy i0 >s0; cpy s0 >s1 x2"), scratch=3)),
]

BUILT_IN = [(c, a) for c in ("allreduce", "allgather", "reduce_scatter") for a in ("ring", "allpairs")]
BUILT_IN.append(("alltoall", "allpairs"))


@pytest.mark.parametrize("name", SOUND)
def test_sound_schedules_are_verified_in_silence(name):
    verification = check_schedule(SOUND[name])
    assert (verification.verdict, verification.diagnostics) == ("verified", ())


@pytest.mark.parametrize(("rule", "faulty"), FAULTY)
def test_faults_are_found(rule, faulty):
    verification = check_schedule(faulty)
    assert verification.verdict == "fault"
    assert verification.diagnostics[0].rule == rule


@pytest.mark.parametrize(("rule", "doubtful"), WARNED)
def test_warnings_leave_the_verdict_alone(rule, doubtful):
    verification = check_schedule(doubtful)
    assert verification.verdict == "verified"
    assert {(d.rule, d.severity) for d in verification.diagnostics} == {(rule, "warning")}


def test_every_rule_has_a_case_and_a_page():
    pages = (Path(ptxgen.msccl.__file__).parent / "pages").glob("*.md")
    assert {page.stem for page in pages} == {rule for rule, _ in FAULTY + WARNED}


def test_a_finding_names_rank_block_step_and_line():
    text = xml(pair("s i0; r >s0 !", "re s0 >i0"), scratch=1)
    race = check_schedule(parse_schedule(text, "test.xml")).diagnostics[0]
    assert race.message.startswith("rank 0, block 1, step 0 (`re`) writes i[0]")
    assert 'type="re"' in text.splitlines()[race.span.line - 1]
    assert 'type="s"' in text.splitlines()[race.notes[0].span.line - 1]


def test_a_wrong_result_says_what_is_missing_and_what_is_extra():
    twice = schedule(pair("s i0; r >s0; re i0 >i0"), scratch=1)
    message = check_schedule(twice).diagnostics[0].message
    assert message.endswith("it lacks input 0 of rank 1, and has an extra input 0 of rank 0")


@pytest.mark.parametrize(
    ("case", "depths"),
    [
        (builtin_schedule("allreduce", "ring", 4), (2, 2)),
        (builtin_schedule("allreduce", "allpairs", 4), (1, 1)),
        (schedule(pair("s i0 x5; rrc i0 >i0 x5"), chunks=5), (1, 5)),
        (burst(7), (7, 7)),
        (schedule(pair("rrc i0 >i0; s i0")), (None, None)),
    ],
)
def test_least_queue_depths(case, depths):
    facts = check_schedule(case).facts
    assert (facts["queue_depth"], facts["split_queue_depth"]) == depths


def test_a_deadlock_lists_its_cycle():
    deadlock = check_schedule(burst(3)).diagnostics[0]
    assert "holds 3 messages; Simple queues hold 2" in deadlock.message
    assert sorted(note.message for note in deadlock.notes) == [
        "rank 0, block 0, step 2 (`s`) waits for room in its queue to rank 1, block 0",
        "rank 1, block 0, step 2 (`s`) waits for room in its queue to rank 0, block 0",
    ]


@pytest.mark.parametrize("spelling", ["reduce_scatter", "reducescatter"])
def test_in_place_the_smaller_buffer_lies_at_the_rank_s_share(spelling):
    ranks = [[block(f"s i{1 - r}; rrc o0 >i{r}", send=1 - r, recv=1 - r)] for r in (0, 1)]
    assert check_schedule(schedule(ranks, coll=spelling, chunks=2)).verdict == "verified"


def test_a_collective_without_a_postcondition_is_never_verified():
    assert check_schedule(schedule(pair(EXCHANGE), coll="custom")).verdict == "unknown"
    assert check_schedule(schedule(pair("r >i0; s i0"), coll="broadcast")).verdict == "fault"


def test_repeats_of_a_fault_are_cut_short():
    assert len(check_schedule(schedule(pair(EXCHANGE), chunks=5000)).diagnostics) == FINDINGS_PER_RULE


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("ranks", [1, 2, 3, 8, 13])
@pytest.mark.parametrize(("collective", "algorithm"), BUILT_IN)
def test_built_in_schedules_are_verified(collective, algorithm, ranks, in_place):
    verification = check_schedule(builtin_schedule(collective, algorithm, ranks, in_place=in_place))
    assert (verification.verdict, verification.diagnostics) == ("verified", ())


def edits_of(step):
    """Each changes what the step does, and the built-in schedules do nothing twice."""
    for operand in ("source",) * step.type.reads_source + ("destination",) * step.type.writes:
        buffer, offset = getattr(step, operand)
        yield from ((operand, Chunk(buffer, offset + shift)) for shift in (-1, 1))
    if step.dependency:
        yield "dependency", None
    if weaker := {"rrc": "r", "rrcs": "rcs", "re": "cpy", "rcs": "r", "s": "nop"}.get(step.type.name):
        yield "type", STEP_TYPES[weaker]


@pytest.mark.parametrize(("collective", "algorithm"), BUILT_IN)
def test_one_edit_to_a_built_in_schedule_is_a_fault(collective, algorithm):
    original = builtin_schedule(collective, algorithm, 4)
    edits = [(index, *edit) for index, step in enumerate(original.steps()) for edit in edits_of(step)]
    for index, field, value in random.Random(0).sample(edits, 30):
        mutant = copy.deepcopy(original)
        setattr(list(mutant.steps())[index], field, value)
        assert check_schedule(mutant).verdict == "fault", (index, field, value)


@pytest.mark.parametrize(
    ("steps", "status", "verdict"), [(EXCHANGE, 0, "verified"), ("s i0; r >i0", 1, "fault")]
)
def test_the_command(cli, tmp_path, steps, status, verdict):
    (tmp_path / "pair.xml").write_text(xml(pair(steps)))
    result = cli("verify", tmp_path / "pair.xml", "--format", "json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["verdict"], report["queue_depth"]) == (status, verdict, 1)
