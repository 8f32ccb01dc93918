import shutil
from pathlib import Path

import pytest

from ptxgen.cuda import headers
from ptxgen.errors import CompileError, InputError, UnavailableError
from ptxgen.ptx.targets import Target
from ptxgen.verify.inputs import tools
from ptxgen.verify.inputs.kernels import compile_kernel, find_kernel
from ptxgen.verify.inputs.program import read_ptx, read_source

needs_nvcc = pytest.mark.skipif(not (tools.find("nvcc") and shutil.which("g++")), reason="needs nvcc and g++")

HOST = """#include <unistd.h>
#include "value.h"
__global__ void k(int* p) { int pair[] = PAIR; *p = VALUE + pair[1]; }
int main() { k<<<1, 1>>>(nullptr); }
"""
SEVERAL = """
namespace outer { __global__ void copy(const float* from, float* to /* (out) */, int n) {} }
__global__ void twin(int) {}
__global__ void twin(float) {}
extern "C" __global__ void plain() {}
template <class T, unsigned N = 2> __global__ void fill(T* p) { *p = N; }
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, kernel=None, defines=(), folders=(), **options):
        (tmp_path / "k.cu").write_text(text)
        return compile_kernel(read_source(Path("k.cu"), None, defines, folders, **options), kernel)

    return load


@pytest.fixture
def no_toolkit(monkeypatch):
    monkeypatch.setattr(tools, "find", lambda tool: None)


def test_the_stand_ins_work_together_and_beside_the_cuda_headers(load, no_toolkit):
    names = [*headers.stand_ins(), "cuda.h", "cuda_runtime.h", "cuda/barrier", "cooperative_groups.h"]
    kernel = """
    struct Pair { std::uint8_t a; uint64_t b; };
    static_assert(offsetof(Pair, b) == 8 && std::is_same_v<std::uint64_t, cuda::std::uint64_t>);
    static_assert(std::min(UINT64_C(1) << 40, ~0ull) > INT_MAX && INFINITY > FLT_MAX);
    __global__ void k(float* p, CUtensorMap* map) {
      assert(std::sqrt(*p) < std::numeric_limits<float>::max());
    }
    """
    assert load("".join(f"#include <{name}>\n" for name in names) + kernel).name == "k"


@pytest.mark.parametrize("start", ["", "typedef unsigned long uint64_t; typedef int uint;"])
def test_names_that_nvcc_supplies_may_be_used_or_defined(load, no_toolkit, start):
    text = "constexpr int two() { return 2; } __global__ void k(uint64_t* p, uint n) { *p = two(); }"
    assert [parameter.size for parameter in load(start + text).parameters] == [8, 4]


def test_host_code_without_nvcc_says_what_to_do(load, no_toolkit):
    with pytest.raises(UnavailableError, match=r"(?s)k\.cu:1: .*unistd\.h.*install nvcc"):
        load(HOST)


@needs_nvcc
def test_host_code_goes_to_nvcc_and_a_changed_header_is_seen(load, tmp_path):
    folder = tmp_path / "odd, name"
    folder.mkdir()
    for value in (1230, 45670):
        (folder / "value.h").write_text(f"#define VALUE {value}\n")
        binary = load(HOST, defines=["PAIR={1, 2}"], folders=[folder]).binary
        assert str(value + 2) in binary.ptx
    assert '"k.cu"' in binary.ptx
    assert binary.registers["_Z1kPi"] > 0


@needs_nvcc
def test_the_cache_sees_the_environment_and_a_header_that_hides_another(load, tmp_path, monkeypatch):
    monkeypatch.setenv("PTXGEN_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "far").mkdir()
    (tmp_path / "far" / "value.h").write_text("#define VALUE 1234\n")
    monkeypatch.setenv("CPATH", str(tmp_path / "far"))
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-ftz=false")
    text = '#include "value.h"\n__global__ void k(int* p, float* x) { *p = VALUE; *x *= 3; }'
    assert load(text).binary.ptx == load(text).binary.ptx
    assert len(list((tmp_path / "cache" / "nvrtc").iterdir())) == 1
    (tmp_path / "value.h").write_text("#define VALUE 5678\n")
    assert "5678" in load(text).binary.ptx
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "-ftz=true")
    assert "mul.ftz" in load(text).binary.ptx


@pytest.mark.parametrize("end", ["", pytest.param("int main() {}", marks=needs_nvcc)])
def test_the_standard_and_flags_reach_both_compilers(load, end):
    text = "template <class T> concept Any = true;\n__global__ void k(float* x) { *x *= 3; }\n"
    assert "mul.ftz" in load(text + end, standard="c++20", flags=["--use_fast_math"]).binary.ptx


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"standard": "c++21"}, "not a known standard"),
        ({"flags": ["-G -arch=sm_80"]}, "use --arch"),
        ({"flags": ["-std=c++20"]}, "use --std"),
        ({"flags": ["-Xcompiler=$(date)"]}, "hand to a shell"),
    ],
)
def test_flags_that_are_refused(load, options, message):
    with pytest.raises(InputError, match=message):
        load("", **options)


def test_a_mistake_is_reported_at_its_line(load):
    with pytest.raises(CompileError, match=r'k\.cu:2: identifier "oops" is undefined'):
        load("__global__ void k() {\n  oops();\n}")


@pytest.mark.parametrize(
    ("wanted", "signature"),
    [
        ("copy", "outer::copy(const float* from, float* to, int n)"),
        ("outer::copy", "outer::copy(const float* from, float* to, int n)"),
        ("_Z4twinf", "twin(float)"),
        ("plain", "plain()"),
        ("fill<short>", "fill<short, 2u>(short* p)"),
    ],
)
def test_kernel_names(load, wanted, signature):
    assert load(SEVERAL, wanted).signature == signature


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (None, "has 4 kernels"),
        ("twin", "--kernel: _Z4twini, _Z4twinf"),
        ("plian", "did you mean `plain`"),
        ("fill", "give a template its arguments"),
        ("fill<1>", "cannot instantiate"),
    ],
)
def test_unclear_kernel_names(load, no_toolkit, wanted, message):
    with pytest.raises(InputError, match=message):
        load(SEVERAL, wanted)


def test_ptx_brings_its_target_and_gets_a_register_count(load, tmp_path):
    path = tmp_path / "k.ptx"
    path.write_text(load(SEVERAL, "plain").binary.ptx)
    binary = read_ptx(path, None)
    assert binary.target == Target(90, "a")
    assert binary.registers["plain"] > 0
    assert find_kernel(binary, "copy").signature == "outer::copy(const float* from, float* to, int n)"
    Path("k.cu").unlink()
    assert find_kernel(binary, "copy").signature == "outer::copy(float const*, float*, int)"


def test_ptx_that_ptxas_refuses(tmp_path):
    path = tmp_path / "k.ptx"
    path.write_text(".version 8.0\n.target sm_80\n.address_size 64\n.entry k() {\nbar.sync 99;\n}\n")
    with pytest.raises(CompileError, match=r"k\.ptx:5: ptxas"):
        read_ptx(path, None)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_editors_save_it(tmp_path, encoding):
    cu, ptx = tmp_path / "k.cu", tmp_path / "k.ptx"
    cu.write_text("// \xa9 M\xfcller\n__global__ void k(int n) {}\n", encoding)
    kernel = compile_kernel(read_source(cu, None, (), ()), None)
    assert kernel.signature == "k(int n)"
    ptx.write_text(f"// \xa9 M\xfcller\n{kernel.binary.ptx}", encoding)
    assert find_kernel(read_ptx(ptx, None), None).entry == kernel.entry


@pytest.mark.parametrize("directive", ["#inc\\\nlude", "%:include"])
def test_a_changed_header_is_seen_however_it_is_included(verify_text, tmp_path, directive):
    text = f'{directive} "last.h"\n__global__ void k(int* out) {{ out[LAST] = 1; }}'
    for last, verdict in ((0, "verified"), (1, "fault")):
        (tmp_path / "last.h").write_text(f"#define LAST {last}\n")
        assert verify_text(text, "buffer:4", block=1).verdict == verdict
