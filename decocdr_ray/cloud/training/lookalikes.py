"""Each item's nearest items by attributes."""

from collections.abc import Iterator

import faiss
import numpy as np

from decocdr_ray.cloud.index import EXACT_UP_TO
from decocdr_ray.cloud.training import team
from decocdr_ray.features.views import Views
from decocdr_ray.models.closeness import Sketch, exact_text_cosines
from decocdr_ray.ragged import offsets_of

_LOOKALIKES = 24
_TWINS = 12
_GROUP = 512  # items of a large pool that are compared with each other, on average
_LARGEST_GROUP = 8 * _GROUP
_QUERIES = 128
_CHUNK = 16_384


def find_lookalikes(views: Views, packed: np.ndarray, sketch: Sketch) -> np.ndarray:
    """[items, _LOOKALIKES], nearest first; -1 where there are too few.

    Twins, which have the very same attributes, come first. In the search one stands for all of
    them, since they would otherwise fill a group.
    """
    whole_rows = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, same = np.unique(whole_rows, return_index=True, return_inverse=True)
    nearest = _nearest(views, packed[first], sketch)
    past_itself = (nearest == np.arange(len(nearest))[:, None]).cumsum(1, np.int8)[:, :-1] > 0
    nearest = np.where(past_itself, nearest[:, 1:], nearest[:, :-1])
    lookalikes = np.where(nearest < 0, -1, first.astype(np.int32)[nearest])[same]

    # Each takes the twins that follow it, so that all of them are somebody's lookalike.
    order, offsets = np.argsort(same, kind="stable"), offsets_of(same, len(first))
    start, size = offsets[same[order]], np.diff(offsets)[same[order]]
    described = packed.max(axis=1)[order] > 0
    for step in range(_TWINS, 0, -1):
        places = np.flatnonzero(described & (size > step))
        twins = order[start[places] + (places - start[places] + step) % size[places]]
        lookalikes[order[places]] = np.column_stack([twins, lookalikes[order[places], :-1]])
    return lookalikes


def _nearest(views: Views, packed: np.ndarray, sketch: Sketch) -> np.ndarray:
    """[rows, _LOOKALIKES + 1], the row itself included. The workers share the groups."""
    found = np.zeros((len(packed), _LOOKALIKES + 1), np.int32)  # rows + 1, so that they add up
    for members, others in list(_groups(views, packed, sketch))[team.rank() :: team.size()]:
        compared = packed[others]
        # The dense vectors' text cosines are rough, so exact ones take their place.
        rest = sketch(views.unpack(compared))[:, views.text :]
        for start in range(0, len(members), _QUERIES):
            own = members[start : start + _QUERIES]
            similarity = sketch(views.unpack(packed[own]))[:, views.text :] @ rest.T
            if views.text:
                similarity += exact_text_cosines(views, compared[None], packed[None, own])[0].T
            best, places = similarity.topk(min(_LOOKALIKES + 1, len(others)))
            found[own, : best.shape[1]] = (others[places.numpy()] + 1) * (best > 0).numpy()
    return team.add_up(found) - 1


def _groups(
    views: Views, packed: np.ndarray, sketch: Sketch
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows, and those that they are compared with: in a large pool, the rows for which the same
    centre is the nearest or the second nearest."""
    if len(packed) <= EXACT_UP_TO:
        yield np.arange(len(packed)), np.arange(len(packed))
        return
    count = len(packed) // _GROUP
    means = faiss.Kmeans(sketch.dims, count, niter=5, spherical=True, min_points_per_centroid=1)
    means.train(sketch(views.unpack(packed[:: _GROUP // 24])).numpy())
    nearest = np.zeros((len(packed), 2), np.int32)
    for start in range(0, len(packed), _CHUNK)[team.rank() :: team.size()]:
        points = sketch(views.unpack(packed[start : start + _CHUNK]))
        _, nearest[start : start + _CHUNK] = faiss.knn(
            points.numpy(), means.centroids, 2, faiss.METRIC_INNER_PRODUCT
        )
    nearest = team.add_up(nearest)
    by_centre = (
        np.split(np.argsort(centre, kind="stable"), offsets_of(centre, count)[1:-1])
        for centre in nearest.T
    )
    for members, near in zip(*by_centre, strict=True):
        for start in range(0, len(members), _LARGEST_GROUP):
            part = members[start : start + _LARGEST_GROUP]
            yield part, np.concatenate([part, near[:_LARGEST_GROUP]])
