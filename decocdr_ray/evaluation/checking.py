"""Settings from values that a user gave, with a plain message if one is wrong."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from decocdr_ray.config import Settings
from decocdr_ray.errors import DecocdrError

Model = TypeVar("Model", bound=BaseModel)


def checked(kind: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise DecocdrError("; ".join(faults)) from error


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """With other values for keys such as `feedback.rounds`."""
    values = settings.model_dump()
    for key, value in changes.items():
        section, _, name = key.partition(".")
        if not (name and isinstance(values.get(section), dict)):
            raise DecocdrError(f"{key}: no such setting; they look like ranking.steps")
        values[section][name] = value
    return checked(Settings, values)
