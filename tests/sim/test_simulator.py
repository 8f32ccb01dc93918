import numpy as np
import pytest

from ptxgen.backend import POISON, Buffer, Launch, upload
from ptxgen.binary import Binary
from ptxgen.cuda.compiler import Source, compile_source
from ptxgen.errors import LaunchError
from ptxgen.ptx.targets import Target
from ptxgen.sim.budgets import Budgets
from ptxgen.sim.simulator import Simulator

HOPPER = Target(90, "a")


def build(body, before="", attributes=""):
    text = f'{before}\nextern "C" __global__ void {attributes} k(int* out) '
    text += f"{{ const int t = threadIdx.x; {body} }}"
    return compile_source(Source("k.cu", text, HOPPER))


def run(binary, grid=1, block=1, length=None, simulator=None, **options):
    simulator = simulator or Simulator()
    out = simulator.allocate(4 * (length or int(np.prod(grid) * np.prod(block))), fill=0)
    simulator.launch(Launch(binary, "k", grid, block, [out], **options))
    return simulator.read(out, np.int32).tolist()


def test_threads_and_blocks_are_numbered_in_three_dimensions():
    body = """const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        out[block * 30 + (threadIdx.z * 3 + threadIdx.y) * 5 + t] += 1;"""
    assert run(build(body), (4, 2, 3), (5, 3, 2), cluster=(2, 2, 1)) == [1] * 720


def test_lanes_that_diverge_each_take_their_own_path():
    body = (
        "int steps = 0; for (int n = t + 1; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2; out[t] = steps;"
    )
    assert run(build(body), block=9) == [0, 1, 7, 2, 5, 8, 16, 3, 19]


def test_narrow_loads_extend_by_their_sign():
    body = """out[2] = 0x80ff; asm("" ::: "memory");
        out[0] = ((signed char*)out)[9]; out[1] = ((unsigned char*)out)[9];"""
    assert run(build(body), length=3)[:2] == [-128, 128]


def test_calls_return_structs_and_recurse():
    before = """struct Pair { int a; long long b; };
        __device__ __noinline__ Pair split(int n) { return {n / 10, n % 10}; }
        __device__ __noinline__ int digits(int n) {
          const Pair p = split(n);
          return n ? p.b + 2 * digits(p.a) : 0;
        }"""
    assert run(build("out[t] = digits(t * 123);", before), block=3) == [0, 3 + 4 + 4, 6 + 8 + 8]


def test_atomics_on_one_word_take_turns():
    body = "out[2 + t] = atomicAdd(out, t); atomicInc((unsigned*)out + 1, 2);"
    assert run(build(body), block=5, length=7) == [10, 2, 0, 0, 1, 3, 6]


def test_shuffles_meet_across_the_arms_of_a_branch():
    body = """if (t % 2) { out[32 + t] = 1; out[t] = __shfl_xor_sync(~0u, t, 1); }
        else out[t] = -__shfl_xor_sync(~0u, 100 + t, 1);"""
    assert run(build(body), block=32, length=64)[:4] == [-1, 100, -3, 102]


def test_a_barrier_counts_votes_of_the_threads_that_are_left():
    body = "if (t >= 40) return; out[t] = __syncthreads_count(t % 2);"
    assert run(build(body), block=96) == [20] * 40 + [0] * 56


def test_variables_keep_their_values_between_launches():
    binary, simulator = (
        build("*out = ++*next;", "__device__ int counts[2] = {5, 40}; __device__ int* next = counts + 1;"),
        Simulator(),
    )
    assert [run(binary, simulator=simulator) for _ in range(2)] == [[41], [42]]


def test_printf_is_collected():
    simulator = Simulator()
    run(build('printf("%s %d %.1f\\n", "lane", t, t / 2.0);'), block=2, simulator=simulator)
    assert simulator.output == "lane 0 0.0\nlane 1 0.5\n"


