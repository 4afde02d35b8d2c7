"""Merging the schemas of a table's files into one set of columns."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pyarrow as pa

from shoalwork.errors import InputError
from shoalwork.tables.arrow.types import (
    INTERVAL,
    PERIOD,
    Kind,
    extension_of,
    is_spark_vector,
    kind_of,
    plain_type,
    storage_type,
)
from shoalwork.tables.names import match_names, normalize_name
from shoalwork.tables.options import Code, ColumnFormat, ValueType
from shoalwork.tables.parquet.reader import FieldPath, Footer
from shoalwork.tables.sources.files import InputFile, ReadProblem
from shoalwork.tables.sources.partitions import partition_type

MAX_COLUMNS = 100_000
_VALUE_TYPES: dict[Kind, ValueType] = {Kind.NUMBER: "number", Kind.TIME: "time", Kind.VECTOR: "vector"}
# Every task carries the features, so thousands of columns should not each bring a separate format object.
_shared_format = lru_cache(maxsize=256)(ColumnFormat)


@dataclass(frozen=True)
class Leaf:
    """A column as one file stores it: a top-level field, or a field inside structs."""

    path: FieldPath
    type: Any
    """Its plain Arrow type; see `plain_type`."""
    field: Any
    """The Arrow field as it is stored."""


@dataclass
class Column:
    """What is known of one of a table's columns, across all of its files."""

    name: str
    types: dict[Any, str] = field(default_factory=dict)
    """Each plain Arrow type that the column has, with the first file to give it that type."""
    absent_from: list[str] = field(default_factory=list)
    """The names of the files that have rows but lack the column."""
    is_partition: bool = False
    is_index: bool = False
    """Whether it is a level of a pandas index."""
    is_categorical: bool = False
    """Whether its source declares it so, as pandas and partition folders do."""
    is_repeated: bool = False
    """Whether some file has two columns of this name."""
    read_problem: ReadProblem | None = None
    """Why it cannot be read reliably, if it cannot."""
    notation: str | None = None
    """The notation in which it was parsed, if it comes from text."""
    missing: tuple[Code, ...] | None = None
    """Its codes for "missing", once they are known."""
    period_fields: list[Any] = field(default_factory=list)
    """Each way in which the files store it as a pandas period; None stands for any other type."""

    @property
    def kind(self) -> Kind:
        """The kind of its values. If the files disagree, the one that `Kind` lists first."""
        kinds = list(map(kind_of, self.types))
        return kinds[0] if len(kinds) == 1 else next((kind for kind in Kind if kind in kinds), Kind.EMPTY)

    @property
    def has_many_kinds(self) -> bool:
        return len(self.types) > 1 and len({kind_of(type_) for type_ in self.types}) > 1

    @property
    def is_boolean(self) -> bool:
        return bool(self.types) and all(map(pa.types.is_boolean, self.types))

    @property
    def type(self) -> Any:
        """A type that holds every file's values: text, if they disagree."""
        types = [pa.schema([("", type_)]) for type_ in self.types] or [pa.schema([("", pa.null())])]
        if not self.has_many_kinds:
            try:
                return pa.unify_schemas(types, promote_options="permissive")[0].type
            except pa.ArrowException:
                if self.kind is Kind.NUMBER:
                    return pa.float64()
        return pa.string()

    @property
    def period_field(self) -> Any:
        """The field of a column that is the same kind of pandas period in every file, or else None."""
        first = self.period_fields[0] if self.period_fields and len(self.types) == 1 else None
        return first if first and all(other and other.equals(first, True) for other in self.period_fields) else None

    @property
    def format(self) -> ColumnFormat:
        type_ = "boolean" if self.is_boolean else _VALUE_TYPES.get(self.kind, "text")
        return _shared_format(type_, self.notation, self.missing or ())

    def inherit(self, source: Column) -> None:
        """Copy what is known of `source`, an input column that a query passed through as this one."""
        self.is_partition, self.is_index = source.is_partition, source.is_index
        self.is_categorical, self.missing = source.is_categorical, source.missing
        if self.kind is source.kind:
            self.read_problem, self.notation = source.read_problem, source.notation

    def require_readable(self) -> None:
        """Raise `InputError` if the column cannot be read reliably."""
        if self.read_problem:
            raise InputError(self.read_problem.message)

    def require_unique_name(self) -> None:
        """Raise `InputError` if a file has two columns of this name."""
        if self.is_repeated:
            self.require_readable()

    def require_one_kind(self) -> None:
        """Raise `InputError` if the files disagree on its kind, as with numbers in one and text in another."""
        if self.has_many_kinds:
            first, second, *_ = {kind_of(type_): type_ for type_ in self.types}.values()
            raise InputError(
                f"Column {self.name!r} is {kind_of(first).value} ({first}) in {self.types[first]} but "
                f"{kind_of(second).value} ({second}) in {self.types[second]}. Make the files agree, or leave the "
                "column out with --exclude."
            )


