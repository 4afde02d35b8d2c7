"""Choosing how to find principal axes, from the table's shape alone."""

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import (
    EPSILON,
    NComponents,
    PcaResult,
    check_n_components,
    pca_from_moments,
)
from shoalwork.algorithms.decomposition.pca.gram import pca_from_gram
from shoalwork.algorithms.decomposition.pca.krylov import block_size, krylov_pca
from shoalwork.algorithms.stats.magnitudes import check_variance, suits_float32
from shoalwork.algorithms.stats.moments import moments
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError

_MOST_COVARIANCE_COLUMNS = 8192
_NARROW = 1024
_MOST_HELD_VALUES = 2**26
_USUAL_KRYLOV_PASSES = 7
# Float32 products are trusted while every kept variance is this many times their rounding error.
_SAFETY = 1e4


@serial_blas()
def fit_pca(blocks: Blocks[Block], n_features: int, wanted: NComponents, *, exact: bool = False) -> PcaResult:
    """With `exact`, iterate only if there is no other way."""
    axes = _find_axes(blocks, n_features, wanted, exact)
    check_variance(axes.total_variance, blocks)
    return axes


def _find_axes(blocks: Blocks[Block], n_features: int, wanted: NComponents, exact: bool) -> PcaResult:
    check_n_components(wanted, blocks.n_rows, n_features)
    few_rows = blocks.n_rows < n_features and blocks.n_rows * n_features <= _MOST_HELD_VALUES
    direct = few_rows or n_features <= _MOST_COVARIANCE_COLUMNS
    side = min(n_features, blocks.n_rows) if few_rows else n_features
    # A Krylov pass costs as much as the cross-products of four times its directions; the eigensolver costs extra.
    affordable = int(side * (1 + 3 * side**2 / (blocks.n_rows * n_features)) / 4)
    pays = side > _NARROW and _USUAL_KRYLOV_PASSES * block_size(wanted) < affordable and not exact
    if wanted is not None and (pays or not direct):
        most = min(_MOST_HELD_VALUES // n_features, n_features)
        # On a flat spectrum a count loses next to nothing by stopping early, but a share would keep extra axes.
        settle = not direct or isinstance(wanted, int)
        if axes := krylov_pca(blocks, wanted, min(most, affordable, side // 2) if direct else most, settle):
            return axes
    if not direct:
        raise InputError(
            f"PCA on {n_features:,} columns can keep about {_MOST_HELD_VALUES // n_features // 4:,} components, and "
            "this needs more. Ask for a smaller count, as in --components 100."
        )
    if few_rows:
        return blocks.map(Block.with_positive_weight).map(Block.materialized).gather_on_worker(pca_from_gram, wanted)
    summary = moments(blocks, n_features)
    if summary.epsilon == EPSILON:
        return pca_from_moments(summary, wanted)
    if suits_float32(summary.sum_squares.max() / summary.mass, summary.mass / summary.n_rows):
        axes = pca_from_moments(summary, wanted)
        if np.all(axes.explained_variance >= _SAFETY * axes.noise_floors):
            return axes
    return pca_from_moments(moments(blocks, n_features, np.float64), wanted, data_epsilon=summary.epsilon)
