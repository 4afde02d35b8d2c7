"""Leading principal axes of a wide table by block Krylov iteration, which never forms the covariance.

Each pass multiplies the covariance by a few new directions; the axes are the best within all directions so far
(Musco and Musco, 2015).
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
from shoalwork.algorithms.preprocessing.scaling import shifting
from shoalwork.algorithms.stats.column_stats import column_stats
from shoalwork.algorithms.stats.magnitudes import as_float64_if_needed
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

_SHARE_BLOCK = 96
_FEWEST_PASSES = 6
_LEAST_GAIN = 1e-3


def block_size(wanted: NComponents) -> int:
    return -(-(wanted + 8) // 8) * 8 if isinstance(wanted, int) else _SHARE_BLOCK


def krylov_pca(blocks: Blocks[Block], wanted: int | float, most_directions: int, settle: bool) -> PcaResult | None:
    """None if `most_directions` are not enough. If `settle`, axes that have not converged will do."""
    size = block_size(wanted)
    if 2 * size > most_directions:
        return None
    stats = column_stats(blocks)
    blocks = as_float64_if_needed(blocks, stats)
    divisor = stats.total_weight * max(stats.n_rows - 1, 1) / stats.n_rows
    spreads, n_features = stats.sum_squares / divisor, len(stats.mean)
    total = float(spreads.sum())
    # As in `moments`, only columns far from zero need centring before they are multiplied.
    centred = bool(np.any(stats.mean**2 > 4 * spreads))
    blocks, offset = (blocks.then(shifting(stats.mean)), 0 * stats.mean) if centred else (blocks, stats.mean)
    basis = images = np.empty((n_features, 0))
    fresh, captured = np.random.default_rng(0).standard_normal((n_features, size)), 0.0
    while True:
        for _ in range(2):
            fresh = np.linalg.qr(fresh - basis @ (basis.T @ fresh))[0]
        image, epsilon = blocks.map(_times, fresh).reduce(_add)
        image = (image - np.outer(offset * stats.total_weight, offset @ fresh)) / divisor
        basis, images, fresh = np.hstack((basis, fresh)), np.hstack((images, image)), image
        variances, turns = leading_eigenpairs(basis.T @ images, None)
        count, full = resolve_n_components(wanted, variances, total), basis.shape[1] + size > most_directions
        if isinstance(wanted, float) and (short := wanted * total - variances.sum()) > 0:
            hopeless = basis.shape[1] > size and short > variances[size] * (most_directions - basis.shape[1])
            if full or hopeless:
                return None
            continue
        variances, turns = variances[:count], turns[:, :count]
        components = basis @ turns
        unit = total or 1.0  # the squares of variances could leave float64's range
        residual = unit * np.linalg.norm((images @ turns - components * variances) / unit, axis=0)
        converged = np.all(residual <= epsilon**0.5 * variances + 16 * epsilon * variances[0])
        stalled = basis.shape[1] >= _FEWEST_PASSES * size and abs(variances.sum() - captured) < _LEAST_GAIN * captured
        captured = variances.sum()
        if not (converged or settle) and full:
            return None
        if converged or (settle and (stalled or full)):
            axes = make_pca_result(stats.n_rows, stats.mean, spreads, components.T, variances, epsilon, epsilon)
            note = (
                f"The principal axes come from {basis.shape[1] // size} passes of iteration and have residuals up to "
                f"{np.max(residual / (variances + axes.noise_floors)):.1e} of their variances; the variance that they "
                "explain is measured on all rows."
            )
            return replace(axes, approximations=() if converged else (note,))


def _times(block: Block, directions: Array) -> tuple[Array, float]:
    image, narrow = np.zeros(directions.shape), directions
    for span, tile in block.chunks():
        narrow = narrow.astype(tile.dtype, copy=False)
        scores = tile @ narrow
        if block.weights is not None:
            scores *= block.weights[span, None]
        image += (scores.T @ tile).T
    return image, float(np.finfo(narrow.dtype).eps)


def _add(left: tuple[Array, float], right: tuple[Array, float]) -> tuple[Array, float]:
    return left[0] + right[0], max(left[1], right[1])
