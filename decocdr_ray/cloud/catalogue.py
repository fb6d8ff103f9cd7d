"""A model's items as they are now: some added, changed or hidden since it was trained."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from decocdr_ray.cloud.filters import Attributes, Columns, attribute_table, replacing
from decocdr_ray.cloud.model import Model
from decocdr_ray.cloud.recall import Recaller
from decocdr_ray.cloud.retrieval import TOWER_SHARE, Shelf, Shortlist
from decocdr_ray.protocol import Filter

_SHELVES = 32  # combinations of filters that are kept ready
_FILTERED_SEARCHED = 4096  # of the items that pass a filter, the most appealing
_ADDED_SEARCHED, _ADDED_SHARE = 16_384, 0.1  # of the added items, the newest
_DONORS = 2048


class ItemState(NamedTuple):
    item_id: str
    attributes: Attributes | None  # None leaves those of the training logs
    hidden: bool


class Catalogue:
    def __init__(self, model: Model, version: str, items: pl.DataFrame) -> None:
        """`items` holds the attributes that the model was trained with, in the pool's order.

        The pool may have spare rows, and is changed in place.
        """
        self._model, self._version = model, version
        self._trained = self._size = len(model.item_ids)
        self._ids = np.empty(len(model.pool), object)
        self._ids[: self._size] = model.item_ids.to_numpy()
        self._rows = dict(zip(self._ids[: self._size].tolist(), range(self._size), strict=True))
        self._hidden = np.zeros(len(self._ids), bool)
        self._columns = Columns(items)
        self._changed: dict[int, Attributes] = {}
        popularity = model.pool.statistics[: self._size, 0]
        unused = np.flatnonzero(popularity == popularity.min())
        self._donors = unused[:: len(unused) // _DONORS + 1]
        self.shelf = lru_cache(_SHELVES)(self._shelf)
        self._renew()

    def find(self, item_ids: Iterable[str]) -> np.ndarray:
        """Rows of the pool; -1 for an unknown id."""
        return np.array([self._rows.get(item_id, -1) for item_id in item_ids], np.int32)

    def describe(self, item_id: str) -> ItemState | None:
        if (row := self._rows.get(item_id)) is None:
            return None
        return ItemState(item_id, self._attributes([row])[0], bool(self._hidden[row]))

    def table(self, rows: np.ndarray) -> pl.DataFrame:
        """The rows' present attributes."""
        if self._changed.keys().isdisjoint(rows.tolist()):
            return self._columns.table[rows]
        return attribute_table(self._attributes(rows.tolist()), self._columns.table.columns)

    def apply(self, states: Sequence[ItemState]) -> None:
        """Each id at most once. An unknown one without attributes is no item yet."""
        described = {item_id: given for item_id, given, _ in states if given is not None}
        if described:
            self._add([item_id for item_id in described if item_id not in self._rows])
            changes = {self._rows[item_id]: given for item_id, given in described.items()}
            trained = [row for row in changes if row < self._trained]
            for row, old in zip(trained, self._columns.of(trained), strict=True):
                changes[row] = replacing(old, changes[row])
            self._encode(changes)
        for item_id, _, hidden in states:
            if item_id in self._rows:
                self._hidden[self._rows[item_id]] = hidden
        self._renew()

    def _attributes(self, rows: list[int]) -> list[Attributes]:
        unchanged = iter(self._columns.of([row for row in rows if row not in self._changed]))
        return [self._changed[row] if row in self._changed else next(unchanged) for row in rows]

    def _add(self, item_ids: list[str]) -> None:
        start, self._size = self._size, self._size + len(item_ids)
        if self._size > len(self._ids):
            room = self._size + self._size // 8
            arrays = {name: _grown(a, room) for name, a in self._model.pool.arrays().items()}
            self._model = dataclasses.replace(
                self._model, pool=self._model.pool.with_arrays(arrays)
            )
            self._ids, self._hidden = _grown(self._ids, room), _grown(self._hidden, room)
        self._ids[start : self._size] = item_ids
        self._rows.update(zip(item_ids, range(start, self._size), strict=True))

    @torch.inference_mode()
    def _encode(self, described: Mapping[int, Attributes]) -> None:
        """A trained item keeps what was learned from its events. An added one gets its vector
        from its attributes, and the rest from the likest of the least used items."""
        self._changed.update(described)
        pool, space = self._model.pool, self._model.shared.space
        rows = np.fromiter(described, np.int64)
        packed = space.encode(attribute_table(list(described.values()), space.kinds))
        if (added := rows >= self._trained).any():
            vectors = self._model.first_step.items(pool.views.unpack(packed[added])).numpy()
            donors = self._donors[(vectors @ pool.vectors[self._donors].T).argmax(axis=1)]
            for array in pool.arrays().values():
                array[rows[added]] = array[donors]
            pool.vectors[rows[added]], pool.affinities[rows[added]] = vectors, 0
        pool.packed[rows] = packed

    def _renew(self) -> None:
        arrays = {name: a[: self._size] for name, a in self._model.pool.arrays().items()}
        model = dataclasses.replace(self._model, pool=self._model.pool.with_arrays(arrays))
        self.recaller = Recaller(model, self._version, self._ids)
        self.shelf.cache_clear()

    def _shelf(self, filters: tuple[Filter, ...]) -> Shelf:
        allowed = ~self._hidden[: self._size]
        for condition in filters:
            allowed &= self._columns.passing(condition, self._changed, self._size)
        added = self._trained + np.flatnonzero(allowed[self._trained :]).astype(np.int32)
        trained = self._model.retriever.by_appeal
        by_appeal = np.concatenate([trained[allowed[trained]], added])
        searched = [
            (added[-_ADDED_SEARCHED:], _ADDED_SHARE),
            (by_appeal[: _FILTERED_SEARCHED if filters else 0], TOWER_SHARE),
        ]
        vectors = self._model.pool.vectors
        shortlists = [Shortlist(rows, vectors[rows], part) for rows, part in searched if len(rows)]
        return Shelf(by_appeal, None if len(by_appeal) == self._size else allowed, shortlists)


def _grown(array: np.ndarray, rows: int) -> np.ndarray:
    return np.concatenate([array, np.zeros((rows - len(array), *array.shape[1:]), array.dtype)])
