"""Tiles: a few dozen rows turned to one line a column, so that arithmetic runs across rows.

Rows of either layout and precision are centred and scaled on their way in. A sweep then meets a tile with a panel of
six points.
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
    """`points` by panel, column and place in the panel, padded with zeros."""
    padded = np.zeros((-(-len(points) // PANEL) * PANEL, points.shape[1]), dtype)
    padded[: len(points)] = points
    return np.ascontiguousarray(padded.reshape(-1, PANEL, points.shape[1]).transpose(0, 2, 1))


@helper
def new_tile(n_rows: int, like: Array, n_vectors: int) -> Array:
    return aligned_zeros(n_rows, n_vectors * VECTOR_BYTES // like.itemsize, like)


@helper
def aligned_zeros(n_rows: int, n_lanes: int, like: Array) -> Array:
    """Zeros of the type of `like`, which start on a cache line."""
    memory = np.zeros(n_rows * n_lanes + 16, like.dtype)
    skip = (64 - np.int64(memory.ctypes.data) % 64) // like.itemsize
    return memory[skip : skip + n_rows * n_lanes].reshape(n_rows, n_lanes)


@bare_helper
def fill_tile(rows: Array, start: int, n_rows: int, scaling: Array, tile: Array) -> None:
    """Take in `count` rows as `(row - ORIGIN) * FACTOR`, with FILL for NaN: the lines of `scaling`."""
    n_features, prefetch_start = rows.shape[1], start + _TILES_AHEAD * tile.shape[1]
    if rows.strides[0] == rows.itemsize:
        for column in range(n_features):
            for lane in range(0, n_rows, 8):
                prefetch(rows, prefetch_start + lane, column)  # the processor itself follows only a few columns
                store8(
                    tile, column, lane, 8, _scaled(load8(rows, start + lane, column, n_rows - lane), scaling, column)
                )
    else:
        for lane in range(0, n_rows, 8):
            for first_column in range(0, n_features, 8):
                square = load8x8_columns(rows, start + lane, first_column, n_rows - lane, n_features - first_column)
                for offset in range(8):
                    prefetch(rows, prefetch_start + lane + offset, first_column)
                    if first_column + offset < n_features:
                        store8(
                            tile,
                            first_column + offset,
                            lane,
                            8,
                            _scaled(square[offset], scaling, first_column + offset),
                        )


@bare_helper
def _scaled(values: Any, scaling: Array, column: int) -> Any:
    unsigned_column = np.uint64(column)  # unsigned, so that Numba adds no test for negative indices
    scaled = multiply(
        subtract(values, splat(scaling[ORIGIN, unsigned_column], values)),
        splat(scaling[FACTOR, unsigned_column], values),
    )
    return where_nan(values, splat(scaling[FILL, unsigned_column], values), scaled)


@bare_helper
def drain_tile(tile: Array, n_rows: int, result: Array, start: int) -> None:
    """Write `count` of a tile's rows to `result`, from its row `first`."""
    n_features = result.shape[1]
    if result.strides[0] == result.itemsize:
        for column in range(n_features):
            for lane in range(0, n_rows, 8):
                store8(result, start + lane, column, n_rows - lane, load8(tile, column, lane, 8))
    else:
        for lane in range(0, n_rows, 8):
            for first_column in range(0, n_features, 8):
                square = load8x8_columns(tile, first_column, lane, n_features - first_column, 8)
                for offset in range(8):
                    if lane + offset < n_rows:
                        store8(result, start + lane + offset, first_column, n_features - first_column, square[offset])


def _make_sweep(add_term: Callable[[Any, Any, Any], Any]) -> Callable[[Array, Array, int], Any]:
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
"""`(tile, panels, panel)`: for each of the panel's points, a pack of its dot products with the rows."""

sweep_squared_distances = _make_sweep(_add_squared_diff)


def make_row_sweep(sweep: Callable[[Array, Array, int], Any], finish: Callable[[Any, Any], Any]) -> Callable[..., None]:
    """A helper that meets every row with every point, and writes each `finish(pack, setting)` to `result`."""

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
