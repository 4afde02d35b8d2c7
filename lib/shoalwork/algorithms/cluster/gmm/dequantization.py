"""Spreading out the values that many rows share, so that no component can collapse onto one.

A component that covers just one value of a count, a rating or a category, or just the zeros in a column of amounts,
has no variance there, and an unbounded likelihood. A mixture then follows those values, not the groups. So it is
fitted to rows in which each such value has noise added, enough to make it no denser than the values beside it.
"""

import math
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.sampling.uniform import random_key, uniform_sample
from shoalwork.algorithms.stats.duplicates import distinct_rows
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.sampling import add_noise_at

_SAMPLE_ROWS = 4096
_MIN_FRACTION, _MIN_COUNT = 0.005, 4
_MAX_GROUPS_ON_A_GRID, _MAX_CODES = 12, 3


class _PointMasses(NamedTuple):
    column: int
    values: Array
    """`(n_values,)`, rising."""
    scales: Array
    """`(n_values,)`: the standard deviation of each one's noise."""


def dequantized(raw: Blocks[Block], n_rows: int, seed: int) -> Blocks[Block] | None:
    """The blocks with noise on their much-repeated values, or None if there are none. `n_rows` of them have weight.

    The noise depends only on the seed and a cell's position.
    """
    sample = uniform_sample(raw, _SAMPLE_ROWS, seed, n_rows).rows.astype(np.float64)
    if _is_groups_of_duplicates(sample):
        return None
    masses = [found for column in range(sample.shape[1]) if len((found := _point_masses(sample, column)).values)]
    return raw.map(_with_noise, masses, random_key(seed + 1)) if masses else None


def _is_groups_of_duplicates(sample: Array) -> bool:
    """Whether each distinct row may well be a group: they are very few, or are scattered and not cells of a grid."""
    distinct = distinct_rows(sample)[0]
    if len(distinct) <= _MAX_GROUPS_ON_A_GRID:
        return True
    return len(distinct) <= 1 / _MIN_FRACTION and sum(len(set(column)) == len(distinct) for column in distinct.T) >= 2


def _point_masses(sample: Array, column: int) -> _PointMasses:
    present = sample[:, column][~np.isnan(sample[:, column])]
    values, counts = np.unique(present, return_counts=True)
    is_mass = (counts >= max(_MIN_FRACTION * len(present), _MIN_COUNT)) & (counts < len(present))
    widths = []
    for value, count in zip(values[is_mass], counts[is_mass], strict=True):
        # A column that moves in steps has another point mass next door. Else, how far it is to half as many rows.
        distances = np.abs(present - value)
        step = np.min(distances, where=distances > 0, initial=np.inf)
        rank = count + (min(count, len(present) - count) - 1) // 2
        widths.append(step if step in np.abs(values[is_mass] - value) else np.partition(distances, rank)[rank])
    # At its peak, the narrower Gaussian is as dense as an even spread over that width. Along a scale of many steps it
    # would leave a ripple that BIC detects, but with so few values, each may be a group.
    fraction = 0.5 if len(widths) > _MAX_CODES else 1 / math.sqrt(2 * math.pi)
    return _PointMasses(column, values[is_mass], fraction * np.array(widths))


def _with_noise(block: Block, masses: list[_PointMasses], key: int) -> Block:
    rows = block.stored.copy(order="F")
    for column, values, scales in masses:
        add_noise_at(rows[:, column], values, scales, key, block.start * rows.shape[1] + column, rows.shape[1])
    return Block(rows, block.start, block.weights, block.valid)
