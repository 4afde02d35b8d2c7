"""FastICA (Hyvärinen, 1999): whiten by PCA, then find a rotation by a fixed-point iteration over block sums."""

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
"""Maps sources, `(n_components, n_rows)`, to the nonlinearity `g` and its derivative, each of the same shape."""

_SAMPLE_ROWS = 2**15


def logcosh(sources: Array, alpha: float = 1.0) -> tuple[Array, Array]:
    """Return `g(u) = tanh(alpha * u)` and its derivative."""
    tanh = np.tanh(alpha * sources)
    return tanh, alpha * (1 - tanh * tanh)


def exp(sources: Array) -> tuple[Array, Array]:
    """Return `g(u) = u * exp(-u**2 / 2)` and its derivative."""
    gaussian = np.exp(-0.5 * sources * sources)
    return sources * gaussian, (1 - sources * sources) * gaussian


def cube(sources: Array) -> tuple[Array, Array]:
    """Return `g(u) = u**3` and its derivative."""
    return sources * sources * sources, 3 * sources * sources


@dataclass(frozen=True)
class IcaParams:
    """The options of the fixed-point iteration."""

    w_init: Array
    """`(n_components, n_components)`: the initial unmixing matrix."""
    max_iter: int
    tol: float
    contrast: Contrast = logcosh
    deflation: bool = False
    """Whether to find the components one at a time, and not all in parallel."""


@dataclass(frozen=True)
class IcaRotation:
    """The result of the fixed-point iteration."""

    matrix: Array
    """`(n_components, n_components)`: the orthogonal unmixing matrix. The sources are `whitened @ matrix.T`."""
    n_iter: int
    """With deflation, the most iterations that any component took."""
    converged: bool


def whitening_projection(pca: PcaResult) -> Projection:
    """Make the projection that whitens rows as scikit-learn's FastICA does.

    Its outputs have unit variance with the divisor `n`, and each component is signed by its first entry.
    """
    signs = np.where(pca.components[:, 0] < 0, -1.0, 1.0)
    return Projection(pca.mean, pca.projection(whiten=True).matrix * signs / np.sqrt(1 - 1 / max(pca.n_rows, 2)))


@serial_blas()
def fit_ica_rotation(blocks: Blocks[Block], whiten: Projection | None, n_rows: int, params: IcaParams) -> IcaRotation:
    """Find the rotation of the whitened rows that makes their columns most independent.

    `whiten` is None if the rows are white already. For a large table, a fit to a sample gives the starting point.
    """
    w_init = params.w_init
    whitened = blocks.then(whiten).map(Block.materialized).persist_if_fits(8 * len(w_init) + 8) if whiten else blocks
    if n_rows > 4 * _SAMPLE_ROWS:
        sample = uniform_sample(whitened, _SAMPLE_ROWS, 0, n_rows)
        w_init = _fixed_point_iteration(from_numpy(sample.rows, sample.weights), w_init, params).matrix
    return _fixed_point_iteration(whitened, w_init, params)


def _fixed_point_iteration(whitened: Blocks[Block], w_init: Array, params: IcaParams) -> IcaRotation:
    rotation = IcaRotation(w_init[:0], 0, True)
    for unmixing in np.split(w_init, len(w_init)) if params.deflation else [w_init]:
        unmixing, n_iter, change = _symmetric_decorrelation(unmixing), 0, np.inf
        while n_iter < params.max_iter and not change < params.tol:
            sums = whitened.map(_contrast_sums, unmixing, params.contrast).reduce(np.add)
            updated = sums[:, :-1] - sums[:, -1:] * unmixing
            updated = _symmetric_decorrelation(updated - updated @ rotation.matrix.T @ rotation.matrix)
            unmixing, n_iter, change = updated, n_iter + 1, np.abs(np.abs(np.sum(updated * unmixing, axis=1)) - 1).max()
        converged = rotation.converged and bool(change < params.tol)
        rotation = IcaRotation(np.vstack((rotation.matrix, unmixing)), max(rotation.n_iter, n_iter), converged)
    return rotation


def _symmetric_decorrelation(unmixing: Array) -> Array:
    """Return the nearest matrix with orthonormal rows."""
    left, _, right = np.linalg.svd(unmixing, full_matrices=False)
    return np.asarray(left @ right)


def _contrast_sums(block: Block, unmixing: Array, contrast: Contrast) -> Array:
    """Return the weighted sums over rows of `g(w @ x) * x` and, in a last column, of `g'(w @ x)`, for each `w`."""
    sums = np.zeros((len(unmixing), unmixing.shape[1] + 1))
    for row_slice, chunk in block.chunks():
        g, g_prime = contrast(unmixing.astype(chunk.dtype) @ chunk.T)
        if block.weights is not None:
            g, g_prime = g * block.weights[row_slice], g_prime * block.weights[row_slice]
        sums[:, :-1] += g @ chunk
        sums[:, -1] += g_prime.sum(axis=1)
    return sums
