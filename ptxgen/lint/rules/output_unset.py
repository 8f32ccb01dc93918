"""A write-only output is set only under a predicate or on some paths, or never.

`=` promises the compiler a new value, so it drops the old one. When the write is skipped, the variable does
not keep what it had: it holds garbage, and a fallback such as `float v = 0` is lost.

The rule is quiet when the statement also returns the condition, since the caller can then tell that the value
is void, and when the condition is fixed at compile time.

## Example

```cuda
asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.f32 %0, [%1]; }"
             : "=f"(value) : "l"(source), "r"(in_bounds));
```

## Fix

Keep the old value with `+`, or set a default inside the template.

```cuda
asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.f32 %0, [%1]; }"
             : "+f"(value) : "l"(source), "r"(in_bounds));
```
"""

from __future__ import annotations

from collections.abc import Iterator

from ptxgen.lint.flow import Flow, flow_of
from ptxgen.lint.operands import declared_here, is_compile_time, listed
from ptxgen.lint.rule import Finding, inline_rule
from ptxgen.lint.snippet import InlineSnippet
from ptxgen.lint.steps import Register


@inline_rule("correctness", "warning")
def check(snippet: InlineSnippet) -> Iterator[Finding]:
    flow = flow_of(snippet)
    if not flow.steps:
        return
    outputs = [operand.index for operand in snippet.asm.outputs]
    never: list[int] = []
    sometimes: list[int] = []
    for operand in snippet.asm.outputs:
        facts = flow.unset_at_end(operand.index) if operand.is_write_only else None
        if facts is None:
            continue
        if operand.index not in flow.writers:
            never.append(operand.index)
        elif not any(is_compile_time(snippet, p) or _is_returned(flow, p, outputs) for p, _ in facts):
            sometimes.append(operand.index)
    if sometimes:
        first = sometimes[0]
        yield Finding(
            f"the statement does not always set {listed('write-only output', sometimes)}",
            flow.steps[flow.writers[first][0]].writes[first],
            help="`=` loses the old value even when this write is skipped: use `+`, or set a default first",
            notes=declared_here(snippet, first),
        )
    # One that is read is the other rule's finding.
    if never := [number for number in never if number not in flow.readers]:
        yield Finding(
            f"the statement never sets {listed('write-only output', never)}",
            flow.steps[-1].instruction.offset,
            help="C++ gets garbage: check the operand numbers, or remove the output",
            notes=declared_here(snippet, never[0]),
        )


def _is_returned(flow: Flow, predicate: Register, outputs: list[int]) -> bool:
    """Whether an output is a flag that tells the caller the predicate's value."""
    for index in flow.readers.get(predicate, ()):
        step = flow.steps[index]
        is_flag = step.instruction.opcode in ("selp", "mov") and len(step.reads) == 1
        if is_flag and any(number in step.writes and flow.unset_at_end(number) is None for number in outputs):
            return True
    return False
