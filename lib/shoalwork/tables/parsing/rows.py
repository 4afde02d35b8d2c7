"""Parsing batches of rows of text, leaving out the totals and footnotes at the end of a file."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow.compute as pc

from shoalwork.engine.memory_backend import thread_map
from shoalwork.engine.progress import Progress
from shoalwork.tables.parsing.trailing_rows import is_footnote, is_labelled_total, is_total
from shoalwork.tables.parsing.type_inference import TextColumn

Cells = list[Any]
"""One Arrow array for each column."""


def column_sum(column: TextColumn, values: Any) -> float:
    """Return the sum of a column's parsed values, or 0 if they are not numbers."""
    return pc.sum(values).as_py() or 0 if column.parsers[0].type == "number" else 0


class RowParser:
    """Parses the rows of one file, keeping each column's running sum so as to recognize a final row of totals."""

    def __init__(self, columns: Sequence[TextColumn], origin: str, progress: Progress) -> None:
        self._columns, self._origin, self._progress = columns, origin, progress
        self._n_rows, self._sums = 0, [0.0] * len(columns)

    def parse_batches(self, batches: Iterable[Cells]) -> Iterator[list[Any]]:
        """Yield each batch as one array of values for each column, leaving out trailing footnotes and totals."""
        pending: Cells | None = None
        for cells in batches:
            yield from self._parse(pending) if pending else ()
            pending = cells
        while pending and len(pending[0]) and is_footnote(last_row := [column[-1].as_py() for column in pending]):
            self._progress.warn(f"The footnote {''.join(filter(None, last_row))[:40]!r} in {self._origin} is left out.")
            pending = [column[:-1] for column in pending]
        if pending and len(pending[0]):
            yield from (
                self._parse_labelled_ending(pending)
                if is_labelled_total(last_row)
                else self._parse_unlabelled_ending(pending, last_row)
            )

    def parse_head(self, batches: Iterable[Cells]) -> Iterator[list[Any]]:
        """Do as `parse_batches` does, for rows that others will follow."""
        return (arrays for cells in batches for arrays in self._parse(cells))

    def skip(self, n_rows: int, sums: Sequence[float]) -> int:
        """Count in rows that were parsed elsewhere, and return the position of the first."""
        self._n_rows += n_rows
        self._sums = [total + more for total, more in zip(self._sums, sums, strict=True)]
        return self._n_rows - n_rows

    def _parse_labelled_ending(self, cells: Cells) -> Iterator[list[Any]]:
        """Parse a last batch that ends in rows labelled as totals.

        The label may stand in a column of numbers, so those rows are tested before they are parsed.
        """
        end = len(cells[0]) - 1
        while end and is_labelled_total([column[end - 1].as_py() for column in cells]):
            end -= 1
        yield from self._parse([column[:end] for column in cells])
        for row in ([column[index : index + 1] for column in cells] for index in range(end, len(cells[0]))):
            if not self._is_total([cell[0].as_py() for cell in row], self._pair_with_sums(row), self._n_rows):
                yield from self._parse(row)

    def _parse_unlabelled_ending(self, cells: Cells, last_row: list[str | None]) -> Iterator[list[Any]]:
        """Parse a last batch, and drop its last row if that holds the sums of the others."""
        (arrays,) = self._parse(cells)
        last_values = ((array[-1].as_py(), total) for array, total in zip(arrays, self._sums, strict=True) if total)
        pairs = [(value, total - value) for value, total in last_values if isinstance(value, int | float)]
        yield [array[:-1] for array in arrays] if self._is_total(last_row, pairs, self._n_rows - 1) else arrays

    def _is_total(self, row: list[str | None], values_and_sums: list[tuple[float, float]], n_rows: int) -> bool:
        """Whether `row` is a row of totals. Warns that it is left out if so."""
        if is_total_row := n_rows > 0 and is_total(row, values_and_sums, n_rows):
            self._progress.warn(f"A last row of {self._origin} is left out, as it sums up the others.")
        return is_total_row

    def _parse(self, cells: Cells) -> Iterator[list[Any]]:
        if len(cells[0]):
            yield thread_map(lambda index: self._parse_column(index, cells[index]), range(len(cells)))
            self._n_rows += len(cells[0])

    def _parse_column(self, index: int, cells: Any) -> Any:
        values = self._columns[index].parse(cells, self._origin, self._n_rows)
        self._sums[index] += column_sum(self._columns[index], values)
        return values

    def _pair_with_sums(self, row: Cells) -> list[tuple[float, float]]:
        """Pair each number in a batch of one row with its column's sum so far."""
        pairs = []
        for column, cell, total in zip(self._columns, row, self._sums, strict=True):
            # A sum may need marks that the rows above did not.
            numeric = (parser for parser in column.parsers if total and parser.type == "number")
            value = next(filter(None, (column.try_parse(parser, cell) for parser in numeric)), None)
            pairs += [(value[0].as_py(), total)] if value and value[0].is_valid else []
        return pairs
