"""Python before 3.11.5, which Debian 12 ships, loses its place when a possessively repeated group fails.

An atomic group puts it back, so `(?>x)*+` means the same on every version where `(?:x)*+` does not.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|(?P<open>\()|\)(?P<possessive>(?:[*+?]|\{[\d,]+\})\+)?")


def unsafe_groups(line):
    """The offsets of possessively repeated groups that are not atomic."""
    opened = []
    for token in TOKEN.finditer(line):
        if token["open"]:
            opened.append(token.start())
        elif token[0].startswith(")"):
            start = opened.pop() if opened else token.start()
            if token["possessive"] and not line.startswith("(?>", start):
                yield start


def test_the_check_tells_the_two_apart():
    assert [*unsafe_groups(r"(?:a[)]\)(?>b)++)*+ (?>c(?:d){1,3}+)*+ (?:e)*")] == [0, 24]


def test_every_possessive_group_is_atomic():
    files = [*ROOT.glob("ptxgen/**/*.py"), *ROOT.glob("grammars/*.lark")]
    lines = (line for file in files for line in file.read_text(encoding="utf-8").splitlines())
    assert [line for line in lines if [*unsafe_groups(line)]] == []
