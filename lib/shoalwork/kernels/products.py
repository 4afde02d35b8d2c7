"""Products of tall matrices, scaled as they are read. BLAS would need a scaled copy, and is slow on few columns."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array, unit_stride, weights_or_empty
from shoalwork.kernels.jit import any_layout_kernel, bare_helper
from shoalwork.kernels.simd.tiles import fill_tile, make_row_sweep, new_tile, sweep_products
from shoalwork.kernels.simd.vectors import VECTOR_BYTES

# A wide tile makes adding up the lanes rare. Rows of a multiple of 4 KB would evict each other from cache.
_VECTORS_PER_FEATURE = 3840 // VECTOR_BYTES


def project(rows: Array, scaling: Array, panels: Array, result: Array) -> None:
    """Write the dot product of each scaled row with each point of `panels` to `result`.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    scaling : (3, n_features) float64
        As described in `simd.tiles`.
    panels : (n_panels, n_features, PANEL) float
        From `panels_of`. The arithmetic is in their dtype.
    result : (n_rows, n_points) float
        With contiguous rows or contiguous columns.
    """
    if not rows.shape[1] == scaling.shape[1] == panels.shape[1]:
        raise ValueError(f"The rows have {rows.shape[1]} columns but the projection has {panels.shape[1]}.")
    _project(unit_stride(rows), scaling, panels, result)


@any_layout_kernel
def _project(rows: Array, scaling: Array, panels: Array, result: Array) -> None:
    """Fill `result`, `(n_rows, n_points)` float, for `project`."""
    _sweep_products(rows, scaling, panels, None, result)


@bare_helper
def _unchanged(products: Any, _argument: None) -> Any:
    return products


_sweep_products = make_row_sweep(sweep_products, _unchanged)


def cross_products(parts: Iterable[tuple[Array, Array | None]], scaling: Array, dtype: np.dtype[Any]) -> Array:
    """Return `X' diag(weights) X` over all parts, where `X` is the scaled rows with a last column of ones.

    Parameters
    ----------
    parts : iterable of (rows, weights)
        `rows` is `(n_rows, n_features)` float, and `weights` is `(n_rows,)` float64 or None.
    scaling : (3, n_features) float64
        As described in `simd.tiles`.
    dtype : float32 or float64
        The precision within a tile. From tile to tile, the sums are in float64.

    Returns
    -------
    (n_features + 1, n_features + 1) float64
        Symmetric. The last row holds the weighted sums of the scaled columns, and then the mass.
    """
    size = scaling.shape[1] + 1
    sums = np.zeros((-(-size // 4) * 4,) * 2)
    for rows, weights in parts:
        _cross_products(unit_stride(rows), weights_or_empty(weights), scaling, np.empty(0, dtype), sums)
    return np.where(np.tri(size, dtype=bool), sums[:size, :size], sums[:size, :size].T)


@any_layout_kernel
def _cross_products(rows: Array, weights: Array, scaling: Array, like: Array, sums: Array) -> None:
    """Add to the lower triangle of `sums`, a float64 square whose side is `n_features + 1` rounded up to 4.

    `like` is an empty array that gives the tile's dtype.
    """
    n_features, tile = rows.shape[1], new_tile(len(sums), like, _VECTORS_PER_FEATURE)
    for lane in range(tile.shape[1]):
        tile[n_features, lane] = 1.0
    for start in range(0, len(rows), tile.shape[1]):
        n_rows = min(tile.shape[1], len(rows) - start)
        fill_tile(rows, start, n_rows, scaling, tile)
        if len(weights):
            for lane in range(n_rows):
                tile[n_features, lane] = math.sqrt(weights[np.uint64(start + lane)])
            for column in range(n_features):
                for lane in range(n_rows):
                    tile[column, lane] *= tile[n_features, lane]
        for top in range(len(sums) // 4):
            for left in range(top + 1):
                _add_4x4_products(tile, n_rows, 4 * top, 4 * left, sums)


@bare_helper
def _add_4x4_products(tile: Array, n_rows: int, top: int, left: int, sums: Array) -> None:
    """Add to `sums` the dot products of the tile's four rows from `top` with its four rows from `left`.

    That makes sixteen running sums: enough to keep the multipliers busy.
    """
    zero = tile.dtype.type(0)
    a = b = c = d = (zero, zero, zero, zero)
    for lane in range(n_rows):
        values = tile[left, lane], tile[left + 1, lane], tile[left + 2, lane], tile[left + 3, lane]
        a, b = _multiply_add(a, values, tile[top, lane]), _multiply_add(b, values, tile[top + 1, lane])
        c, d = _multiply_add(c, values, tile[top + 2, lane]), _multiply_add(d, values, tile[top + 3, lane])
    for row, row_sums in enumerate((a, b, c, d)):
        for column in range(4):
            sums[top + row, left + column] += row_sums[column]


_Four = tuple[float, float, float, float]


@bare_helper
def _multiply_add(sums: _Four, values: _Four, factor: float) -> _Four:
    (a, b, c, d), (e, f, g, h) = sums, values
    return a + e * factor, b + f * factor, c + g * factor, d + h * factor
