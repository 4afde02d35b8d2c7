"""Tiles: batches of rows transposed to one vector per feature, so that SIMD arithmetic runs across rows.

`fill_tile` centres, scales and transposes rows of either layout and precision into a tile. A *sweep* then compares
the tile with a *panel* of six points, such as centres or components. With rows a, b, c, d and three features::

    input rows                  tile                       panel of 6 points
    (n_rows, n_features)        (n_features, n_lanes)      (n_features, 6)

    a0 a1 a2
    b0 b1 b2    fill_tile       [a0 b0 c0 d0]              p0 q0 r0 s0 t0 u0    <- feature 0
    c0 c1 c2   ---------->      [a1 b1 c1 d1]              p1 q1 r1 s1 t1 u1    <- feature 1
    d0 d1 d2                    [a2 b2 c2 d2]              p2 q2 r2 s2 t2 u2    <- feature 2
                                      |                            |
                                      +-------------+--------------+
                                                    | sweep
                                                    v
    [ ] is one vector,                     6 accumulators
    with one lane per row            p: [a.p  b.p  c.p  d.p]
                                     q: [a.q  b.q  c.q  d.q]
                                     r: [a.r  b.r  c.r  d.r]
                                     s: [a.s  b.s  c.s  d.s]
                                     t: [a.t  b.t  c.t  d.t]
                                     u: [a.u  b.u  c.u  d.u]

For each feature, the sweep loads one vector and updates all six accumulators, which stay in registers: for dot
products, `accumulator_p += [a0 b0 c0 d0] * p0`, and so on. A real vector has `VECTOR_BYTES / itemsize` lanes, from 8
to 64.

A `scaling` is a `(3, n_features)` float64 array with the rows ORIGIN, FACTOR and FILL. It maps a value to
`(value - ORIGIN) * FACTOR`, computed in float64, and NaN to FILL.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import bare_helper, helper
from shoalwork.kernels.simd.load_store import load8, load8x8_columns, prefetch, store8
from shoalwork.kernels.simd.vectors import VECTOR_BYTES, load, multiply, multiply_add, splat, store, subtract, where_nan

PANEL = 6
ORIGIN, FACTOR, FILL = range(3)
_TILES_AHEAD = 3


def panels_of(points: Array, dtype: Any) -> Array:
    """Pack `(n_points, n_features)` points into `(n_panels, n_features, PANEL)` panels of `dtype`, padded with zeros.

    Point `i` is `panels[i // PANEL, :, i % PANEL]`.
    """
    padded = np.zeros((-(-len(points) // PANEL) * PANEL, points.shape[1]), dtype)
    padded[: len(points)] = points
    return np.ascontiguousarray(padded.reshape(-1, PANEL, points.shape[1]).transpose(0, 2, 1))


@helper
def new_tile(height: int, like: Array, n_vectors: int) -> Array:
    """Allocate a `(height, n_lanes)` tile of zeros with the dtype of `like`, where the lanes fill `n_vectors`."""
    return aligned_zeros(height, n_vectors * VECTOR_BYTES // like.itemsize, like)


@helper
def aligned_zeros(height: int, n_lanes: int, like: Array) -> Array:
    """Allocate `(height, n_lanes)` zeros with the dtype of `like`, starting on a cache line."""
    memory = np.zeros(height * n_lanes + 16, like.dtype)
    skip = (64 - np.int64(memory.ctypes.data) % 64) // like.itemsize
    return memory[skip : skip + height * n_lanes].reshape(height, n_lanes)


@bare_helper
def fill_tile(rows: Array, start: int, n_rows: int, scaling: Array, tile: Array) -> None:
    """Scale `rows[start : start + n_rows]` and write their transpose to `tile`.

    Parameters
    ----------
    rows : (n_all_rows, n_features) float
        With contiguous rows or contiguous columns.
    scaling : (3, n_features) float64
    tile : (at least n_features, n_lanes) float
        The lanes from `n_rows` on are left with values that mean nothing.
    """
    n_features, prefetch_start = rows.shape[1], start + _TILES_AHEAD * tile.shape[1]
    if rows.strides[0] == rows.itemsize:
        for column in range(n_features):
            for lane in range(0, n_rows, 8):
                prefetch(rows, prefetch_start + lane, column)  # the CPU's prefetcher follows only a few columns
                store8(
                    tile, column, lane, 8, _scaled(load8(rows, start + lane, column, n_rows - lane), scaling, column)
                )
    else:
        for lane in range(0, n_rows, 8):
            for feature in range(0, n_features, 8):
                square = load8x8_columns(rows, start + lane, feature, n_rows - lane, n_features - feature)
                for offset in range(8):
                    prefetch(rows, prefetch_start + lane + offset, feature)
                    if feature + offset < n_features:
                        store8(tile, feature + offset, lane, 8, _scaled(square[offset], scaling, feature + offset))


@bare_helper
def _scaled(values: Any, scaling: Array, column: int) -> Any:
    index = np.uint64(column)  # unsigned, so that Numba adds no test for negative indices
    scaled = multiply(subtract(values, splat(scaling[ORIGIN, index], values)), splat(scaling[FACTOR, index], values))
    return where_nan(values, splat(scaling[FILL, index], values), scaled)


@bare_helper
def drain_tile(tile: Array, n_rows: int, result: Array, start: int) -> None:
    """Write the transpose of a tile's first `n_rows` lanes to `result[start : start + n_rows]`, without scaling.

    Parameters
    ----------
    tile : (at least n_features, n_lanes) float
    result : (n_all_rows, n_features) float
        With contiguous rows or contiguous columns.
    """
    n_features = result.shape[1]
    if result.strides[0] == result.itemsize:
        for column in range(n_features):
            for lane in range(0, n_rows, 8):
                store8(result, start + lane, column, n_rows - lane, load8(tile, column, lane, 8))
    else:
        for lane in range(0, n_rows, 8):
            for feature in range(0, n_features, 8):
                square = load8x8_columns(tile, feature, lane, n_features - feature, 8)
                for offset in range(8):
                    if lane + offset < n_rows:
                        store8(result, start + lane + offset, feature, n_features - feature, square[offset])


def _make_sweep(add_term: Callable[[Any, Any, Any], Any]) -> Callable[[Array, Array, int], Any]:
    """Build a sweep that does `accumulator = add_term(feature_vector, point_coordinate, accumulator)` per feature."""

    @bare_helper
    def sweep(tile: Array, panels: Array, panel: int) -> Any:
        a = b = c = d = e = f = splat(0.0, load(tile, 0))
        unsigned_panel = np.uint64(panel)
        for column in range(len(tile)):
            values = load(tile, column)
            a = add_term(values, splat(panels[unsigned_panel, column, 0], a), a)
            b = add_term(values, splat(panels[unsigned_panel, column, 1], b), b)
            c = add_term(values, splat(panels[unsigned_panel, column, 2], c), c)
            d = add_term(values, splat(panels[unsigned_panel, column, 3], d), d)
            e = add_term(values, splat(panels[unsigned_panel, column, 4], e), e)
            f = add_term(values, splat(panels[unsigned_panel, column, 5], f), f)
        return a, b, c, d, e, f

    return sweep


@bare_helper
def _add_squared_diff(a: Any, b: Any, squares: Any) -> Any:
    diff = subtract(a, b)
    return multiply_add(diff, diff, squares)


sweep_products = _make_sweep(multiply_add)
"""`(tile, panels, panel)`: return a vector for each of a panel's six points, of its dot products with the lanes."""

