"""Protocols of flags and barriers. They are correct, but for a few choices that are marked."""

import itertools


def chain(k):
    """Each thread waits for the one before it, and updates the data."""
    order, data = k.rng.sample(range(k.threads), k.threads), k.word("data")
    channels = [k.channel(*pair) for pair in itertools.pairwise(order)]
    for step, thread in enumerate(order):
        with k.only(thread) as skip:
            if step:
                channels[step - 1][1](skip)
                k.read(data, step)
            if step < len(channels):
                k.write(data, step + 1)
                channels[step][0]()


def turns(k):
    """The same, with one flag and one copy of the code."""
    turn, data = k.word("turn"), k.word("data")
    k.emit(k.pick("mov mine, me", f"sub mine, {k.threads - 1}, me"))
    k.wait_for(turn, "mine")
    k.read(data, "mine")
    k.emit("add mine, mine, 1")
    k.write(data, "mine")
    k.signal(turn, "mine")


def equal_flags(k):
    """All but the last thread store one value to the flag, so each must know of the data."""
    data, flag, last = k.word("data"), k.word("flag"), k.threads - 1
    with k.only(k.rng.randrange(last)):
        k.write(data, 7)
    if k.chance(0.5):  # wrong without, if two signal
        k.grid_barrier()
    with k.unless(f"beq me, {last}"):
        k.signal(flag, 1)
    with k.only(last) as skip:
        k.wait_for(flag, 1, skip)
        k.read(data, 7)


def equal_stores(k):
    data = k.word("data")
    k.write(data, k.pick(7, 7, "b"))  # the blocks' numbers differ
    k.grid_barrier()
    k.read(data)


def ring(k):
    """One slot is filled, emptied and filled again."""
    sender, receiver = k.rng.sample(range(k.threads), 2)
    data, by_phases = k.word("data"), k.layout.blocks == 1 and k.chance(0.6)
    full, empty = (k.mbarrier(1), k.mbarrier(1)) if by_phases else (k.word("full"), k.word("empty"))
    for thread, source, target in ((sender, empty, full), (receiver, full, empty)):
        with k.only(thread) as skip, k.rounds(k.pick(2, 2, 3) if thread == sender else 2) as turn:
            k.emit(f"add next, {turn}, 1")
            if by_phases:
                k.emit(f"and parity, {'next' if thread == sender else turn}, 1")
                k.wait_phase(source, "parity", skip)
            else:
                k.wait_for(source, turn if thread == sender else "next", skip)
            (k.write if thread == sender else k.read)(data, "next")
            k.arrive(target) if by_phases else k.signal(target, "next")


def tagged_slot(k):
    """The value is its own flag, and the reader clears the slot for the next one."""
    (sender, receiver), slot = k.rng.sample(range(k.threads), 2), k.word("slot")
    with k.only(sender) as skip, k.rounds(2) as turn:
        k.wait(slot, "bne", 0, skip)
        k.emit(f"add next, {turn}, 1; st.relaxed.S {slot}, next")
    with k.only(receiver) as skip, k.rounds(2) as turn:
        k.spin(f"ld.relaxed.S r, {slot}", "beq r, 0", skip)
        k.emit(f"sub r, r, 1; bne r, {turn}, Trap; st.relaxed.S {slot}, 0")


def nested_polls(k):
    """The reader takes whichever of two messages comes first; or polls one flag in the loop of another."""
    reader, *writers = k.rng.sample(range(k.threads), k.threads)
    data, flags, outer = k.array("data", 2), k.array("flags", 2), k.name("Outer")
    for index in range(2):
        with k.only(writers[index % len(writers)]):
            k.write(f"{data}[{index}]", 7)
            k.signal(f"{flags}[{index}]", 1)
    with k.only(reader) as skip:
        if k.chance(0.5):
            k.emit(f"mov i, 1; {outer}:; xor i, i, 1; ld.acquire.S r, {flags}[i]; beq r, 0, {outer}")
            k.read(f"{data}[i]", 7)
        else:
            k.emit(f"{outer}:")
            k.wait_for(f"{flags}[0]", 1, skip)
            k.emit(f"ld.acquire.S r, {flags}[1]; beq r, 0, {outer}")
            k.read(f"{data}[0]", 7)
            k.read(f"{data}[1]", 7)


