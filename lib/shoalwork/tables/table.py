"""Parquet files as one table, and its division into blocks."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Number
from typing import Any

from shoalwork.engine.retrying import retried
from shoalwork.errors import InputError
from shoalwork.tables.arrow_types import Kind, kind_of
from shoalwork.tables.batch import Batch
from shoalwork.tables.files import InputFile
from shoalwork.tables.numbers import list_lengths
from shoalwork.tables.options import TableFormat
from shoalwork.tables.parquet import FieldPath, Footer, Piece, read_batches, read_footer
from shoalwork.tables.schema import Column, chunk_indexes, column_chunks, unify

_SMALLEST_BLOCK_BYTES = 2**23
_LARGEST_BLOCK_BYTES = 2**26
_PREFERRED_BLOCK_COUNT = 16
# Each part of a split row group decodes the rows before it again, so only very large groups are split.
_LARGEST_WHOLE_GROUP_BYTES = 2**27
_MOST_FILES_IN_BLOCK = 256
_HEAD_ROWS = 2048


@dataclass(frozen=True)
class Span:
    """The pieces of files that make one block, and the position of its first row in the table."""

    pieces: tuple[Piece, ...]
    start: int

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)


class Table:
    def __init__(
        self,
        files: Sequence[InputFile],
        spellings: Sequence[str] = (),
        format_: TableFormat | None = None,
        is_preview: bool = False,
    ) -> None:
        self.is_preview = is_preview
        """Whether its first rows are enough to judge it by."""
        self.format = format_ or TableFormat()
        """How its text was laid out, if it comes from text."""
        with ThreadPoolExecutor(1 if all(file.is_local for file in files) else 16) as pool:
            self.footers: list[Footer] = list(pool.map(read_footer, files))
        self.columns: dict[str, Column]
        self.columns, self._paths = unify(self.footers, spellings)
        self._extremes: dict[str, set[Any] | None] = {}
        self.rows = sum(sum(footer.group_rows) for footer in self.footers)

    def require_rows(self) -> None:
        if len(self.footers) == 1 and not self.columns:
            raise InputError(f"{self.footers[0].file.name} is empty. There is nothing to cluster.")
        if not self.rows:
            raise InputError(f"The input has 0 rows in {len(self.footers):,} file(s). There is nothing to cluster.")

    def spans(self, names: Sequence[str], row_bytes: int) -> list[Span]:
        """Divide the table into blocks, by the data alone, for reading the columns `names`."""
        preferred = self.rows * row_bytes // _PREFERRED_BLOCK_COUNT
        most_rows = max(1, min(max(preferred, _SMALLEST_BLOCK_BYTES), _LARGEST_BLOCK_BYTES) // row_bytes)
        spans: list[Span] = []
        pieces: list[Piece] = []
        start = rows = 0
        for piece in self._group_pieces(names, max(1, _LARGEST_WHOLE_GROUP_BYTES // row_bytes)):
            if pieces and (rows + piece.rows > most_rows or len(pieces) == _MOST_FILES_IN_BLOCK):
                spans.append(Span(tuple(pieces), start))
                pieces, start, rows = [], start + rows, 0
            rows += piece.rows
            if pieces and pieces[-1].file is piece.file and not (piece.streamed or pieces[-1].streamed):
                last = pieces.pop()
                piece = Piece(
                    last.file, last.paths, last.groups + piece.groups, 0, last.rows + piece.rows, last.first_row
                )
            pieces.append(piece)
        return [*spans, Span(tuple(pieces), start)]

    @retried
    def head(self, names: Sequence[str]) -> dict[str, list[Batch]]:
        """The first thousand or so values of each of `names`, however far down they are, in batches of one column."""
        found: dict[str, list[Batch]] = {name: [] for name in names}
        lacking = dict.fromkeys(names, _HEAD_ROWS // 2)
        for piece in self._group_pieces(names, None) if names else ():
            first_row, wanted = piece.first_row, [name for name in lacking if name in piece.paths]
            for rows, arrays in read_batches(replace(piece, streamed=True), wanted, _HEAD_ROWS):
                for name in lacking.keys() & arrays.keys():
                    if count := _count_values(arrays[name]):
                        found[name].append(Batch(rows, {name: arrays[name]}, piece.file.name, first_row))
                        lacking[name] -= count
                lacking = {name: count for name, count in lacking.items() if count > 0 and len(found[name]) < 64}
                first_row += rows
                if lacking.keys().isdisjoint(wanted):
                    break
            if not lacking:
                break
        return found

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

    def _group_pieces(self, names: Sequence[str], most_rows: int | None) -> Iterator[Piece]:
        wanted: dict[int, dict[str, FieldPath]] = {}
        for footer, paths in zip(self.footers, self._paths, strict=True):
            if id(paths) not in wanted:
                wanted[id(paths)] = {name: paths[name] for name in names if name in paths}
            first_row = 0
            for group, rows in enumerate(footer.group_rows):
                parts = -(-rows // (most_rows or max(rows, 1)))
                for part in range(parts):
                    skip, stop = rows * part // parts, rows * (part + 1) // parts
                    yield Piece(
                        footer.file, wanted[id(paths)], (group,), skip, stop - skip, first_row + skip, parts > 1
                    )
                first_row += rows


def _count_values(array: Any) -> int:
    is_list = kind_of(array.type) is Kind.VECTOR
    return int((list_lengths(array) > 0).sum() if is_list else len(array) - array.null_count)
