"""Opens a version, and refuses one that cannot answer."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from decocdr_ray.cloud.versions import version_names
from decocdr_ray.errors import DecocdrError
from decocdr_ray.layout import CloudFolder
from decocdr_ray.protocol import RecallRequest, Report

if TYPE_CHECKING:
    from decocdr_ray.cloud.provider import Provider


class NotFound(DecocdrError):
    """What was named does not exist."""


def open_sound(cloud: CloudFolder, version: str, maps: Path | None = None) -> Provider:
    """Checksums find damaged files, and a trial recall finds weights that are of no use."""
    # They load torch, which takes longer than most of an operator's commands.
    from decocdr_ray.cloud.provider import Provider
    from decocdr_ray.cloud.users import Lately

    if version not in version_names(cloud):
        raise NotFound(f"there is no version {version!r}")
    try:
        provider = Provider.open(cloud, version, maps)
        model = provider.recaller.model
        warm = Lately(used=[(model.item_ids[0], 1, 0.0)], reports=[(version, Report(0, 0, 4.0))])
        provider.slates([RecallRequest("cold"), RecallRequest("warm")], {"warm": warm})
        if not all(weights.isfinite().all() for weights in model.shared.metacdr.parameters()):
            raise DecocdrError("the device model has weights that are not numbers")
    except Exception as error:  # each library fails in its own way on files that are not its own
        cause = str(error).partition("\n")[0]
        raise DecocdrError(f"version {version} is refused: {cause}") from error
    return provider
