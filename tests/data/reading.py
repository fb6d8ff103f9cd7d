"""Reading one file without sharding it."""

import re
from functools import partial

import polars as pl
import pytest

from decocdr_ray.data.attributes import read_attributes
from decocdr_ray.data.events import clean_events
from decocdr_ray.data.opening import open_source
from decocdr_ray.data.schema import EVENTS, ITEMS
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.sources import Source
from decocdr_ray.errors import DecocdrError


def read(path, dropped=(), **settings):
    """The events of a path, of which only those counted in `dropped` may be left out."""
    files, _ = open_source(Source.parse(str(path)), EVENTS, DataSettings(**settings))
    batches = [
        batch for file in files for batch in file.read(partial(clean_events, reading=file.reading))
    ]
    assert [pair for batch in batches for pair in batch.dropped.items()] == [*dict(dropped).items()]
    return pl.concat(batch.rows for batch in batches)


def read_items(path, **settings):
    files, _ = open_source(Source.parse(str(path)), ITEMS, DataSettings(**settings))
    return read_attributes(files, ITEMS, ())


def refused(path, cause):
    return pytest.raises(DecocdrError, match=rf"\A{re.escape(str(path))}: .*{cause}.*\Z")
