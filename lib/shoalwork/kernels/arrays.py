"""The array types and layouts that kernels take. Importing this does not import Numba."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""Widen an integer to int64. In compiled code, `int` keeps a narrow integer narrow."""

EMPTY: Array = np.empty(0)
"""Stands for an absent float64 array in a call to a kernel."""


def is_column_major(rows: Array) -> bool:
    """Return whether each column of a 2-D array is contiguous, as in any row slice of a Fortran-ordered array."""
    return rows.strides[0] == rows.itemsize and (rows.shape[1] == 1 or not rows.flags.c_contiguous)


def empty_in_layout(rows: Array, n_rows: int, n_features: int, dtype: Any = None) -> Array:
    """Allocate an `(n_rows, n_features)` array in the memory order of `rows`, and by default with its dtype."""
    return np.empty((n_rows, n_features), dtype or rows.dtype, order="F" if is_column_major(rows) else "C")


def unit_stride(rows: Array) -> Array:
    """Return `rows` as floats that are C-contiguous or have contiguous columns, copying only if they are neither."""
    rows = rows.astype(float_type(rows.dtype), copy=False)
    return rows if is_column_major(rows) else np.ascontiguousarray(rows)


def contiguous(rows: Array) -> Array:
    """Return `rows` as C- or Fortran-contiguous floats, copying only if they are neither."""
    dtype = float_type(rows.dtype)
    if rows.dtype == dtype and (rows.flags.c_contiguous or rows.flags.f_contiguous):
        return rows
    return rows.astype(dtype, order="K")


def float_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return float32 if it can hold every value of `dtype`, and otherwise float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def weights_or_empty(weights: Array | None) -> Array:
    """Replace None by an empty array, which kernels read as unit weights. That spares compiling each of them twice."""
    return EMPTY if weights is None else weights


def cache_aligned(n_rows: int, n_columns: int) -> Array:
    """Allocate `(n_rows, n_columns)` float64 zeros that start on a 64-byte cache line."""
    memory = np.zeros(n_rows * n_columns + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + n_rows * n_columns].reshape(n_rows, n_columns)
