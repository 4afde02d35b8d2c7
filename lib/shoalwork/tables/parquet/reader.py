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
from shoalwork.tables.arrow.batch_bytes import resize_batches
from shoalwork.tables.arrow.types import to_plain
from shoalwork.tables.parquet.column_chunks import STREAM_BUFFER_BYTES, ColumnChunks, chunks_of, dictionary_leaves
from shoalwork.tables.sources.files import InputFile, staged_file

FieldPath = tuple[str, ...]
"""A column's name, followed by those of the struct fields that lead to its values."""

_MAX_PREFETCHED_BYTES, _REMOTE_BUFFERS_BYTES = 2**26, 2**24


@dataclass(frozen=True)
class Footer:
    """The metadata of one Parquet file."""

    file: InputFile
    metadata: Any
    """PyArrow's `FileMetaData`."""
    schema: Any
    """The file's Arrow schema."""

    @cached_property
    def groups(self) -> list[Any]:
        """The metadata of each row group."""
        return [self.metadata.row_group(group) for group in range(self.metadata.num_row_groups)]

    @property
    def group_rows(self) -> list[int]:
        """The number of rows in each row group."""
        return [group.num_rows for group in self.groups]

    @cached_property
    def group_starts(self) -> list[int]:
        """The position in the file of each row group's first row."""
        return starts_of(self.group_rows)


@dataclass(frozen=True)
class FileSlice:
    """Which consecutive rows of one Parquet file to read, and where the file stores their columns. It holds no data.

    In a file with row groups of 100 rows, rows 150 to 249 are `groups=(1, 2), skip=50, n_rows=100, first_row=150`.
    """

    file: InputFile
    paths: dict[str, FieldPath]
    """Where the file stores each wanted column that it has, by the column's name in the table."""
    groups: tuple[int, ...]
    """The indices of the row groups that hold the rows."""
    skip: int
    """The number of rows in the first of `groups` that come before the slice."""
    n_rows: int
    first_row: int
    """The position of the slice's first row in the file."""
    is_part: bool = False
    """Whether it is a part of a row group that is too large for one block."""
    copies: tuple[Path, ...] = ()
    """Scratch Arrow streams of just these rows, one for each band of columns. If they exist, they are read instead."""

    def stored_paths(self, names: Iterable[str]) -> list[str]:
        """Return the dotted paths in the file of the columns `names`, leaving out those that it lacks."""
        return list(dict.fromkeys(".".join(self.paths[name]) for name in names if name in self.paths))


@retried
def read_footer(file: InputFile) -> Footer:
    """Read a Parquet file's metadata, and none of its rows."""
    with _opened(file) as source:
        parquet = _parquet_file(source)
        return Footer(file, parquet.metadata, parquet.schema_arrow)


def read_batches(
    file_slice: FileSlice,
    names: Sequence[str],
    batch_rows: int,
    as_stored: Collection[str] = (),
    *,
    prefetch: bool = True,
    in_bands: bool = False,
) -> Iterator[Batch]:
    """Decode the columns `names` of a slice, as batches of plain Arrow arrays. Any that the file lacks are left out.

    Parameters
    ----------
    batch_rows
        The number of rows to decode at a time. Batches are shorter if rows are long.
    as_stored
        Columns to leave in their stored Arrow type, rather than convert to a plain one.
    prefetch
        Whether to fetch a remote file in large requests, which is wasteful if only the first rows will be used.
    in_bands
        Whether a wide table may be read a few columns (a band) at a time, to save memory. The rows then come once
        for each band.
    """
    paths = {name: file_slice.paths[name] for name in names if name in file_slice.paths}
    if not paths:
        for first in range(0, file_slice.n_rows, batch_rows):
            yield Batch(
                min(batch_rows, file_slice.n_rows - first), {}, file_slice.file.name, file_slice.first_row + first
            )
        return
    for first, batch in stored_batches(file_slice, file_slice.stored_paths(names), batch_rows, prefetch, in_bands):
        if not first:  # a new band starts
            band = set(batch.schema.names)
            band_paths = {name: path for name, path in paths.items() if path[0] in band}
        arrays = {name: column_at(batch, path, name in as_stored) for name, path in band_paths.items()}
        yield Batch(len(batch), arrays, file_slice.file.name, file_slice.first_row + first)


