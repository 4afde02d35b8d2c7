"""Principal axes of fewer rows than columns, from the rows' cross-products."""

from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.pca.axes import EPSILON, Axes, Wanted, count_for, leading_eigenpairs, make_axes
from shoalwork.engine.block import Block
from shoalwork.engine.sizes import SizedByFields
from shoalwork.engine.threads import serial_blas
from shoalwork.kernels.arrays import Array


@dataclass(frozen=True)
class Sketch(SizedByFields):
    """Stands for rows of this count, mass and mean, whose centred cross-products are `lines.T @ lines`."""

    rows: int
    mass: float
    mean: Array
    squares: Array
    lines: Array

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
        lines = np.vstack((self.lines, other.lines, between))
        if len(lines) > most_lines:
            lines = leading_eigenpairs(lines @ lines.T, most_lines)[1].T @ lines
        mean, squares = self.mean + step * (other.mass / mass), self.squares + other.squares + between**2
        return Sketch(self.rows + other.rows, mass, mean, squares, lines)

    def axes(self, wanted: Wanted, data_epsilon: float) -> Axes:
        divisor = self.mass * max(self.rows - 1, 1) / self.rows
        squares, vectors = leading_eigenpairs(self.lines @ self.lines.T, wanted if isinstance(wanted, int) else None)
        count = min(count_for(wanted, squares[: self.rows], float(self.squares.sum())), len(squares))
        squares, components = squares[:count], vectors[:, :count].T @ self.lines
        # Beyond the rows' rank the products are only rounding, which must be turned away from the real axes.
        if (real := np.count_nonzero(squares > 1e-9 * squares[0])) < count:
            components[real:] += np.random.default_rng(0).normal(0, 1e-150, components[real:].shape)
        components /= np.linalg.norm(components, axis=1, keepdims=True)
        for _ in range(2 if real < count else 0):
            components[real:] -= components[real:] @ components[:real].T @ components[:real]
            components[real:] = np.linalg.qr(components[real:].T)[0].T
        spreads = self.squares / divisor
        axes = make_axes(self.rows, self.mean, spreads, components, squares / divisor, EPSILON, data_epsilon)
        return replace(axes, floors=axes.floors + EPSILON * len(self.lines) * axes.variances[0])


@serial_blas()
def axes_of_few_rows(blocks: list[Block], wanted: Wanted) -> Axes:
    rows = np.concatenate([block.stored for block in blocks])
    sketch = Sketch.of(rows, np.concatenate([block.weights_or_ones() for block in blocks]))
    return sketch.axes(wanted, float(np.finfo(rows.dtype).eps))
