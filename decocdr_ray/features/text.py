"""Hashed TF-IDF over words and word pairs, folded into a short vector."""

import numpy as np
import polars as pl

from decocdr_ray.features.hashing import hash_text, mix, signs

BUCKETS = 1 << 15
MAX_WORDS = 128
_PAIR_WEIGHT = 0.5
_IDF_STEPS = 16  # word weights are stored in a byte each, in sixteenths
# Scripts written without spaces count each character as a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w&&[^\p{Han}\p{Hiragana}\p{Katakana}]]+"


def fit_word_weights(texts: pl.Series) -> np.ndarray:
    """Inverse document frequency per hash bucket, as uint8."""
    terms = _terms(texts)
    documents = np.bincount(terms["term"].to_numpy() % BUCKETS, minlength=BUCKETS)
    idf = np.log((len(texts) + 2) / (np.minimum(documents, len(texts)) + 1))
    return np.clip(np.round(idf * _IDF_STEPS), 1, 255).astype(np.uint8)


def encode_text(texts: pl.Series, word_weights: np.ndarray, dims: int) -> np.ndarray:
    """[texts, dims]. Each term adds its weight to one signed slot, which preserves cosines."""
    terms = _terms(texts)
    hashes = terms["term"].to_numpy().astype(np.uint64)
    spread = mix(hashes)
    weights = word_weights[hashes % BUCKETS] * terms["weight"].to_numpy() * signs(spread)
    slots = terms["row"].to_numpy().astype(np.int64) * dims + (spread % dims).astype(np.int64)
    return np.bincount(slots, weights, len(texts) * dims).reshape(len(texts), dims)


def _terms(texts: pl.Series) -> pl.DataFrame:
    """The distinct words and adjacent pairs of each text: `row`, `term` (a hash), `weight`."""
    words = (
        texts.to_frame("text")
        .select(word=pl.col("text").str.to_lowercase().str.extract_all(_WORD).list.head(MAX_WORDS))
        .with_row_index("row")
        .explode("word")
        .drop_nulls()
    )
    rows, hashes = words["row"].to_numpy(), hash_text(words["word"])
    adjacent = rows[1:] == rows[:-1]
    pairs = mix(hashes[:-1], hashes[1:])[adjacent] >> np.uint64(32)
    return pl.DataFrame(
        {
            "row": np.concatenate([rows, rows[1:][adjacent]]),
            "term": np.concatenate([hashes, pairs]).astype(np.int64),
            "weight": np.repeat([1.0, _PAIR_WEIGHT], [len(hashes), len(pairs)]),
        }
    ).unique(maintain_order=True)
