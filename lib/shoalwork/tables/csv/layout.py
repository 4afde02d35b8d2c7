"""Where the table is in a text file: which rows name its columns, and where its data starts."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from shoalwork.errors import InputError
from shoalwork.tables.csv.numeric_names import are_names
from shoalwork.tables.names import folded
from shoalwork.tables.options import ReadOptions
from shoalwork.tables.parsing.words import GAPS, NUMBER

Row = list[str]
_NO_UNIT = re.compile(r"-?|[(\[].*[)\]]")
_UNIT = re.compile(
    rf"{_NO_UNIT.pattern}|[^\d<>]{{1,4}}[23]?|[^\d<>].*[/°%^²³].*|[°%].*"
    r"|(second|minute|hour|day|month|year|degree|met(er|re)|gram|dollar|unit|count|percent)s?"
)


@dataclass(frozen=True)
class Layout:
    names: Row
    """Empty strings if there is no header."""
    header: list[int]
    start: int
    """The header's rows and the first row of data, counting all of the file's rows from 0."""
    numeric: list[int]
    """The columns that hold numbers in the first rows."""
    skipped_numbers: bool


def find_layout(rows: list[Row], options: ReadOptions, origin: str) -> Layout:
    """`rows` are the file's first ones, and not all empty."""
    lower = (filled := list(filter(any, rows)))[len(filled) // 2 :][:24]
    numeric = [at for at in range(max(map(len, lower))) if sum(_vote(row, [at]) for row in lower) > 0]
    header = _header(rows, numeric, options, origin)
    under, skip_rows, learnt = header[0] + 1 if header else 0, options.skip_rows, options.learnt

    def has_numbers(count: int | None) -> bool:
        return any(_vote(row, numeric) > 0 for row in rows[under:][: count or 0])

    if skip_rows is None and (learnt.skipped_numbers or not has_numbers(learnt.skip_rows)):
        skip_rows = learnt.skip_rows
    if skip_rows is not None:
        start = under + skip_rows
    elif header or options.header:
        start = max(header, default=-1) + 1
    else:  # a title has no numbers, but a sparse first row has
        start = next((at for at, row in enumerate(rows) if _vote(row, numeric) > 0), 0)
    header = [at for at in header if at < start]
    names = _names([rows[at] for at in header], list(filter(any, rows[start:])))
    return Layout(names, header, start, numeric, has_numbers(skip_rows))


def _vote(row: Row, columns: Collection[int]) -> int:
    """By how many numbers outnumber words in these columns."""
    return sum(1 if NUMBER.fullmatch(row[at]) else -1 for at in columns if at < len(row) and row[at] not in GAPS)


def _header(rows: list[Row], numeric: list[int], options: ReadOptions, origin: str) -> list[int]:
    if options.header == "none":
        return []
    if options.header:
        if options.header > len(rows) or not any(rows[options.header - 1]):
            raise InputError(f"--header {options.header}: that row of {origin} is empty, or past its end.")
        return [options.header - 1]
    known = set(map(folded, options.learnt.columns))
    naming = (at for at, row in enumerate(rows) if known and 2 * len(known & set(map(folded, row))) > len(known))
    first = next(naming, None)
    if first is None:
        first = _first_full_row(rows, numeric)
        is_numeric = _vote(rows[first], numeric) > 0
        if is_numeric and not (options.learnt.has_header and are_names(rows, first, origin)):
            return []
    return _with_lower_levels(rows, first, numeric)


def _first_full_row(rows: list[Row], numeric: list[int]) -> int:
    """The table's first row: the fullest above its numbers, and below any empty row that parts it from a title."""
    counts = [sum(cell not in GAPS for cell in row) + (not row[0]) if any(row) else 0 for row in rows]
    full = [at for at, count in enumerate(counts) if 2 * count > max(counts)] or [0]
    top = counts.index(max(counts))
    top = top if _vote(rows[top], numeric) < -len(numeric) / 2 and top < len(rows) / 2 else 0  # a title may hold a year
    full = [at for at in full if at >= top or _vote(rows[at], numeric) <= 0]
    data = next((at for at in full if _vote(rows[at], numeric) > 0), len(rows))
    if not (above := [at for at in full if at < data]):
        return data
    most = min(max(counts[at] for at in above), max(map(len, rows[data:] or rows)))  # a title may have more words
    fullest = [at for at in above if counts[at] >= most]
    first = next(at for at in fullest if not numeric or all(counts[at : fullest[-1]]))
    # Group names may stand above columns whose own names repeat.
    return first - 1 if first and counts[first - 1] > 1 and _repeats(rows[first]) else first


def _with_lower_levels(rows: list[Row], first: int, numeric: list[int]) -> list[int]:
    """`first`, with any rows of units or of further names under it, and then pandas' row of index names."""
    stop = first + 1
    while stop + 1 < len(rows) and stop < first + 4 and (_vote(rows[stop], numeric) < 0 or _has_no_unit(rows[stop])):
        stop += 1
    lower = rows[first + 1 : stop]
    if lower and _names_index(rows[stop], numeric):
        return list(range(first, stop + 1))
    are_units = all(
        (_UNIT if at in numeric else _NO_UNIT).fullmatch(cell) for row in lower for at, cell in enumerate(row)
    )
    return list(range(first, stop)) if are_units or _repeats(rows[first]) or not all(rows[first][1:]) else [first]


def _has_no_unit(row: Row) -> bool:
    return set(row) - {""} == {"-"}


def _names_index(row: Row, numeric: list[int]) -> bool:
    return len(row) > 1 and _vote(row, [0]) < 0 and not any(cell for at, cell in enumerate(row) if at and at in numeric)


def _names(header: list[Row], data: list[Row]) -> Row:
    if header and data and header[0][0].startswith("#"):  # a header that is written as a comment
        first, *others = header[0]
        is_extra = first == "#" and len(others) == len(data[0])
        header = [others if is_extra else [first.removeprefix("# "), *others], *header[1:]]
    width = max(map(len, header or data[:1]), default=0)
    names, *lower = [row + [""] * (width - len(row)) for row in header or [[]]]
    if lower and (_repeats(names) or not all(names[1:])):
        group = ""
        for at, (name, *others) in enumerate(zip(list(names), *lower, strict=True)):
            group = name or group  # a merged cell has its text on the left
            names[at] = " ".join(filter(None, (group, *others))) if any(others) else name
    if lower[1:] and not lower[-1][-1]:
        names = [index or name for index, name in zip(lower[-1], names, strict=True)]
    # R gives its row names no heading.
    is_short = all(len(row) == width + 1 for row in data) and any(row[-1] for row in data)
    return ["", *names] if is_short and len({row[0] for row in data}) == len(data) else names


def _repeats(row: Row) -> bool:
    return len(set(filter(None, row))) < len(list(filter(None, row)))
