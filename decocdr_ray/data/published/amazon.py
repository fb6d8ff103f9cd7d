"""Amazon reviews, ratings and metadata of 2014, 2018 and 2023."""

import html
import re
from collections import Counter

import polars as pl

from decocdr_ray.data.published.layout import Layout, stem
from decocdr_ray.data.rows import Kept
from decocdr_ray.data.schema import EVENTS, Role
from decocdr_ray.data.settings import Reading
from decocdr_ray.data.values import as_text

_REVIEWS = {
    "user_id": "reviewerID",
    "item_id": "asin",
    "rating": "overall",
    "timestamp": "unixReviewTime",
    "review": "reviewText",
}
_REVIEWS_2023 = {"item_id": "parent_asin", "review": "text"}
_RATINGS = {
    "amazon2014": ("user_id", "item_id", "rating", "timestamp"),
    "amazon2018": ("item_id", "user_id", "rating", "timestamp"),
}
# Sales ranks, average ratings and `also_buy` are left out: they sum up the whole log, future too.
_METADATA = {
    "amazon2014": {"item_id": "asin", "category": "categories", "brand": "brand"},
    "amazon2018": {"item_id": "asin", "category": "category", "brand": "brand"},
    "amazon2023": {"item_id": "parent_asin", "category": "categories", "brand": "store"},
}


def layout(file_name: str, role: Role, stated: Reading) -> Layout:
    edition = str(stated.format)
    domain = re.sub(r"^(reviews|ratings|meta)_|_(5|10)$", "", stem(file_name))
    if role != EVENTS:
        reading = Reading(columns=_METADATA[edition] | {"title": "title", "price": "price"})
        literals = edition == "amazon2014"
        return Layout(reading, domain, mapped_only=True, literals=literals, adapt=_metadata)
    if edition == "amazon2023":
        return Layout(Reading(columns=_REVIEWS_2023, time_unit="ms"), domain)
    return Layout(Reading(columns=_REVIEWS, header=_RATINGS[edition]), domain)


def _metadata(rows: pl.DataFrame) -> Kept:
    rows = pl.DataFrame([_unescaped(as_text(column)) for column in rows])
    if "price" not in rows.columns:
        return Kept(rows, Counter())
    # Ranges, dashes and scraps of HTML are common enough to make the column pass for text.
    amounts = rows["price"].str.extract(r"^\$?(\d[\d,]*(?:\.\d+)?)$").str.replace_all(",", "")
    unread = rows["price"].count() - amounts.count()
    return Kept(rows.with_columns(amounts), +Counter({"prices that are no number": unread}))


def _unescaped(column: pl.Series) -> pl.Series:
    escaped = column.filter(column.str.contains("&", literal=True)).unique()
    return column.replace({text: html.unescape(text) for text in escaped})
