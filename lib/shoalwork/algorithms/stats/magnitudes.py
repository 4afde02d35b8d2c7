"""Guards against overflow and underflow: widen float32 where that helps, and refuse what float64 cannot hold."""

import math
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.stats.column_stats import ColumnStats, column_stats
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array

# Float64 reaches 1e-308 and 1e308. The margin is for differences well under or over the typical one.
_MAX_EXPONENT = 280
_MAX_FLOAT32_MAGNITUDE = 1e20


@dataclass(frozen=True)
class ToFloat64(Step):
    """Cast the rows to float64."""

    def apply(self, rows: Array) -> Array:
        return rows.astype(np.float64, copy=False)


def suits_float32(square: float, weight: float) -> bool:
    """Whether float32 has room for sums of products about the size of `square`, with weights about `weight`."""
    return all(
        1 / _MAX_FLOAT32_MAGNITUDE < magnitude < _MAX_FLOAT32_MAGNITUDE
        for magnitude in (square, weight, square * weight)
    )


def as_float64_if_needed(blocks: Blocks[Block], stats: ColumnStats) -> Blocks[Block]:
    """Queue a cast to float64 if weighted sums of squares of the rows could leave float32's range."""
    mean_square = float(np.max(stats.variance + stats.mean**2))
    return blocks if suits_float32(mean_square, stats.mean_weight) else blocks.then(ToFloat64())


def check_variance(variance: float, blocks: Blocks[Block]) -> None:
    """Raise InputError if the rows differ but their total `variance` has underflowed.

    This takes a pass only if the variance is next to zero, to tell equal rows from rows that differ very little.
    """
    if variance < 10.0**-_MAX_EXPONENT:
        check_spread(column_stats(blocks))


def check_spread(stats: ColumnStats, power: float = 2.0, by_column: bool = False) -> None:
    """Raise InputError if differences between values, raised to `power`, would leave float64's range.

    Only the column with the greatest variance is checked. With `by_column`, the non-constant column with the least
    variance is checked instead, for methods in which every column matters. Overflow is checked only for powers over 2.
    """
    if not stats.varies.any():
        return
    variances = np.minimum(stats.variance, stats.sum_squares)[stats.varies]
    spread, power = math.sqrt(variances.min() if by_column else variances.max()), power if 2 < power < math.inf else 2
    exponent = power * math.log10(spread) if spread else -math.inf
    if exponent < -_MAX_EXPONENT or (power > 2 and exponent > _MAX_EXPONENT):
        raise InputError(
            f"The values differ by too {'little' if exponent < 0 else 'much'} to "
            f"{'square' if power == 2 else f'raise to the power {power:g}'} in float64. "
            "Scale them first, as MinMaxScaler does."
        )
