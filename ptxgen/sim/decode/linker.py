"""Flattens a kernel into one list of operations, with a copy of each function at each call."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ptxgen.diagnostics import Span
from ptxgen.errors import LaunchError, did_you_mean
from ptxgen.ptx.parser import parse_module
from ptxgen.ptx.syntax import (
    Block,
    Declaration,
    Directive,
    Function,
    Group,
    Instruction,
    Label,
    Name,
    Operand,
)
from ptxgen.sim.decode.depots import with_variables_apart
from ptxgen.sim.decode.places import Places
from ptxgen.sim.decode.provenance import trace_shared_addresses
from ptxgen.sim.decode.table import decode, decode_unmodelled
from ptxgen.sim.operands.decoding import Decoding
from ptxgen.sim.operands.names import Binding, Layout, Names, RegisterGroup, Target
from ptxgen.sim.ops.control import Branch, Exit, Unmodelled
from ptxgen.sim.ops.library import LIBRARY
from ptxgen.sim.ops.warp import Aligned
from ptxgen.sim.state.grid import Op, Program
from ptxgen.sim.state.memory import FIRST_FUNCTION
from ptxgen.sim.stops import NotModelled

_MAX_RECURSION = 16
_MAX_RECURSIVE_CODE = 20_000
_parsed = functools.lru_cache(maxsize=4)(parse_module)  # a module often has many kernels


@dataclass(frozen=True)
class _Frame:
    """`end` is where `ret` leads. `callers` are the places of the calls that lead here."""

    functions: tuple[str, ...]
    end: Target
    callers: tuple[Span, ...] = ()


def link(ptx: str, path: str, entry: str, *, source: str = "", whole_vectors: bool = False) -> Program:
    """With `whole_vectors`, a strong vector of at most 8 bytes is loaded or stored as one scalar."""
    return _Linker(ptx, path, entry, source, whole_vectors).program


class _Linker:
    def __init__(self, ptx: str, path: str, entry: str, source: str, whole_vectors: bool) -> None:
        module = _parsed(ptx)
        self.functions = {function.name: function for function in module.functions if function.body}
        kernels = [name for name, function in self.functions.items() if function.is_entry]
        if entry not in kernels:
            raise LaunchError(f"there is no kernel `{entry}`", path=path, help=did_you_mean(entry, kernels))
        kernel = self.functions[entry]
        self.program = Program(entry, functions=list(self.functions))
        for directive in kernel.directives:
            self.program.directives[directive.name] = tuple(
                n for n in directive.arguments if isinstance(n, int)
            )
        self.layout = Layout(module, self.program, whole_vectors=whole_vectors)
        self.places = Places(module, ptx, path, source)
        self.chain: tuple[Span, ...] = ()
        self.jumps: list[tuple[Branch, Sequence[Target]]] = []
        parameters = map(self.layout.parameter, kernel.parameters)
        self._body(kernel, Names({symbol.name: symbol for symbol in parameters}), _Frame((entry,), Target()))
        self._append(Exit(), "ret", kernel.offset)
        self.layout.place_shared(self.functions.values())
        trace_shared_addresses(self.program)
        for branch, targets in self.jumps:
            branch.targets = [target.pc for target in targets]

    def _append(self, op: Op, text: str, offset: int) -> None:
        op.pc, op.text, op.place = len(self.program.code), text, self.places.place(self.chain, offset)
        self.program.code.append(op)
        if isinstance(op, Aligned):
            op.inner.pc, op.inner.text, op.inner.place = op.pc, op.text, op.place
            op.inner.reads, op.inner.writes, op.inner.controls = op.reads, op.writes, op.controls

    def _jump(self, targets: Sequence[Target], selector: int | None = None) -> Branch:
        branch = Branch(selector)
        self.jumps.append((branch, targets))
        return branch

    def _mark(self, target: Target) -> None:
        target.pc = len(self.program.code)

    def _body(self, function: Function, names: Names, frame: _Frame) -> None:
        assert function.body
        first, start = len(self.program.local), len(self.program.code)
        body, variables = with_variables_apart(function.body, self.layout, names), self.program.local[first:]
        self._block(body, names, frame)
        self._mark(frame.end)
        self.program.lifetimes += [
            (range(start, frame.end.pc), variable) for variable in variables if not function.is_entry
        ]

    def _block(self, block: Block, outer: Names, frame: _Frame) -> None:
        labels = {s.name: Target() for s in block.statements if isinstance(s, Label)}
        names, label = outer.new_child(dict(labels)), Target()
        for statement in block.statements:
            match statement:
                case Block():
                    self._block(statement, names, frame)
                case Declaration():
                    names.update(self.layout.declare(statement))
                case Directive("loc"):
                    chain = self.places.chain(statement)
                    self.chain = chain + frame.callers if chain else self.chain
                case Directive("branchtargets", choices):
                    label.choices = [_label(names, Name(str(choice), 0)) for choice in choices]
                case Label(name):
                    # With a jump of its own for falling through, every edge that closes a loop is a branch.
                    label = labels[name]
                    self._append(self._jump([label]), "bra", statement.offset)
                    self._mark(label)
                case Instruction():
                    self._guarded(statement, names, frame)

    def _guarded(self, instruction: Instruction, names: Names, frame: _Frame) -> None:
        """A guard becomes a branch around the instruction, unless that is itself a branch."""
        decoding, skip = Decoding(instruction, self.layout, names), Target()
        try:
            if guard := instruction.guard:
                is_branch = instruction.opcode == "bra"
                taken = (
                    _label(names, decoding.operand(0)) if is_branch else Target(len(self.program.code) + 1)
                )
                targets = [taken, skip] if guard.negated else [skip, taken]
                decoding.emit(self._jump(targets, decoding.source(guard.predicate, "pred")))
                self._flush(decoding)
            if not (guard and is_branch):
                self._instruction(decoding, frame)
        except NotModelled as error:
            reason = str(error) or f"`{instruction.mnemonic}` is not modelled"
            decoding = Decoding(instruction, self.layout, names)
            decode_unmodelled(decoding, reason)
            self._flush(decoding)
        self._mark(skip)

    def _instruction(self, decoding: Decoding, frame: _Frame) -> None:
        match decoding.instruction.opcode:
            case "bra":
                decoding.emit(self._jump([_label(decoding.names, decoding.operand(0))]))
            case "brx":
                choices = _label(decoding.names, decoding.operand(1)).choices
                decoding.emit(self._jump(choices, decoding.control(0)))
            case "ret" if len(frame.functions) > 1:
                decoding.emit(self._jump([frame.end]))
            case "ret" | "exit":
                decoding.emit(Exit())
            case "call":
                self._call(decoding, frame)
            case _:
                decode(decoding)
        self._flush(decoding)

    def _flush(self, decoding: Decoding) -> None:
        for op in decoding.ops:
            if isinstance(op, Branch):
                op.is_uniform = decoding.has("uni")
            self._append(op, decoding.instruction.mnemonic, decoding.instruction.offset)
        decoding.ops.clear()

    def _call(self, decoding: Decoding, frame: _Frame) -> None:
        operands = list(decoding.instruction.operands)
        results, (callee, *rest) = _take_group(operands), operands
        arguments = _take_group(rest)
        if not isinstance(callee, Name):
            raise NotModelled
        if callee.text in self.functions:
            self._inline(self.functions[callee.text], results, arguments, decoding, frame)
        elif callee.text in LIBRARY:
            decoding.emit(LIBRARY[callee.text](decoding, results, arguments))
        elif self.layout.register(decoding.names, callee.text):
            self._call_through(callee, results, arguments, decoding, frame)
        else:
            raise NotModelled(f"the external function `{callee.text}` is not modelled")

    def _call_through(
        self,
        pointer: Name,
        results: Sequence[Operand],
        arguments: Sequence[Operand],
        decoding: Decoding,
        frame: _Frame,
    ) -> None:
        """Functions have consecutive addresses, so an indirect call becomes an indexed branch."""
        unknown, done = Target(), Target()
        starts = {
            name: Target()
            for name, callee in self.functions.items()
            if not callee.is_entry
            and name not in frame.functions
            and (len(callee.results), len(callee.parameters)) == (len(results), len(arguments))
        }
        targets = [*(starts.get(name, unknown) for name in self.functions), unknown]
        index = self.layout.new_slot(np.dtype(np.uint64))
        address, last = decoding.source(pointer, "u64"), len(targets) - 1
        decoding.compute(lambda value: (np.minimum(value - FIRST_FUNCTION, last),), [address], [index])
        decoding.emit(self._jump(targets, index))
        self._flush(decoding)
        for name, start in starts.items():
            self._mark(start)
            self._inline(self.functions[name], results, arguments, decoding, frame)
            decoding.emit(self._jump([done]))
            self._flush(decoding)
        self._mark(unknown)
        decoding.emit(Unmodelled("the target of this indirect call is recursive, or no function"))
        self._flush(decoding)
        self._mark(done)

    def _inline(
        self,
        callee: Function,
        results: Sequence[Operand],
        arguments: Sequence[Operand],
        decoding: Decoding,
        frame: _Frame,
    ) -> None:
        depth = frame.functions.count(callee.name)
        if depth >= _MAX_RECURSION or (depth and len(self.program.code) > _MAX_RECURSIVE_CODE):
            raise NotModelled(f"recursion this deep into `{callee.name}` is not modelled")
        if (len(callee.results), len(callee.parameters)) != (len(results), len(arguments)):
            raise NotModelled
        names, chain = Names(), self.chain
        for formal, actual in zip(callee.parameters, arguments, strict=True):
            names[formal.variables[0].name] = self._bind(formal, actual, decoding, copy=True)
        for formal, actual in zip(callee.results, results, strict=True):
            names[formal.variables[0].name] = self._bind(formal, actual, decoding, copy=False)
        self._flush(decoding)
        self._body(callee, names, _Frame((*frame.functions, callee.name), Target(), chain))
        self.chain = chain

    def _bind(self, formal: Declaration, actual: Operand, decoding: Decoding, *, copy: bool) -> Binding:
        """A `.param` formal is the caller's variable itself. A `.reg` argument is copied."""
        ((name, binding),) = self.layout.declare(formal) if formal.space == "reg" else [("", None)]
        if not isinstance(binding, RegisterGroup):
            if symbol := decoding.symbol(actual):
                return symbol
            raise NotModelled
        if copy:
            sources = decoding.sources(actual, binding.type)
            slots = self.layout.register(Names({name: binding}), name) or []
            decoding.compute(lambda *values: values, sources, slots, "mov")
        elif isinstance(actual, Name):
            binding.slots[name] = self.layout.register(decoding.names, actual.text) or []
        return binding


def _label(names: Names, operand: Operand) -> Target:
    found = names.get(operand.text) if isinstance(operand, Name) else None
    if not isinstance(found, Target):
        raise NotModelled
    return found


def _take_group(operands: list[Operand]) -> Sequence[Operand]:
    if operands and isinstance(first := operands[0], Group):
        del operands[0]
        return first.elements
    return ()