def early_look(k):
    """One look at the flag, with no wait. The data is loaded after it, or before it for nothing."""
    (writer, reader), data, flag = k.rng.sample(range(k.threads), 2), k.word("data"), k.word("flag")
    with k.only(writer):
        k.write(data, 7)
        k.signal(flag, 1)
    with k.only(reader) as skip:
        k.emit(f"{f'ld.weak unused, {data}' * k.chance(0.3)}; ld.acquire.S r, {flag}; beq r, 0, {skip}")
        k.read(data, 7)


def _exchange_with_neighbour(k, barrier):
    data = k.array("data", k.threads)
    k.emit(f"add other, me, 1; rem other, other, {k.threads}")
    k.write(f"{data}[me]", 7)
    barrier()
    k.read(f"{data}[other]", 7)
    if k.layout.blocks < 3 and k.chance(0.6):
        barrier()
        k.write(f"{data}[me]", 8)


def barriers(k):
    _exchange_with_neighbour(k, k.grid_barrier)


def sense_barrier(k):
    """The last block to come clears the count and starts the next generation."""
    arrived, generation = k.word("arrived"), k.word("generation")

    def barrier():
        with k.leader():
            k.emit(f"ld.relaxed.S old, {generation}")
            k.exchange(f"add r, {arrived}, 1")
            with k.unless(f"bne r, {k.layout.blocks - 1}"):
                k.emit(f"st.relaxed.S {arrived}, 0")
                k.count(generation)
            k.wait(generation, "beq", "old")

    _exchange_with_neighbour(k, barrier)


def add_and_subtract(k):
    """Each block adds to the others' counters, waits for its own, and takes away what it got."""
    counters, peers = k.array("counters", k.layout.blocks), k.layout.blocks - 1

    def barrier():
        with k.leader():
            for step in range(1, peers + 1):
                k.emit(f"add peer, b, {step}; rem peer, peer, {peers + 1}")
                k.count(f"{counters}[peer]")
            k.wait(f"{counters}[b]", "blt", peers)
            k.emit(f"red.relaxed.S.add {counters}[b], {-peers}")

    _exchange_with_neighbour(k, barrier)


def _with_each_peer(k, meet):
    """A barrier in which each pair of blocks has its own words. `meet` gets those towards and from a peer."""
    blocks = k.layout.blocks
    slots = k.array("slots", blocks * blocks)

    def barrier():
        with k.leader():
            for step in range(1, blocks):
                k.emit(
                    f"add peer, b, {step}; rem peer, peer, {blocks}; mul to, peer, {blocks}; add to, to, b"
                )
                k.emit(f"add peer, b, {blocks - step}; rem peer, peer, {blocks}")
                k.emit(f"mul from, b, {blocks}; add from, from, peer")
                meet(f"{slots}[to]", f"{slots}[from]")

    _exchange_with_neighbour(k, barrier)


def swapped_signals(k):
    """A signal is put by swapping 0 for 1, and taken by swapping it back."""

    def meet(theirs, ours):
        fence, order = k.pick(("", "release"), (k.release_fence(), "relaxed"))
        k.emit(fence)
        k.spin(f"atom.{order}.S.cas r, {theirs}, 0, 1", "bne r, 0")
        fence, order = k.pick(("", "acquire"), (k.acquire_fence(), "relaxed"))
        k.spin(f"atom.{order}.S.{k.pick(f'cas r, {ours}, 1, 0', f'exch r, {ours}, 0')}", "bne r, 1")
        k.emit(fence)

    _with_each_peer(k, meet)


def signed_counts(k):
    """Each block subtracts from its own word, adds to its peer's, and waits until its own is not negative."""

    def meet(theirs, ours):
        k.emit(f"red.relaxed.S.add {ours}, -1")
        k.count(theirs)
        k.wait(ours, "bge", 1 << 31)

    _with_each_peer(k, meet)
