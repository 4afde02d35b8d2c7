"""A check for 64-bit integers whose differences would be lost in float64."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.sources.frames import is_dask

_MAX_EXACT_INTEGER = 2**53
_MIN_LEVELS = 2**16


def check_integers(X: Any) -> None:
    """Raise `InputError` for a column of integers beyond 2**53 whose range spans too few float64 values."""
    for name, values in _large_integer_columns(X):
        low, high = (int(_computed(extreme)) for extreme in (values.min(), values.max()))
        spacing = int(np.spacing(float(max(-low, high))))
        if 0 < high - low < _MIN_LEVELS * spacing:
            raise InputError(
                f"Column {name!r} holds integers from {low:,} to {high:,}, which float64 rounds to multiples of "
                f"{spacing:,}. Subtract the least of them first."
            )


def _large_integer_columns(X: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the name and values of each 64-bit integer column whose first value is beyond 2**53 in magnitude.

    If a column has a narrow range far from zero, its first value is far from zero too, so only that row is read.
    """
    if (
        isinstance(X, list)
        and (first_row := np.asarray(X[:1])).ndim == 2
        and _is_64_bit_integer(first_row.dtype)
        and _inexact_columns(first_row)
    ):
        X = np.asarray(X)
    if getattr(X, "ndim", 0) != 2:
        return
    if hasattr(X, "iloc"):
        if indices := [index for index, dtype in enumerate(X.dtypes) if _is_64_bit_integer(dtype)]:
            for index in _inexact_columns(_head(X.iloc[:, indices] if is_dask(X) else X.iloc[:1, indices])):
                yield (name := X.columns[indices[index]]), X[name]
    elif (isinstance(X, np.ndarray) or is_dask(X)) and _is_64_bit_integer(X.dtype):
        yield from ((index, X[:, index]) for index in _inexact_columns(_head(X)))


def _is_64_bit_integer(dtype: Any) -> bool:
    return getattr(dtype, "kind", "") in ("i", "u") and dtype.itemsize == 8


def _head(X: Any) -> Array:
    """Return the first row. Of Dask input, only the partitions up to the first non-empty one are computed."""
    if not is_dask(X):
        return _first_row(X)
    import dask

    parts = X.to_delayed() if hasattr(X, "iloc") else X.rechunk({1: -1}).to_delayed().ravel()
    heads = (dask.delayed(_first_row)(part).compute() for part in parts)
    return next((head for head in heads if len(head)), np.empty((0, 0)))


def _first_row(rows: Any) -> Array:
    if hasattr(rows, "iloc"):
        return np.asarray(rows.iloc[:1].to_numpy(np.float64, na_value=0))
    return np.asarray(rows[:1].toarray() if hasattr(rows, "toarray") else rows[:1])


def _inexact_columns(first_row: Array) -> list[int]:
    """Return the indices of the columns in which `first_row` is beyond the integers that float64 holds exactly."""
    return [
        int(index) for index in np.flatnonzero((np.abs(first_row.astype(np.float64)) > _MAX_EXACT_INTEGER).any(axis=0))
    ]


def _computed(value: Any) -> Any:
    return value.compute() if is_dask(value) else value
