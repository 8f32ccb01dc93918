"""Diagnostics for people."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ptxgen.diagnostics.model import Diagnostic


def render_text(
    diagnostics: Iterable[Diagnostic], *, sources: Mapping[str, str] | None = None, colour: bool = False
) -> str:
    """`sources` gives the text of paths that are not on disk."""
    return "\n".join(f"{d.span}: {d.severity}[{d.rule}]: {d.message}" for d in diagnostics)
