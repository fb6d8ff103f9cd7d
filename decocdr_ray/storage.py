"""Files and folders by path or URI, so that every node of a cluster finds the same run."""

from __future__ import annotations

import os
import secrets
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from pyarrow import fs

from decocdr_ray.errors import DecocdrError

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Location:
    """A file or folder on any filesystem that Arrow knows. It can be sent to Ray workers."""

    filesystem: fs.FileSystem
    path: str

    @classmethod
    def of(cls, where: str | os.PathLike[str]) -> Location:
        text = os.fspath(where)
        if "://" in text:
            return cls(*fs.FileSystem.from_uri(text))
        return cls(fs.LocalFileSystem(), str(Path(text).expanduser().resolve()))

    def __truediv__(self, name: str) -> Location:
        return Location(self.filesystem, f"{self.path}/{name}")

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def parent(self) -> Location:
        return Location(self.filesystem, str(PurePosixPath(self.path).parent))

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

    def read_bytes(self) -> bytes:
        with self.filesystem.open_input_file(self.path) as file:
            return file.read()

    def write_bytes(self, content: bytes | memoryview) -> None:
        """Readers see the old file or the whole new one, never a part."""
        draft = self.draft()
        self.filesystem.create_dir(self.parent.path)
        try:
            with self.filesystem.open_output_stream(draft.path, compression=None) as file:
                file.write(content)
            draft.move_to(self)
        finally:
            draft.delete()

    def read_table(self) -> pl.DataFrame:
        import polars as pl

        try:
            return pl.read_parquet(self.read_bytes())
        except pl.exceptions.PolarsError as error:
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

    def delete(self) -> None:
        if self.is_folder():
            self.filesystem.delete_dir(self.path)
        elif self.exists():
            self.filesystem.delete_file(self.path)

    def _kind(self) -> fs.FileType:
        return self.filesystem.get_file_info(self.path).type
