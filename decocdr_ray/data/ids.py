"""Ids that a spreadsheet or pandas may have respelled, so that they no longer match other files."""

from collections import Counter

import polars as pl

from decocdr_ray.data.rows import Kept
from decocdr_ray.data.values import refuse

_WHOLE_FLOAT = r"^-?(0|[1-9][0-9]*)\.0$"


def with_stated_ids(rows: pl.DataFrame, float_ids: bool | None) -> Kept:
    """`7.0` becomes `7` only on request. Other rows may get it refused, but never change it."""
    counts: Counter[str] = Counter()
    for ids in rows:
        if ids.name not in ("user_id", "item_id") or ids.dtype != pl.String:
            continue
        if (spaced := ids.str.starts_with(" ") | ids.str.ends_with(" ")).any():
            filled = ids.filter(spaced).str.strip_chars() != ""
            counts[f"values of {ids.name} that keep the spaces around them"] = int(filled.sum())
        if float_ids is False or not ids.str.ends_with(".0").any():
            continue
        floats = ids.str.contains(_WHOLE_FLOAT).fill_null(False)
        if float_ids:
            rows = rows.with_columns(ids.str.strip_suffix(".0").zip_with(floats, ids))
            outcome = "read as 7"
        else:
            if (floats | (ids == "")).all():
                refuse(
                    ids,
                    floats,
                    "ids that weren't saved as floats, since 7.0 differs from 7; set "
                    "data.float_ids to true to drop the .0, or to false to keep it",
                )
            outcome = "kept apart from 7 (set data.float_ids)"
        counts[f"values of {ids.name} such as 7.0 {outcome}"] = int(floats.sum())
    return Kept(rows, +counts)
