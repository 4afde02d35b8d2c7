"""Telling a header of numbers, such as years, wavelengths or 0, 1, 2, from a first row of data."""

from collections.abc import Iterable
from itertools import pairwise

from shoalwork.errors import InputError
from shoalwork.tables.parsing.tokens import MISSING_TOKENS, NUMBER

# This many numbers are not in order, or evenly spaced, by chance.
_MIN_MONOTONIC_RUN, _MIN_EVENLY_SPACED_RUN = 10, 5


def is_numeric_header(rows: list[list[str]], first: int, origin: str) -> bool:
    """Whether the mostly numeric row `rows[first]` is a header, judged against up to 50 rows below it.

    Raises `InputError`, asking for --header, if the evidence points both ways.
    """
    row, rows_below = rows[first], [_numbers_by_column(cells) for cells in rows[first + 1 :][:50] if any(cells)]
    if not rows_below or len(set((numbers := _numbers_by_column(row)).values())) < max(2, len(numbers)):
        return False
    word_columns = [col for col, cell in enumerate(row) if cell not in MISSING_TOKENS and not NUMBER.fullmatch(cell)]
    if any(all(col in other for other in rows_below) for col in word_columns):
        return True
    columns = {col: values for col in numbers if (values := [other[col] for other in rows_below if col in other])}
    out_of_range = [
        abs(2 * numbers[col] - min(column) - max(column)) > 3 * (max(column) - min(column))
        for col, column in columns.items()
    ]
    are_integers, is_out_of_range = (
        not any(number % 1 for number in numbers.values()),
        2 * sum(out_of_range) > len(numbers),
    )
    is_rounder = are_integers and all(
        2 * sum(value % 1 > 0 for value in column) > len(column) for column in columns.values()
    )
    steps, steps_below = (
        _monotonic_steps(numbers),
        [_monotonic_steps(other) for other in rows_below if len(numbers) > 2],
    )
    is_evenly_spaced = len(steps) == 1 and 1 not in map(len, steps_below)
    is_column_counter = steps == {1} and min(numbers.values()) < min(2, len(numbers) - 1)
    are_years = are_integers and _are_years(numbers.values()) and not all(map(_are_years, columns.values()))
    if (
        (steps and (are_years or (is_out_of_range and len(numbers) > 2 and len(rows_below) > 3)))
        or (is_column_counter and (is_out_of_range or is_rounder or not row[0]))
        or (is_evenly_spaced and len(numbers) >= _MIN_EVENLY_SPACED_RUN)
        or (steps and len(numbers) >= _MIN_MONOTONIC_RUN and not any(steps_below))
    ):
        return True
    if (is_column_counter and is_evenly_spaced) or (
        is_out_of_range and are_integers and (is_rounder or steps) and len(rows_below) > 3
    ):
        raise InputError(
            f"Row {first + 1} of {origin} holds numbers that may be the columns' names or their first values. "
            f"Add --header {first + 1} or --header none."
        )
    return False


def _are_years(values: Iterable[float]) -> bool:
    return all(1800 <= value < 2200 for value in values)


def _numbers_by_column(row: list[str]) -> dict[int, float]:
    """Map the index of each cell that is a plain decimal number to its value."""
    cells = (cell.replace(",", ".") for cell in row)
    return {
        col: float(cell) for col, cell in enumerate(cells) if cell.removeprefix("-").replace(".", "", 1).isdecimal()
    }


def _monotonic_steps(numbers: dict[int, float]) -> set[float]:
    """Return the distinct differences between successive numbers if these are strictly monotonic, or else none."""
    steps = {round(right - left, 9) for left, right in pairwise(numbers.values())}
    return steps if steps and (min(steps) > 0 or max(steps) < 0) else set()
