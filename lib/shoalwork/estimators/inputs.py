"""Validation of the estimators' input, and its conversion to blocks and back.

Input `X` is a NumPy or Dask array, a pandas or Dask frame, or a SciPy sparse matrix. Once validated it is called
`rows`: a numeric NumPy array, CSR matrix or Dask array of shape `(n_rows, n_features)`, chunked by rows alone.
"""

from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.stats.column_stats import ColumnStats, column_stats
from shoalwork.algorithms.stats.magnitudes import check_spread
from shoalwork.algorithms.stats.ranges import Ranges, column_ranges
from shoalwork.engine.block import Block, Step
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import dense, densified, from_numpy, to_numpy
from shoalwork.errors import InputError
from shoalwork.estimators.integers import check_integers
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.columns import count_not_finite
from shoalwork.tables.sources.frames import dask_meta, is_dask

_MAX_DENSE_CHUNK_BYTES = 2**25
_NOT_FINITE = "Input X contains NaN or infinity. Impute or drop those rows, or use sw.run, which does."
_INFINITE = "Input X contains infinity or a value too large to square. Replace it with NaN."


def validate_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Return `X` as rows, after checking its column count and names against those that `estimator` was fitted on.

    With `reset`, as in `fit`, they are recorded on the estimator instead. NaN and infinity are not looked for here, but
    later and block by block.
    """
    if not reset:
        check_is_fitted(estimator)
    elif get_tags(estimator).requires_fit:
        check_integers(X)
    if not is_dask(X):
        sparse = "csr" if get_tags(estimator).input_tags.sparse else False
        rows = validate_data(estimator, X, reset=reset, dtype="numeric", ensure_all_finite=False, accept_sparse=sparse)
        return rows.astype(np.float64) if rows.dtype.kind not in "biuf" else rows
    rows = as_rows(X)
    template = dask_meta(X) if hasattr(X, "columns") else np.empty((0, rows.shape[1]))
    validate_data(estimator, template, reset=reset, skip_check_array=True)
    return rows


def as_rows(X: Any) -> Any:
    """Return `X` as rows, without reference to an estimator. An in-memory sparse matrix is refused."""
    if not is_dask(X):
        return check_array(X, dtype="numeric", ensure_all_finite=False)
    if X.ndim != 2:
        raise InputError(f"Expected 2D array, got {X.ndim}D array instead. Reshape it to rows and columns.")
    dtypes = dict(X.dtypes) if hasattr(X, "columns") else {"X": X.dtype}
    if non_numeric := [name for name, dtype in dtypes.items() if dtype.kind not in "biuf"]:
        raise InputError(f"{non_numeric[0]!r} holds {dtypes[non_numeric[0]]}, not numbers. Encode it or leave it out.")
    if hasattr(X, "columns"):
        dtype = np.result_type(*(getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes.values()))
        return X.astype(result_dtype(dtype)).to_dask_array()
    if X.numblocks[1] > 1:
        return with_dense_chunks(X).rechunk({1: -1})
    return X.map_blocks(methodcaller("tocsr"), meta=dask_meta(X).tocsr()) if _has_sparse_chunks(X) else X


def _has_sparse_chunks(rows: Any) -> bool:
    return is_dask(rows) and hasattr(dask_meta(rows), "toarray")


def with_dense_chunks(rows: Any) -> Any:
    """Make the sparse chunks of a Dask array dense, lazily. Any other input is returned as it is."""
    return rows.map_blocks(dense, meta=np.empty((0, 0), rows.dtype)) if _has_sparse_chunks(rows) else rows


def as_exact_rows(X: Any) -> Any:
    """Return `X` as rows, refusing 64-bit integers whose differences float64 would lose."""
    check_integers(X)
    return as_rows(X)


def with_known_chunks(array: Any) -> Any:
    """Return `array` with a known number of rows, computing the chunk sizes of a Dask array if necessary."""
    return array.copy().compute_chunk_sizes() if is_dask(array) and np.isnan(array.shape[0]) else array


def blocks_of(rows: Any, sample_weight: Any = None, *, persist: bool = False) -> Blocks[Block]:
    """Split rows and their weights into blocks: on the Dask backend for a Dask array, and otherwise in memory.

    With `persist`, Dask blocks that fit in memory are computed once for all passes.
    """
    rows = with_known_chunks(rows)
    if not rows.shape[0]:
        raise InputError(f"Found array with 0 sample(s) (shape={rows.shape}) while a minimum of 1 is required.")
    if is_sparse := _has_sparse_chunks(rows):
        max_rows = max(1, _MAX_DENSE_CHUNK_BYTES // (rows.shape[1] * rows.dtype.itemsize))
        sizes = (min(max_rows, size - offset) for size in rows.chunks[0] for offset in range(0, size, max_rows))
        rows = rows.rechunk({0: tuple(sizes)})
    weights = None if sample_weight is None else _weights_for(rows, sample_weight)
    if not is_dask(rows):
        return from_numpy(rows, weights)
    from shoalwork.engine.dask_backend.blocks import from_dask_array

    blocks = from_dask_array(rows, weights)
    blocks = blocks.persist_if_fits(rows.shape[1] * rows.dtype.itemsize + 8) if persist else blocks
    return densified(blocks, rows) if is_sparse else blocks


def checked_stats(
    blocks: Blocks[Block], *, allow_nan: bool = False, power: float = 2.0, by_column: bool = False
) -> ColumnStats:
    """Compute the column statistics in one pass, and refuse values that cannot be fitted.

    `power` and `by_column` say how the rows will be measured, as for `check_spread`.
    """
    stats = check_stats(column_stats(blocks), allow_nan)
    check_spread(stats, power, by_column)
    return stats


def check_stats(stats: ColumnStats, allow_nan: bool = False) -> ColumnStats:
    """Return `stats`, or raise if they show no row with weight, an infinite or unsquarable value, or unwanted NaN."""
    if not stats.n_rows:
        raise InputError("Sample weights must contain at least one non-zero number.")
    if stats.n_missing.any() and not allow_nan:
        raise InputError(_NOT_FINITE)
    if not np.isfinite(stats.sum_squares).all():
        raise InputError(_INFINITE)
    return stats


def rows_to_fit(blocks: Blocks[Block], metric: Metric) -> tuple[Blocks[Block], ColumnStats]:
    """Return the blocks with no weight on degenerate rows, and the checked statistics of the other rows.

    `blocks` are embedded by `metric` already. A degenerate row, such as zeros under cosine, takes no part in a fit.
    """
    blocks, stats = metric.without_degenerate(blocks)
    check_stats(stats)
    if metric.is_minkowski:
        check_spread(stats)
    return blocks, stats


def checked_ranges(blocks: Blocks[Block]) -> Ranges:
    """Compute each column's minimum and maximum in one pass, and refuse infinity."""
    ranges = column_ranges(blocks)
    if np.isinf(ranges.max_abs).any():
        raise InputError(_INFINITE)
    return ranges


