"""The steps of alignment, each of which a different company can run."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import polars as pl

from decocdr_ray.alignment import files, timeline, vectors
from decocdr_ray.alignment.following import why_no_pair
from decocdr_ray.alignment.mining import mine_pairs
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.api.align_inputs import new_file, read_domains, read_pairs, scratch_folder, sweeper
from decocdr_ray.api.inputs import Input, PathLike, check_training_seed
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.data.tables import as_sources
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

DEFAULTS = AlignSettings()


@dataclass(frozen=True)
class Export:
    """How much of a domain's positive events its timeline holds."""

    events: int
    items: int
    of_events: int
    of_items: int

    @classmethod
    def of(cls, exported: timeline.Timeline, events: pl.DataFrame) -> Export:
        used = events["item_id"].filter(events["positive"])
        return cls(len(exported), len(exported.item_ids), len(used), used.n_unique())


@dataclass(frozen=True)
class Mined:
    pairs: pl.DataFrame
    no_pair_because: str | None


def export_timeline(
    events: Input,
    *,
    domain: str,
    out: PathLike,
    settings: AlignSettings = DEFAULTS,
    data: DataSettings | None = None,
    overwrite: bool = False,
) -> tuple[Export, Counter[str]]:
    """Write a domain's `item_id, timestamp`. Also returns what the readers left out or changed."""
    files.check_ending(file := new_file(out, overwrite, events))
    (own,), counted = read_domains(events, [domain], data)
    exported = timeline.export_timeline(own, settings.min_visitors, domain)
    if not len(exported):
        raise DecocdrError(
            f"{domain}: no item has {settings.min_visitors} visitors (--min-visitors), so there "
            "is nothing to export"
        )
    files.write_rows(file, exported.table())
    return Export.of(exported, own), counted


def mine(
    anchor: Input,
    follower: Input,
    *,
    out: PathLike,
    settings: AlignSettings = DEFAULTS,
    data: DataSettings | None = None,
    overwrite: bool = False,
    address: str | None = None,
) -> Mined:
    """Write the pairs of two timelines. If there is none, the file has only its header."""
    files.check_ending(file := new_file(out, overwrite, anchor, follower))
    with scratch_folder() as scratch:
        ours = files.read_timeline(as_sources(anchor, "anchor", scratch), data)
        theirs = files.read_timeline(as_sources(follower, "follower", scratch), data)
    with sweeper(address) as sweep:
        pairs = mine_pairs(ours, theirs, settings, sweep)
    files.write_rows(file, pairs)
    return Mined(pairs, why_no_pair(ours, theirs, settings) if pairs.is_empty() else None)


def train_anchor(
    events: Input,
    *,
    domain: str,
    out: PathLike,
    pairs: Input = None,
    settings: AlignSettings = DEFAULTS,
    data: DataSettings | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> vectors.Vectors:
    """Write the anchor's vectors: all, or with `pairs` only those that a follower needs."""
    check_training_seed(seed)
    files.check_ending(file := new_file(out, overwrite, events, pairs), (".parquet",))
    paired = None if pairs is None else read_pairs(pairs, None)["anchor_item_id"]
    (own,), _ = read_domains(events, [domain], data)
    trained = vectors.train_anchor(own, settings, seed)
    if paired is not None and not len((trained := trained.only(paired)).item_ids):
        raise DecocdrError(f"no anchor_item_id of the pairs is an item of {domain!r}")
    files.write_vectors(file, {domain: trained})
    return trained


def follow(
    events: Input,
    *,
    domain: str,
    pairs: Input,
    anchor_vectors: PathLike,
    out: PathLike,
    settings: AlignSettings = DEFAULTS,
    data: DataSettings | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> vectors.Vectors:
    """Write a follower's vectors, in the space of the anchor's and of their size."""
    check_training_seed(seed)
    files.check_ending(
        file := new_file(out, overwrite, events, pairs, anchor_vectors), (".parquet",)
    )
    anchors = list(files.read_vectors(Location.of(anchor_vectors)).values())
    if len(anchors) != 1:
        raise DecocdrError(f"{anchor_vectors}: must hold the vectors of one domain, the anchor")
    links = read_pairs(pairs, domain)
    (own,), _ = read_domains(events, [domain], data)
    trained = vectors.train_follower(own, links, anchors[0], settings, seed)
    files.write_vectors(file, {domain: trained})
    return trained
