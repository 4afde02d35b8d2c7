"""The mean and centred cross-products of all columns, as a mergeable summary."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoalwork.algorithms.preprocessing.scaling import Scaling, shift_scaling
from shoalwork.algorithms.stats.column_stats import typical_row
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks, in_groups_of
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array, float_type
from shoalwork.kernels.products import cross_products

_PILOT_ROWS = 15
_ROWS_PER_FEATURE = 16
_MIN_BLAS_FEATURES, _BLAS_ROWS = 384, 4032


@dataclass(frozen=True)
class Moments(SizedByFields):
    """The weighted mean and scatter matrix of a set of rows."""

    n_rows: int
    """The number of rows whose weight is over zero."""
    mass: float
    """The sum of their weights."""
    mean: Array
    """`(n_features,)`."""
    scatter: Array
    """`(n_features, n_features)`: the weighted sum of the outer products of the centred rows."""
    epsilon: float
    """The relative rounding error of the products."""

    @property
    def covariance(self) -> Array:
        """`(n_features, n_features)`: the sample covariance, with the divisor `n - 1` as in scikit-learn."""
        return self.scatter / (self.mass * max(self.n_rows - 1, 1) / self.n_rows)

    @property
    def sum_squares(self) -> Array:
        """`(n_features,)`: each column's sum of squared deviations from its mean."""
        return np.diag(self.scatter)

    @np.errstate(over="ignore", invalid="ignore")
    def merge(self, other: Moments) -> Moments:
        """Combine the moments of two disjoint sets of rows."""
        if not (self.mass and other.mass):
            return self if self.mass else other
        mass, mean_diff = self.mass + other.mass, other.mean - self.mean
        scatter = np.outer(mean_diff, mean_diff * (self.mass * other.mass / mass))
        scatter += self.scatter
        scatter += other.scatter
        mean = self.mean + mean_diff * (other.mass / mass)
        return Moments(self.n_rows + other.n_rows, mass, mean, scatter, max(self.epsilon, other.epsilon))


def moments(blocks: Blocks[Block], n_features: int, dtype: Any = None) -> Moments:
    """Compute the mean and scatter matrix of all rows in one pass.

    Products are taken in `dtype`, by default the rows' own. Their partial sums are always added up in float64.
    """
    if (
        blocks.in_memory
        and blocks.is_persisted
        and (n_joined := _ROWS_PER_FEATURE * n_features // max(1, *blocks.sizes)) > 1
    ):
        # Each block costs several passes over a whole scatter matrix, which a short one does not repay.
        blocks = blocks.select(in_groups_of([(index, None) for index in range(len(blocks.sizes))], n_joined)).map(
            _joined
        )
    return blocks.map(_block_moments, dtype).reduce(Moments.merge, part_bytes=8 * n_features**2)


def _joined(blocks: list[Block]) -> Block:
    is_weighted = any(block.weights is not None for block in blocks)
    weights = np.concatenate([block.weights_or_ones() for block in blocks]) if is_weighted else None
    return Block(np.concatenate([block.stored for block in blocks]), weights=weights, steps=blocks[0].steps)


@np.errstate(over="ignore", invalid="ignore")
def _block_moments(block: Block, dtype: Any) -> Moments:
    weighted_indices = range(len(block)) if block.weights is None else np.flatnonzero(block.weights)
    pilot = block.take(np.array(weighted_indices[:: max(1, len(weighted_indices) // _PILOT_ROWS)], np.intp)).values
    # Centring before multiplying saves the digits of columns that lie far from zero.
    origin, dtype = typical_row(pilot, None), np.dtype(dtype or float_type(pilot.dtype))
    if block.steps and isinstance(last_step := block.steps[-1], Scaling):
        block, scaling = replace(block, steps=block.steps[:-1]), last_step.then_subtract(origin)
    else:
        scaling = shift_scaling(origin)
    if len(origin) >= _MIN_BLAS_FEATURES:
        products, sums = _products_by_blas(block, scaling, dtype)
    else:
        augmented = cross_products(block.weighted_chunks(), scaling.packed, dtype)
        products, sums = augmented[:-1, :-1], augmented[-1, :-1]
    mass = float(len(block) if block.weights is None else block.weights.sum())
    offset = sums / (mass or 1.0)
    return Moments(
        len(weighted_indices), mass, origin + offset, products - np.outer(offset, sums), float(np.finfo(dtype).eps)
    )


def _products_by_blas(block: Block, scaling: Scaling, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Return the weighted cross-products and sums of the scaled rows. On wide rows, BLAS repays the scaled copy."""
    n_features = len(scaling.origin)
    products, sums = np.zeros((n_features, n_features)), np.zeros(n_features)
    for start in range(0, len(block), _BLAS_ROWS):  # more than a chunk, as each product is then mirrored and added
        row_slice = slice(start, start + _BLAS_ROWS)
        chunk, weights = Block(block.stored[row_slice], steps=block.steps).values, block.weights_in(row_slice)
        rows = scaling.apply(chunk.astype(dtype, copy=False))
        roots, unit = np.ones(len(rows), dtype), 1.0
        if weights is not None:  # in units of the largest, as weights may be beyond float32
            roots = np.sqrt(weights / (unit := weights.max(initial=0) or 1.0)).astype(dtype)
            rows = np.where(roots[:, None] > 0, rows * roots[:, None], 0)
        products += rows.T @ rows if weights is None else np.float64(unit) * (rows.T @ rows)
        sums += np.float64(unit) * (roots @ rows)
    return products, sums
