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
def new_tile(lines: int, like: Array, packs: int) -> Array:
    return aligned(lines, packs * VECTOR_BYTES // like.itemsize, like)


@helper
def aligned(lines: int, lanes: int, like: Array) -> Array:
    """Zeros of the type of `like`, which start on a cache line."""
    memory = np.zeros(lines * lanes + 16, like.dtype)
    skip = (64 - np.int64(memory.ctypes.data) % 64) // like.itemsize
    return memory[skip : skip + lines * lanes].reshape(lines, lanes)


@bare_helper
def fill_tile(rows: Array, first: int, count: int, scaling: Array, tile: Array) -> None:
    """Take in `count` rows as `(row - ORIGIN) * FACTOR`, with FILL for NaN: the lines of `scaling`."""
    n_features, ahead = rows.shape[1], first + _TILES_AHEAD * tile.shape[1]
    if rows.strides[0] == rows.itemsize:
        for column in range(n_features):
            for lane in range(0, count, 8):
                prefetch(rows, ahead + lane, column)  # the processor itself follows only a few columns
                store8(tile, column, lane, 8, _scaled(load8(rows, first + lane, column, count - lane), scaling, column))
    else:
        for lane in range(0, count, 8):
            for left in range(0, n_features, 8):
                square = load8x8_columns(rows, first + lane, left, count - lane, n_features - left)
                for step in range(8):
                    prefetch(rows, ahead + lane + step, left)
                    if left + step < n_features:
                        store8(tile, left + step, lane, 8, _scaled(square[step], scaling, left + step))


@bare_helper
def _scaled(values: Any, scaling: Array, column: int) -> Any:
    own = np.uint64(column)  # unsigned, so that Numba adds no test for negative indices
    scaled = multiply(subtract(values, splat(scaling[ORIGIN, own], values)), splat(scaling[FACTOR, own], values))
    return where_nan(values, splat(scaling[FILL, own], values), scaled)


@bare_helper
def drain_tile(tile: Array, count: int, result: Array, first: int) -> None:
    """Write `count` of a tile's rows to `result`, from its row `first`."""
    n_features = result.shape[1]
    if result.strides[0] == result.itemsize:
        for column in range(n_features):
            for lane in range(0, count, 8):
                store8(result, first + lane, column, count - lane, load8(tile, column, lane, 8))
    else:
        for lane in range(0, count, 8):
            for left in range(0, n_features, 8):
                square = load8x8_columns(tile, left, lane, n_features - left, 8)
                for step in range(8):
                    if lane + step < count:
                        store8(result, first + lane + step, left, n_features - left, square[step])


def _sweeping(add_term: Callable[[Any, Any, Any], Any]) -> Callable[[Array, Array, int], Any]:
    @bare_helper
    def sweep(tile: Array, panels: Array, panel: int) -> Any:
        a = b = c = d = e = f = splat(0.0, load(tile, 0))
        own = np.uint64(panel)
        for column in range(len(tile)):
            values = load(tile, column)
            a = add_term(values, splat(panels[own, column, 0], a), a)
            b = add_term(values, splat(panels[own, column, 1], b), b)
            c = add_term(values, splat(panels[own, column, 2], c), c)
            d = add_term(values, splat(panels[own, column, 3], d), d)
            e = add_term(values, splat(panels[own, column, 4], e), e)
            f = add_term(values, splat(panels[own, column, 5], f), f)
        return a, b, c, d, e, f

    return sweep


@bare_helper
def _add_squared_gap(a: Any, b: Any, squares: Any) -> Any:
    gap = subtract(a, b)
    return multiply_add(gap, gap, squares)


sweep_products = _sweeping(multiply_add)
"""`(tile, panels, panel)`: for each of the panel's points, a pack of its dot products with the rows."""

sweep_squared_distances = _sweeping(_add_squared_gap)


def sweeping_rows(sweep: Callable[[Array, Array, int], Any], finish: Callable[[Any, Any], Any]) -> Callable[..., None]:
    """A helper that meets every row with every point, and writes each `finish(pack, setting)` to `result`."""

    @helper
    def sweep_rows(rows: Array, scaling: Array, panels: Array, setting: Any, result: Array) -> None:
        tile, found = new_tile(rows.shape[1], panels, 1), new_tile(len(panels) * PANEL, panels, 1)
        for first in range(0, len(rows), tile.shape[1]):
            count = min(tile.shape[1], len(rows) - first)
            fill_tile(rows, first, count, scaling, tile)
            for panel in range(len(panels)):
                packs = sweep(tile, panels, panel)
                for place in range(PANEL):
                    store(found, panel * PANEL + place, finish(packs[place], setting))
            drain_tile(found, count, result, first)

    return sweep_rows
