"""The asinh transform, for heavy-tailed columns in which a few outliers hold most of the variance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.stats.column_stats import ColumnStats, column_stats, divide_or_zero
from shoalwork.algorithms.stats.quantiles import quantiles, values_at_ranks
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

_TAIL_FRACTION = 0.01
_MAX_TAIL_VARIANCE_RATIO = 0.5
_MAX_DISCRETE_VALUES = 20


@dataclass(frozen=True)
class AsinhTransform(Step):
    """Replace `columns` by `asinh((x - centre) / spread)`: linear near the centre and logarithmic far from it."""

    columns: Array
    """`(n_transformed,)`: the indices of the columns to transform."""
    centre: Array
    """`(n_transformed,)`: their medians."""
    spread: Array
    """`(n_transformed,)`: the medians of their non-zero absolute deviations from `centre`."""

    is_batch_invariant = True

    def apply(self, rows: Array) -> Array:
        result = rows.copy(order="K")
        for column, centre, spread in zip(self.columns, self.centre, self.spread, strict=True):
            standardized = np.subtract(rows[:, column], centre, dtype=np.float64)
            standardized /= spread
            result[:, column] = np.arcsinh(standardized, out=standardized)
        return result


def find_asinh(steps: Sequence[Step]) -> AsinhTransform:
    """Return the asinh transform among a model's steps, or else one that transforms no column."""
    identity = AsinhTransform(np.empty(0, np.intp), np.empty(0), np.empty(0))
    return next((step for step in steps if isinstance(step, AsinhTransform)), identity)


def fit_asinh(blocks: Blocks[Block], stats: ColumnStats, eligible: Array) -> AsinhTransform | None:
    """Fit the transform to the columns in which 1% of the weight holds over half the variance; None if there are none.

    `eligible`, `(n_features,)` bool, marks the columns to consider. One with 20 distinct values or fewer is left alone.
    """
    # By Cauchy-Schwarz, the tail holds at most sqrt(1% * kurtosis) of the variance, so most columns need no pass.
    kurtosis_root = divide_or_zero(stats.fourths_bound**2 * np.sqrt(stats.mass), stats.sum_squares)
    candidates = np.flatnonzero(eligible & ~(kurtosis_root * _TAIL_FRACTION**0.5 <= _MAX_TAIL_VARIANCE_RATIO))
    if not len(candidates):
        return None
    selected = blocks.map(_select_columns, candidates).persist_if_fits(8 * len(candidates) + 8)
    mean, mass = stats.mean[candidates], stats.mass[candidates]
    threshold = values_at_ranks(selected.then(_AbsoluteDeviations(mean)), mass, (1 - _TAIL_FRACTION) * mass[None])[0]
    excess, distinct = selected.map(_tail_stats, mean, threshold).reduce(_merge_tail_stats)
    is_continuous = np.array([len(values) > _MAX_DISCRETE_VALUES for values in distinct])
    heavy_tailed = np.flatnonzero(
        is_continuous
        & (excess + _TAIL_FRACTION * mass * threshold**2 > _MAX_TAIL_VARIANCE_RATIO * stats.sum_squares[candidates])
    )
    return _fit_columns(selected.map(_select_columns, heavy_tailed), stats, candidates[heavy_tailed])


def fit_asinh_to(blocks: Blocks[Block], stats: ColumnStats, columns: Array) -> AsinhTransform | None:
    """Fit the transform to `columns`, whatever their tails; None if there are none."""
    return _fit_columns(blocks.map(_select_columns, columns), stats, columns)


def _fit_columns(selected: Blocks[Block], stats: ColumnStats, columns: Array) -> AsinhTransform | None:
    if not len(columns):
        return None
    centre = quantiles(selected, stats.mass[columns], [0.5], stats.mean_weight)[0]
    nonzero = selected.then(_AbsoluteDeviations(centre, nonzero=True))
    spread = quantiles(nonzero, column_stats(nonzero).mass, [0.5], stats.mean_weight)[0]
    return AsinhTransform(columns, centre, spread)


@dataclass(frozen=True)
class _AbsoluteDeviations(Step):
    """`abs(x - centre)`. With `nonzero`, zeros become NaN, which quantiles skip."""

    centre: Array
    nonzero: bool = False

    def apply(self, rows: Array) -> Array:
        deviations: Array = np.abs(rows - self.centre)
        return np.where(deviations > 0, deviations, np.nan) if self.nonzero else deviations


def _select_columns(block: Block, columns: Array) -> Block:
    return Block(block.stored.T[columns].T, block.start, block.weights).with_positive_weight()


def _tail_stats(block: Block, mean: Array, threshold: Array) -> tuple[Array, list[Array]]:
    """Return each column's weighted sum of `max((x - mean) ** 2 - threshold ** 2, 0)`, and its `_capped_distinct`."""
    weights = block.weights_or_ones()
    excess = np.sum(
        [weights[row_slice] @ np.fmax((chunk - mean) ** 2 - threshold**2, 0) for row_slice, chunk in block.chunks()],
        axis=0,
    )
    distinct = []
    for values in block.stored.T:
        head_distinct = _capped_distinct(values[:1024])
        distinct.append(head_distinct if len(head_distinct) > _MAX_DISCRETE_VALUES else _capped_distinct(values))
    return excess, distinct


def _merge_tail_stats(left: tuple[Array, list[Array]], right: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
    return left[0] + right[0], [_capped_distinct(np.concatenate(pair)) for pair in zip(left[1], right[1], strict=True)]


def _capped_distinct(values: Array) -> Array:
    """Return just enough distinct values to tell whether there are over _MAX_DISCRETE_VALUES."""
    return np.unique(values[values == values])[: _MAX_DISCRETE_VALUES + 1]
