"""The record of one input file, and ways to make one."""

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
class ReadProblem:
    """Why a column cannot be read reliably. It becomes an error only if a job uses the column."""

    message: str
    is_number: bool = True
    """Whether the column would be a feature by default, if it could be read."""


@dataclass(frozen=True)
class InputFile:
    """One file of the input: where it is, and what is known of it besides its contents.

    Until it is expanded into its data files, a Delta Lake or Iceberg table's folder is one too.
    """

    filesystem: Any
    """The fsspec file system that `path` is on."""
    path: str
    name: str
    """What messages call the file; it holds no credentials."""
    source: str | None
    """What the labels' `source_file` column holds."""
    partition: dict[str, Any] = field(default_factory=dict)
    """Its partition keys and their values, as from a folder `year=2024`."""
    format: str = "parquet"
    """A key of `FORMATS`."""
    stamp: str | None = None
    """The file's size and time when it was listed, or a table's version. None for a scratch file."""
    logical_names: dict[str, str] | None = None
    """In Delta Lake and Iceberg: each live column's name, by its field id (as "#7") or its stored name."""
    sheet: str | None = None
    """For a workbook: the sheet to read."""
    read_problems: dict[str, ReadProblem] = field(default_factory=dict)
    """For a file converted from text: the columns that could not be parsed reliably, by normalised name."""
    notations: dict[str, str] = field(default_factory=dict)
    """For a file converted from text: the notation in which each column was parsed, by normalised name."""
    first_row: int = 0
    """For a scratch file that holds a part of what `name` stands for: the position of its first row in the whole."""
    later_parts: tuple[InputFile, ...] = ()
    """For a file that has just been converted: the scratch files that hold the rest of its rows."""

    @property
    def location(self) -> Path:
        """The file as a `Path`, or as a `RemotePath` if it is not local."""
        return Path(self.path) if self.is_local else cast(Path, RemotePath(self.filesystem, self.path.rstrip("/")))

    def require_unchanged(self) -> None:
        """Raise `InputError` if the file has changed since it was listed."""
        if self.stamp and stamp_of(self.filesystem, self.path) != self.stamp:
            raise InputError(f"{self.name} changed while the job was reading it. Run again once it is complete.")

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def needs_scratch_copy(self) -> bool:
        """Whether workers cannot read a part of the file: it is in a zip, or its server sends only whole files."""
        return bool(self.filesystem.protocol == "zip" or getattr(self.filesystem, "downloads_whole", False))

    def open(self) -> Any:
        """Open the file for reading bytes."""
        # Arrow reads its own files without the GIL.
        return pa.OSFile(self.path) if self.is_local else self.filesystem.open(self.path, "rb")

    def converted_to(self, path: Path, **changes: Any) -> InputFile:
        """Return the record of this file's Parquet conversion at `path`, which keeps its name and partition keys."""
        staged = staged_file(path, self.name)
        return replace(self, filesystem=staged.filesystem, path=staged.path, format="parquet", stamp=None, **changes)


def listed_file(filesystem: Any, path: str, format_: str = "parquet", **fields: Any) -> InputFile:
    """Make the record of one of the user's files, stamped so that a later change to it is noticed."""
    name = name_of(filesystem, path)
    return InputFile(filesystem, path, name, name, format=format_, stamp=stamp_of(filesystem, path), **fields)


def listed_files(filesystem: Any, partitions: dict[str, Any], logical_names: dict[str, str]) -> list[InputFile]:
    """Make the records of a Delta Lake or Iceberg table's live files. `partitions` maps each path to its keys."""

    def listed(path: str) -> InputFile:
        return listed_file(filesystem, path, partition=partitions[path] or {}, logical_names=logical_names)

    with ThreadPoolExecutor(1 if isinstance(filesystem, LocalFileSystem) else 16) as pool:
        return list(pool.map(listed, sorted(partitions, key=natural_order)))


def natural_order(path: str) -> tuple[list[list[str | int]], str]:
    """Return a sort key that compares digits as numbers, so that `part-2` comes before `part-10`."""

    def runs(part: str) -> list[str | int]:
        return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", part))]

    return [runs(part) for part in path.split("/")], path


def staged_file(path: Path, name: str, source: str | None = None) -> InputFile:
    """Make the record of a scratch file, which messages call `name`."""
    remote = is_remote(path)
    return InputFile(
        remote.filesystem if remote else LocalFileSystem(), remote.path if remote else path.as_posix(), name, source
    )


def name_of(filesystem: Any, path: str) -> str:
    """Return what messages call a file: its local path, or its URL without credentials."""
    return path if isinstance(filesystem, LocalFileSystem) else without_credentials(filesystem.unstrip_protocol(path))


@retried
def stamp_of(filesystem: Any, path: str) -> str:
    """Return text that changes when the file does: its size, and its modification time or ETag."""
    if isinstance(filesystem, LocalFileSystem):
        stat = Path(path).stat()
        return f"{stat.st_size} {stat.st_mtime_ns}"
    filesystem.invalidate_cache()
    info = filesystem.info(path)
    return f"{info['size']} {next((info[key] for key in ('ETag', 'etag', 'mtime', 'modify') if key in info), '')}"