def stored_batches(
    file_slice: FileSlice, paths: list[str], batch_rows: int, prefetch: bool = True, in_bands: bool = False
) -> Iterator[tuple[int, Any]]:
    """Yield (position in the slice, Arrow record batch) pairs for the dotted `paths`, with names and types as stored.

    The position starts again at 0 for each band. The other parameters are those of `read_batches`.
    """
    if file_slice.copies and file_slice.copies[0].exists():
        for path in file_slice.copies:
            with staged_file(path, file_slice.file.name).open() as source:
                yield from _trim_to_slice(pa.ipc.open_stream(source), replace(file_slice, skip=0))
        return
    with _opened(file_slice.file) as source:
        parquet = _parquet_file(source)
        chunks = chunks_of(parquet.metadata, paths)
        for band in chunks.in_bands(file_slice.groups[0]) if in_bands else [chunks]:
            if prefetch and not file_slice.file.is_local:
                parquet = _remote_parquet_file(source, parquet.metadata, band, file_slice.groups)
            yield from _trim_to_slice(_decode_groups(source, parquet, band, file_slice.groups, batch_rows), file_slice)


def _trim_to_slice(batches: Iterable[Any], file_slice: FileSlice) -> Iterator[tuple[int, Any]]:
    """Trim batches that start where the slice's row groups do to its rows. Yield (position in the slice, batch)."""
    first = -file_slice.skip
    for batch in batches:
        if first + len(batch) > 0:
            yield max(first, 0), batch.slice(max(-first, 0), file_slice.n_rows - max(first, 0))
        if (first := first + len(batch)) >= file_slice.n_rows:
            return
    raise InputError(f"{file_slice.file.name} has fewer rows than its footer said. Run again once it is complete.")


def _decode_groups(
    source: Any, parquet: Any, chunks: ColumnChunks, groups: Sequence[int], batch_rows: int
) -> Iterable[Any]:
    """Decode row groups as record batches of at most `batch_rows` rows and about `chunks.max_bytes`."""

    def read(n_rows: int, groups: Sequence[int]) -> Iterator[Any]:
        yield from parquet.iter_batches(min(batch_rows, n_rows), groups, chunks.paths, use_threads=False)

    if chunks.fixed_rows:
        return read(chunks.fixed_rows, groups)
    dictionaries = dictionary_leaves(parquet.schema_arrow)
    reads = (read(chunks.rows_to_read(source, group, dictionaries), [group]) for group in groups)
    return resize_batches(chain.from_iterable(reads), batch_rows, chunks.max_bytes)


def column_at(batch: Any, path: FieldPath, as_stored: bool = False) -> Any:
    """Return the array at `path` in a record batch, converted to its plain type unless `as_stored`."""
    array, field = batch.column(path[0]), batch.field(path[0])
    for name in path[1:]:
        array = getattr(array, "storage", array)
        # Unlike `field`, `flatten` carries a null struct's nulls down.
        array, field = array.flatten()[array.type.get_field_index(name)], array.type.field(name)
    return getattr(array, "storage", array) if as_stored else to_plain(array, field)


def _parquet_file(source: Any, metadata: Any = None, buffer_bytes: int = STREAM_BUFFER_BYTES) -> Any:
    """Open a `ParquetFile`. If `buffer_bytes` is 0, all the chunks that a read needs are fetched at once."""
    return pq.ParquetFile(
        source,
        metadata=metadata,
        pre_buffer=not buffer_bytes,
        buffer_size=buffer_bytes,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # nanoseconds would wrap around outside 1677 to 2262
    )


def _remote_parquet_file(source: Any, metadata: Any, chunks: ColumnChunks, groups: Sequence[int]) -> Any:
    """Open a `ParquetFile` that makes requests as large as memory allows, because each one is slow."""
    if isinstance(source, AbstractBufferedFile) and source.cache.name in ("readahead", "bytes"):
        # Arrow knows which bytes it needs. What fsspec read ahead for one column would be dropped for the next.
        source.cache = BaseCache(source.blocksize, source.cache.fetcher, source.size)
    is_small = chunks.compressed_bytes(groups) <= _MAX_PREFETCHED_BYTES
    return _parquet_file(
        source, metadata, 0 if is_small else max(STREAM_BUFFER_BYTES, _REMOTE_BUFFERS_BYTES // len(chunks))
    )


@contextmanager
def _opened(file: InputFile) -> Iterator[Any]:
    """Open a file, check afterwards that it has not changed, and turn errors in reading it into `InputError`."""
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
