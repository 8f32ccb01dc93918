import random
import re
import subprocess

import pytest

from ptxgen.sim.decode.linker import link
from ptxgen.verify.inputs.tools import find

PLACES = ("visible", "weak", "module", "kernel", "function")


@pytest.mark.parametrize("seed", range(12))
def test_shared_variables_are_packed_as_ptxas_packs_them(seed, tmp_path):
    """Where the last one ends depends on the order of all, through their padding."""
    draw, parts, uses = random.Random(seed), dict.fromkeys(("module", "kernel", "function"), ""), {}
    for number in range(12):
        place, name = draw.choice(PLACES), f"v{number}"
        linkage = "" if place in parts else f".{place}"
        declaration = f"{linkage} .shared .align {1 << draw.randrange(6)} .b8 {name}[{draw.randint(1, 40)}];"
        parts[place if place in parts else "module"] += declaration
        if place in ("kernel", "function") or draw.random() < 0.8:  # their unused ones count, at the end
            uses[f"st.volatile.shared.u8 [{name}], 1;"] = place == "function"
    order, linkages = draw.sample(list(uses), len(uses)), draw.choices(("", ".visible", ".weak"), k=2)
    ptx = f""".version 8.0\n.target sm_80\n.address_size 64
        {linkages[0]} .func f() {{ {parts["function"]}
            {"".join(use for use in order if uses[use])} ret; }}
        {parts["module"]}
        {linkages[1]} .entry k() {{ {parts["kernel"]} call f;
            {"".join(use for use in order if not uses[use])} ret; }}"""
    (tmp_path / "k.ptx").write_text(ptx)
    command = [find("ptxas"), "-v", "-arch=sm_80", "k.ptx"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    shared = link(ptx, "k.ptx", "k").shared
    end = shared[-1].offset + shared[-1].size - 1024 * len(shared)
    assert end == int(re.search(r"(\d+) bytes smem", log)[1])
