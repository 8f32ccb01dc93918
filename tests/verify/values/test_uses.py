"""Kernels that read what PTX leaves open, each beside a look-alike that uses the value."""

import pytest

from tests.verify.bodies import outcome, verify

PAD = "if (t < 31) s[t] = x[t]; __syncthreads(); uint32_t v = ((volatile uint32_t*)s)[t];"
ELECT = """uint32_t e;
    asm volatile("{.reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p;}" : "=r"(e));"""
SMID = 'uint32_t sm; asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));'
WORD = 'uint32_t w; asm volatile("ld.u32 %0, [%1];" : "=r"(w) : "l"(x));'
SUM = "for (int d = 1; d < 32; d *= 2) v += __shfl_xor_sync(~0u, v, d);"
PRODUCT = """if (t < 20) s[t] = x[t]; __syncwarp(); uint32_t a; float d[4] = {};
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(a)
                 : "r"((uint32_t)__cvta_generic_to_shared(s + t % 8 * 4)) : "memory");
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0,%1,%2,%3}, {%4,%5}, {%5}, {%0,%1,%2,%3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a), "r"(f[t]));"""
STRUCT = """struct alignas(4) P { short a; char b; }; P* p = (P*)s; p[t].a = t; p[t].b = 1; __syncwarp();
    uint32_t w = ((volatile uint32_t*)s)[t ^ 1];"""
LOCALS = """uint32_t p[4], q[4]; _Pragma("unroll 1") for (int i = 0; i < 4; i++) q[i] = x[i];
    _Pragma("unroll 1") for (int i = 0; i < {} + *f; i++) p[i] = x[i]; out[t] = p[t] + q[t];"""
MAXIMUM = """uint32_t v = b * 2 + t, old = *x, tried;
    do { tried = old; if (tried >= v) break; old = atomicCAS(x, tried, v); } while (old != tried);"""
UNMODELLED = 'uint32_t u; asm volatile("vadd.u32.u32.u32.sat %0, %1.b0, %1.h1;" : "=r"(u) : "r"(t));'

UNSET = """float v; asm volatile("{.reg .pred p; setp.lt.u32 p, %1, 20; @p ld.f32 %0, [%2];}"
    : "=f"(v) : "r"(t), "l"(x));"""
KEEP = 'asm volatile("" : "+f"(v)); if (t < {}) out[t] = v;'
ARGMAX = """float v = ((float*)x)[t]; int i = t; {} for (int d = 16; d > {}; d /= 2) {{
    float o = __shfl_xor_sync(~0u, v, d); int j = __shfl_xor_sync(~0u, i, d); {} }} *out = i; out[1] = v;"""
BETTER = "if (o > v || (o == v && j < i)) { v = o; i = j; }"
ROLLED = '_Pragma("unroll 1")'

