"""Opening a UTF-8 text file: sampling its first rows to find out how to read the rest."""

import csv
from itertools import islice
from pathlib import Path

from shoalwork.errors import InputError
from shoalwork.tables.csv.cells import QuoteError, TextFile
from shoalwork.tables.csv.dialect import MAX_LINE_LENGTH, Dialect
from shoalwork.tables.csv.layout import Row, find_layout
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.parsing.trailing_rows import is_footnote
from shoalwork.tables.schema import MAX_COLUMNS

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 2**18


def open_text(path: Path, dialect: Dialect, options: ReadOptions, origin: str) -> TextFile | None:
    """Detect the layout of the file at `path`, and return it ready to read, or None if it is empty.

    A file whose columns are aligned with spaces or tabs is first rewritten in place, with commas.
    """
    if not any(map(any, rows := _first_rows(path, dialect, options, origin))):
        return None
    layout = find_layout(rows, options, origin)
    if dialect.delimiter == " " or (
        dialect.delimiter == "\t" and _is_tab_aligned(rows[layout.start :], len(layout.names))
    ):
        _rewrite_with_commas(path, dialect, layout.start, origin)
        return open_text(path, Dialect(","), options, origin)
    return TextFile(path, origin, dialect, layout, rows, trusts_quotes=options.quote is not None)


def _first_rows(path: Path, dialect: Dialect, options: ReadOptions, origin: str) -> list[Row]:
    """Read a sample of rows from the top of the file, fewer if they are wide."""
    rows: list[Row] = []
    n_leading_rows = (options.header if isinstance(options.header, int) else 0) + (options.skip_rows or 0)
    try:
        for _, row in islice(dialect.records(path), n_leading_rows + _SAMPLE_ROWS):
            rows.append(row)
            if len(row) > MAX_COLUMNS:
                raise InputError(f"{origin} has {len(row):,} columns, over the limit of {MAX_COLUMNS:,}.")
            if (len(rows) - n_leading_rows - 8) * len(row) > _SAMPLE_CELLS:
                break
    except csv.Error:
        raise QuoteError(
            f"Cannot read {origin} as CSV: row {len(rows) + 1} is over the limit of {MAX_LINE_LENGTH >> 20} MB, or "
            "has a quote that is never closed. Mend it, or give --quote none."
        ) from None
    return rows


def _is_tab_aligned(data: list[Row], n_columns: int) -> bool:
    """Whether some tabs are doubled to align the columns, and none stands for an empty cell."""
    return any(any(row[n_columns:]) for row in data) and all(sum(map(bool, row)) in (0, n_columns) for row in data)


def _rewrite_with_commas(path: Path, dialect: Dialect, start: int, origin: str) -> None:
    """Rewrite the file in place with commas, as DuckDB cannot take a run of spaces or tabs for one delimiter."""
    n_columns, draft = 0, path.with_suffix(".draft")
    with draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for index, (line, row) in enumerate(dialect.records(path)):
            row = row if dialect.delimiter == " " else list(filter(None, row))
            if index >= start and any(row) and is_footnote([" ".join(row), None]):
                row = [" ".join(row)]
            elif index >= start and any(row) and len(row) != (n_columns := n_columns or len(row)):
                raise InputError(
                    f"Line {line:,} of {origin} has {len(row)} cells, not {n_columns}, and spaces do not show which is "
                    "which. Write NA for a missing value and put quotes around text, or give --delimiter."
                )
            writer.writerow(row)
    draft.replace(path)
