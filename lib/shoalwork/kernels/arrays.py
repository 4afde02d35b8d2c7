"""The array types and layouts that kernels take. Importing this does not import Numba."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""In compiled code `int` keeps a narrow integer narrow."""

EMPTY: Array = np.empty(0)


def is_column_major(rows: Array) -> bool:
    """Whether each column's values lie side by side."""
    return rows.strides[0] == rows.itemsize and (rows.shape[1] == 1 or not rows.flags.c_contiguous)


def empty_in_layout(rows: Array, n_rows: int, n_features: int, dtype: Any = None) -> Array:
    """An empty array in the layout of `rows`."""
    return np.empty((n_rows, n_features), dtype or rows.dtype, order="F" if is_column_major(rows) else "C")


def unit_stride(rows: Array) -> Array:
    """Return `rows` as floats that are row-major, or a run of column-major rows; copied only if they are not."""
    rows = rows.astype(float_type(rows.dtype), copy=False)
    return rows if is_column_major(rows) else np.ascontiguousarray(rows)


def contiguous(rows: Array) -> Array:
    """Return `rows` as row- or column-major floats, copying only if they are neither."""
    dtype = float_type(rows.dtype)
    if rows.dtype == dtype and (rows.flags.c_contiguous or rows.flags.f_contiguous):
        return rows
    return rows.astype(dtype, order="K")


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrower of float32 and float64 that holds values of `dtype`."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def weights_or_empty(weights: Array | None) -> Array:
    """Kernels read an empty array as unit weights, which spares compiling each of them twice."""
    return EMPTY if weights is None else weights


def cache_aligned(n_rows: int, n_columns: int) -> Array:
    """Float64 zeros that start on a cache line."""
    memory = np.zeros(n_rows * n_columns + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + n_rows * n_columns].reshape(n_rows, n_columns)
