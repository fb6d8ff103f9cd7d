import pytest

from decocdr_ray import DecocdrError
from decocdr_ray.distributed.resources import largest_share


@pytest.mark.parametrize(
    ("workers", "free", "share"),
    [(2, [2], 1), (8, [3, 4], 0.5), (5, [2, 2], 0.5), (1, [0.6, 0.6], 0.5), (16, [2], 0.1)],
)
def test_every_worker_fits_on_some_node(workers, free, share):
    assert largest_share(workers, free) == share


def test_a_full_cluster_says_what_is_needed():
    with pytest.raises(DecocdrError, match="has 0 free"):
        largest_share(1, [0, 0])
