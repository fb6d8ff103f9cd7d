"""Aligned vectors as an item file, which `fit` reads and an app passes to its device client."""

import polars as pl

from decocdr_ray.alignment import files
from decocdr_ray.alignment.providers import as_attributes
from decocdr_ray.api.align_inputs import new_file
from decocdr_ray.api.inputs import PathLike
from decocdr_ray.errors import DecocdrError
from decocdr_ray.features.views import MAX_DIMS
from decocdr_ray.storage import Location


def write_attributes(vectors: PathLike, *, out: PathLike, overwrite: bool = False) -> pl.DataFrame:
    """Write `domain, item_id, aligned_vector` from a file with all vectors of its domains."""
    files.check_ending(file := new_file(out, overwrite, vectors))
    by_domain = files.read_vectors(Location.of(vectors))
    if not by_domain or any(each.values.shape[1] > MAX_DIMS for each in by_domain.values()):
        raise DecocdrError(f"{vectors}: must hold vectors of at most {MAX_DIMS} dimensions")
    rows = pl.concat(as_attributes(each, domain) for domain, each in by_domain.items())
    files.write_rows(file, rows)
    return rows
