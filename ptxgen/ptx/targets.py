"""GPU targets and PTX ISA versions."""

from __future__ import annotations

import re
from typing import NamedTuple

from ptxgen.errors import InputError, did_you_mean

_SHARED_KIB = {70: 96, 72: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 101: 227, 103: 227, 110: 227}


class Version(NamedTuple):
    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> Version:
        if match := re.fullmatch(r"(\d{1,2})(?:\.(\d))?", text.strip()):
            return cls(int(match[1]), int(match[2] or 0))
        raise InputError(f"`{text}` is not a PTX version", help="write it like 8.8")

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


class Target(NamedTuple):
    """`sm_90a` is `Target(90, "a")`. Suffix `a` adds one chip's features, and `f` those of its family."""

    number: int
    suffix: str = ""

    @classmethod
    def parse(cls, text: str) -> Target:
        """Read `sm_90a`, and the ways people also write it: `SM_90a`, `90a`, `compute_90a`, `9.0a`."""
        match = re.fullmatch(r"(?:sm|compute)?[_-]?(\d{1,2})\.?(\d)([af]?)", text.strip().lower())
        if match and (target := cls(int(match[1] + match[2]), match[3])) in TARGETS:
            return target
        raise InputError(f"`{text}` is not a known target", help=did_you_mean(text, map(str, TARGETS)))

    def __str__(self) -> str:
        return f"sm_{self.number}{self.suffix}"

    @property
    def shared_bytes_per_block(self) -> int:
        """With the opt-in for dynamic shared memory."""
        return _SHARED_KIB.get(self.number, 48 if self.number < 70 else 99) * 1024

    def runs_on(self, device: Target) -> bool:
        """Whether a cubin for this target loads on that device."""
        if self.suffix == "a":
            return self.number == device.number
        return self.number // 10 == device.number // 10 and self.number <= device.number


# Each target with the PTX version that introduced it.
TARGETS: dict[Target, Version] = {
    Target(number, suffix): Version(*version)
    for number, versions in {
        50: {"": (4, 0)},
        52: {"": (4, 1)},
        53: {"": (4, 2)},
        60: {"": (5, 0)},
        61: {"": (5, 0)},
        62: {"": (5, 0)},
        70: {"": (6, 0)},
        72: {"": (6, 1)},
        75: {"": (6, 3)},
        80: {"": (7, 0)},
        86: {"": (7, 1)},
        87: {"": (7, 4)},
        88: {"": (9, 0)},
        89: {"": (7, 8)},
        90: {"": (7, 8), "a": (8, 0)},
        100: {"": (8, 6), "a": (8, 6), "f": (8, 8)},
        101: {"": (8, 6), "a": (8, 6), "f": (8, 8)},
        103: {"": (8, 8), "a": (8, 8), "f": (8, 8)},
        110: {"": (9, 0), "a": (9, 0), "f": (9, 0)},
        120: {"": (8, 7), "a": (8, 7), "f": (8, 8)},
        121: {"": (8, 8), "a": (8, 8), "f": (8, 8)},
    }.items()
    for suffix, version in versions.items()
}
