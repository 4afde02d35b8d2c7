"""The mean and centred cross-products of all columns, as a mergeable summary."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoalwork.algorithms.preprocessing.scaling import Scaling, shifting
from shoalwork.algorithms.stats.column_stats import typical_row
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array, float_type
from shoalwork.kernels.products import cross_products

_PILOT_ROWS = 15


@dataclass(frozen=True)
class Moments(SizedByFields):
    n_rows: int
    mass: float
    mean: Array
    scatter: Array
    epsilon: float
    """The relative rounding error of the products."""

    @property
    def covariance(self) -> Array:
        """With the divisor `n - 1`, as in scikit-learn."""
        return self.scatter / (self.mass * max(self.n_rows - 1, 1) / self.n_rows)

    @property
    def sum_squares(self) -> Array:
        return np.diag(self.scatter)

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: Moments) -> Moments:
        if not (self.mass and other.mass):
            return self if self.mass else other
        mass, step = self.mass + other.mass, other.mean - self.mean
        scatter = np.outer(step, step * (self.mass * other.mass / mass))
        scatter += self.scatter
        scatter += other.scatter
        mean = self.mean + step * (other.mass / mass)
        return Moments(self.n_rows + other.n_rows, mass, mean, scatter, max(self.epsilon, other.epsilon))


def moments(blocks: Blocks[Block], n_features: int, dtype: Any = None) -> Moments:
    """Multiply in `dtype`, by default the rows' own. Tiles are always added up in float64."""
    return blocks.map(_moments_of, dtype).reduce(Moments.merge, part_bytes=8 * n_features**2)


@np.errstate(over="ignore", invalid="ignore")
def _moments_of(block: Block, dtype: Any) -> Moments:
    counted = range(len(block)) if block.weights is None else np.flatnonzero(block.weights)
    pilot = block.take(np.array(counted[:: max(1, len(counted) // _PILOT_ROWS)], np.intp)).values
    # Centring before multiplying saves the digits of columns that lie far from zero.
    origin, dtype = typical_row(pilot, None), np.dtype(dtype or float_type(pilot.dtype))
    if block.steps and isinstance(last := block.steps[-1], Scaling):
        block, scaling = replace(block, steps=block.steps[:-1]), last.then_subtract(origin)
    else:
        scaling = shifting(origin)
    whole = cross_products(block.weighted_chunks(), scaling.packed, dtype)
    products, sums = whole[:-1, :-1], whole[-1, :-1]
    mass = float(len(block) if block.weights is None else block.weights.sum())
    offset = sums / (mass or 1.0)
    return Moments(len(counted), mass, origin + offset, products - np.outer(offset, sums), float(np.finfo(dtype).eps))
