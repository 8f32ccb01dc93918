"""A `setmaxnreg` that asks for registers that the block does not have.

A block's registers are fixed at launch, by its launch bounds. `setmaxnreg.inc` waits until other warpgroups
have given enough back, so the kernel hangs if the counts add up to more than the block began with. ptxas does
not add them up. It does refuse a `dec` to more than the count at entry, which this rule reports too,
along with an `inc` to less, which is undefined.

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

from ptxgen.lint.launch import Launch, bounds_of_launch, kernels_running, register_changes
from ptxgen.lint.rule import Finding, inline_rule
from ptxgen.lint.snippet import InlineSnippet
from ptxgen.ptx.syntax import Instruction
from ptxgen.sizes import WARPGROUP
from ptxgen.source.calls import Chain
from ptxgen.source.control import Control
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

    def branches(self, thread: int) -> dict[Control, bool | None]:
        asm = self.snippet.asm
        return {c: taken for c, _, taken in asm.program.branches(Context(asm.offset, self.chain, thread))}

    def finding(self, message: str, advice: str) -> Finding:
        return Finding(message, self.instruction.offset, advice, self.snippet.asm.program.notes(self.chain))


@inline_rule("correctness", "error")
def check(snippet: InlineSnippet) -> Iterator[Finding]:
    if register_changes(snippet):
        yield from (finding for change, finding in snippet.file_fact(_faults) if change.snippet is snippet)


def _faults(snippets: Sequence[InlineSnippet]) -> list[tuple[_Change, Finding]]:
    kernels: dict[Launch, list[_Change]] = {}
    for snippet in snippets:
        for instruction in register_changes(snippet):
            for launch, chain in kernels_running(snippet):
                kernels.setdefault(launch, []).append(_Change(snippet, instruction, chain))
    return [fault for launch, changes in kernels.items() for fault in _faults_of(launch, changes)]


def _faults_of(launch: Launch, changes: list[_Change]) -> Iterator[tuple[_Change, Finding]]:
    program = changes[0].snippet.asm.program
    bounds = bounds_of_launch(program, launch)
    if not (entry := bounds.registers) or not _are_all_seen(program, launch.kernel, changes):
        return
    changes.sort(key=lambda change: change.position)
    threads = min(bounds.threads or 0, _MAX_THREADS)
    if faults := list(_wrong_way(changes, entry, threads, is_exact=not bounds.most_registers)):
        yield from faults
    elif threads and threads == bounds.threads and threads % WARPGROUP == 0:
        yield from _overdrawn(changes, entry, threads // WARPGROUP)


def _wrong_way(
    changes: list[_Change], entry: int, threads: int, *, is_exact: bool
) -> Iterator[tuple[_Change, Finding]]:
    """The first change of a warpgroup must lead away from the count at entry."""
    runs = (_run_by(thread, changes) for thread in range(0, threads, WARPGROUP))
    # ptxas gives a thread no more than the largest count that the kernel names.
    least = min(entry, max(change.registers or 0 for change in changes)) if is_exact else 0
    for first in dict.fromkeys([changes[0], *(run[0] for run in runs if run)]):
        registers = first.registers or entry
        if not first.raises and registers > entry:
            message = f"`setmaxnreg.dec` to {registers}, but a thread starts with at most {entry} registers"
            yield first, first.finding(message, f"lower it to {entry} or less, or use `setmaxnreg.inc`")
        elif first.raises and registers < least:
            message = f"`setmaxnreg.inc` to {registers}, but a thread starts with {least} registers"
            yield first, first.finding(message, f"raise it to {least} or more, or use `setmaxnreg.dec`")


def _are_all_seen(program: Program, kernel: Function, changes: list[_Change]) -> bool:
    """Not if `#if` chooses among them, or a function from elsewhere may give registers back."""
    guards = {program.unit.guard_at(offset) for change in changes for offset in change.position[:-1]}
    followed = {site.callee.name for change in changes for site in change.chain}
    unseen = set(_MAY_RELEASE.findall(program.text, kernel.start, kernel.end)) - followed
    return not unseen and not any(conflicts(first, second) for first in guards for second in guards)


def _overdrawn(changes: list[_Change], entry: int, warpgroups: int) -> Iterator[tuple[_Change, Finding]]:
    """Each warpgroup counts with the least that it asks for, since later changes may hand registers on."""
    counts, raised = [], []
    for first in range(0, warpgroups * WARPGROUP, WARPGROUP):
        taken = _run_by(first, changes)
        if taken is None or taken != _run_by(first + WARPGROUP - 1, changes):
            return
        counts.append(min((change.registers or 0 for change in taken), default=entry))
        raised += [change for change in taken if change.raises and (change.registers or 0) > entry]
    if raised and sum(counts) > entry * warpgroups:
        asked = f"{' + '.join(map(str, counts))} = {sum(counts)}"
        message = f"the warpgroups ask for {asked} registers a lane, but the block has {entry * warpgroups}"
        advice = "this `inc` waits for ever: lower it, or release more with `dec`"
        yield raised[-1], raised[-1].finding(message, advice)


def _run_by(thread: int, changes: list[_Change]) -> list[_Change] | None:
    """The changes that a thread makes, if that is known. A branch around all of them does not matter."""
    ways = [change.branches(thread) for change in changes]
    common = set(ways[0]).intersection(*ways)
    taken = []
    for change, way in zip(changes, ways, strict=True):
        if False in way.values():
            continue
        is_open = any(outcome is None and control not in common for control, outcome in way.items())
        if is_open or change.instruction.guard or change.registers is None:
            return None
        taken.append(change)
    return taken
