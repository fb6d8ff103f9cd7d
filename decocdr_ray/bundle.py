"""The one file that a device downloads: a ZIP of ONNX graphs and the feature space."""

from __future__ import annotations

import io
import zipfile
import zlib
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from decocdr_ray.errors import DecocdrError
from decocdr_ray.features.space import FeatureSpace

FORMAT = 1
GRAPHS = ("adapt", "score", "answer")
MAX_BYTES = 16 << 20  # zipped or not

_MANIFEST, _WORD_WEIGHTS = "manifest.json", "word-weights.bin"
_Size = Annotated[int, Meta(ge=1, le=4096)]


class Sizes(Struct, frozen=True):
    """The lengths of the graphs' axes."""

    state: Annotated[int, Meta(ge=1, le=1 << 20)]
    local_events: _Size
    target_events: _Size
    negatives: _Size
    domains: _Size


class Manifest(Struct, frozen=True):
    format: int
    sizes: Sizes
    statistics: _Size
    questions: _Size
    answers: Annotated[int, Meta(ge=2, le=4096)]  # to each question; the last means "none"
    space: FeatureSpace


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graphs: dict[str, bytes]

    def files(self) -> dict[str, bytes]:
        space = self.manifest.space
        manifest = replace(self.manifest, space=replace(space, word_weights=b""))
        return {
            _MANIFEST: msgspec.json.format(msgspec.json.encode(manifest)),
            _WORD_WEIGHTS: space.word_weights,
            **{f"{name}.onnx": graph for name, graph in self.graphs.items()},
        }

    def to_bytes(self) -> bytes:
        """Equal bundles give equal bytes: the archive holds no dates."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in self.files().items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Bundle:
        try:
            archive = zipfile.ZipFile(io.BytesIO(content))
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise DecocdrError(f"the device model is larger than {MAX_BYTES >> 20} MiB")
            fields = msgspec.json.decode(archive.read(_MANIFEST), type=dict)
            if fields["format"] != FORMAT:
                raise DecocdrError("the device model needs a newer client")
            manifest = msgspec.convert(fields, Manifest)
            space = replace(manifest.space, word_weights=archive.read(_WORD_WEIGHTS))
            graphs = {name: archive.read(f"{name}.onnx") for name in GRAPHS}
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError) as e:
            raise DecocdrError(f"the device model is damaged: {e}") from e
        return cls(replace(manifest, space=space), graphs)
