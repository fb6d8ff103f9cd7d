"""The layout of an item's attributes: packed for storage and the wire, and as a dense vector."""

import numpy as np
import torch
from msgspec import Struct
from torch import Tensor
from torch.nn.functional import normalize

PLACE_DIMS = 4  # x, y and z in km from the catalogue's centre, then 1 if the place is known
WORDS = 40
WORD_BUCKETS = 1 << 15
WORD = np.dtype([("bucket", "<u2"), ("weight", "u1")])


class Views(Struct, frozen=True):
    """Sizes of the three parts of a dense vector, each with its own notion of distance.

    `text` and `facts` (categories and numbers) have unit length, or are zero when missing.
    """

    text: int
    facts: int
    place: int

    @property
    def dims(self) -> int:
        return self.text + self.facts + self.place

    @property
    def packed_bytes(self) -> int:
        return self._text_bytes + self.facts + 4 * self.place

    @property
    def spans(self) -> dict[str, slice]:
        """The columns of each view that is present."""
        directions = self.text + self.facts
        spans = {
            "text": slice(0, self.text),
            "facts": slice(self.text, directions),
            "place": slice(directions, self.dims),
        }
        return {name: span for name, span in spans.items() if span.stop > span.start}

    @property
    def _text_bytes(self) -> int:
        return WORDS * WORD.itemsize if self.text else 0

    def pack(self, words: np.ndarray, facts: np.ndarray, place: np.ndarray) -> np.ndarray:
        """[rows, packed_bytes] uint8: the words, the facts as int8, the place as float32."""
        largest = np.abs(facts).max(axis=-1, keepdims=True, initial=1e-9)
        parts = [words, np.round(facts * (127 / largest)).astype(np.int8), place.astype("<f4")]
        return np.concatenate([part.view(np.uint8) for part in parts], axis=-1)

    def words(self, packed: np.ndarray) -> tuple[Tensor, Tensor]:
        """[..., WORDS] buckets, and their weights with unit length."""
        words = packed[..., : self._text_bytes].view(WORD)
        weights = torch.from_numpy(words["weight"].astype(np.float32))
        return torch.from_numpy(words["bucket"].astype(np.int64)), normalize(weights, dim=-1)

    def unpack(self, packed: np.ndarray) -> Tensor:
        """[..., dims]. Each word adds to one signed slot, which roughly preserves cosines."""
        vectors, start = torch.zeros(*packed.shape[:-1], self.dims), self._text_bytes
        if self.text:
            buckets, weights = self.words(packed)
            vectors.scatter_add_(
                -1, buckets % self.text, weights.where(buckets < WORD_BUCKETS // 2, -weights)
            )
        if self.facts:
            facts = packed[..., start : start + self.facts].view(np.int8).astype(np.float32)
            vectors[..., self.spans["facts"]] = normalize(torch.from_numpy(facts), dim=-1)
        if self.place:
            place = packed[..., start + self.facts :].copy().view("<f4")
            vectors[..., self.spans["place"]] = torch.from_numpy(place)
        return vectors
