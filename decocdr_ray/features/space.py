"""Attributes to vectors. The space is fitted on the provider's own rows and then published, so
a device encodes a local item from that item's attributes alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from msgspec import Struct

from decocdr_ray.features import Kind, aligned
from decocdr_ray.features.hashing import hash_text, mix, signs, unit_interval
from decocdr_ray.features.kinds import as_numbers, infer_kinds
from decocdr_ray.features.text import encode_text, fit_word_weights
from decocdr_ray.features.views import PLACE_DIMS, Views

if TYPE_CHECKING:
    from decocdr_ray.config import FeatureSettings

_FACT_DIMS = 32
_EARTH_RADIUS_KM = 6371.0
_QUANTILES = np.linspace(0, 1, 17)
_FIT_ROWS = 200_000
_CHUNK_ROWS = 50_000


class FeatureSpace(Struct, frozen=True):
    kinds: dict[str, Kind]
    views: Views
    word_weights: bytes
    quantiles: dict[str, list[float]]  # of each number column
    centre: list[float]  # places are measured from here, so that float32 resolves metres

    @classmethod
    def fit(cls, rows: pl.DataFrame, key: str, settings: FeatureSettings) -> FeatureSpace:
        """`rows` holds the id column `key` and attributes, all as text."""
        kinds = infer_kinds(rows.drop(key), settings.kinds)
        present = set(kinds.values())
        text = settings.text_dims if "text" in present else 0
        place = PLACE_DIMS if "lat" in present else 0
        # With no attribute at all, an always-missing view keeps every tensor non-empty.
        facts = _FACT_DIMS if present & {"category", "number"} or not (text or place) else 0
        sample = rows.gather_every(rows.height // _FIT_ROWS + 1)
        points = _points(sample, kinds) if place else np.empty((0, 3))
        points = points[np.isfinite(points[:, 0])]
        numbers = {name: as_numbers(sample[name]).drop_nulls() for name in _named(kinds, "number")}
        return cls(
            kinds=kinds,
            views=Views(text, facts, place, aligned.usual_dims(_vectors(rows, kinds))),
            word_weights=fit_word_weights(_texts(sample, kinds)).tobytes() if text else b"",
            quantiles={
                name: np.quantile(values.to_numpy(), _QUANTILES).tolist()
                for name, values in numbers.items()
                if len(values)
            },
            centre=np.median(points, axis=0).tolist() if len(points) else [0.0, 0.0, 0.0],
        )

    def encode(self, rows: pl.DataFrame) -> np.ndarray:
        """[rows, views.packed_bytes] uint8. Unknown columns are ignored, absent ones missing."""
        absent = (name for name in self.kinds if name not in rows.columns)
        rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        chunks = [self._encode(chunk) for chunk in rows.iter_slices(_CHUNK_ROWS)]
        return np.concatenate([np.empty((0, self.views.packed_bytes), np.uint8), *chunks])

    def _encode(self, rows: pl.DataFrame) -> np.ndarray:
        text = place = np.empty((rows.height, 0))
        if self.views.text:
            weights = np.frombuffer(self.word_weights, np.uint8)
            text = encode_text(_texts(rows, self.kinds), weights)
        if self.views.place:
            offsets = _points(rows, self.kinds) - self.centre
            known = np.isfinite(offsets[:, :1])
            place = np.column_stack([np.where(known, offsets, 0), known])
        vectors = np.empty((rows.height, 0), np.int8)
        if self.views.aligned:
            vectors = aligned.read_values(_vectors(rows, self.kinds), self.views.aligned)
        return self.views.pack(text, self._facts(rows), place, vectors)

    def _facts(self, rows: pl.DataFrame) -> np.ndarray:
        """A random code per category, plus a wave per number on which near ranks agree."""
        slots = np.arange(self.views.facts)
        facts = np.zeros((rows.height, len(slots)))
        for name in _named(self.kinds, "category"):
            known = rows[name].is_not_null().to_numpy()
            labels = f"{name}=" + rows[name].drop_nulls().str.strip_chars().str.to_lowercase()
            facts[known] += signs(mix(hash_text(labels)[:, None], slots))
        for name, quantiles in self.quantiles.items():
            ranks = np.interp(as_numbers(rows[name]).to_numpy(), quantiles, _QUANTILES)
            wave = unit_interval(mix(hash_text(pl.Series([name]))[:, None], slots))
            facts += np.nan_to_num(
                np.cos(ranks[:, None] * np.linspace(0, 8, len(slots)) + 7 * wave)
            )
        return facts


def _named(kinds: dict[str, Kind], kind: Kind) -> list[str]:
    return [name for name in kinds if kinds[name] == kind]


def _texts(rows: pl.DataFrame, kinds: dict[str, Kind]) -> pl.Series:
    columns = [rows[name] for name in _named(kinds, "text")]
    return pl.select(pl.concat_str(columns, separator=" ", ignore_nulls=True)).to_series()


def _vectors(rows: pl.DataFrame, kinds: dict[str, Kind]) -> pl.Series:
    names = _named(kinds, "aligned")
    return rows[names[0]] if names else pl.Series(dtype=pl.String)


def _points(rows: pl.DataFrame, kinds: dict[str, Kind]) -> np.ndarray:
    """[rows, 3] in km from the Earth's centre; x is NaN where either coordinate is missing."""
    lat = np.radians(as_numbers(rows[_named(kinds, "lat")[0]]).to_numpy())
    lon = np.radians(as_numbers(rows[_named(kinds, "lon")[0]]).to_numpy())
    directions = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    return _EARTH_RADIUS_KM * np.column_stack(directions)