def leaves(schema: Any, origin: str, logical_names: Mapping[str, str] | None = None) -> dict[str, Leaf]:
    """Flatten an Arrow schema to its columns by name, with a struct's fields as `struct.field`.

    Of columns that share a name, the last is kept. `origin` names the file in errors. With `logical_names` (see
    `InputFile`), columns take those names, and any that have none are dropped.
    """
    if len(schema) > MAX_COLUMNS:
        raise InputError(f"{origin} has {len(schema):,} columns, over the limit of {MAX_COLUMNS:,}.")
    if logical_names is None:
        return {".".join(leaf.path): leaf for leaf in _leaves(schema, ())}
    by_id = any(key.startswith("#") for key in logical_names)
    stored = (
        (f"#{int(field_id)}" if by_id and field_id else ".".join(leaf.path), leaf)
        for leaf in _leaves(schema, ())
        for field_id in [(leaf.field.metadata or {}).get(b"PARQUET:field_id")]
    )
    return {logical_names[key]: leaf for key, leaf in stored if key in logical_names}


def repeated_names(schema: Any, origin: str) -> dict[str, ReadProblem]:
    """Find the column names that occur more than once in `schema`, each with its error message."""
    counts = Counter(".".join(leaf.path) for leaf in _leaves(schema, ()))
    return {name: repeated_name(name, origin) for name, count in counts.items() if count > 1}


def repeated_name(name: str, origin: str) -> ReadProblem:
    """Describe the problem of `origin` having two columns called `name`."""
    return ReadProblem(
        f"{origin} has two columns named {name!r}. Rename one, or leave them out with --exclude '{name}*'."
    )


def pandas_style_metadata(indexes: Sequence[str], categorical: Sequence[str]) -> dict[str, str]:
    """Make schema metadata that marks index and categorical columns, in the layout that pandas uses for its own."""
    columns = [{"field_name": name, "pandas_type": "categorical"} for name in categorical]
    return {"shoalwork": json.dumps({"index_columns": indexes, "columns": columns})}


def unify_schemas(
    footers: Sequence[Footer], spellings: Sequence[str]
) -> tuple[dict[str, Column], list[dict[str, FieldPath]]]:
    """Merge the schemas of a table's files. Names that loosely match one of `spellings` take that spelling.

    Returns
    -------
    columns
        The table's columns, by name.
    paths
        For each file, where it stores each column that it has. Consecutive files of one schema share one dict.
    """
    columns: dict[str, Column] = {}
    paths: list[dict[str, FieldPath]] = []
    for previous, footer in zip([None, *footers], footers, strict=False):
        paths.append(paths[-1] if _have_same_schema(previous, footer) else _add_columns(columns, footer, spellings))
    for footer in footers:
        _add_file_details(columns, footer.file)
    for footer, file_paths in zip(footers, paths, strict=True):
        # A Delta Lake or Iceberg schema already says that a column added later is missing from the earlier rows.
        if len(file_paths) < len(columns) and footer.metadata.num_rows and footer.file.logical_names is None:
            for name in columns.keys() - file_paths.keys() - footer.file.partition.keys():
                columns[name].absent_from.append(footer.file.name)
    for column in columns.values():
        if column.has_many_kinds and not column.is_partition:
            _ignore_all_null_files(column, footers, paths)
    if footers and footers[0].file.logical_names:
        order = {name: position for position, name in enumerate(footers[0].file.logical_names.values())}
        columns = dict(sorted(columns.items(), key=lambda item: order.get(item[0], len(order))))
    return columns, paths


