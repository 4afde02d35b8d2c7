"""Reading one Parquet file: its footer, and any run of its rows."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shoalwork.engine.places import without_credentials
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError
from shoalwork.tables.arrow_types import plain
from shoalwork.tables.files import InputFile

FieldPath = tuple[str, ...]
"""A column's name, followed by those of the struct fields that lead to its values."""

_STREAM_BUFFER_BYTES = 2**16


@dataclass(frozen=True)
class Footer:
    file: InputFile
    metadata: Any
    schema: Any

    @cached_property
    def groups(self) -> list[Any]:
        return [self.metadata.row_group(group) for group in range(self.metadata.num_row_groups)]

    @property
    def group_rows(self) -> list[int]:
        return [group.num_rows for group in self.groups]


@dataclass(frozen=True)
class Piece:
    """`rows` consecutive rows of a file, which start `skip` rows into `groups`."""

    file: InputFile
    paths: dict[str, FieldPath]
    """Where this file keeps each of the table's columns that it has."""
    groups: tuple[int, ...]
    skip: int
    rows: int
    first_row: int
    streamed: bool = False
    """Whether the row group is too large to hold."""


@retried
def read_footer(file: InputFile) -> Footer:
    with _opened(file, streamed=False) as parquet:
        return Footer(file, parquet.metadata, parquet.schema_arrow)


def read_batches(
    piece: Piece, names: Sequence[str], batch_rows: int, as_stored: Collection[str] = ()
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each batch's length and plain Arrow arrays. Columns that the file lacks are left out."""
    paths = {name: piece.paths[name] for name in names if name in piece.paths}
    if not paths:
        yield piece.rows, {}
        return
    stored = list(dict.fromkeys(".".join(path) for path in paths.values()))
    skip, left = piece.skip, piece.rows
    with _opened(piece.file, piece.streamed) as parquet:
        for batch in parquet.iter_batches(batch_rows, piece.groups, stored, use_threads=False):
            if skip >= len(batch):
                skip -= len(batch)
                continue
            batch, skip = batch.slice(skip, left), 0
            yield len(batch), {name: column_at(batch, path, name in as_stored) for name, path in paths.items()}
            left -= len(batch)
            if not left:
                return
    if left:
        raise InputError(f"{piece.file.name} has fewer rows than its footer said. Run again once it is complete.")


def column_at(batch: Any, path: FieldPath, as_stored: bool = False) -> Any:
    array, field = batch.column(path[0]), batch.field(path[0])
    for name in path[1:]:
        array = getattr(array, "storage", array)
        # Unlike `field`, `flatten` carries a null struct's nulls down.
        array, field = array.flatten()[array.type.get_field_index(name)], array.type.field(name)
    return getattr(array, "storage", array) if as_stored else plain(array, field)


@contextmanager
def _opened(file: InputFile, streamed: bool) -> Iterator[Any]:
    try:
        with file.open() as source:
            yield pq.ParquetFile(
                source,
                pre_buffer=not (streamed or file.is_local),
                buffer_size=_STREAM_BUFFER_BYTES if streamed or file.is_local else 0,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # nanoseconds would wrap around outside 1677 to 2262
            )
        file.require_unchanged()
    except pa.ArrowMemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        with suppress(OSError):
            file.require_unchanged()
        reason = without_credentials(" ".join(str(error).split())).rstrip(".")
        raise InputError(
            f"Cannot read {file.name} as Parquet: {reason}. If it has another format, give it that format's suffix; "
            "if it is cut short or damaged, write it again."
        ) from None
