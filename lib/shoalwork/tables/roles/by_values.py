"""Inferring whether a column of numbers is a measurement, from its name and its first values together."""

from collections.abc import Sequence
from enum import Enum
from itertools import pairwise

import numpy as np
import pyarrow as pa

from shoalwork.kernels.arrays import Array
from shoalwork.tables.names import words_of
from shoalwork.tables.roles.by_name import NameHint, name_hint
from shoalwork.tables.table import Table

_MIN_COUNTER_ROWS, _MIN_KEY_ROWS = 5, 20
_MIN_ROWS_PER_CODE = 5
MAX_CODES, _MAX_KEY_CODES = 50, 20
# Longer than any run of years, ages or days of the year.
_MAX_SCALE_LENGTH = 400
_EPOCH_SECONDS = 3e8, 4.2e9
_SPREADSHEET_DAYS = 20_000, 60_000


class NumericRole(Enum):
    """What the numbers of a column stand for. The value is the reason that is given for leaving the column out."""

    MEASUREMENT = ""
    IDENTIFIER = "identifier"
    COUNTER = "identifier (a row counter)"
    CODE = "code"
    DATE = "timestamp (stored as a number)"


def needs_value_check(table: Table, name: str) -> bool:
    """Whether the column's first values could show that it is no measurement."""
    column = table.columns[name]
    if column.is_boolean or name_hint(name) is not NameHint.NONE:
        return not column.is_boolean
    if all(pa.types.is_integer(type_) for type_ in column.types):
        return any(type_.bit_width > 8 for type_ in column.types)
    first_stats = next((stats for stats in table.footer_statistics(name) if stats is None or stats.num_values), None)
    has_range = first_stats and first_stats.has_min_max and first_stats.physical_type in ("FLOAT", "DOUBLE")
    return bool(first_stats and has_range and first_stats.max - first_stats.min + 1 == first_stats.num_values)


def infer_numeric_role(table: Table, name: str, batches: Sequence[Array]) -> NumericRole:
    """Infer the role of the numeric column `name`. `batches` are its first values, as one array for each batch."""
    values, hint = np.concatenate([[], *batches]), name_hint(name)
    if not len(values := values[~np.isnan(values)]):
        return NumericRole.MEASUREMENT
    if hint is NameHint.DATE and _are_dates(values, "date" in words_of(name)):
        return NumericRole.DATE
    if (values % 1).any():
        return NumericRole.MEASUREMENT
    n_distinct = len(np.unique(values))
    if is_row_counter(batches) or (n_distinct == len(values) and _is_shuffled_counter(table, name)):
        return NumericRole.IDENTIFIER if hint is NameHint.KEY else NumericRole.COUNTER
    if hint is NameHint.KEY:
        are_few = n_distinct <= min(_MAX_KEY_CODES, len(values) / _MIN_ROWS_PER_CODE)
        return NumericRole.CODE if are_few else NumericRole.IDENTIFIER
    if hint is NameHint.MAYBE_KEY and _look_like_keys(values, n_distinct):
        return NumericRole.IDENTIFIER
    are_few = (
        n_distinct <= min(MAX_CODES, len(values) / _MIN_ROWS_PER_CODE) and 0 <= values.min() <= values.max() < 1000
    )
    return (
        NumericRole.CODE
        if hint is NameHint.CODE or (hint is NameHint.MAYBE_CODE and are_few)
        else NumericRole.MEASUREMENT
    )


def is_row_counter(batches: Sequence[Array]) -> bool:
    """Whether the values go up by one, through the table or afresh in each file."""
    n_values, start = sum(map(len, batches)), batches[0][0]
    if n_values < _MIN_COUNTER_ROWS or not (start in (0, 1) or start >= 10_000 or n_values > _MAX_SCALE_LENGTH):
        return False
    is_continuous = all(batch[0] in (start, previous[-1] + 1) for previous, batch in pairwise(batches))
    return (
        is_continuous
        and max(batch[-1] for batch in batches) > 1
        and all(np.all(np.diff(batch) == 1) for batch in batches)
    )


def _is_shuffled_counter(table: Table, name: str) -> bool:
    """Whether the column's range, from the Parquet footers, holds exactly one integer for each row."""
    if table.n_rows <= _MAX_SCALE_LENGTH or "rank" in words_of(name) or not (extremes := table.footer_extremes(name)):
        return False
    return bool(max(extremes) - min(extremes) + 1 == table.n_rows)


def _look_like_keys(values: Array, n_distinct: int) -> bool:
    """Whether the values look like assigned keys, which have about one length or else fill their range evenly.

    Amounts, in contrast, repeat or spread over many magnitudes.
    """
    low, high = values.min(), values.max()
    is_unique = n_distinct >= max(_MIN_KEY_ROWS, 0.98 * len(values))
    is_uniform = abs(np.median(values) - (low + high) / 2) <= 0.15 * (high - low)
    return bool(low >= 0 and ((low >= 1e5 and high < 10 * low and n_distinct > 2) or (is_unique and is_uniform)))


def _are_dates(values: Array, is_named_date: bool) -> bool:
    """Whether the values look like dates: 20240131, Unix time in seconds to nanoseconds, or a spreadsheet's days."""
    low, high = values.min(), values.max()
    if 19000101 <= low <= high <= 21001231:
        return bool(((values % 100 - 1) % 100 < 31).all() and ((values // 100 % 100 - 1) % 100 < 12).all())
    if is_named_date and _SPREADSHEET_DAYS[0] <= low <= high <= _SPREADSHEET_DAYS[1]:
        return True
    return any(
        _EPOCH_SECONDS[0] <= low / unit <= high / unit <= _EPOCH_SECONDS[1] for unit in (1, 1e3, 1e6, 1e9)
    ) and bool(high < 1.6 * low)
