import struct

import numpy as np
import pytest

from ptxgen.backend import Buffer
from ptxgen.binary import Binary
from ptxgen.errors import InputError
from ptxgen.ptx.targets import Target
from ptxgen.sim.simulator import Simulator
from ptxgen.verify.inputs.arguments import read_arguments
from ptxgen.verify.inputs.kernels import find_kernel


def read(declared, written, word, backend=None):
    source = f'extern "C" __global__ void k({written}) {{}}'
    kernel = find_kernel(Binary("k.cu", Target(90), f".entry k(.param {declared}) {{}}", source=source), None)
    (argument,) = read_arguments(kernel, [word], backend or Simulator())
    return argument


@pytest.mark.parametrize(
    ("declared", "written", "word", "expected"),
    [
        (".u32 p", "int n", "-2", struct.pack("<i", -2)),
        (".u32 p", "int n", "010", struct.pack("<i", 10)),
        (".u64 p", "size_t n", "0xffffffffff", struct.pack("<Q", 2**40 - 1)),
        (".u64 p", "int* p", "0", bytes(8)),
        (".u8 p", "bool on", "true", b"\1"),
        (".f32 p", "float x", "2", struct.pack("<f", 2)),
        (".f32 p", "float x", "1e-3f", struct.pack("<f", 1e-3)),
        (".f64 p", "double x", "-inf", struct.pack("<d", -np.inf)),
        (".b8 p[2]", "__half x", "1.5", struct.pack("<e", 1.5)),
        (".b8 p[2]", "__nv_bfloat16 x", "1", b"\x80\x3f"),
        (".b8 p[32]", "S s", "{u8:1, {2, f64:3}, 4.0}", struct.pack("<B7xi4xdf4x", 1, 2, 3, 4)),
    ],
)
def test_numbers_take_the_type_of_the_parameter(declared, written, word, expected):
    assert read(declared, written, word).tobytes() == expected


@pytest.mark.parametrize(
    ("declared", "written", "word", "message"),
    [
        (".u32 p", "int n", "1.5", "not a whole number"),
        (".u32 p", "int n", "buffer:4", "not a pointer"),
        (".u32 p", "int n", "many", "neither a number nor a buffer"),
        (".u8 p", "char c", "256", "does not fit in 8 bits"),
        (".f32 p", "float x", "1e39", "too large for f32"),
        (".u64 p", "int* p", "1024", "a pointer takes a buffer"),
        (".u64 p", "int* p", "buffer:-1", "whole number of bytes"),
        (".u64 p", "int* p", "@missing.npy", "cannot read the file"),
        (".u64 p", "int* p", f"@{__file__}", "as `numpy.save` writes it"),
        (".b8 p[8]", "S s", "1", "fields in braces"),
        (".b8 p[8]", "S s", "{1}", "4 bytes, and the parameter has 8"),
        (".b8 p[8]", "S s", "{1}, 2}", "braces do not match"),
    ],
)
def test_wrong_arguments_show_the_signature(declared, written, word, message):
    with pytest.raises(InputError, match=message) as caught:
        read(declared, written, word)
    assert f"k({written}" in caught.value.help


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda a: a.astype(">i4")])
def test_an_array_arrives_as_c_lays_it_out(tmp_path, layout):
    np.save(tmp_path / "a.npy", layout(np.arange(6, dtype=np.int32).reshape(2, 3)))
    backend = Simulator()
    buffer = read(".u64 p", "int* p", f"@{tmp_path / 'a.npy'}", backend)
    assert backend.read(buffer, np.int32).tolist() == [0, 1, 2, 3, 4, 5]


def test_a_pickle_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(InputError, match="array of numbers"):
        read(".u64 p", "int* p", f"@{tmp_path / 'a.npy'}")


def test_a_table_of_pointers():
    backend = Simulator()
    table = read(".u64 p", "int** p", "buffer:{buffer:4, buffer:{7}}", backend)
    cells = [backend.read(Buffer(int(address), 4), np.int32)[0] for address in backend.read(table, np.uint64)]
    assert cells == [0, 7]
