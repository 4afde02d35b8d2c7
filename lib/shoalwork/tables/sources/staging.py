"""Writing scratch Parquet files, so that a job has one way to read."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shoalwork.engine.filesystem import is_remote
from shoalwork.tables.arrow.batch_bytes import batch_bytes, group_batches, plain_bytes
from shoalwork.tables.arrow.types import storable, storable_field

PREVIEW_BYTES = 2**24
VECTOR_ROWS = 2048
"""The fewest rows that DuckDB works on at a time."""
_GROUP_VALUES = 2**21
_SCRATCH_KEY = b"shoalwork.scratch"


def group_rows(n_columns: int) -> int:
    """Return the number of rows in a row group of a scratch file with this many columns."""
    return max(VECTOR_ROWS, _GROUP_VALUES // max(1, n_columns))


def sink(path: Path) -> Any:
    """Open a local or remote file for Arrow to write to."""
    # Arrow writes its own files without the GIL.
    return path.open("wb") if is_remote(path) else pa.OSFile(str(path), "wb")


@contextmanager
def atomic_write(path: Path, drafts: Path) -> Iterator[Any]:
    """Open a file for writing that appears at `path` only once it is complete.

    A worker that was given up for dead may still be writing, so each attempt has a separate file in `drafts`.
    """
    draft = path if is_remote(path) else drafts / uuid.uuid4().hex  # an object store shows only whole objects
    with sink(draft) as file:
        yield file
    if draft is not path:
        draft.replace(path)


def is_scratch(schema: Any) -> bool:
    """Whether a file with this Arrow schema was written by `scratch_writer`."""
    return _SCRATCH_KEY in (schema.metadata or {})


@contextmanager
def scratch_writer(path: Path, schema: Any) -> Iterator[Any]:
    """Open an uncompressed `ParquetWriter` whose file is marked as a scratch file."""
    texts = [field.name for field in schema if pa.types.is_string(field.type) or pa.types.is_large_string(field.type)]
    schema = schema.with_metadata({**(schema.metadata or {}), _SCRATCH_KEY: b""})
    with (
        atomic_write(path, path.parent) as file,
        pq.ParquetWriter(file, schema, compression="none", use_dictionary=texts) as writer,
    ):
        yield writer


def write_table(path: Path, table: Any) -> None:
    """Write an Arrow table of storable types as a scratch file."""
    with scratch_writer(path, table.schema) as writer:
        writer.write_table(table, group_rows(table.num_columns))


def write_batches(path: Path, batches: Any, max_bytes: int | None = None) -> bool:
    """Write a `RecordBatchReader` of any types to a scratch Parquet file, in row groups of even size.

    It stops once `max_bytes` have been written. Return whether all the rows were.
    """
    schema = pa.schema(map(storable_field, batches.schema), batches.schema.metadata)
    names = [name or f"column {index + 1}" for index, name in enumerate(schema.names)]
    schema = pa.schema((field.with_name(name) for field, name in zip(schema, names, strict=True)), schema.metadata)
    written = 0
    with scratch_writer(path, schema) as writer:
        for table in _row_groups(batches):
            if max_bytes and written >= max_bytes:
                return False
            if not table.schema.equals(schema):
                columns = map(storable, table.columns, table.schema, schema.types, strict=True)
                table = pa.Table.from_arrays(list(columns), schema=schema)
            writer.write_table(table, len(table))
            written += sum(map(plain_bytes, table.to_batches()))
    return True


def _row_groups(batches: Any) -> Iterator[Any]:
    """Yield an Arrow table for each row group, joining small batches and cutting large ones."""
    non_empty = filter(len, batches)
    if (first := next(non_empty, None)) is not None:
        max_rows = group_rows(max(first.num_columns, plain_bytes(first) // (8 * len(first))))
        runs = group_batches(chain([first], non_empty), max_rows, 2 * batch_bytes(first.num_columns))
        yield from map(pa.Table.from_batches, runs)
