"""Kernels with no protocol: a few random statements in each thread."""

import contextlib

# X and Y are words that are mostly accessed strongly, D is plain data, and N is a small number.
WRITES = ("st.relaxed.S X, N", "st.release.S X, N", "st.release.S X, N", "red.release.S.add X, 1")
READS = (
    *("ld.relaxed.S r, X", "ld.acquire.S r, X", "ld.acquire.S r, X", "atom.acq_rel.S.add r, X, 1"),
    *("atom.acq_rel.S.exch r, X, N", "atom.acquire.S.cas r, X, 0, N", "atom.relaxed.S.max r, X, N"),
)
FENCES = ("fence.sc.S", "fence.acq_rel.S", "fence.acq_rel.S")
PLAIN = ("st.weak D, me", "st.weak D, N", "ld.weak v, D; st.weak out[me], v")
# T is an element of a tile in shared memory, G of a buffer, and M an mbarrier.
COPYING = (
    *("cp T, G", "cp T, G; cp.commit_group", "cp T, G; cp.wait_all", "cp.commit_group", "cp.wait_group 0"),
    *("cp.wait_group 1", "cp.arrive.noinc M", "cp.arrive M; mbarrier.arrive.release.cta M"),
    *("mbarrier.arrive.release.cta M", "mbarrier.arrive.release.cta M, 1; bulk T, G, M, 1"),
    *("mbarrier.expect_tx.relaxed.cta M, 1; bulk T, G, M, 1", "proxy_fence", "proxy_fence.shared::cta"),
    *(
        "bulk G, T, 1; bulk.commit_group; bulk.wait_group 0",
        "bulk G, T, 1; bulk.commit_group; bulk.wait_group.read 0",
    ),
    *("st.weak T, me", "st.weak G, me", "st.weak T, me; proxy_fence", "ld.weak v, T; st.weak out[me], v"),
    "ld.weak v, G; st.weak out[me], v",
)
# R is a word in the shared memory of either block.
REMOTE = (
    *("st.weak R, me", "ld.weak v, R; st.weak out[me], v", "red.relaxed.cluster.add R, 1"),
    *("fence.acq_rel.cluster", "mbarrier.arrive.release.cluster M@0", "mbarrier.arrive.relaxed.cluster M@1"),
)
# Each leaves in `r` something that can depend on the schedule.
LOOKS = (
    *("mbarrier.test_wait.acquire.cta r, M, 0", "mbarrier.try_wait.acquire.cta r, M, 0"),
    *("mbarrier.test_wait.relaxed.cta r, M, 0", "mbarrier.test_wait.acquire.cta r, M, 1", *READS[:4]),
)
SIGNALS = ("mbarrier.arrive.release.cta M", "mbarrier.arrive.relaxed.cta M", "cp.arrive.noinc M", *WRITES[:2])
# All lanes run these. W is a word of shared memory that may be unwritten, and L a lane.
IN_LANES = (
    *(
        "shfl.idx v, v, L",
        "shfl.bfly v, v, 1",
    ),
    # The oracle does not follow single bits, so it must not matter which of a vote's are defined.
    *(f"{vote} v, v; st.weak out[me], v" for vote in ("vote.any", "vote.ballot", "tally.or")),
    *("bar.warp.sync -1", "bar.warp.sync -1", "add v, v, t", "st.weak W, v", "ld.weak v, W", "st.weak D, v"),
    *(
        "ld.weak v, D",
        "ld.relaxed.S v, X",
        "ld.acquire.S v, X",
        "st.release.S X, N",
        "atom.relaxed.S.add v, X, 1",
    ),
)


def _emit(k, text, **places):
    for letter, choices in {"N": (1, 1, 2), **places}.items():
        for after in (",", ";", "@"):
            text = f"{text};".replace(f" {letter}{after}", f" {k.pick(*choices)}{after}")
    k.sizes["out"] = k.threads
    k.emit(text)


