"""The admin's routes for tokens, interactions, versions, experiments and keys."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from starlette.exceptions import HTTPException

from decocdr_ray.layout import RunFolder
from decocdr_ray.serving import messages
from decocdr_ray.serving.messages import Done, Keys, Named, Results, Versions
from decocdr_ray.serving.routes.operation import Call, operation
from decocdr_ray.serving.store.users import Entry
from decocdr_ray.serving.tokens import Bearer

T = TypeVar("T")


@operation("POST /v1/tokens", "admin")
async def mint(call: Call, message: messages.TokenRequest) -> messages.Token:
    """A token for one user's device."""
    bearer = Bearer(message.user_id, int(time.time()) + message.lifetime_seconds)
    return messages.Token(call.service.keys.tokens.mint(bearer), bearer.expires)


@operation("POST /v1/interactions", "admin")
async def add_interactions(call: Call, message: messages.Interactions) -> Done:
    """Store what a user did outside any slate. An event id counts once."""
    await call.service.feedback.ask(Entry(message.user_id, message.interactions))
    call.service.counts["feedback", "interaction"] += len(message.interactions)
    return Done()


@operation("GET /v1/versions", "admin")
async def versions(call: Call) -> Versions:
    """The stored versions, and which is live."""
    return await asyncio.to_thread(call.service.operator.versions)


@operation("POST /v1/versions", "admin", 404, 409)
async def publish(call: Call, message: messages.Incoming) -> Named:
    """Store another run's model and items as a new version. It is not live until promoted."""
    operator = call.service.operator
    source = RunFolder(operator.cloud.incoming / message.name).cloud
    if not await asyncio.to_thread(source.root.is_folder):
        raise HTTPException(404, f"there is no run {message.name!r} in cloud/incoming")
    return Named(await asyncio.to_thread(operator.publish, source))


@operation("POST /v1/versions/promote", "admin", 404, 409)
async def promote(call: Call, message: Named) -> Versions:
    """Make a version live, unless it is damaged. This ends an experiment."""
    return await _released(call, lambda: call.service.operator.promote(message.version))


@operation("POST /v1/versions/rollback", "admin", 404, 409)
async def roll_back(call: Call) -> Versions:
    """Return to the version that was live before. This ends an experiment."""
    return await _released(call, call.service.operator.roll_back)


@operation("POST /v1/experiment", "admin", 404, 409)
async def start_experiment(call: Call, message: messages.Split) -> Results:
    """Give a share of the users another version than the live one."""
    start = call.service.operator.start_experiment
    return await _released(call, lambda: start(message.challenger, message.share))


@operation("GET /v1/experiment", "admin", 404)
async def results(call: Call, message: messages.Which) -> Results:
    """Slates, conversions and lift."""
    await call.service.flush()
    return await asyncio.to_thread(call.service.operator.results, message.id)


@operation("DELETE /v1/experiment", "admin", 404)
async def stop_experiment(call: Call) -> Results:
    """Give all users the live version again. The results are kept."""
    await call.service.flush()
    return await _released(call, call.service.operator.stop_experiment)


@operation("POST /v1/keys/rotate", "admin")
async def rotate_keys(call: Call) -> Keys:
    """Sign with a new key from now on. Earlier tokens stay valid."""
    keys = await asyncio.to_thread(call.service.operator.rotate_keys)
    await call.service.keys.refresh()
    return keys


@operation("POST /v1/keys/retire", "admin")
async def retire_keys(call: Call) -> Keys:
    """End every token that was signed before the last rotation, an admin's too."""
    keys = await asyncio.to_thread(call.service.operator.retire_keys)
    await call.service.keys.refresh()
    return keys


async def _released(call: Call, change: Callable[[], T]) -> T:
    """This replica has switched when it answers; the others do once they have loaded."""
    try:
        reply = await asyncio.to_thread(change)
        await call.service.follow()
    finally:
        call.service.roster.forget_checked()
    return reply
