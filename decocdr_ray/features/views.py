"""The layout of an attribute vector, in memory and packed for storage and the wire."""

import numpy as np
from msgspec import Struct

PLACE_DIMS = 4  # x, y and z in km from the catalogue's centre, then 1 if the place is known


class Views(Struct, frozen=True):
    """Sizes of the three parts of a vector, each with its own notion of distance.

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
        return self.text + self.facts + 4 * self.place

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

    def pack(self, text: np.ndarray, facts: np.ndarray, place: np.ndarray) -> np.ndarray:
        """[rows, packed_bytes] uint8: directions as int8, then the place as float32."""
        parts = [_quantize(text), _quantize(facts), place.astype("<f4")]
        return np.concatenate([part.view(np.uint8) for part in parts], axis=-1)

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        """[..., dims] float32."""
        vectors = np.empty((*packed.shape[:-1], self.dims), np.float32)
        for name, span in self.spans.items():
            part = vectors[..., span]
            if name == "place":
                part[:] = np.ascontiguousarray(packed[..., span.start :]).view("<f4")
            else:
                part[:] = packed[..., span].view(np.int8)
                part /= np.sqrt(np.einsum("...d,...d->...", part, part).clip(min=1))[..., None]
        return vectors


def _quantize(vectors: np.ndarray) -> np.ndarray:
    largest = np.abs(vectors).max(axis=-1, keepdims=True, initial=0).clip(min=1e-9)
    return np.round(vectors * (127 / largest)).astype(np.int8)
