import numpy as np
import polars as pl
import pytest

from decocdr_ray.alignment.planted import planted_logs
from decocdr_ray.alignment.timeline import Timeline


@pytest.fixture(scope="session")
def planted():
    return planted_logs(users=1200, items=300, pairs=120, seed=1)


@pytest.fixture(scope="session")
def timeline():
    """From each item's times."""

    def make(**times):
        ids = [item for item, own in times.items() for _ in own]
        seconds = np.concatenate([[], *times.values()])
        return Timeline.of(pl.DataFrame({"item_id": pl.Series(ids, dtype=str), "time": seconds}))

    return make
