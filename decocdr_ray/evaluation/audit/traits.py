"""Private traits, worked out from the local logs that the provider never sees."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn.cluster import KMeans

from decocdr_ray.errors import DecocdrError
from decocdr_ray.evaluation.splits import luck
from decocdr_ray.evaluation.task import Task
from decocdr_ray.features.space import FeatureSpace

CLASSES = 8
FEWEST_USERS = 50
_MOST_USERS = 5000
_CLUSTERED_EVENTS = 20_000
_KEY = ["domain", "item_id"]


@dataclass(frozen=True)
class Trait:
    name: str
    users: pl.DataFrame
    """`user_id, label`: the class that holds most of each user's local events."""
    items: pl.DataFrame
    """`item_id, label`: the class of each target item that has one. The provider knows these."""


def audited_users(task: Task) -> pl.Series:
    users = _local(task)["user_id"].unique().sort()
    if len(users) < FEWEST_USERS:
        raise DecocdrError(
            f"an audit needs {FEWEST_USERS} users with local events, and there are {len(users)}"
        )
    return users.gather(luck(task.protocol.seed, users).arg_sort()[:_MOST_USERS]).sort()


def check_columns(task: Task, columns: list[str]) -> None:
    known = [name for name in task.items.columns if name != "item_id"]
    if unknown := [name for name in columns if name not in known]:
        raise DecocdrError(f"no trait can be made of {unknown[0]!r}; items have {', '.join(known)}")


def find_traits(task: Task, space: FeatureSpace, columns: list[str]) -> list[Trait]:
    """By default the area and the first category, or else the topic of texts or aligned vectors."""
    events = _local(task).filter(pl.col("user_id").is_in(audited_users(task).implode()))
    wanted = pl.concat([events.select(_KEY), task.items.filter(domain=task.target).select(_KEY)])
    items = wanted.unique().join(task.items, on=_KEY, how="left").sort(_KEY)
    events = events.join(items.select(_KEY).with_row_index("row"), on=_KEY).sort("user_id", "row")
    rows, labels = events["row"].to_numpy(), {}
    categories = [name for name, kind in space.kinds.items() if kind == "category"]
    if not columns and space.views.place:
        labels["area"] = _clusters(items, rows, space, "place")
    if not (columns or categories or labels) and (space.views.text or space.views.aligned):
        labels["topic"] = _clusters(items, rows, space, "text" if space.views.text else "aligned")
    labels |= {name: items[name] for name in columns or categories[:1]}
    traits = [_trait(name, own, events, items, task.target) for name, own in labels.items()]
    traits = [
        t for t in traits if t.users.height >= FEWEST_USERS and t.users["label"].n_unique() > 1
    ]
    if not traits:
        raise DecocdrError(
            f"found no trait that {FEWEST_USERS} users have and that differs among them; "
            "name an attribute of local items with --trait"
        )
    return traits


def _local(task: Task) -> pl.DataFrame:
    return task.events.filter(pl.col("domain") != task.target, "positive")


def _clusters(items: pl.DataFrame, rows: np.ndarray, space: FeatureSpace, view: str) -> pl.Series:
    """Cut the local events, not the items, into classes of like density."""
    points = space.views.dense(space.encode(items))[:, space.views.spans[view]]
    known = np.abs(points).max(axis=1) > 0
    rows = rows[known[rows]]
    sample = points[rows[:: len(rows) // _CLUSTERED_EVENTS + 1]]
    if not (count := min(CLASSES, len(np.unique(sample, axis=0)))):
        return pl.Series([None] * len(points), dtype=pl.String)
    found = KMeans(count, n_init=3, random_state=0).fit(sample).predict(points)
    return pl.Series(found).cast(pl.String).set(pl.Series(~known), None)


def _trait(
    name: str, labels: pl.Series, events: pl.DataFrame, items: pl.DataFrame, target: str
) -> Trait:
    main = (
        events.select("user_id", value=labels.gather(events["row"]))
        .drop_nulls()
        .group_by("user_id", "value")
        .len()
        .sort("user_id", "len", "value", descending=[False, True, False])
        .unique("user_id", keep="first", maintain_order=True)
    )
    # Users with a rarer value are left out: as one class they would only reward guessing "other".
    common = main["value"].value_counts().sort("count", "value", descending=True).head(CLASSES)
    classes = common.select("value").with_row_index("label")
    target_items = items.select(*_KEY, value=labels).filter(domain=target)
    return Trait(
        name,
        main.join(classes, on="value").select("user_id", "label").sort("user_id"),
        target_items.join(classes, on="value").select("item_id", "label"),
    )
