"""The PTX memory model, as steps. Nothing here comes from ptxgen.

Each access is one bit, and a thread *knows* the set of accesses that come before it in causality order. A
cell keeps all its writes, in coherence order. A read may take any write that no known one follows, and a
write may go anywhere after those known. Two accesses race if the later does not know the earlier, and they
are not morally strong: both strong, and each within the other's *reach*, the threads that its scope holds.

A *release* is what a write hands on. It holds one set of accesses for each pair of a releasing thread and a
thread within its reach, packed in one integer so that `|` joins two.

A read sees only writes that have been made, so there is no load buffering.
"""

import functools
from typing import NamedTuple

ACCESSES = 96
# Above its 32 bits, a value in a register or in shared memory has the set of reads that it comes from.
WORD, UNWRITTEN = 0xFFFFFFFF, 1 << 32 + ACCESSES
ACQUIRING, RELEASING = ("acquire", "acq_rel", "sc"), ("release", "acq_rel", "sc")


class Fault(Exception):
    pass


class TooLarge(Exception):
    pass


class Write(NamedTuple):
    """`chain` and `carried` add to `bit` and `release` those of the writes that an atomic continues."""

    value: int
    bit: int = 0
    thread: int = 0
    reach: int = 0
    release: int = 0
    chain: int = 0
    carried: int = 0
    is_atomic: bool = False
    proxy: str | None = None


class Access(NamedTuple):
    """A weak access has no reach. `is_guess` marks the first try of a `cas` loop. Copies have a `proxy`."""

    thread: int
    cell: int
    order: str
    reach: int
    line: int
    is_guess: bool = False
    proxy: str | None = None

    def is_morally_strong_with(self, other):
        if self.thread == other.thread:
            return not (self.proxy or other.proxy)
        return self.reach >> other.thread & other.reach >> self.thread & 1


class View(NamedTuple):
    """A thread's part. `fenced` is the release of its fences, and `observed` what it could yet acquire."""

    known: int = 0
    fenced: int = 0
    observed: tuple = ()


