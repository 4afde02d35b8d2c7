"""PCA of a table with fewer rows than columns, from the Gram matrix of its rows."""

from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import (
    EPSILON,
    NComponents,
    PcaResult,
    leading_eigenpairs,
    make_pca_result,
    resolve_n_components,
)
from shoalwork.engine.block import Block
from shoalwork.engine.sizes import SizedByFields
from shoalwork.engine.threads import serial_blas
from shoalwork.kernels.arrays import Array


@dataclass(frozen=True)
class Sketch(SizedByFields):
    """A mergeable summary of rows, which holds their scatter matrix in the factored form `factor.T @ factor`."""

    n_rows: int
    mass: float
    mean: Array
    """`(n_features,)`."""
    sum_squares: Array
    """`(n_features,)`: each column's sum of squared deviations, which stays exact when `factor` is truncated."""
    factor: Array
    """`(n_factor_rows, n_features)`."""

    @classmethod
    def of(cls, rows: Array, weights: Array) -> Sketch:
        """Make the exact sketch of `rows`, whose factor is the centred rows times the roots of their weights."""
        if not len(rows):
            return cls(0, 0.0, np.zeros(rows.shape[1]), np.zeros(rows.shape[1]), rows)
        factor = np.subtract(rows, rows[0], dtype=np.float64)
        offset = weights @ factor / weights.sum()
        factor -= offset
        factor *= np.sqrt(weights)[:, None]
        return cls(len(rows), float(weights.sum()), rows[0] + offset, np.einsum("ij,ij->j", factor, factor), factor)

    def merge(self, other: Sketch, max_rank: int) -> Sketch:
        """Combine two sketches. Beyond `max_rank` directions the weakest are dropped; until then it is exact."""
        if not (self.mass and other.mass):
            return self if self.mass else other
        mass, mean_diff = self.mass + other.mass, other.mean - self.mean
        between = mean_diff * np.sqrt(self.mass * other.mass / mass)
        factor = np.vstack((self.factor, other.factor, between))
        if len(factor) > max_rank:
            factor = leading_eigenpairs(factor @ factor.T, max_rank)[1].T @ factor
        mean, sum_squares = (
            self.mean + mean_diff * (other.mass / mass),
            self.sum_squares + other.sum_squares + between**2,
        )
        return Sketch(self.n_rows + other.n_rows, mass, mean, sum_squares, factor)

    def to_pca(self, n_components: NComponents, data_epsilon: float) -> PcaResult:
        """Find the principal components from the Gram matrix `factor @ factor.T`."""
        divisor = self.mass * max(self.n_rows - 1, 1) / self.n_rows
        eigenvalues, eigenvectors = leading_eigenpairs(
            self.factor @ self.factor.T, n_components if isinstance(n_components, int) else None
        )
        n_kept = min(
            resolve_n_components(n_components, eigenvalues[: self.n_rows], float(self.sum_squares.sum())),
            len(eigenvalues),
        )
        eigenvalues, components = eigenvalues[:n_kept], eigenvectors[:, :n_kept].T @ self.factor
        # Beyond the rows' rank the products are only rounding, so orthogonalize them against the real components.
        if (rank := np.count_nonzero(eigenvalues > 1e-9 * eigenvalues[0])) < n_kept:
            components[rank:] += np.random.default_rng(0).normal(0, 1e-150, components[rank:].shape)
        components /= np.linalg.norm(components, axis=1, keepdims=True)
        for _ in range(2 if rank < n_kept else 0):
            components[rank:] -= components[rank:] @ components[:rank].T @ components[:rank]
            components[rank:] = np.linalg.qr(components[rank:].T)[0].T
        column_variances = self.sum_squares / divisor
        pca = make_pca_result(
            self.n_rows, self.mean, column_variances, components, eigenvalues / divisor, EPSILON, data_epsilon
        )
        return replace(pca, noise_floors=pca.noise_floors + EPSILON * len(self.factor) * pca.explained_variance[0])


@serial_blas()
def pca_from_gram(blocks: list[Block], n_components: NComponents) -> PcaResult:
    """Find the principal components of materialized blocks that have been gathered in one process."""
    rows = np.concatenate([block.stored for block in blocks])
    sketch = Sketch.of(rows, np.concatenate([block.weights_or_ones() for block in blocks]))
    return sketch.to_pca(n_components, float(np.finfo(rows.dtype).eps))
