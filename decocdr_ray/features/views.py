"""The layout of an item's attributes: packed for storage and the wire, and as a dense vector."""

from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import Meta, Struct

if TYPE_CHECKING:
    from torch import Tensor

PLACE_DIMS = 4  # x, y and z in km from the catalogue's centre, then 1 if the place is known
WORDS = 40
_WORD_STEP = 8
WORD_BUCKETS = 1 << 15
WORD = np.dtype([("bucket", "<u2"), ("weight", "u1")])
MAX_DIMS = 1024
_Dims = Annotated[int, Meta(ge=0, le=MAX_DIMS)]


class Views(Struct, frozen=True):
    """Sizes of the parts of a dense vector, each with its own notion of distance.

    `text`, `facts` (categories and numbers) and `aligned` have unit length, or are zero when
    missing.
    """

    text: _Dims
    facts: _Dims
    place: _Dims
    aligned: _Dims = 0

    @property
    def plain(self) -> "Views":
        """Without the aligned vector. That comes last, so these views can read the same rows."""
        return Views(self.text, self.facts, self.place)

    @property
    def dims(self) -> int:
        return self.text + self.facts + self.place + self.aligned

    @property
    def packed_bytes(self) -> int:
        return self._text_bytes + self.facts + 4 * self.place + self.aligned

    @property
    def spans(self) -> dict[str, slice]:
        """The columns of each view that is present."""
        directions = self.text + self.facts
        spans = {
            "text": slice(0, self.text),
            "facts": slice(self.text, directions),
            "place": slice(directions, directions + self.place),
            "aligned": slice(directions + self.place, self.dims),
        }
        return {name: span for name, span in spans.items() if span.stop > span.start}

    @property
    def _text_bytes(self) -> int:
        return WORDS * WORD.itemsize if self.text else 0

    def pack(
        self, words: np.ndarray, facts: np.ndarray, place: np.ndarray, aligned: np.ndarray
    ) -> np.ndarray:
        """[rows, packed_bytes] uint8. The facts become int8 like `aligned`, the place float32."""
        parts = [words, as_int8(facts), place.astype("<f4"), aligned]
        return np.concatenate([part.view(np.uint8) for part in parts], axis=-1)

    def dense(self, packed: np.ndarray) -> np.ndarray:
        """[..., dims]. Each word adds to one signed slot, which roughly preserves cosines."""
        vectors, start = np.zeros((*packed.shape[:-1], self.dims), np.float32), self._text_bytes
        if self.text:
            buckets, weights = self._words(packed)
            rows = np.arange(0, vectors.size, self.dims).reshape(*packed.shape[:-1], 1)
            slots = rows + (buckets - buckets // self.text * self.text)  # faster than %
            weights *= 1 - 2 * (buckets >= WORD_BUCKETS // 2).view(np.int8)
            np.add.at(vectors.reshape(-1), slots.reshape(-1), weights.reshape(-1))
        if self.facts:
            facts = packed[..., start : start + self.facts].view(np.int8)
            vectors[..., self.spans["facts"]] = _unit(facts)
        end = self.packed_bytes - self.aligned
        if self.place:
            vectors[..., self.spans["place"]] = packed[..., start + self.facts : end].view("<f4")
        if self.aligned:
            vectors[..., self.spans["aligned"]] = _unit(packed[..., end:].view(np.int8))
        return vectors

    def unpack(self, packed: np.ndarray) -> "Tensor":
        """`dense`, for torch, which a real device doesn't have."""
        import torch

        return torch.from_numpy(self.dense(packed))

    def words(self, packed: np.ndarray) -> tuple["Tensor", "Tensor"]:
        """[..., words] buckets, and their weights with unit length."""
        import torch

        buckets, weights = self._words(packed)
        return torch.from_numpy(buckets.astype(np.int64)), torch.from_numpy(weights)

    def _words(self, packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        words = packed[..., : self._text_bytes].view(WORD)
        # Unused places come last, and titles leave most of them unused.
        width = WORDS
        while width > _WORD_STEP and not words["weight"][..., width - _WORD_STEP].any():
            width -= _WORD_STEP
        return words["bucket"][..., :width].copy(), _unit(words["weight"][..., :width])


def as_int8(directions: np.ndarray) -> np.ndarray:
    """Each row scaled to fill the range."""
    largest = np.abs(directions).max(axis=-1, keepdims=True, initial=1e-9)
    return np.round(directions * (127 / largest)).astype(np.int8)


def _unit(values: np.ndarray) -> np.ndarray:
    """Rows of whole numbers at unit length, as float32. Rows of zeros stay so."""
    values = values.astype(np.float32)
    values /= np.sqrt(np.maximum(np.einsum("...i,...i", values, values), 1))[..., None]
    return values
