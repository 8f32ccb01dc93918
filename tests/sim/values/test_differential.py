import json
from pathlib import Path

import pytest

from tests.sim.values.differential import all_cases, digests, measure_all


@pytest.mark.gpu
def test_every_form_agrees_with_the_gpu(gpu):
    if gpu.device.target.number < 90:
        pytest.skip("some of the forms need sm_90")
    differences = [
        f"{case.name}: {len(lines)} threads; {'; '.join(lines[:3])}"
        for case, results in measure_all(gpu, all_cases())
        if (lines := case.mismatches(results))
    ]
    assert not differences, "\n".join(differences)


@pytest.mark.filterwarnings("error")
def test_every_exact_form_agrees_with_what_a_gpu_answered():
    recorded = json.loads(Path(__file__).with_name("recorded.json").read_text())
    assert digests((case, case.modelled()) for case in all_cases()) == recorded["digests"]
