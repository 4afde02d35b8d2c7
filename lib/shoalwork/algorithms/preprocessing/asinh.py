"""Taming columns in which a few wild rows hold most of the variance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.stats.column_stats import ColumnStats, column_stats, divide_or_zero
from shoalwork.algorithms.stats.quantiles import quantiles, values_at
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

_FEW_ROWS = 0.01
_MOST_VARIANCE = 0.5
_FEW_VALUES = 20


@dataclass(frozen=True)
class AsinhTransform(Step):
    """Replace `columns` by `asinh((x - centre) / spread)`: linear near the centre and logarithmic far from it."""

    columns: Array
    centre: Array
    spread: Array

    is_batch_invariant = True

    def apply(self, rows: Array) -> Array:
        result = rows.copy(order="K")
        for column, centre, spread in zip(self.columns, self.centre, self.spread, strict=True):
            moved = np.subtract(rows[:, column], centre, dtype=np.float64)
            moved /= spread
            result[:, column] = np.arcsinh(moved, out=moved)
        return result


def asinh_among(steps: Sequence[Step]) -> AsinhTransform:
    """The asinh transform among a model's steps, or else one of no columns."""
    nothing = AsinhTransform(np.empty(0, np.intp), np.empty(0), np.empty(0))
    return next((step for step in steps if isinstance(step, AsinhTransform)), nothing)


def fit_asinh(blocks: Blocks[Block], stats: ColumnStats, eligible: Array) -> AsinhTransform | None:
    """Compress those `eligible` columns in which 1% of the rows hold over half the variance, if there are any."""
    # By Cauchy and Schwarz, that share is at most the root of 1% of the kurtosis, so most columns need no pass.
    kurtosis_root = divide_or_zero(stats.fourths_bound**2 * np.sqrt(stats.mass), stats.sum_squares)
    suspects = np.flatnonzero(eligible & ~(kurtosis_root * _FEW_ROWS**0.5 <= _MOST_VARIANCE))
    if not len(suspects):
        return None
    own = blocks.map(_only, suspects).persist_if_fits(8 * len(suspects) + 8)
    mean, mass = stats.mean[suspects], stats.mass[suspects]
    cut = values_at(own.then(_Deviations(mean)), mass, (1 - _FEW_ROWS) * mass[None])[0]
    excess, distinct = own.map(_tails, mean, cut).reduce(_merge_tails)
    varied = np.array([len(values) > _FEW_VALUES for values in distinct])
    wild = np.flatnonzero(varied & (excess + _FEW_ROWS * mass * cut**2 > _MOST_VARIANCE * stats.sum_squares[suspects]))
    if not len(wild):
        return None
    own = own.map(_only, wild)
    centre = quantiles(own, mass[wild], [0.5], stats.mean_weight)[0]
    nonzero = own.then(_Deviations(centre, nonzero=True))
    spread = quantiles(nonzero, column_stats(nonzero).mass, [0.5], stats.mean_weight)[0]
    return AsinhTransform(suspects[wild], centre, spread)


@dataclass(frozen=True)
class _Deviations(Step):
    centre: Array
    nonzero: bool = False

    def apply(self, rows: Array) -> Array:
        deviations: Array = np.abs(rows - self.centre)
        return np.where(deviations > 0, deviations, np.nan) if self.nonzero else deviations


def _only(block: Block, columns: Array) -> Block:
    return Block(block.stored.T[columns].T, block.start, block.weights).with_positive_weight()


def _tails(block: Block, mean: Array, cut: Array) -> tuple[Array, list[Array]]:
    """How far the squared deviations exceed `cut` squared, and enough distinct values to tell if they are few."""
    weights = block.weights_or_ones()
    excess = np.sum([weights[span] @ np.fmax((rows - mean) ** 2 - cut**2, 0) for span, rows in block.chunks()], axis=0)
    distinct = []
    for values in block.stored.T:
        some = _some_distinct(values[:1024])
        distinct.append(some if len(some) > _FEW_VALUES else _some_distinct(values))
    return excess, distinct


def _merge_tails(left: tuple[Array, list[Array]], right: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
    return left[0] + right[0], [_some_distinct(np.concatenate(pair)) for pair in zip(left[1], right[1], strict=True)]


def _some_distinct(values: Array) -> Array:
    return np.unique(values[values == values])[: _FEW_VALUES + 1]
