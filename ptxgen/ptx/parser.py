"""PTX text to its syntax tree."""

from __future__ import annotations

import functools
import os
import re
import string
import sys
from typing import TYPE_CHECKING, cast

from ptxgen import resources
from ptxgen.ptx.plain import parse_plain
from ptxgen.ptx.syntax import (
    MAX_DEPTH,
    Declaration,
    Directive,
    Function,
    Module,
    PtxSyntaxError,
    Statement,
    as_statement,
)

if TYPE_CHECKING:
    from lark import Lark

__all__ = ["PtxSyntaxError", "load_grammar", "parse_module", "parse_snippet"]

_STRING_OR_COMMENT = re.compile(
    r'"(?>[^"\\\n]|\\.)*+"?|//[^\n]*|/\*.*?(?:\*/|\Z)|^#(?:line)? \d[^\n]*', re.S | re.M
)
_BRACKET = re.compile(r"[][(){}]")
_WORD = re.compile(r"[\w$%.:]+|\S")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@functools.lru_cache(maxsize=1024)
def parse_snippet(text: str) -> tuple[Statement, ...]:
    """The statements of an inline asm template, in which `%%` is already `%`. Raises `PtxSyntaxError`."""
    code = _without_comments(text)
    plain = parse_plain(code)
    return tuple(map(as_statement, _parse(code, text))) if plain is None else plain


def parse_module(text: str) -> Module:
    """A whole `.ptx` file. Raises `PtxSyntaxError`."""
    nodes = _parse(_without_comments(text), text)
    for node in nodes:
        if not isinstance(node, Directive | Declaration | Function):
            error = PtxSyntaxError("this statement is outside any function", node.offset)
            raise _located(error, text)
    return Module(
        directives=tuple(node for node in nodes if isinstance(node, Directive)),
        variables=tuple(node for node in nodes if isinstance(node, Declaration)),
        functions=tuple(node for node in nodes if isinstance(node, Function)),
    )


def _parse(code: str, text: str) -> list[Statement | Function]:
    from lark import UnexpectedInput, UnexpectedToken  # deferred: most files that are linted do not need it

    try:
        _check_brackets(code)
        return cast("list[Statement | Function]", load_grammar().parse(code))
    except UnexpectedInput as error:
        at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        offset = len(code) if at_end else error.pos_in_stream or 0
        raise _located(_explain(code, offset), text) from None
    except PtxSyntaxError as error:
        raise _located(error, text) from None


@functools.cache
def load_grammar() -> Lark:
    from lark import Lark

    from ptxgen.ptx.transformer import TreeBuilder

    grammar = (resources.GRAMMARS / "ptx.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=TreeBuilder(), cache=_cache_file() or False)


def _cache_file() -> str | None:
    """Lark rebuilds a stale or corrupt cache. It is a pickle, so nobody else may be able to write it."""
    folder = resources.cache_dir() / "grammar"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    if sys.platform != "win32" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return None
    return str(folder / f"ptx-{sys.implementation.cache_tag}.lark")


def _without_comments(text: str) -> str:
    return _STRING_OR_COMMENT.sub(_blank, text) if "/" in text or "#" in text else text


def _blank(match: re.Match[str]) -> str:
    text = match[0]
    if text.startswith("/*") and not text[2:].endswith("*/"):
        error = PtxSyntaxError("this comment is never closed", match.start(), "end it with `*/`")
        raise _located(error, match.string)
    return text if text.startswith('"') else " " * len(text)


def _check_brackets(code: str) -> None:
    depth = 0
    for match in _BRACKET.finditer(code):
        depth += 1 if match[0] in _CLOSERS else -1
        if depth > MAX_DEPTH:
            raise PtxSyntaxError(f"brackets are nested more than {MAX_DEPTH} deep", match.start())


def _located(error: PtxSyntaxError, text: str) -> PtxSyntaxError:
    error.line = text.count("\n", 0, error.offset) + 1
    error.column = error.offset - text.rfind("\n", 0, error.offset)
    return error


def _explain(code: str, offset: int) -> PtxSyntaxError:
    """Say what is wrong where the parser stopped, by trying the likely repairs."""
    if code.startswith(".", offset):  # the opcode of the next instruction was taken for an operand
        offset = len(code[:offset].rstrip(string.ascii_letters + string.digits))
    before, after = code[:offset].rstrip(), code[offset:].lstrip()
    word = match[0][:40] if (match := _WORD.match(after)) else ""
    last = max(len(before) - 1, 0)
    if word == ";" and before[-1:] in ("", ";", "{", "}", ":") and _accepts(before + " ret;"):
        return PtxSyntaxError("PTX has no empty statement", offset, "remove this `;`")
    if after.startswith("%["):
        return PtxSyntaxError(f"unexpected `{word}`", offset, "write operands as `%0`, `%1` and so on")
    starts_statement = re.match(r"$|[@}]|\.?[a-z]\w*\s*[.;]|\.[a-z]|[\w$]+:|(?:bra|call)\s", after)
    if starts_statement and _accepts(before + ";"):
        return PtxSyntaxError("a semicolon is missing after this statement", last, "end it with `;`")
    if word and word[0] not in ",;)]}" and _accepts(f"{before}, {word}"):
        return PtxSyntaxError(f"a comma is missing before `{word}`", offset, "separate operands with `,`")
    if (opener := _innermost_open(before)) is not None and word in ("", ";", ")", "]", "}"):
        closer = _CLOSERS[code[opener]]
        if word != closer and _accepts(before + closer):
            return PtxSyntaxError(
                f"this `{code[opener]}` is never closed", opener, f"close it with `{closer}`"
            )
    if not word:
        return PtxSyntaxError("the text ends in the middle of a statement", last)
    return PtxSyntaxError(f"unexpected `{word}`", offset)


def _accepts(beginning: str) -> bool:
    """Whether valid PTX can begin so."""
    from lark import UnexpectedInput

    try:
        load_grammar().parse_interactive(beginning).exhaust_lexer()
    except (UnexpectedInput, PtxSyntaxError):
        return False
    return True


def _innermost_open(code: str) -> int | None:
    stack: list[int] = []
    for match in _BRACKET.finditer(code):
        if match[0] in _CLOSERS:
            stack.append(match.start())
        elif stack:
            stack.pop()
    return stack[-1] if stack else None
