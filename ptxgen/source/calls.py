"""Where the functions of a file call one another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ptxgen.source.declarations import Declared
from ptxgen.source.lexer import closing, closing_angle, skip_space, split_list
from ptxgen.source.scopes import Function, Scopes

_OPENING = re.compile(r'[(<](?<!"\()')  # much faster to search for than the names
_LAST_WORD = re.compile(r"\s*+(\w++)")
_OWNER = re.compile(r"(?:(\w+|>)\s*::|(\.|->))\s*(?:template\s+)?$")
_MAX_DEPTH = 4
_MAX_CHAINS = 64


@dataclass(frozen=True, eq=False)
class CallSite:
    """`offset` is that of the callee's name, and `end` is just after the `)`."""

    callee: Function
    offset: int
    end: int
    template_arguments: list[str]
    arguments: list[str]

    def argument(self, parameter: Declared) -> str | None:
        given = self.template_arguments if parameter.role == "template" else self.arguments
        return given[parameter.position] if parameter.position < len(given) else None


# The calls that lead to a function, innermost first.
Chain = tuple[CallSite, ...]


class Calls:
    """Only a call that can mean one function of the file is known: overloads are not resolved."""

    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._text = scopes.skeleton
        self._sites: dict[str, list[CallSite]] = {}

    @cached_property
    def _functions(self) -> dict[str, list[Function]]:
        index: dict[str, list[Function]] = {}
        for function in self._scopes.functions.regions:
            index.setdefault(function.name, []).append(function)
        return index

    @cached_property
    def _uses(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for function in self._scopes.functions.regions:
            for opening in _OPENING.finditer(self._text, function.start, function.end):
                end = opening.start()
                word = _LAST_WORD.match(self._text[max(end - 100, 0) : end][::-1])
                if word and (name := word[1][::-1]) in self._functions:
                    index.setdefault(name, []).append(end - word.end())
        return index

    def named(self, name: str) -> list[Function]:
        return self._functions.get(name, [])

    def uses(self, function: Function) -> list[int]:
        """The offsets of everything that may be a call of the function."""
        return self._uses.get(function.name, [])

    def to(self, function: Function) -> list[CallSite]:
        return [site for site in self._sites_of(function.name) if site.callee is function]

    def _sites_of(self, name: str) -> list[CallSite]:
        if name not in self._sites:
            few = len(self.named(name)) <= _MAX_CHAINS
            sites = (self.at(name, offset) for offset in self._uses.get(name, []) if few)
            self._sites[name] = [site for site in sites if site]
        return self._sites[name]

    def chains(self, function: Function, depth: int = _MAX_DEPTH) -> Iterator[Chain]:
        """The ways to come to a function, shortest first, beginning with the empty chain."""
        chains: list[Chain] = [()]
        for chain in chains:
            yield chain
            caller = self._scopes.function_at(chain[-1].offset) if chain else function
            if caller and len(chain) < depth:
                chains += [(*chain, site) for site in self.to(caller)[: _MAX_CHAINS - len(chains)]]

    def at(self, name: str, offset: int) -> CallSite | None:
        opening = skip_space(self._text, offset + len(name))
        template_arguments = []
        if self._text.startswith("<", opening) and (close := closing_angle(self._text, opening)):
            template_arguments = split_list(self._text[opening + 1 : close])
            opening = skip_space(self._text, close + 1)
        if not self._text.startswith("(", opening) or not (close := closing(self._text, opening)):
            return None
        arguments = split_list(self._text[opening + 1 : close])
        fitting = [f for f in self.named(name) if _takes(f, len(arguments)) and self._can_mean(offset, f)]
        return (
            CallSite(fitting[0], offset, close + 1, template_arguments, arguments)
            if len(fitting) == 1
            else None
        )

    def _can_mean(self, offset: int, function: Function) -> bool:
        owner = _OWNER.search(self._text, max(offset - 80, 0), offset)
        if owner is None:
            return True
        if owner[1] and owner[1] != ">":
            return self._scopes.is_within(function.start, owner[1])
        outer = self._scopes.blocks.innermost(function.name_offset)
        return bool(outer and re.search(r"\b(?:struct|class)\b", self._scopes.head(outer)))


def _takes(function: Function, count: int) -> bool:
    parameters = function.parameters
    if "..." in function.parameter_text:
        return True
    return sum("=" not in parameter for parameter in parameters) <= count <= len(parameters)