def column_chunks(footer: Footer, index: int) -> Iterator[Any]:
    """Yield the metadata of the file's `index`-th leaf column in each row group that has rows."""
    return (group.column(index) for group in footer.groups if group.num_rows)


def chunk_indexes(footer: Footer) -> dict[str, int]:
    """Map each leaf column's dotted path to its position among a row group's column chunks."""
    schema = footer.metadata.schema
    return {schema.column(index).path: index for index in range(len(schema))}


def _leaves(fields: Any, parent_path: FieldPath) -> Iterator[Leaf]:
    for child in fields:
        path, type_ = (*parent_path, child.name), storage_type(child.type)
        if pa.types.is_struct(type_) and not is_spark_vector(type_) and extension_of(child) != INTERVAL:
            yield from _leaves(type_, path)
        else:
            yield Leaf(path, plain_type(child), child)


def _have_same_schema(previous: Footer | None, footer: Footer) -> bool:
    names = footer.file.logical_names
    # Field ids are in the metadata.
    return bool(
        previous and previous.file.logical_names is names and footer.schema.equals(previous.schema, names is not None)
    )


def _add_columns(columns: dict[str, Column], footer: Footer, spellings: Sequence[str]) -> dict[str, FieldPath]:
    """Merge one file's schema into `columns`, and return where the file stores each of them."""
    stored = leaves(footer.schema, footer.file.name, footer.file.logical_names)
    names = match_names(list(stored), list(dict.fromkeys((*spellings, *columns))))
    metadata = footer.schema.metadata or {}
    declared = json.loads(metadata.get(b"shoalwork") or metadata.get(b"pandas", "{}"))
    indexes = declared.get("index_columns", [])
    categorical = {
        entry.get("field_name") for entry in declared.get("columns", []) if entry["pandas_type"] == "categorical"
    }
    repeated = repeated_names(footer.schema, footer.file.name) if len(stored) < footer.metadata.num_columns else {}
    for name, leaf in stored.items():
        column = columns.setdefault(names[name], Column(names[name]))
        column.is_index |= name in indexes or name.startswith("__index_level_")
        column.is_categorical |= name in categorical
        if name in repeated:
            column.is_repeated, column.read_problem = True, repeated[name]
        elif kind_of(leaf.type) is not Kind.EMPTY:
            column.types.setdefault(leaf.type, footer.file.name)
            if pa.types.is_timestamp(leaf.type):
                column.period_fields.append(leaf.field if extension_of(leaf.field) == PERIOD else None)
    return {
        names[name]: leaf.path
        for name, leaf in stored.items()
        if name not in repeated and (pa.types.is_null(leaf.type) or kind_of(leaf.type) is not Kind.EMPTY)
    }


def _add_file_details(columns: dict[str, Column], file: InputFile) -> None:
    """Merge into `columns` what a footer does not hold: parsing problems, notations and partition keys."""
    for name, column in columns.items() if file.read_problems or file.notations else ():
        column.read_problem = column.read_problem or file.read_problems.get(normalize_name(name))
        column.notation = column.notation or file.notations.get(normalize_name(name))
    for key, value in file.partition.items():
        column = columns.setdefault(key, Column(key, is_categorical=file.logical_names is None))
        column.is_partition = True
        if value is not None and not column.types:
            column.types[partition_type(value)] = file.name


def _ignore_all_null_files(column: Column, footers: Sequence[Footer], paths: list[dict[str, FieldPath]]) -> None:
    """Treat files in which the column is all null as lacking it, because writers give such a column any type."""
    column.types = {}
    for position, footer in enumerate(footers):
        if path := paths[position].get(column.name):
            index = chunk_indexes(footer).get(".".join(path))
            if index is not None and not any(map(_has_values, column_chunks(footer, index))):
                paths[position] = {
                    name: field_path for name, field_path in paths[position].items() if name != column.name
                }
            elif not pa.types.is_null(type_ := leaves(footer.schema, footer.file.name)[".".join(path)].type):
                column.types.setdefault(type_, footer.file.name)


def _has_values(chunk: Any) -> bool:
    return not chunk.is_stats_set or chunk.statistics.null_count != chunk.num_values
