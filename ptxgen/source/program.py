"""What a file's C++ says about its names: where they are written, and which constants they hold."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from ptxgen.diagnostics import Note
from ptxgen.source.calls import Calls, Chain
from ptxgen.source.control import Control, controls_in
from ptxgen.source.declarations import Declarations, Declared
from ptxgen.source.evaluate import evaluate
from ptxgen.source.expansion import ExpansionError
from ptxgen.source.expressions import UNKNOWN, Node, parse_expression
from ptxgen.source.lexer import IDENTIFIER, lex, split_list
from ptxgen.source.scopes import Function, Nest, Region, Scopes
from ptxgen.source.text import Origin, Traced
from ptxgen.source.types import plain_type
from ptxgen.source.unit import Unit

_MAX_STEPS = 200
_MAX_DEPTH = 24
_MAX_EXITS = 32
_ASSIGNED_AFTER = re.compile(r"(?:\.\w++)*+\s*+(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--|\{)")
_ASSIGNED_BEFORE = re.compile(r'(?:\+\+|--|[(,=]\s*&|&\s*\w+\s*=|"[=+]\w"\s*\((?:[^();]*\()?)\s*$')
_ARGUMENT_OF = re.compile(r"(\w+)\s*(?:<[^();]*>\s*)?\(((?:[^();]|\([^();]*\))*,)?\s*$")
_ARGUMENT_END = re.compile(r"\s*+[,)]")
_LEAVES_ARGUMENTS = re.compile(r"__\w+|\w+_cast|if|while|switch|sizeof|min|max|printf|assert|atomic\w+")
_SAME_VALUE = ("__shfl_sync", "__builtin_expect")


class Constant(NamedTuple):
    """A value that an operand takes. The notes name the calls that bring it."""

    value: int
    notes: tuple[Note, ...] = ()


class Context(NamedTuple):
    """Where an expression stands, the calls that led there, and `threadIdx.x` if one thread is meant."""

    offset: int
    chain: Chain = ()
    thread: int | None = None


class Program:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.text = unit.code.skeleton
        self.scopes = Scopes(unit)
        self.calls = Calls(self.scopes)
        self.declarations = Declarations(unit, self.scopes)
        self._controls: dict[Function, Nest[Control]] = {}
        self._exits: dict[Function, list[Control]] = {}
        self._occurrences: dict[Function, dict[str, list[int]]] = {}
        self._writes: dict[tuple[Function, str], list[int]] = {}

    def controls(self, function: Function) -> Nest[Control]:
        if function not in self._controls:
            self._controls[function] = controls_in(self.scopes, function)
        return self._controls[function]

    def around(self, offset: int) -> Iterator[Control]:
        """The branches and loops that hold an offset, innermost first."""
        if function := self.scopes.function_at(offset):
            yield from self.controls(function).around(offset)

    def writes(self, name: str, region: Region) -> list[int]:
        """The offsets in a part of a function at which a name is given a value, or may be."""
        if not (function := self.scopes.function_at(region.start)):
            return []
        if function not in self._occurrences:
            index = self._occurrences[function] = {}
            for match in IDENTIFIER.finditer(self.text, function.start, function.end):
                index.setdefault(match[0], []).append(match.start())
        if (function, name) not in self._writes:
            offsets = self._occurrences[function].get(name, [])
            self._writes[function, name] = [offset for offset in offsets if self._is_write(name, offset)]
        return [offset for offset in self._writes[function, name] if offset in region]

    def _is_write(self, name: str, offset: int) -> bool:
        end, before = offset + len(name), self.text[max(offset - 160, 0) : offset]
        if self.text.startswith(("[", "->"), end) and not before.endswith(("++", "--")):
            return False  # what it points to, not the name
        if _ASSIGNED_AFTER.match(self.text, end) or _ASSIGNED_BEFORE.search(before):
            return True
        call = _ARGUMENT_END.match(self.text, end) and _ARGUMENT_OF.search(before)
        if not call or _LEAVES_ARGUMENTS.fullmatch(call[1]) or plain_type(call[1]):
            return False
        position = len(split_list(f"{call[2] or ''}x")) - 1
        taken = [
            parameter
            for f in self.calls.named(call[1])[:8]
            for parameter in f.parameters[position : position + 1]
        ]
        return not taken or any("&" in parameter and "const" not in parameter for parameter in taken)

    def source_of(self, name: str, context: Context) -> tuple[Node, Context] | None:
        """The expression from which a name has its one value: an initializer, or an argument of the call."""
        if not (declared := self.declarations.find(name, context.offset)):
            return None
        if declared.role == "alias" or declared.extents or not self._is_fixed(declared, context.offset):
            return None
        return self.origin_of(declared, context)

    def origin_of(self, declared: Declared, context: Context) -> tuple[Node, Context] | None:
        """The expression from which a variable or parameter has its first value."""
        text, at = declared.initializer, context._replace(offset=declared.offset)
        if declared.role != "variable":
            if not context.chain:
                return None
            site = context.chain[0]
            text, at = site.argument(declared), Context(site.offset, context.chain[1:], context.thread)
            if text is None and declared.role == "parameter":
                text = declared.initializer
        if text is None:
            return None
        node = self.parse(text, at.offset)
        return (Node("cast", declared.spelling, (node,)) if plain_type(declared.spelling) else node), at

    def _is_fixed(self, declared: Declared, offset: int) -> bool:
        if "volatile" in declared.spelling.rpartition("*")[2]:
            return False
        if declared.role == "template" or (declared.is_const and "&" not in declared.spelling):
            return True
        function = self.scopes.function_at(offset)
        if not function or (declared.role == "variable" and declared.offset not in function):
            return False
        writes = self.writes(declared.name, declared.scope or function)
        return all(write == declared.offset for write in writes)

    def parse(self, text: str, offset: int) -> Node:
        """The tree of an expression, with those macros expanded that have one definition there."""
        position = self.unit.code.traced.origin(offset).in_file
        guard = self.unit.guard_at(offset)
        macros = self.unit.macros
        if not any(macros.definitions(name, position, guard) for name in IDENTIFIER.findall(text)):
            return parse_expression(text.strip())
        code = lex(Traced.at(text, Origin(self.unit.source, position, verbatim=False)))
        try:
            variants = list(self.unit.expander.variants(code, position, guard, lambda *_: True))
        except ExpansionError:
            return UNKNOWN
        return parse_expression(variants[0].code.skeleton.strip() if len(variants) == 1 else text.strip())

    def value(self, text: str, context: Context) -> int | None:
        return _Evaluation(self).value(self.parse(text, context.offset), context)

    def runs(self, context: Context) -> bool | None:
        """Whether the branches around the offset, and around the calls that lead to it, are all taken."""
        outcomes = {taken for _, _, taken in self.branches(context)}
        return False if False in outcomes else None if None in outcomes else True

    def is_unconditional(self, context: Context) -> bool:
        """Whether the branches around the offset itself are all known to be taken."""
        function = self.scopes.function_at(context.offset)
        return all(taken for _, at, taken in self.branches(context) if function and at.offset in function)

    def branches(self, context: Context) -> Iterator[tuple[Control, Context, bool | None]]:
        """Each branch on the way to the offset, with whether it goes that way. An early exit is one too."""
        offsets = [context.offset, *(site.offset for site in context.chain)]
        for depth, offset in enumerate(offsets):
            inside = [(control, control.holds) for control in self.around(offset) if control.kind != "loop"]
            for control, wanted in [*inside, *((control, False) for control in self._exits_before(offset))]:
                at = Context(control.test_offset, context.chain[depth:], context.thread)
                value = self.value(control.test, at)
                yield control, at, None if value is None else bool(value) == wanted

    def exits(self, region: Region) -> list[Control]:
        """The branches in a part of a function that end with a jump."""
        if not (function := self.scopes.function_at(region.start)):
            return []
        if function not in self._exits:
            self._exits[function] = [control for control in self.controls(function).regions if control.leaves]
        exits = self._exits[function]
        first, last = (
            bisect_left(exits, bound, key=lambda c: c.start) for bound in (region.start, region.end)
        )
        return exits[max(first, last - _MAX_EXITS) : last]

    def _exits_before(self, offset: int) -> Iterator[Control]:
        """Those that are statements of a block around the offset."""
        function = self.scopes.function_at(offset)
        for control in self.exits(Region(function.start, offset)) if function else ():
            if control.end <= offset and offset in next(
                self.scopes.blocks.around(control.test_offset), control
            ):
                yield control

    def constants(self, text: str, offset: int) -> tuple[Constant, ...]:
        """The values that an expression is known to take, by itself or through calls in the file."""
        function = self.scopes.function_at(offset)
        node = self.parse(text, offset)
        found: list[Constant] = []
        settled: set[Chain] = set()
        for chain in self.calls.chains(function) if function else [()]:
            if chain[:-1] in settled:
                settled.add(chain)
                continue
            evaluation = _Evaluation(self)
            value = evaluation.value(node, Context(offset, chain))
            if value is not None or not evaluation.needs_caller:
                settled.add(chain)
            if value is not None and self._is_used(Context(offset, chain), evaluation.names):
                found.append(Constant(value, self.notes(chain)))
            if () in settled:
                break
        return tuple(found)

    def _is_used(self, context: Context, names: set[str]) -> bool:
        """A branch that is undecided and tests a name behind the value may be there to keep the value out."""
        return not any(
            taken is False or (taken is None and names.intersection(IDENTIFIER.findall(control.test)))
            for control, _, taken in self.branches(context)
        )

    def notes(self, chain: Chain) -> tuple[Note, ...]:
        return tuple(
            Note(
                f"`{site.callee.name}` is called here",
                self.unit.code.traced.place(site.offset, len(site.callee.name)).span,
            )
            for site in chain
        )


class _Evaluation:
    """One evaluation, with a bound on its work and a record of the names that callers gave their values."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.names: set[str] = set()
        self.needs_caller = False
        self.steps = 0
        self.size = 0
        self.depth = 0

    def value(self, node: Node, context: Context) -> int | None:
        self.steps += 1
        size = sum(1 for _ in node.walk())
        if max(self.steps, self.size + size) > _MAX_STEPS or self.depth > _MAX_DEPTH:
            return None
        self.size, self.depth = self.size + size, self.depth + 1
        value = evaluate(node, lambda leaf: self._resolve(leaf, context))
        self.size, self.depth = self.size - size, self.depth - 1
        return value

    def _resolve(self, node: Node, context: Context) -> int | None:
        kind, text, children = node
        if kind == "name":
            return self._name(text, context)
        if kind == "member" and children[0].text == "threadIdx":
            return context.thread if text == "x" else None
        if kind == "call" and text in _SAME_VALUE and len(children) > 1:
            return self.value(children[text == "__shfl_sync"], context)
        if (
            kind == "call"
            and text.endswith(("min", "max"))
            and text[:-3] in ("", "std::")
            and len(children) == 2
        ):
            values = [value for child in children if (value := self.value(child, context)) is not None]
            return (min if text.endswith("min") else max)(values) if len(values) == 2 else None
        if kind == "sizeof":
            return self._size(text, context)
        if kind == "cast":
            alias = self.program.declarations.find(text, context.offset) if text.isidentifier() else None
            is_alias = alias and alias.role == "alias" and plain_type(alias.spelling)
            return self.value(node._replace(text=alias.spelling), context) if alias and is_alias else None
        return None

    def _name(self, name: str, context: Context) -> int | None:
        if declared := self.program.declarations.find(name, context.offset):
            is_given = declared.role in ("parameter", "template")
            self.needs_caller |= is_given and not context.chain
            if is_given or (context.chain and "constexpr" not in declared.spelling):
                self.names.add(name)
        if source := self.program.source_of(name, context):
            return self.value(*source)
        return 32 if name == "warpSize" else None

    def _size(self, name: str, context: Context) -> int | None:
        """Of a variable, an array, an alias or a template's type."""
        declared = self.program.declarations.find(name, context.offset) if name.isidentifier() else None
        if declared is None or (declared.role == "parameter" and declared.extents):
            return None
        spelling: str | None = declared.spelling
        if declared.role == "template" and spelling in ("typename", "class"):
            self.names.add(name)
            self.needs_caller |= not context.chain
            spelling = context.chain[0].argument(declared) if context.chain else None
        if not (ctype := plain_type(spelling or "")):
            return None
        product = "*".join(
            [str(ctype.size), *(f"({e})" for e in re.findall(r"\[([^\]]*)\]", declared.extents))]
        )
        at = context._replace(offset=declared.offset) if declared.extents else context
        return self.value(self.program.parse(product, at.offset), at)
