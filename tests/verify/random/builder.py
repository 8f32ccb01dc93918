"""The pieces that protocols are made of. Each picks one of its correct spellings at random."""

import contextlib
import itertools
import re


class Builder:
    def __init__(self, rng, layout):
        self.rng, self.layout, self.threads = rng, layout, layout.threads
        self.lines, self.sizes, self.setup = [], {}, []
        self._numbers = itertools.count(1)
        self._barriers = itertools.count(1)
        self._is_classic = self.chance(0.25)  # as with `volatile` and `__threadfence()`

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, probability):
        return self.rng.random() < probability

    def emit(self, text):
        """Lines with `;` between them. Each `.S` becomes a scope that holds all the threads."""
        scopes = ["gpu", "gpu", "sys"]
        scopes += ["cluster"] * (self.layout.blocks == self.layout.cluster) + ["cta"] * 3 * (
            self.layout.blocks == 1
        )
        scopes = ["sys"] if self.layout.devices > 1 else scopes
        text = re.sub(r"\.S\b", lambda _: f".{self.pick(*scopes)}", text)
        self.lines += filter(None, map(str.strip, text.split(";")))

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def array(self, stem, size=1):
        """Zeroed, and at times in shared memory if there is one block."""
        if self.layout.blocks == 1 and self.chance(0.3):
            name = self.shared(stem, size)
            self.setup += [f"st.weak {name}[{index}], 0" for index in range(size)]
            return name
        return self.buffer(stem, size)

    def buffer(self, stem, size=1):
        self.sizes[name := self.name(stem)] = size
        return name

    def shared(self, stem, size=1):
        self.sizes[name := self.name(f"s_{stem}")] = size
        return name

    def word(self, stem):
        return f"{self.array(stem)}[0]"

    def mbarrier(self, count):
        address = f"{self.shared('mbarrier')}[0]"
        self.setup.append(f"mbarrier.init {address}, {count}")
        return address

    @contextlib.contextmanager
    def unless(self, test):
        """The body is skipped where the branch `test` is taken. Gives the label after it."""
        label = self.name("Skip")
        self.emit(f"{test}, {label}")
        yield label
        self.emit(f"{label}:")

    def only(self, thread):
        return self.unless(f"bne me, {thread}")

    @contextlib.contextmanager
    def rounds(self, count):
        """Gives the register that counts them from 0."""
        counter, label = self.name("round"), self.name("Round")
        self.emit(f"mov {counter}, 0; {label}:")
        yield counter
        self.emit(f"add {counter}, {counter}, 1; blt {counter}, {count}, {label}")

    def write(self, address, value):
        self.emit(f"st.{self.pick('weak', 'weak', 'weak', 'relaxed.S')} {address}, {value}")

    def read(self, address, expected=None):
        """A strong load is always checked, so that a stale value shows as a trap."""
        if expected is not None and self.chance(0.5):
            self.emit(f"ld.{self.pick('weak', 'weak', 'relaxed.S')} v, {address}; bne v, {expected}, Trap")
        else:
            self.emit(f"ld.weak v, {address}")
            self.keep("v")

    def keep(self, register):
        self.sizes["out"] = self.threads
        self.emit(f"st.weak out[me], {register}")

    def increment(self, address):
        self.emit(f"ld.weak v, {address}; add v, v, 1; st.weak {address}, v")

    def release_fence(self):
        return self._fence("release")

    def acquire_fence(self):
        return self._fence("acquire")

    def _fence(self, side):
        return f"fence.{'sc' if self._is_classic else self.pick('acq_rel', 'acq_rel', 'sc', side)}.S"

    def _ordered(self, by_itself, by_fence):
        """One of the spellings that carry their own order, or of those that take it from a fence."""
        return self.pick(*(by_fence if self._is_classic or self.chance(0.4) else by_itself))

    def signal(self, address, value):
        fence = self.release_fence()
        store = self._ordered(
            ("st.release.S", "st.release.S", "st.release.S", "atom.release.S.exch unused,"),
            (f"{fence}; st.relaxed.S", f"{fence}; st.volatile", f"{fence}; atom.relaxed.S.exch unused,"),
        )
        self.emit(f"{store} {address}, {value}")

    def count(self, address, amount=1):
        fenced = f"{self.release_fence()}; red.relaxed.S.add"
        add = self._ordered(("red.release.S.add", "atom.release.S.add unused,"), (fenced,))
        self.emit(f"{add} {address}, {amount}")

    def exchange(self, operation):
        """An atomic, such as `add r, x[0], 1`, that releases and acquires."""
        fenced = f"{self.release_fence()}; atom.relaxed.S.{operation}; {self.acquire_fence()}"
        self.emit(self._ordered((f"atom.acq_rel.S.{operation}",), (fenced,)))

    def wait(self, address, test, value, skip=None):
        """Poll into `r` while the branch `test` against `value` is taken, and acquire."""
        order, after = self._ordered(
            [("acquire.S", "")] * 5 + [("relaxed.S", f"ld.acquire.S unused, {address}")],
            [("relaxed.S", self.acquire_fence()), ("volatile", self.acquire_fence())],
        )
        poll = f"ld.{order} r, {address}"
        if order != "volatile" and self.chance(0.12):
            poll = f"atom.{order}.{self.pick('or', 'add')} r, {address}, 0"
        self.spin(poll, f"{test} r, {value}", skip)
        self.emit(after)

    def wait_for(self, address, value, skip=None):
        self.wait(address, self.pick("bne", "blt"), value, skip)

    def arrive(self, mbarrier):
        self.emit(f"mbarrier.arrive.release.{self.pick('cta', 'cta', 'cluster')} {mbarrier}")

    def wait_phase(self, mbarrier, parity, skip=None, scope="cta"):
        self.spin(
            f"mbarrier.{self.pick('try', 'test')}_wait.acquire.{scope} r, {mbarrier}, {parity}",
            "beq r, 0",
            skip,
        )

    def proxy_fence(self, space):
        return self.pick("proxy_fence", f"proxy_fence.{space}")

    def load_in_bulk(self, target, source, mbarrier, size=1):
        """Arrives once."""
        copies = [f"bulk {target}[{index}], {source}[{index}], {mbarrier}, 1" for index in range(size)]
        copy = self.pick("; ".join(copies), f"bulk {target}[0], {source}[0], {mbarrier}, {size}")
        arrive, expect = (
            f"mbarrier.arrive.release.cta {mbarrier}",
            f"mbarrier.expect_tx.relaxed.cta {mbarrier}, {size}",
        )
        self.emit(
            self.pick(f"{arrive}, {size}; {copy}", f"{copy}; {arrive}, {size}", f"{expect}; {copy}; {arrive}")
        )

    def spin(self, poll, again, skip=None):
        """Repeat `poll` while the branch `again` is taken. A time-out can go to `skip`, if there is one."""
        top, done = self.name("Spin"), self.name("Done")
        opposite = {"beq": "bne", "bne": "beq", "blt": "bge", "bge": "blt"}[again[:3]] + again[3:]
        pause = self.pick("", "", "nanosleep 20")
        if self.chance(0.25):
            way_out = self.pick("Trap", "Trap", "Trap", "End", done, skip or "Trap", skip or "Trap")
            limit = self.pick("count 50", "count 50", "count 1000000", "clock 400", "clock 1000000")
            pause += f"; timeout.{limit}, {way_out}"
        elif self.chance(0.04):
            pause += f"; ld.relaxed.S stop, {self.word('abort')}; bne stop, 0, End"
        elif self.chance(0.6):
            return self.emit(f"{top}:; {poll}; {again}, {top}")
        plain = f"{top}:; {poll}; {opposite}, {done}; {pause}; goto {top}; {done}:"
        peeled = f"{poll}; {opposite}, {done}; {top}:; {pause}; {poll}; {again}, {top}; {done}:"
        return self.emit(self.pick(plain, peeled))

    def channel(self, sender, receiver):
        """For one use: a function that signals, and one that waits and takes a label for its time-out."""
        if sender // self.layout.per_block == receiver // self.layout.per_block:
            if self.chance(0.3):
                mbarrier = self.mbarrier(1)
                return lambda: self.arrive(mbarrier), lambda skip: self.wait_phase(mbarrier, 0, skip)
            if self.layout.lanes == 1 and self.chance(0.4):
                barrier, kind = f"{next(self._barriers)}, 64", self.pick("arrive", "sync")
                return lambda: self.emit(f"barrier.{kind} {barrier}"), lambda _: self.emit(
                    f"barrier.sync {barrier}"
                )
        flag, signal = self.word("flag"), self.pick(self.signal, self.signal, self.count)
        return lambda: signal(flag, 1), lambda skip: self.wait_for(flag, 1, skip)

    def block_barrier(self):
        if self.layout.per_block > 1:
            self.emit("bar.warp.sync -1" if self.layout.warps == 1 and self.chance(0.4) else "barrier.sync 0")

    def cluster_barrier(self, *, orders=True):
        arrivals = [
            "cluster.arrive.release",
            "cluster.arrive.release",
            "fence.acq_rel.cluster; cluster.arrive.relaxed",
        ]
        self.emit(f"{self.pick(*arrivals, *['cluster.arrive.relaxed'] * 3 * (not orders))}; cluster.wait")

    @contextlib.contextmanager
    def leader(self):
        """One thread acts for its block, between two barriers."""
        self.block_barrier()
        with self.unless("bne t, 0") if self.layout.per_block > 1 else contextlib.nullcontext():
            yield
        self.block_barrier()

    def grid_barrier(self):
        if self.layout.blocks == 1 and self.chance(0.3):
            self.arrive(mbarrier := self.mbarrier(self.threads))
            self.wait_phase(mbarrier, 0)
        elif self.layout.blocks == 1:
            self.block_barrier()
        else:
            with self.leader():
                self.count(arrived := self.word("arrived"))
                self.wait_for(arrived, self.layout.blocks)
