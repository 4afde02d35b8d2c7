"""Batches of text cells as batches of values, without the totals and footnotes at their end."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow.compute as pc

from shoalwork.engine.memory_backend import thread_map
from shoalwork.engine.progress import Progress
from shoalwork.tables.parsing.columns import TextColumn
from shoalwork.tables.parsing.footers import is_footnote, is_labelled_total, is_total

Cells = list[Any]
"""One Arrow array for each column."""


class RowParser:
    def __init__(self, columns: Sequence[TextColumn], origin: str, progress: Progress) -> None:
        self._columns, self._origin, self._progress = columns, origin, progress
        self._rows, self._sums = 0, [0.0] * len(columns)

    def values(self, batches: Iterable[Cells]) -> Iterator[list[Any]]:
        held: Cells | None = None
        for cells in batches:
            yield from self._parse(held) if held else ()
            held = cells
        while held and len(held[0]) and is_footnote(last := [column[-1].as_py() for column in held]):
            self._progress.warn(f"The footnote {''.join(filter(None, last))[:40]!r} in {self._origin} is left out.")
            held = [column[:-1] for column in held]
        if held and len(held[0]):
            yield from self._ending_labelled(held) if is_labelled_total(last) else self._ending_unlabelled(held, last)

    def _ending_labelled(self, cells: Cells) -> Iterator[list[Any]]:
        """A label may stand in a column of numbers, so these rows are judged before they are parsed."""
        end = len(cells[0]) - 1
        while end and is_labelled_total([column[end - 1].as_py() for column in cells]):
            end -= 1
        yield from self._parse([column[:end] for column in cells])
        for row in ([column[at : at + 1] for column in cells] for at in range(end, len(cells[0]))):
            if not self._is_total([cell[0].as_py() for cell in row], self._beside_sums(row), self._rows):
                yield from self._parse(row)

    def _ending_unlabelled(self, cells: Cells, last: list[str | None]) -> Iterator[list[Any]]:
        (arrays,) = self._parse(cells)
        ends = ((own[-1].as_py(), total) for own, total in zip(arrays, self._sums, strict=True) if total)
        pairs = [(value, total - value) for value, total in ends if isinstance(value, int | float)]
        yield [own[:-1] for own in arrays] if self._is_total(last, pairs, self._rows - 1) else arrays

    def _is_total(self, row: list[str | None], values_and_sums: list[tuple[float, float]], n_rows: int) -> bool:
        if found := n_rows > 0 and is_total(row, values_and_sums, n_rows):
            self._progress.warn(f"A last row of {self._origin} is left out, as it sums up the others.")
        return found

    def _parse(self, cells: Cells) -> Iterator[list[Any]]:
        if len(cells[0]):
            yield thread_map(lambda at: self._parse_column(at, cells[at]), range(len(cells)))
            self._rows += len(cells[0])

    def _parse_column(self, at: int, cells: Any) -> Any:
        values = self._columns[at].read(cells, self._origin, self._rows)
        if self._columns[at].readings[0].type == "number":
            self._sums[at] += pc.sum(values).as_py() or 0
        return values

    def _beside_sums(self, row: Cells) -> list[tuple[float, float]]:
        pairs = []
        for column, cell, total in zip(self._columns, row, self._sums, strict=True):
            # A sum may need marks that the rows above did not.
            numeric = (reading for reading in column.readings if total and reading.type == "number")
            value = next(filter(None, (column.attempt(reading, cell) for reading in numeric)), None)
            pairs += [(value[0].as_py(), total)] if value and value[0].is_valid else []
        return pairs
