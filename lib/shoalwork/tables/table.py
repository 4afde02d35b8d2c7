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

from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError
from shoalwork.tables.arrow.batch import Batch
from shoalwork.tables.heads import first_values
from shoalwork.tables.options import TableFormat
from shoalwork.tables.parquet.column_chunks import chunks_of
from shoalwork.tables.parquet.reader import FieldPath, FileSlice, Footer, read_footer
from shoalwork.tables.schema import Column, chunk_indexes, column_chunks, unify
from shoalwork.tables.sources.files import InputFile
from shoalwork.tables.sources.staging import group_rows, is_scratch

_SMALLEST_BLOCK_BYTES = 2**23
_LARGEST_BLOCK_BYTES = 2**26
_PREFERRED_BLOCK_COUNT = 16
# Splitting a row group takes a copy, or decoding some of it twice, so only very large groups are split.
_LARGEST_WHOLE_GROUP_BYTES = 2**27
# Labelling takes some 40 bytes a row, however narrow the rows are.
MAX_BLOCK_ROWS = 2**21
_MOST_FILES_IN_BLOCK = 256


@dataclass(frozen=True)
class BlockSpec:
    """The pieces of files that make one block, and the position of its first row in the table."""

    slices: tuple[FileSlice, ...]
    start: int

    @property
    def n_rows(self) -> int:
        return sum(piece.n_rows for piece in self.slices)


class Table:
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
        """Whether its first rows are enough to judge it by."""
        self.format = format_ or TableFormat()
        """How its text was laid out, if it comes from text."""
        with ThreadPoolExecutor(1 if all(file.is_local for file in files) else 16) as pool:
            self.footers: list[Footer] = list(pool.map(read_footer, files))
        self.columns: dict[str, Column]
        self.columns, self._paths = unify(self.footers, spellings)
        self._extremes: dict[str, set[Any] | None] = {}
        self.n_rows = sum(sum(footer.group_rows) for footer in self.footers)

    def require_rows(self) -> None:
        if len(self.footers) == 1 and not self.columns:
            raise InputError(f"{self.footers[0].file.name} is empty. There is nothing to cluster.")
        if not self.n_rows:
            raise InputError(f"The input has 0 rows in {len(self.footers):,} file(s). There is nothing to cluster.")

    def block_specs(self, names: Sequence[str], row_bytes: int, columns: int, most_rows: int | None) -> list[BlockSpec]:
        """Divide the table into blocks, for reading the columns `names`.

        The blocks follow from the row groups, and from the `row_bytes` that are made of so many `columns`. They
        have at most `most_rows`. None is for a pass that holds no block, and splits no row group.
        """
        preferred = self.n_rows * row_bytes // _PREFERRED_BLOCK_COUNT
        usual_rows = max(1, min(max(preferred, _SMALLEST_BLOCK_BYTES), _LARGEST_BLOCK_BYTES) // row_bytes)
        usual_rows = min(usual_rows, most_rows or usual_rows)
        scratch_rows = group_rows(max(columns, row_bytes // 8) if most_rows else columns)
        part_rows = most_rows and max(1, min(most_rows, _LARGEST_WHOLE_GROUP_BYTES // row_bytes))
        spans: list[BlockSpec] = []
        pieces: list[FileSlice] = []
        start = n_rows = 0
        for piece in self._group_pieces(names, scratch_rows, part_rows):
            if pieces and (n_rows + piece.n_rows > usual_rows or len(pieces) == _MOST_FILES_IN_BLOCK):
                spans.append(BlockSpec(tuple(pieces), start))
                pieces, start, n_rows = [], start + n_rows, 0
            n_rows += piece.n_rows
            if pieces and pieces[-1].file is piece.file and not (piece.is_part or pieces[-1].is_part):
                last = pieces.pop()
                groups = last.groups + piece.groups[piece.groups[0] == last.groups[-1] :]
                piece = FileSlice(last.file, last.paths, groups, last.skip, last.n_rows + piece.n_rows, last.first_row)
            pieces.append(piece)
        return [*spans, BlockSpec(tuple(pieces), start)]

    def pieces(self, names: Sequence[str]) -> Iterator[FileSlice]:
        """Each file's rows, for reading the columns `names`."""
        for footer, paths in self._files_with(names):
            if n_rows := sum(footer.group_rows):
                yield _piece(footer, paths, 0, n_rows)

    @retried
    def head(self, names: Sequence[str]) -> dict[str, list[Batch]]:
        """The first thousand or so values of each of `names`, however far down they are, in batches of one column."""
        return first_values(self._group_pieces(names, self.n_rows, None), names) if names else {}

    def first_row_bytes(self, names: Sequence[str]) -> int:
        """What a row of the columns `names` takes once decoded, on average in the first row group."""
        for footer, paths in self._files_with(names):
            for group, n_rows in enumerate(footer.group_rows):
                if n_rows:
                    return chunks_of(footer.metadata, list(map(".".join, paths.values()))).least_bytes(group) // n_rows
        return 0

    def footer_extremes(self, name: str) -> set[Any] | None:
        """The least and the greatest number of every row group; None if a footer does not say."""
        if name not in self._extremes:
            groups = [own for own in self.footer_statistics(name) if own is None or own.num_values]
            try:
                known = all(own is not None and own.has_min_max and isinstance(own.min, Number) for own in groups)
            except NotImplementedError:  # older PyArrow, for decimals that are stored as integers
                known = False
            self._extremes[name] = {end for own in groups for end in (own.min, own.max)} if known else None
        return self._extremes[name]

    def footer_count(self, name: str) -> int | None:
        """How many values are not null; None if a footer does not say."""
        groups = list(self.footer_statistics(name))
        known = groups and all(own and own.has_null_count for own in groups)
        return sum(own.num_values for own in groups) if known else None

    def footer_statistics(self, name: str) -> Iterator[Any]:
        """The column's statistics in each row group of the files that have it; None where there are none."""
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

    def _files_with(self, names: Sequence[str]) -> Iterator[tuple[Footer, dict[str, FieldPath]]]:
        wanted: dict[int, dict[str, FieldPath]] = {}
        for footer, paths in zip(self.footers, self._paths, strict=True):
            if id(paths) not in wanted:
                wanted[id(paths)] = {name: paths[name] for name in names if name in paths}
            yield footer, wanted[id(paths)]

    def _group_pieces(self, names: Sequence[str], scratch_rows: int, most_rows: int | None) -> Iterator[FileSlice]:
        """A scratch file counts as groups of `scratch_rows`, because its real ones depend on unused columns."""
        for footer, paths in self._files_with(names):
            total, is_ours = sum(footer.group_rows), is_scratch(footer.schema)
            starts = range(0, total, max(1, scratch_rows)) if is_ours else footer.group_starts
            for start, end in pairwise([*starts, total]):
                n_rows = end - start
                parts = -(-n_rows // (most_rows or max(n_rows, 1)))
                for part in range(parts):
                    first, stop = start + n_rows * part // parts, start + n_rows * (part + 1) // parts
                    yield _piece(footer, paths, first, stop, is_part=parts > 1 and not is_ours)


def _piece(footer: Footer, paths: dict[str, FieldPath], first: int, stop: int, is_part: bool = False) -> FileSlice:
    starts = footer.group_starts
    groups = range(bisect_right(starts, first) - 1, bisect_left(starts, stop))
    return FileSlice(footer.file, paths, tuple(groups), first - starts[groups[0]], stop - first, first, is_part)
