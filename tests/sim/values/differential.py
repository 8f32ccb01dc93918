"""Runs one statement on edge and random operands, both through the model and on a GPU.

After changing the cases, record the GPU's answers again:

    python -m tests.sim.values.differential > tests/sim/values/recorded.json
"""

import json
import zlib
from dataclasses import dataclass

import numpy as np

from ptxgen.backend import Launch, upload
from ptxgen.cuda.compiler import Source, compile_all
from ptxgen.cuda.gpu import Gpu
from ptxgen.ptx.parser import parse_snippet
from ptxgen.ptx.syntax import Integer
from ptxgen.sim import values
from ptxgen.sim.values.formats import FORMATS
from ptxgen.sim.values.model import PAIRS, Operation, halves, joined, storage, width
from tests.sim.values.forms import ATOMICS, STATEMENTS

THREADS = 2048
WARPS = np.arange(THREADS).reshape(-1, 32)


class Noise:
    """NumPy promises to keep a bit generator's stream, but not what its distributions make of it."""

    def __init__(self, seed):
        self.stream = np.random.PCG64(zlib.crc32(seed.encode()))

    def below(self, limit):
        return self.stream.random_raw(THREADS) % np.uint64(limit)

    def bits(self, type_name):
        return self.stream.random_raw(THREADS).astype(storage(type_name))


