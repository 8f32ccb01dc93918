"""A statement with `#if` or macros inside it is several snippets, one for each way to read it."""

from __future__ import annotations

from collections.abc import Sequence

from ptxgen.lint.snippet import InlineSnippet


def readings(snippet: InlineSnippet) -> list[InlineSnippet]:
    """Those of the snippet's statement, itself among them."""
    return snippet.file_fact(_by_statement)[snippet.asm.offset]


def _by_statement(snippets: Sequence[InlineSnippet]) -> dict[int, list[InlineSnippet]]:
    found: dict[int, list[InlineSnippet]] = {}
    for snippet in snippets:
        found.setdefault(snippet.asm.offset, []).append(snippet)
    return found
