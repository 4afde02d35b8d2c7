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
    """Each column's minimum and maximum. Both are NaN for a column without values."""

    low: Array
    """`(n_features,)`."""
    high: Array
    """`(n_features,)`."""

    @property
    def max_abs(self) -> Array:
        """`(n_features,)`: each column's greatest absolute value."""
        return np.asarray(np.maximum(np.abs(self.low), np.abs(self.high)))

    def merge(self, other: Ranges) -> Ranges:
        """Combine the ranges of two sets of rows."""
        return Ranges(np.fmin(self.low, other.low), np.fmax(self.high, other.high))


def column_ranges(blocks: Blocks[Block]) -> Ranges:
    """Find each column's range in one pass, over the rows whose weight is over zero."""
    return blocks.map(_block_ranges).reduce(Ranges.merge)


def _block_ranges(block: Block) -> Ranges:
    # By chunks, the maxima are found in rows that the minima have brought into cache.
    lows, highs = zip(*(column_extremes(chunk) for _, chunk in block.with_positive_weight().chunks()), strict=True)
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    return Ranges(np.where(low <= high, low, np.nan), np.where(low <= high, high, np.nan))
