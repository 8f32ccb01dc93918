"""A `setmaxnreg` that asks for registers that the block does not have.

A block's registers are fixed at launch, by its launch bounds. `setmaxnreg.inc` waits until other warpgroups have
given enough back, so the kernel hangs if the counts add up to more than the block began with. ptxas does not add
them up. It does refuse a `dec` to more than the count at entry, which this rule reports too.

The sum is made only where comparisons on `threadIdx.x` show what every warpgroup runs.

## Example

```cuda
__global__ void __launch_bounds__(384, 1) roles() {
  if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
}
```

## Fix

```cuda
__global__ void __launch_bounds__(384, 1) roles() {
  if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
}
```
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptxgen.lint.launch import WARPGROUP, bounds_of_kernel, kernels_running, register_changes
from ptxgen.lint.rule import Finding, inline_rule
from ptxgen.lint.snippet import InlineSnippet
from ptxgen.ptx.syntax import Instruction
from ptxgen.source.calls import Chain
from ptxgen.source.directives import conflicts
from ptxgen.source.program import Context, Program
from ptxgen.source.scopes import Function

_MAX_THREADS = 1024
_MAY_RELEASE = re.compile(r"\b(\w*(?:dealloc|reg_dec|dec_reg|decrease_reg|maxnreg)\w*)\s*[<(]", re.I)


class _Change(NamedTuple):
    """One instruction, as one chain of calls from a kernel reaches it."""

    snippet: InlineSnippet
    instruction: Instruction
    chain: Chain

    @property
    def position(self) -> list[int]:
        return [
            *(site.offset for site in reversed(self.chain)),
            self.snippet.asm.offset,
            self.instruction.offset,
        ]

    @property
    def raises(self) -> bool:
        return "inc" in self.instruction.qualifiers

    @property
    def registers(self) -> int | None:
        asm, node = self.snippet.asm, self.instruction.operands[0]
        if operand := self.snippet.operand(node):
            return asm.program.value(operand.expression, Context(asm.offset, self.chain))
        return self.snippet.immediate(node)

    def runs_in(self, warpgroup: int) -> bool | None:
        asm, first = self.snippet.asm, warpgroup * WARPGROUP
        outcomes = {
            asm.program.runs(Context(asm.offset, self.chain, t)) for t in (first, first + WARPGROUP - 1)
        }
        return outcomes.pop() if len(outcomes) == 1 and not self.instruction.guard else None

    def finding(self, message: str, advice: str) -> Finding:
        return Finding(message, self.instruction.offset, advice, self.snippet.asm.program.notes(self.chain))


@inline_rule("correctness", "error")
def check(snippet: InlineSnippet) -> Iterator[Finding]:
    if register_changes(snippet):
        yield from (finding for change, finding in snippet.file_fact(_faults) if change.snippet is snippet)


def _faults(snippets: Sequence[InlineSnippet]) -> list[tuple[_Change, Finding]]:
    kernels: dict[Function, list[_Change]] = {}
    for snippet in snippets:
        for instruction in register_changes(snippet):
            for kernel, chain in kernels_running(snippet):
                kernels.setdefault(kernel, []).append(_Change(snippet, instruction, chain))
    return [fault for kernel, changes in kernels.items() for fault in _faults_of(kernel, changes)]


def _faults_of(kernel: Function, changes: list[_Change]) -> Iterator[tuple[_Change, Finding]]:
    program = changes[0].snippet.asm.program
    bounds = bounds_of_kernel(program, kernel)
    if not (entry := bounds.registers) or not _are_all_seen(program, kernel, changes):
        return
    changes.sort(key=lambda change: change.position)
    if not (first := changes[0]).raises and (first.registers or 0) > entry:
        message = f"`setmaxnreg.dec` to {first.registers}, but a thread starts with at most {entry} registers"
        yield first, first.finding(message, f"lower it to {entry} or less, or use `setmaxnreg.inc`")
    elif bounds.threads and bounds.threads % WARPGROUP == 0 and bounds.threads <= _MAX_THREADS:
        yield from _overdrawn(changes, entry, bounds.threads // WARPGROUP)


def _are_all_seen(program: Program, kernel: Function, changes: list[_Change]) -> bool:
    """Not if `#if` chooses among them, or a function from elsewhere may give registers back."""
    guards = {program.unit.guard_at(offset) for change in changes for offset in change.position[:-1]}
    followed = {site.callee.name for change in changes for site in change.chain}
    unseen = set(_MAY_RELEASE.findall(program.text, kernel.start, kernel.end)) - followed
    return not unseen and not any(conflicts(first, second) for first in guards for second in guards)


def _overdrawn(changes: list[_Change], entry: int, warpgroups: int) -> Iterator[tuple[_Change, Finding]]:
    """Each warpgroup must hold its first count at the same time. Later changes may hand registers on."""
    counts, raised = [], []
    for warpgroup in range(warpgroups):
        outcomes = [(change, change.runs_in(warpgroup)) for change in changes]
        taken = [change for change, runs in outcomes if runs]
        if any(runs is None for _, runs in outcomes) or any(change.registers is None for change in taken):
            return
        counts.append(min((change.registers or 0 for change in taken), default=entry))
        raised += [change for change in taken if change.raises and (change.registers or 0) > entry]
    if raised and sum(counts) > entry * warpgroups:
        terms = " + ".join(map(str, counts))
        message = f"the warpgroups ask for {terms} = {sum(counts)} registers a lane, but the block has {warpgroups} x {entry} = {entry * warpgroups}"
        yield (
            raised[-1],
            raised[-1].finding(message, "this `inc` waits for ever: lower it, or release more with `dec`"),
        )