sweep_squared_distances = _make_sweep(_add_squared_diff)
"""`(tile, panels, panel)`: the same, with squared Euclidean distances in place of dot products."""


def make_row_sweep(sweep: Callable[[Array, Array, int], Any], finish: Callable[[Any, Any], Any]) -> Callable[..., None]:
    """Build a helper `(rows, scaling, panels, argument, result)` that sweeps every row against every point.

    Each accumulator goes through `finish(accumulator, argument)` on its way to `result`, which is
    `(n_rows, n_points)`. The arithmetic is in the dtype of `panels`.
    """

    @helper
    def sweep_rows(rows: Array, scaling: Array, panels: Array, argument: Any, result: Array) -> None:
        tile, output_tile = new_tile(rows.shape[1], panels, 1), new_tile(len(panels) * PANEL, panels, 1)
        for start in range(0, len(rows), tile.shape[1]):
            n_rows = min(tile.shape[1], len(rows) - start)
            fill_tile(rows, start, n_rows, scaling, tile)
            for panel in range(len(panels)):
                accumulators = sweep(tile, panels, panel)
                for point in range(PANEL):
                    store(output_tile, panel * PANEL + point, finish(accumulators[point], argument))
            drain_tile(output_tile, n_rows, result, start)

    return sweep_rows