class Memory:
    """`save` and `restore` cover all that a schedule changes. `excused` gathers races over all schedules."""

    def __init__(self, threads, values):
        self.threads, self.excused = range(threads), set()
        self._bits, self.reads = {}, [{} for _ in values]
        self.restore((tuple((Write(value),) for value in values), (View(),) * threads, 0, 0, 0, 0, 0))

    def save(self):
        sets = self._made, self._published, self._racing, self._used
        return tuple(self.cells), tuple(self.views), self._sequential, *sets

    def restore(self, state):
        cells, views, self._sequential, self._made, self._published, self._racing, self._used = state
        self.cells, self.views = list(cells), list(views)

    def accesses(self):
        """Those made so far, with their bits."""
        named = ((key[0][0], bit) for key, bit in self._bits.items() if bit & self._made)
        return [(access, bit) for access, bit in named if isinstance(access, Access)]

    def readable(self, thread, cell):
        """The positions of the writes that a read may take."""
        writes, known = self.cells[cell], self.views[thread].known
        oldest = len(writes) - 1
        while oldest and not writes[oldest].bit & known:
            oldest -= 1
        return range(oldest, len(writes))

    def can_follow(self, cell, position):
        """Nothing comes between an atomic and the write that it read."""
        writes = self.cells[cell]
        return position + 1 == len(writes) or not writes[position + 1].is_atomic

    def observe(self, access, position, *, can_acquire=True):
        """The value of a write, and what reading it teaches."""
        source = self.cells[access.cell][position]
        is_seen = access.is_morally_strong_with(source)
        self.receive(access, source.chain * is_seen, source.carried * (is_seen and can_acquire))
        return source.value

    def receive(self, access, writes, release):
        """A read learns of `writes`. It acquires `release` now if it can, or else keeps it for later."""
        known, fenced, observed = self.views[access.thread]
        if release and access.reach:
            releases = dict(observed)
            releases[access.cell] = releases.get(access.cell, 0) | release
            observed = tuple(sorted(releases.items()))
        if access.order in ACQUIRING and observed:
            known |= self.acquire(access.thread, access.reach, dict(observed).get(access.cell, 0))
        self.views[access.thread] = View(known | writes, fenced, observed)

    def record_read(self, access, held=0):
        """Gives its bit. So that a spin repeats its state, the read replaces an earlier one of its line,
        unless a release has come between them or the earlier value is still `held` in a register.
        """
        bit = self.new_bit((access, "read"), self._made if access.proxy else self._published | held)
        self._racing &= ~bit
        self.reads[access.cell][bit] = access
        self.learn(access.thread, bit)
        for write in self.cells[access.cell]:
            if self._races(access, write, write.bit) and not self._is_read_back(access, write.value):
                self._read_races(access, bit)
        return bit

    def use(self, value):
        """A read that races is a fault once its value is used, whichever of the two is found first."""
        if value & UNWRITTEN:
            raise Fault("unwritten value")
        self._used |= value >> 32
        if self._used & self._racing:
            raise Fault("race")

    def write(self, access, position, value, *, is_atomic=False):
        """Put a write after the one at `position`, and give its bit."""
        self._published |= value >> 32 & ~(UNWRITTEN >> 32)
        thread, writes = access.thread, self.cells[access.cell]
        for other in writes:
            if self._races(access, other, other.bit):
                if (other.value ^ value) & WORD or is_atomic or other.is_atomic:
                    raise Fault("race")
                self.use(other.value | value)
                self.excused.add("equal stores")
        for bit, read in self.reads[access.cell].items():
            if self._races(access, read, bit) and not self._is_read_back(read, value):
                self._read_races(read, bit)
        source, earlier = writes[position], writes[: position + 1]
        # A spin by atomics would make writes without end. Of those in a row that change nothing, the last
        # stands for all, and each thread's share a bit.
        is_repeat = is_atomic and source.is_atomic and value == source.value == writes[position - 1].value
        is_repeat = is_repeat and access.reach == source.reach
        bit = self.new_bit((access, "write"), self._made & ~(source.bit if is_repeat else 0))
        if is_repeat:
            earlier = earlier[:-1]
        self.learn(thread, bit)
        release = 0
        if access.reach:
            release = self.views[thread].fenced
            for write in earlier:
                release |= write.release if write.thread == thread else 0
            if access.order in RELEASING:
                release |= self.release(thread, access.reach)
        chain, carried = bit, release
        if is_atomic and access.is_morally_strong_with(source):
            chain, carried = chain | source.chain, carried | source.carried
        bit |= source.bit if is_repeat else 0
        new = Write(value, bit, thread, access.reach, release, chain, carried, is_atomic, access.proxy)
        self.cells[access.cell] = (*earlier, new, *writes[position + 1 :])
        return bit

    def fence(self, thread, order, reach):
        """The order of `fence.sc` is that of the schedule."""
        if order in ACQUIRING:
            releases = self._sequential if order == "sc" else 0
            for _, release in self.views[thread].observed:
                releases |= release
            self.learn(thread, self.acquire(thread, reach, releases))
        if order in RELEASING:
            self.fence_only(thread, release := self.release(thread, reach))
            self._sequential |= release if order == "sc" else 0

    def fence_only(self, thread, release):
        known, fenced, observed = self.views[thread]
        self.views[thread] = View(known, fenced | release, observed)

    def publish(self, thread):
        self._published |= self.views[thread].known
        return self.views[thread].known

    def learn(self, thread, accesses):
        known, fenced, observed = self.views[thread]
        self.views[thread] = View(known | accesses, fenced, observed)
        self._made |= accesses

    def release(self, thread, reach):
        return self.between(1 << thread, reach, self.publish(thread))

    def between(self, releasers, acquirers, accesses=(1 << ACCESSES) - 1):
        """The release of these accesses from each thread of one set to each of another."""
        return accesses * _pairs(releasers, acquirers, len(self.threads))

    def acquire(self, thread, reach, release):
        known = 0
        for other in self.threads:
            if reach >> other & 1:
                known |= release >> ACCESSES * (other * len(self.threads) + thread)
        return known & (1 << ACCESSES) - 1

    def new_bit(self, key, taken):
        for count in range(ACCESSES):
            bit = self._bits.setdefault((key, count), 1 << len(self._bits))
            if not bit & taken and len(self._bits) <= ACCESSES:
                return bit
        raise TooLarge

    def _races(self, access, other, bit):
        is_unknown = bit & self._made & ~self.views[access.thread].known
        return is_unknown and not access.is_morally_strong_with(other)

    def _is_read_back(self, read, value):
        """Whether threads store one value, and the reader is one of them."""
        own = [
            write.value & WORD for write in self.cells[read.cell] if write.bit and write.thread == read.thread
        ]
        return "equal stores" in self.excused and own[-1:] == [value & WORD]

    def _read_races(self, read, bit):
        if read.is_guess:
            self.excused.add("first guess")
        else:
            self._racing |= bit
            self.use(0)


@functools.cache
def _pairs(releasers, acquirers, threads):
    pairs = (divmod(pair, threads) for pair in range(threads**2))
    return sum(
        (releasers >> one & acquirers >> other & 1) << ACCESSES * at for at, (one, other) in enumerate(pairs)
    )
