"""Search by inner product with Faiss: exact for a small pool, self-tuned for a large one."""

import faiss
import numpy as np
from faiss.contrib.ivf_tools import add_preassigned

EXACT_UP_TO = 30_000
_WANTED_RECALL = 0.97  # on the tuning queries, so that others get 0.95
_POINTS_PER_LIST = 40
_CHUNK = 65_536


def build_index(vectors: np.ndarray, queries: np.ndarray, k: int) -> faiss.Index:
    """`queries` are typical ones: the index probes just enough lists to find their top `k`."""
    items, dims = vectors.shape
    if items <= EXACT_UP_TO:
        index = faiss.IndexFlatIP(dims)
        index.add(vectors)
        return index
    _, exact = faiss.knn(queries, vectors, k, faiss.METRIC_INNER_PRODUCT)
    lists, half = int(2 * items**0.5), faiss.ScalarQuantizer.QT_fp16
    index = faiss.IndexIVFScalarQuantizer(
        faiss.IndexFlatIP(dims), dims, lists, half, faiss.METRIC_INNER_PRODUCT, False
    )
    likely = np.argsort(-(vectors @ queries.mean(axis=0)), kind="stable")[: items // 10]
    if np.isin(exact, likely).mean() > 0.5:
        _fill_by_scores(index, vectors, queries, likely)
    else:
        index.cp.niter = 8
        index.train(vectors[:: max(1, items // (_POINTS_PER_LIST * index.nlist))])
        index.add(vectors)

    # Scores, not ids, are compared, because many items can tie.
    cutoff = np.einsum("qd,qd->q", queries, vectors[exact[:, -1]])[:, None] - 1e-4
    index.nprobe = 2
    while index.nprobe < index.nlist // 8:
        _, found = index.search(queries, k)
        good = (np.einsum("qd,qkd->qk", queries, vectors[found]) >= cutoff) & (found >= 0)
        if good.mean() >= _WANTED_RECALL:
            break
        index.nprobe = int(index.nprobe * 1.25) + 1
    return index


def _fill_by_scores(
    index: faiss.IndexIVF, vectors: np.ndarray, queries: np.ndarray, likely: np.ndarray
) -> None:
    """For queries that mostly want the same `likely` items, as users want popular ones.

    Plain k-means would scatter those items over all lists. Here they get half of the lists, and
    items share a list if typical queries give them like scores.
    """
    moments = queries.T.astype(float) @ queries / len(queries)
    # A few hundred queries show only the strong directions, so all others keep some weight.
    floor = 0.5 * np.median(moments.diagonal()) + 1e-3 * moments.diagonal().mean() + 1e-9
    stretch = np.linalg.cholesky(moments + floor * np.eye(index.d)).astype(np.float32)
    half = _POINTS_PER_LIST * index.nlist // 2
    sample = [rows[:: max(1, len(rows) // half)] for rows in (np.arange(len(vectors)), likely)]
    means = faiss.Kmeans(index.d, index.nlist, niter=6, min_points_per_centroid=1)
    means.train(vectors[np.concatenate(sample)] @ stretch)
    index.quantizer.add(means.centroids @ np.linalg.inv(stretch))
    index.is_trained = True
    for start in range(0, len(vectors), _CHUNK):
        chunk = np.ascontiguousarray(vectors[start : start + _CHUNK])
        add_preassigned(index, chunk, means.index.search(chunk @ stretch, 1)[1].ravel())
