"""A generic pointer used as a shared address, or a shared address used as a generic or global one.

A C++ pointer is a generic address. An instruction with `.shared` wants an offset into shared memory, which
`__cvta_generic_to_shared` gives, and one without a state space wants the pointer. ptxas takes either for
both.

The rule follows an operand back through variables, casts and the file's own functions. A pointer to a
`__shared__` variable under `.shared` is only a warning: it works where the hardware happens to ignore the
upper bits.

## Example

```cuda
__global__ void peek(int* out) {
  __shared__ int cell;
  size_t at = __cvta_generic_to_shared(&cell);
  asm volatile("ld.u32 %0, [%1];" : "=r"(*out) : "l"(at) : "memory");
}
```

## Fix

```cuda
__global__ void peek(int* out) {
  __shared__ int cell;
  size_t at = __cvta_generic_to_shared(&cell);
  asm volatile("ld.shared.u32 %0, [%1];" : "=r"(*out) : "l"(at) : "memory");
}
```
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ptxgen.diagnostics import Severity
from ptxgen.lint.rule import Finding, inline_rule
from ptxgen.lint.snippet import InlineSnippet
from ptxgen.ptx import syntax
from ptxgen.ptx.effects import effects, leaves
from ptxgen.ptx.syntax import Address, Instruction
from ptxgen.source.addresses import AddressKind, Results, address_kinds

_CONVERT = "convert it with `__cvta_generic_to_shared`, or drop `.shared`"
_FAULTS: dict[tuple[str, AddressKind], tuple[Severity, str, str]] = {
    ("shared", "shared pointer"): ("warning", "a generic pointer", _CONVERT),
    ("shared", "global pointer"): (
        "error",
        "a pointer to global memory",
        "use `.global`, or pass a shared address",
    ),
    ("generic", "shared offset"): (
        "error",
        "an offset into shared memory",
        "add `.shared`, or pass the pointer",
    ),
    ("global", "shared offset"): (
        "error",
        "an offset into shared memory",
        "use `.shared`, or pass a global address",
    ),
    ("global", "shared pointer"): (
        "error",
        "a pointer to shared memory",
        "drop `.global`, or pass a global address",
    ),
}


@inline_rule("correctness", "error")
def check(snippet: InlineSnippet) -> Iterator[Finding]:
    asm = snippet.asm
    if "[" not in snippet.text and "cvta" not in snippet.text:
        return
    for instruction in snippet.instructions:
        for node, space in _addresses(instruction):
            if not (operand := snippet.operand(node)) or operand.is_output or operand.letter == "n":
                continue
            results = snippet.file_fact(_set_by_cvta)
            for kind, chain in address_kinds(asm.program, operand.expression, asm.offset, results):
                if fault := _FAULTS.get((space, kind)):
                    severity, actual, advice = fault
                    wanted = f"`{instruction.opcode}` takes a {space} address here"
                    message = f"{wanted}, but `{operand.expression}` is {actual}"
                    yield Finding(message, node.offset, advice, asm.program.notes(chain), severity=severity)
                    break


def _addresses(instruction: Instruction) -> Iterator[tuple[syntax.Operand, str]]:
    """The base of each address, with the state space in which the instruction reads it."""
    if instruction.opcode == "cvta" and "shared" in instruction.mnemonic and len(instruction.operands) == 2:
        yield instruction.operands[1], "generic" if "to" in instruction.qualifiers else "shared"
    # `tcgen05.commit` has only a shared barrier to point at, and takes either kind of address for it.
    if instruction.opcode != "tcgen05" and any(type(operand) is Address for operand in instruction.operands):
        for operand, use in zip(instruction.operands, effects(instruction).operands, strict=True):
            if isinstance(operand, Address) and use.space and (base := next(leaves(operand), None)):
                yield base, use.space.partition("::")[0]


def _set_by_cvta(snippets: Sequence[InlineSnippet]) -> Results:
    """The C++ variables that a statement fills with a shared address."""
    return {
        (snippet.asm.function, snippet.asm.outputs[0].expression): "shared offset"
        for snippet in snippets
        if "cvta.to.shared" in snippet.text and len(snippet.asm.outputs) == 1
        if all(i.opcode in ("cvta", "cvt", "mov") for i in snippet.instructions)
    }
