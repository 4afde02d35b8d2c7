"""Euclidean distances computed from differences, which lose no precision far from the origin as dot products do."""

from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array, unit_stride
from shoalwork.kernels.jit import any_layout_kernel, bare_helper
from shoalwork.kernels.simd.tiles import make_row_sweep, panels_of, sweep_squared_distances
from shoalwork.kernels.simd.vectors import multiply, splat, square_root


def squared_distances(rows: Array, points: Array) -> Array:
    """Return the squared distance from each point to each row.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    points : (n_points, n_features) float

    Returns
    -------
    (n_points, n_rows) float64
        The points are on the first axis, unlike in `write_distances`.
    """
    result = np.empty((len(points), len(rows)))
    _check_and_measure(rows, panels_of(points, np.float64), 1.0, False, result.T)
    return result


def write_distances(rows: Array, points: Array, result: Array) -> None:
    """Write the distance, not squared, from each row to each point to `result`.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    points : (n_points, n_features) float
    result : (n_rows, n_points) float
        With contiguous rows or contiguous columns. The arithmetic is in its dtype.
    """
    # In units of the largest coordinate, float32 has room for the squares. A power of two adds no rounding.
    unit = 2.0 ** np.clip(np.frexp(np.abs(points).max())[1] - 16, -100, 100) if points.any() else 1.0
    _check_and_measure(rows, panels_of(points / unit, result.dtype), float(unit), True, result)


def _check_and_measure(rows: Array, panels: Array, unit: float, take_root: bool, result: Array) -> None:
    if rows.shape[1] != panels.shape[1]:
        raise ValueError(f"The rows have {rows.shape[1]} columns but the points have {panels.shape[1]}.")
    scaling = np.repeat([[0.0], [1 / unit], [np.nan]], rows.shape[1], axis=1)
    _distances(unit_stride(rows), scaling, panels, unit, take_root, result)


@any_layout_kernel
def _distances(rows: Array, scaling: Array, panels: Array, unit: float, take_root: bool, result: Array) -> None:
    """Fill `result`, `(n_rows, n_points)`. `scaling` and `panels` are as in `simd.tiles`, and both divide by `unit`."""
    _sweep_distances(rows, scaling, panels, (unit, take_root), result)


@bare_helper
def _finish_distances(squares: Any, argument: tuple[float, bool]) -> Any:
    """Turn scaled squares into distances in the input's units if roots are wanted, or else leave them as they are."""
    unit, take_root = argument
    return multiply(square_root(squares), splat(unit, squares)) if take_root else squares


_sweep_distances = make_row_sweep(sweep_squared_distances, _finish_distances)
