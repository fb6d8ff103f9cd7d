"""RecBole's atomic files, which their endings give away."""

from decocdr_ray.data.published.layout import Layout, stem
from decocdr_ray.data.schema import EVENTS, ITEMS, PROFILES, Role
from decocdr_ray.data.settings import Reading

ENDINGS = {".inter": EVENTS, ".item": ITEMS, ".user": PROFILES}


def layout(file_name: str, _role: Role, _stated: Reading) -> Layout:
    return Layout(Reading(separator="\t"), stem(file_name), quoted=False)
