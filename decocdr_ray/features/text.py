"""Text as its rarest words: hashed TF-IDF, which needs no download and fits a phone."""

import numpy as np
import polars as pl

from decocdr_ray.features.hashing import hash_text
from decocdr_ray.features.views import WORD, WORD_BUCKETS, WORDS

_WORDS_READ = 256
_IDF_STEPS = 16  # word weights are stored in a byte each, in sixteenths
# Scripts written without spaces count each character as a word.
_PATTERN = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w&&[^\p{Han}\p{Hiragana}\p{Katakana}]]+"


def fit_word_weights(texts: pl.Series) -> np.ndarray:
    """Inverse document frequency per hash bucket, as uint8."""
    documents = np.bincount(_words(texts)["bucket"].to_numpy(), minlength=WORD_BUCKETS)
    idf = np.log((len(texts) + 2) / (documents + 1))
    return np.clip(np.round(idf * _IDF_STEPS), 1, 255).astype(np.uint8)


def encode_text(texts: pl.Series, word_weights: np.ndarray) -> np.ndarray:
    """[texts, WORDS] of `WORD`, the heaviest first; unused places are zero."""
    words = _words(texts)
    kept = (
        words.with_columns(weight=word_weights[words["bucket"].to_numpy()])
        .sort("row", "weight", "bucket", descending=[False, True, False])
        .with_columns(place=pl.int_range(pl.len()).over("row"))
        .filter(pl.col("place") < WORDS)
    )
    encoded = np.zeros((len(texts), WORDS), WORD)
    for field in ("bucket", "weight"):
        encoded[field][kept["row"].to_numpy(), kept["place"].to_numpy()] = kept[field].to_numpy()
    return encoded


def _words(texts: pl.Series) -> pl.DataFrame:
    """The distinct `bucket`s of each `row`."""
    words = pl.col("text").str.to_lowercase().str.extract_all(_PATTERN).list.head(_WORDS_READ)
    found = texts.to_frame("text").select(words).with_row_index("row").explode("text").drop_nulls()
    buckets = (hash_text(found["text"]) % WORD_BUCKETS).astype(np.uint16)
    return found.select("row", bucket=pl.Series(buckets)).unique()
