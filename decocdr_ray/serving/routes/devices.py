"""The routes that a device calls."""

import asyncio

from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.responses import Response

from decocdr_ray.cloud.versions import version_names
from decocdr_ray.protocol import DEFAULT_SLATE_SIZE, Feedback, RecallRequest, Slate
from decocdr_ray.serving.messages import Done, Named, User, UserData
from decocdr_ray.serving.routes.operation import Call, operation
from decocdr_ray.serving.service import Service
from decocdr_ray.serving.signing import UnknownKey
from decocdr_ray.serving.slate_ids import InvalidSlateId
from decocdr_ray.serving.store.leases import Busy
from decocdr_ray.serving.store.users import Entry

_COST_OF_FILES = 5  # in requests: these routes read whole training files
_INTERACTIONS_PER_REQUEST = 10  # so a device's full queue of clicks fits the default burst


@operation("POST /v1/recall", "user")
async def recall(call: Call, message: RecallRequest) -> Slate:
    """A slate of exactly min(k, eligible) items."""
    service, settings = call.service, call.service.settings
    if message.k > settings.max_k:
        raise HTTPException(422, f"k is above this endpoint's limit of {settings.max_k}")
    call.costs(1 + (message.k - 1) // DEFAULT_SLATE_SIZE)
    for condition in message.filters:
        if condition.attribute not in (names := _filterable(service)):
            cause = (
                f"no filter on {condition.attribute!r}, only on: {', '.join(names) or 'nothing'}"
            )
            raise HTTPException(422, cause)
    if message.include_seen is None and settings.include_seen:
        message = replace(message, include_seen=True)
    if message.model_version and not await service.device_models.find(message.model_version):
        message = replace(message, model_version=None)
    return await service.recalls.ask(message)


@operation("POST /v1/feedback", "user", 410)
async def feedback(call: Call, message: Feedback) -> Done:
    """Store a report and interactions with a slate's items. The answer means they are durable."""
    service, reported = call.service, None
    call.costs(1 + len(message.interactions) // _INTERACTIONS_PER_REQUEST)
    try:
        receipt = await service.keys.receipt(message.user_id, message.slate_id)
    except (InvalidSlateId, UnknownKey) as error:
        raise HTTPException(422, str(error)) from None
    if unlisted := receipt.unlisted(event.item_id for event in message.interactions):
        raise HTTPException(422, f"item {unlisted[0]!r} was not in that slate")
    if report := message.report:
        version = message.model_version or receipt.features_version
        if not (model := await service.device_models.find(version)):
            if version in await asyncio.to_thread(version_names, service.operator.cloud):
                # After a 4xx the device would drop a report that it has paid for.
                raise Busy(f"the device model {version} cannot be read")
            raise HTTPException(422, f"there is no device model {version!r}")
        if report.question >= model.questions or report.answer >= model.answers:
            asked = f"{model.questions} questions with {model.answers} answers"
            raise HTTPException(422, f"the report is out of range: {version} has {asked}")
        reported = version, report
    entry = Entry(message.user_id, message.interactions, receipt, reported)
    if not await service.feedback.ask(entry):
        raise HTTPException(410, "the user has been erased since that slate was sent")
    service.counts["feedback", "interaction"] += len(message.interactions)
    service.counts["feedback", "report"] += report is not None
    return Done()


@operation("GET /v1/device-model/{version}", "user", 304, 404)
async def device_model(call: Call, message: Named) -> Response:
    """The bundle that a device re-ranks with. Versions with the same bundle have the same ETag."""
    models = call.service.device_models
    if not (model := await models.find(message.version)):
        raise HTTPException(404, f"there is no device model {message.version!r}")
    headers = {"ETag": f'"{model.tag}"', "Cache-Control": "private, no-cache"}
    held = call.request.headers.get("if-none-match", "").split(",")
    if {"*", headers["ETag"]} & {tag.strip().removeprefix("W/") for tag in held}:
        return Response(status_code=304, headers=headers)
    return Response(await models.bundle(message.version), 200, headers, "application/zip")


@operation("GET /v1/users", "user")
async def export_user(call: Call, message: User) -> UserData:
    """All that the cloud holds on one user."""
    call.costs(_COST_OF_FILES)
    await call.service.flush()
    return await call.service.on_records(call.service.operator.export, message.user_id)


@operation("DELETE /v1/users", "user")
async def erase_user(call: Call, message: User) -> Done:
    """Erase all that the cloud holds on one user, the training logs' rows included."""
    call.costs(_COST_OF_FILES)
    await call.service.on_records(call.service.operator.erase, message.user_id)
    return Done()


def _filterable(service: Service) -> tuple[str, ...]:
    """By default, those that a slate's features give away in any case."""
    if service.settings.filterable is not None:
        return service.settings.filterable
    kinds = service.roster.live.recaller.model.shared.space.kinds
    return tuple(name for name, kind in kinds.items() if kind != "ignore")
