"""Items that an operator has added, changed or hidden. They outlast every model version."""

from collections.abc import Mapping

import msgspec
from sqlalchemy import select

from decocdr_ray.cloud.catalogue import ItemState
from decocdr_ray.cloud.filters import Attributes, replacing
from decocdr_ray.serving.store.database import Database
from decocdr_ray.serving.store.tables import control, items


def change_items(
    database: Database, attributes: Mapping[str, Attributes], hidden: Mapping[str, bool]
) -> None:
    """Both are by item id. What is not given stays as it is."""
    earlier = select(items.c.item_id, items.c.attributes).where(items.c.item_id.in_(attributes))
    with database.transaction() as connection:
        # The row stays locked, so revisions are committed in their order and none is missed.
        counting = control.update().values(items_revision=control.c.items_revision + 1)
        revision = connection.scalar(counting.returning(control.c.items_revision))
        old = {key: msgspec.json.decode(own or "{}") for key, own in connection.execute(earlier)}
        encoded = {
            item_id: msgspec.json.encode(replacing(old.get(item_id, {}), new)).decode()
            for item_id, new in attributes.items()
        }
        for column, values in (("attributes", encoded), ("hidden", hidden)):
            insert = database.insert(items)
            changes = {column: insert.excluded[column], "revision": revision}
            rows = [
                {"item_id": item_id, "hidden": False, column: value, "revision": revision}
                for item_id, value in values.items()
            ]
            if rows:
                upsert = insert.on_conflict_do_update(index_elements=["item_id"], set_=changes)
                connection.execute(upsert, rows)


def items_since(database: Database, revision: int) -> tuple[int, list[ItemState]]:
    """The latest revision, and the items that changed after the given one."""
    changed = select(items).where(items.c.revision > revision).order_by("revision", "item_id")
    with database.reading() as connection:
        rows = connection.execute(changed).all()
    states = [
        ItemState(row.item_id, row.attributes and msgspec.json.decode(row.attributes), row.hidden)
        for row in rows
    ]
    return rows[-1].revision if rows else revision, states
