"""Small changes to a kernel, which often make it wrong."""

import functools
import re
from dataclasses import replace

from tests.verify.random.kernel import COLLECTIVES, COPIES
from tests.verify.random.liveness import Liveness

# A pattern in a line, and what it may become.
REWRITES = (
    (r"(?<!^fence)\.(acquire|release|acq_rel)\b", (".relaxed",)),
    (r"(?<=^atom)\.acq_rel", (".acquire", ".release")),
    (r"^fence\.\w+", ("fence.acquire", "fence.release", "fence.acq_rel", "fence.sc")),
    (r"\.(gpu|sys|cluster)\b", (".cta", ".cta", ".cluster")),
    (r"^(ld|st)\.(\w+\.\w+|volatile)", (r"\1.weak",)),
    (r"^(ld|st)\.weak", (r"\1.relaxed.gpu", r"\1.relaxed.cta")),
    (r"^b(eq|ne|lt|ge) ", ("beq ", "bne ", "blt ", "bge ")),
    (r"\bme\b", ("t", "b")),
    (r"^barrier\.sync 0", ("bar.warp.sync -1",)),
    (r"^(timeout.*,) \w+", (r"\1 End", r"\1 Trap")),
    (r"^atom\.(\w+\.\w+)\.cas (.*), \w+, (\w+)$", (r"atom.\1.exch \2, \3",)),
)
MORE_REWRITES = (
    (r"^(mbarrier.*)\.cluster", (r"\1.cta",)),
    (r"^(cluster\.arrive|mbarrier\.\w+)\.(release|acquire)", (r"\1.relaxed",)),
    (r"\.sys\b", (".gpu",)),
    (r"^proxy_fence.*", ("proxy_fence.global", "proxy_fence.shared::cta", "fence.sc.gpu")),
    (r"^bulk\.wait_group(\.read)?", ("bulk.wait_group", "bulk.wait_group.read", "cp.wait_group")),
    (r"^cp\.(wait_all|wait_group \d)", ("cp.wait_group 0", "cp.wait_group 1", "bulk.wait_group 0")),
    (r"^cp\.arrive(\.noinc)?", ("cp.arrive", "cp.arrive.noinc", "mbarrier.arrive.release.cta")),
    (r"^(bar\.warp\.sync -1|barrier\.sync 0)", ("vote.any unused, me", "shfl.idx unused, me, 0")),
    (r"^vote\.\w+", ("vote.any", "vote.all", "vote.ballot")),
    (r"^barrier\.\w+ \d,", ("barrier.arrive 1,", "barrier.arrive 2,", "barrier.sync 1,", "barrier.sync 2,")),
    (r"^((?:ld|st|mbarrier)\..*)@\w+", (r"\1", r"\1@0", r"\1@1")),
)


def mutated(rng, kernel, mutations):
    for _ in range(rng.choice((0, 1, 1, 1, 2, 2))):
        mutant = kernel
        while mutant == kernel or not is_valid(mutant):
            mutant = rng.choice(mutations)(rng, kernel)
        kernel = mutant
    return kernel


def is_valid(kernel):
    labels = {op.target for op in kernel.code if op.opcode == "label"}
    targets = {op.target for op in kernel.code} - {None, "End", "Trap"}
    return targets <= labels and not Liveness(kernel.code).reads_unset_register


def with_lines(kernel, start, stop, *lines):
    return replace(kernel, lines=(*kernel.lines[:start], *lines, *kernel.lines[stop:]))


def _rewrite(rewrites, rng, kernel):
    pattern, replacements = rng.choice(rewrites)
    if not (places := [at for at, line in enumerate(kernel.lines) if re.search(pattern, line)]):
        return kernel
    at = rng.choice(places)
    return with_lines(
        kernel, at, at + 1, re.sub(pattern, rng.choice(replacements), kernel.lines[at], count=1)
    )


