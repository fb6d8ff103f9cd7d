"""Gets a slate, and the device model that its features are packed for."""

import logging

from msgspec.structs import replace

from decocdr_ray.device.endpoint import Endpoint
from decocdr_ray.device.memory import carried_over
from decocdr_ray.device.personal import open_model
from decocdr_ray.device.store import HeldModel, Store
from decocdr_ray.errors import DecocdrError
from decocdr_ray.protocol import RecallRequest

_LOG = logging.getLogger("decocdr_ray.device")
_LONGEST_SLATE_ID = 8192


def fetch_slate(store: Store, endpoint: Endpoint, request: RecallRequest) -> None:
    """Both are stored in one write, so the stored slate always fits the stored model."""
    before = store.read()
    held = before.model
    if held and before.slate and before.slate.model_version != held.version:
        try:
            held = _download(endpoint, before.slate.model_version, held)
        except DecocdrError as error:  # the endpoint goes on packing slates for the old one
            _LOG.warning("keeping the device model %s: %s", held.version, error)
    slate = endpoint.recall(replace(request, model_version=held.version if held else None))
    version = slate.features_version or slate.model_version
    if held is None or held.version != version:
        held = _download(endpoint, version, held)
    if len(slate.slate_id) > _LONGEST_SLATE_ID:
        raise DecocdrError("the slate's id is too long")
    model = open_model(held.bundle)
    slate = model.checked(slate, request.k)
    with store.edit() as state:
        if state.model and state.model.bundle != held.bundle:
            state.weights = b""
            old, new = open_model(state.model.bundle).manifest.space, model.manifest.space
            state.entries = carried_over(state.entries, old, new)
        state.model, state.slate = held, slate


def _download(endpoint: Endpoint, version: str, held: HeldModel | None) -> HeldModel:
    downloaded = endpoint.device_model(version, held)
    open_model(downloaded.bundle)  # refuses a damaged one
    return downloaded
