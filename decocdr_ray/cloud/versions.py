"""Stored model versions.

A version is a small manifest that names its files by their SHA-256. It is written last, so a
version appears whole or not at all, and versions share the files that did not change.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.storage import Location

FORMAT = 1
FIRST_VERSION = "v1"
ITEMS_FILE = "items.parquet"  # in a version that has other items than the run began with

Origin = Literal["fit", "retrained", "imported"]


class _Manifest(msgspec.Struct):
    format: int
    files: dict[str, str] = {}
    origin: Origin = "fit"


def version_names(cloud: CloudFolder) -> list[str]:
    """The oldest first."""
    matches = (re.fullmatch(r"v(\d+)\.json", file.name) for file in cloud.models.children())
    return [f"v{number}" for number in sorted(int(match[1]) for match in matches if match)]


def newest_version(cloud: CloudFolder) -> str:
    """The last one that `fit` made. Later ones are used only where they have been promoted."""
    for version in reversed(version_names(cloud)):
        if _read_manifest(cloud, version).origin == "fit":
            return version
    raise DecocdrError(f"{cloud.root.parent}: no model here; `decocdr fit` makes one")


def publish(
    cloud: CloudFolder,
    files: Mapping[str, bytes],
    based_on: str | None = None,
    origin: Origin = "fit",
) -> str:
    """Store a new version: `files`, and every other file of `based_on`."""
    digests = _read_manifest(cloud, based_on).files if based_on else {}
    for name, content in files.items():
        digests[name] = hashlib.sha256(content).hexdigest()
        _stored(cloud, name, digests[name]).write_bytes(content)
    version = f"v{max((int(name[1:]) for name in version_names(cloud)), default=0) + 1}"
    manifest = msgspec.json.format(msgspec.json.encode(_Manifest(FORMAT, digests, origin)))
    (cloud.models / f"{version}.json").write_bytes(manifest)
    return version


class VersionFiles(Mapping[str, bytes]):
    """A version's files, each read and checked when it is asked for."""

    def __init__(self, cloud: CloudFolder, version: str) -> None:
        manifest = _read_manifest(cloud, version)
        self._cloud, self.digests, self.origin = cloud, manifest.files, manifest.origin

    def __getitem__(self, name: str) -> bytes:
        file = _stored(self._cloud, name, self.digests[name])
        content = file.read_bytes() if file.exists() else b""
        if hashlib.sha256(content).hexdigest() != self.digests[name]:
            raise DecocdrError(f"{file}: this model file is missing or damaged")
        return content

    def __iter__(self) -> Iterator[str]:
        return iter(self.digests)

    def __len__(self) -> int:
        return len(self.digests)


def _stored(cloud: CloudFolder, name: str, digest: str) -> Location:
    return cloud.models / "files" / f"{digest[:16]}-{name}"


def _read_manifest(cloud: CloudFolder, version: str) -> _Manifest:
    file = cloud.models / f"{version}.json"
    try:
        manifest = msgspec.json.decode(file.read_bytes(), type=_Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise DecocdrError(f"{file}: this manifest is missing or damaged") from error
    if manifest.format != FORMAT:
        raise DecocdrError(f"{file}: format {manifest.format} needs a newer decocdr-ray")
    return manifest
