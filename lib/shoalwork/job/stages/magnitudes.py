"""Refusing columns whose differences float64 cannot hold, which would pass for constant or give false distances."""

import numpy as np
import pyarrow as pa

from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.errors import InputError
from shoalwork.tables.features.encoding import Encoding
from shoalwork.tables.table import Table

_MIN_STD, _MAX_EXACT_INTEGER, _MIN_STD_ULPS = 1e-140, 2.0**53, 1000


def require_workable_magnitudes(table: Table, encoding: Encoding, stats: ColumnStats) -> None:
    """Raise `InputError` if a column's squares overflow or underflow, or its integers differ too little for float64."""
    names = encoding.per_column(feature.name for feature in encoding.features).tolist()
    for column in np.flatnonzero(~np.isfinite(stats.sum_squares)):
        raise InputError(
            f"Column {names[column]!r} has values too large to square, over 1e150. If they stand for missing ones, "
            "name them in --missing-values; or divide the column with --sql, or leave it out with --exclude."
        )
    stds, magnitudes = np.sqrt(stats.variance), np.abs(stats.mean)
    for column in np.flatnonzero(stats.varies & (stds < _MIN_STD)):
        raise InputError(
            f"The values of column {names[column]!r} are too small to square, or differ by under 1e-140. Multiply it "
            "with --sql, or leave it out with --exclude."
        )
    for column in np.flatnonzero((magnitudes > _MAX_EXACT_INTEGER) & (stds < _MIN_STD_ULPS * np.spacing(magnitudes))):
        name = names[column]
        is_exact = any(pa.types.is_integer(type_) or pa.types.is_decimal(type_) for type_ in table.columns[name].types)
        is_constant = table.n_rows == 1 or len(table.footer_extremes(name) or ()) == 1
        if is_exact and not is_constant:
            raise InputError(
                f"The values of column {name!r} are about {stats.mean[column]:.3g} and differ only in their last "
                "digits, which a float loses. Subtract a constant with --sql, or leave it out with --exclude."
            )
