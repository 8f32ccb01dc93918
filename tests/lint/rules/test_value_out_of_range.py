import pytest

from tests.lint.cases import findings

RULE = "value-out-of-range"
FIRES = {
    'asm("bar.sync %0;" :: "r"(16));': "from 0 to 15, not 16",
    'asm("bar.sync 1, 2048;");': "from 32 to 1024",
    'asm("bar.sync 1, %0;" :: "r"(100));': "multiple of 32",
    'asm("mbarrier.init.b64 [%0], 0;" :: "l"(p));': "from 1 to 1048575",
    'asm("mbarrier.expect_tx.b64 [%0], %1;" :: "l"(p), "r"(1 << 20));': "not 1048576",
    'asm("cp.async.wait_group -1;");': "at least 0",
    'asm("cp.async.bulk.global.shared::cta.bulk_group [%0], [%0], %1;" :: "l"(p), "r"(24));': "not 24",
}
QUIET = [
    'template <int N> __device__ int f() { return N < 16 ? ({ asm("bar.sync %0;" :: "r"(N)); 1; }) : 0; }\n'
    "__global__ void k() { f<17>(); }",
    'asm("bar.sync %0, %1;" :: "r"(15), "r"(128));',
    'asm("bar.sync %0;" :: "r"(id));',
    'asm("bar.sync 16;");',
    'asm("mbarrier.init.b64 [%0], %1;" :: "l"(p), "r"(1));',
    'asm("mbarrier.arrive.expect_tx.b64 _, [%0], 0;" :: "l"(p));',
    'asm("cp.async.wait_group 0;");',
    'asm("cp.async.bulk.global.shared::cta.bulk_group [%0], [%0], %1;" :: "l"(p), "r"(4096));',
    '__device__ void f() { int id = 99; id = 1; asm("bar.sync %0;" :: "r"(id)); }',
]


@pytest.mark.parametrize(("code", "text"), FIRES.items())
def test_fires(code, text):
    (found,) = findings(code, RULE)
    assert text in f"{found.message} {found.help}"
    assert (found.category, found.severity) == ("correctness", "error")


@pytest.mark.parametrize("code", QUIET)
def test_stays_quiet(code):
    assert findings(code, RULE) == []


def test_a_value_is_followed_through_a_wrapper():
    code = (
        '__device__ void wait(int id) { asm("bar.sync %0;" :: "r"(id)); }\n__global__ void k() { wait(18); }'
    )
    (found,) = findings(code, RULE)
    assert (found.span.line, [note.span.line for note in found.notes]) == (1, [2])


def bar(id):
    return f'asm volatile("bar.sync %0;" :: "r"({id}) : "memory");'


def kernel(body, before=""):
    return f"{before}\n__global__ void k(int n) {{ {body} }}"


