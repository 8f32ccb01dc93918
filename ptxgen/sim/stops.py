"""The two ways in which a run ends early, `Fault` and `Undecided`, and where in the source it does."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar

from ptxgen.diagnostics import Diagnostic, Note, Span
from ptxgen.errors import LaunchError


@dataclass(frozen=True)
class Place:
    """Where an instruction comes from, and the calls that lead there, innermost first.

    `ptx` is its line in the user's own PTX file, if that has line information. `in_toolkit` says that the
    instruction is in a header of CUDA's, which `span` calls. `is_loop` says that `span` is a line of
    the main source file that has a loop, and calls nothing.
    """

    CALLED: ClassVar[str] = "called from here"
    IN_PTX: ClassVar[str] = "which is this line of the PTX"

    span: Span
    callers: tuple[Span, ...] = ()
    ptx: Span | None = field(default=None, compare=False)
    in_toolkit: bool = field(default=False, compare=False)
    is_loop: bool = field(default=False, compare=False)

    def calls(self) -> list[Note]:
        compiled = [Note(self.IN_PTX, self.ptx)] if self.ptx else []
        return compiled + [Note(self.CALLED, caller) for caller in self.callers]

    def notes(self, message: str) -> list[Note]:
        return [Note(message, self.span), *self.calls()]


class Fault(LaunchError):
    """The kernel did something wrong. `threads` are those to mark on a timeline."""

    def __init__(
        self,
        rule: str,
        message: str,
        place: Place,
        help: str,
        notes: Iterable[Note] = (),
        threads: Iterable[int] = (),
    ) -> None:
        span = place.span
        super().__init__(message, path=span.path, line=span.line, column=span.column, help=help)
        notes = (*place.calls(), *notes)
        self.diagnostic = Diagnostic(rule, "correctness", "error", message, span, help, notes)
        self.place, self.threads = place, tuple(threads)


class Undecided(LaunchError):
    """The run met something that is not modelled, or went past a budget."""

    exit_status = 3

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(message, path=span.path if span else None, line=span.line if span else None)
        self.reason = Note(message, span)


class OutOfTime(Undecided):
    """`loops` say where the run was."""

    def __init__(self, message: str, loops: Iterable[Note]) -> None:
        super().__init__(message)
        self.loops = tuple(loops)


class NotModelled(Exception):
    """Raised while decoding. The instruction stops a run only if a thread reaches it."""
