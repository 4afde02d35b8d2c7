"""Telling a header of numbers, such as years, wavelengths or 0, 1, 2, from a first row of data."""

from collections.abc import Iterable
from itertools import pairwise

from shoalwork.errors import InputError
from shoalwork.tables.parsing.words import GAPS, NUMBER

# So many numbers are never in order by chance, nor evenly spaced.
_LONG_SCALE, _LONG_EVEN_SCALE = 10, 5


def are_names(rows: list[list[str]], first: int, origin: str) -> bool:
    row, below = rows[first], [_numbers(own) for own in rows[first + 1 :][:50] if any(own)]
    if not below or len(set((numbers := _numbers(row)).values())) < max(2, len(numbers)):
        return False
    words = [at for at, cell in enumerate(row) if cell not in GAPS and not NUMBER.fullmatch(cell)]
    if any(all(at in own for own in below) for at in words):
        return True
    columns = {at: values for at in numbers if (values := [own[at] for own in below if at in own])}
    far = [abs(2 * numbers[at] - min(own) - max(own)) > 3 * (max(own) - min(own)) for at, own in columns.items()]
    is_whole, is_far = not any(number % 1 for number in numbers.values()), 2 * sum(far) > len(numbers)
    is_rounder = is_whole and all(2 * sum(value % 1 > 0 for value in own) > len(own) for own in columns.values())
    steps, steps_below = _steps(numbers), [_steps(own) for own in below if len(numbers) > 2]
    is_even = len(steps) == 1 and 1 not in map(len, steps_below)
    counts_columns = steps == {1} and min(numbers.values()) < min(2, len(numbers) - 1)
    are_years = is_whole and _are_years(numbers.values()) and not all(map(_are_years, columns.values()))
    if (
        (steps and (are_years or (is_far and len(numbers) > 2 and len(below) > 3)))
        or (counts_columns and (is_far or is_rounder or not row[0]))
        or (is_even and len(numbers) >= _LONG_EVEN_SCALE)
        or (steps and len(numbers) >= _LONG_SCALE and not any(steps_below))
    ):
        return True
    if (counts_columns and is_even) or (is_far and is_whole and (is_rounder or steps) and len(below) > 3):
        raise InputError(
            f"Row {first + 1} of {origin} holds numbers that may be the columns' names or their first values. "
            f"Add --header {first + 1} or --header none."
        )
    return False


def _are_years(values: Iterable[float]) -> bool:
    return all(1800 <= value < 2200 for value in values)


def _numbers(row: list[str]) -> dict[int, float]:
    cells = (cell.replace(",", ".") for cell in row)
    return {at: float(cell) for at, cell in enumerate(cells) if cell.removeprefix("-").replace(".", "", 1).isdecimal()}


def _steps(numbers: dict[int, float]) -> set[float]:
    """The steps between numbers that only rise or only fall, and otherwise none."""
    steps = {round(right - left, 9) for left, right in pairwise(numbers.values())}
    return steps if steps and (min(steps) > 0 or max(steps) < 0) else set()
