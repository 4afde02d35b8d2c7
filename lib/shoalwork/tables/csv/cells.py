"""Reading the data rows of a text file as batches of strings, without ever losing a row silently."""

import csv
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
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
from shoalwork.tables.arrow.batch import describe_file_row
from shoalwork.tables.arrow.batch_bytes import batch_bytes, resize_batches
from shoalwork.tables.arrow.numbers import null_mask
from shoalwork.tables.csv.dialect import MAX_LINE_LENGTH, Dialect
from shoalwork.tables.csv.layout import Layout, Row
from shoalwork.tables.parsing.parsers import trim_cells
from shoalwork.tables.parsing.rows import Cells
from shoalwork.tables.parsing.tokens import NUMBER
from shoalwork.tables.sources.staging import group_rows
from shoalwork.tables.sql.connection import duckdb_message, scanned_batches

# Appended as a last line to detect an unclosed quote: DuckDB silently drops all that follows one, this line included.
_END_MARK = "(end_of_file)"


class QuoteError(InputError):
    """The file's quotes are unbalanced, so it cannot be split into cells."""


@dataclass(frozen=True)
class TextFile:
    """A local UTF-8 copy of a delimited file, with its detected dialect and layout."""

    path: Path
    origin: str
    """The name of the original file, for messages."""
    dialect: Dialect
    layout: Layout
    first_rows: list[Row]
    """The sample that the layout was detected from, including any title and header."""
    trusts_quotes: bool
    """Whether the user gave --quote. If not, multi-line cells are checked for swallowed rows."""

    @property
    def header_row(self) -> Row:
        """The header's first row, which repeats where files were concatenated, or no cells."""
        return self.first_rows[self.layout.header[0]] if self.layout.header else []

    def continued_in(self, path: Path) -> TextFile:
        """The same table, for later rows in another file, which starts with data."""
        return replace(self, path=path, layout=replace(self.layout, start=0))

    def cells(self, connection: Any, progress: Progress) -> Iterator[Cells]:
        """Yield the data rows in batches of trimmed strings, with nulls for empty cells.

        Repeats of the header's first row are dropped. A row with more cells than the header raises `InputError`.
        """
        n_columns, first_row = len(self.layout.names), 0
        n_skipped = sum(map(any, self.first_rows[: self.layout.start]))
        for cells in self._nonempty_rows(
            connection, max(n_columns, *map(len, self.first_rows)) + 1, n_skipped, progress
        ):
            cells = drop_repeated_header(cells, self.header_row)
            if overlong_rows := [
                pc.index(column.is_valid(), True).as_py()
                for column in cells[n_columns:]
                if column.null_count < len(column)
            ]:
                raise InputError(
                    f"There are more cells in {describe_file_row(self.origin, first_row + min(overlong_rows))} than "
                    f"in its header. Put quotes around text that holds {self.dialect.delimiter!r}, or give "
                    "--delimiter or --header."
                )
            if len(cells[0]):
                yield cells[:n_columns]
            first_row += len(cells[0])

    def _nonempty_rows(self, connection: Any, n_columns: int, n_skipped: int, progress: Progress) -> Iterator[Cells]:
        """Yield batches of the rows that hold any value, apart from the first `n_skipped` such rows."""
        with self.path.open("a", encoding="utf-8", newline="") as file:
            file.write(f"\n{_END_MARK}\n")
        saw_end_mark = False
        try:
            relation = connection.read_csv(
                escape(str(self.path)),
                auto_detect=False,
                header=False,
                columns={f"c{index}": "VARCHAR" for index in range(n_columns)},
                delimiter=self.dialect.delimiter,
                quotechar=self.dialect.quote,
                escapechar=self.dialect.escape or self.dialect.quote,
                null_padding=True,
                parallel=False,
                hive_partitioning=False,
                max_line_size=MAX_LINE_LENGTH,
                buffer_size=4 * MAX_LINE_LENGTH,
            )
            batches = resize_batches(
                scanned_batches(connection, relation), group_rows(n_columns), 2 * batch_bytes(n_columns)
            )
            for batch in _read_ahead(batches):
                if not self.trusts_quotes and any(map(self._has_swallowed_rows, _multiline_rows(batch.columns))):
                    raise self._quote_error()
                cells = thread_map(trim_cells, batch.columns)
                saw_end_mark = cells[0][-1:].to_pylist() == [_END_MARK]
                indices = nonempty_indices(cells := [column[:-1] for column in cells] if saw_end_mark else cells)
                indices, n_skipped = indices[n_skipped:], max(0, n_skipped - len(indices))
                if len(indices) and indices[-1] - indices[0] >= len(indices):
                    progress.warn(f"Rows with no value at all are skipped in {self.origin}, and not counted.")
                    yield [column.take(indices) for column in cells]
                elif len(indices):
                    yield [column[indices[0] : indices[-1] + 1] for column in cells]
        except (duckdb.Error, OSError) as error:
            error_type = QuoteError if "quote" in (reason := duckdb_message(error)) else InputError
            raise error_type(f"Cannot read {self.origin} as CSV: {reason}. Mend that line, or give --quote.") from None
        if not saw_end_mark:
            raise self._quote_error()

    def _has_swallowed_rows(self, row: Row) -> bool:
        """Whether most lines of a multi-line row look like rows of the table, which points to a stray quote."""
        n_columns, delimiter = len(self.layout.names), self.dialect.delimiter
        lines = [line.split(delimiter) for line in delimiter.join(row[:n_columns]).split("\n") if line.strip()]
        numeric = [col for col in self.layout.numeric if col < n_columns]
        complete_lines = (line for line in lines if len(line) == n_columns)
        data_lines = [
            line
            for line in complete_lines
            if 2 * sum(bool(NUMBER.fullmatch(line[col].strip())) for col in numeric) > len(numeric)
        ]
        return len(data_lines) > max(1, len(lines) / 2)

    def _quote_error(self) -> QuoteError:
        """Build the error for an unclosed quote, searching the file for the line that it is on."""
        line = 0
        with suppress(csv.Error):
            for line, row in self.dialect.records(self.path):  # noqa: B007
                if any("\n" in cell for cell in row) and self._has_swallowed_rows(row):
                    break
        return QuoteError(
            f"Cannot read {self.origin} as CSV: a quote on line {line:,} is not closed there, and swallows the rows "
            "below. Mend that line, or say what quotes a cell with --quote none or --quote '\"'."
        )


