"""Cross-domain recommendation that leaves local data on the device."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from decocdr_ray.api.fitting import fit, inspect
    from decocdr_ray.api.run import Run
    from decocdr_ray.config import Settings
    from decocdr_ray.errors import DecocdrError

__all__ = ["DecocdrError", "Run", "Settings", "fit", "inspect"]
_HOMES = {
    "DecocdrError": "errors",
    "Run": "api.run",
    "Settings": "config",
    "fit": "api.fitting",
    "inspect": "api.fitting",
}


def __getattr__(name: str) -> object:
    # Imported on first use, so that the command line and every worker start quickly.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
