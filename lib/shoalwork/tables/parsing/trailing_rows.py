"""Recognizing the rows under a table that are not data: totals and footnotes."""

import math
import re
from collections.abc import Sequence

from shoalwork.tables.parsing.tokens import NUMBER

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt(ergebnis)?|average|mean):?", re.IGNORECASE)
_FOOTNOTE = re.compile(r"[#*`©]|(sources?|notes?|quelle):|\(\d+ rows", re.IGNORECASE)
_MIN_SUMMED_ROWS = 4


def is_footnote(row: Sequence[str | None]) -> bool:
    """Whether a non-empty row of several columns has just one cell, which starts like a note ("*", "Source:")."""
    label, *others = filter(None, row)
    return len(row) > 1 and not others and bool(_FOOTNOTE.match(label))


def is_labelled_total(row: Sequence[str | None]) -> bool:
    """Whether the first non-empty cell of `row` is a word such as "Total" or "Mean"."""
    return bool(_TOTAL.fullmatch(next(filter(None, row))))


def is_total(row: Sequence[str | None], values_and_sums: Sequence[tuple[float, float]], n_rows: int) -> bool:
    """Whether `row` sums up the `n_rows` rows above it. A label alone is not enough, as a firm may be called Total.

    `values_and_sums` pairs each number in the row with the sum of its column over those rows.
    """
    label = next(filter(None, row))
    matches_sum = [math.isclose(value, total, rel_tol=1e-3) for value, total in values_and_sums if total]
    if is_labelled_total(row):
        matches_mean = [math.isclose(value * n_rows, total, rel_tol=1e-2) for value, total in values_and_sums]
        return (
            not all(row)
            or any(matches_sum)
            or all(matches_mean)
            or all(abs(value) > abs(total) / 2 for value, total in values_and_sums)
        )
    has_no_label = not row[0] or not NUMBER.fullmatch(label)
    return n_rows >= _MIN_SUMMED_ROWS and all(matches_sum) and len(matches_sum) >= (2 if has_no_label else 3)
