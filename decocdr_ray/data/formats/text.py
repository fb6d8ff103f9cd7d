"""A text file as UTF-8, whole or in parts that begin and end with a line."""

import codecs
import io
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from decocdr_ray.data import formats, limits
from decocdr_ray.data.formats import WHOLE, Part, parts_from
from decocdr_ray.errors import DecocdrError
from decocdr_ray.storage import Location

NOT_UTF8 = "is not UTF-8 text; save it as UTF-8, or set data.encoding"
TOO_LONG = f"is longer than the limit of {limits.LINE_BYTES >> 20} MiB"
_WINDOW_BYTES = 64 << 10


@dataclass(frozen=True)
class TextFile:
    location: Location
    compression: str | None
    encoding: str

    def parts(self, start: int = 0) -> list[Part]:
        starts = [start]
        if self._seekable:
            with self._open_file() as file:
                for near in range(start + formats.PART_BYTES, file.size(), formats.PART_BYTES):
                    cut = near + file.read_at(_WINDOW_BYTES, near).find(b"\n") + 1
                    if max(near, starts[-1]) < cut < file.size():
                        starts.append(cut)
        return parts_from(starts)

    def open(self, part: Part) -> pa.NativeFile:
        """The stream closes once it is let go of: Arrow's reader may outlive its caller."""
        if self._seekable:
            file = self._open_file()
            return file.get_stream(part.start, (part.stop or file.size()) - part.start)
        raw = self.location.filesystem.open_input_stream(self.location.path, self.compression)
        stream = pa.transcoding_input_stream(raw, self.encoding, "utf-8")
        stream.read(part.start)  # only a header: such a file has one part
        return stream

    def open_for_threads(self, part: Part) -> pa.NativeFile:
        """A stream that never calls Python: if one of Arrow's threads does so while Python is
        exiting, the process aborts or hangs. So other encodings pass through a temporary file."""
        if self._is_utf8:
            return self.open(part)
        with tempfile.NamedTemporaryFile(prefix="decocdr-") as copy:
            shutil.copyfileobj(self.open(part), copy)
            copy.flush()
            return pa.OSFile(copy.name)

    def lines(self, part: Part) -> Iterator[str]:
        """The slow way through a part, which can say where the text is at fault."""
        text = io.TextIOWrapper(self.open(part), "utf-8", errors="surrogateescape", newline="")
        for index, line in enumerate(iter(partial(text.readline, limits.LINE_BYTES + 1), "")):
            try:
                size = len(line.encode())
            except UnicodeEncodeError:
                raise self.fault(part, index, NOT_UTF8) from None
            if size > limits.LINE_BYTES:
                raise self.fault(part, index, TOO_LONG)
            yield line

    def place(self, part: Part, index: int) -> str:
        """`index` counts the part's lines from 0."""
        stream, before, left, last = self.open(WHOLE), 0, part.start, b""
        while chunk := stream.read(min(left, limits.LINE_BYTES)):
            crlf = chunk.count(b"\r\n") + (last + chunk[:1] == b"\r\n")
            before += chunk.count(b"\n") + chunk.count(b"\r") - crlf
            left, last = left - len(chunk), chunk[-1:]
        return f"line {before + index + 1}"

    def fault(self, part: Part, index: int, cause: str) -> DecocdrError:
        return DecocdrError(f"{self.place(part, index)}: {cause}")

    @property
    def _seekable(self) -> bool:
        return self._is_utf8 and not self.compression

    @property
    def _is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name == "utf-8"

    def _open_file(self) -> pa.NativeFile:
        return self.location.filesystem.open_input_file(self.location.path)
