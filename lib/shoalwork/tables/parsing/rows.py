"""Batches of text cells as batches of values, without the totals and footnotes at their end."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow.compute as pc

from shoalwork.engine.memory import on_threads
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
            end = len(held[0]) - 1
            while (
                end > 0 and is_labelled_total([column[end - 1].as_py() for column in held]) and is_labelled_total(last)
            ):
                end -= 1
            yield from self._parse([column[:end] for column in held])
            for row in ([column[at : at + 1] for column in held] for at in range(end, len(held[0]))):
                if self._rows and is_total([cell[0].as_py() for cell in row], self._beside_sums(row), self._rows):
                    self._progress.warn(f"A last row of {self._origin} is left out, as it sums up the others.")
                else:
                    yield from self._parse(row)

    def _parse(self, cells: Cells) -> Iterator[list[Any]]:
        if len(cells[0]):
            yield on_threads(lambda at: self._parse_column(at, cells[at]), range(len(cells)))
            self._rows += len(cells[0])

    def _parse_column(self, at: int, cells: Any) -> Any:
        values = self._columns[at].read(cells, self._origin, self._rows)
        if self._columns[at].readings[0].type == "number":
            self._sums[at] += pc.sum(values).as_py() or 0
        return values

    def _beside_sums(self, row: Cells) -> list[tuple[float, float]]:
        pairs = []
        for column, cell, total in zip(self._columns, row, self._sums, strict=True):
            # A label may stand in a column of numbers, and a sum may need marks that the rows above did not.
            numeric = (reading for reading in column.readings if total and reading.type == "number")
            value = next(filter(None, (column.attempt(reading, cell) for reading in numeric)), None)
            pairs += [(value[0].as_py(), total)] if value and value[0].is_valid else []
        return pairs
