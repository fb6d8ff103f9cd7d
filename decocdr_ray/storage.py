"""Files and folders by path or URI, so that every node of a cluster finds the same run."""

from __future__ import annotations

import os
import posixpath
import re
import secrets
import shutil
import stat
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from pyarrow import ArrowInvalid, fs

from decocdr_ray.errors import DecocdrError

if TYPE_CHECKING:
    import polars as pl

_OBJECT_STORES = ("s3", "gcs", "abfs")
_BATCH_ROWS = 250_000
_LARGEST_COPY = 5 * 10**9  # that S3 makes on one request, and Arrow sends no more than one
_BLOCK_BYTES = 1 << 25
_READS = 5


@dataclass(frozen=True)
class Location:
    """A file or folder on any filesystem that Arrow knows. It can be sent to Ray workers."""

    filesystem: fs.FileSystem
    path: str
    # The URI that this location was reached from, and its path. It may hold a password.
    origin: tuple[str, str] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, where: str | os.PathLike[str]) -> Location:
        text = os.fspath(where)
        if "://" not in text:
            return cls(fs.LocalFileSystem(), str(Path(text).expanduser().resolve()))
        try:
            filesystem, path = fs.FileSystem.from_uri(text)
        except ArrowInvalid as error:  # it quotes the URI, with any password
            raise DecocdrError(re.sub("://.*@", "://...@", str(error))) from None
        path = path.rstrip("/") or path
        return cls(filesystem, path, None if filesystem.type_name == "local" else (text, path))

    def __truediv__(self, name: str) -> Location:
        return replace(self, path=f"{self.path}/{name}")

    def __str__(self) -> str:
        return f"{urlsplit(self.origin[0]).scheme}://{self.path}" if self.origin else self.path

    @property
    def uri(self) -> str:
        """What `of` takes to come back here, options and all. For messages there is `str`."""
        if not self.origin:
            return self.path
        given, step = urlsplit(self.origin[0]), quote(posixpath.relpath(self.path, self.origin[1]))
        path = posixpath.normpath(posixpath.join(given.path or "/", step))
        return given._replace(path=path).geturl()

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def parent(self) -> Location:
        return replace(self, path=str(PurePosixPath(self.path).parent))

    @property
    def in_object_store(self) -> bool:
        """There a file appears whole by itself, and a folder can't be moved."""
        return self.filesystem.type_name in _OBJECT_STORES

    def exists(self) -> bool:
        return self._kind() != fs.FileType.NotFound

    def is_folder(self) -> bool:
        return self._kind() == fs.FileType.Directory

    def size(self) -> int:
        return self.filesystem.get_file_info(self.path).size

    def children(self) -> list[Location]:
        """What this folder holds, by name. A missing folder holds nothing."""
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / name for name in sorted(entry.base_name for entry in found)]

    def files(self) -> list[Location]:
        """The files in this folder, at any depth."""
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=True)
        found = self.filesystem.get_file_info(selector)
        return [replace(self, path=entry.path) for entry in found if entry.is_file]

    def read_bytes(self) -> bytes:
        for _ in range(_READS):
            with self.filesystem.open_input_file(self.path) as file:
                content = file.read()
            # Arrow asks for an object's size and then for so many bytes, perhaps of a newer one.
            if not self.in_object_store or self.size() in (len(content), None):
                break
        return content

    def write_bytes(self, content: bytes | memoryview, *, secret: bool = False) -> None:
        """Readers see the old file or the whole new one, never a part.

        On a local disk, only its owner can read a `secret`.
        """
        if self.in_object_store:
            # Out of Ctrl-C's reach: Arrow completes an abandoned upload with what it has.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(self._write, content).result()
            return
        draft = self.draft()
        self.filesystem.create_dir(self.parent.path)
        try:
            if self.filesystem.type_name == "local":
                _write_draft(Path(draft.path), Path(self.path), content, secret)
            else:
                draft._write(content)
            draft.move_to(self)
        finally:
            draft.delete()

    def read_table(self) -> pl.DataFrame:
        import polars as pl

        try:
            return pl.read_parquet(self.read_bytes())
        except pl.exceptions.PolarsError as error:
            raise DecocdrError(f"{self}: this file is damaged") from error

    def read_rows(
        self, keep: Callable[[pl.DataFrame], pl.DataFrame], columns: list[str] | None = None
    ) -> pl.DataFrame:
        """What `keep` leaves of a table, which is never in memory as a whole."""
        import polars as pl
        from pyarrow import parquet

        try:
            with parquet.ParquetFile(self.path, filesystem=self.filesystem) as file:
                none = pl.DataFrame(file.schema_arrow.empty_table()).select(columns or pl.all())
                batches = file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
                # Through Arrow, or the rows that are kept would hold on to all of the batch's text.
                kept = (pl.DataFrame(keep(pl.DataFrame(batch)).to_arrow()) for batch in batches)
                return pl.concat([keep(none), *kept])
        except ArrowInvalid as error:
            raise DecocdrError(f"{self}: this file is damaged") from error

    def read_columns(self) -> list[str]:
        from pyarrow import parquet

        return parquet.read_schema(self.path, filesystem=self.filesystem).names

    def write_table(self, table: pl.DataFrame) -> None:
        import io

        buffer = io.BytesIO()
        table.write_parquet(buffer)
        self.write_bytes(buffer.getbuffer())

    def draft(self) -> Location:
        """An unused hidden sibling, to be filled and then moved here."""
        return self.parent / f".{self.name}.{secrets.token_hex(4)}.draft"

    def move_to(self, destination: Location) -> None:
        self.filesystem.move(self.path, destination.path)

    def copy_to(self, destination: Location) -> None:
        """A file, within its filesystem."""
        if self.size() <= _LARGEST_COPY:
            self.filesystem.copy_file(self.path, destination.path)
            return
        with (
            self.filesystem.open_input_file(self.path) as source,
            self.filesystem.open_output_stream(destination.path, compression=None) as copy,
        ):
            shutil.copyfileobj(source, copy, _BLOCK_BYTES)

    def delete(self) -> None:
        kind = self._kind()
        if kind == fs.FileType.Directory:
            self.filesystem.delete_dir(self.path)
        elif kind != fs.FileType.NotFound:
            self.filesystem.delete_file(self.path)

    def _write(self, content: bytes | memoryview) -> None:
        with self.filesystem.open_output_stream(self.path, compression=None) as file:
            file.write(content)

    def _kind(self) -> fs.FileType:
        return self.filesystem.get_file_info(self.path).type


def _write_draft(draft: Path, place: Path, content: bytes | memoryview, secret: bool) -> None:
    """Arrow can neither give a file a mode nor make sure that it is on the disk."""
    replaces = place.is_file()
    # The mode is given at creation: whoever opened the file before a chmod could go on reading.
    mode = 0o600 if secret else stat.S_IMODE(place.stat().st_mode) if replaces else 0o666
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        if replaces:
            os.fchmod(file.fileno(), mode)  # the umask has taken bits off
        file.write(content)
        if replaces or secret:  # or a loss of power could leave an empty file in its place
            file.flush()
            os.fsync(file.fileno())
