import codecs
import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptxgen.errors import InputError
from ptxgen.litmus import UndecidedError, decide, parse_litmus, read_litmus, report, to_dot
from tests.litmus.writing import litmus, text

GOOD = r"""PTX handoff
"free text"
{ data = 0; P1:r0 = 0; }
 P0@cta 0,gpu 0          | P1@cta 1,gpu 0           ;
 st.weak data, 7         | ld.acquire.gpu r0, ready ;
 st.release.gpu ready, 1 | ld.weak r1, data         ;
~exists (P1:r0 == 1 /\ P1:r1 != 7)"""
SPINLOCK = (Path(__file__).parents[2] / "examples/litmus/spinlock.litmus").read_text()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("PTX", "(* note *)\nptx"),
        ("free text", "two\nlines, with {braces}"),
        ("0; }", "0 };"),
        ("data = 0;", "data = 0; data = 0;"),
        ("P1:r0 = 0", "1: r0 = &data"),
        ("data, 7 ", "data,\n(* seven *) 0x7 << skipped >>"),
        ("cta 1,gpu 0", "gpu 0, cta 1"),
        ("ready", "rd1"),
        ("ready", "cta"),
        ("ready", "exists_flag"),
        (" ", "\t"),
    ],
)
def test_other_spellings_mean_the_same(old, new):
    assert list(decide(parse_litmus(GOOD.replace(old, new))).outcomes) == [(0, 0), (0, 7), (1, 7)]


@pytest.mark.parametrize("encode", [lambda t: codecs.BOM_UTF8 + t.encode(), lambda t: t.encode("utf-16")])
def test_files_saved_on_windows(tmp_path, encode):
    (tmp_path / "a.litmus").write_bytes(encode(GOOD.replace("\n", "\r\n")))
    assert read_litmus(tmp_path / "a.litmus").threads == parse_litmus(GOOD).threads


@pytest.mark.parametrize(
    ("old", "new", "line", "column", "says"),
    [
        (GOOD, "", 1, 1, "end of file"),
        ("PTX", "X86", 1, 1, "expected `PTX`"),
        ("data = 0;", "data = 0; data = 1;", 3, 13, "declared twice"),
        ("data = 0;", "t @ texture aliases data;", 3, 23, "declared before"),
        ("data = 0;", "data = 0; t @ textur aliases data;", 3, 17, "`texture`"),
        ("P1:r0 = 0", "P2:r0 = 0", 3, 13, "no thread P2"),
        ("P1@", "P2@", 4, 28, "expected P1"),
        ("cta 1,gpu 0", "cta 1", 4, 28, "cannot place"),
        ("cta 1,", "cta 1,cluster 0,", 4, 28, "only some threads"),
        ("st.weak", "st.weak.gpu", 5, 2, "`st.weak`"),
        ("ld.acquire.gpu", "ld.acquire", 5, 28, "did you mean `ld.acquire."),
        ("st.release", "st.acquire", 6, 2, "unknown instruction"),
        ("ld.acquire.gpu", "atom.add", 5, 28, "ordering, scope and operation"),
        ("ld.weak", "ld", 6, 28, "is a move"),
        ("data, 7", "data", 5, 2, "`st.weak LOCATION, VALUE`"),
        ("data, 7", "r1, 7", 5, 10, "expected a location"),
        ("data, 7", "[data], 7", 5, 10, "unexpected `[`"),
        ("data, 7", "data, 99999999999999999999", 5, 16, "64 signed bits"),
        ("r1, data", "x, data", 6, 36, "expected a register"),
        ("| ld.weak r1, data         ", "", 6, 26, "each of 2 threads"),
        ("st.weak data, 7", "goto LC0", 5, 2, "not defined"),
        ("P1:r0 == 1", "r0 == 1", 7, 10, "needs its thread"),
        ("!= 7)", "!= 7", 7, 34, "end of file"),
        ("~exists (", "~exists (" + "~" * 5000, 7, 5010, "nests deeper"),
    ],
)
def test_a_mistake_is_located(old, new, line, column, says):
    with pytest.raises(InputError) as caught:
        parse_litmus(GOOD.replace(old, new), "a.litmus")
    assert str(caught.value).startswith(f"a.litmus:{line}:{column}: ")
    assert says in str(caught.value)


@pytest.mark.parametrize(
    ("threads", "limit"),
    [
        (["st.weak x, 1"] * 9, "8 threads"),
        (["st.weak x, 1;" * 33] * 2, "64 instructions"),
        (["atom.relaxed.gpu.cas r0, x, 0, 1;" * 6] * 2, "1024 combinations"),
        (["atom.relaxed.gpu.cas r0, x, 0, 1;" * 60], "1024 paths"),
    ],
)
def test_a_test_past_a_limit_is_refused(threads, limit):
    with pytest.raises(InputError, match=limit):
        decide(litmus(*threads, final="exists (x == 0)"))


def test_a_search_that_runs_out_gives_no_verdict():
    with pytest.raises(UndecidedError):
        decide(parse_litmus(SPINLOCK), max_steps=5)


def test_a_verdict_outlives_the_list_of_outcomes():
    reads = ";".join(f"ld.weak r{n}, x" for n in range(8))
    final = "exists " + r" /\ ".join(f"P1:r{n} == 0" for n in range(8))
    decision = decide(parse_litmus(text("st.weak x, 1", reads, final=final)), max_steps=50)
    assert decision.holds and not decision.complete
    assert next(report.to_lines(decision)) == "some of the allowed outcomes:"


@settings(max_examples=150)
@given(st.integers(70, len(SPINLOCK)), st.integers(0, 12), st.sampled_from(["", *';|:,"(r0-\x1b', "LC0:"]))
def test_a_damaged_file_is_decided_or_refused(start, length, insert):
    with contextlib.suppress(InputError):
        decision = decide(parse_litmus(SPINLOCK[:start] + insert + SPINLOCK[start + length :]), unroll=0)
        assert to_dot(decision).startswith("digraph")
        assert report.to_json(decision)["holds"] is decision.holds
