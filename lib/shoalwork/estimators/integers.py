"""Refusing 64-bit integers whose differences would be lost in float64."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array
from shoalwork.tables.sources.frames import is_dask

_LARGEST_EXACT = 2**53
_FEWEST_LEVELS = 2**16


def check_integers(X: Any) -> None:
    for name, values in _far_columns(X):
        low, high = (int(_computed(end)) for end in (values.min(), values.max()))
        step = int(np.spacing(float(max(-low, high))))
        if 0 < high - low < _FEWEST_LEVELS * step:
            raise InputError(
                f"Column {name!r} holds integers from {low:,} to {high:,}, which float64 rounds to multiples of "
                f"{step:,}. Subtract the least of them first."
            )


def _far_columns(X: Any) -> Iterator[tuple[Any, Any]]:
    """A column that is narrow and far from zero is far from its first value on, so only the first row is read."""
    if isinstance(X, list) and (first := np.asarray(X[:1])).ndim == 2 and _is_long(first.dtype) and _far(first):
        X = np.asarray(X)
    if getattr(X, "ndim", 0) != 2:
        return
    if hasattr(X, "iloc"):
        if places := [place for place, dtype in enumerate(X.dtypes) if _is_long(dtype)]:
            for place in _far(_head(X.iloc[:, places] if is_dask(X) else X.iloc[:1, places])):
                yield (name := X.columns[places[place]]), X[name]
    elif (isinstance(X, np.ndarray) or is_dask(X)) and _is_long(X.dtype):
        yield from ((place, X[:, place]) for place in _far(_head(X)))


def _is_long(dtype: Any) -> bool:
    return getattr(dtype, "kind", "") in ("i", "u") and dtype.itemsize == 8


def _head(X: Any) -> Array:
    """The first row. Of Dask input, only the part that holds it is computed."""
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


def _far(first: Array) -> list[int]:
    return [int(place) for place in np.flatnonzero((np.abs(first.astype(np.float64)) > _LARGEST_EXACT).any(axis=0))]


def _computed(value: Any) -> Any:
    return value.compute() if is_dask(value) else value
