"""All steps of alignment on one log."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import polars as pl

from decocdr_ray.alignment import files
from decocdr_ray.alignment.following import follow_anchor
from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import export_timeline
from decocdr_ray.alignment.vectors import Vectors, train_anchor
from decocdr_ray.api.align_inputs import new_file, read_domains, sweeper
from decocdr_ray.api.align_steps import DEFAULTS, Export
from decocdr_ray.api.inputs import Input, PathLike, check_training_seed
from decocdr_ray.data.settings import DataSettings
from decocdr_ray.errors import DecocdrError
from decocdr_ray.progress import Stages, silent
from decocdr_ray.storage import Location


@dataclass(frozen=True)
class Alignment:
    pairs: pl.DataFrame
    vectors: dict[str, Vectors]
    """Of the anchor, and of each follower that has a pair."""
    exports: dict[str, Export]
    no_pair_because: dict[str, str]
    counted: Counter[str]
    """What the readers left out or changed."""


def align(
    events: Input,
    *,
    anchor: str,
    follower: str | Sequence[str],
    out: PathLike,
    settings: AlignSettings = DEFAULTS,
    data: DataSettings | None = None,
    seed: int = 0,
    overwrite: bool = False,
    address: str | None = None,
    stages: Stages = silent,
) -> Alignment:
    """Write `pairs.csv`, `vectors.parquet` and `alignment.json` into the folder `out`."""
    check_training_seed(seed)
    followers = [follower] if isinstance(follower, str) else list(follower)
    names = [anchor, *followers]
    if not followers or len(set(names)) < len(names):
        raise DecocdrError("name an anchor and at least one follower, and each domain once")
    folder = Location.of(out)
    if folder.exists() and not folder.is_folder():
        raise DecocdrError(f"{folder}: is a file; name a folder")
    pairs_file, vectors_file, summary_file = (
        new_file(folder / name, overwrite, events)
        for name in ("pairs.csv", "vectors.parquet", "alignment.json")
    )

    done = stages("Exporting timelines")
    domains, counted = read_domains(events, names, data)
    logs = dict(zip(names, domains, strict=True))
    timelines = {name: export_timeline(logs[name], settings.min_visitors, name) for name in names}
    done(1)
    done = stages("Training the anchor")
    vectors = {anchor: train_anchor(logs[anchor], settings, seed)}
    done(1)
    done, pairs, reasons = stages("Mining and following"), [], {}
    with sweeper(address) as sweep:
        for name in followers:
            followed = follow_anchor(
                timelines[anchor],
                vectors[anchor],
                timelines[name],
                logs[name],
                settings,
                seed,
                sweep,
            )
            pairs.append(followed.pairs.with_columns(follower_domain=pl.lit(name)))
            if followed.vectors:
                vectors[name] = followed.vectors
            if followed.no_pair_because:
                reasons[name] = followed.no_pair_because
            done(len(pairs) / len(followers))

    exports = {name: Export.of(timelines[name], logs[name]) for name in names}
    result = Alignment(pl.concat(pairs), vectors, exports, reasons, counted)
    summary = {
        "format": int(files.FORMAT),
        "anchor": anchor,
        "pairs": {name: found.height for name, found in zip(followers, pairs, strict=True)},
        "no_pair_because": reasons,
        "exports": {name: asdict(export) for name, export in exports.items()},
        "seed": seed,
        "settings": settings.model_dump(),
    }
    files.write_vectors(vectors_file, vectors)
    files.write_rows(pairs_file, result.pairs)
    summary_file.write_bytes(json.dumps(summary, indent=2).encode())
    return result
