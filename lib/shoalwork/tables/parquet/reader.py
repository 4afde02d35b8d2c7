"""Reading one Parquet file: its footer, and any run of its rows."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.caching import BaseCache
from fsspec.spec import AbstractBufferedFile

from shoalwork.engine.blocks import starts_of
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError, one_line
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.arrow.batch_bytes import resized
from shoalwork.tables.arrow.types import plain
from shoalwork.tables.parquet.column_chunks import STREAM_BUFFER_BYTES, ColumnChunks, chunks_of, dictionary_leaves
from shoalwork.tables.sources.files import InputFile, staged_file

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
class FileSlice:
    """`rows` consecutive rows of a file, which start `skip` rows into `groups`."""

    file: InputFile
    paths: dict[str, FieldPath]
    """Where this file keeps each of the table's columns that it has."""
    groups: tuple[int, ...]
    skip: int
    n_rows: int
    first_row: int
    is_part: bool = False
    """Whether it is a part of a row group that is too large for one block."""
    copies: tuple[Path, ...] = ()
    """Arrow streams of just these rows, one for each band of columns."""

    def stored(self, names: Iterable[str]) -> list[str]:
        """The dotted paths of those of the columns `names` that the file has."""
        return list(dict.fromkeys(".".join(self.paths[name]) for name in names if name in self.paths))


@retried
def read_footer(file: InputFile) -> Footer:
    with _opened(file) as source:
        parquet = _parquet_file(source)
        return Footer(file, parquet.metadata, parquet.schema_arrow)


def read_batches(
    piece: FileSlice,
    names: Sequence[str],
    batch_rows: int,
    as_stored: Collection[str] = (),
    *,
    prefetch: bool = True,
    in_bands: bool = False,
) -> Iterator[Batch]:
    """Batches of plain Arrow arrays. Columns that the file lacks are left out.

    With `in_bands`, a wide table's rows come several times over, each time with some of the columns.
    """
    paths = {name: piece.paths[name] for name in names if name in piece.paths}
    if not paths:
        for first in range(0, piece.n_rows, batch_rows):
            yield Batch(min(batch_rows, piece.n_rows - first), {}, piece.file.name, piece.first_row + first)
        return
    for first, batch in stored_batches(piece, piece.stored(names), batch_rows, prefetch, in_bands):
        if not first:
            band = set(batch.schema.names)
            own = {name: path for name, path in paths.items() if path[0] in band}
        arrays = {name: column_at(batch, path, name in as_stored) for name, path in own.items()}
        yield Batch(len(batch), arrays, piece.file.name, piece.first_row + first)


def stored_batches(
    piece: FileSlice, stored: list[str], batch_rows: int, prefetch: bool = True, in_bands: bool = False
) -> Iterator[tuple[int, Any]]:
    """Record batches of `batch_rows` rows, or fewer if those are long, each after its position in the piece."""
    if piece.copies and piece.copies[0].exists():
        for path in piece.copies:
            with staged_file(path, piece.file.name).open() as source:
                yield from _numbered(pa.ipc.open_stream(source), replace(piece, skip=0))
        return
    with _opened(piece.file) as source:
        parquet = _parquet_file(source)
        chunks = chunks_of(parquet.metadata, stored)
        for band in chunks.in_bands(piece.groups[0]) if in_bands else [chunks]:
            if prefetch and not piece.file.is_local:
                parquet = _remote_parquet_file(source, parquet.metadata, band, piece.groups)
            yield from _numbered(_decoded(source, parquet, band, piece.groups, batch_rows), piece)


def _numbered(batches: Iterable[Any], piece: FileSlice) -> Iterator[tuple[int, Any]]:
    """The piece's rows, from batches that start where its row groups do."""
    first = -piece.skip
    for batch in batches:
        if first + len(batch) > 0:
            yield max(first, 0), batch.slice(max(-first, 0), piece.n_rows - max(first, 0))
        if (first := first + len(batch)) >= piece.n_rows:
            return
    raise InputError(f"{piece.file.name} has fewer rows than its footer said. Run again once it is complete.")


def _decoded(source: Any, parquet: Any, chunks: ColumnChunks, groups: Sequence[int], batch_rows: int) -> Iterable[Any]:
    def read(n_rows: int, groups: Sequence[int]) -> Iterator[Any]:
        yield from parquet.iter_batches(min(batch_rows, n_rows), groups, chunks.paths, use_threads=False)

    if chunks.fixed_rows:
        return read(chunks.fixed_rows, groups)
    dictionaries = dictionary_leaves(parquet.schema_arrow)
    reads = (read(chunks.rows_to_read(source, group, dictionaries), [group]) for group in groups)
    return resized(chain.from_iterable(reads), batch_rows, chunks.most_bytes)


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
    if isinstance(source, AbstractBufferedFile) and source.cache.name in ("readahead", "bytes"):
        # Arrow knows which bytes it needs. What fsspec read ahead for one column would be dropped for the next.
        source.cache = BaseCache(source.blocksize, source.cache.fetcher, source.size)
    is_small = chunks.compressed_bytes(groups) <= _MOST_PREFETCHED_BYTES
    return _parquet_file(
        source, metadata, 0 if is_small else max(STREAM_BUFFER_BYTES, _REMOTE_BUFFERS_BYTES // len(chunks))
    )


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
        raise InputError(
            f"Cannot read {file.name} as Parquet: {one_line(error)}. If it has another format, give it that format's "
            "suffix; if it is cut short or damaged, write it again."
        ) from None
