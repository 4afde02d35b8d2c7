"""One file of the input."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from shoalwork.engine.filesystem import RemotePath, is_remote
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError, without_credentials


@dataclass(frozen=True)
class Doubt:
    """Why a column cannot be read for sure. It matters only to a job that uses the column."""

    message: str
    is_number: bool = True
    """Whether the column would be a feature by default, were there no doubt."""


@dataclass(frozen=True)
class InputFile:
    filesystem: Any
    path: str
    name: str
    """What messages call the file; it holds no credentials."""
    source: str | None
    """What the labels' `source_file` column holds."""
    partition: dict[str, Any] = field(default_factory=dict)
    format: str = "parquet"
    stamp: str | None = None
    """The file's size and time when it was listed, or a table's version. None for a file of our own."""
    logical_names: dict[str, str] | None = None
    """In Delta Lake and Iceberg: each live column's name, by its field id (as "#7") or its stored name."""
    sheet: str | None = None
    doubts: dict[str, Doubt] = field(default_factory=dict)
    notations: dict[str, str] = field(default_factory=dict)
    """For a file converted from text: the reading that each column took."""

    @property
    def place(self) -> Path:
        return Path(self.path) if self.is_local else cast(Path, RemotePath(self.filesystem, self.path.rstrip("/")))

    def require_unchanged(self) -> None:
        if self.stamp and stamp_of(self.filesystem, self.path) != self.stamp:
            raise InputError(f"{self.name} changed while the job was reading it. Run again once it is complete.")

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def is_packed(self) -> bool:
        """Whether workers cannot read a part of the file: it is inside a zip, or on a server that sends only all."""
        return bool(self.filesystem.protocol == "zip" or getattr(self.filesystem, "downloads_whole", False))

    def open(self) -> Any:
        # Arrow reads its own files without the GIL.
        return pa.OSFile(self.path) if self.is_local else self.filesystem.open(self.path, "rb")

    def converted_to(self, path: Path, **changes: Any) -> InputFile:
        """The Parquet file at `path`, standing in for this one."""
        staged = staged_file(path, self.name)
        return replace(self, filesystem=staged.filesystem, path=staged.path, format="parquet", stamp=None, **changes)


def listed_file(filesystem: Any, path: str, format_: str = "parquet", **more: Any) -> InputFile:
    name = name_of(filesystem, path)
    return InputFile(filesystem, path, name, name, format=format_, stamp=stamp_of(filesystem, path), **more)


def listed_files(filesystem: Any, partitions: dict[str, Any], logical_names: dict[str, str]) -> list[InputFile]:
    """The live files of a Delta Lake or Iceberg table, from each one's path and partition values."""

    def listed(path: str) -> InputFile:
        return listed_file(filesystem, path, partition=partitions[path] or {}, logical_names=logical_names)

    with ThreadPoolExecutor(1 if isinstance(filesystem, LocalFileSystem) else 16) as pool:
        return list(pool.map(listed, sorted(partitions, key=natural_order)))


def natural_order(path: str) -> tuple[list[list[str | int]], str]:
    def runs(part: str) -> list[str | int]:
        return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", part))]

    return [runs(part) for part in path.split("/")], path


def staged_file(path: Path, name: str, source: str | None = None) -> InputFile:
    own = is_remote(path)
    return InputFile(own.filesystem if own else LocalFileSystem(), own.path if own else path.as_posix(), name, source)


def name_of(filesystem: Any, path: str) -> str:
    return path if isinstance(filesystem, LocalFileSystem) else without_credentials(filesystem.unstrip_protocol(path))


@retried
def stamp_of(filesystem: Any, path: str) -> str:
    if isinstance(filesystem, LocalFileSystem):
        found = Path(path).stat()
        return f"{found.st_size} {found.st_mtime_ns}"
    filesystem.invalidate_cache()
    info = filesystem.info(path)
    return f"{info['size']} {next((info[key] for key in ('ETag', 'etag', 'mtime', 'modify') if key in info), '')}"
