"""Where instructions come from: C++ lines through `.loc`, or else lines of the PTX."""

import re

from ptxgen.diagnostics import Span
from ptxgen.ptx.syntax import Directive, Module
from ptxgen.sim.stops import Place
from ptxgen.source.text import Source

# A finding inside one of the toolkit's headers is shown where the user's code calls it.
_TOOLKIT = re.compile(r"[/\\](nvidia|cuda[-\w.]*|targets)[/\\](.*[/\\])?include[/\\]|__nv_nvrtc_builtin")
_LOOP, _CALL = re.compile(r"\b(for|while|do)\b"), re.compile(r"\b(?!(for|while|if)\b)\w+\s*\(")


class Places:
    def __init__(self, module: Module, text: str, path: str, source: str) -> None:
        self._ptx = Source(f"{path}.ptx" if source else path, text)
        self._path, self._lines = path, source.split("\n") if source else []
        files = (d.arguments for d in module.directives if d.name == "file")
        self._files = {number: _shown(str(name), path) for number, name, *_ in files}
        self._chains: dict[tuple[int | str, ...], tuple[Span, ...]] = {}

    def chain(self, loc: Directive) -> tuple[Span, ...]:
        """The position of a `.loc`, and those that it is inlined at."""
        position, rest = loc.arguments[:3], loc.arguments[3:]
        outer = rest[rest.index("inlined_at") + 1 :] if "inlined_at" in rest else ()
        self._chains[position] = self._span(position) + (self._chains.get(outer) or self._span(outer))
        return self._chains[position]

    def place(self, chain: tuple[Span, ...], offset: int) -> Place:
        spans = [span for span in chain if not _TOOLKIT.search(span.path)] or chain
        if spans:
            span, *callers = dict.fromkeys(spans)
            ptx = None if self._lines else self._ptx.span(offset, 0)
            return Place(span, tuple(callers), ptx, in_toolkit=span != chain[0], is_loop=self._is_loop(span))
        return Place(self._ptx.span(offset, 0))

    def _is_loop(self, span: Span) -> bool:
        lines = self._lines[span.line - 1 : span.line] if span.path == self._path else []
        return any(_LOOP.search(line) and not _CALL.search(line) for line in lines)

    def _span(self, position: tuple[int | str, ...]) -> tuple[Span, ...]:
        match position:
            case (number, int(line), int(column)) if line and number in self._files:
                return (Span(self._files[number], line, max(column, 1)),)
        return ()


def _shown(recorded: str, given: str) -> str:
    """The compiler records an absolute path. Show the main file as the user named it."""
    return given if recorded.endswith("/" + given.removeprefix("./")) else recorded
