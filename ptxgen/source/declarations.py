"""What the names of a file are declared as, as far as its own text shows."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

from ptxgen.source.directives import conflicts, implies
from ptxgen.source.lexer import closing, closing_angle, skip_space, split_list
from ptxgen.source.scopes import Block, Function, Region, Scopes
from ptxgen.source.unit import Unit

Role = Literal["variable", "parameter", "template", "alias"]

_MAX_CANDIDATES = 256
_ATTRIBUTE = r"(?:decltype|alignas|__align__|__attribute__)\s*+\((?:[^()]|\([^()]*+\))*+\)"
_WORD = rf"{_ATTRIBUTE}|(?:::)?[A-Za-z_](?:\w++|::)*+(?:\s*+<[^;{{}}=]{{0,200}}?>(?:::\w++)*+)?"
_SPELLING = rf"(?P<spelling>(?:(?:{_WORD})(?:[\s*&]++|(?<=[>)]))){{1,12}}?)"
_DECLARATOR = (
    r"(?!alignas\b|__\w+__\s*+\()(?P<name>[A-Za-z_]\w*+)\s*+(?P<extents>(?:\[[^\]]{0,200}+\]\s*+)*+)"
)
_START = r"[;{}:(](?:(?<=[;{}])|(?<=[^:]:)(?!:)|(?<=\bfor\()|(?<=\bfor \()|(?<=\bif\()|(?<=\bif \())"
_STATEMENT = re.compile(rf"{_START}\s*+{_SPELLING}{_DECLARATOR}(?=[=;,{{(]|:(?!:))")
_PARAMETER = re.compile(rf"{_SPELLING}{_DECLARATOR}(?:=(?P<value>.*))?", re.S)
_ARRAY_REFERENCE = re.compile(r"([^()]++)\(\s*+&\s*+(\w++)\s*+\)\s*+(\[.*\])")
_FURTHER = re.compile(rf"(?P<stars>[\s*&]*+){_DECLARATOR}(?P<value>[=({{].*)?", re.S)
_REST = re.compile(r"[^;]{0,4000}+")
_BODY = re.compile(r"\{|;(?![^(){}]{0,200}+\))")
_WORDS = re.compile(r"\w++")
_BINDING = re.compile(r"auto[\s&]*+\[([\w\s,]++)\]")
_LAMBDA = re.compile(r"\]\s*+(?:<[^()]{0,200}>\s*+)?\(")
_ENUM = re.compile(r"\benum\b[^()=]*$")
_PLAIN_STRUCT = re.compile(r"\s*+struct\s++(\w++)\s*+")
_ONLY_DATA = re.compile(r"(?:(?!\bstatic\b)[\w\s,;*\[\]])*+")
_CLASS = re.compile(r"\s*+(?:struct|class)\s++(\w++)\s*+(?:$|:|final\b)")
_NOT_A_TYPE = re.compile(
    r"(?:return|else|do|case|goto|throw|new|delete|namespace|asm|__asm__|template|struct|class|enum|union)\b"
)


@dataclass(eq=False, slots=True)
class Declared:
    """`spelling` is the type with its specifiers. A parameter has a position, and no offset or scope.

    `owner` names the class of whose template it is a parameter.
    """

    name: str
    spelling: str
    role: Role
    extents: str = ""
    initializer: str | None = None
    position: int = 0
    offset: int = 0
    scope: Region | None = None
    owner: str | None = None

    @property
    def is_const(self) -> bool:
        """Whether the name itself cannot be assigned to."""
        own = self.spelling.rpartition("*")[2]
        return "constexpr" in self.spelling or bool(re.search(r"\bconst\b", own))


class Declarations:
    def __init__(self, unit: Unit, scopes: Scopes) -> None:
        self._unit = unit
        self._scopes = scopes
        self._text = unit.code.skeleton
        self._locals: dict[Function, dict[str, list[Declared]]] = {}
        self._found: dict[tuple[str, int], Declared | None] = {}
        self._head_words: dict[Block, frozenset[str]] = {}

    def find(self, name: str, offset: int) -> Declared | None:
        """The declaration that a name refers to at an offset, if that is beyond doubt."""
        # Several rules ask in turn about the same operands.
        if (name, offset) not in self._found:
            self._found[name, offset] = self._find(name, offset)
        return self._found[name, offset]

    def _find(self, name: str, offset: int) -> Declared | None:
        if "::" in name:
            owner, member = name.split("::")[-2:]
            return None if self._is_hidden(owner, offset) else self._member(owner, member)
        if function := self._scopes.function_at(offset):
            if found := self._visible(self.local_to(function).get(name, ()), offset):
                return self._if_sure(found, offset)
            if parameter := read_parameters(function.parameter_text, function.template_text or "").get(name):
                return parameter
        if block := self._template_with(name, offset):
            return _class_parameters(self._scopes.head(block).strip()).get(name)
        if name not in self._globals:
            return None
        found = self._visible(self._globals[name], offset)
        return found and self._if_sure(found, offset)

    def is_array_member(self, name: str) -> bool:
        """Whether the file has members of that name, and all are arrays."""
        return name in self._globals and all(declared.extents for declared in self._globals[name])

    def members(self, struct: str) -> list[Declared]:
        """The data of the file's one struct of that name, unless a base, an attribute or `#if` has a say."""
        blocks = self._structs.get(struct, [])
        if len(blocks) != 1 or not _ONLY_DATA.fullmatch(self._text, blocks[0].start + 1, blocks[0].end - 1):
            return []
        block = blocks[0]
        if not self._text.startswith(";", skip_space(self._text, block.end)):
            return []
        found = list(self._statements(block.start + 1, block.end))
        is_sure = all(self._unit.guard_at(d.offset) == self._unit.guard_at(block.start) for d in found)
        return (
            found
            if is_sure and len(found) == len(re.findall("[;,]", self._text[block.start : block.end]))
            else []
        )

    @cached_property
    def _structs(self) -> dict[str, list[Block]]:
        index: dict[str, list[Block]] = {}
        for block in self._scopes.blocks.regions if "pack" not in self._unit.source.text else ():
            if name := _PLAIN_STRUCT.fullmatch(self._text, block.head_start, block.start):
                index.setdefault(name[1], []).append(block)
        return index

    def local_to(self, function: Function) -> dict[str, list[Declared]]:
        if function not in self._locals:
            self._locals[function] = _by_name(self._declared_in(function))
        return self._locals[function]

    def _visible(self, candidates: Sequence[Declared], offset: int) -> Declared | None:
        """The nearest one before the offset whose block is still open."""
        before = bisect_left(candidates, offset, key=lambda declared: declared.offset)
        for declared in reversed(candidates[max(before - _MAX_CANDIDATES, 0) : before]):
            in_scope = declared.scope is None or offset in declared.scope
            if in_scope and not conflicts(self._unit.guard_at(declared.offset), self._unit.guard_at(offset)):
                return declared
        return None

    def _if_sure(self, declared: Declared, offset: int) -> Declared | None:
        """A declaration under an `#if` of its own may not be the one that is compiled."""
        return (
            declared if implies(self._unit.guard_at(offset), self._unit.guard_at(declared.offset)) else None
        )

    def _member(self, owner: str, name: str) -> Declared | None:
        found = [d for d in self._globals.get(name, ()) if owner and self._scopes.is_within(d.offset, owner)]
        return found[0] if len(found) == 1 else None

    def _is_hidden(self, owner: str, offset: int) -> bool:
        """Whether an alias or a template's parameter has taken the name of a class."""
        return bool(self.find(owner, offset)) or bool(self._template_with(owner, offset))

    def _template_with(self, name: str, offset: int) -> Block | None:
        """The class template around the offset whose head has that name."""
        function = self._scopes.function_at(offset)
        blocks = self._scopes.blocks.around(function.start - 1 if function else offset)
        return next((block for block in blocks if name in self._template_words(block)), None)

    def _template_words(self, block: Block) -> frozenset[str]:
        if block not in self._head_words:
            head = self._scopes.head(block).strip()
            self._head_words[block] = frozenset(_WORDS.findall(head) if "template" in head else ())
        return self._head_words[block]

    @cached_property
    def _globals(self) -> dict[str, list[Declared]]:
        functions = self._scopes.functions.regions
        starts = [0, *(function.end - 1 for function in functions)]
        ends = [*(function.name_offset for function in functions), len(self._text)]
        found = [declared for gap in zip(starts, ends, strict=True) for declared in self._statements(*gap)]
        return _by_name([*found, *self._enumerators()])

    def _declared_in(self, function: Function) -> list[Declared]:
        found = list(self._statements(function.start, function.end))
        for binding in _BINDING.finditer(self._text, function.start, function.end):
            offset, scope = binding.start(), self._scopes.blocks.innermost(binding.start())
            found += [
                Declared(n, "auto", "variable", offset=offset, scope=scope) for n in split_list(binding[1])
            ]
        for opening in _LAMBDA.finditer(self._text, function.start, function.end):
            close = closing(self._text, opening.end() - 1)
            body = close and self._scopes.block_at.get(self._text.find("{", close, close + 80))
            if body and ";" not in self._text[close : body.start]:
                parameters = read_parameters(self._text[opening.end() : close]).values()
                found += [
                    Declared(p.name, p.spelling, "variable", offset=body.start, scope=body)
                    for p in parameters
                ]
        return found

    def _statements(self, start: int, end: int) -> Iterator[Declared]:
        text = ";" + self._text[start:end]
        for match in _STATEMENT.finditer(text):
            if _NOT_A_TYPE.match(match["spelling"]) or not (rest := _REST.match(text, match.start("name"))):
                continue
            offset = start + match.start("name") - 1
            scope = self._scope_of(start + match.start() - 1, offset)
            spelling = match["spelling"].strip()
            base = re.split(r"[*&][^>]*$", spelling)[0]
            for index, item in enumerate(split_list(rest[0])):
                if part := _FURTHER.fullmatch(item):
                    own = base + part["stars"] if index else spelling
                    position = rest[0].find(item) + part.start("name")
                    yield _variable(part, own, offset + position, scope)
                elif not index:
                    yield Declared(match["name"], spelling, "variable", offset=offset, scope=scope)

    def _scope_of(self, before: int, offset: int) -> Region | None:
        """The block around a declaration, or the `for` or `if` whose `(` stands before it."""
        close = closing(self._text, before) if before >= 0 and self._text[before] == "(" else None
        if close is None:
            return self._scopes.blocks.innermost(offset)
        end = _BODY.search(self._text, close)
        body = end and self._scopes.block_at.get(end.start())
        return Region(before, body.end if body else end.end() if end else close)

    def _enumerators(self) -> Iterator[Declared]:
        for block in self._scopes.blocks.regions:
            if not _ENUM.search(head := self._scopes.head(block)[-200:]):
                continue
            outer = self._scopes.blocks.innermost(block.start - 1)
            scope = block if re.search(r"\benum\s+(?:class|struct)\b", head) else outer
            base, distance = "0", 0
            for position, item in enumerate(split_list(self._text[block.start + 1 : block.end - 1])):
                name, _, value = item.partition("=")
                base, distance = (value, 0) if value else (base, distance)
                initializer = f"({base}) + {distance}"
                yield Declared(
                    name.strip(),
                    "constexpr auto",
                    "variable",
                    "",
                    initializer,
                    0,
                    block.start + position,
                    scope,
                )
                distance += 1


