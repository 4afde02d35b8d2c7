"""Weighted sums of unscaled columns by group, such as by cluster."""

from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array, cache_aligned, unit_stride, weights_or_empty
from shoalwork.kernels.jit import any_layout_kernel, bare_helper
from shoalwork.kernels.simd.load_store import load8, load8x8_rows, prefetch, store8
from shoalwork.kernels.simd.vectors import multiply_add, splat, where_nan

_ROWS_AHEAD = 128


def group_sums(rows: Array, weights: Array | None, groups: Array, n_groups: int) -> Array:
    """Return the weighted sum of each column in each group, skipping NaN.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    weights : (n_rows,) float64 or None
    groups : (n_rows,) int
        From 0 to `n_groups - 1`.

    Returns
    -------
    (n_groups, n_features) float64
    """
    sums = cache_aligned(n_groups, -(-rows.shape[1] // 8) * 8)
    _group_sums(unit_stride(rows), weights_or_empty(weights), groups, sums)
    return sums[:, : rows.shape[1]]


@any_layout_kernel
def _group_sums(rows: Array, weights: Array, groups: Array, sums: Array) -> None:
    """Add the rows to `sums`, which is `(n_groups, n_features rounded up to 8)` float64."""
    n_rows, n_features = rows.shape
    if rows.strides[0] == rows.itemsize:
        for column in range(0, n_features, 8):
            for start in range(0, n_rows, 8):
                square = load8x8_rows(rows, start, column, n_rows - start, n_features - column)
                for offset in range(8):
                    prefetch(rows, start + _ROWS_AHEAD, column + offset)
                    if start + offset < n_rows:
                        _add_to_group(square[offset], np.uint64(start + offset), column, weights, groups, sums)
    else:
        for row in range(n_rows):
            for column in range(0, n_features, 8):
                _add_to_group(load8(rows, row, column, n_features - column), row, column, weights, groups, sums)


@bare_helper
def _add_to_group(values: Any, row: Any, column: int, weights: Array, groups: Array, sums: Array) -> None:
    present = where_nan(values, splat(0.0, values), values)
    weight, group = splat(weights[row] if len(weights) else 1.0, values), groups[row]
    store8(sums, group, column, 8, multiply_add(present, weight, load8(sums, group, column, 8)))
