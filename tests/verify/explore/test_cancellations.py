import pytest

from ptxgen import verify_file
from ptxgen.verify.explore.cancellations import cancellations
from tests.verify.test_tensor_cores import BLACKWELL


@pytest.mark.parametrize(("clusters", "count"), [(2, 3), (3, 13), (4, 73)])
def test_a_few_clusters_are_split_into_chains_in_every_way(clusters, count):
    ways, are_all = cancellations(clusters, 1000)
    assert are_all
    assert len(ways) == len(set(map(frozenset, ways))) == count
    assert all(sorted(sum(chains, ())) == list(range(clusters)) for chains in ways)
    assert not cancellations(clusters + 1, 3)[1]


@pytest.mark.parametrize(("grid", "is_sampled"), [(3, False), (5, True)])
def test_the_verdict_says_if_ways_were_left_out(grid, is_sampled):
    launch = {"arch": "sm_100a", "grid": grid, "block": 32, "arguments": ["buffer:896"], "defines": ["BUG=0"]}
    verification = verify_file(BLACKWELL / "cancelled_blocks.cu", **launch).verification
    assert verification.verdict == "verified"
    assert any("`try_cancel`" in fact for fact in verification.assumptions) == is_sampled
