import pytest

from tests.families.primitives.building import compile_text
from tests.families.support import kernel

CALLS = {"mbarrier_wait": "k::MbarrierToken{0}", "mbarrier_wait_parity": "0"}


@pytest.mark.parametrize("function", CALLS)
def test_a_wait_traps_after_the_specs_timeout(function):
    header = kernel("primitives", functions=function, timeout_ms=123).code.header
    call = f"k::{function}(k::SharedPtr<k::Mbarrier>{{at}}, {CALLS[function]});"
    ptx = compile_text(f"{header}__global__ void user(unsigned at) {{ {call} }}", "sm_90a").ptx
    assert "trap;" in ptx
    assert "12300000" in ptx
