"""Which kind of attribute each column holds."""

from collections.abc import Mapping

import polars as pl

from decocdr_ray.features import Kind, aligned

_PLACE_NAMES: dict[str, Kind] = {
    "lat": "lat",
    "latitude": "lat",
    "lon": "lon",
    "lng": "lon",
    "longitude": "lon",
}
_MOSTLY = 0.9


def as_numbers(values: pl.Series) -> pl.Series:
    """Null where the text is not a finite number."""
    numbers = values.str.strip_chars().cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(False), None).clip(-1e300, 1e300)


def infer_kinds(attributes: pl.DataFrame, overrides: Mapping[str, Kind]) -> dict[str, Kind]:
    kinds = {
        column.name: overrides.get(column.name) or _infer(column.drop_nulls())
        for column in attributes
    }
    if not {"lat", "lon"} <= set(kinds.values()):
        return {name: "number" if kind in ("lat", "lon") else kind for name, kind in kinds.items()}
    return kinds


def count_unreadable(attributes: pl.DataFrame, kinds: Mapping[str, Kind]) -> dict[str, int]:
    """Per column of numbers or vectors, the values that are none and so count as missing."""
    counts = {
        name: as_numbers(attributes[name]).null_count() - attributes[name].null_count()
        for name, kind in kinds.items()
        if kind in ("number", "lat", "lon")
    }
    for name, kind in kinds.items():
        if kind == "aligned":
            counts[name] = aligned.count_unreadable(attributes[name])
    return {name: count for name, count in counts.items() if count}


def _infer(values: pl.Series) -> Kind:
    if values.is_empty():
        return "ignore"
    if values.name == aligned.COLUMN:
        return "aligned"
    distinct = values.n_unique()
    numbers = as_numbers(values)
    # Counted over distinct values too, so that one common placeholder doesn't hide a price.
    numeric = max(numbers.count() / len(values), (numbers.n_unique() - 1) / distinct) >= _MOSTLY
    if numeric and not values.name.endswith("_id"):
        return _PLACE_NAMES.get(values.name, "number")
    words = values.str.count_matches(r"\S+").sum() / len(values)
    return "text" if words > 4 or distinct > len(values) / 2 else "category"
