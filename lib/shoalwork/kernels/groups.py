"""Sums of raw columns by cluster."""

from typing import Any

import numpy as np

from shoalwork.kernels.arrays import Array, cache_aligned, unit_stride, weights_or_empty
from shoalwork.kernels.jit import any_layout_kernel, bare_helper
from shoalwork.kernels.simd.load_store import load8, load8x8_rows, prefetch, store8
from shoalwork.kernels.simd.vectors import multiply_add, splat, where_nan

_ROWS_AHEAD = 128


def group_sums(rows: Array, weights: Array | None, groups: Array, n_groups: int) -> Array:
    """Weighted float64 sums by group and column, which pass over NaN."""
    sums = cache_aligned(n_groups, -(-rows.shape[1] // 8) * 8)
    _group_sums(unit_stride(rows), weights_or_empty(weights), groups, sums)
    return sums[:, : rows.shape[1]]


@any_layout_kernel
def _group_sums(rows: Array, weights: Array, groups: Array, sums: Array) -> None:
    n_rows, n_features = rows.shape
    if rows.strides[0] == rows.itemsize:
        for first_column in range(0, n_features, 8):
            for start in range(0, n_rows, 8):
                square = load8x8_rows(rows, start, first_column, n_rows - start, n_features - first_column)
                for offset in range(8):
                    prefetch(rows, start + _ROWS_AHEAD, first_column + offset)
                    if start + offset < n_rows:
                        _add_to_group(square[offset], np.uint64(start + offset), first_column, weights, groups, sums)
    else:
        for row in range(n_rows):
            for first_column in range(0, n_features, 8):
                _add_to_group(
                    load8(rows, row, first_column, n_features - first_column), row, first_column, weights, groups, sums
                )


@bare_helper
def _add_to_group(values: Any, row: Any, first_column: int, weights: Array, groups: Array, sums: Array) -> None:
    present = where_nan(values, splat(0.0, values), values)
    weight, group = splat(weights[row] if len(weights) else 1.0, values), groups[row]
    store8(sums, group, first_column, 8, multiply_add(present, weight, load8(sums, group, first_column, 8)))
