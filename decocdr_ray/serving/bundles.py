"""The bundle that devices download: made once for all replicas, and kept beside its version."""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

from decocdr_ray.bundle import FORMAT
from decocdr_ray.cloud.model import DEVICE_FILE
from decocdr_ray.cloud.versions import VersionFiles
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.serving.store.database import Database
from decocdr_ray.serving.store.leases import lease
from decocdr_ray.storage import Location

_LONGEST_S = 600
_MAKE = """
import pathlib, sys
from decocdr_ray.models.bundle import make_bundle
from decocdr_ray.models.shared import SharedModel
model = SharedModel.from_bytes(sys.stdin.buffer.read())
pathlib.Path(sys.argv[1]).write_bytes(make_bundle(model))
"""


def bundle_tag(cloud: CloudFolder, version: str) -> str:
    """The same for all versions with the same device model."""
    return f"{VersionFiles(cloud, version).digests[DEVICE_FILE][:32]}-{FORMAT}"


def stored_bundle(cloud: CloudFolder, database: Database, version: str) -> bytes:
    """Takes seconds if it has to be made."""
    file = cloud.models / "bundles" / bundle_tag(cloud, version)
    if bundle := _read(file):
        return bundle
    with lease(database, f"export of {file.name}", wait=_LONGEST_S):
        if not (bundle := _read(file)):
            bundle = _make(VersionFiles(cloud, version)[DEVICE_FILE])
            file.write_bytes(hashlib.sha256(bundle).digest() + bundle)
    return bundle


def _read(file: Location) -> bytes | None:
    content = file.read_bytes() if file.exists() else b""
    return content[32:] if content[:32] == hashlib.sha256(content[32:]).digest() else None


def _make(device_file: bytes) -> bytes:
    """In another process, because tracing holds the GIL and patches torch while it runs."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "bundle"
        command = [sys.executable, "-P", "-c", _MAKE, str(out)]
        done = subprocess.run(command, input=device_file, capture_output=True, timeout=_LONGEST_S)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise DecocdrError(f"cannot export the device model: {cause}")
        return out.read_bytes()
