"""Reading one Parquet file: its footer, and any run of its rows."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.caching import BaseCache
from fsspec.spec import AbstractBufferedFile

from shoalwork.engine.blocks import starts_of
from shoalwork.engine.places import without_credentials
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError
from shoalwork.tables.arrow_types import plain
from shoalwork.tables.batch_bytes import resized
from shoalwork.tables.column_chunks import STREAM_BUFFER_BYTES, ColumnChunks
from shoalwork.tables.files import InputFile, staged_file

FieldPath = tuple[str, ...]
"""A column's name, followed by those of the struct fields that lead to its values."""

_MOST_PREFETCHED_BYTES, _REMOTE_BUFFERS_BYTES = 2**26, 2**24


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

    @cached_property
    def group_starts(self) -> list[int]:
        return starts_of(self.group_rows)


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
    is_part: bool = False
    """Whether it is a part of a row group that is too large for one block."""
    copy: Path | None = None
    """An Arrow stream of just these rows."""

    def stored(self, names: Iterable[str]) -> list[str]:
        """The dotted paths of those of the columns `names` that the file has."""
        return list(dict.fromkeys(".".join(self.paths[name]) for name in names if name in self.paths))


@retried
def read_footer(file: InputFile) -> Footer:
    with _opened(file) as source:
        parquet = _parquet_file(source)
        return Footer(file, parquet.metadata, parquet.schema_arrow)


def read_batches(
    piece: Piece, names: Sequence[str], batch_rows: int, as_stored: Collection[str] = (), *, prefetch: bool = True
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each batch's length and plain Arrow arrays. Columns that the file lacks are left out."""
    paths = {name: piece.paths[name] for name in names if name in piece.paths}
    if not paths:
        yield from ((min(batch_rows, left), {}) for left in range(piece.rows, 0, -batch_rows))
        return
    for batch in stored_batches(piece, piece.stored(names), batch_rows, prefetch):
        yield len(batch), {name: column_at(batch, path, name in as_stored) for name, path in paths.items()}


def stored_batches(piece: Piece, stored: list[str], batch_rows: int, prefetch: bool = True) -> Iterator[Any]:
    """Record batches of at most `batch_rows` rows, and of fewer if the rows are long."""
    if piece.copy and piece.copy.exists():
        with staged_file(piece.copy, piece.file.name).open() as source:
            yield from pa.ipc.open_stream(source)
        return
    skip, left = piece.skip, piece.rows
    with _opened(piece.file) as source:
        for batch in _decoded(source, piece, stored, batch_rows, prefetch):
            if skip >= len(batch):
                skip -= len(batch)
                continue
            batch, skip = batch.slice(skip, left), 0
            yield batch
            left -= len(batch)
            if not left:
                return
    if left:
        raise InputError(f"{piece.file.name} has fewer rows than its footer said. Run again once it is complete.")


def _decoded(source: Any, piece: Piece, stored: list[str], batch_rows: int, prefetch: bool) -> Iterator[Any]:
    parquet = _parquet_file(source)
    chunks = ColumnChunks(parquet.metadata, stored)
    if prefetch and not piece.file.is_local:
        parquet = _remote_parquet_file(source, parquet.metadata, chunks, piece.groups)
    if rows := chunks.fixed_rows:
        yield from parquet.iter_batches(min(batch_rows, rows), piece.groups, stored, use_threads=False)
        return
    reads = (
        parquet.iter_batches(min(batch_rows, chunks.rows_to_read(source, group)), [group], stored, use_threads=False)
        for group in piece.groups
    )
    yield from resized(chain.from_iterable(reads), batch_rows, chunks.most_bytes)


def column_at(batch: Any, path: FieldPath, as_stored: bool = False) -> Any:
    array, field = batch.column(path[0]), batch.field(path[0])
    for name in path[1:]:
        array = getattr(array, "storage", array)
        # Unlike `field`, `flatten` carries a null struct's nulls down.
        array, field = array.flatten()[array.type.get_field_index(name)], array.type.field(name)
    return getattr(array, "storage", array) if as_stored else plain(array, field)


def _parquet_file(source: Any, metadata: Any = None, buffer_bytes: int = STREAM_BUFFER_BYTES) -> Any:
    """Without a buffer, all the chunks that a read needs are fetched at once."""
    return pq.ParquetFile(
        source,
        metadata=metadata,
        pre_buffer=not buffer_bytes,
        buffer_size=buffer_bytes,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # nanoseconds would wrap around outside 1677 to 2262
    )


def _remote_parquet_file(source: Any, metadata: Any, chunks: ColumnChunks, groups: Sequence[int]) -> Any:
    """Requests are slow, so they are as large as memory allows."""
    if chunks.compressed_bytes(groups) <= _MOST_PREFETCHED_BYTES:
        return _parquet_file(source, metadata, 0)
    if isinstance(source, AbstractBufferedFile) and source.cache.name in ("readahead", "bytes"):
        # The columns take turns, so what fsspec read ahead for one would be dropped for the next.
        source.cache = BaseCache(source.blocksize, source.cache.fetcher, source.size)
    return _parquet_file(source, metadata, max(STREAM_BUFFER_BYTES, _REMOTE_BUFFERS_BYTES // len(chunks)))


@contextmanager
def _opened(file: InputFile) -> Iterator[Any]:
    try:
        with file.open() as source:
            yield source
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
