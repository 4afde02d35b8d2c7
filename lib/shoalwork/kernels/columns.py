"""Column-by-column sums and scaling, for row-major and column-major rows alike."""

import numpy as np

from shoalwork.kernels.arrays import EMPTY, Array, is_column_major, unit_stride, weights_or_empty
from shoalwork.kernels.jit import any_layout_kernel, helper, kernel
from shoalwork.kernels.simd.tiles import FACTOR, FILL, ORIGIN

MASS, SUM, SQUARES, FOURTHS, MISSING = range(5)
MIN_FOURTH_POWER = 1e-300
"""The least that a non-zero offset adds to FOURTHS, so that one whose powers underflow is not mistaken for zero."""


def column_sums(rows: Array, weights: Array | None, origin: Array) -> Array:
    """Return each column's weighted sums of powers of `rows - origin`, skipping NaN.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    weights : (n_rows,) float64 or None
    origin : (n_features,) float

    Returns
    -------
    (5, n_features) float64
        The rows MASS, SUM, SQUARES and FOURTHS are for the powers 0, 1, 2 and 4. MISSING counts the NaN, whatever
        their weight.
    """
    sums = np.zeros((5, rows.shape[1]))
    if is_column_major(rows := unit_stride(rows)):
        _sum_columns(rows.T, weights_or_empty(weights), origin, sums)
    else:
        if weights is None:
            long_rows, rows = _join_rows(rows)
            long_sums = np.zeros((5, long_rows.shape[1]))
            _sum_rows(long_rows, EMPTY, np.resize(origin, long_rows.shape[1]), long_sums)
            sums += long_sums.reshape(5, -1, len(origin)).sum(axis=1)
        _sum_rows(rows, weights_or_empty(weights), origin, sums)
    return sums