@dataclass(frozen=True)
class FiniteCheck(Step):
    """The first step on an estimator's input: refuse what is not finite, and convert to floats."""

    allow_nan: bool = False

    def apply(self, rows: Array) -> Array:
        n_missing, n_infinite = count_not_finite(rows) if rows.dtype.kind == "f" else (0, 0)
        if n_infinite or (n_missing and not self.allow_nan):
            raise InputError(_INFINITE if self.allow_nan else _NOT_FINITE)
        return rows.astype(result_dtype(rows.dtype), copy=False)


def require_finite(rows: Array) -> None:
    """Raise `InputError` if in-memory `rows` hold NaN or infinity."""
    if rows.dtype.kind == "f":
        from_numpy(rows).map(lambda block: sum(1 for _ in block.then(FiniteCheck()).chunks())).collect()


def as_floats(blocks: Blocks[Block], rows: Any) -> Blocks[Block]:
    """Convert the already checked `blocks` of `rows` to floats, adding no step if they are float32 or float64."""
    return blocks if rows.dtype == result_dtype(rows.dtype) else blocks.then(FiniteCheck(allow_nan=True))


def result_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype of results for input of `dtype`: float32 for float32 and float16, and otherwise float64."""
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def apply_steps(rows: Any, steps: tuple[Step, ...], n_features: int) -> Any:
    """Apply `steps`, whose result has `n_features` columns: at once to in-memory rows, and lazily to Dask rows."""
    if not is_dask(rows):
        return to_numpy(from_numpy(rows).then(*steps))
    meta = np.empty((0, n_features), result_dtype(rows.dtype))
    return rows.map_blocks(_ApplySteps(steps), chunks=(rows.chunks[0], (n_features,)), meta=meta)


def map_rows(rows: Any, steps: tuple[Step, ...], function: Any, dtype: Any) -> Any:
    """Apply `steps` and then `function`, to get one value of `dtype` for each row; lazily for Dask rows.

    `function` maps a chunk of shape `(n_rows, n_features)` to an array of shape `(n_rows,)`.
    """
    if is_dask(rows):
        return rows.map_blocks(_MapRows(steps, function, dtype), drop_axis=1, meta=np.empty(0, dtype))
    from_numpy(rows).map(_MapRows(steps, function, dtype).write, result := np.empty(rows.shape[0], dtype)).collect()
    return result


def to_row_array(rows: Any, values: Blocks[Array], dtype: Any) -> Any:
    """Join blocks of one value for each row into an array of shape `(n_rows,)`, which is lazy if `rows` are."""
    if not is_dask(rows):
        return np.concatenate(values.collect())
    from shoalwork.engine.dask_backend.blocks import to_dask_array

    return to_dask_array(values, dtype)


@dataclass(frozen=True)
class _ApplySteps:
    """The function that `apply_steps` maps over the chunks of a Dask array."""

    steps: tuple[Step, ...]

    def __call__(self, rows: Array) -> Array:
        if isinstance(rows, np.ndarray):
            return Block(rows, steps=self.steps).values
        return to_numpy(from_numpy(rows).then(*self.steps))


@dataclass(frozen=True)
class _MapRows:
    """The work of `map_rows`: called on a Dask chunk, or through `write` on an in-memory block."""

    steps: tuple[Step, ...]
    function: Any
    dtype: Any

    def __call__(self, rows: Array) -> Array:
        blocks = from_numpy(rows, n_blocks=1 if isinstance(rows, np.ndarray) else None)
        blocks.map(self.write, result := np.empty(rows.shape[0], self.dtype)).collect()
        return result

    def write(self, block: Block, result: Array) -> None:
        """Write the values for `block` into its rows of `result`."""
        part = result[block.start : block.start + len(block)]
        for row_slice, chunk in block.then(*self.steps).chunks():
            part[row_slice] = self.function(chunk)


def _weights_for(rows: Any, sample_weight: Any) -> Any:
    """Return `sample_weight` as checked float64 weights of shape `(n_rows,)`, chunked like Dask `rows`."""
    if is_dask(sample_weight) and is_dask(rows):
        weights = with_known_chunks(getattr(sample_weight, "values", sample_weight))
    else:
        weights = np.asarray(sample_weight, np.float64)
        weights = _checked_weights(np.full(rows.shape[0], weights) if weights.ndim == 0 else weights)
    if weights.shape != rows.shape[:1]:
        raise InputError(f"sample_weight.shape == {weights.shape}, expected {rows.shape[:1]}: one weight a row.")
    if not is_dask(rows):
        return weights
    import dask.array

    return dask.array.asarray(weights).rechunk(rows.chunks[:1]).map_blocks(_checked_weights, meta=np.empty(0))


def _checked_weights(weights: Array) -> Array:
    weights = np.ascontiguousarray(weights, np.float64)
    if not np.all((weights >= 0) & (weights < np.inf)):
        raise InputError("sample_weight holds negative values, NaN or infinity. Give weights of 0 or more.")
    return weights
