"""Each column's least and greatest value, as a mergeable summary."""

from dataclasses import dataclass

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.columns import column_extremes


@dataclass(frozen=True)
class Ranges(SizedByFields):
    """NaN for a column without values."""

    low: Array
    high: Array

    @property
    def max_abs(self) -> Array:
        return np.asarray(np.maximum(np.abs(self.low), np.abs(self.high)))

    def merge(self, other: Ranges) -> Ranges:
        return Ranges(np.fmin(self.low, other.low), np.fmax(self.high, other.high))


def column_ranges(blocks: Blocks[Block]) -> Ranges:
    return blocks.map(_ranges_of).reduce(Ranges.merge)


def _ranges_of(block: Block) -> Ranges:
    low, high = column_extremes(block.with_positive_weight().values)
    return Ranges(np.where(low <= high, low, np.nan), np.where(low <= high, high, np.nan))
