"""Parquet files as one table, and its division into blocks."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Number
from pathlib import Path
from typing import Any

from shoalwork.engine.blocks import part_count
from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.heads import first_values
from shoalwork.tables.options import TableFormat
from shoalwork.tables.parquet.column_chunks import chunks_of
from shoalwork.tables.parquet.reader import FieldPath, FileSlice, Footer, read_footer
from shoalwork.tables.schema import Column, chunk_indexes, column_chunks, unify_schemas
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sources.staging import group_rows, is_scratch

_MIN_BLOCK_BYTES = 2**23
_MAX_BLOCK_BYTES = 2**26
_AMPLE_BLOCKS = 16
# Splitting a row group takes a copy, or decoding some of it twice, so only very large groups are split.
_MAX_UNSPLIT_GROUP_BYTES = 2**27
# Labelling takes some 40 bytes a row, however narrow the rows are.
MAX_BLOCK_ROWS = 2**21
_MAX_FILES_IN_BLOCK = 256


@dataclass(frozen=True)
class BlockSpec:
    """Which rows of which files make one block. It holds no data, so it is cheap to send to a worker."""

    slices: tuple[FileSlice, ...]
    """The block's rows, in order. Small files share a block, and a large one is spread over several."""
    start: int
    """The position of the block's first row in the whole table."""

    @property
    def n_rows(self) -> int:
        return sum(file_slice.n_rows for file_slice in self.slices)


