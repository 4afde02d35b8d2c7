"""Whether a column of numbers is a measurement, from its name and its first values together."""

from collections.abc import Sequence
from enum import Enum
from itertools import pairwise

import numpy as np
import pyarrow as pa

from shoalwork.kernels.arrays import Array
from shoalwork.tables.names import words_of
from shoalwork.tables.roles.by_name import Hint, hint_of
from shoalwork.tables.table import Table

_FEWEST_COUNTER_ROWS, _FEWEST_KEY_ROWS = 5, 20
_FEWEST_ROWS_PER_CODE = 5
MOST_CODES, _MOST_CODES_OF_A_KEY = 50, 20
# Longer than any run of years, ages or days of the year.
_LONGEST_SCALE = 400
_EPOCH_SECONDS = 3e8, 4.2e9
_SPREADSHEET_DAYS = 20_000, 60_000


class Role(Enum):
    """The value is the reason that is given for leaving a column out."""

    MEASUREMENT = ""
    IDENTIFIER = "identifier"
    COUNTER = "identifier (a row counter)"
    CODE = "code"
    DATE = "timestamp (stored as a number)"


def is_worth_a_look(table: Table, name: str) -> bool:
    """Whether the column's first values could show that it is no measurement."""
    column = table.columns[name]
    if column.is_boolean or hint_of(name) is not Hint.NONE:
        return not column.is_boolean
    if all(pa.types.is_integer(type_) for type_ in column.types):
        return any(type_.bit_width > 8 for type_ in column.types)
    first = next((own for own in table.footer_statistics(name) if own is None or own.num_values), None)
    has_range = first and first.has_min_max and first.physical_type in ("FLOAT", "DOUBLE")
    return bool(first and has_range and first.max - first.min + 1 == first.num_values)


def role_of(table: Table, name: str, parts: Sequence[Array]) -> Role:
    """`parts` are the column's first values, batch by batch."""
    values, hint = np.concatenate([[], *parts]), hint_of(name)
    if not len(values := values[~np.isnan(values)]):
        return Role.MEASUREMENT
    if hint is Hint.DATE and _are_dates(values, "date" in words_of(name)):
        return Role.DATE
    if (values % 1).any():
        return Role.MEASUREMENT
    distinct = len(np.unique(values))
    if counts_rows(parts) or (distinct == len(values) and _is_shuffled_counter(table, name)):
        return Role.IDENTIFIER if hint is Hint.KEY else Role.COUNTER
    if hint is Hint.KEY:
        are_few = distinct <= min(_MOST_CODES_OF_A_KEY, len(values) / _FEWEST_ROWS_PER_CODE)
        return Role.CODE if are_few else Role.IDENTIFIER
    if hint is Hint.PERHAPS_KEY and _look_assigned(values, distinct):
        return Role.IDENTIFIER
    are_few = (
        distinct <= min(MOST_CODES, len(values) / _FEWEST_ROWS_PER_CODE) and 0 <= values.min() <= values.max() < 1000
    )
    return Role.CODE if hint is Hint.CODE or (hint is Hint.PERHAPS_CODE and are_few) else Role.MEASUREMENT


def counts_rows(parts: Sequence[Array]) -> bool:
    """Whether the values go up by one, through the table or afresh in each file."""
    count, start = sum(map(len, parts)), parts[0][0]
    if count < _FEWEST_COUNTER_ROWS or not (start in (0, 1) or start >= 10_000 or count > _LONGEST_SCALE):
        return False
    follows = all(part[0] in (start, before[-1] + 1) for before, part in pairwise(parts))
    return follows and max(part[-1] for part in parts) > 1 and all(np.all(np.diff(part) == 1) for part in parts)


def _is_shuffled_counter(table: Table, name: str) -> bool:
    if table.n_rows <= _LONGEST_SCALE or "rank" in words_of(name) or not (extremes := table.footer_extremes(name)):
        return False
    return bool(max(extremes) - min(extremes) + 1 == table.n_rows)


def _look_assigned(values: Array, distinct: int) -> bool:
    """Amounts repeat or spread over many sizes. Keys have about one length, or else fill their range."""
    low, high = values.min(), values.max()
    is_unique = distinct >= max(_FEWEST_KEY_ROWS, 0.98 * len(values))
    is_even = abs(np.median(values) - (low + high) / 2) <= 0.15 * (high - low)
    return bool(low >= 0 and ((low >= 1e5 and high < 10 * low and distinct > 2) or (is_unique and is_even)))


def _are_dates(values: Array, is_named_date: bool) -> bool:
    """As 20240131, as seconds or less since 1970, or as a spreadsheet's days."""
    low, high = values.min(), values.max()
    if 19000101 <= low <= high <= 21001231:
        return bool(((values % 100 - 1) % 100 < 31).all() and ((values // 100 % 100 - 1) % 100 < 12).all())
    if is_named_date and _SPREADSHEET_DAYS[0] <= low <= high <= _SPREADSHEET_DAYS[1]:
        return True
    return any(
        _EPOCH_SECONDS[0] <= low / unit <= high / unit <= _EPOCH_SECONDS[1] for unit in (1, 1e3, 1e6, 1e9)
    ) and bool(high < 1.6 * low)
