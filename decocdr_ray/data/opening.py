"""How a file is to be read, decided by its name, the settings and its header, never by its rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import PurePosixPath

from decocdr_ray.data.columns import Columns
from decocdr_ray.data.files import InputFile, errors_naming
from decocdr_ray.data.formats import Format
from decocdr_ray.data.formats.delimited import Delimited
from decocdr_ray.data.formats.parquet import Parquet
from decocdr_ray.data.formats.records import Records
from decocdr_ray.data.formats.text import TextFile
from decocdr_ray.data.published import amazon, foursquare, recbole, tenrec
from decocdr_ray.data.published.layout import Layout
from decocdr_ray.data.schema import EVENTS, USERS, Role
from decocdr_ray.data.settings import DataSettings, Reading
from decocdr_ray.data.sources import Source, domain_of_folder
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_RECORDS = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
_ENDINGS = (".csv", ".tsv", ".txt", *_RECORDS, *_PARQUET, *recbole.ENDINGS)
_LAYOUTS = {
    "amazon2014": amazon.layout,
    "amazon2018": amazon.layout,
    "amazon2023": amazon.layout,
    "foursquare": foursquare.layout,
    "recbole": recbole.layout,
    "tenrec": tenrec.layout,
}


def open_source(
    source: Source, role: Role, settings: DataSettings
) -> tuple[list[InputFile], list[str]]:
    """The source's files, and the paths of those in its folders that are of another kind."""
    with errors_naming(source.path):
        found, named = source.files(), Location.of(source.path)
        suited = [file for file in found if file == named or _suits(file, role)]
        if not suited:
            raise DecocdrError(
                "has no file of a known format" if found or named.exists() else "no such file"
            )
    files = []
    for file in suited:
        name = source.label or (source.path if file == named else file.path)
        with errors_naming(name):
            files.append(_open(name, file, source.domain, role, settings))
    return files, sorted({file.path for file in found} - {file.path for file in suited})


def _endings(file: Location) -> tuple[str, str | None]:
    path = PurePosixPath(file.name.lower())
    compression = _COMPRESSIONS.get(path.suffix)
    return (PurePosixPath(path.stem) if compression else path).suffix, compression


def _suits(file: Location, role: Role) -> bool:
    ending, _ = _endings(file)
    return ending in _ENDINGS and recbole.ENDINGS.get(ending, role) == role


def _open(
    name: str, location: Location, domain: str | None, role: Role, settings: DataSettings
) -> InputFile:
    changes = settings.stated_for(location.path)
    stated = reduce(Reading.updated, changes, Reading())
    published = stated.format or ("recbole" if _endings(location)[0] in recbole.ENDINGS else None)
    layout = _LAYOUTS[published](location.name, role, stated) if published else Layout()
    reading = reduce(Reading.updated, changes, layout.reading)
    columns = Columns(reading.columns, _wanted(role, reading, layout))
    domain = domain or reading.domain or domain_of_folder(location)

    required = [key for key in role.keys if key != "domain" or not (domain or layout.domain)]
    if role == EVENTS and reading.conversion_words:
        required.append("review")
    lacking = partial(_lacking, columns, required)
    format_ = _format(location, reading, layout, lacking)
    if missing := lacking(format_.header):
        raise DecocdrError(
            f"missing column {', '.join(missing)} ({_advice(missing, role)}); "
            f"the header has {list(format_.header)}"
        )
    if not isinstance(format_, Records):
        columns.check(format_.header)
    if "domain" not in columns.select(format_.header):
        domain = domain or layout.domain
    return InputFile(name, location, role, format_, reading, columns, domain, layout.adapt)


def _advice(missing: Sequence[str], role: Role) -> str:
    if role == USERS:
        return "put that name above the ids"
    if missing == ["domain"]:
        return "give the file as DOMAIN=PATH"
    return "see data.columns, data.header and data.format"


def _wanted(role: Role, reading: Reading, layout: Layout) -> frozenset[str] | None:
    if role == EVENTS:
        optional = {
            "position": not reading.row_order,
            "rating": reading.min_rating is not None,
            "review": bool(reading.conversion_words),
        }
        return frozenset({*role.keys, "timestamp", "label", *filter(optional.get, optional)})
    return frozenset({*role.keys, *reading.columns}) if layout.mapped_only else None


def _lacking(columns: Columns, required: Sequence[str], header: Sequence[str]) -> list[str]:
    present = replace(columns, wanted=frozenset(required)).select(header)
    return [name for name in required if name not in present]


def _format(
    location: Location,
    reading: Reading,
    layout: Layout,
    lacking: Callable[[Sequence[str]], list[str]],
) -> Format:
    ending, compression = _endings(location)
    if ending not in _ENDINGS:
        raise DecocdrError(f"unknown format; the name must end in one of {', '.join(_ENDINGS)}")
    if ending in _PARQUET:
        return Parquet.open(location)
    text = TextFile(location, compression, reading.encoding)
    if ending in _RECORDS:
        return Records.open(text, layout.literals)
    if reading.header:
        separator = reading.separator or ("\t" if ending == ".tsv" else ",")
        return Delimited(text, reading.header, separator, layout.quoted)
    return Delimited.under_header(text, reading.separator, layout.quoted, lacking)
