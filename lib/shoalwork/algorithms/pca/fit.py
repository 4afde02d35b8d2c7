"""Choosing how to find principal axes, from the table's shape alone."""

import numpy as np

from shoalwork.algorithms.magnitudes import check_variance, suits_float32
from shoalwork.algorithms.moments import moments
from shoalwork.algorithms.pca.axes import EPSILON, Axes, Wanted, axes_of, check_wanted
from shoalwork.algorithms.pca.few_rows import axes_of_few_rows
from shoalwork.algorithms.pca.krylov import block_size, krylov_axes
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
def fit_pca(blocks: Blocks[Block], width: int, wanted: Wanted, *, exact: bool = False) -> Axes:
    """With `exact`, iterate only if there is no other way."""
    axes = _find_axes(blocks, width, wanted, exact)
    check_variance(axes.total_variance, blocks)
    return axes


def _find_axes(blocks: Blocks[Block], width: int, wanted: Wanted, exact: bool) -> Axes:
    check_wanted(wanted, blocks.rows, width)
    few_rows = blocks.rows < width and blocks.rows * width <= _MOST_HELD_VALUES
    direct = few_rows or width <= _MOST_COVARIANCE_COLUMNS
    side = min(width, blocks.rows) if few_rows else width
    # A Krylov pass costs as much as the cross-products of four times its directions; the eigensolver costs extra.
    affordable = int(side * (1 + 3 * side**2 / (blocks.rows * width)) / 4)
    pays = side > _NARROW and _USUAL_KRYLOV_PASSES * block_size(wanted) < affordable and not exact
    if wanted is not None and (pays or not direct):
        most = min(_MOST_HELD_VALUES // width, width)
        # On a flat spectrum a count loses next to nothing by stopping early, but a share would keep extra axes.
        settle = not direct or isinstance(wanted, int)
        if axes := krylov_axes(blocks, wanted, min(most, affordable, side // 2) if direct else most, settle):
            return axes
    if not direct:
        raise InputError(
            f"PCA on {width:,} columns can keep about {_MOST_HELD_VALUES // width // 4:,} components, and this "
            "needs more. Ask for a smaller count, as in --components 100."
        )
    if few_rows:
        return blocks.map(Block.counted).map(Block.settled).hand_to(axes_of_few_rows, wanted)
    summary = moments(blocks, width)
    if summary.epsilon == EPSILON:
        return axes_of(summary, wanted)
    if suits_float32(summary.squares.max() / summary.mass, summary.mass / summary.rows):
        axes = axes_of(summary, wanted)
        if np.all(axes.variances >= _SAFETY * axes.floors):
            return axes
    return axes_of(moments(blocks, width, np.float64), wanted, data_epsilon=summary.epsilon)
