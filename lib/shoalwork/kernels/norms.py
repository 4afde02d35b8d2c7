"""Rows scaled to unit length."""

import math

import numpy as np

from shoalwork.kernels.arrays import Array, contiguous
from shoalwork.kernels.jit import bare_helper, kernel

NORMS = ("l1", "l2", "max")
_L1, _L2, _MAX = range(3)
_TILE_ROWS = 512
_MIN_SAFE_LENGTH, _MAX_SAFE_LENGTH = 1e-140, 1e140


def normalize_rows(rows: Array, norm: int) -> Array:
    """Divide each row by its norm. A row of zeros stays as it is.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    norm : int
        An index into NORMS.

    Returns
    -------
    (n_rows, n_features) float
        A new array, in the precision and memory order of `rows`.
    """
    rows = contiguous(rows)
    result = np.empty_like(rows)
    (_normalize_rows if rows.flags.c_contiguous else _normalize_by_columns)(rows, norm, result)
    return result


@kernel
def _normalize_rows(rows: Array, norm: int, result: Array) -> None:
    """Fill `result`, which has the shape and dtype of `rows`."""
    for row in range(len(rows)):
        length = _row_norm(rows, row, norm)
        if length < _MIN_SAFE_LENGTH or length > _MAX_SAFE_LENGTH:
            _normalize_extreme_row(rows, row, norm, result)
        else:
            _divide_row(rows, row, length, result)


@kernel
def _normalize_by_columns(rows: Array, norm: int, result: Array) -> None:
    """Do as `_normalize_rows` does for column-major rows, with arithmetic that runs across them."""
    lengths, factors = np.empty(_TILE_ROWS), np.empty(_TILE_ROWS)
    for start in range(0, len(rows), _TILE_ROWS):
        n_rows = min(_TILE_ROWS, len(rows) - start)
        lengths.fill(0.0)
        for column in range(rows.shape[1]):
            values = rows[start:, column]
            for row in range(n_rows):
                size = abs(np.float64(values[row]))
                lengths[row] = (
                    max(lengths[row], size) if norm == _MAX else lengths[row] + (size * size if norm == _L2 else size)
                )
        for row in range(n_rows):
            lengths[row] = math.sqrt(lengths[row]) if norm == _L2 else lengths[row]
            factors[row] = 1.0 / lengths[row] if lengths[row] > 0 else 1.0
        for column in range(rows.shape[1]):
            values, scaled = rows[start:, column], result[start:, column]
            for row in range(n_rows):
                scaled[row] = values[row] * factors[row]
        for row in range(n_rows):
            if lengths[row] < _MIN_SAFE_LENGTH or lengths[row] > _MAX_SAFE_LENGTH:
                _normalize_extreme_row(rows, start + row, norm, result)


@bare_helper
def _normalize_extreme_row(rows: Array, row: int, norm: int, result: Array) -> None:
    """Squares or the reciprocal may have left float64's range; in units of the largest value they cannot."""
    largest = _row_norm(rows, row, _MAX)
    for column in range(rows.shape[1]):
        result[row, column] = rows[row, column] / largest if largest > 0 else 0.0
    _divide_row(result, row, _row_norm(result, row, norm), result)


@bare_helper
def _row_norm(rows: Array, row: int, norm: int) -> float:
    length = 0.0
    if norm == _L1:
        for column in range(rows.shape[1]):
            length += abs(rows[row, column])
    elif norm == _L2:
        for column in range(rows.shape[1]):
            length += np.float64(rows[row, column]) ** 2
        length = math.sqrt(length)
    else:
        for column in range(rows.shape[1]):
            length = max(length, abs(rows[row, column]))
    return length


@bare_helper
def _divide_row(rows: Array, row: int, length: float, result: Array) -> None:
    factor = 1.0 / length if length > 0 else 1.0
    for column in range(rows.shape[1]):
        result[row, column] = rows[row, column] * factor
