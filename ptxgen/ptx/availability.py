"""Where a feature of PTX exists: on which targets, and from which version of the ISA."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from ptxgen.ptx.targets import TARGETS, Target, Version

ALL_TARGETS = frozenset(TARGETS)
OLDEST_VERSION = Version(1, 0)
TABLE_VERSION = Version(9, 0)


class Availability(NamedTuple):
    targets: frozenset[Target] = ALL_TARGETS
    version: Version = OLDEST_VERSION

    @classmethod
    def parse(cls, text: str) -> Availability:
        """Read targets, a version or both: `sm_90 7.8`, `sm_90a sm_100f 8.0`, `8.6`, `<sm_70`.

        A plain target includes all later ones, `sm_100f` is its family, and `sm_90a` is itself alone.
        """
        names = [word for word in text.split() if "sm_" in word]
        versions = [Version.parse(word) for word in text.split() if "sm_" not in word]
        targets = frozenset().union(*map(_targets, names)) if names else ALL_TARGETS
        return cls(targets, max(versions, default=OLDEST_VERSION))


@functools.cache
def _targets(name: str) -> frozenset[Target]:
    least = Target.parse(name.removeprefix("<"))
    if name.startswith("<"):
        return frozenset(target for target in TARGETS if target.number < least.number)
    return frozenset(target for target in TARGETS if _has_features_of(target, least))


def _has_features_of(target: Target, least: Target) -> bool:
    number = 110 if target.number == 101 else target.number  # one chip, renamed in PTX ISA 9.0
    if least.suffix == "a":
        return target.suffix == "a" and number == least.number
    if least.suffix == "f":
        return bool(target.suffix) and number // 10 == least.number // 10 and number >= least.number
    return number >= least.number


def describe(targets: frozenset[Target]) -> str:
    """`sm_90 or later`, `sm_90a or the sm_100f family`."""
    if not targets:
        return "a target that does not exist"
    if min(targets) == min(TARGETS):
        missing = ALL_TARGETS - targets
        return f"a target before {min(missing)}" if missing else "any target"
    parts, left = [], set(targets)
    for target in sorted(targets, key=lambda t: (t.number == 101, t.number, " fa".index(t.suffix))):
        covered = _targets(str(target))
        if target in left and covered <= targets:
            parts.append({"": "{} or later", "f": "the {} family", "a": "{}"}[target.suffix].format(target))
            left -= covered
    return either([*parts, *map(str, sorted(left))])


def either(words: Iterable[str]) -> str:
    """`a, b or c`."""
    *most, last = words
    return f"{', '.join(most)} or {last}" if most else last
