"""The statements that are compared with the GPU. Results are named d0, d1, ... and sources s0, s1, ..."""

import itertools
import re


def spread(pattern):
    """`add.<u|s>32` stands for `add.u32` and `add.s32`."""
    pieces = [piece.split("|") if i % 2 else [piece] for i, piece in enumerate(re.split("[<>]", pattern))]
    return ["".join(choice) for choice in itertools.product(*pieces)]


def registers(prefix, count, start=0):
    return ", ".join(f"{prefix}{i}" for i in range(start, start + count))


INTEGER = "<u|s><16|32|64>"
ROUND = "<rn|rz|rm|rp>"
HALF = "<f16|f16x2|bf16|bf16x2>"
ORDER = "eq|ne|lt|le|gt|ge"

BY_SOURCE_COUNT = {
    1: f"""
        <abs|neg>.<s16|s32|s64|f32|ftz.f32|f64|ftz.f16> <abs|neg>.{HALF} <not|cnot>.b<16|32|64> not.pred
        <popc|clz|brev>.b<32|64> bfind<|.shiftamt>.<u|s><32|64> mov.<pred|b16|f32|u64>
        <rcp|sqrt>.{ROUND}.<f32|ftz.f32|f64> <rcp|sqrt|rsqrt|sin|cos|lg2|ex2>.approx<|.ftz>.f32
        tanh.approx.f32 tanh.approx.{HALF} ex2.approx.<f16|f16x2|ftz.bf16|ftz.bf16x2>
        rcp.approx.ftz.f64 rsqrt.approx<|.ftz>.f64
        testp.<finite|infinite|number|notanumber|normal|subnormal>.f<32|64>
        cvt.<u|s><8|16|32|64>.<u|s><8|16|32|64> cvt.sat.<u8|s8|u16|s16>.<u32|s32|s64>
        cvt.sat.u32.<s8|s32|u64|s64> cvt.sat.s32.<u32|u64|s64> cvt.sat.u64.s64 cvt.sat.s64.u64
        cvt.<rn|rz>.<f16|bf16|f32|f64>.{INTEGER} cvt.<rm|rp>.<f16|bf16|f32|f64>.<s32|u64|s64>
        cvt.rn.f32.<u8|s8> cvt.<rni|rmi|rpi>.<s32|u64>.<f16|f32|f64>
        cvt.rzi.{INTEGER}.<f16|bf16|f32|f64> cvt.rzi.<u8|s8>.<f16|f32|f64>
        cvt.<rmi|rpi>.ftz.s32.f32 cvt.rzi.sat.u16.f32 cvt.rn.sat.f32.s32
        cvt.{ROUND}i.<f16.f16|bf16.bf16|f32.f32|ftz.f32.f32|f64.f64>
        cvt.{ROUND}.<f16.f32|bf16.f32|f16.f64|bf16.f64|f32.f64|ftz.f32.f64|ftz.f16.f32|f16.bf16|bf16.f16>
        cvt.<f32.f16|f32.bf16|ftz.f32.bf16|f64.f16|f64.bf16|f64.f32|ftz.f64.f32|f32.f32|ftz.f32.f32>
        cvt.sat.<f32.f32|f64.f64|f16.f16|f32.f16> cvt.rn.sat.<f16.f32|f32.f64>
        cvt.<rn|rz>.<relu|satfinite|relu.satfinite>.<f16|bf16>.f32
        cvt.<rna|rna.satfinite|rn|rz|rn.relu>.tf32.f32
        cvt.rn.satfinite<|.relu>.<e4m3|e5m2>x2.f16x2 cvt.rn<|.relu>.f16x2.<e4m3|e5m2>x2
    """,
    2: f"""
        <add|sub|mul.lo|mul.hi|div|rem|min|max>.{INTEGER} <add|sub>.sat.s32 <add|min|max>.<u|s>16x2
        <min|max>.relu.<s32|s16x2> mul.wide.<u|s><16|32> mul24.<lo|hi>.<u|s>32
        <add|sub><.cc|c|c.cc>.<u32|s64> <and|or|xor>.<pred|b16|b32|b64>
        shl.b<16|32|64> shr.<b|u|s><16|32|64> szext.<clamp|wrap>.<u|s>32 bmsk.<clamp|wrap>.b32
        <add|sub|mul|div>.{ROUND}.<f32|ftz.f32|f64> <add|sub|mul>.<sat.f32|ftz.f16|sat.f16|ftz.sat.f16x2>
        <add|sub|mul>.{HALF} div.<approx|full><|.ftz>.f32 copysign.f<32|64>
        <min|max><|.NaN><|.xorsign.abs>.<f32|ftz.f32|f16|ftz.f16x2|bf16|bf16x2> <min|max>.f64
        setp.<{ORDER}>.<s16|u32|s32|u64|s64|f16|bf16|f32|f64> setp.<lo|ls|hi|hs>.u32 setp.<eq|ne>.b16
        setp.<equ|neu|ltu|leu|gtu|geu|num|nan>.f<16|32|64> setp.<eq|gt>.ftz.f<16|32>
        set.<lt|eq>.<u32|s32|f32>.<s16|u32|f32|f64> set.ge.<f16.f32|f16.f16|bf16.s32|u16.f16|u32.bf16>
        set.gtu.<f16x2.f16x2|u32.f16x2|bf16x2.bf16x2|s32.bf16x2> set.eq.ftz.f32.f32
        cvt.<rn|rz><|.relu|.satfinite>.<f16|bf16>x2.f32 cvt.rn.satfinite<|.relu>.<e4m3|e5m2>x2.f32
        cvt.pack.sat.<u|s>16.s32
    """,
    3: f"""
        <mad.lo|mad.hi|sad>.{INTEGER} mad.wide.<u|s><16|32> mad<|24>.hi.sat.s32 mad24.<lo|hi>.<u|s>32
        mad<.lo.cc|.hi.cc|c.lo|c.hi|c.lo.cc|c.hi.cc>.<u32|s32|u64> <dp4a|dp2a.lo|dp2a.hi>.<u|s>32.<u|s>32
        shf.<l|r>.<clamp|wrap>.b32 bfe.<u|s><32|64> fns.b32 prmt.b32<|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16>
        fma.{ROUND}.<f32|ftz.f32|f64> fma.rn.<sat.f32|ftz.f16|sat.f16|relu.f16|relu.bf16x2> mad.rn.f<32|64>
        fma.rn.{HALF} selp.<b16|f32|u64> slct.<b32|f64>.<s32|f32> slct.ftz.u16.f32
        setp.lt.<and|or|xor>.<s32|f32> set.ne.xor.u32.f32 cvt.pack.sat.<u|s><2|4|8>.s32.b32
        v<add|sub|avrg|absdiff|min|max><2|4>.<u32.u32.u32|s32.s32.s32.sat|u32.s32.u32.sat|s32.s32.s32.add>
        vset<2|4>.<u32.u32.lt|s32.s32.ge|u32.u32.eq.add>
    """,
    4: "bfi.b<32|64>",
}

