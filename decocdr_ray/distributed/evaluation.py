"""An evaluation's jobs on Ray. One fleet runs whole methods and the federated rounds' devices."""

from collections.abc import Callable, Iterator, Sequence

from decocdr_ray.backend import Backend, T
from decocdr_ray.distributed.backend import OnRay
from decocdr_ray.distributed.fleet import Fleet, fleet_size
from decocdr_ray.evaluation.method import Bench
from decocdr_ray.layout import RunFolder

_MOST_ACTORS = 32


class RayWorkers:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._cluster = bench, bench.settings.cluster
        self._fleet: Fleet[Bench] | None = None

    def map(self, calls: Sequence[Callable[[Bench], T]]) -> Iterator[T]:
        if not self._fleet:
            self._fleet = Fleet(self._bench, fleet_size(self._cluster.actors, _MOST_ACTORS))
        return self._fleet.map(calls)

    def backend(self, run: RunFolder) -> Backend:
        self.close()  # training needs the fleet's CPUs
        return OnRay(run, self._cluster)

    def close(self) -> None:
        if self._fleet:
            self._fleet.close()
        self._fleet = None
