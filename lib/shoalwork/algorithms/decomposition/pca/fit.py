"""Choosing a PCA solver from the table's shape alone: the covariance, the rows' Gram matrix or Krylov iteration."""

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import (
    EPSILON,
    NComponents,
    PcaResult,
    check_n_components,
    pca_from_moments,
)
from shoalwork.algorithms.decomposition.pca.gram import pca_from_gram
from shoalwork.algorithms.decomposition.pca.krylov import krylov_block_size, krylov_pca
from shoalwork.algorithms.stats.magnitudes import check_variance, suits_float32
from shoalwork.algorithms.stats.moments import moments
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError

_MAX_COVARIANCE_FEATURES = 8192
_MAX_ALWAYS_DIRECT_SIZE = 1024
_MAX_HELD_VALUES = 2**26
_TYPICAL_KRYLOV_PASSES = 7
# Float32 products are trusted while every kept variance is this many times their rounding error.
_MIN_SIGNAL_TO_ROUNDING = 1e4


@serial_blas()
def fit_pca(blocks: Blocks[Block], n_features: int, n_components: NComponents, *, exact: bool = False) -> PcaResult:
    """Find the principal components with the solver that should be fastest.

    With `exact`, Krylov iteration is used only if the table is too large for both direct solvers.
    """
    pca = _solve(blocks, n_features, n_components, exact)
    check_variance(pca.total_variance, blocks)
    return pca


def _solve(blocks: Blocks[Block], n_features: int, n_components: NComponents, exact: bool) -> PcaResult:
    check_n_components(n_components, blocks.n_rows, n_features)
    use_gram = blocks.n_rows < n_features and blocks.n_rows * n_features <= _MAX_HELD_VALUES
    has_direct_solver = use_gram or n_features <= _MAX_COVARIANCE_FEATURES
    matrix_size = min(n_features, blocks.n_rows) if use_gram else n_features
    # A Krylov pass costs as much as the cross-products of four times its directions; the eigensolver costs extra.
    affordable_directions = int(matrix_size * (1 + 3 * matrix_size**2 / (blocks.n_rows * n_features)) / 4)
    krylov_is_faster = (
        matrix_size > _MAX_ALWAYS_DIRECT_SIZE
        and _TYPICAL_KRYLOV_PASSES * krylov_block_size(n_components) < affordable_directions
        and not exact
    )
    if n_components is not None and (krylov_is_faster or not has_direct_solver):
        max_directions = min(_MAX_HELD_VALUES // n_features, n_features)
        # On a flat spectrum, stopping early costs a fixed number of components next to nothing, but a fraction of the
        # variance would keep extra ones.
        settle = not has_direct_solver or isinstance(n_components, int)
        if pca := krylov_pca(
            blocks,
            n_components,
            min(max_directions, affordable_directions, matrix_size // 2) if has_direct_solver else max_directions,
            settle,
        ):
            return pca
    if not has_direct_solver:
        raise InputError(
            f"PCA on {n_features:,} columns can keep about {_MAX_HELD_VALUES // n_features // 4:,} components, and "
            "this needs more. Ask for a smaller count, as in --components 100."
        )
    if use_gram:
        return (
            blocks.map(Block.with_positive_weight).map(Block.materialized).gather_on_worker(pca_from_gram, n_components)
        )
    summary = moments(blocks, n_features)
    if summary.epsilon == EPSILON:
        return pca_from_moments(summary, n_components)
    if suits_float32(summary.sum_squares.max() / summary.mass, summary.mass / summary.n_rows):
        pca = pca_from_moments(summary, n_components)
        if np.all(pca.explained_variance >= _MIN_SIGNAL_TO_ROUNDING * pca.noise_floors):
            return pca
    return pca_from_moments(moments(blocks, n_features, np.float64), n_components, data_epsilon=summary.epsilon)
