"""A small kernel.

The code is a list of lines, spelt much as in a litmus test. All threads run the same lines.

    ld.acquire.gpu r, flag[0]          st.weak data[me], 7          fence.sc.gpu
    atom.relaxed.cta.cas r, x[0], 0, 1     red.release.gpu.add x[0], 1
    add r, r, 1      beq r, 0, Spin      goto Spin      Spin:      nanosleep 20
    timeout.count 50, Late      timeout.clock 400, Late      (a jump after so many passes or nanoseconds)

    barrier.sync 0      barrier.sync 1, 64      barrier.arrive 1, 64      tally.or r, v  (`barrier.red`)
    bar.warp.sync -1      shfl.idx r, v, 0      shfl.bfly r, v, 1      vote.any r, v
    cluster.arrive.relaxed      cluster.wait      init_fence  (`fence.mbarrier_init`)

    mbarrier.init m[0], 2      mbarrier.arrive.release.cta m[0]      mbarrier.try_wait.acquire.cta r, m[0], 0
    mbarrier.expect_tx.relaxed.cta m[0], 1      mbarrier.arrive.release.cta m[0], 1  (with `expect_tx`)

    cp s_x[0], x[0]      cp.commit_group      cp.wait_group 1      cp.wait_all      cp.arrive.noinc m[0]
    bulk s_x[0], x[0], m[0], 2      bulk.multicast s_x[0], x[0], m[0], 2      bulk x[0], s_x[0], 2
    bulk.commit_group      bulk.wait_group.read 0      proxy_fence.global
    send s_x[0]@1, m[0]@1, v  (`st.async`)

`me` numbers the threads of the launch, `t` those of a block, and `b` the blocks. The labels `End` and `Trap`
are always there. Arrays whose names begin with `s_` are in shared memory, and the others are zeroed buffers.
`s_x[0]@r` is in the block of rank `r`. Copies and `expect_tx` count elements, and not bytes.
"""

import functools
import re
from dataclasses import dataclass
from typing import NamedTuple

BRANCHES = ("beq", "bne", "blt", "bge", "bneu")
COPIES = ("cp", "bulk", "send")
OF_WARPS = ("bar", "shfl", "vote")
COLLECTIVES = (*OF_WARPS, "barrier", "tally", "cluster")
_ADDRESS = re.compile(r"(\w+)\[(\w+)\](?:@(\w+))?")
_NO_RESULT = re.compile(r"st|red|b|c|send|goto|timeout|nanosleep|\w*fence|mbarrier\.(?!\w+_wait)")


class Layout(NamedTuple):
    """Only the first `lanes` of each warp run the code. The others return at once.

    Each device has an equal share of the blocks, in a launch of its own.
    """

    blocks: int
    warps: int = 1
    lanes: int = 1
    cluster: int = 1
    devices: int = 1

    @property
    def per_block(self):
        return self.warps * self.lanes

    @property
    def threads(self):
        return self.blocks * self.per_block

    @property
    def block_size(self):
        return 32 * (self.warps - 1) + self.lanes


class Address(NamedTuple):
    array: str
    index: int | str
    rank: int | str | None

    @property
    def is_shared(self):
        return self.array.startswith("s_")


class Instruction(NamedTuple):
    """`inputs` are the registers that it reads."""

    opcode: str
    modifiers: tuple = ()
    result: str | None = None
    addresses: tuple = ()
    operands: tuple = ()
    target: str | None = None
    inputs: frozenset = frozenset()


@functools.cache
def parse(line):
    if line.endswith(":"):
        return Instruction("label", target=line[:-1])
    addresses = tuple(Address(*map(_word, found.groups())) for found in _ADDRESS.finditer(line))
    head, *words = map(_word, _ADDRESS.sub("", line).replace(",", " ").split())
    opcode, *modifiers = head.split(".")
    target = words.pop() if opcode in (*BRANCHES, "goto", "timeout") else None
    result = None if _NO_RESULT.match(head) else words.pop(0)
    values = (*words, *(part for address in addresses for part in address[1:]))
    inputs = frozenset(value for value in values if isinstance(value, str))
    return Instruction(opcode, tuple(modifiers), result, addresses, tuple(words), target, inputs)


def _word(text):
    return int(text) if text and text.lstrip("-").isdigit() else text


@dataclass(frozen=True)
class Kernel:
    """`sizes` has the length of each array."""

    pattern: str
    layout: Layout
    lines: tuple
    sizes: dict

    @functools.cached_property
    def code(self):
        return [parse(line) for line in self.lines]

    @property
    def arrays(self):
        return list(dict.fromkeys(address.array for op in self.code for address in op.addresses))
