"""Iceberg tables, at their current snapshot."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import ResolveError, ValidationError
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io import FileIO
from pyiceberg.io.fsspec import FsspecInputFile
from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.schema import index_by_id, index_name_by_id
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable
from pyiceberg.transforms import IdentityTransform

from shoalwork.engine.progress import current_progress
from shoalwork.errors import InputError
from shoalwork.tables.formats.base import BaseReader
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile, listed_file, listed_files

_METADATA_NAME = re.compile(r"v?(\d+)\b.*\.metadata\.json")


class Reader(BaseReader):
    """Reads a table's live Parquet files in place, or scans it with PyIceberg if they alone do not give its rows."""

    errors = (ValidationError, ResolveError, NotImplementedError, EOFError)

    def expand(self, file: InputFile, options: ReadOptions) -> list[InputFile]:
        metadata = listed_file(file.filesystem, _current_metadata(file), "iceberg")
        table = _open_table(metadata)
        current_progress().note(f"{file.name} is an Iceberg table, read as of {metadata.path.rpartition('/')[2]}.")
        schema, tasks = table.schema(), _scan_tasks(table)
        keys = _partition_keys(table)
        has_defaults = any(field.initial_default is not None for field in index_by_id(schema).values())
        if has_defaults or any(task.delete_files or task.file.file_format != FileFormat.PARQUET for task in tasks):
            return [replace(metadata, name=file.name, source=file.source, partition=dict.fromkeys(keys.values()))]
        names = {f"#{field_id}": name for field_id, name in _fields_in_order(schema)}
        names |= {
            stored: names[f"#{field_id}"]
            for stored, field_id in _stored_names(table.name_mapping() or ())
            if f"#{field_id}" in names
        }
        partitions = {
            table.io.path_of(task.file.file_path): _partition_values(table, task.file, keys) for task in tasks
        }
        return listed_files(file.filesystem, partitions, names)

    def batches(self, file: InputFile, local: Path, options: ReadOptions) -> Any:
        table = _open_table(file)
        schema = schema_to_pyarrow(table.schema(), include_field_ids=False)
        scan = ArrowScan(table.metadata, table.io, table.schema(), AlwaysTrue())
        # File by file, as the library would otherwise read them all ahead.
        batches = (batch.cast(schema) for task in _scan_tasks(table) for batch in scan.to_record_batches([task]))
        return pa.RecordBatchReader.from_batches(schema, batches)


class _FileIO(FileIO):
    """A read-only PyIceberg `FileIO` on the input's fsspec file system, which also handles a table that was moved."""

    def __init__(self, filesystem: Any, original_root: str = "", current_root: str = "") -> None:
        super().__init__()
        self._filesystem, self._original_root, self._current_root = filesystem, original_root.rstrip("/"), current_root

    def path_of(self, location: str) -> str:
        """Turn a location in the table's metadata into a path, under the table's present folder if that is known."""
        if self._current_root and location.startswith(f"{self._original_root}/"):
            return self._current_root + location.removeprefix(self._original_root)
        return str(self._filesystem._strip_protocol(location))

    def new_input(self, location: str) -> Any:
        return FsspecInputFile(self.path_of(location), self._filesystem)

    def new_output(self, location: str) -> Any:
        raise PermissionError("An input is never written to.")

    def delete(self, location: Any) -> None:
        self.new_output(location)


def _open_table(file: InputFile) -> Any:
    metadata = FromInputFile.table_metadata(_FileIO(file.filesystem).new_input(file.path))
    folder, separator, _ = file.path.rpartition("/metadata/")
    io = _FileIO(file.filesystem, metadata.location, folder if separator else "")
    return StaticTable(("input",), metadata, file.path, io, NoopCatalog("none"))


def _current_metadata(file: InputFile) -> str:
    """Return the path of the current metadata file: the one named, else the hinted one, else the newest.

    Only a catalog knows for sure which is current, so an ambiguous folder raises `InputError`.
    """
    filesystem, folder = file.filesystem, f"{file.path}/metadata"
    if file.path.endswith(".metadata.json"):
        return file.path
    names = [path.rpartition("/")[2] for path in filesystem.ls(folder, detail=False)]
    versions = {name: int(match[1]) for name in names if (match := _METADATA_NAME.fullmatch(name))}
    if "version-hint.text" in names:
        hint = filesystem.cat_file(f"{folder}/version-hint.text").decode().strip()
        # A hint that is only a number may lag behind the commits, so the files' version numbers decide instead.
        if hinted := [name for name in names if name in (hint, f"{hint}.metadata.json")]:
            return f"{folder}/{hinted[0]}"
    version_numbers = sorted(versions.values())
    # Two first versions are two tables in one folder, and two last ones are a commit that lost a race.
    if (
        not version_numbers
        or version_numbers.count(version_numbers[0]) > 1
        or version_numbers.count(version_numbers[-1]) > 1
    ):
        raise InputError(
            f"Only its catalog can tell which snapshot of the Iceberg table {file.name} is current. Give the table's "
            "metadata location, a file that ends in .metadata.json, as the input."
        )
    return f"{folder}/{max(versions, key=versions.__getitem__)}"


def _scan_tasks(table: Any) -> list[Any]:
    """Return the scan tasks of the current snapshot, one for each data file, sorted by path."""
    return sorted(table.scan().plan_files(), key=lambda task: task.file.file_path)


def _fields_in_order(schema: Any) -> list[tuple[int, str]]:
    """Each field's id and dotted name, in the order of the table's columns."""
    names = index_name_by_id(schema)
    return [
        (field_id, names[field_id])
        for field in schema.fields
        for field_id in (field.field_id, *index_by_id(field.field_type))
    ]


def _stored_names(mapping: Any, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Yield `(dotted name, field id)` from the name mapping, for files that were added without field ids."""
    for field in mapping:
        for name in field.names:
            yield prefix + name, field.field_id
            yield from _stored_names(field.fields, f"{prefix}{name}.")


def _partition_keys(table: Any) -> dict[int, str]:
    """Map the field id of each identity-partitioned column to its name."""
    ids = (field.source_id for field in table.spec().fields if isinstance(field.transform, IdentityTransform))
    return {field_id: table.schema().find_column_name(field_id) for field_id in ids}


def _partition_values(table: Any, data_file: Any, keys: dict[int, str]) -> dict[str, Any]:
    """Return a data file's partition values by column name. The file itself need not store those columns."""
    values: dict[str, Any] = dict.fromkeys(keys.values())
    for position, field in enumerate(table.specs()[data_file.spec_id].fields):
        if field.source_id in keys and isinstance(field.transform, IdentityTransform):
            type_ = schema_to_pyarrow(table.schema().find_type(field.source_id))
            values[keys[field.source_id]] = pa.scalar(data_file.partition[position], type_).as_py()
    return values