def _variable(declarator: re.Match[str], spelling: str, offset: int, scope: Region | None) -> Declared:
    value = declarator["value"] or ""
    value = value[1:].strip() if value.startswith("=") else value
    value = value[1:-1] if value.startswith("{") else value
    if spelling == "using" or spelling.startswith("typedef "):
        aliased = value if spelling == "using" else spelling.removeprefix("typedef ") + declarator["extents"]
        return Declared(declarator["name"], aliased, "alias", offset=offset, scope=scope)
    return Declared(
        declarator["name"], spelling, "variable", declarator["extents"], value or None, 0, offset, scope
    )


def _by_name(declarations: list[Declared]) -> dict[str, list[Declared]]:
    index: dict[str, list[Declared]] = {}
    for declared in sorted(declarations, key=lambda declared: declared.offset):
        index.setdefault(declared.name, []).append(declared)
    return index


@lru_cache(maxsize=256)
def read_parameters(parameters: str, template: str = "") -> dict[str, Declared]:
    lists: list[tuple[Role, str]] = [("template", template), ("parameter", parameters)]
    found = (
        _parameter(item, role, position)
        for role, text in lists
        for position, item in enumerate(split_list(text))
    )
    return {declared.name: declared for declared in found if declared}


@lru_cache(maxsize=256)
def _class_parameters(head: str) -> dict[str, Declared]:
    """None for a specialisation, whose parameters are not in the order of its arguments."""
    opening = head.find("<")
    close = closing_angle(head, opening) if opening > 0 else None
    if close is None or not (named := _CLASS.match(head, close + 1)):
        return {}
    parameters = read_parameters("", head[opening + 1 : close])
    return {name: replace(parameter, owner=named[1]) for name, parameter in parameters.items()}


@lru_cache(maxsize=8192)
def _parameter(text: str, role: Role, position: int) -> Declared | None:
    if match := _PARAMETER.fullmatch(text):
        return Declared(
            match["name"], match["spelling"].strip(), role, match["extents"], match["value"], position
        )
    if match := _ARRAY_REFERENCE.fullmatch(text):
        return Declared(match[2], match[1].strip(), role, match[3], position=position)
    if match := re.search(r"\([\s*&]+(\w+)\s*\)", text):  # a pointer to an array or to a function
        return Declared(match[1], "auto&", role, position=position)
    return None