def _rewrite_specially(rng, kernel):
    """Few of these fit any one kernel, so it picks among those that do."""
    fitting = [rule for rule in MORE_REWRITES if any(re.search(rule[0], line) for line in kernel.lines)]
    return _rewrite(fitting, rng, kernel) if fitting else kernel


def _drop_order(rng, kernel):
    ordering = r"bar|\w*fence|cluster|(cp|bulk)\.(wait|commit)"
    places = [at for at, line in enumerate(kernel.lines) if re.match(ordering, line)]
    return with_lines(kernel, at := rng.choice(places), at + 1) if places else kernel


def _delete(rng, kernel):
    at = rng.randrange(len(kernel.lines))
    return with_lines(kernel, at, at + 1)


def _swap(rng, kernel):
    """A time-out stays in its loop, where alone it is one."""
    at = rng.randrange(len(kernel.lines))
    if any(op.opcode in ("timeout", "label") for op in kernel.code[at : at + 2]):
        return kernel
    return with_lines(kernel, at, at + 2, *reversed(kernel.lines[at : at + 2]))


def _renumber(rng, kernel):
    at = rng.randrange(len(kernel.lines))
    line = kernel.lines[at]
    numbers = list(re.finditer(r"(?<= )\d+\b", line))
    if not numbers or re.match(r"bar|bulk |bulk\.multicast|div|rem|timeout|nanosleep|mbarrier.*wait", line):
        return kernel
    number = rng.choice(numbers)
    value = abs(int(number[0]) + rng.choice((-1, 1)))
    return with_lines(kernel, at, at + 1, f"{line[: number.start()]}{value}{line[number.end() :]}")


def _acts(op):
    return op.addresses or op.opcode in (*COLLECTIVES, *COPIES) or "fence" in op.opcode


def _some_act(rng, kernel):
    return rng.choice([at for at, op in enumerate(kernel.code) if _acts(op)] or [0])


def _move(rng, kernel):
    """A line goes, or is copied, to a place before or after another."""
    at, to = _some_act(rng, kernel), _some_act(rng, kernel) + rng.randrange(2)
    moved = with_lines(kernel, to, to, kernel.lines[at])
    at += to <= at
    return moved if rng.random() < 0.4 else with_lines(moved, at, at + 1)


def _guard(rng, kernel, register="me"):
    """A thread skips a line, or returns before it."""
    at, label = _some_act(rng, kernel), f"Guard{len(kernel.lines)}"
    test = f"{rng.choice(('beq', 'beq', 'bne'))} {register}, {rng.randrange(2)}"
    if f"{label}:" in kernel.lines or rng.random() < 0.2:
        return with_lines(kernel, at, at, f"{test}, End")
    return with_lines(kernel, at, at + 1, f"{test}, {label}", kernel.lines[at], f"{label}:")


def _leave_to_luck(rng, kernel):
    """The schedule decides a value, and that decides whether a line runs, or one of its numbers."""
    if "dice" in kernel.sizes or kernel.layout.threads > 2:
        return kernel
    draw = rng.choice(
        (
            ("atom.relaxed.sys.add luck, dice[0], 1",),
            ("atom.relaxed.sys.exch luck, dice[0], 1",),
            ("ld.relaxed.sys luck, dice[0]", "st.relaxed.sys dice[0], 1"),
        )
    )
    at = _some_act(rng, kernel)
    line = re.sub(
        r"(?<=[\[@])\w+|(?<=\], )\d+$", lambda found: rng.choice((found[0], "luck")), kernel.lines[at]
    )
    if rng.random() < 0.4 and not re.match(r"bulk|mbarrier\.(arrive|expect)", line):
        kernel = with_lines(kernel, at, at + 1, line)
    else:
        kernel = _guard(rng, kernel, "luck")
    return replace(with_lines(kernel, 0, 0, *draw), sizes={**kernel.sizes, "dice": 1})


SMALL = (*[functools.partial(_rewrite, REWRITES)] * 3, _delete, _swap, _renumber)
ANY = (*SMALL, *[_rewrite_specially] * 4, *[_drop_order, _move, _leave_to_luck] * 2, _guard)
