"""Skip-gram vectors: the anchor's own, and a follower's in the anchor's space."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from decocdr_ray.alignment.settings import AlignSettings
from decocdr_ray.alignment.timeline import numbered
from decocdr_ray.errors import DecocdrError

_LONGEST_SENTENCE = 10_000  # gensim drops what comes after


@dataclass(frozen=True)
class Vectors:
    item_ids: pl.Series
    values: np.ndarray
    """[items, dims]"""

    def rows_of(self, item_ids: pl.Series) -> np.ndarray:
        """Each item's row, or -1 where it has no vector."""
        known = self.item_ids.to_frame("id").with_row_index()
        rows = item_ids.to_frame("id").join(known, "id", "left", maintain_order="left")["index"]
        return rows.cast(pl.Int64).fill_null(-1).to_numpy()

    def centred(self) -> Vectors:
        """What to compare by cosine. A domain's vectors share one direction, which says nothing
        about taste and brings the rarest items closest to everything."""
        return Vectors(self.item_ids, self.values - self.values.mean(axis=0))

    def only(self, item_ids: pl.Series) -> Vectors:
        kept = self.item_ids.is_in(item_ids.implode())
        return Vectors(self.item_ids.filter(kept), self.values[kept.to_numpy()])


def train_anchor(events: pl.DataFrame, settings: AlignSettings, seed: int) -> Vectors:
    """A vector for each item of one domain's positive events. Their order makes no difference.

    `events` has `user_id`, `item_id`, `time`, `position` and `positive`.
    """
    nothing = Vectors(pl.Series(dtype=pl.String), np.zeros((0, settings.dims), np.float32))
    return _skip_gram(events, nothing, settings, seed)


def train_follower(
    events: pl.DataFrame, pairs: pl.DataFrame, anchor: Vectors, settings: AlignSettings, seed: int
) -> Vectors:
    """The same, with the vectors of paired items copied from the anchor and frozen."""
    pairs = pairs.filter(
        pl.col("anchor_item_id").is_in(anchor.item_ids.implode()),
        pl.col("follower_item_id").is_in(events.filter("positive")["item_id"].unique().implode()),
    ).sort("weight", "anchor_item_id", "follower_item_id", descending=[True, False, False])
    if pairs.is_empty():
        raise DecocdrError("no pair joins an item of the anchor's vectors to one of these events")
    if settings.anchors == "strongest":
        pairs = pairs.unique("follower_item_id", keep="first", maintain_order=True)
    item_ids, row = numbered(pairs["follower_item_id"])
    weight = pairs["weight"].to_numpy()
    mixture = sparse.csr_array(
        (weight / np.bincount(row, weight)[row], (row, anchor.rows_of(pairs["anchor_item_id"]))),
        shape=(len(item_ids), len(anchor.values)),
    )
    # Another seed than the anchor's, or items of the same rank would start from the same vector.
    return _skip_gram(events, Vectors(item_ids, mixture @ anchor.values), settings, seed + 1)


def _skip_gram(
    events: pl.DataFrame, frozen: Vectors, settings: AlignSettings, seed: int
) -> Vectors:
    from gensim.models import Word2Vec

    events = events.filter("positive")
    if events.is_empty():
        raise DecocdrError("there is no positive event to learn vectors from")
    rng = np.random.default_rng(seed)
    item_ids, item = numbered(events["item_id"])
    words = np.array(item_ids.to_list(), object)
    sentences = [words[each].tolist() for each in _sentences(events, item, rng)]
    model = Word2Vec(
        vector_size=frozen.values.shape[1],
        window=settings.context,
        min_count=1,
        sg=1,
        workers=1,  # more would make the result depend on timing
        seed=int(rng.integers(2**31)),
    )
    model.build_vocab_from_freq(dict(zip(words, np.bincount(item).tolist(), strict=True)))
    rows = [model.wv.key_to_index[word] for word in frozen.item_ids]
    model.wv.vectors[rows] = frozen.values
    model.wv.vectors_lockf = np.ones(len(words), np.float32)
    model.wv.vectors_lockf[rows] = 0
    model.train(sentences, total_examples=len(sentences), epochs=settings.epochs)
    return Vectors(item_ids, model.wv.vectors[[model.wv.key_to_index[word] for word in words]])


def _sentences(
    events: pl.DataFrame, item: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    """Each user's items in order, without immediate repeats, and the users shuffled."""
    user_ids, user = numbered(events["user_id"])
    ordered = (
        events.select("time", "position")
        .with_columns(user=rng.permutation(len(user_ids))[user], item=item)
        .sort("user", "time", "position", "item")
    )
    user, item = ordered["user"].to_numpy(), ordered["item"].to_numpy()
    begins = np.diff(user, prepend=-1) != 0
    kept = begins | (np.diff(item, prepend=-1) != 0)
    begins, item = begins[kept], item[kept]
    begins[::_LONGEST_SENTENCE] = True
    return np.split(item, np.flatnonzero(begins)[1:])
