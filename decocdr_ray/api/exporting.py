"""From a run to the files that an app needs."""

from decocdr_ray.api.inputs import PathLike
from decocdr_ray.destination import check_lasting
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import RunFolder
from decocdr_ray.storage import Location

BUNDLE_FILE = "device-model.zip"


def export(run: PathLike, *, out: PathLike, version: str | None = None) -> dict[str, int]:
    """Write a version's device model, by default the newest, into the folder `out`.

    Returns each file's size. It reads `cloud/` alone, and replaces only an earlier export.
    """
    from decocdr_ray.cloud.versions import VersionFiles, newest_version

    cloud, folder = RunFolder(Location.of(run)).cloud, Location.of(out)
    check_lasting(folder)
    if folder.exists() and not folder.is_folder():
        raise DecocdrError(f"{folder}: is a file; name a folder")
    stored = VersionFiles(cloud, version or newest_version(cloud))

    import msgspec

    from decocdr_ray.bundle import Bundle
    from decocdr_ray.cloud.model import DEVICE_FILE
    from decocdr_ray.device.vectors import worked_case
    from decocdr_ray.models.bundle import make_bundle
    from decocdr_ray.models.shared import SharedModel

    model = SharedModel.from_bytes(stored[DEVICE_FILE])
    bundle = make_bundle(model)
    files = {
        BUNDLE_FILE: bundle,
        **Bundle.from_bytes(bundle).files(),
        "worked-case.json": msgspec.json.encode(worked_case(model, cloud.items.read_table())),
    }
    taken = [name for name in files if (folder / name).exists()]
    if taken and BUNDLE_FILE not in taken:
        raise DecocdrError(f"{folder}: holds a {taken[0]} that is no export's; name another folder")
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return {name: len(content) for name, content in files.items()}
