"""Each item's nearest items by attributes."""

import numpy as np

from decocdr_ray.cloud.index import build_index
from decocdr_ray.features.views import Views
from decocdr_ray.models.closeness import Sketch, exact_text_cosines

_LOOKALIKES = 24
_CHUNK = 256


def find_lookalikes(views: Views, packed: np.ndarray, sketch: Sketch) -> np.ndarray:
    """[items, _LOOKALIKES], nearest first; -1 where there are too few.

    One item stands for all with the same attributes. Otherwise they would fill one list of the
    index, and the search would be quadratic.
    """
    whole_rows = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, group = np.unique(whole_rows, return_index=True, return_inverse=True)
    nearest = _nearest(views, packed[first], sketch)
    rows = np.where(nearest < 0, -1, first[nearest]).astype(np.int32)[group]
    own = rows == np.arange(len(rows))[:, None]
    return np.take_along_axis(rows, np.argsort(own, axis=1, kind="stable")[:, :_LOOKALIKES], 1)


def _nearest(views: Views, packed: np.ndarray, sketch: Sketch) -> np.ndarray:
    """[rows, _LOOKALIKES + 1], the row itself included."""
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(packed), _CHUNK)]
    sketches = np.concatenate([sketch(views.unpack(packed[own])).numpy() for own in chunks])
    index = build_index(sketches, sketches[:: len(packed) // 128 + 1], _LOOKALIKES)
    if hasattr(index, "nprobe"):
        index.nprobe = min(index.nprobe, 4)  # every item is a query, and near misses will do
    found = []
    for own in chunks:
        similarity, rows = index.search(sketches[own], _LOOKALIKES * (4 if views.text else 1) + 1)
        if views.text:  # swap the dense vectors' rough cosine for the exact one
            text = sketches[:, views.spans["text"]]
            similarity -= np.einsum("id,ikd->ik", text[own], text[rows])
            similarity += exact_text_cosines(views, packed[rows], packed[own, None])[..., 0].numpy()
        best = np.argsort(-similarity, axis=1, kind="stable")[:, : _LOOKALIKES + 1]
        found.append(np.take_along_axis(np.where(similarity > 0, rows, -1), best, 1))
    return np.concatenate(found)