def scale_columns(rows: Array, scaling: Array, result: Array) -> None:
    """Write `(rows - ORIGIN) * FACTOR`, computed in float64, to `result`, with FILL in place of NaN.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    scaling : (3, n_features) float64
        With the rows ORIGIN, FACTOR and FILL.
    result : (n_rows, n_features) float
        With contiguous columns if `rows` is column-major, and otherwise C-contiguous.
    """
    if scaling.shape[1] != rows.shape[1]:
        raise ValueError(f"The rows have {rows.shape[1]} columns but the scaling has {scaling.shape[1]}.")
    if is_column_major(rows := unit_stride(rows)):
        _scale_columns(rows.T, scaling, result.T)
    else:
        if rows.size > 2**14:
            (long_rows, rows), (long_result, result) = _join_rows(rows), _join_rows(result)
            _scale_rows(long_rows, np.tile(scaling, long_rows.shape[1] // rows.shape[1]), long_result)
        _scale_rows(rows, scaling, result)


def count_not_finite(rows: Array) -> tuple[int, int]:
    """Return the number of NaN and the number of infinities in `(n_rows, n_features)` float rows."""
    rows = unit_stride(rows)
    return _count_not_finite(rows.T if is_column_major(rows) else rows.reshape(1, -1))


def column_extremes(rows: Array) -> Array:
    """Return the columns' minima and maxima, skipping NaN: `(2, n_features)` float64 for `(n_rows, n_features)` floats.

    A column without values has the minimum inf and the maximum -inf.
    """
    if is_column_major(rows := unit_stride(rows)):
        return np.array([np.fmin.reduce(rows, initial=np.inf), np.fmax.reduce(rows, initial=-np.inf)], np.float64)
    (long_rows, rest), extremes = _join_rows(rows), []
    for ufunc, initial in ((np.fmin, np.inf), (np.fmax, -np.inf)):
        partial_extremes = ufunc.reduce(long_rows, initial=initial).reshape(-1, rows.shape[1])
        extremes.append(ufunc.reduce(np.concatenate((partial_extremes, rest))))
    return np.array(extremes, np.float64)


def column_major(rows: Array) -> Array:
    """Return `(n_rows, n_features)` rows of any dtype with each column contiguous, copying only if needed.

    Copying in chunks is several times as fast as NumPy's transpose.
    """
    if rows.strides[0] == rows.itemsize:
        return rows
    result = np.empty(rows.shape, rows.dtype, order="F")
    chunk_rows = max(64, 2**13 // rows.shape[1])
    for start in range(0, len(rows), chunk_rows):
        result[start : start + chunk_rows] = rows[start : start + chunk_rows]
    return result


def _join_rows(rows: Array) -> tuple[Array, Array]:
    """Reshape narrow row-major rows into fewer, longer ones, which gives a loop enough to vectorize.

    Return those, and the rows that are left over.
    """
    n_joined = max(1, 512 // rows.shape[1] // 8 * 8)
    n_used = len(rows) // n_joined * n_joined
    return rows[:n_used].reshape(-1, n_joined * rows.shape[1]), rows[n_used:]


@helper
def _terms(value: float, weight: float) -> tuple[float, float, float, float, float]:
    """Return what one offset from the origin adds to MASS, SUM, SQUARES, FOURTHS and MISSING."""
    is_counted = (value == value) & (weight > 0)
    offset = value if is_counted else 0.0
    square = offset * offset
    missing = 0.0 if value == value else 1.0
    fourth = weight * square * square + (MIN_FOURTH_POWER if offset != 0 else 0.0)
    return weight if is_counted else 0.0, weight * offset, weight * square, fourth, missing


@any_layout_kernel
def _sum_columns(columns: Array, weights: Array, origin: Array, sums: Array) -> None:
    """Overwrite `sums` from the transpose of column-major rows: `columns` is `(n_features, n_rows)` float."""
    for column in range(len(columns)):
        values = np.ascontiguousarray(columns[column])  # a view that the compiler knows to be dense
        centre = origin[column]
        mass = total = squares = fourths = n_missing = 0.0
        for row in range(len(values)):
            a, b, c, d, e = _terms(values[row] - centre, weights[row] if len(weights) else 1.0)
            mass, total, squares, fourths, n_missing = mass + a, total + b, squares + c, fourths + d, n_missing + e
        for statistic, value in enumerate((mass, total, squares, fourths, n_missing)):
            sums[statistic, column] = value


@kernel
def _sum_rows(rows: Array, weights: Array, origin: Array, sums: Array) -> None:
    """Add row-major `rows`, `(n_rows, n_features)` float, to `sums`, `(5, n_features)` float64."""
    for row in range(len(rows)):
        weight = weights[row] if len(weights) else 1.0
        for column in range(rows.shape[1]):
            terms = _terms(rows[row, column] - origin[column], weight)
            sums[MASS, column] += terms[MASS]
            sums[SUM, column] += terms[SUM]
            sums[SQUARES, column] += terms[SQUARES]
            sums[FOURTHS, column] += terms[FOURTHS]
            sums[MISSING, column] += terms[MISSING]


@helper
def _scaled(value: float, origin: float, factor: float, fill: float) -> float:
    return (value - origin) * factor if value == value else fill


@any_layout_kernel
def _scale_columns(columns: Array, scaling: Array, result: Array) -> None:
    """Scale column-major rows, given as transposes: `columns` and `result` are `(n_features, n_rows)` float."""
    for column in range(len(columns)):
        values, scaled = np.ascontiguousarray(columns[column]), np.ascontiguousarray(result[column])
        origin, factor, fill = scaling[ORIGIN, column], scaling[FACTOR, column], scaling[FILL, column]
        for row in range(len(values)):
            scaled[row] = _scaled(values[row], origin, factor, fill)


@kernel
def _scale_rows(rows: Array, scaling: Array, result: Array) -> None:
    """Scale row-major rows: `rows` and `result` are `(n_rows, n_features)` float."""
    origin, factor, fill = scaling[ORIGIN], scaling[FACTOR], scaling[FILL]
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            result[row, column] = _scaled(rows[row, column], origin[column], factor[column], fill[column])


@any_layout_kernel
def _count_not_finite(rows: Array) -> tuple[int, int]:
    """Count NaN and infinities in a 2-D float array of any shape.

    A sum of `value * 0` is non-zero only if a value is not finite, so a clean row costs one fast loop.
    """
    n_missing = n_infinite = 0
    for row in range(len(rows)):
        values = np.ascontiguousarray(rows[row])
        zero = values.dtype.type(0)
        probe = zero
        for index in range(len(values)):
            probe += values[index] * zero
        for index in range(len(values) if probe != 0 else 0):
            n_missing, n_infinite = (
                n_missing + (values[index] != values[index]),
                n_infinite + (abs(values[index]) == np.inf),
            )
    return n_missing, n_infinite
