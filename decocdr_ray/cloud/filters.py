"""Items' attributes, and which items pass a filter on them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np
import polars as pl

from decocdr_ray.features import aligned
from decocdr_ray.features.kinds import as_numbers
from decocdr_ray.protocol import Filter

Attributes = dict[str, str]


def replacing(old: Attributes, new: Attributes) -> Attributes:
    """An aligned vector stays unless `new` names one, since a fit made it and not the operator."""
    return {aligned.COLUMN: old[aligned.COLUMN]} | new if aligned.COLUMN in old else new


def attribute_table(items: Sequence[Attributes], names: Iterable[str]) -> pl.DataFrame:
    """The column `item_id` is empty, and keeps the rows where there is no other."""
    columns = {name: [item.get(name) or None for item in items] for name in ("item_id", *names)}
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


class Columns:
    """The attributes that a model was trained with."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table
        self._numbers = cache(lambda name: as_numbers(table[name]).to_numpy())

    def of(self, rows: list[int]) -> list[Attributes]:
        return [
            {name: value for name, value in row.items() if value is not None and name != "item_id"}
            for row in self.table[pl.Series(rows, dtype=pl.Int64)].to_dicts()
        ]

    def passing(
        self, condition: Filter, changed: Mapping[int, Attributes], size: int
    ) -> np.ndarray:
        """[size]. The `changed` rows are judged by those attributes instead."""
        passing, name = np.zeros(size, bool), condition.attribute
        if name in self.table.columns:
            passing[: self.table.height] = self._passing(condition)
        if changed:
            values = attribute_table(list(changed.values()), [name])
            passing[list(changed)] = Columns(values)._passing(condition)
        return passing

    def _passing(self, condition: Filter) -> np.ndarray:
        values = self.table[condition.attribute]
        if condition.any_of is None:
            passing = values.is_not_null().to_numpy()
        else:
            passing = values.is_in(list(condition.any_of)).fill_null(False).to_numpy()
        if condition.min is not None:
            passing = passing & (self._numbers(condition.attribute) >= condition.min)
        if condition.max is not None:
            passing = passing & (self._numbers(condition.attribute) <= condition.max)
        return passing
