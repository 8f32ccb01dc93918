"""A bit that a rule calls defined must not change with the undefined bits of the sources."""

import numpy as np
import pytest

from ptxgen.sim.decode.linker import link
from ptxgen.sim.operands.compute import Compute
from ptxgen.verify.values.bit_rules import computed

STATEMENTS = """
    and.b32 d,a,b; or.b32 d,a,b; xor.b32 d,a,b; not.b32 d,a; lop3.b32 d,a,b,c,0x96; lop3.b32 d,a,b,c,0xE8;
    shl.b32 d,a,b; shr.s32 d,a,b; shf.l.wrap.b32 d,a,b,c; bfe.s32 d,a,b,c; bfi.b32 d,a,b,c,9;
    prmt.b32 d,a,b,c; brev.b32 d,a; szext.wrap.s32 d,a,b; selp.b32 d,a,b,p; slct.b32.s32 d,a,b,c;
    cvt.s32.s8 d,a; cvt.sat.u8.s32 d,a; add.s32 d,a,b; add.sat.s32 d,a,b; sub.s32 d,a,b; neg.s32 d,a;
    mul.lo.s32 d,a,b; mul.hi.s32 d,a,b; mad.lo.s32 d,a,b,c; dp4a.s32.u32 d,a,b,c; dp2a.hi.s32.s32 d,a,b,c;
    setp.eq.s32 p,a,b; setp.lt.s32 p,a,b; setp.hs.u32 p,a,b; add.f16x2 d,a,b; cvt.rn.f16x2.f32 d,a,b;
    max.s16x2 d,a,b; add.f32 d,a,b; cvt.pack.sat.s8.s32.b32 d,a,b,c; cvt.pack.sat.u16.s32 d,a,b"""
LANES = 4000


@pytest.mark.parametrize("statement", [part.strip() for part in STATEMENTS.split(";")])
def test_the_rule_is_sound(statement):
    ptx = f".version 8.0 .target sm_90 .entry k() {{ .reg .b32 a, b, c, d; .reg .pred p; {statement}; }}"
    program, random = link(ptx, "k.ptx", "k"), np.random.default_rng(0)

    def draw(slot):
        """Whole words, single bytes, small numbers and zeros."""
        shapes = np.array([0xFFFFFFFF, 0xFF, 0xFF00, 0xFF000000, 7, 0, 0], np.uint64)
        return (random.integers(1 << 32, size=LANES, dtype=np.uint64) & random.choice(shapes, LANES)).astype(
            slot.dtype
        )

    ops = [op for op in program.code if isinstance(op, Compute)]
    assert ops
    for op in ops:
        slots = [program.slots[number] for number in op.reads]
        values, masks = ([draw(slot) for slot in slots] for _ in range(2))
        if op.opcode == "lop3":  # its table is a constant of 8 bits
            values[3], masks[3] = values[3] * 0 + slots[3].key, masks[3] * 0
        with np.errstate(all="ignore"):
            undefined = computed(op, values, masks, [False] * len(slots))[0]
            assert not undefined.all()
            for _ in range(8):
                other = [
                    value ^ draw(slot) & mask for value, slot, mask in zip(values, slots, masks, strict=True)
                ]
                assert not ((op.apply(*values)[0] ^ op.apply(*other)[0]) & ~undefined).any()
