"""Foursquare check-ins (TSMC 2014). A venue's domain is the root of its category."""

from collections import Counter
from functools import partial

import polars as pl

from decocdr_ray.data.published.layout import Layout
from decocdr_ray.data.rows import Kept
from decocdr_ray.data.schema import EVENTS, Role
from decocdr_ray.data.settings import Reading
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

# The Kaggle copy has this header; the original has none.
_HEADER = (
    *("userId", "venueId", "venueCategoryId", "venueCategory"),
    *("latitude", "longitude", "timezoneOffset", "utcTimestamp"),
)
_KEYS = {"item_id": "venueId", "domain": "venueCategoryId"}
_VENUE = {"category": "venueCategory", "lat": "latitude", "lon": "longitude"}


def layout(file_name: str, role: Role, stated: Reading) -> Layout:
    if not stated.category_tree:
        raise DecocdrError("set data.category_tree to the path of Foursquare's categories.csv")
    columns = _KEYS | ({"timestamp": "utcTimestamp"} if role == EVENTS else _VENUE)
    adapt = partial(_under_roots, roots=_roots(stated.category_tree), kind=role.name)
    if ".csv" in file_name.lower():
        return Layout(Reading(columns=columns), mapped_only=True, adapt=adapt)
    reading = Reading(columns=columns, header=_HEADER, separator="\t", encoding="latin-1")
    return Layout(reading, mapped_only=True, adapt=adapt)


def _roots(path: str) -> dict[str, str]:
    """The name of each category's root, from rows of id, name and parent's id."""
    if not (file := Location.of(path)).exists():
        raise DecocdrError(f"data.category_tree is {path}: no such file")
    tree = pl.read_csv(file.read_bytes(), has_header=False, infer_schema=False, encoding="latin-1")
    if tree.width < 3:
        raise DecocdrError(f"data.category_tree is {path}: expected id, name and parent's id")
    rows = tree[:, :3].drop_nulls(tree.columns[0]).rows()
    roots = {category: name for category, name, parent in rows if not parent}
    while found := {
        c: roots[parent] for c, _, parent in rows if c not in roots and parent in roots
    }:
        roots |= found
    return roots


def _under_roots(rows: pl.DataFrame, roots: dict[str, str], kind: str) -> Kept:
    categories = rows["domain"]
    domains = categories.replace_strict(roots, default=None, return_dtype=pl.String)
    unknown = domains.is_null() & (categories.str.strip_chars() != "").fill_null(False)
    dropped = Counter({f"{kind} of a category outside the tree": int(unknown.sum())})
    return Kept(rows.with_columns(domains).filter(~unknown), +dropped)
