"""The admin's routes for items."""

import asyncio
import re

import msgspec
import polars as pl
from starlette.exceptions import HTTPException

from decocdr_ray.cloud.filters import Attributes
from decocdr_ray.features import aligned
from decocdr_ray.serving.messages import Done, Item, ItemChange, ItemChanges, Value
from decocdr_ray.serving.routes.operation import Call, operation
from decocdr_ray.serving.store.items import change_items

# Polars takes ^...$ for a pattern, so one such name would fail every retraining.
_NO_NAME = re.compile(r"item_id|\^.*\$", re.DOTALL)


@operation("PUT /v1/items", "admin")
async def put_items(call: Call, message: ItemChanges) -> Done:
    """Add, change, hide or show items. Every recall after the answer reflects it."""
    attributes = {
        item.item_id: _as_text(item.attributes)
        for item in message.items
        if item.attributes is not None
    }
    for name in {name for own in attributes.values() for name in own}:
        if _NO_NAME.fullmatch(name):
            raise HTTPException(422, f"{name!r} cannot be the name of an attribute")
    if dims := call.service.roster.live.recaller.model.pool.views.aligned:
        _check_vectors(attributes, dims)
    hidden = {item.item_id: item.hidden for item in message.items if item.hidden is not None}
    if attributes or hidden:
        await asyncio.to_thread(change_items, call.service.database, attributes, hidden)
    return Done()


@operation("GET /v1/items", "admin", 404)
async def get_item(call: Call, message: Item) -> ItemChange:
    """An item as the live version sees it."""
    await call.service.roster.catch_up()
    if not (state := call.service.roster.live.catalogue.describe(message.item_id)):
        raise HTTPException(404, f"there is no item {message.item_id!r}")
    return ItemChange(state.item_id, dict(state.attributes or {}), state.hidden)


def _as_text(attributes: dict[str, Value]) -> Attributes:
    """Empty values are left out, but for the one that removes an aligned vector."""
    texts = {
        name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for name, value in attributes.items()
        if value not in (None, "")
    }
    return {aligned.COLUMN: ""} | texts if aligned.COLUMN in attributes else texts


def _check_vectors(attributes: dict[str, Attributes], dims: int) -> None:
    """The model would take a bad one for missing, and the good one would be gone."""
    given = {key: own[aligned.COLUMN] for key, own in attributes.items() if own.get(aligned.COLUMN)}
    vectors = aligned.read_values(pl.Series(list(given.values()), dtype=pl.String), dims)
    for item_id, vector in zip(given, vectors, strict=True):
        if not vector.any():
            cause = f"the {aligned.COLUMN} of {item_id!r} is no vector of {dims} dimensions"
            raise HTTPException(422, cause)
