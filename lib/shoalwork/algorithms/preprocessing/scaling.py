"""Column-by-column linear scaling, which can also impute missing values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.algorithms.stats.quantiles import quantiles
from shoalwork.algorithms.stats.ranges import Ranges
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array, empty_in_layout, float_type, is_column_major
from shoalwork.kernels.columns import scale_columns


@dataclass(frozen=True)
class Scaling(Step):
    """Map each value to `(x - origin) * factor`, and NaN to `fill`."""

    origin: Array
    """`(n_features,)`."""
    factor: Array
    """`(n_features,)`."""
    fill: Array
    """`(n_features,)`: the output for a missing value, already scaled. NaN leaves it missing."""

    is_linear = True
    is_cheap = True
    is_batch_invariant = True

    @classmethod
    def keeping_missing(cls, origin: Array, factor: Array) -> Scaling:
        """Make a scaling that leaves NaN as it is."""
        return cls(np.asarray(origin, np.float64), np.asarray(factor, np.float64), np.full(len(origin), np.nan))

    def with_imputation(self, means: Array) -> Scaling:
        """Return this scaling, with missing values taken to be the unscaled `means`."""
        return Scaling(self.origin, self.factor, (means - self.origin) * self.factor)

    def then_multiply(self, factors: Array) -> Scaling:
        """Return this scaling, followed by a multiplication by `factors`."""
        return Scaling(self.origin, self.factor * factors, self.fill * factors)

    def inverse(self) -> Scaling:
        """Return the scaling that undoes this one. It leaves NaN as it is."""
        return Scaling.keeping_missing(-self.origin * self.factor, 1 / self.factor)

    def then_subtract(self, mean: Array) -> Scaling:
        """Return this scaling, followed by the subtraction of `mean`."""
        return Scaling(self.origin + mean / self.factor, self.factor, self.fill - mean)

    @cached_property
    def packed(self) -> Array:
        """`(3, n_features)` float64: `origin`, `factor` and `fill`, as the kernels take them."""
        return np.array((self.origin, self.factor, self.fill), np.float64)

    @property
    def is_identity(self) -> bool:
        return bool(not self.origin.any() and (self.factor == 1).all())

    def transform_moments(self, mean: Array, sum_squares: Array) -> tuple[Array, float]:
        return (mean - self.origin) * self.factor, float(sum_squares @ self.factor**2)

    def apply(self, rows: Array) -> Array:
        scale_columns(
            rows, self.packed, result := empty_in_layout(rows, len(rows), rows.shape[1], float_type(rows.dtype))
        )
        return result

    def write(self, rows: Array, result: Array) -> None:
        if is_column_major(rows) == is_column_major(result):
            scale_columns(rows, self.packed, result)
        else:
            super().write(rows, result)


def shift_scaling(origin: Array) -> Scaling:
    """Make the scaling that only subtracts `origin`."""
    return Scaling.keeping_missing(origin, np.ones(len(origin)))


def standard_scaling(stats: ColumnStats) -> Scaling:
    """Make the scaling to zero mean and unit variance."""
    return Scaling.keeping_missing(stats.mean, 1 / handle_zeros_in_scale(np.sqrt(stats.variance)))


def min_max_scaling(ranges: Ranges, low: float, high: float) -> Scaling:
    """Make the scaling that maps each column's range to the range from `low` to `high`."""
    factor = (high - low) / handle_zeros_in_scale(ranges.high - ranges.low)
    return Scaling.keeping_missing(ranges.low - low / factor, factor)


def max_abs_scaling(ranges: Ranges) -> Scaling:
    """Make the scaling that divides each column by its greatest absolute value."""
    return Scaling.keeping_missing(np.zeros(len(ranges.low)), 1 / handle_zeros_in_scale(ranges.max_abs))


def median_and_spread(blocks: Blocks[Block], stats: ColumnStats, low: float, high: float) -> tuple[Array, Array]:
    """Return each column's median, and the distance between its quantiles `low` and `high` (1 if they are equal)."""
    lower, median, upper = quantiles(blocks, stats.mass, [low, 0.5, high], stats.mean_weight)
    return median, handle_zeros_in_scale(upper - lower)


def handle_zeros_in_scale(spread: Array) -> Array:
    """Replace zero spreads by 1, so that a constant column is shifted but not scaled. Refuse subnormal spreads."""
    if np.any((spread > 0) & (spread < np.finfo(np.float64).tiny)):
        raise InputError("A column's values differ by under 1e-307, too little to divide by. Multiply them by 1e300.")
    return np.where(spread == 0, 1.0, spread)
