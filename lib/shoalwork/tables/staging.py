"""Writing scratch Parquet files, so that a job has one way to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shoalwork.engine.places import remote
from shoalwork.tables.arrow_types import storable, storable_field

PREVIEW_BYTES = 2**24
_GROUP_VALUES = 2**21


def group_rows(columns: int) -> int:
    return max(2048, _GROUP_VALUES // max(1, columns))


def sink(path: Path) -> Any:
    # Arrow writes its own files without the GIL.
    return path.open("wb") if remote(path) else pa.OSFile(str(path), "wb")


@contextmanager
def scratch_writer(path: Path, schema: Any) -> Iterator[Any]:
    texts = [field.name for field in schema if pa.types.is_string(field.type) or pa.types.is_large_string(field.type)]
    with sink(path) as file, pq.ParquetWriter(file, schema, compression="none", use_dictionary=texts) as writer:
        yield writer


def write_batches(path: Path, batches: Any, most_bytes: int | None = None) -> bool:
    """Write a `RecordBatchReader` of any types, in row groups of even size. Say whether all of it was written."""
    schema = pa.schema(map(storable_field, batches.schema), batches.schema.metadata)
    names = [name or f"column {index + 1}" for index, name in enumerate(schema.names)]
    schema = pa.schema((field.with_name(name) for field, name in zip(schema, names, strict=True)), schema.metadata)
    written = 0
    with scratch_writer(path, schema) as writer:
        for table in _row_groups(batches):
            if most_bytes and written >= most_bytes:
                return False
            if not table.schema.equals(schema):
                columns = map(storable, table.columns, table.schema, schema.types)
                table = pa.Table.from_arrays(list(columns), schema=schema)
            writer.write_table(table, len(table))
            written += sum(map(_size, table.to_batches()))
    return True


def _size(batch: Any) -> int:
    return int(pa.ipc.get_record_batch_size(batch))  # in older PyArrow, `nbytes` fails on views


def _row_groups(batches: Any) -> Iterator[Any]:
    """Small batches are joined, and large ones cut."""
    held: list[Any] = []
    rows = most_rows = 0
    for batch in filter(len, batches):
        most_rows = most_rows or group_rows(max(batch.num_columns, _size(batch) // (8 * len(batch))))
        while rows + len(batch) >= most_rows:
            yield pa.Table.from_batches([*held, batch.slice(0, most_rows - rows)])
            batch, held, rows = batch.slice(most_rows - rows), [], 0
        held.append(batch)
        rows += len(batch)
    if rows:
        yield pa.Table.from_batches(held)
