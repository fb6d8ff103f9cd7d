"""An aligned vector as the value of an attribute: `v1:`, then base64 of one int8 a dimension.

Only its direction counts. As an attribute it reaches a device the way a title does, so no client
needs a table of another provider's items.
"""

import numpy as np
import polars as pl

from decocdr_ray.features.views import MAX_DIMS, as_int8

COLUMN = "aligned_vector"
_PREFIX = "v1:"


def write_values(vectors: np.ndarray) -> pl.Series:
    rows = pl.Series([row.tobytes() for row in as_int8(vectors)], dtype=pl.Binary)
    return (_PREFIX + rows.bin.encode("base64")).alias(COLUMN)


def usual_dims(values: pl.Series) -> int:
    """Zero if no value is a vector."""
    sizes = _decoded(values).bin.size()
    return max(sizes.filter(sizes <= MAX_DIMS).mode().to_list(), default=0)


def read_values(values: pl.Series, dims: int) -> np.ndarray:
    """[values, dims] int8. What is no vector of that size is missing, and so zero."""
    decoded = _decoded(values)
    fits = (decoded.bin.size() == dims).fill_null(False)
    vectors = np.zeros((len(values), dims), np.int8)
    found = np.frombuffer(b"".join(decoded.filter(fits).to_list()), np.int8)
    vectors[fits.to_numpy()] = found.reshape(int(fits.sum()), dims)
    return vectors


def count_unreadable(values: pl.Series) -> int:
    return values.count() - int((_decoded(values).bin.size() == usual_dims(values)).sum())


def _decoded(values: pl.Series) -> pl.Series:
    return values.str.extract(f"^{_PREFIX}(.+)$").str.decode("base64", strict=False)
