"""Hashes that are the same on every machine and easy to write again in a client's language."""

import zlib

import numpy as np
import polars as pl

_FEW = 200_000  # more than a device ever hashes, so its client needs no Arrow


def hash_text(values: pl.Series) -> np.ndarray:
    """CRC-32 of each value's UTF-8 bytes, as uint64."""
    if len(values) <= _FEW:
        return np.fromiter(map(zlib.crc32, values.cast(pl.Binary).to_list()), np.uint64)
    # Values repeat, so each distinct one is hashed once.
    encoded = values.cast(pl.Binary).to_arrow().dictionary_encode()
    hashes = np.fromiter(map(zlib.crc32, encoded.dictionary.to_pylist()), np.uint64)
    return hashes[encoded.indices.to_numpy()]


def mix(values: np.ndarray, salt: np.ndarray | int = 0) -> np.ndarray:
    """SplitMix64's finalizer over `values + (salt + 1) * golden ratio`: well-spread uint64."""
    with np.errstate(over="ignore"):
        step = (np.asarray(salt, np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        bits = values.astype(np.uint64) + step
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def unit_interval(hashes: np.ndarray) -> np.ndarray:
    """Spread the results of `mix` evenly over [0, 1)."""
    return (hashes >> np.uint64(11)) / float(1 << 53)


def signs(hashes: np.ndarray) -> np.ndarray:
    """+1 or -1 from the top bit of the results of `mix`."""
    return 1 - 2 * (hashes >> np.uint64(63)).astype(np.float32)
