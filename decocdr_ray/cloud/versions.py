"""Stored model versions.

A version is a small manifest that names its files by their SHA-256. It is written last, so a
version appears whole or not at all, and versions share the files that did not change.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping

import msgspec

from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.storage import Location

FORMAT = 1
FIRST_VERSION = "v1"


class _Manifest(msgspec.Struct):
    format: int
    files: dict[str, str] = {}


def newest_version(cloud: CloudFolder) -> str:
    number = _newest_number(cloud)
    if not number:
        raise DecocdrError(f"{cloud.root.parent}: no model here; `decocdr fit` makes one")
    return f"v{number}"


def publish(cloud: CloudFolder, files: Mapping[str, bytes], based_on: str | None = None) -> str:
    """Store a new version: `files`, and every other file of `based_on`."""
    digests = _read_manifest(cloud, based_on).files if based_on else {}
    for name, content in files.items():
        digests[name] = hashlib.sha256(content).hexdigest()
        _stored(cloud, name, digests[name]).write_bytes(content)
    version = f"v{_newest_number(cloud) + 1}"
    manifest = msgspec.json.format(msgspec.json.encode(_Manifest(FORMAT, digests)))
    (cloud.models / f"{version}.json").write_bytes(manifest)
    return version


class VersionFiles(Mapping[str, bytes]):
    """A version's files, each read and checked when it is asked for."""

    def __init__(self, cloud: CloudFolder, version: str) -> None:
        self._cloud, self._digests = cloud, _read_manifest(cloud, version).files

    def __getitem__(self, name: str) -> bytes:
        file = _stored(self._cloud, name, self._digests[name])
        content = file.read_bytes() if file.exists() else b""
        if hashlib.sha256(content).hexdigest() != self._digests[name]:
            raise DecocdrError(f"{file}: this model file is missing or damaged")
        return content

    def __iter__(self) -> Iterator[str]:
        return iter(self._digests)

    def __len__(self) -> int:
        return len(self._digests)


def _newest_number(cloud: CloudFolder) -> int:
    matches = (re.fullmatch(r"v(\d+)\.json", file.name) for file in cloud.models.children())
    return max((int(match[1]) for match in matches if match), default=0)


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
