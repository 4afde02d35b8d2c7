"""Sums of raw columns by cluster."""

from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array, cache_aligned, unit_stride, weights_or_empty
from shoalwork.kernels.jit import any_layout_kernel, bare_helper
from shoalwork.kernels.simd.load_store import load8, load8x8_rows, prefetch, store8
from shoalwork.kernels.simd.vectors import multiply_add, splat, where_nan

_ROWS_AHEAD = 128


def group_sums(rows: Array, weights: Array | None, groups: Array, count: int) -> Array:
    """Weighted float64 sums by group and column, which pass over NaN."""
    sums = cache_aligned(count, -(-rows.shape[1] // 8) * 8)
    _group_sums(unit_stride(rows), weights_or_empty(weights), groups, sums)
    return sums[:, : rows.shape[1]]


@any_layout_kernel
def _group_sums(rows: Array, weights: Array, groups: Array, sums: Array) -> None:
    count, n_features = rows.shape
    if rows.strides[0] == rows.itemsize:
        for left in range(0, n_features, 8):
            for first in range(0, count, 8):
                square = load8x8_rows(rows, first, left, count - first, n_features - left)
                for step in range(8):
                    prefetch(rows, first + _ROWS_AHEAD, left + step)
                    if first + step < count:
                        _add(square[step], np.uint64(first + step), left, weights, groups, sums)
    else:
        for row in range(count):
            for left in range(0, n_features, 8):
                _add(load8(rows, row, left, n_features - left), row, left, weights, groups, sums)


@bare_helper
def _add(values: Any, row: Any, left: int, weights: Array, groups: Array, sums: Array) -> None:
    present = where_nan(values, splat(0.0, values), values)
    weight, group = splat(weights[row] if len(weights) else 1.0, values), groups[row]
    store8(sums, group, left, 8, multiply_add(present, weight, load8(sums, group, left, 8)))
