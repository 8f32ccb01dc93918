import pytest

from ptxgen.sim.budgets import Budgets
from ptxgen.verify.contention import conflicts
from tests.verify.bodies import outcome, verify


@pytest.mark.parametrize(("who", "is_verified"), [("t == 0", True), ("t == 0 || b == 57", False)])
def test_many_sections_of_one_lock_are_not_compared_in_pairs(monkeypatch, who, is_verified):
    monkeypatch.setattr(conflicts, "MAX_PAIRS", 1000)
    body = f"""if (t == 0) {{ while (atomicCAS(f, 0, 1)) {{}} __threadfence(); }}
      __syncthreads();
      if ({who}) *x += 1;
      __syncthreads();
      if (t == 0) RELEASE(f, 0);"""
    assert (outcome(verify(body, 60, 2, budgets=Budgets(schedules=2))) == "verified") == is_verified
