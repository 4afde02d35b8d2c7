"""Values and weights whose products leave the range of floats: widening float32, and refusing what is left."""

import math
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.stats.column_stats import ColumnStats, column_stats
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array

# Float64 reaches 1e-308 and 1e308. The rest is room for differences well under or over the usual one.
_MOST_DIGITS = 280
_FLOAT32_ROOM = 1e20


@dataclass(frozen=True)
class ToFloat64(Step):
    def apply(self, rows: Array) -> Array:
        return rows.astype(np.float64, copy=False)


def suits_float32(square: float, weight: float) -> bool:
    """Whether float32 has room for sums of products about the size of `square`, with weights about `weight`."""
    return all(1 / _FLOAT32_ROOM < size < _FLOAT32_ROOM for size in (square, weight, square * weight))


def as_float64_if_needed(blocks: Blocks[Block], stats: ColumnStats) -> Blocks[Block]:
    square = float(np.max(stats.variance + stats.mean**2))
    return blocks if suits_float32(square, stats.mean_weight) else blocks.then(ToFloat64())


def check_variance(variance: float, blocks: Blocks[Block]) -> None:
    """Only if the rows' total `variance` is next to nothing, a pass tells equal rows from ones that underflow."""
    if variance < 10.0**-_MOST_DIGITS:
        check_spread(column_stats(blocks))


def check_spread(stats: ColumnStats, power: float = 2.0, by_column: bool = False) -> None:
    """Differences will be raised to `power`. With `by_column`, every column matters, and not only the widest."""
    if not stats.varies.any():
        return
    variances = np.minimum(stats.variance, stats.sum_squares)[stats.varies]
    spread, power = math.sqrt(variances.min() if by_column else variances.max()), power if 2 < power < math.inf else 2
    digits = power * math.log10(spread) if spread else -math.inf
    if digits < -_MOST_DIGITS or (power > 2 and digits > _MOST_DIGITS):
        raise InputError(
            f"The values differ by too {'little' if digits < 0 else 'much'} to "
            f"{'square' if power == 2 else f'raise to the power {power:g}'} in float64. "
            "Scale them first, as MinMaxScaler does."
        )
