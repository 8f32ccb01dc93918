"""How fast `ptxgen lint` is from a cold start, and how its time grows with its input.

    pip install --no-deps --target /tmp/cutlass nvidia-cutlass
    python benchmarks/lint.py /tmp/cutlass

Each run is a new process. Nothing is kept between runs but Python's bytecode and the parser's tables.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

REPEATS = 7
FUNCTIONS = 500
# Every copy has a template of its own, so that no cache flatters the larger input.
FUNCTION = """
#if __CUDA_ARCH__ >= 800
__device__ unsigned await_{n}(const unsigned* flag, unsigned wanted) {{
  unsigned seen;
  do {{
    asm volatile("ld.acquire.gpu.u32 %0, [%1+{offset}];" : "=r"(seen) : "l"(flag) : "memory");
  }} while (seen != wanted);
  return seen;
}}
#endif
"""


class Run(NamedTuple):
    """The CPU time is that of all its processes, and the memory that of the largest."""

    wall: float
    cpu: float
    megabytes: float
    statements: int


def run_once(path: Path) -> Run:
    command = [sys.executable, "-m", "ptxgen", "lint", "--format", "json", str(path)]
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        _, _, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        wall = time.perf_counter() - start
        output.seek(0)
        checked = json.load(output)["statements"]["checked"]
    return Run(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, checked)


def measure(label: str, path: Path) -> Run:
    run = Run(*map(statistics.median, zip(*(run_once(path) for _ in range(REPEATS)), strict=True)))
    figures = f"{run.wall:6.2f} s, {run.cpu:6.2f} s of CPU, {run.megabytes:4.0f} MB"
    print(f"{label:24} {run.statements:7,} statements {figures}", flush=True)
    return run


def written(path: Path, functions: int) -> Path:
    path.write_text("".join(FUNCTION.format(n=n, offset=4 * n) for n in range(functions)))
    return path


def main() -> None:
    print(f"medians of {REPEATS} runs on {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        measure("one small file", written(Path(folder, "small.cu"), 5))
        once = measure("one large file", written(Path(folder, "once.cu"), FUNCTIONS))
        tenfold = measure("ten times as large", written(Path(folder, "tenfold.cu"), 10 * FUNCTIONS))
        print(f"ten times the input takes {tenfold.cpu / once.cpu:.1f} times the CPU time")
    for tree in map(Path, sys.argv[1:]):
        measure(tree.name, tree)


if __name__ == "__main__":
    main()
