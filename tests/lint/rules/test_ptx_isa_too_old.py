import pytest

from tests.lint.cases import findings

RULE = "ptx-isa-too-old"
LOAD = 'asm("ld.relaxed.sys.b128 %0, [%1];" : "=q"(v) : "l"(p));'
NEWER = 'asm("ld.volatile.local.u32 %0, [%1];" : "=r"(v) : "l"(p));'


@pytest.mark.parametrize(
    ("code", "ptx_isa", "severity", "text"),
    [
        (LOAD, "8.3", "error", "needs PTX ISA 8.4, but this is built with 8.3"),
        ('asm("mov.u32 %0, %%aggr_smem_size;" : "=r"(v));', "8.0", "error", "8.1"),
        ('asm("st.bulk.shared::cta [%0], %1, 0;" :: "l"(p), "r"(n));', "8.8", "error", "32-bit register"),
        (NEWER, "9.0", "error", "9.1"),
        (NEWER, None, "warning", "newer than the instruction table"),
    ],
)
def test_fires(code, ptx_isa, severity, text):
    (found,) = findings(code, RULE, ptx_isa=ptx_isa)
    assert (found.severity, text in found.message) == (severity, True)


@pytest.mark.parametrize(
    ("code", "ptx_isa"),
    [
        (LOAD, "8.4"),
        (LOAD, None),
        (NEWER, "9.1"),
        (f"#if __CUDACC_VER_MAJOR__ >= 13\n{LOAD}\n#endif", "8.0"),
        (f"#if LIBRARY_PTX_ISA >= 840\n{LOAD}\n#endif", "8.0"),
        (f"#if LIBRARY_PTX_ISA >= 910\n{NEWER}\n#endif", None),
    ],
)
def test_stays_quiet(code, ptx_isa):
    assert findings(code, RULE, ptx_isa=ptx_isa) == []


def test_a_ptx_file_is_held_to_its_own_version():
    module = ".version 7.8\n.target sm_90\n.entry k() { fence.proxy.async; }"
    (found,) = findings(module, RULE, path="k.ptx")
    assert "`.version`" in found.help


@pytest.mark.parametrize(
    ("fence", "count"), [("acquire.gpu", 1), ("release.sys", 1), ("mbarrier_init.release.cluster", 0)]
)
def test_one_way_fences_came_with_8_6(fence, count):
    assert len(findings(f'asm("fence.{fence};");', RULE, ptx_isa="8.5")) == count