def edges(type_name):
    """32 bit patterns where arithmetic tends to go wrong."""
    bits = width(type_name)
    if layout := FORMATS.get(type_name):
        normal, top = 1 << layout.fraction_bits, layout.largest
        with np.errstate(over="ignore"):
            numbers = layout.encode(np.array([0.5, 1, 1.5, 2.5, 2.0**15, 2.0**31, 2.0**63])).tolist()
        sizes = [0, 1, normal - 1, normal, top, top + 1, top + 6, top + normal // 2 + 4, numbers[1] - 1]
        patterns = [size | sign for size in sizes + numbers for sign in (0, layout.sign)]
    else:
        sizes = [1, 2, 3, 8, 15, 16, 31, 32, 33, 63, 64, 128, 256, 65536, 2 ** (bits - 1) - 1]
        patterns = [0, 2 ** (bits - 1), *sizes, *(-size for size in sizes)]
    return np.array([pattern % 2**bits for pattern in patterns], storage(type_name))


def operand(type_name, position, noise):
    """The first half of the threads see every pair of edges, and the rest see random values."""
    if type_name == "pred":
        return noise.below(2) == 1
    if type_name in PAIRS:
        return joined(operand(PAIRS[type_name], position, noise), operand(PAIRS[type_name], 2, noise))
    index = np.arange(THREADS)
    which = (index % 32, index // 32 % 32, noise.below(32))[min(position, 2)]
    anything = noise.bits(type_name)
    if layout := FORMATS.get(type_name):
        near_one = layout.encode(noise.below(2**53) / 2**49 - 8)
        ordinary = near_one & ~storage(type_name).type(0) << noise.below(layout.fraction_bits).astype(
            near_one.dtype
        )
    else:
        ordinary = anything >> noise.below(width(type_name)).astype(anything.dtype)
    return np.where(index < 1024, edges(type_name)[which], np.where(index < 1536, anything, ordinary))


def small_numbers(type_name, element, noise):
    """Registers full of numbers whose products add up exactly, in whichever order."""
    if element not in FORMATS:
        return noise.bits(type_name)
    layout = FORMATS["f32" if element == "tf32" else element]
    count = width(type_name) // 8 // layout.dtype.itemsize
    numbers = np.stack([noise.below(9) - 4.0 for _ in range(count)], axis=1)
    return layout.encode(numbers).view(storage(type_name)).ravel()


@dataclass
class Case:
    """`immediates` holds the sources that the statement spells out, by position."""

    name: str
    code: str
    operation: Operation
    immediates: dict
    by_warp: bool = False

    def operands(self):
        noise, types = Noise(self.name), self.operation.sources
        if self.name.startswith("mma"):
            _, *elements = self.name.split()[0].split(".")[-4:]
            groups = self.name.split("{")[2:]
            elements = [e for e, group in zip(elements, groups, strict=True) for _ in range(group.count("s"))]
            return [small_numbers(*each, noise) for each in zip(types, elements, strict=True)]
        columns = [operand(type_name, i, noise) for i, type_name in enumerate(types)]
        for position, value in self.immediates.items():
            columns[position][:] = value % 2**32
        if self.name.startswith(("vote", "match")):
            columns[0][:512] = columns[0][:16].repeat(32)
        if self.name.startswith("fns"):
            columns[1] &= 31  # a larger base is undefined
            columns[2][columns[2] == 2**31] = 0  # so is an offset that cannot be negated
        if self.name.startswith(("bfe.", "bfi.")):
            columns[-2:] = [column & 255 for column in columns[-2:]]
        if self.name == "atom.global.add.f64":  # which of two payloads it keeps is not modelled
            columns[0][FORMATS["f64"].is_nan(columns[0])] = 0
            columns[1][FORMATS["f64"].is_nan(columns[1])] |= 1 << 51
        return columns

    def modelled(self):
        columns = self.operands()
        if not self.by_warp:
            return list(self.operation.apply(*columns))
        warps = [self.operation.apply(np.arange(32), *(column[w] for column in columns)) for w in WARPS]
        return [np.concatenate(parts) for parts in zip(*warps, strict=True)]

    def kernel(self, entry):
        """Operand `i` of thread `t` is the 64-bit word `i * THREADS + t`: sources first, then results."""
        sources, results = self.operation.sources, self.operation.results
        lines = [".reg .b32 word;", ".reg .b64 cell;", f".shared .align 8 .b8 cells[{8 * 256}];"]
        lines += [_load(f"s{i}", type_name, i) for i, type_name in enumerate(sources)]
        lines += [f".reg .{_register(type_name)} d{i};" for i, type_name in enumerate(results)]
        if self.operation.reads_carry:
            lines.append(f"selp.b32 word, 1, 0, s{len(sources) - 1}; add.cc.u32 word, word, -1;")
        lines.append(f"{self.code};")
        if self.operation.writes_carry:
            lines.append(f"addc.u32 word, 0, 0; setp.ne.u32 d{len(results) - 1}, word, 0;")
        lines += [_store(f"d{i}", type_name, len(sources) + i) for i, type_name in enumerate(results)]
        return (
            f'extern "C" __global__ void {entry}(long long *words) {{ asm volatile("{{ {" ".join(lines)} }}"'
            ' :: "l"(words + blockIdx.x * 256 + threadIdx.x), "r"(threadIdx.x * 8) : "memory"); }\n'
        )

    def measured(self, gpu, binary, entry):
        columns = self.operands()
        words = np.zeros((len(columns) + len(self.operation.results), THREADS), np.uint64)
        for row, column in zip(words, columns, strict=False):
            row[:] = column
        buffer = upload(gpu, words)
        gpu.launch(Launch(binary, entry, THREADS // 256, 256, [buffer]))
        rows = gpu.read(buffer, np.uint64).reshape(words.shape)[len(columns) :]
        gpu.free(buffer)
        return [row.astype(storage(name)) for row, name in zip(rows, self.operation.results, strict=True)]

    def mismatches(self, measured):
        """A line for each thread whose results differ."""
        modelled, columns = self.modelled(), self.operands()
        wrong = np.zeros(THREADS, bool)
        for ours, theirs, type_name in zip(modelled, measured, self.operation.results, strict=True):
            assert ours.dtype == theirs.dtype
            approximate = not self.operation.exact and not self.by_warp
            wrong |= (
                ~_close(self.name, type_name, columns[0], ours, theirs) if approximate else ours != theirs
            )
        return [
            f"{_hex(columns, t)} gives {_hex(measured, t)}, not {_hex(modelled, t)}"
            for t in np.flatnonzero(wrong)
        ]


def _hex(columns, thread):
    return " ".join(f"{int(column[thread]):x}" for column in columns)


def _close(name, type_name, argument, ours, theirs):
    """Within the error that the PTX manual allows an approximate instruction, roughly."""
    if type_name in PAIRS:
        parts = zip(halves(argument), halves(ours), halves(theirs), strict=True)
        return np.logical_and(*(_close(name, PAIRS[type_name], *part) for part in parts))
    layout = FORMATS[type_name]
    with np.errstate(all="ignore"):
        x, a, b = map(layout.decode, (argument, ours, theirs))
        relative = max(2.0 ** (2 - layout.fraction_bits), 2.0**-10 if "tanh" in name else 2.0**-19)
        absolute = 2.0**-19 if name.startswith(("sin", "cos", "lg2")) else 2.0 ** (layout.least_exponent + 2)
        unbounded = name.startswith(("sin", "cos")) & (np.abs(x) > 8) & np.isfinite(x)
        return (
            (np.abs(a - b) <= absolute + relative * np.abs(a))
            | (a == b)
            | np.isnan(a) & np.isnan(b)
            | unbounded
        )


def _register(type_name):
    return "pred" if type_name == "pred" else f"b{max(width(type_name), 16)}"


def _load(name, type_name, row):
    place, declaration = f"[%0+{row * THREADS * 8}]", f".reg .{_register(type_name)} {name};"
    if type_name == "pred":
        return f"{declaration} ld.b32 word, {place}; setp.ne.b32 {name}, word, 0;"
    return f"{declaration} ld.{_register(type_name)} {name}, {place};"


def _store(name, type_name, row):
    place = f"[%0+{row * THREADS * 8}]"
    if type_name == "pred":
        return f"selp.b32 word, 1, 0, {name}; st.b32 {place}, word;"
    return f"st.{_register(type_name)} {place}, {name};"


def of_statement(statement):
    (instruction,) = parse_snippet(statement + ";")
    by_warp = values.warp_operation(instruction)
    operation = by_warp or values.operation(instruction)
    assert operation, f"{statement} is not modelled"
    immediates = {i: o.value for i, o in enumerate(instruction.operands[1:]) if isinstance(o, Integer)}
    return Case(statement, statement, operation, immediates, bool(by_warp))


def of_atomic(space, operator, type_name):
    """The first source is put in memory, and the result is what the atomic leaves there."""
    combine = values.combiner(operator, type_name, flush=space == "global")
    sources = (type_name,) * (3 if operator == "cas" else 2)
    mnemonic = f"atom.{space}.{operator}{'.noftz' * ('f16' in type_name)}.{type_name}"
    bits, operands = _register(type_name), "s1, s2" if operator == "cas" else "s1"
    address = {
        "global": "cvta.to.global.u64 cell, %0;",
        "shared": "mov.u32 word, cells; add.u32 word, word, %1; cvt.u64.u32 cell, word;",
    }[space]
    code = (
        f"{address} st.volatile.{space}.{bits} [cell], s0; {mnemonic} d0, [cell], {operands};"
        f" ld.volatile.{space}.{bits} d0, [cell]"
    )
    return Case(mnemonic, code, Operation((type_name,), sources, lambda *bits: (combine(*bits),)), {})


def all_cases():
    return [*map(of_statement, STATEMENTS), *(of_atomic(*atomic) for atomic in ATOMICS)]


def digests(results):
    """A checksum for each opcode, from each case with its results. Approximations are left out."""
    sums = {}
    for case, columns in results:
        if case.operation.exact or case.by_warp:
            opcode = case.name.split(".")[0]
            sums[opcode] = zlib.crc32(b"".join(column.tobytes() for column in columns), sums.get(opcode, 0))
    return sums


def measure_all(gpu, cases):
    """Each case with the GPU's results. The forms need sm_90 or later."""
    batches = [cases[start : start + 64] for start in range(0, len(cases), 64)]
    sources = [source_of(batch, gpu.device.target) for batch in batches]
    for batch, binary in zip(batches, compile_all(sources), strict=True):
        if isinstance(binary, Exception):
            raise binary
        for index, case in enumerate(batch):
            yield case, case.measured(gpu, binary, f"case{index}")


def source_of(cases, target):
    return Source("cases.cu", "".join(case.kernel(f"case{i}") for i, case in enumerate(cases)), target)


if __name__ == "__main__":
    device = Gpu()
    sums = digests(measure_all(device, all_cases()))
    print(json.dumps({"device": device.device.name, "digests": sums}, indent=2))