WRITTEN_OUT = [
    "lop3.b32 d0, s0, s1, s2, <0|0x1a|0x96|0xca|0xe8|255>",
    "lop3.<and|or>.b32 d0/d1, s0, s1, s2, 0x80, s4",
    "setp.le.<s32|f32|f16x2|bf16x2> d0/d1, s0, s1",
    "setp.le.xor.<s32|f16x2> d0/d1, s0, s1, s2",
    "mov.b<32|64> d0, {s0, s1}",
    "mov.b<32|64> {d0, d1}, s0",
    "mov.b64 d0, {s0, s1, s2, s3}",
    "mov.b64 {d0, d1, d2, d3}, s0",
    "shfl.sync.<up|down|bfly|idx>.b32 d0</d1|>, s0, s1, s2, -1",
    "vote.sync.<all.pred|any.pred|uni.pred|ballot.b32> d0, s0, -1",
    "match.any.sync.b<32|64> d0, s0, -1",
    "match.all.sync.b32 d0/d1, s0, -1",
    "redux.sync.<add.s32|min.s32|min.u32|max.s32|max.u32|and.b32|or.b32|xor.b32> d0, s0, -1",
    "movmatrix.sync.aligned.m8n8.trans.b16 d0, s0",
]

# Each shape and its types, with the number of registers of A, B and C.
PRODUCTS = {
    "m16n8k16.row.col.f32.<f16.f16|bf16.bf16>.f32": (4, 2, 4),
    "m16n8k8.row.col.f32.<f16.f16|bf16.bf16>.f32": (2, 1, 4),
    "m16n8k16.row.col.f16.f16.f16.f16": (4, 2, 2),
    "m16n8k8.row.col.f32.tf32.tf32.f32": (4, 2, 4),
    "m16n8k4.row.col.<f32.tf32.tf32.f32|f64.f64.f64.f64>": (2, 1, 4),
    "m8n8k4.row.col.f64.f64.f64.f64": (1, 1, 2),
    "m16n8k8.row.col.f64.f64.f64.f64": (4, 2, 4),
    "m8n8k16.row.col.s32.s8.s8.s32": (1, 1, 2),
    "m16n8k16.row.col.s32.u8.s8.s32": (2, 1, 4),
    "m16n8k32.row.col<|.satfinite>.s32.s8.u8.s32": (4, 2, 4),
    "m16n8k32.row.col.f32.e4m3.e5m2.f32": (4, 2, 4),
}

STATEMENTS = [
    *(
        f"{mnemonic} d0, {registers('s', count)}"
        for count, patterns in BY_SOURCE_COUNT.items()
        for pattern in patterns.split()
        for mnemonic in spread(pattern)
    ),
    *(statement.replace("/", "|") for pattern in WRITTEN_OUT for statement in spread(pattern)),
    *(
        f"mma.sync.aligned.{shape} {{{registers('d', c)}}}, {{{registers('s', a)}}}, "
        f"{{{registers('s', b, a)}}}, {{{registers('s', c, a + b)}}}"
        for pattern, (a, b, c) in PRODUCTS.items()
        for shape in spread(pattern)
    ),
]

ATOMICS = [
    (space, *operation.split("."))
    for space in ("global", "shared")
    for pattern in (
        f"add.<u32|s32|u64|f32|f64> add.{HALF} <min|max>.<u|s><32|64> <inc|dec>.u32 "
        "<and|or|xor|exch|cas>.b<32|64>"
    ).split()
    for operation in spread(pattern)
]
