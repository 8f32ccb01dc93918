"""Time and memory of `ptxgen verify`, as a whole command with an empty cache. Needs no GPU.

python benchmarks/verify.py [WORDS]    only the cases whose name has these words
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
KERNELS = HERE.parent / "tests/verify/kernels"
REPEATS = 3
TILE_BYTES = 16384


def kernel_case(name: str, bug: int) -> list[str]:
    """A test kernel's first line holds its launch."""
    path = KERNELS / f"{name}.cu"
    return [str(path), f"-DBUG={bug}", *path.read_text().splitlines()[0].partition(":")[2].split()]


def ring_case(tiles: int) -> list[str]:
    data = f"--arg=buffer:{tiles * TILE_BYTES}"
    launch = ["--grid=1", "--block=384", f"--smem={4 * TILE_BYTES}", data, data, f"--arg={tiles}"]
    return [str(HERE / "ring.cu"), f"-I{KERNELS}", *launch]


def matmul_case(size: int) -> list[str]:
    data, grid = f"--arg=buffer:{4 * size * size}", f"--grid={size // 16},{size // 16}"
    return [
        str(HERE / "sizes.cu"),
        "--kernel=matmul",
        grid,
        "--block=16,16",
        data,
        data,
        data,
        f"--arg={size}",
    ]


def counter_case(kernel: str, blocks: int) -> list[str]:
    launch = [f"--grid={blocks}", "--block=128", f"--arg=buffer:{512 * blocks}", "--arg=buffer:4"]
    return [
        str(HERE / ("grid_sync.cu" if kernel == "grid_sync" else "sizes.cu")),
        f"--kernel={kernel}",
        *launch,
    ]


def flag_ring_case(rounds: int) -> list[str]:
    launch = ["--grid=8", "--block=32", "--arg=buffer:2048", "--arg=buffer:64", f"--arg={rounds}"]
    return [str(HERE / "sizes.cu"), "--kernel=flag_ring", *launch]


CASES = {
    "cp.async pipeline": kernel_case("copy_stages", 0),
    "the same, wrong group count": kernel_case("copy_stages", 1),
    "torn vector": kernel_case("torn", 1),
    "overtaken parity wait": kernel_case("phases", 1),
    "arrivals that run ahead": kernel_case("phases", 2),
    "with <cuda/barrier>": kernel_case("library_barrier", 0),
    "with cooperative groups": kernel_case("groups", 0),
    **{f"384-thread ring, {tiles} tiles": ring_case(tiles) for tiles in (32, 320, 3200)},
    **{f"flag ring, {rounds} rounds": flag_ring_case(rounds) for rounds in (100, 1000)},
    **{f"tiled matmul, {size} cubed": matmul_case(size) for size in (256, 512)},
    **{f"sum into a counter, {blocks} blocks": counter_case("reduce", blocks) for blocks in (200, 2000)},
    **{f"grid barrier, {blocks} blocks": counter_case("grid_barrier", blocks) for blocks in (200, 2000)},
    **{f"grid.sync(), {blocks} blocks": counter_case("grid_sync", blocks) for blocks in (200, 2000)},
    **{f"last block, {blocks} blocks": counter_case("last_block", blocks) for blocks in (100, 1000)},
    **{f"append, {blocks} blocks": counter_case("append", blocks) for blocks in (80, 800)},
    **{f"tile scheduler, {blocks} blocks": counter_case("tiles", blocks) for blocks in (100, 1000)},
    **{f"spin lock, {blocks} blocks": counter_case("lock", blocks) for blocks in (100, 1000)},
}

VERIFY = ["-m", "ptxgen"]
# The same command, but the launch only runs. The verdict that it prints means nothing.
SIMULATE = [
    "-c",
    "from ptxgen.verify import verifier as v; v.Verifier._execute = v.Simulator._execute\n"
    "from ptxgen.cli import main; main()",
]


def measure(words: list[str], program: list[str]) -> tuple[str, float, float, float]:
    """The verdict, seconds by the clock and of CPU, and the peak MiB of the largest process."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, *program, "verify", *words, "--format=json"]
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, env=os.environ | {"PTXGEN_CACHE_DIR": cache}
        ) as child:
            verdict = json.load(child.stdout)["verdict"]
            _, _, usage = os.wait4(child.pid, 0)
        return verdict, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    print(f"medians of {REPEATS} runs on {os.cpu_count()} cores, compilation included")
    sizes: dict[
        str, tuple[int, float, float]
    ] = {}  # of the last case of each kernel: its size, CPU and memory
    for name, words in CASES.items():
        if " ".join(sys.argv[1:]) not in name:
            continue
        verdicts, *figures = zip(*(measure(words, VERIFY) for _ in range(REPEATS)), strict=True)
        wall, cpu, memory = map(statistics.median, figures)
        line = f"{name:32} {verdicts[0]:9} {wall:6.2f} s  {cpu:6.2f} s of CPU  {memory:5.0f} MiB"
        if verdicts[0] == "verified":
            simulating = statistics.median(measure(words, SIMULATE)[2] for _ in range(REPEATS))
            line += f"  {cpu / simulating:4.1f} times the CPU of simulating"
        if match := re.fullmatch(r"(.*), (\d+) (?:blocks|tiles|rounds)", name):
            if last := sizes.get(match[1]):
                line += f"; {int(match[2]) // last[0]} times the size: {cpu / last[1]:.1f} times the CPU"
                line += f", {memory / last[2]:.1f} times the memory"
            sizes[match[1]] = int(match[2]), cpu, memory
        print(line, flush=True)


if __name__ == "__main__":
    main()