def loose_flags(k):
    """What a thread reads decides whether it goes on, traps, or touches plain data."""
    words = [k.word("x"), k.word("y")][: k.pick(1, 2, 2)]
    places = {"X": words, "D": [k.word("data")]}
    for thread in range(k.threads):
        with k.only(thread) as skip:
            if thread == 0 and k.chance(0.6):
                _emit(k, k.pick(*PLAIN), **places)
            for _ in range(k.rng.randint(1, 6 // k.threads + 1)):
                if k.chance(0.55):
                    _emit(k, f"{k.pick(*FENCES, '', '', '', '')}; {k.pick(*WRITES)}", **places)
                elif k.chance(0.3):
                    k.wait(k.pick(*words), k.pick("beq", "blt", "bne"), k.pick(0, 1, 1, 2), skip)
                    _emit(k, k.pick(*PLAIN, "", ""), **places)
                else:
                    _emit(k, f"{k.pick(*READS)}; {k.pick(*FENCES, '', '', '')}", **places)
                    with k.unless(f"{k.pick('bne', 'bne', 'beq', 'blt')} r, {k.pick(0, 1, 1, 2, 3)}"):
                        k.keep(9)  # so that the results tell which way it went
                        _emit(k, k.pick(*PLAIN, *WRITES[:2], "goto Trap", "goto End"), **places)


def _in_stages(k, statements, barrier, scope, **places):
    """In each stage one or two threads act, and then all may meet at a barrier, or one waits for a phase."""
    (mbarrier,) = places["M"]
    for _ in range(k.pick(2, 3, 3, 4)):
        for thread in k.rng.sample(range(k.threads), k.pick(1, 1, 2)):
            with k.only(thread):
                for _ in range(k.pick(1, 2)):
                    _emit(k, k.pick(*statements), **places)
        if k.chance(0.6):
            barrier()
        if any("arrive" in line and mbarrier in line for line in k.lines) and k.chance(0.6):
            with k.only(k.rng.randrange(k.threads)):
                k.wait_phase(mbarrier, k.pick(0, 0, 0, 1), scope=scope)


def loose_copies(k):
    tile, source = k.shared("tile", 2), k.buffer("source", 2)
    k.setup += [f"st.weak {tile}[0], 5", f"st.weak {tile}[1], 6", "proxy_fence"]
    places = {"T": [f"{tile}[0]", f"{tile}[0]", f"{tile}[1]"], "G": [f"{source}[0]", f"{source}[1]"]}
    _in_stages(k, COPYING, k.block_barrier, "cta", M=[k.mbarrier(k.pick(1, 1, 2))], **places)


def loose_mix(k):
    """Single looks at a flag or an mbarrier decide what a thread does, with copies in flight."""
    tile, source, mbarrier = f"{k.shared('tile')}[0]", f"{k.buffer('source')}[0]", k.mbarrier(k.pick(1, 1, 2))
    k.setup += [f"st.weak {tile}, 5", "proxy_fence"]
    places = {"T": [tile], "D": [tile], "G": [source], "M": [mbarrier], "X": [k.word("x")]}
    for thread in range(k.threads):
        with k.only(thread) as skip:
            for _ in range(k.pick(1, 2)):
                if k.chance(0.3 if thread else 0.8):
                    _emit(
                        k, f"{k.pick(*PLAIN, *COPYING[:3], '', '')}; {k.pick(*SIGNALS, COPYING[9])}", **places
                    )
                    continue
                _emit(k, k.pick(*LOOKS), **places)
                with k.unless(f"{k.pick('beq', 'beq', 'bne')} r, 0"):
                    if k.chance(0.3):
                        k.wait_phase(mbarrier, 0, skip)
                    else:
                        _emit(k, k.pick(*PLAIN, *SIGNALS, "cp.wait_all", FENCES[1], "goto Trap"), **places)
                _emit(k, k.pick(*PLAIN, *[""] * 4), **places)
    k.emit(k.pick("", "cp.wait_all"))
    if any(line.startswith("bulk") for line in k.lines):
        k.wait_phase(mbarrier, 0)


def loose_lanes(k):
    """The lanes pass one value through shuffles, votes and memory, and at last use it."""
    words, data = k.shared("words", k.layout.lanes), k.array("data", k.threads)
    places = {
        "W": [f"{words}[t]", f"{words}[t]", f"{words}[0]"],
        "D": [f"{data}[me]", f"{data}[me]", f"{data}[0]"],
    }
    places |= {"X": [k.word("x")], "L": [0, 1, "t", 2]}
    k.emit("mov v, t")
    for _ in range(k.rng.randint(3, 6)):
        with (
            k.unless(f"{k.pick('beq', 'bne')} {k.pick('t', 't', 'v')}, 0")
            if k.chance(0.25)
            else contextlib.nullcontext()
        ):
            _emit(k, k.pick(*IN_LANES), **places)
    k.emit(k.pick("st.weak out[me], v", "st.weak out[v], me", f"beq v, {k.pick(1, 2, 3)}, Trap"))


def loose_cluster(k):
    word = f"{k.shared('word')}[0]"
    k.setup.append(f"st.weak {word}, 0")
    places = {"R": [word, f"{word}@0", f"{word}@1"], "M": [k.mbarrier(1)]}

    def barrier():
        k.cluster_barrier(orders=k.chance(0.7))
        if k.chance(0.4):  # between the arrival and the wait
            wait = k.lines.pop()
            with k.only(k.rng.randrange(k.threads)):
                _emit(k, k.pick(*REMOTE), **places)
            k.emit(wait)

    _in_stages(k, REMOTE, barrier, "cluster", **places)
    if k.chance(0.7):
        barrier()
