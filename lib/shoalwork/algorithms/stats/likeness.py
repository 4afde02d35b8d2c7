"""Telling columns that measure one kind of thing, such as pixels or an embedding, from a mix of quantities."""

import numpy as np

from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.kernels.arrays import Array

MANY_COLUMNS = 32
SEVERAL_COLUMNS = 10
_MAX_SPREAD_RATIO = 10
_LENGTH_TOLERANCE = 0.01
_MIN_NEGATIVE_SHARE = 0.25
_FULL_RANGE = 0.9
_MAX_COPIES, _MAX_COPIES_SHARE = 3, 0.05


def are_alike(variances: Array) -> bool:
    """Whether these are many columns, or several with similar spreads. A neighbour graph suits such rows."""
    return len(variances) >= MANY_COLUMNS or (len(variances) >= SEVERAL_COLUMNS and have_similar_spreads(variances))


def have_similar_spreads(variances: Array) -> bool:
    """Whether all but the few widest and narrowest columns are within a factor of ten in standard deviation."""
    low, high = np.quantile(np.sqrt(variances), [0.1, 0.9])
    return bool(high <= _MAX_SPREAD_RATIO * low)


def have_unit_length(stats: ColumnStats) -> bool:
    """Whether the rows' mean squared length is 1, as that of normalized embeddings is."""
    return bool(abs(stats.variance.sum() + stats.mean @ stats.mean - 1) < _LENGTH_TOLERANCE)


def are_signed(rows: Array) -> bool:
    """Whether values of both signs are common, as they are in an embedding but not in counts or readings."""
    return bool(min((rows < 0).sum(), (rows > 0).sum()) >= _MIN_NEGATIVE_SHARE * np.isfinite(rows).sum())


def share_one_range(rows: Array) -> bool:
    """Whether most columns span the range of all values, as pixels do. Standardizing would inflate the others."""
    low, high = np.fmin.reduce(rows).astype(np.float64), np.fmax.reduce(rows).astype(np.float64)
    return bool(np.mean(high - low >= _FULL_RANGE * (np.fmax.reduce(high) - np.fmin.reduce(low))) >= 0.5)


def columns_are_continuous(rows: Array) -> bool:
    """Whether no value, missing or not, fills more than a small part of its column."""
    most = max(np.unique(column, return_counts=True)[1].max() for column in rows.T)
    return bool(most <= max(_MAX_COPIES, _MAX_COPIES_SHARE * len(rows)))
