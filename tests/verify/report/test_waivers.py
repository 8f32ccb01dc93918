from pathlib import Path

import pytest

from ptxgen import InputError

IGNORE = "// ptxgen: ignore[data-race]"
RACES = """__global__ void k(int* last, int* out) {
  __shared__ int s[64];
  *last = threadIdx.x;
  s[threadIdx.x] = threadIdx.x;
  out[threadIdx.x] = s[63 - threadIdx.x];
}
"""
BUFFERS = "buffer:4", "buffer:256"


def commented(text, *numbers):
    return "".join(f"{line} {IGNORE * (at in numbers)}\n" for at, line in enumerate(text.splitlines(), 1))


def lines(findings):
    return sorted(finding.span.line for finding in findings)


@pytest.mark.parametrize(
    ("numbers", "left", "waived"),
    [((), [3, 5], []), ((3,), [5], [3]), ((4,), [3], [5]), ((3, 5), [], [3, 5])],
)
def test_a_comment_at_either_access_waives_only_its_race(verify_text, numbers, left, waived):
    found = verify_text(commented(RACES, *numbers), *BUFFERS)
    assert (lines(found.diagnostics), lines(found.waived)) == (left, waived)
    assert found.verdict == ("fault" if left else "verified")


def test_the_verdict_lists_what_is_waived(cli, verify_text):
    verify_text(RACES, *BUFFERS)
    result = cli(
        "verify", "k.cu", "--grid=1", "--block=64", "--arg=buffer:4", "--arg=buffer:256", "--ignore=data-race"
    )
    assert result.exit_code == 0
    assert "64 threads; 2 findings waived\n  waived: k.cu:3:3: [data-race] thread" in result.output


def test_a_comment_in_a_header_or_at_a_call(verify_text):
    text = '#include "put.h"\n__global__ void k(int* a, int* b) {\n  put(a);\n  put(b);\n}'
    header = "__device__ void put(int* p) { *p = threadIdx.x; }"
    Path("put.h").write_text(header)
    assert len(verify_text(commented(text, 3), *BUFFERS).diagnostics) == 1
    Path("put.h").write_bytes(f"{IGNORE} the last one wins\r\n{header}".encode())
    assert verify_text(text, *BUFFERS).verdict == "verified"


def test_a_comment_on_a_wait_does_not_waive_the_data_behind_it(verify_text):
    text = """__global__ void k(volatile int* flag, int* data) {
      if (blockIdx.x == 0) { *data = 1;
        *flag = 1; return; }
      while (!*flag) {}
      data[1] = *data;
    }"""
    assert verify_text(commented(text, 3, 4), *BUFFERS, grid=2, block=1).verdict == "fault"


@pytest.mark.parametrize(
    ("rule", "statement"),
    [("trap", "if (!*p) __trap();"), ("deadlock", "while (!*p) {}"), ("out-of-bounds", "p[9] = 1;")],
)
def test_a_waiver_of_a_fault_that_ends_the_run_verifies_nothing(verify_text, rule, statement):
    text = f"__global__ void k(volatile int* p, int* out) {{\n{statement}\n*out = threadIdx.x;\n}}"
    found = verify_text(text, *BUFFERS, ignore=[rule])
    assert (found.verdict, found.diagnostics, lines(found.waived)) == ("unknown", (), [2])
    assert "nothing after it is checked" in found.reasons[0].message


def test_a_misspelt_rule_is_refused(verify_text):
    with pytest.raises(InputError, match="did you mean `data-race`"):
        verify_text(RACES, *BUFFERS, ignore="datarace")


@pytest.mark.parametrize(("line", "verdict"), [(0, "verified"), (1, "fault")])
def test_an_undefined_value_is_waived_where_it_is_read(verify_text, line, verdict):
    lines = ["__shared__ volatile int s[64]; const int t = threadIdx.x, v = s[t];", "out[t] = v;"]
    lines[line] += " // ptxgen: ignore[uninitialized-read]"
    text = "__global__ void k(int* out) {{\n{}\n{}\nout[64 + t] = v + 1; }}".format(*lines)
    assert verify_text(text, "buffer:512").verdict == verdict
