"""The two ways in which a run ends early."""

from __future__ import annotations

from collections.abc import Iterable

from ptxgen.diagnostics import Diagnostic, Note, Span
from ptxgen.errors import LaunchError
from ptxgen.sim.program import Place


class Fault(LaunchError):
    """The kernel did something wrong. `threads` are those to mark on a timeline."""

    def __init__(
        self,
        rule: str,
        message: str,
        place: Place,
        help: str,
        story: Iterable[Note] = (),
        threads: Iterable[int] = (),
    ) -> None:
        span = place.span
        super().__init__(message, path=span.path, line=span.line, column=span.column, help=help)
        notes = (*place.calls(), *story)
        self.diagnostic = Diagnostic(rule, "correctness", "error", message, span, help, notes)
        self.threads = tuple(threads)


class Undecided(LaunchError):
    """The run met something that is not modelled, or went past a budget."""

    exit_status = 3

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(message, path=span.path if span else None, line=span.line if span else None)
        self.reason = Note(message, span)


class NotModelled(Exception):
    """Raised while decoding. The instruction stops a run only if a thread reaches it."""
