"""Locating the table in a text file: which rows name its columns, and where its data starts."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from shoalwork.errors import InputError
from shoalwork.tables.csv.numeric_header import is_numeric_header
from shoalwork.tables.names import normalize_name
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.parsing.tokens import MISSING_TOKENS, NUMBER

Row = list[str]
_NO_UNIT = re.compile(r"-?|[(\[].*[)\]]")
_UNIT = re.compile(
    rf"{_NO_UNIT.pattern}|[^\d<>]{{1,4}}[23]?|[^\d<>].*[/°%^²³].*|[°%].*"
    r"|(second|minute|hour|day|month|year|degree|met(er|re)|gram|dollar|unit|count|percent)s?"
)


@dataclass(frozen=True)
class Layout:
    """The position of the header and the data in a text file. Row indices count all of the file's rows, from 0."""

    names: Row
    """One name for each column. They are empty strings if there is no header."""
    header: list[int]
    """The indices of the header's rows: none, one, or several if it has units or more levels."""
    start: int
    """The index of the first row of data."""
    numeric: list[int]
    """The indices of the columns that hold numbers in the first rows."""
    skipped_numbers: bool
    """Whether any of the rows passed over by --skip-rows looks like data."""


def find_layout(rows: list[Row], options: ReadOptions, origin: str) -> Layout:
    """Detect the header and the start of the data from a file's first `rows`, which must not all be empty."""
    sample = (nonempty := list(filter(any, rows)))[len(nonempty) // 2 :][:24]
    numeric = [col for col in range(max(map(len, sample))) if sum(_numeric_score(row, [col]) for row in sample) > 0]
    header = _find_header(rows, numeric, options, origin)
    below_header, skip_rows, learnt = header[0] + 1 if header else 0, options.skip_rows, options.learnt

    def has_numbers(n_rows: int | None) -> bool:
        return any(_numeric_score(row, numeric) > 0 for row in rows[below_header:][: n_rows or 0])

    if skip_rows is None and (learnt.skipped_numbers or not has_numbers(learnt.skip_rows)):
        skip_rows = learnt.skip_rows
    if skip_rows is not None:
        start = below_header + skip_rows
    elif header or options.header:
        start = max(header, default=-1) + 1
    else:  # a title has no numbers, but a sparse first row has
        start = next((index for index, row in enumerate(rows) if _numeric_score(row, numeric) > 0), 0)
    header = [index for index in header if index < start]
    names = _column_names([rows[index] for index in header], list(filter(any, rows[start:])))
    return Layout(names, header, start, numeric, has_numbers(skip_rows))


def _numeric_score(row: Row, columns: Collection[int]) -> int:
    """Count the numbers minus the words among the cells of `row` in `columns`. Missing values count as neither."""
    return sum(
        1 if NUMBER.fullmatch(row[col]) else -1 for col in columns if col < len(row) and row[col] not in MISSING_TOKENS
    )


def _find_header(rows: list[Row], numeric: list[int], options: ReadOptions, origin: str) -> list[int]:
    """Return the indices of the header's rows: from --header, else by a model's column names, else by heuristics."""
    if options.header == "none":
        return []
    if options.header:
        if options.header > len(rows) or not any(rows[options.header - 1]):
            raise InputError(f"--header {options.header}: that row of {origin} is empty, or past its end.")
        return [options.header - 1]
    learnt_names = set(map(normalize_name, options.learnt.columns))
    matching_rows = (
        index
        for index, row in enumerate(rows)
        if learnt_names and 2 * len(learnt_names & set(map(normalize_name, row))) > len(learnt_names)
    )
    first = next(matching_rows, None)
    if first is None:
        first = _first_full_row(rows, numeric)
        is_numeric = _numeric_score(rows[first], numeric) > 0
        if is_numeric and not (options.learnt.has_header and is_numeric_header(rows, first, origin)):
            return []
    return _extend_header(rows, first, numeric)


def _first_full_row(rows: list[Row], numeric: list[int]) -> int:
    """Find the table's first row: the fullest one above the numbers, and below any blank row that follows a title."""
    n_filled = [sum(cell not in MISSING_TOKENS for cell in row) + (not row[0]) if any(row) else 0 for row in rows]
    full_rows = [index for index, count in enumerate(n_filled) if 2 * count > max(n_filled)] or [0]
    top = n_filled.index(max(n_filled))
    # A title may hold a year, so numeric rows above a fullest row of words are not taken for data.
    top = top if _numeric_score(rows[top], numeric) < -len(numeric) / 2 and top < len(rows) / 2 else 0
    full_rows = [index for index in full_rows if index >= top or _numeric_score(rows[index], numeric) <= 0]
    data_start = next((index for index in full_rows if _numeric_score(rows[index], numeric) > 0), len(rows))
    if not (above := [index for index in full_rows if index < data_start]):
        return data_start
    # A title may have more words than the table has columns.
    max_filled = min(max(n_filled[index] for index in above), max(map(len, rows[data_start:] or rows)))
    fullest = [index for index in above if n_filled[index] >= max_filled]
    first = next(index for index in fullest if not numeric or all(n_filled[index : fullest[-1]]))
    # If names repeat in that row, the row above may hold the names of their groups.
    return first - 1 if first and n_filled[first - 1] > 1 and _has_duplicates(rows[first]) else first


def _extend_header(rows: list[Row], first: int, numeric: list[int]) -> list[int]:
    """Return the index `first`, then those of any rows of units or sub-headings, and of pandas' row of index names."""
    stop = first + 1
    while (
        stop + 1 < len(rows)
        and stop < first + 4
        and (_numeric_score(rows[stop], numeric) < 0 or _is_row_of_dashes(rows[stop]))
    ):
        stop += 1
    lower_rows = rows[first + 1 : stop]
    if lower_rows and _is_index_name_row(rows[stop], numeric):
        return list(range(first, stop + 1))
    are_units = all(
        (_UNIT if col in numeric else _NO_UNIT).fullmatch(cell) for row in lower_rows for col, cell in enumerate(row)
    )
    return (
        list(range(first, stop)) if are_units or _has_duplicates(rows[first]) or not all(rows[first][1:]) else [first]
    )


def _is_row_of_dashes(row: Row) -> bool:
    """Whether `row` holds only dashes and blanks, as a row of units does for dimensionless columns."""
    return set(row) - {""} == {"-"}


def _is_index_name_row(row: Row, numeric: list[int]) -> bool:
    """Whether `row` looks like pandas' row of index names: a word first, and nothing in the other numeric columns."""
    return (
        len(row) > 1
        and _numeric_score(row, [0]) < 0
        and not any(cell for col, cell in enumerate(row) if col and col in numeric)
    )


def _column_names(header: list[Row], data: list[Row]) -> Row:
    """Merge the rows of `header` into one name for each column."""
    if header and data and header[0][0].startswith("#"):  # a header that is written as a comment
        first, *others = header[0]
        is_hash_extra = first == "#" and len(others) == len(data[0])
        header = [others if is_hash_extra else [first.removeprefix("# "), *others], *header[1:]]
    n_columns = max(map(len, header or data[:1]), default=0)
    names, *lower_rows = [row + [""] * (n_columns - len(row)) for row in header or [[]]]
    if lower_rows and (_has_duplicates(names) or not all(names[1:])):
        group = ""
        for col, (name, *others) in enumerate(zip(list(names), *lower_rows, strict=True)):
            group = name or group  # a merged cell has its text on the left
            names[col] = " ".join(filter(None, (group, *others))) if any(others) else name
    if lower_rows[1:] and not lower_rows[-1][-1]:
        names = [index or name for index, name in zip(lower_rows[-1], names, strict=True)]
    # R gives its row names no heading.
    lacks_first_name = all(len(row) == n_columns + 1 for row in data) and any(row[-1] for row in data)
    return ["", *names] if lacks_first_name and len({row[0] for row in data}) == len(data) else names


def _has_duplicates(row: Row) -> bool:
    return len(set(filter(None, row))) < len(list(filter(None, row)))
