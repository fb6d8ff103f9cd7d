"""Hands a replica's counts to Ray's Prometheus exporter, away from any request."""

from ray.serve import metrics

from decocdr_ray.serving.service import Service

_COUNTERS = {
    "slates": ("Slates served.", ("version", "user")),
    "feedback": ("Interactions and reports acknowledged, retries included.", ("kind",)),
    "refusals": ("Requests that the endpoint refused.", ("status",)),
    "faults": ("Failures of a replica's background work.", ("chore",)),
}


class Metrics:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._counters = {
            name: metrics.Counter(f"decocdr_{name}", description, tags)  # type: ignore[arg-type]
            for name, (description, tags) in _COUNTERS.items()
        }
        self._live = metrics.Gauge("decocdr_live_version", "The number of the live version.")
        self._refused = metrics.Gauge("decocdr_refused_versions", "Versions that failed to load.")

    async def export(self) -> None:
        counts, roster = +self._service.counts, self._service.roster
        self._service.counts.clear()
        for (name, *values), count in counts.items():
            self._counters[name].inc(count, dict(zip(_COUNTERS[name][1], values, strict=True)))
        self._live.set(int(roster.release.live.removeprefix("v")))
        self._refused.set(len(roster.refused))
