"""The routes that need no token."""

from decocdr_ray.serving.messages import Done, Readiness
from decocdr_ray.serving.routes.operation import Call, operation


@operation("GET /healthz", "anyone")
async def health(call: Call) -> Done:
    """A replica is up and has a model."""
    return Done()


@operation("GET /readyz", "anyone")
async def readiness(call: Call) -> Readiness:
    """The database answers too."""
    await call.service.probe()
    roster = call.service.roster
    return Readiness(roster.release.live, roster.loaded, sorted(roster.refused))
