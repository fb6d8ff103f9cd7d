import pytest


@pytest.fixture(scope="session")
def ray_cluster(tmp_path_factory):
    """One private Ray for all tests that run in this process. Yields the path of its log."""
    from decocdr_ray.distributed.runtime import ray_session

    log = tmp_path_factory.mktemp("ray") / "ray.log"
    with ray_session("local", log=log):  # "local": never the cluster that $RAY_ADDRESS names
        yield log
