"""Recognising Delta Lake and Iceberg tables, whose folders also hold files that have been replaced or deleted."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shoalwork.engine.progress import current_progress
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError, count_with_noun
from shoalwork.tables.formats import FORMATS, load_reader
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile, name_of
from shoalwork.tables.sources.partitions import PARTITION_FOLDERS

_TABLE_MARKERS = (".hoodie", "_delta_log", "metadata")


def table_format(filesystem: Any, folder: str, entries: Sequence[str]) -> str | None:
    """Return "delta" or "iceberg" if a folder with these `entries` is such a table, or None. Hudi is refused."""
    by_name = {entry.rpartition("/")[2]: entry for entry in entries}
    if ".hoodie" in by_name:
        raise InputError(f"{name_of(filesystem, folder)} is a Hudi table, which cannot be read. Export it as Parquet.")
    if "_delta_log" in by_name:
        return "delta"
    if "metadata" in by_name and filesystem.isdir(by_name["metadata"]):
        names = filesystem.ls(by_name["metadata"], detail=False)
        return "iceberg" if any(name.endswith(".metadata.json") for name in names) else None
    return None


class LiveFiles:
    """A filter that drops the files that a Delta Lake or Iceberg table has replaced or deleted.

    It is needed because a glob, or a shell's list of files, may reach into a table's folder.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._tables: dict[tuple[Any, str], dict[str, InputFile] | None] = {}
        self._n_dead = 0

    def among(self, files: Sequence[InputFile]) -> list[InputFile]:
        """Return the files that are live or belong to no table. Live ones take the table's column names and keys."""
        live = []
        for file in files:
            table = self._table_around(file)
            if table is None:
                live.append(file)
            elif live_file := table.get(file.path):
                live.append(replace(live_file, partition=live_file.partition or file.partition))
        self._n_dead += len(files) - len(live)
        return live

    def report(self) -> None:
        """Tell the user how many files were dropped, if any."""
        if self._n_dead:
            current_progress().note(
                f"Not read: {count_with_noun(self._n_dead, 'file')} that a table has replaced or deleted."
            )

    def _table_around(self, file: InputFile) -> dict[str, InputFile] | None:
        """Return the live files, by path, of the table that `file` lies in; None if it lies in none."""
        if (
            file.format != "parquet" or file.logical_names or file.needs_scratch_copy or "://" in file.path
        ):  # as over HTTP
            return None
        parent = file.path.rpartition("/")[0]
        unpartitioned = re.sub(f"{PARTITION_FOLDERS}$", "", parent, count=1)
        # Iceberg keeps its files under `data`, and Delta may put them under a short random prefix.
        for folder in (unpartitioned, re.sub(r"/(data|\w\w)$", "", unpartitioned)):
            if (key := (file.filesystem, folder)) not in self._tables:
                self._tables[key] = self._live_files_in(*key)
            if (table := self._tables[key]) is not None:
                return table
        return None

    @retried
    def _live_files_in(self, filesystem: Any, folder: str) -> dict[str, InputFile] | None:
        try:
            markers = [path for name in _TABLE_MARKERS if folder and filesystem.exists(path := f"{folder}/{name}")]
        except PermissionError:  # one may be allowed to read some objects, and not to look around them
            return None
        if not (format_ := table_format(filesystem, folder, markers)):
            return None
        table, reader = (
            InputFile(filesystem, folder, name_of(filesystem, folder), None, format=format_),
            load_reader(format_),
        )
        with reader.translate_errors(table):
            files = reader.expand(table, self._options)
        if any(file.format != "parquet" for file in files):
            raise InputError(
                f"The input is a part of the {FORMATS[format_].title} table {table.name}, whose files do not show its "
                "rows by themselves. Name the table, and choose rows with --sql."
            )
        return {file.path: file for file in files}
