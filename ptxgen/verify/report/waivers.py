"""The findings that the user accepts, by `--ignore RULE` or by a `// ptxgen: ignore[RULE]` comment."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from ptxgen.diagnostics import Diagnostic, Note, Span
from ptxgen.diagnostics.excerpt import read_quietly
from ptxgen.diagnostics.verdict import Verification
from ptxgen.errors import InputError, did_you_mean
from ptxgen.resources import verifier_pages
from ptxgen.sim.api import Place
from ptxgen.source.suppressions import Suppressions


class Waivers:
    """Says whether a finding is waived. `sources` gives the text of paths that are not on disk."""

    def __init__(self, rules: Iterable[str] = (), sources: Mapping[str, str] | None = None) -> None:
        self._rules = {rule.strip() for listed in rules for rule in listed.split(",")}
        if unknown := sorted(self._rules - verifier_pages().keys()):
            help = did_you_mean(unknown[0], verifier_pages())
            raise InputError(f"`{unknown[0]}` is not a rule of the verifier", help=help)
        self._sources, self._comments = sources or {}, dict[str, Suppressions]()

    def __call__(self, finding: Diagnostic) -> bool:
        return finding.rule in self._rules or any(
            self._comments_of(span.path).silence(finding.rule, span.line) for span in _parties(finding)
        )

    def _comments_of(self, path: str) -> Suppressions:
        if path not in self._comments:
            text = self._sources.get(path) or read_quietly(Path(path))
            self._comments[path] = Suppressions(path, re.sub(r"\r\n?", "\n", text))
        return self._comments[path]


def _parties(finding: Diagnostic) -> Iterator[Span]:
    """Its own place and the other access's, with the calls that lead to them.

    Later notes only explain. A waiver on the line of a wait must not hide the races that the wait lets in.
    Nor may one on the first use of an undefined value hide its other uses.
    """
    yield finding.span
    others = int(finding.rule in ("uninitialized-read", "absent-lane"))
    for note in finding.notes:
        others += note.message not in (Place.CALLED, Place.IN_PTX)
        if note.span and others < 2:
            yield note.span


def waive_final(verification: Verification, waives: Callable[[Diagnostic], bool]) -> Verification:
    """Waives the faults that no run can go on from. What lies behind one is unchecked, so never verified."""
    waived = [finding for finding in verification.diagnostics if waives(finding)]
    if verification.verdict != "fault" or not waived:
        return verification
    kept = tuple(finding for finding in verification.diagnostics if finding not in waived)
    reasons = (
        Note(f"the `{d.rule}` here is waived, but nothing after it is checked", d.span) for d in waived
    )
    return replace(
        verification,
        verdict="fault" if any(finding.severity == "error" for finding in kept) else "unknown",
        diagnostics=kept,
        reasons=(*verification.reasons, *reasons),
        waived=(*verification.waived, *waived),
    )