CASES = {
    **{
        f"{call} of an unset variable, {fate}": (1, 32, expected, f"{UNSET} v = {call}; {KEEP.format(lanes)}")
        for call in ("sinf(v)", "cos((double)v)", "fmodf(v, 3)", "pow((double)v, 1.5)")
        for fate, lanes, expected in (("dropped", 20, "verified"), ("kept", 21, "uninitialized-read"))
    },
    **{
        f"{loop} on {value}": (1, 32, expected, f"{UNSET} {first}\n{loop}\n{KEEP.format(20)}")
        for loop in ("while (v > 6) v -= 6;", "for (; v > 6;) v -= 6;", "do v -= 6; while (v > 6);")
        for value, first, expected in (
            ("an unset variable", "", "uninitialized-read"),
            ("one that is set", "if (t >= 20) v = 0;", "verified"),
        )
    },
    "a remainder on the line of a loop": (1, 32, "verified", UNSET + ROLLED + """
        for (int i = 0; i < 2; i++) v = fmodf(v, 3 + i);""" + KEEP.format(20)),
    **{
        f"bytes packed onto an unwritten word {times}": (1, 32, expected, PAD + count * """
            asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(v) : "r"(x[t]), "r"(t));""" + "out[t] = v;")
        for times, count, expected in (("once", 1, "uninitialized-read"), ("twice", 2, "verified"))
    },
    "an unset variable that picks a local element": (1, 32, "uninitialized-read", UNSET + """
        volatile int a[2] = {}; if (v > 3) a[1] = 1; out[t] = a[1];"""),
    "... on the line of a sine": (1, 32, "uninitialized-read", UNSET + """
        float a[4] = {}, y = x[40]; if (v > 3) a[*f % 4] = sinf(y);
        out[t] = a[f[1] % 4];"""),
    "an argmax that all lanes store": (1, 32, "verified", ARGMAX.format("", 0, BETTER)),
    "... from a loop": (1, 32, "verified", ARGMAX.format(ROLLED, 0, BETTER)),
    "... with ties apart": (1, 32, "verified", ARGMAX.format("", 0, """
        if (o > v) { v = o; i = j; } else if (o == v) i = min(i, j);""")),
    "... with a maximum": (1, 32, "verified", ARGMAX.format("", 0, """
        i = o == v ? min(i, j) : o > v ? j : i; v = fmaxf(o, v);""")),
    "... of flags, as halves are compared": (1, 32, "verified", ARGMAX.format("", 0, """short g, e;
        asm("{.reg .pred p; setp.gt.f32 p, %1, %2; selp.u16 %0, 1, 0, p;}" : "=h"(g) : "f"(o), "f"(v));
        asm("{.reg .pred p; setp.eq.f32 p, %1, %2; selp.u16 %0, 1, 0, p;}" : "=h"(e) : "f"(o), "f"(v));
        if (g || (e && j < i)) { v = o; i = j; }""")),
    "... that stops early": (1, 32, "data-race", ARGMAX.format("", 1, BETTER).replace("*out = i;", "")),
    "... that has no rule for ties": (1, 32, "data-race", ARGMAX.format("", 0, """
        if (o > v) { v = o; i = j; }""").replace("i = t", "i = f[t]")),
    "... that is right only for ties": (1, 32, "data-race", ARGMAX.format("", 0, """
        if (o > v || j < i) { v = o; i = j; }""")),
    "a store after a vote on the load": (1, 32, "verified", """
        if (__all_sync(~0u, x[t] == 0)) x[t ^ 1] = 1;"""),
    "... which returns early": (1, 32, "verified", "if (__any_sync(~0u, x[t])) return; x[t ^ 1] = 1;"),
    "... which does not control it": (1, 32, "data-race", """
        if (__all_sync(~0u, x[t] == 0)) out[t] = 1; x[t ^ 1] = 1;"""),
    "... after a vote on something else": (1, 32, "data-race", """
        out[t] = x[t]; if (__all_sync(~0u, f[t] == 0)) x[t ^ 1] = 1;"""),
    "an unwritten word that zeros deselect": (1, 32, "uninitialized-read", PAD + "out[t] = f[t] ? v : 0;"),
    "... below a threshold": (1, 32, "uninitialized-read", PAD + "out[t] = ((float*)f)[t] > 2.5f ? v : 0;"),
    "... as not negative": (1, 32, "uninitialized-read", PAD + "out[t] = ((float*)f)[t] > -3 ? 0 : v;"),
    "... as a number": (1, 32, "uninitialized-read", PAD + "out[t] = isnan(((float*)f)[t]) ? v : 0;"),
    "... after an asynchronous copy": (1, 32, "uninitialized-read", PAD + """
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;"
            :: "r"((uint32_t)__cvta_generic_to_shared(s + 32 + t)), "l"(f + t) : "memory");
        out[t] = s[32 + t] ? v : 0;"""),
    "... for want of a key": (1, 32, "uninitialized-read", PAD + "out[t] = f[t] == 77 ? v : 0;"),
    "... through shared memory": (1, 32, "uninitialized-read", PAD + """
        s[32 + t] = f[t]; __syncthreads(); out[t] = s[63 - t] > 9 ? v : 0;"""),
    "... by a product with a test": (1, 32, "uninitialized-read", PAD + "out[t] = v * (f[t] > 2);"),
    "... by a branch": (1, 32, "uninitialized-read", PAD + "if (f[t] > f[t + 1]) out[t] = v;"),
    "... by the lane that they pick": (1, 32, "uninitialized-read", PAD + """
        uint32_t w = __shfl_sync(~0u, v, 30 + f[t]); out[t] = w;"""),
    "... by a test that is hard to pass": (1, 32, "unknown", PAD + "out[t] = f[t] * f[t] == 1369 ? v : 0;"),
    "... against other data": (1, 32, "unknown", PAD + "out[t] = f[t] == f[t + 1] + 77 ? v : 0;"),
    "... and that any data would": (1, 32, "verified", PAD + "out[t] = f[t] && t < 31 ? v : 0;"),
    "... past a length that is loaded": (1, 32, "verified", """if (t < *f) s[t] = x[t]; __syncthreads();
        uint32_t v = ((volatile uint32_t*)s)[t]; out[t] = t < *f ? v : 0;"""),
    "an unwritten word that zeros never load": (1, 32, "uninitialized-read", """
        if (t < 31) s[t] = x[t]; __syncthreads(); if (f[t] > 0) out[t] = s[31 - t];"""),
    "an index that the first element sets": (1, 32, "verified", """float best = -1e30f; int at;
        for (int i = 0; i < 9 + (int)b; i++)
            if (((float*)x)[t * 9 + i] > best) best = ((float*)x)[t * 9 + i], at = i;
        out[t] = at;"""),
    "a racy word that zeros never load": (1, 64, "data-race", "s[t] = x[t]; out[t] = f[t] ? s[63 - t] : 0;"),
    "a racy word that no zero exceeds": (1, 64, "data-race", "s[t] = x[t]; out[t] = f[t] > s[63 - t];"),
    "one element that the data picks": (1, 32, "data-race", """
        s[2 * t] = s[2 * t + 1] = 0; s[2 * t + x[t] % 2] = 1; *out = s[2 * t + b];"""),
    "a mask that must agree with a length": (1, 32, "unknown", """
        if (t < *x) s[t] = t; __syncthreads(); if (f[t]) out[t] = s[t];"""),
    "indices that must start at one": (1, 32, "unknown", """
        s[t + 1] = t; __syncthreads(); if (f[t]) out[t] = s[x[t]];"""),
    "colours that must keep neighbours apart": (1, 32, "unknown", """
        s[t] = t; __syncthreads(); if (f[t]) s[t] = s[t ^ 1] + 1; __syncthreads(); out[t] = s[t];"""),
    "equal stores of a word that rare data changes": (1, 32, "unknown", """
        s[t] = 0; __syncwarp(); if (x[t] * x[t] == 1369) s[t] = 1; __syncthreads(); *out = s[31 - t];"""),
    "... which is another word": (1, 32, "verified", """
        s[t] = 0; __syncwarp(); if (x[t] * x[t] == 1369) f[t] = 1; __syncthreads(); *out = s[31 - t];"""),
    "a racy word that zeros deselect": (2, 1, "data-race", WORD + "if (b) *x = 1; else *out = *f ? w : 0;"),
    "an unset variable that zeros skip": (1, 32, "uninitialized-read", UNSET + "if (f[t]) out[t] = v;"),
    "stores of which zeros reach one": (1, 32, "data-race", """
        if (x[t] < 5) { *out = 1; __nanosleep(1); } else { f[t] = 1; *out = 2; }"""),
    "... though both store the same": (1, 32, "verified", """
        if (x[t] < 5) { *out = 1; __nanosleep(1); } else { f[t] = 1; *out = 1; }"""),
    "a word that zeros leave as it is": (2, 1, "data-race", """
        f[b] = 1; if (x[b * 256]) f[b] = 2; asm volatile("" ::: "memory"); *out = f[b];"""),
    "an unwritten word times a computed zero": (1, 32, "verified", PAD + "out[t] = v * (31 - t) + t;"),
    "... in a wide product": (1, 32, "verified", PAD + "((uint64_t*)out)[t] = (uint64_t)v * (31 - t);"),
    "... that is zero for another lane": (1, 32, "uninitialized-read", PAD + "out[t] = v * t;"),
    "... as a float": (1, 32, "uninitialized-read", PAD + "out[t] = __uint_as_float(v) * (31 - t);"),
    "an unwritten word that is dropped": (1, 32, "verified", PAD + "out[t] = t < 31 ? v * 3 : 0;"),
    "an unwritten word that is stored": (1, 32, "uninitialized-read", PAD + "out[t] = t ? v * 3 : 0;"),
    "... times a zero from a buffer": (1, 32, "uninitialized-read", PAD + "out[t] = v * f[t];"),
    "... masked by a zero from a buffer": (1, 32, "uninitialized-read", PAD + "out[t] = v & f[t];"),
    "... that decides a store": (1, 32, "uninitialized-read", PAD + "if (v == 7) out[t] = 1;"),
    "... that is an index": (1, 32, "uninitialized-read", PAD + "out[t] = f[v % 4];"),
    "... passed on through shared memory": (1, 32, "uninitialized-read", PAD + """
        s[32 + t] = v; __syncthreads(); if (t == 0) *out = s[63];"""),
    "... passed on but overwritten": (1, 32, "verified", PAD + """
        s[32 + t] = v; __syncthreads(); if (t == 0) s[63] = 0; __syncthreads(); out[t] = s[63 - t];"""),
    "... at the far end of a scan": (1, 32, "verified", PAD + """
        for (int d = 1; d < 32; d *= 2) { uint32_t o = __shfl_up_sync(~0u, v, d); if (t >= d) v += o; }
        if (t < 31) out[t] = v;"""),
    "... in a sum": (1, 32, "uninitialized-read", PAD + SUM + "if (t == 0) *out = v;"),
    "... in a masked ballot": (1, 32, "verified", PAD + "out[t] = __ballot_sync(~0u, v > 3) << 1;"),
    "... in a ballot": (1, 32, "uninitialized-read", PAD + "out[t] = __ballot_sync(~0u, v > 3) >> 1;"),
    "... that picks a path which only computes": (1, 32, "verified", PAD + """
        asm volatile("{.reg .pred p; setp.gt.u32 p, %0, 5; @p add.u32 %0, %0, 1;}" : "+r"(v));
        if (t < 31) out[t] = v;"""),
    "... whose path gives the result": (1, 32, "uninitialized-read", PAD + """uint32_t r = 1;
        asm volatile("{.reg .pred p; setp.eq.u32 p, %1, 5; @p mov.u32 %0, 2;}" : "+r"(r) : "r"(v));
        out[t] = r;"""),
    "... that is printed": (1, 32, "uninitialized-read", PAD + 'printf("%d", v);'),
    "unwritten rows of a product": (1, 32, "verified", PRODUCT + "if (t < 20) out[t] = d[0] + d[1] + d[2];"),
    "one of them is stored": (1, 32, "uninitialized-read", PRODUCT + "if (t < 21) out[t] = d[1];"),
    "a struct is copied with its padding": (1, 32, "verified", STRUCT + "out[t] = w;"),
    "its padding is added": (1, 32, "uninitialized-read", STRUCT + "out[t] = w + 1;"),
    "a counter that nobody cleared": (1, 32, "uninitialized-read", """
        atomicAdd(s, 1); __syncthreads(); out[t] = *s;"""),
    "an exchange that may come second": (1, 64, "uninitialized-read", """
        if (t == 0) atomicExch(s, 1); if (t == 32) *out = atomicAdd(s, 1);"""),
    "a racy byte that is dropped": (2, 1, "verified", "if (b) ((char*)x)[3] = 1; else {" + WORD + """
        *out = (w & 0xFFFF) + (w >> 16 & 255); }"""),
    "... which was written first": (2, 1, "verified", """
        if (!b) ((char*)x)[3] = 1; __nanosleep(1); if (b) {""" + WORD + """
        *out = __dp4a(w, 0x010201u, 0u); }"""),
    "a racy byte that is kept": (2, 1, "data-race", WORD + "if (b) ((char*)x)[3] = 1; else *out = w >> 23;"),
    "an earlier read of it is kept": (2, 1, "data-race", """
        if (!b) { *out = ((volatile char*)x)[3]; out[1] = ((volatile char*)x)[3] * 0; }
        __syncthreads(); if (b) ((char*)x)[3] = 1;"""),
    "a racy word that one look at a flag may pick": (1, 64, "data-race", """
        if (t == 0) s[0] = 0; __syncthreads(); uint32_t seen = RELAXED(f), v = ((volatile uint32_t*)s)[0];
        if (t == 0) *out = seen ? v : 0; if (t == 32) { s[0] = 1; SET(f, 1); }"""),
    "a flag that many raise": (4, 64, "verified", "if (x[t] == 0) *out = 1;"),
    "... again and again": (2, 64, "verified", """
        for (int i = t; i < 200 + *f; i += 64) if (x[i] == 0) *out = 1;"""),
    "... while one looks": (2, 1, "data-race", """
        if (!b) { out[1] = *(volatile uint32_t*)out; *out = 1; } __syncthreads(); if (b) *out = 1;"""),
    "a word that all store and read back": (1, 64, "verified", "*s = x[3]; out[t] = s[f[t]];"),
    "... warp after warp": (1, 64, "verified", """
        for (int w = 0; w < 2; w++) { if (t / 32 == w) { *s = x[3]; out[t] = s[f[t]]; } __nanosleep(1); }"""),
    "... and that a bystander reads": (1, 64, "data-race", "if (t) *s = x[3]; out[t] = s[f[t]];"),
    "... while the next round stores it": (1, 64, "data-race", """_Pragma("unroll 1")
        for (int i = 0; i < 2; i++) { *s = x[i]; __syncthreads(); out[t] += s[f[t]]; }"""),
    "a count of the whole block": (1, 64, "verified", "*out = __syncthreads_count(x[t] > 0);"),
    "counts of two blocks": (2, 32, "data-race", "*out = __syncthreads_count(x[b * 32 + t] > 0);"),
    "a maximum that looks first": (2, 4, "verified", MAXIMUM),
    "... and keeps what it saw": (2, 2, "data-race", MAXIMUM + "out[v] = old;"),
    "a racy guess for a cas that fails": (1, 2, "data-race", "uint32_t v = *x; atomicCAS(x, v, v + 1);"),
    "an unwritten word that a winner of a ticket stores": (1, 32, "uninitialized-read|unknown", PAD + """
        uint32_t k = atomicAdd(f, 1); if (k < 8) out[k] = v;"""),
    "a copy of one word": (2, 64, "verified", "*out = 2 * x[5] + 1;"),
    "copies of different words": (2, 1, "data-race", "*out = x[b];"),
    "words that the data picks": (1, 2, "data-race", "*out = f[x[t]];"),
    "constants that the data picks": (1, 2, "data-race", """uint32_t r = 1;
        asm volatile("{.reg .pred p; setp.eq.u32 p, %1, 5; @p mov.u32 %0, 2;}" : "+r"(r) : "r"(x[t]));
        *out = r;"""),
    "a sum of doubles": (1, 32, "verified", "double v = x[t];" + SUM + "*(double*)out = v;"),
    "a sum that stops early": (1, 32, "data-race", "float v = x[t];" + SUM.replace("32", "16") + "*out = v;"),
    "a broadcast": (1, 32, "verified", "*out = __shfl_sync(~0u, x[t], 3) + __reduce_max_sync(~0u, f[t]);"),
    "a flag that may change between two looks": (3, 1, "data-race", """
        if (b == 2) SET(f, 1); else *out = RELAXED(f);"""),
    "a swap through a shuffle": (1, 32, "verified", "x[t ^ 1] = __shfl_xor_sync(~0u, x[t], 1) + 1;"),
    "... with the wrong lane": (1, 32, "data-race", "x[t ^ 2] = __shfl_xor_sync(~0u, x[t], 1) + 1;"),
    "... of another value": (1, 32, "data-race", """
        out[t] = x[t]; x[t ^ 1] = __shfl_xor_sync(~0u, f[t], 1);"""),
    "the elected lane prepares for itself": (1, 64, "verified", ELECT + """
        if (e) s[t / 32] = 1; out[t] = 1; if (e) x[t / 32] = s[t / 32];"""),
    "... or for lane 0": (1, 32, "data-race", ELECT + """
        if (e) *x = 1; if (t == 0) *out = *(volatile uint32_t*)x;"""),
    "one lane must not be elected": (1, 32, "trap", ELECT + "if (e && t == 13) __trap();"),
    "counters for each SM": (4, 32, "verified", SMID + "atomicAdd(x + sm, 1); out[b * 32 + t] = sm;"),
    "plain counters for each SM": (2, 1, "data-race", SMID + "x[sm] += 1;"),
    "too few of them": (2, 1, "out-of-bounds", SMID + "atomicAdd(x + sm * 8, 1);"),
    "... for one SM in the middle": (2, 1, "unknown", SMID + "atomicAdd(x + (sm == 77 ? 5000 : sm), 1);"),
    "a plain store to one SM's counter": (2, 1, "unknown", SMID + """
        if (b) x[70] = 1; else atomicAdd(x + sm, 1);"""),
    "a branch on an SM's counter": (2, 1, "unknown", SMID + "if (atomicAdd(x + sm, 1) == 1) *out = 1;"),
    "tickets for an elected leader": (1, 32, "verified", """if (t % 3) return;
        uint32_t m = __activemask(), leader, e = 0, base;
        asm volatile("{.reg .pred p; elect.sync %0|p, %2; @p mov.u32 %1, 1;}"
                     : "=r"(leader), "+r"(e) : "r"(m));
        if (e) base = atomicAdd(f, __popc(m));
        out[__shfl_sync(m, base, leader) + __popc(m & (1u << t) - 1)] = t;"""),
    "a group of one size": (1, 32, "unknown", "if (__popc(__activemask()) == 3) __trap();"),
    "a lane with one leader": (1, 32, "unknown", "if (__ffs(__activemask()) == 7 && t == 27) out[5000] = 1;"),
    "a branch on the SM": (2, 1, "unknown", SMID + "if (sm == 77) __trap();"),
    "tickets for a whole group": (1, 64, "verified", """if (t % 3) return;
        uint32_t m = __activemask(), leader = __ffs(m) - 1, base;
        if (t % 32 == leader) base = atomicAdd(f, __popc(m));
        out[__shfl_sync(m, base, leader) + __popc(m & (1u << t % 32) - 1)] = t;"""),
    "a shuffle that takes the active lanes for all": (1, 32, "absent-lane", """
        out[t] = __shfl_sync(__activemask(), x[t], 0);"""),
    "lanes that part between two masks": (1, 32, "absent-lane", """
        uint32_t first = __ffs(__activemask()) - 1; out[t] = __shfl_sync(__activemask(), x[t], first);"""),
    "the SM is passed on through memory": (2, 32, "unknown", SMID + """
        if (t == 0) *s = sm; __syncthreads(); if (*s == 5) out[t] = b;"""),
    "stores that collide for some SMs": (2, 1, "unknown", SMID + "out[sm + b] = b;"),
    "a variable that some lanes never set": (1, 32, "uninitialized-read", """
        float v; if (t < 20) v = x[t];""" + SUM + "if (t == 0) *out = v;"),
    "... and that those drop": (1, 32, "verified", """uint32_t v;
        asm volatile("{.reg .pred p; setp.lt.u32 p, %1, 20; @p ld.u32 %0, [%2];}" : "=r"(v) : "r"(t), "l"(x));
        v = __shfl_xor_sync(~0u, v, 1) + 1; if (t < 20) out[t] = v;"""),
    "a sum that starts from nothing": (1, 1, "uninitialized-read", """
        uint32_t sum; for (int i = 0; i < 4 + *f; i++) sum += x[i]; *out = sum;"""),
    "a search that finds nothing": (1, 1, "uninitialized-read", """
        uint32_t at; for (int i = 0; i < 4 + *f; i++) if (x[i]) at = i; *out = f[at];"""),
    "a vector with an element to spare": (1, 2, "verified", """
        asm volatile("{.reg .b32 pad; st.v2.u32 [%0], {%1, pad};}" :: "l"(out + 2 * t), "r"(t));"""),
    "two local arrays": (1, 2, "verified", LOCALS.format(4)),
    "... of which one runs into the other": (1, 2, "out-of-bounds", LOCALS.format(5)),
    "an unmodelled result that is dropped": (1, 1, "verified", UNMODELLED + "*out = t ? u : 0;"),
    "... that is a result": (1, 1, "unknown", UNMODELLED + "*out = u;"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name):
    grid, block, expected, body = CASES[name]
    verifier = verify(body, grid, block)
    assert outcome(verifier) in expected.split("|"), verifier.verification


@pytest.mark.parametrize("name", ["a flag that many raise", "a sum of doubles", "a swap through a shuffle"])
def test_a_harmless_race_is_listed_and_is_a_fault_when_strict(name):
    grid, block, _, body = CASES[name]
    assert verify(body, grid, block).verification.assumptions
    assert outcome(verify(body, grid, block, strict=True)) == "data-race"


def test_an_unmodelled_result_matters_to_a_verdict_only_if_it_steers():
    assert outcome(verify(UNMODELLED + "*out = u;", 1, checks_results=False)) == "verified"
    assert (
        outcome(verify(UNMODELLED + "*out = u; x[*(volatile int*)out] = 1;", 1, checks_results=False))
        == "unknown"
    )


BUSY = '_Pragma("unroll 1") for (int i = 0; i < 100; i++) { out[t] += i; __syncthreads(); }'


def test_a_large_launch_tries_each_leader_only_if_its_lane_matters():
    alike = verify(ELECT + BUSY + "if (e) x[b] = 1;", 1, 32).verification
    assert (alike.verdict, alike.facts["schedules"]) == ("verified", 2)
    assert outcome(verify(ELECT + BUSY + "if (e) x[t == 2 ? 5000 : 0] = 1;", 1, 32)) == "out-of-bounds"


def test_a_producer_may_take_its_leader_for_lane_0_unless_strict():
    body = (
        ELECT
        + """if (t == 0) init(&bar, 1); proxy_fence(); __syncthreads();
        if (e) { if (t % 128 == 0) expect_bytes(&bar, 16); bulk_load(s, x, 16, &bar); } wait(&bar, 0);"""
    )
    assert "lowest lane" in " ".join(verify(body, 1, 32).verification.assumptions)
    assert outcome(verify(body, 1, 32, strict=True)) != "verified"