def test_launches_side_by_side_can_wait_for_each_other():
    simulator = Simulator()
    word = simulator.allocate(4, fill=0)
    waiter = build("while (atomicAdd(out, 0) != 1) {} atomicAdd(out, 10);")
    simulator.launch(*(Launch(binary, "k", 1, 1, [word]) for binary in (waiter, build("atomicAdd(out, 1);"))))
    assert simulator.read(word, np.int32)[0] == 11


def test_hand_written_ptx():
    ptx = """.version 8.0
        .target sm_90a
        .address_size 64
        .func (.reg .u32 twice) double(.reg .u32 n) { add.u32 twice, n, n; ret; }
        .entry k(.param .u64 out) {
          .reg .v2 .u32 pair; .reg .u32 t; .reg .u64 at;
          ld.param.u64 at, [out];
          mov.u32 t, %tid.x;
          mad.wide.u32 at, t, 8, at;
          add.cc.u32 pair.x, t, 0xffffffff;
          addc.u32 pair.y, 20, 0;
        ways: .branchtargets done, more;
          brx.idx t, ways;
        more:
          call (t), double, (t);
          mov.u32 pair.x, t;
        done:
          st.global.v2.u32 [at], pair;
        }"""
    assert run(Binary("k.ptx", HOPPER, ptx), block=2, length=4) == [-1, 20, 2, 21]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out[t + 1] = 1;", "byte 8 of buffer 1, which has 8"),
        ("out[t - 1] = 1;", "byte -4 of buffer 1"),
        ("*(long long*)(out + t) = 1;", "8 bytes at byte 4"),
        ("*(int*)((char*)out + 2) = 1;", "not a multiple of 4"),
        ("__shared__ volatile int a[2], b[2]; b[t] = 1; a[t + 1] = 1;", "byte 8 of shared `a`"),
        ("assert(t == 0);", "thread 1 of block 0 fails the assertion `t == 0`"),
        ("for (int n = 0; !*(volatile int*)out; n++) if (n > 1 << 30) __trap();", "wait for ever"),
        ("for (unsigned n = 0;; n++) ((volatile int*)out)[t] = n;", "still running"),
    ],
)
def test_a_launch_fails_at_the_line(body, message):
    with pytest.raises(LaunchError, match=message) as caught:
        run(build(body), block=2, simulator=Simulator(budgets=Budgets(steps=5000)))
    assert (caught.value.path, caught.value.line) == ("k.cu", 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": 65}, "at most 64 threads"),
        ({"grid": 0}, "at least 1"),
        ({"grid": 3, "cluster": 2}, "no whole number of clusters"),
        ({"shared_bytes": 1 << 20}, "bytes of shared memory"),
        ({"arguments": []}, "takes 1 arguments"),
        ({"arguments": [np.int32(0)]}, "has 8 bytes"),
        ({"entry": "kk"}, "did you mean `k`"),
    ],
)
def test_a_launch_that_a_gpu_would_refuse(options, message):
    binary = build("*out = t;", attributes="__launch_bounds__(64)")
    launch = {"entry": "k", "grid": 1, "block": 1, "arguments": [np.uint64(0)]} | options
    with pytest.raises(LaunchError, match=message):
        Simulator().launch(Launch(binary, **launch))


def test_buffers():
    simulator = Simulator()
    first, second = simulator.allocate(3, misalign=5), upload(simulator, np.arange(4, dtype=np.int16))
    assert first.address % 256 == 5
    assert simulator.read(first).tolist() == [POISON] * 3
    assert simulator.read(Buffer(second.address + 2, 4), np.int16).tolist() == [1, 2]
    simulator.free(first)
    simulator.allocate(200)
    assert simulator.read(second, np.int16).tolist() == [0, 1, 2, 3]
    for bad in (first, Buffer(second.address + 2, 8)):
        with pytest.raises(LaunchError, match="not within one allocation"):
            simulator.read(bad)
