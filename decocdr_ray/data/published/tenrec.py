"""Tenrec. One file holds a domain's events, its items' attributes and its users' profiles."""

from decocdr_ray.data.published.layout import Layout, stem
from decocdr_ray.data.schema import EVENTS, ITEMS, PROFILES, Role
from decocdr_ray.data.settings import Reading

# Reads, likes, shares and the counts of them are outcomes, so never features. The names end in
# `_id` because the codes would otherwise be taken for quantities.
_COLUMNS = {
    EVENTS: {"label": "click"},
    ITEMS: {
        "category_id": "category_first",
        "subcategory_id": "category_second",
        "video_category_id": "video_category",
        **{f"item_score{number}": f"item_score{number}" for number in (1, 2, 3)},
    },
    PROFILES: {"gender_id": "gender", "age_id": "age"},
}


def layout(file_name: str, role: Role, _stated: Reading) -> Layout:
    reading = Reading(columns=_COLUMNS[role], missing=("\\N",), row_order=True)
    return Layout(reading, stem(file_name), mapped_only=True)
