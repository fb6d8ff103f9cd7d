"""What a fit is made from, as a short name. Fits with the same name may share their stages."""

import hashlib
from importlib.metadata import version

import msgspec

from decocdr_ray import journal
from decocdr_ray.config import Settings
from decocdr_ray.data.logs import Logs
from decocdr_ray.storage import Location

# Larger inputs would all pass through the driver, so they go by path, size and time of change.
_BYTES_READ = 1 << 30
_BLOCK_BYTES = 1 << 23


def fingerprint(logs: Logs, settings: Settings, seed: int | None) -> str:
    files = logs.open().all
    is_small = sum(file.location.size() for file in files) <= _BYTES_READ
    identify = _content if is_small else _stamp
    parts = [
        [version("decocdr-ray"), journal.FORMAT, logs.target, seed],
        settings.model_dump_json(exclude={"cluster": {"actors", "gpus"}}),  # only where it runs
        *(
            [
                f.role.name,
                f.domain,
                f.reading.model_dump_json(),
                f.location.name,
                identify(f.location),
            ]
            for f in files
        ),
    ]
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]


def _content(file: Location) -> str:
    digest = hashlib.sha256()
    with file.filesystem.open_input_file(file.path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _stamp(file: Location) -> str:
    found = file.filesystem.get_file_info(file.path)
    return f"{file} {found.size} {found.mtime_ns}"
