"""A text file's data rows, as batches of trimmed cells with nulls for the empty ones. No row may get lost here."""

import csv
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from glob import escape
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow.compute as pc

from shoalwork.engine.memory_backend import thread_map
from shoalwork.engine.progress import Progress
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.arrow.batch import place_in
from shoalwork.tables.arrow.batch_bytes import batch_bytes, resized
from shoalwork.tables.arrow.numbers import null_mask
from shoalwork.tables.csv.dialect import LONGEST_LINE, Dialect
from shoalwork.tables.csv.layout import Layout, Row
from shoalwork.tables.parsing.readings import trimmed
from shoalwork.tables.parsing.rows import Cells
from shoalwork.tables.parsing.words import NUMBER
from shoalwork.tables.sources.staging import group_rows
from shoalwork.tables.sql.connection import complaint, scanned_batches

# DuckDB drops all that follows a quote that is never closed, and this last line with it.
_END_MARK = "(end_of_file)"


class QuoteError(InputError):
    """The file's quotes cannot all be around cells."""


@dataclass(frozen=True)
class TextFile:
    path: Path
    origin: str
    dialect: Dialect
    layout: Layout
    first_rows: list[Row]
    trusts_quotes: bool

    def cells(self, connection: Any, progress: Progress) -> Iterator[Cells]:
        width, first_row = len(self.layout.names), 0
        skip, header = sum(map(any, self.first_rows[: self.layout.start])), self.layout.header[:1]
        for cells in self._filled_rows(connection, max(width, *map(len, self.first_rows)) + 1, skip, progress):
            cells = _without_row(cells, self.first_rows[header[0]]) if header else cells  # of files joined end to end
            if long := [pc.index(own.is_valid(), True).as_py() for own in cells[width:] if own.null_count < len(own)]:
                raise InputError(
                    f"There are more cells in {place_in(self.origin, first_row + min(long))} than in its header. Put "
                    f"quotes around text that holds {self.dialect.delimiter!r}, or give --delimiter or --header."
                )
            if len(cells[0]):
                yield cells[:width]
            first_row += len(cells[0])

    def _filled_rows(self, connection: Any, width: int, skip: int, progress: Progress) -> Iterator[Cells]:
        with self.path.open("a", encoding="utf-8", newline="") as file:
            file.write(f"\n{_END_MARK}\n")
        ended = False
        try:
            relation = connection.read_csv(
                escape(str(self.path)),
                auto_detect=False,
                header=False,
                columns={f"c{index}": "VARCHAR" for index in range(width)},
                delimiter=self.dialect.delimiter,
                quotechar=self.dialect.quote,
                escapechar=self.dialect.escape or self.dialect.quote,
                null_padding=True,
                parallel=False,
                hive_partitioning=False,
                max_line_size=LONGEST_LINE,
                buffer_size=4 * LONGEST_LINE,
            )
            batches = resized(scanned_batches(connection, relation), group_rows(width), 2 * batch_bytes(width))
            for batch in _read_ahead(batches):
                if not self.trusts_quotes and any(map(self._holds_rows, _rows_of_many_lines(batch.columns))):
                    raise self._quote_error()
                cells = thread_map(trimmed, batch.columns)
                ended = cells[0][-1:].to_pylist() == [_END_MARK]
                filled = _filled(cells := [column[:-1] for column in cells] if ended else cells)
                filled, skip = filled[skip:], max(0, skip - len(filled))
                if len(filled) and filled[-1] - filled[0] >= len(filled):
                    progress.warn(f"Rows with no value at all are skipped in {self.origin}, and not counted.")
                    yield [column.take(filled) for column in cells]
                elif len(filled):
                    yield [column[filled[0] : filled[-1] + 1] for column in cells]
        except (duckdb.Error, OSError) as error:
            kind = QuoteError if "quote" in (reason := complaint(error)) else InputError
            raise kind(f"Cannot read {self.origin} as CSV: {reason}. Mend that line, or give --quote.") from None
        if not ended:
            raise self._quote_error()

    def _holds_rows(self, row: Row) -> bool:
        """Whether a quote has swallowed lines that are rows by themselves."""
        width, delimiter = len(self.layout.names), self.dialect.delimiter
        lines = [line.split(delimiter) for line in delimiter.join(row[:width]).split("\n") if line.strip()]
        numeric = [at for at in self.layout.numeric if at < width]
        whole = (line for line in lines if len(line) == width)
        fits = [
            own for own in whole if 2 * sum(bool(NUMBER.fullmatch(own[at].strip())) for at in numeric) > len(numeric)
        ]
        return len(fits) > max(1, len(lines) / 2)

    def _quote_error(self) -> QuoteError:
        line = 0
        with suppress(csv.Error):
            for line, row in self.dialect.records(self.path):  # noqa: B007
                if any("\n" in cell for cell in row) and self._holds_rows(row):
                    break
        return QuoteError(
            f"Cannot read {self.origin} as CSV: a quote on line {line:,} is not closed there, and swallows the rows "
            "below. Mend that line, or say what quotes a cell with --quote none or --quote '\"'."
        )


def _read_ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """DuckDB parses the next batch while this one is converted."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _rows_of_many_lines(cells: Cells) -> Iterator[Row]:
    broken = [own for own in cells if own.buffers()[2] and (np.frombuffer(own.buffers()[2], np.uint8) == 10).any()]
    if broken:
        picked = reduce(pc.or_kleene, (pc.match_substring(own, "\n") for own in broken))
        for row in zip(*(own.filter(picked).to_pylist() for own in cells), strict=True):
            yield [cell or "" for cell in row]


def _filled(cells: Cells) -> Array:
    """The positions of the rows that hold any value."""
    is_empty = null_mask(cells[0])
    for column in cells[1:] if is_empty.any() else ():
        is_empty = is_empty & null_mask(column)
    return np.flatnonzero(~is_empty)


def _without_row(cells: Cells, row: Row) -> Cells:
    if all(NUMBER.fullmatch(cell) for cell in row if cell):  # a row of data may hold the same numbers
        return cells
    same = None
    for column, cell in zip(cells, row, strict=False):
        if (
            cell
            and not (
                same := pc.equal(column, cell) if same is None else pc.and_(same, pc.equal(column, cell))
            ).true_count
        ):
            return cells
    return [column.filter(pc.invert(pc.fill_null(same, False))) for column in cells]
