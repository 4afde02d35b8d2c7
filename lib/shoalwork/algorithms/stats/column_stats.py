"""Mergeable moments of each column, in one pass."""

from dataclasses import dataclass
from functools import reduce
from itertools import starmap

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.columns import FOURTHS, MASS, MIN_FOURTH_POWER, MISSING, SQUARES, SUM, column_sums

_PILOT_ROWS = 15
# Within these, float64 has room for the product of two weights and a squared distance.
_MIN_MEAN_WEIGHT, _MAX_MEAN_WEIGHT = 1e-100, 1e100


@dataclass(frozen=True)
class ColumnStats(SizedByFields):
    """Each column's weighted moments, over the values that are present."""

    n_rows: int
    """The number of rows whose weight is over zero."""
    total_weight: float
    n_missing: Array
    """`(n_features,)`: the number of missing values."""
    mass: Array
    """`(n_features,)`: the weight of the values that are present."""
    mean: Array
    """`(n_features,)`."""
    sum_squares: Array
    """`(n_features,)`: the sum of squared deviations from the mean; exactly zero for a constant column."""
    fourths_bound: Array
    """`(n_features,)`: an upper bound on `sum(weight * (x - mean) ** 4) ** 0.25`; zero only for a constant column."""

    @property
    def variance(self) -> Array:
        """`(n_features,)`: the population variance, whose divisor is `mass`."""
        return divide_or_zero(self.sum_squares, self.mass)

    @property
    def mean_weight(self) -> float:
        return float(self.total_weight / self.n_rows)

    @property
    def varies(self) -> Array:
        """`(n_features,)` bool: True for columns that are not constant, even if their squares underflow to zero."""
        return self.fourths_bound > 0

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: ColumnStats) -> ColumnStats:
        """Combine the statistics of two disjoint sets of rows."""
        mass = self.mass + other.mass
        other_fraction = divide_or_zero(other.mass, mass)
        mean_diff = other.mean - self.mean
        mean = self.mean + mean_diff * other_fraction
        sum_squares = self.sum_squares + other.sum_squares + mean_diff * (self.mass * other_fraction) * mean_diff
        means_differ = (mean_diff != 0) & (self.mass > 0) & (other.mass > 0)
        fourths_bound = (
            self._bound_fourths_about(mean) + other._bound_fourths_about(mean) + MIN_FOURTH_POWER * means_differ
        ) ** 0.25
        return ColumnStats(
            self.n_rows + other.n_rows,
            self.total_weight + other.total_weight,
            self.n_missing + other.n_missing,
            mass,
            mean,
            sum_squares,
            fourths_bound,
        )

    def _bound_fourths_about(self, centre: Array) -> Array:
        # Minkowski's inequality, which spares carrying third moments.
        return np.asarray((self.fourths_bound + self.mass**0.25 * np.abs(self.mean - centre)) ** 4)


def column_stats(blocks: Blocks[Block]) -> ColumnStats:
    """Compute the statistics of all columns in one pass, and check the weights with `check_weight_range`."""
    return check_weight_range(blocks.map(block_stats).reduce(ColumnStats.merge))


def check_weight_range(stats: ColumnStats) -> ColumnStats:
    """Return `stats`, or raise InputError if the mean weight is too small or too large for sums in float64."""
    if stats.n_rows and not _MIN_MEAN_WEIGHT / 2 <= stats.mean_weight <= 2 * _MAX_MEAN_WEIGHT:
        raise InputError(
            f"The weights are too {'small' if stats.mean_weight < 1 else 'large'} for sums in float64: their mean must "
            f"lie between {_MIN_MEAN_WEIGHT:g} and {_MAX_MEAN_WEIGHT:g}. Divide them all by the largest."
        )
    return stats


def block_stats(block: Block) -> ColumnStats:
    """Compute the column statistics of one block, after its queued steps."""
    if block.steps:
        return reduce(ColumnStats.merge, starmap(_stats_of_rows, block.weighted_chunks()))
    return _stats_of_rows(block.stored, block.weights)


def _stats_of_rows(rows: Array, weights: Array | None) -> ColumnStats:
    origin = typical_row(rows, weights)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = column_sums(rows, weights, origin)
        offset = divide_or_zero(sums[SUM], sums[MASS])
        sum_squares = np.maximum(sums[SQUARES] - sums[SUM] * offset, 0)
        fourths_bound = sums[FOURTHS] ** 0.25 + sums[MASS] ** 0.25 * np.abs(offset)
        n_rows, total_weight = (len(rows), len(rows)) if weights is None else (np.count_nonzero(weights), weights.sum())
    return ColumnStats(
        int(n_rows),
        float(total_weight),
        sums[MISSING].astype(np.int64),
        sums[MASS],
        origin + offset,
        sum_squares,
        fourths_bound,
    )


def typical_row(rows: Array, weights: Array | None) -> Array:
    """Return a value from each column that is near its median, as an array of shape `(n_features,)`.

    Sums taken about this origin lose few digits to cancellation. A column with no finite value to offer gets zero.
    """
    weighted_indices = range(len(rows)) if weights is None else np.flatnonzero(weights)
    if not len(weighted_indices):
        return np.zeros(rows.shape[1])
    pilot = np.sort(rows[weighted_indices[:: max(1, len(weighted_indices) // _PILOT_ROWS)]].astype(np.float64), axis=0)
    n_present = np.count_nonzero(pilot == pilot, axis=0)  # NaN sorts last
    typical: Array = pilot[n_present // 2, np.arange(rows.shape[1])]
    for column in np.flatnonzero(n_present == 0):
        values = rows[:, column] if weights is None else rows[weighted_indices, column]
        typical[column] = values[np.argmax(values == values)]
    return np.where(np.isfinite(typical), typical, 0.0)


def divide_or_zero(numerator: Array, denominator: Array) -> Array:
    """Divide elementwise, with zero wherever the denominator is zero."""
    quotient: Array = np.divide(
        numerator, denominator, out=np.zeros(np.broadcast(numerator, denominator).shape), where=denominator != 0
    )
    return quotient
