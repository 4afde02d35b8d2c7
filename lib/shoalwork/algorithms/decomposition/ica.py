"""FastICA (Hyvärinen, 1999): whiten by PCA, then turn the axes by a fixed-point iteration over block sums."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import PcaResult
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.engine.threads import serial_blas
from shoalwork.kernels.arrays import Array

Contrast = Callable[[Array], tuple[Array, Array]]
"""A nonlinearity and its derivative, on one line for each source."""

_SAMPLE_ROWS = 2**15


def logcosh(sources: Array, alpha: float = 1.0) -> tuple[Array, Array]:
    bent = np.tanh(alpha * sources)
    return bent, alpha * (1 - bent * bent)


def exp(sources: Array) -> tuple[Array, Array]:
    bell = np.exp(-0.5 * sources * sources)
    return sources * bell, (1 - sources * sources) * bell


def cube(sources: Array) -> tuple[Array, Array]:
    return sources * sources * sources, 3 * sources * sources


@dataclass(frozen=True)
class IcaParams:
    w_init: Array
    max_iter: int
    tol: float
    contrast: Contrast = logcosh
    deflation: bool = False


@dataclass(frozen=True)
class IcaRotation:
    matrix: Array
    n_iter: int
    converged: bool


def whitening(axes: PcaResult) -> Projection:
    """Unit variance with the divisor `n`, and each axis signed by its first entry, as scikit-learn has them."""
    signs = np.where(axes.components[:, 0] < 0, -1.0, 1.0)
    return Projection(axes.mean, axes.projection(whiten=True).matrix * signs / np.sqrt(1 - 1 / max(axes.n_rows, 2)))


@serial_blas()
def fit_ica_rotation(blocks: Blocks[Block], whiten: Projection | None, n_rows: int, params: IcaParams) -> IcaRotation:
    """Find the rotation of the whitened rows that makes their columns most independent."""
    start = params.w_init
    white = blocks.then(whiten).map(Block.materialized).persist_if_fits(8 * len(start) + 8) if whiten else blocks
    if n_rows > 4 * _SAMPLE_ROWS:
        sample = uniform_sample(white, _SAMPLE_ROWS, 0, n_rows)
        start = _turn(from_numpy(sample.rows, sample.weights), start, params).matrix
    return _turn(white, start, params)


def _turn(white: Blocks[Block], start: Array, params: IcaParams) -> IcaRotation:
    found = IcaRotation(start[:0], 0, True)
    for lines in np.split(start, len(start)) if params.deflation else [start]:
        lines, turns, change = _orthonormal(lines), 0, np.inf
        while turns < params.max_iter and not change < params.tol:
            sums = white.map(_sums, lines, params.contrast).reduce(np.add)
            moved = sums[:, :-1] - sums[:, -1:] * lines
            moved = _orthonormal(moved - moved @ found.matrix.T @ found.matrix)
            lines, turns, change = moved, turns + 1, np.abs(np.abs(np.sum(moved * lines, axis=1)) - 1).max()
        converged = found.converged and bool(change < params.tol)
        found = IcaRotation(np.vstack((found.matrix, lines)), max(found.n_iter, turns), converged)
    return found


def _orthonormal(lines: Array) -> Array:
    left, _, right = np.linalg.svd(lines, full_matrices=False)
    return np.asarray(left @ right)


def _sums(block: Block, lines: Array, contrast: Contrast) -> Array:
    sums = np.zeros((len(lines), lines.shape[1] + 1))
    for span, tile in block.chunks():
        bent, slope = contrast(lines.astype(tile.dtype) @ tile.T)
        if block.weights is not None:
            bent, slope = bent * block.weights[span], slope * block.weights[span]
        sums[:, :-1] += bent @ tile
        sums[:, -1] += slope.sum(axis=1)
    return sums
