"""Cross-domain recommendation that leaves local data on the device."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from decocdr_ray.alignment.settings import AlignSettings
    from decocdr_ray.api.aligning import align
    from decocdr_ray.api.attributes import write_attributes
    from decocdr_ray.api.auditing import audit
    from decocdr_ray.api.evaluation import evaluate, sweep
    from decocdr_ray.api.exporting import export
    from decocdr_ray.api.fitting import fit, inspect
    from decocdr_ray.api.fleet import play_fleet
    from decocdr_ray.api.run import Run
    from decocdr_ray.config import Settings
    from decocdr_ray.errors import DecocdrError
    from decocdr_ray.journal import Paused

__version__ = "0.1.0"
__all__ = [
    "AlignSettings",
    "DecocdrError",
    "Paused",
    "Run",
    "Settings",
    "align",
    "audit",
    "evaluate",
    "export",
    "fit",
    "inspect",
    "play_fleet",
    "sweep",
    "write_attributes",
]
_HOMES = {
    "AlignSettings": "alignment.settings",
    "DecocdrError": "errors",
    "Paused": "journal",
    "Run": "api.run",
    "Settings": "config",
    "align": "api.aligning",
    "audit": "api.auditing",
    "evaluate": "api.evaluation",
    "export": "api.exporting",
    "fit": "api.fitting",
    "inspect": "api.fitting",
    "play_fleet": "api.fleet",
    "sweep": "api.evaluation",
    "write_attributes": "api.attributes",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command line and every worker start quickly.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]  # for completion, before anything has been imported