WRAPPER = f"__device__ void wait(int id) {{ {bar('id')} }}"
PREDICATED = "{ .reg .pred p; setp.ge.s32 p, %0, 0; @p bar.sync %0; }"
ARRIVES = [
    kernel(f"for (int i = 0; i <= 16; ++i) {bar('i')}"),
    kernel(f"for (int i = 0; i < N; i++) {{ if (i % 2 == 0) {bar('2 * i')} }}", "constexpr int N = 9;"),
    kernel("if (n) for (int i = 4; i < 20; i += 4) wait(i);", WRAPPER),
    kernel(
        "f<16>();", f"template <int N> __device__ void f() {{ for (int i = 0; i < N; ++i) {bar('i + 1')} }}"
    ),
    kernel(
        "f<2>();", f"template <int N> __device__ void f() {{ for (int i = 0; i < N; ++i) {bar('8 * N')} }}"
    ),
    kernel(bar("threadIdx.x < 128 ? 1 : 16")),
    kernel("const int group = threadIdx.x / 128; int id = group == 0 ? 16 : 2; wait(id);", WRAPPER),
    kernel(f"auto sync = [&](int at, int id) {{ {bar('id')} }}; sync(n, 1); sync(n, 16);"),
    kernel("auto sync = [](int id) { wait(id + 1); }; sync(15);", WRAPPER),
    kernel(f"do {{ {bar(16)} }} while (0);"),
]
KEPT_OUT = [
    kernel(f"for (int i = 0; i < 16; ++i) {bar('i')}"),
    kernel(f"for (int i = 0; i < 18; i += 5) {bar('i')}"),
    kernel(f"for (int i = 0; i < 32; ++i) if (i < 16) {bar('i')}"),
    kernel(f"for (int i = 0; i < 32; ++i) if (i < n) {bar('i')}"),
    kernel(f"for (int i = 0; i < 32; ++i) {{ int left = n - i; if (left > 0) {bar('i')} }}"),
    kernel(f"for (int i = 0; i < 32; ++i) {{ {bar('i')} if (done()) break; }}"),
    kernel(f"for (int i = 0; i < 17; ++i) {{ {bar('i')} i += 2; }}"),
    kernel(f"for (int i = 0; i < 32 && i < n; ++i) {bar('i')}"),
    kernel(f"for (int i = 0; i < 32; ++i) for (int j = i; j < n; ++j) {bar('i')}"),
    kernel(f"for (int i = 0; i < 32; ++i) {{ if (i >= n) __trap(); {bar('i')} }}"),
    kernel(f"for (int i = 0; i < 4; ++i) {{ auto last = [&] {{ {bar('i - 1')} }}; if (i) last(); }}"),
    kernel("for (int i = 0; i < 4; ++i) i && (wait(i - 1), true);", WRAPPER),
    kernel("f(0);", f"{WRAPPER} __device__ void f(int i) {{ i > 0 ? wait(i - 1) : void(); }}"),
    kernel(bar("n ? 1 : -1")),
    kernel(bar("threadIdx.x < 1024 ? 1 : -1")),
    kernel(f"int id = threadIdx.x < 128 ? 1 : -1; if (id > 0) {bar('id')}"),
    kernel(f"int id = threadIdx.x < 128 ? 1 : -1; if (threadIdx.x < 128) {bar('id')}"),
    kernel(f"int warp = threadIdx.x / 32; int id = threadIdx.x < 128 ? 1 : -1; if (warp < 4) {bar('id')}"),
    kernel(f"int id = threadIdx.x < 128 ? 1 : -1; if (is_producer()) {bar('id')}"),
    kernel(f"auto sync = [&](bool on, int id) {{ if (on) {bar('id')} }}; sync(false, -1);"),
    kernel(f"auto sync = [&](int id) {{ id &= 15; {bar('id')} }}; sync(16);"),
    kernel(f"auto sync = [&](int id) {{ {bar('id')} }}; other.sync(16); if (0) sync(16);"),
    kernel("f(-1);", f"__device__ void f(int id) {{ while (id >= 0) {bar('id')} }}"),
    kernel("f(0);", f"__device__ void f(int n) {{ for (int i = 0; i < n; ++i) {bar('n - 1')} }}"),
    kernel("f(-1);", f"__device__ void f(int id) {{ bool on = usable(id); if (on) {bar('id')} }}"),
    kernel(
        f"for (int i = 0; i < N; ++i) switch (i + n) {{ case 5: {bar('N - 5')} }}", "constexpr int N = 4;"
    ),
    kernel("f(-1);", f'__device__ void f(int id) {{ asm("{PREDICATED}" :: "r"(id)); }}'),
]


@pytest.mark.parametrize("code", ARRIVES)
def test_a_value_arrives_through_a_loop_a_lambda_or_a_choice(code):
    (found,) = findings(code, RULE)
    assert found.message.endswith("not 16")


@pytest.mark.parametrize("code", KEPT_OUT)
def test_a_value_that_may_be_kept_out_is_dropped(code):
    assert findings(code, RULE) == []
