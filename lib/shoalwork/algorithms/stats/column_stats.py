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
_LIGHTEST, _HEAVIEST = 1e-100, 1e100


@dataclass(frozen=True)
class ColumnStats(SizedByFields):
    """Weighted, and over the values that are present."""

    n_rows: int
    """Rows that count: those with a weight above zero."""
    total_weight: float
    n_missing: Array
    mass: Array
    mean: Array
    sum_squares: Array
    """The sum of squared deviations from the mean; exactly zero for a constant column."""
    fourths_bound: Array
    """At least the fourth root of the sum of fourth powers of deviations from the mean; zero only if constant."""

    @property
    def variance(self) -> Array:
        return divide_or_zero(self.sum_squares, self.mass)

    @property
    def mean_weight(self) -> float:
        return float(self.total_weight / self.n_rows)

    @property
    def varies(self) -> Array:
        """Which columns are not constant, even if their squares underflow to zero."""
        return self.fourths_bound > 0

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: ColumnStats) -> ColumnStats:
        mass = self.mass + other.mass
        share = divide_or_zero(other.mass, mass)
        step = other.mean - self.mean
        mean = self.mean + step * share
        squares = self.sum_squares + other.sum_squares + step * (self.mass * share) * step
        differ = (step != 0) & (self.mass > 0) & (other.mass > 0)
        bound = (self._fourths_about(mean) + other._fourths_about(mean) + MIN_FOURTH_POWER * differ) ** 0.25
        return ColumnStats(
            self.n_rows + other.n_rows,
            self.total_weight + other.total_weight,
            self.n_missing + other.n_missing,
            mass,
            mean,
            squares,
            bound,
        )

    def _fourths_about(self, centre: Array) -> Array:
        # Minkowski's inequality, which spares carrying third moments.
        return np.asarray((self.fourths_bound + self.mass**0.25 * np.abs(self.mean - centre)) ** 4)


def column_stats(blocks: Blocks[Block]) -> ColumnStats:
    return check_weight_range(blocks.map(block_stats).reduce(ColumnStats.merge))


def check_weight_range(stats: ColumnStats) -> ColumnStats:
    if stats.n_rows and not _LIGHTEST / 2 <= stats.mean_weight <= 2 * _HEAVIEST:
        raise InputError(
            f"The weights are too {'small' if stats.mean_weight < 1 else 'large'} for sums in float64: their mean must "
            f"lie between {_LIGHTEST:g} and {_HEAVIEST:g}. Divide them all by the largest."
        )
    return stats


def block_stats(block: Block) -> ColumnStats:
    if block.steps:
        return reduce(ColumnStats.merge, starmap(_stats, block.weighted_chunks()))
    return _stats(block.stored, block.weights)


def _stats(rows: Array, weights: Array | None) -> ColumnStats:
    origin = typical_row(rows, weights)
    with np.errstate(over="ignore", invalid="ignore"):
        sums = column_sums(rows, weights, origin)
        offset = divide_or_zero(sums[SUM], sums[MASS])
        squares = np.maximum(sums[SQUARES] - sums[SUM] * offset, 0)
        bound = sums[FOURTHS] ** 0.25 + sums[MASS] ** 0.25 * np.abs(offset)
        count, weight = (len(rows), len(rows)) if weights is None else (np.count_nonzero(weights), weights.sum())
    return ColumnStats(
        int(count), float(weight), sums[MISSING].astype(np.int64), sums[MASS], origin + offset, squares, bound
    )


def typical_row(rows: Array, weights: Array | None) -> Array:
    """A value that each column really holds, near its median: sums about it keep their digits."""
    counted = range(len(rows)) if weights is None else np.flatnonzero(weights)
    if not len(counted):
        return np.zeros(rows.shape[1])
    pilot = np.sort(rows[counted[:: max(1, len(counted) // _PILOT_ROWS)]].astype(np.float64), axis=0)
    present = np.count_nonzero(pilot == pilot, axis=0)  # NaN sorts last
    typical: Array = pilot[present // 2, np.arange(rows.shape[1])]
    for column in np.flatnonzero(present == 0):
        values = rows[:, column] if weights is None else rows[counted, column]
        typical[column] = values[np.argmax(values == values)]
    return np.where(np.isfinite(typical), typical, 0.0)


def divide_or_zero(top: Array, bottom: Array) -> Array:
    """`top / bottom`, and zero where `bottom` is."""
    quotient: Array = np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0)
    return quotient
