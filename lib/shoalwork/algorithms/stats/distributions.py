"""A small record of each column's distribution, and how far other rows depart from it."""

import math
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.sampling.stratified import resampled
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.kernels.arrays import Array

_LEVELS = np.linspace(0.05, 0.95, 19)
_MAX_ROWS, _MAX_VALUES = 8192, 2**20
_FALSE_ALARM_RATE = 1e-3


@dataclass(frozen=True)
class ColumnDistributions:
    """The quantiles of each column's values, from a sample. Every row counts once, whatever its weight."""

    quantiles: Array
    """`(19, n_columns)`: at 5%, 10% and so on. They are NaN for a column that has no value."""
    shares: Array
    """`(2, 19, n_columns)`: the share of the values under each quantile, and then the share up to it."""
    means: Array
    """`(n_columns,)`."""
    counts: Array
    """`(n_columns,)`: the size of a simple random sample that would be as precise."""

    @classmethod
    def of(cls, rows: Array, probabilities: Array, reference: ColumnDistributions | None = None) -> ColumnDistributions:
        """Describe a table by `rows` that were drawn with these probabilities.

        With a `reference`, `shares` are those at its quantiles.
        """
        weights = 1 / np.minimum(probabilities, 1)
        indices = resampled(weights, sample_size(rows.shape[1]))
        columns = np.sort(rows[indices].T.astype(np.float64, order="C"))
        n_present = np.count_nonzero(columns == columns, axis=1)
        quantiles = sorted_quantiles(columns, _LEVELS)
        edges = reference.quantiles if reference else quantiles
        # One month's 0.1 may be stored as float32, and the next one's as float64.
        ends = edges + np.multiply.outer([-(2.0**-23), 2.0**-23], np.abs(edges) * (edges != np.round(edges)))
        ranks = [
            [np.searchsorted(column, low), np.searchsorted(column, high, "right")]
            for column, low, high in zip(columns, *ends.transpose(0, 2, 1), strict=True)
        ]
        n_effective = min(len(indices), weights.sum() ** 2 / (weights @ weights))
        shares, means = (divide_or_zero(sums, n_present) for sums in (np.stack(ranks, axis=-1), np.nansum(columns, 1)))
        return cls(quantiles, shares, means, n_effective * n_present / len(indices))

    def shifts_from(self, reference: ColumnDistributions) -> tuple[Array, Array]:
        """Return each column's Kolmogorov-Smirnov distance from `reference`, and the most that chance explains."""
        is_known = (self.counts > 0) & (reference.counts > 0)
        distances = np.abs(self.shares - reference.shares).max(axis=(0, 1)) * is_known
        return distances, chance_gap(self.counts, reference.counts, len(self.counts))


def sample_size(n_columns: int) -> int:
    """Return the most rows that `ColumnDistributions` uses."""
    return min(_MAX_ROWS, _MAX_VALUES // n_columns)


def sorted_quantiles(columns: Array, levels: Array) -> Array:
    """Return the `(n_levels, n_columns)` quantiles of sorted `(n_columns, n_rows)` values, ignoring NaN."""
    n_present = np.count_nonzero(columns == columns, axis=1)
    return np.asarray(columns[np.arange(len(columns)), (levels[:, None] * n_present).astype(int)])


def chance_gap(n_rows: Array | float, n_other_rows: Array | float, n_comparisons: int) -> Array:
    """Return a gap between two samples' shares that chance rarely exceeds in any of `n_comparisons`."""
    variance = 1 / np.maximum(n_rows, 1) + 1 / np.maximum(n_other_rows, 1)
    return np.asarray(np.sqrt(variance * math.log(2 * n_comparisons / _FALSE_ALARM_RATE) / 2))