def _read_ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """Yield `batches`, letting DuckDB parse the next one in a thread while the caller converts this one."""
    with ThreadPoolExecutor(1) as reader:
        future = reader.submit(next, batches, None)
        while (batch := future.result()) is not None:
            future = reader.submit(next, batches, None)
            yield batch


def _multiline_rows(cells: Cells) -> Iterator[Row]:
    """Yield the rows in which a cell contains a line feed."""
    multiline_columns = [
        column for column in cells if column.buffers()[2] and (np.frombuffer(column.buffers()[2], np.uint8) == 10).any()
    ]
    if multiline_columns:
        is_multiline = reduce(pc.or_kleene, (pc.match_substring(column, "\n") for column in multiline_columns))
        for row in zip(*(column.filter(is_multiline).to_pylist() for column in cells), strict=True):
            yield [cell or "" for cell in row]


def nonempty_indices(cells: Cells) -> Array:
    """The positions of the rows that hold any value."""
    is_empty = null_mask(cells[0])
    for column in cells[1:] if is_empty.any() else ():
        is_empty = is_empty & null_mask(column)
    return np.flatnonzero(~is_empty)


def drop_repeated_header(cells: Cells, header: Row) -> Cells:
    """Drop the rows that match `header` in all of its non-empty cells."""
    if all(NUMBER.fullmatch(cell) for cell in header if cell):  # a row of data may hold the same numbers
        return cells
    is_header = None
    for column, cell in zip(cells, header, strict=False):
        if (
            cell
            and not (
                is_header := pc.equal(column, cell) if is_header is None else pc.and_(is_header, pc.equal(column, cell))
            ).true_count
        ):
            return cells
    return [column.filter(pc.invert(pc.fill_null(is_header, False))) for column in cells]