class Table:
    """A list of Parquet files, seen as one table with one set of columns.

    Making a table reads only the files' footers. Its rows are those of `files`, in order. Its columns are the union
    of theirs, so a file may lack a column, or store it under another type or spelling.

    Parameters
    ----------
    files
        Parquet files. Input in any other format has been converted already.
    spellings
        Preferred column names. A stored name that differs from one only in case or spacing takes that spelling.

    Attributes
    ----------
    footers
        The Parquet metadata of each file.
    columns
        What is known of each column, by name. A struct's fields are columns too, named `struct.field`.
    n_rows
        The number of rows in all the files.
    """

    def __init__(
        self,
        files: Sequence[InputFile],
        spellings: Sequence[str] = (),
        format_: TableFormat | None = None,
        is_preview: bool = False,
        scratch: Path | None = None,
    ) -> None:
        self.scratch = scratch
        """A folder for copies of huge row groups."""
        self.is_preview = is_preview
        """Whether passes over its values may stop after the first rows."""
        self.format = format_ or TableFormat()
        """How its text was laid out, if it comes from text."""
        with ThreadPoolExecutor(1 if all(file.is_local for file in files) else 16) as pool:
            self.footers: list[Footer] = list(pool.map(read_footer, files))
        self.columns: dict[str, Column]
        # Files of one schema share one dict of paths, so its `id` serves as a cache key below.
        self.columns, self._paths = unify_schemas(self.footers, spellings)
        self._extremes: dict[str, set[Any] | None] = {}
        self.n_rows = sum(sum(footer.group_rows) for footer in self.footers)

    def require_rows(self) -> None:
        """Raise `InputError` if the table is empty."""
        if len(self.footers) == 1 and not self.columns:
            raise InputError(f"{self.footers[0].file.name} is empty. There is nothing to cluster.")
        if not self.n_rows:
            raise InputError(f"The input has 0 rows in {len(self.footers):,} file(s). There is nothing to cluster.")

    def block_specs(self, names: Sequence[str], row_bytes: int, n_inputs: int, max_rows: int | None) -> list[BlockSpec]:
        """Divide the table's rows into consecutive blocks, for reading the columns `names`.

        Small row groups are joined, and only very large ones are split. The boundaries do not depend on `names`, so
        calls that differ only in that give blocks of the same rows.

        Parameters
        ----------
        row_bytes
            The size of one row of the matrix that will be made from a block.
        n_inputs
            The number of input columns that the matrix is made from.
        max_rows
            The most rows in a block. None is for a pass that streams batches and holds no block: it splits no
            row group.
        """
        n_bytes = self.n_rows * row_bytes
        preferred_bytes = max(n_bytes // part_count(n_bytes // _MIN_BLOCK_BYTES + 1, _AMPLE_BLOCKS), _MIN_BLOCK_BYTES)
        target_rows = max(1, min(preferred_bytes, _MAX_BLOCK_BYTES) // row_bytes)
        target_rows = min(target_rows, max_rows or target_rows)
        scratch_rows = group_rows(max(n_inputs, row_bytes // 8) if max_rows else n_inputs)
        max_part_rows = max_rows and max(1, min(max_rows, _MAX_UNSPLIT_GROUP_BYTES // row_bytes))
        specs: list[BlockSpec] = []
        slices: list[FileSlice] = []
        start = n_rows = 0
        for file_slice in self._row_group_slices(names, scratch_rows, max_part_rows):
            if slices and (n_rows + file_slice.n_rows > target_rows or len(slices) == _MAX_FILES_IN_BLOCK):
                specs.append(BlockSpec(tuple(slices), start))
                slices, start, n_rows = [], start + n_rows, 0
            n_rows += file_slice.n_rows
            if slices and slices[-1].file is file_slice.file and not (file_slice.is_part or slices[-1].is_part):
                file_slice = _joined(slices.pop(), file_slice)
            slices.append(file_slice)
        return [*specs, BlockSpec(tuple(slices), start)]

    def file_slices(self, names: Sequence[str]) -> Iterator[FileSlice]:
        """Yield one slice of all the rows of each file that has any, for reading the columns `names`."""
        for footer, paths in self._footers_and_paths(names):
            if n_rows := sum(footer.group_rows):
                yield _make_slice(footer, paths, 0, n_rows)

    @retried
    def head(self, names: Sequence[str]) -> dict[str, list[Batch]]:
        """Read the first thousand or so values of each column in `names`, however many nulls come before them.

        Each column gets its own list of batches, which hold only that column.
        """
        return first_values(self._row_group_slices(names, self.n_rows, None), names) if names else {}

    def first_row_bytes(self, names: Sequence[str]) -> int:
        """Estimate the decoded size of a row of the columns `names`, from the metadata of the first row group."""
        for footer, paths in self._footers_and_paths(names):
            for group, n_rows in enumerate(footer.group_rows):
                if n_rows:
                    return (
                        chunks_of(footer.metadata, list(map(".".join, paths.values()))).min_decoded_bytes(group)
                        // n_rows
                    )
        return 0

    def footer_extremes(self, name: str) -> set[Any] | None:
        """Return the set of every row group's minimum and maximum; None if any is unrecorded or is not a number."""
        if name not in self._extremes:
            statistics = [stats for stats in self.footer_statistics(name) if stats is None or stats.num_values]
            try:
                is_known = all(
                    stats is not None and stats.has_min_max and isinstance(stats.min, Number) for stats in statistics
                )
            except NotImplementedError:  # older PyArrow, for decimals that are stored as integers
                is_known = False
            self._extremes[name] = (
                {extreme for stats in statistics for extreme in (stats.min, stats.max)} if is_known else None
            )
        return self._extremes[name]

    def footer_count(self, name: str) -> int | None:
        """Count the column's non-null values from the footers; None if a footer does not say."""
        statistics = list(self.footer_statistics(name))
        is_known = statistics and all(stats and stats.has_null_count for stats in statistics)
        return sum(stats.num_values for stats in statistics) if is_known else None

    def footer_statistics(self, name: str) -> Iterator[Any]:
        """Yield the column's Parquet statistics for each row group of the files that have it; None where absent."""
        for footer, paths, indexes in zip(self.footers, self._paths, self._chunk_indexes, strict=True):
            if name in paths:
                index = indexes.get(".".join(paths[name]))
                yield from [None] if index is None else (chunk.statistics for chunk in column_chunks(footer, index))

    @cached_property
    def _chunk_indexes(self) -> list[dict[str, int]]:
        by_layout: dict[int, dict[str, int]] = {}
        for footer, paths in zip(self.footers, self._paths, strict=True):
            if id(paths) not in by_layout:
                by_layout[id(paths)] = chunk_indexes(footer)
        return [by_layout[id(paths)] for paths in self._paths]

    def _footers_and_paths(self, names: Sequence[str]) -> Iterator[tuple[Footer, dict[str, FieldPath]]]:
        """Yield every file's footer, with the paths of those columns in `names` that it has."""
        wanted: dict[int, dict[str, FieldPath]] = {}
        for footer, paths in zip(self.footers, self._paths, strict=True):
            if id(paths) not in wanted:
                wanted[id(paths)] = {name: paths[name] for name in names if name in paths}
            yield footer, wanted[id(paths)]

    def _row_group_slices(self, names: Sequence[str], scratch_rows: int, max_rows: int | None) -> Iterator[FileSlice]:
        """Yield a slice for each row group, or even parts of it if it has more than `max_rows` rows.

        A scratch file counts as groups of `scratch_rows`, because its real ones depend on unused columns.
        """
        for footer, paths in self._footers_and_paths(names):
            file_rows, is_scratch_file = sum(footer.group_rows), is_scratch(footer.schema)
            starts = range(0, file_rows, max(1, scratch_rows)) if is_scratch_file else footer.group_starts
            for start, end in pairwise([*starts, file_rows]):
                n_rows = end - start
                n_parts = -(-n_rows // (max_rows or max(n_rows, 1)))
                for part in range(n_parts):
                    first, stop = start + n_rows * part // n_parts, start + n_rows * (part + 1) // n_parts
                    yield _make_slice(footer, paths, first, stop, is_part=n_parts > 1 and not is_scratch_file)


def _make_slice(footer: Footer, paths: dict[str, FieldPath], first: int, stop: int, is_part: bool = False) -> FileSlice:
    """Make the slice of a file's rows from `first` up to `stop`."""
    starts = footer.group_starts
    groups = range(bisect_right(starts, first) - 1, bisect_left(starts, stop))
    return FileSlice(
        footer.file,
        paths,
        tuple(groups),
        first - starts[groups[0]],
        stop - first,
        footer.file.first_row + first,
        is_part,
    )


def _joined(first: FileSlice, second: FileSlice) -> FileSlice:
    """One slice in place of two that follow each other in a file. They may share a row group, which is listed once."""
    groups = first.groups + (second.groups[1:] if second.groups[0] == first.groups[-1] else second.groups)
    return FileSlice(first.file, first.paths, groups, first.skip, first.n_rows + second.n_rows, first.first_row)
