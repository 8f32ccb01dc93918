import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptxgen.errors import InputError
from ptxgen.msccl import builtin_schedule, check_schedule, read_schedule, reader, verify_schedule
from ptxgen.msccl.reader import parse_schedule
from tests.msccl.schedules import pair, xml

GOOD = xml(pair("s i0; r >s0 !", "re s0 >i0 after 0.1"), scratch=1)
ENTITIES = '<!DOCTYPE algo [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>\n'


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "malformed XML"),
        (GOOD.replace("</tb>", "</td>", 1), 6, "mismatched tag"),
        (GOOD[:-9], 19, "malformed XML"),
        (GOOD + GOOD, 21, "junk after"),
        (ENTITIES + GOOD, 1, "DOCTYPE"),
        (GOOD.replace('"test"', '"&b;"'), 1, "undefined entity"),
        ("<html/>", 1, "expected <algo>"),
        (GOOD.replace("<tb ", "<step ", 1), 3, "expected <tb>"),
        (GOOD.replace('hasdep="0"/>', 'hasdep="0"><x/></step>', 1), 4, "holds no elements"),
        (GOOD.replace(' cnt="1"', "", 1), 4, "lacks the attribute `cnt`"),
        (GOOD.replace('cnt="1"', 'cnt="-1"', 1), 4, "`cnt` must be a whole number from 0"),
        (GOOD.replace('cnt="1"', 'cnt="1.0"', 1), 4, "not '1.0'"),
        (GOOD.replace('cnt="1"', f'cnt="{"9" * 9000}"', 1), 4, "`cnt` must be"),
        (GOOD.replace('type="r"', 'type="ra"', 1), 5, "`type` cannot be 'ra'"),
        (GOOD.replace('srcbuf="i"', 'srcbuf="x"', 1), 4, "`srcbuf` cannot be"),
        (GOOD.replace('hasdep="1"', 'hasdep="2"', 1), 5, "`hasdep` must be"),
        (GOOD.replace("Simple", "Fast"), 1, "`proto` cannot be"),
        (GOOD.replace('ngpus="2"', 'ngpus="0"'), 1, "`ngpus` must be"),
        (GOOD.replace('ngpus="2"', 'ngpus="1000000000"'), 1, "from 1 to 1024"),
        (GOOD.replace('inplace="1"', 'inplace="0" outofplace="0"'), 1, "serves no call"),
        (xml(pair("s i0"), ngpus=1024, chunks=65536), 1, "past the limit"),
        (xml(pair(";".join(["s i0 x65536"] * 40))), 36, "past the limit"),
        (xml(pair(";".join(["s i0"] * 5000))), 4100, "past the limit of 4,096 steps"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_unreadable_input_is_refused_at_its_line(text, line, message):
    with pytest.raises(InputError) as refusal:
        parse_schedule(text, "bad.xml")
    assert message in refusal.value.message
    assert (refusal.value.path, refusal.value.line) == ("bad.xml", line)


def test_a_file_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_FILE_BYTES", 100)
    (tmp_path / "large.xml").write_text(GOOD)
    with pytest.raises(InputError, match="larger than the limit"):
        read_schedule(tmp_path / "large.xml")


@pytest.mark.parametrize(
    "data",
    [
        GOOD.replace("\n", "\r\n").encode("utf-8-sig"),
        ('<?xml version="1.0" encoding="UTF-16"?>' + GOOD).encode("utf-16"),
        ("<!-- © a comment -->\n" + GOOD.replace('"', "'")).encode(),
        GOOD.replace("\n", "").replace("<algo ", '<algo maxcount="9" minBytes="0" ').encode(),
        GOOD.replace('cnt="1"', 'cnt=" 1 "').encode(),
    ],
)
def test_files_as_editors_and_generators_save_them(tmp_path, data):
    (tmp_path / "saved.xml").write_bytes(data)
    assert verify_schedule(tmp_path / "saved.xml").verdict == "verified"


def test_ranks_may_come_in_any_order():
    lines = GOOD.splitlines()
    swapped = "\n".join([lines[0], *lines[10:19], *lines[1:10], lines[19]])
    assert check_schedule(parse_schedule(swapped, "swapped.xml")).verdict == "verified"


@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(-2, 3)), min_size=1, max_size=3))
def test_any_numbers_give_a_verdict_or_a_refusal_with_a_line(changes):
    pieces = GOOD.split('"')
    numbers = [index for index, piece in enumerate(pieces) if piece.lstrip("-").isdigit()]
    for place, value in changes:
        pieces[numbers[place % len(numbers)]] = str(value)
    try:
        verification = check_schedule(parse_schedule('"'.join(pieces), "fuzzed.xml"))
    except InputError as refusal:
        assert refusal.line
    else:
        assert (verification.verdict == "fault") == any(
            d.severity == "error" for d in verification.diagnostics
        )


@pytest.mark.parametrize(
    "request_", [("alltoall", "ring", 4), ("gather", "ring", 4), ("allreduce", "ring", 0)]
)
def test_unknown_built_in_schedules_are_refused(request_):
    with pytest.raises(InputError):
        builtin_schedule(*request_)
