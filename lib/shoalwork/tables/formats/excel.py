"""Excel and OpenDocument workbooks. A sheet is laid out as freely as a CSV file, so it is read as one."""

import csv
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from shoalwork.engine.progress import current_progress
from shoalwork.errors import InputError, join_names
from shoalwork.tables.formats.base import Conversion
from shoalwork.tables.formats.csv import Reader as TextReader
from shoalwork.tables.names import matching_names
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.sources.files import InputFile

_MIN_NUMERIC_ROWS = 2


class Reader(TextReader):
    """Writes each sheet as semicolon-separated text, and converts that as CSV."""

    errors = (CalamineError,)

    def expand(self, file: InputFile, options: ReadOptions) -> list[InputFile]:
        book = _open_workbook(file)
        sheets = [name for pattern in options.sheet for name in _matching_sheets(pattern, book, file)]
        sheets = sheets or [name for name in options.learnt.sheet if name in book.sheet_names]
        sheets = list(dict.fromkeys(sheets)) or [_default_sheet(book, file)]
        names = [f"{file.name}/{sheet}" if sheets[1:] else file.name for sheet in sheets]
        return [replace(file, name=name, source=name, sheet=sheet) for name, sheet in zip(names, sheets, strict=True)]

    def as_parquet(self, files: Sequence[InputFile], conversion: Conversion) -> list[InputFile]:
        staged = super().as_parquet(files, conversion)
        sheets = tuple(dict.fromkeys(str(file.sheet) for file in files)) if conversion.options.sheet else ()
        conversion.format = replace(conversion.format, quote=None, sheet=sheets)
        return staged

    def adapt_options(self, options: ReadOptions) -> ReadOptions:
        # Between semicolons, the text 1.234 is not taken for a plain number unless something else shows it.
        return replace(options, delimiter=";", quote='"', cells_are_typed=True)

    def write_text(self, file: InputFile, copy: Path, options: ReadOptions) -> None:
        mark = "," if options.decimal == "comma" else "."
        with self.translate_errors(file), copy.open("w", encoding="utf-8", newline="") as text:
            rows = (
                _open_workbook(file)
                .get_sheet_by_name(file.sheet, load_merged_cells=False)
                .to_python(skip_empty_area=False)
            )
            csv.writer(text, delimiter=";", lineterminator="\n").writerows(
                [_as_text(cell, mark) for cell in row] for row in rows
            )
            file.require_unchanged()


def _open_workbook(file: InputFile) -> Any:
    with file.filesystem.open(file.path, "rb") as source:
        return CalamineWorkbook.from_filelike(source)


def _matching_sheets(pattern: str, book: Any, file: InputFile) -> list[str]:
    if sheets := matching_names(pattern, book.sheet_names):
        return sheets
    raise InputError(f"--sheet: {file.name} has no sheet {pattern!r}. It has {join_names(book.sheet_names, 20)}.")


def _default_sheet(book: Any, file: InputFile) -> str:
    """Choose the sheet to read by default: the only visible one, or the only visible one that holds numbers."""
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    tables = (
        [name for name in visible if _holds_numbers(book.get_sheet_by_name(name, load_merged_cells=False))]
        if visible[1:]
        else visible
    )
    if len(tables) != 1:
        raise InputError(
            f"{file.name} has the sheets {join_names(tables or book.sheet_names, 20)}. Name those to read with "
            "--sheet, or give --sheet '*' for all."
        )
    if others := [name for name in book.sheet_names if name != tables[0]]:
        current_progress().warn(
            f"Of {file.name}, only the sheet {tables[0]!r} is read, as the others are hidden or hold no table of "
            f"numbers: {join_names(others)}. --sheet names the ones to read."
        )
    return str(tables[0])


def _holds_numbers(sheet: Any) -> bool:
    rows = sheet.to_python(nrows=200)
    return sum(any(type(cell) in (int, float) for cell in row) for row in rows) >= _MIN_NUMERIC_ROWS


def _as_text(cell: Any, mark: str) -> str:
    """Format a cell for the CSV parser, with `mark` as the decimal mark and durations in seconds."""
    cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    # A fourth decimal keeps 1.234 from being taken for thousands.
    return (repr(cell) + "0" * (repr(cell)[-4:-3] == "." and "e" not in repr(cell))).replace(".", mark)
