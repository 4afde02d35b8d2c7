"""Principal axes of fewer rows than columns, from the rows' cross-products."""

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
    """Stands for rows of this count, mass and mean, whose centred cross-products are `lines.T @ lines`."""

    n_rows: int
    mass: float
    mean: Array
    sum_squares: Array
    factor: Array

    @classmethod
    def of(cls, rows: Array, weights: Array) -> Sketch:
        if not len(rows):
            return cls(0, 0.0, np.zeros(rows.shape[1]), np.zeros(rows.shape[1]), rows)
        lines = np.subtract(rows, rows[0], dtype=np.float64)
        offset = weights @ lines / weights.sum()
        lines -= offset
        lines *= np.sqrt(weights)[:, None]
        return cls(len(rows), float(weights.sum()), rows[0] + offset, np.einsum("ij,ij->j", lines, lines), lines)

    def merge(self, other: Sketch, most_lines: int) -> Sketch:
        """Exact until the rows span over `most_lines` directions, when the weakest are dropped."""
        if not (self.mass and other.mass):
            return self if self.mass else other
        mass, step = self.mass + other.mass, other.mean - self.mean
        between = step * np.sqrt(self.mass * other.mass / mass)
        lines = np.vstack((self.factor, other.factor, between))
        if len(lines) > most_lines:
            lines = leading_eigenpairs(lines @ lines.T, most_lines)[1].T @ lines
        mean, squares = self.mean + step * (other.mass / mass), self.sum_squares + other.sum_squares + between**2
        return Sketch(self.n_rows + other.n_rows, mass, mean, squares, lines)

    def axes(self, wanted: NComponents, data_epsilon: float) -> PcaResult:
        divisor = self.mass * max(self.n_rows - 1, 1) / self.n_rows
        squares, vectors = leading_eigenpairs(self.factor @ self.factor.T, wanted if isinstance(wanted, int) else None)
        count = min(resolve_n_components(wanted, squares[: self.n_rows], float(self.sum_squares.sum())), len(squares))
        squares, components = squares[:count], vectors[:, :count].T @ self.factor
        # Beyond the rows' rank the products are only rounding, which must be turned away from the real axes.
        if (real := np.count_nonzero(squares > 1e-9 * squares[0])) < count:
            components[real:] += np.random.default_rng(0).normal(0, 1e-150, components[real:].shape)
        components /= np.linalg.norm(components, axis=1, keepdims=True)
        for _ in range(2 if real < count else 0):
            components[real:] -= components[real:] @ components[:real].T @ components[:real]
            components[real:] = np.linalg.qr(components[real:].T)[0].T
        spreads = self.sum_squares / divisor
        axes = make_pca_result(self.n_rows, self.mean, spreads, components, squares / divisor, EPSILON, data_epsilon)
        return replace(axes, noise_floors=axes.noise_floors + EPSILON * len(self.factor) * axes.explained_variance[0])


@serial_blas()
def pca_from_gram(blocks: list[Block], wanted: NComponents) -> PcaResult:
    rows = np.concatenate([block.stored for block in blocks])
    sketch = Sketch.of(rows, np.concatenate([block.weights_or_ones() for block in blocks]))
    return sketch.axes(wanted, float(np.finfo(rows.dtype).eps))
