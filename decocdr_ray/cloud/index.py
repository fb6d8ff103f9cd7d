"""Search by inner product with Faiss: exact for a small pool, self-tuned for a large one."""

import faiss
import numpy as np

EXACT_UP_TO = 30_000
_WANTED_RECALL = 0.95


def build_index(vectors: np.ndarray, queries: np.ndarray, k: int) -> faiss.Index:
    """`queries` are typical ones: the index probes just enough lists to find their top `k`."""
    items, dims = vectors.shape
    if items <= EXACT_UP_TO:
        index = faiss.IndexFlatIP(dims)
        index.add(vectors)
        return index
    lists = int(2 * items**0.5)
    # Unquantized: at a width that is no multiple of 8, Faiss scans 8-bit codes three times slower.
    index = faiss.index_factory(dims, f"IVF{lists},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter = 8
    index.train(vectors[:: max(1, items // (40 * lists))])
    index.add(vectors)
    _, exact = faiss.knn(queries, vectors, k, faiss.METRIC_INNER_PRODUCT)
    # Scores, not ids, are compared, because many items can tie.
    cutoff = np.einsum("qd,qd->q", queries, vectors[exact[:, -1]])[:, None] - 1e-4
    index.nprobe = 2
    while index.nprobe < lists // 8:
        _, found = index.search(queries, k)
        good = (np.einsum("qd,qkd->qk", queries, vectors[found]) >= cutoff) & (found >= 0)
        if good.mean() >= _WANTED_RECALL:
            break
        index.nprobe = int(index.nprobe * 1.5)
    return index
