"""The rows under a table that are not a part of it: totals and footnotes."""

import math
import re
from collections.abc import Sequence

from shoalwork.tables.parsing.words import NUMBER

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt(ergebnis)?|average|mean):?", re.IGNORECASE)
_FOOTNOTE = re.compile(r"[#*`©]|(sources?|notes?|quelle):|\(\d+ rows", re.IGNORECASE)
_FEWEST_SUMMED_ROWS = 4


def is_footnote(row: Sequence[str | None]) -> bool:
    label, *others = filter(None, row)
    return len(row) > 1 and not others and bool(_FOOTNOTE.match(label))


def is_labelled_total(row: Sequence[str | None]) -> bool:
    return bool(_TOTAL.fullmatch(next(filter(None, row))))


def is_total(row: Sequence[str | None], values_and_sums: Sequence[tuple[float, float]], n_rows: int) -> bool:
    """Each pair is a number of the row with the sum of the `rows` rows above it. A firm may be called Total."""
    label = next(filter(None, row))
    sums = [math.isclose(value, total, rel_tol=1e-3) for value, total in values_and_sums if total]
    if is_labelled_total(row):
        means = [math.isclose(value * n_rows, total, rel_tol=1e-2) for value, total in values_and_sums]
        return (
            not all(row) or any(sums) or all(means) or all(abs(own) > abs(total) / 2 for own, total in values_and_sums)
        )
    has_no_label = not row[0] or not NUMBER.fullmatch(label)
    return n_rows >= _FEWEST_SUMMED_ROWS and all(sums) and len(sums) >= (2 if has_no_label else 3)
