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
    errors = (ValidationError, ResolveError, NotImplementedError, EOFError)

    def parts(self, file: InputFile, options: ReadOptions) -> list[InputFile]:
        metadata = listed_file(file.filesystem, _current_metadata(file), "iceberg")
        table = _open(metadata)
        current_progress().note(f"{file.name} is an Iceberg table, read as of {metadata.path.rpartition('/')[2]}.")
        schema, tasks = table.schema(), _tasks(table)
        keys = _partition_keys(table)
        has_defaults = any(field.initial_default is not None for field in index_by_id(schema).values())
        if has_defaults or any(task.delete_files or task.file.file_format != FileFormat.PARQUET for task in tasks):
            return [replace(metadata, name=file.name, source=file.source, partition=dict.fromkeys(keys.values()))]
        names = {f"#{field_id}": name for field_id, name in _in_order(schema)}
        names |= {
            stored: names[f"#{field_id}"]
            for stored, field_id in _stored_names(table.name_mapping() or ())
            if f"#{field_id}" in names
        }
        partitions = {table.io.path_of(task.file.file_path): _partition(table, task.file, keys) for task in tasks}
        return listed_files(file.filesystem, partitions, names)

    def batches(self, file: InputFile, local: Path, options: ReadOptions) -> Any:
        table = _open(file)
        schema = schema_to_pyarrow(table.schema(), include_field_ids=False)
        scan = ArrowScan(table.metadata, table.io, table.schema(), AlwaysTrue())
        # File by file, as the library would otherwise read them all ahead.
        batches = (batch.cast(schema) for task in _tasks(table) for batch in scan.to_record_batches([task]))
        return pa.RecordBatchReader.from_batches(schema, batches)


class _FileIO(FileIO):
    """Reads through the input's own file system, and from the folder where the table is now if it was moved."""

    def __init__(self, filesystem: Any, written_at: str = "", found_at: str = "") -> None:
        super().__init__()
        self._filesystem, self._written_at, self._found_at = filesystem, written_at.rstrip("/"), found_at

    def path_of(self, location: str) -> str:
        if self._found_at and location.startswith(f"{self._written_at}/"):
            return self._found_at + location.removeprefix(self._written_at)
        return str(self._filesystem._strip_protocol(location))

    def new_input(self, location: str) -> Any:
        return FsspecInputFile(self.path_of(location), self._filesystem)

    def new_output(self, location: str) -> Any:
        raise PermissionError("An input is never written to.")

    def delete(self, location: Any) -> None:
        self.new_output(location)


def _open(file: InputFile) -> Any:
    metadata = FromInputFile.table_metadata(_FileIO(file.filesystem).new_input(file.path))
    folder, found, _ = file.path.rpartition("/metadata/")
    io = _FileIO(file.filesystem, metadata.location, folder if found else "")
    return StaticTable(("input",), metadata, file.path, io, NoopCatalog("none"))


def _current_metadata(file: InputFile) -> str:
    """Only a catalog knows for sure, so the file is the one named, else the hinted one, else the newest."""
    filesystem, folder = file.filesystem, f"{file.path}/metadata"
    if file.path.endswith(".metadata.json"):
        return file.path
    names = [path.rpartition("/")[2] for path in filesystem.ls(folder, detail=False)]
    versions = {name: int(found[1]) for name in names if (found := _METADATA_NAME.fullmatch(name))}
    if "version-hint.text" in names:
        hint = filesystem.cat_file(f"{folder}/version-hint.text").decode().strip()
        # A hint of a number may lag behind the commits, whose own numbers then tell.
        if hinted := [name for name in names if name in (hint, f"{hint}.metadata.json")]:
            return f"{folder}/{hinted[0]}"
    numbers = sorted(versions.values())
    # Two first versions are two tables in one folder, and two last ones are a commit that lost a race.
    if not numbers or numbers.count(numbers[0]) > 1 or numbers.count(numbers[-1]) > 1:
        raise InputError(
            f"Only its catalog can tell which snapshot of the Iceberg table {file.name} is current. Give the table's "
            "metadata location, a file that ends in .metadata.json, as the input."
        )
    return f"{folder}/{max(versions, key=versions.__getitem__)}"


def _tasks(table: Any) -> list[Any]:
    return sorted(table.scan().plan_files(), key=lambda task: task.file.file_path)


def _in_order(schema: Any) -> list[tuple[int, str]]:
    """Each field's id and dotted name, in the order of the table's columns."""
    names = index_name_by_id(schema)
    return [(own, names[own]) for field in schema.fields for own in (field.field_id, *index_by_id(field.field_type))]


def _stored_names(mapping: Any, above: str = "") -> Iterator[tuple[str, int]]:
    """The field ids of columns in files that were added to the table without them."""
    for field in mapping:
        for name in field.names:
            yield above + name, field.field_id
            yield from _stored_names(field.fields, f"{above}{name}.")


def _partition_keys(table: Any) -> dict[int, str]:
    """The columns, by id, that the table is partitioned by as they are."""
    ids = (field.source_id for field in table.spec().fields if isinstance(field.transform, IdentityTransform))
    return {field_id: table.schema().find_column_name(field_id) for field_id in ids}


def _partition(table: Any, data_file: Any, keys: dict[int, str]) -> dict[str, Any]:
    """A file need not store a column that it is partitioned by."""
    values: dict[str, Any] = dict.fromkeys(keys.values())
    for position, field in enumerate(table.specs()[data_file.spec_id].fields):
        if field.source_id in keys and isinstance(field.transform, IdentityTransform):
            type_ = schema_to_pyarrow(table.schema().find_type(field.source_id))
            values[keys[field.source_id]] = pa.scalar(data_file.partition[position], type_).as_py()
    return values
