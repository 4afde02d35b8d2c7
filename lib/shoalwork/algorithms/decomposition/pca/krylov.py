"""PCA of a wide table by block Krylov iteration, which never forms the covariance.

Each pass multiplies the covariance by a few new directions. The components are the best within the span of all
directions so far (Musco and Musco, 2015).
"""

from dataclasses import replace

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import (
    NComponents,
    PcaResult,
    leading_eigenpairs,
    make_pca_result,
    resolve_n_components,
)
from shoalwork.algorithms.preprocessing.scaling import shift_scaling
from shoalwork.algorithms.stats.column_stats import column_stats
from shoalwork.algorithms.stats.magnitudes import as_float64_if_needed
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

_DEFAULT_BLOCK_SIZE = 96
_MIN_PASSES = 6
_MIN_RELATIVE_GAIN = 1e-3


def krylov_block_size(n_components: NComponents) -> int:
    """Return the number of directions that each pass adds: a few more than `n_components`, if that is a count."""
    return -(-(n_components + 8) // 8) * 8 if isinstance(n_components, int) else _DEFAULT_BLOCK_SIZE


def krylov_pca(blocks: Blocks[Block], n_components: int | float, max_directions: int, settle: bool) -> PcaResult | None:
    """Find the leading components within a basis of at most `max_directions`, or return None if that is too few.

    With `settle`, components that have not converged are accepted once the basis is full or their variance stops
    growing. The result's `approximations` then says so.
    """
    block_size = krylov_block_size(n_components)
    if 2 * block_size > max_directions:
        return None
    stats = column_stats(blocks)
    blocks = as_float64_if_needed(blocks, stats)
    divisor = stats.total_weight * max(stats.n_rows - 1, 1) / stats.n_rows
    column_variances, n_features = stats.sum_squares / divisor, len(stats.mean)
    total_variance = float(column_variances.sum())
    # Centring first saves digits only if a column lies far from zero. Otherwise the products are corrected afterwards.
    needs_centring = bool(np.any(stats.mean**2 > 4 * column_variances))
    blocks, offset = (
        (blocks.then(shift_scaling(stats.mean)), 0 * stats.mean) if needs_centring else (blocks, stats.mean)
    )
    basis = images = np.empty((n_features, 0))
    directions, previous_variance = np.random.default_rng(0).standard_normal((n_features, block_size)), 0.0
    while True:
        for _ in range(2):
            directions = np.linalg.qr(directions - basis @ (basis.T @ directions))[0]
        image, epsilon = blocks.map(_multiply_by_scatter, directions).reduce(_merge)
        image = (image - np.outer(offset * stats.total_weight, offset @ directions)) / divisor
        basis, images, directions = np.hstack((basis, directions)), np.hstack((images, image)), image
        variances, eigenvectors = leading_eigenpairs(basis.T @ images, None)
        n_kept, is_full = (
            resolve_n_components(n_components, variances, total_variance),
            basis.shape[1] + block_size > max_directions,
        )
        if isinstance(n_components, float) and (shortfall := n_components * total_variance - variances.sum()) > 0:
            hopeless = basis.shape[1] > block_size and shortfall > variances[block_size] * (
                max_directions - basis.shape[1]
            )
            if is_full or hopeless:
                return None
            continue
        variances, eigenvectors = variances[:n_kept], eigenvectors[:, :n_kept]
        components = basis @ eigenvectors
        unit = total_variance or 1.0  # the squares of variances could leave float64's range
        residual = unit * np.linalg.norm((images @ eigenvectors - components * variances) / unit, axis=0)
        converged = np.all(residual <= epsilon**0.5 * variances + 16 * epsilon * variances[0])
        stalled = (
            basis.shape[1] >= _MIN_PASSES * block_size
            and abs(variances.sum() - previous_variance) < _MIN_RELATIVE_GAIN * previous_variance
        )
        previous_variance = variances.sum()
        if not (converged or settle) and is_full:
            return None
        if converged or (settle and (stalled or is_full)):
            pca = make_pca_result(stats.n_rows, stats.mean, column_variances, components.T, variances, epsilon, epsilon)
            note = (
                f"The principal axes come from {basis.shape[1] // block_size} passes of iteration and have residuals "
                f"up to {np.max(residual / (variances + pca.noise_floors)):.1e} of their variances; the variance that "
                "they explain is measured on all rows."
            )
            return replace(pca, approximations=() if converged else (note,))


def _multiply_by_scatter(block: Block, directions: Array) -> tuple[Array, float]:
    """Return the block's `X.T @ diag(weights) @ X @ directions`, and the epsilon of the dtype that it was taken in."""
    image, cast_directions = np.zeros(directions.shape), directions
    for row_slice, chunk in block.chunks():
        cast_directions = cast_directions.astype(chunk.dtype, copy=False)
        scores = chunk @ cast_directions
        if block.weights is not None:
            scores *= block.weights[row_slice, None]
        image += (scores.T @ chunk).T
    return image, float(np.finfo(cast_directions.dtype).eps)


def _merge(left: tuple[Array, float], right: tuple[Array, float]) -> tuple[Array, float]:
    return left[0] + right[0], max(left[1], right[1])
