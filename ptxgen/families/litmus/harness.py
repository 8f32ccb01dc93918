"""The kernel that runs litmus programs, many instances at a time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ptxgen.families.litmus.lowering import Program
from ptxgen.families.primitives import header
from ptxgen.gen.code import Code, Entry, Parameter
from ptxgen.gen.environment import render
from ptxgen.ptx.targets import Target

TEST_THREADS = 512
STRESS_THREADS = 64
MAX_OUTCOMES = 1024
LOGGED = 1024
SLOT_BYTES = 32
SCRATCH_BYTES = 64 * 1024
TORN = -(2**31)

_OWN_PRIMITIVES = frozenset({"ld_relaxed_gpu_global", "st_relaxed_gpu_global"})  # for stress
_PARAMETERS = (
    Parameter("plan", "Plan", "the program to run, and the shape of its teams"),
    Parameter("seats", "const int*", "[block of a team][group]: the test's thread, or -1"),
    Parameter("cells", "const Cell*", "for each location, its first value and its column of an outcome"),
    Parameter("allowed", "const int*", "[plan.outcomes][variables]: the outcomes to count"),
    Parameter("memory", "char*", f"[cell][plan.slots][{SLOT_BYTES}] bytes, filled with the first values"),
    Parameter("results", "int*", "[variables + 1][instance], zeroed"),
    Parameter("scratch", "unsigned*", f"{SCRATCH_BYTES} bytes for stress"),
    Parameter("tally", "Tally*", "zeroed; receives the counts"),
)


@dataclass(frozen=True)
class Harness:
    name: str
    programs: tuple[Program, ...]

    @classmethod
    def of(cls, name: str, programs: Iterable[Program]) -> Harness:
        return cls(name, tuple(dict.fromkeys(programs)))

    @property
    def variables(self) -> int:
        """Columns of an outcome. A program with fewer leaves the rest zero."""
        return max(1, *(program.variables for program in self.programs))

    def generate(self, target: Target) -> Code:
        namespace = f"{self.name}_device"
        entry = Entry(
            self.name,
            tuple(_qualified(parameter, namespace) for parameter in _PARAMETERS),
            grid="a multiple of plan.team_blocks, in clusters of plan.cluster_blocks",
            block="plan.groups * plan.lanes, and any further warps for stress",
            cooperative=True,
        )
        source = render(
            "litmus/harness.cu.j2",
            target,
            name=self.name,
            entry=entry,
            programs=self.programs,
            primitives=self._primitives(target),
            cells=max(1, *(program.cells for program in self.programs)),
            variables=self.variables,
            threads=TEST_THREADS + STRESS_THREADS,
            max_outcomes=MAX_OUTCOMES,
            logged=LOGGED,
            slot_bytes=SLOT_BYTES,
            scratch_bytes=SCRATCH_BYTES,
        )
        return Code(source, (entry,))

    def _primitives(self, target: Target) -> str:
        functions = _OWN_PRIMITIVES.union(*(program.wrappers for program in self.programs))
        sizes = {4, *(program.width.access_size for program in self.programs)}
        return header(f"{self.name}_ptx", sorted(functions), [target], sorted(sizes))


def _qualified(parameter: Parameter, namespace: str) -> Parameter:
    words = (f"{namespace}::{word}" if word[0].isupper() else word for word in parameter.type.split())
    return Parameter(parameter.name, " ".join(words), parameter.meaning)
