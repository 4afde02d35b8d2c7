"""The `OneHotEncoder` estimator."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from shoalwork.algorithms.preprocessing.one_hot import (
    UNKNOWN,
    Dummies,
    category_key,
    count_values,
    factorize,
    infrequent_mask,
    sorted_categories,
)
from shoalwork.engine.memory_backend import thread_map
from shoalwork.errors import InputError
from shoalwork.estimators.base import LazyOnDask
from shoalwork.estimators.inputs import as_rows
from shoalwork.estimators.parameters import check_choice, check_count, check_nonnegative, require
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.columns import column_major
from shoalwork.tables.sources.frames import dask_meta, is_dask, is_dask_frame

_PART_CELLS = 2**20


class OneHotEncoder(LazyOnDask):
    """Encode categorical columns as indicator columns, one for each category.

    `fit` counts the values of each column in one parallel pass. The options and results are scikit-learn's, and None
    and NaN are categories of their own. Dask input gives a lazy Dask array, whose chunks are sparse unless
    `sparse_output=False`.

    Parameters
    ----------
    categories : "auto" or list of array-like, default="auto"
        "auto" takes each column's distinct values in sorted order, with None and NaN last. A list gives the categories
        of each column, in the order of their indicators.
    drop : {"first", "if_binary"}, array-like of shape (n_features,) or None, default=None
        The category of each column that gets no indicator: the first, the first only where there are two, or the one
        given, which must not be infrequent. None keeps all.
    sparse_output : bool, default=True
        Whether the result is a SciPy CSR matrix. It must be False if `set_output` asks for frames.
    dtype : data-type, default=numpy.float64
        The dtype of the result.
    handle_unknown : {"error", "ignore", "infrequent_if_exist", "warn"}, default="error"
        What `transform` does with a value that is no known category. "error" raises, and "ignore" sets no indicator.
        "infrequent_if_exist" sets that of the infrequent categories if the column has one, and "warn" does the same
        with a warning.
    min_frequency : int, float or None, default=None
        A category is infrequent if it occurs in fewer rows than this count or, for a float, this fraction of the rows.
        A column's infrequent categories share its last indicator.
    max_categories : int or None, default=None
        The most indicators for one column, the shared one included. The rarest categories become infrequent to meet it.
    feature_name_combiner : "concat" or callable, default="concat"
        How output columns are named: as "column_category", or by a function of the column's name and the category.

    Attributes
    ----------
    categories_ : list of n_features ndarrays
        The categories of each column, including dropped and infrequent ones.
    drop_idx_ : ndarray of shape (n_features,) or None
        For each column, the index in `categories_` of its dropped category, or None if it has none. The attribute
        itself is None if `drop` is.
    infrequent_categories_ : list of n_features ndarrays
        The infrequent categories of each column, or None where there are none. Set only with `min_frequency` or
        `max_categories`.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> encoder = sw.OneHotEncoder().fit([["red"], ["green"], ["red"]])
    >>> encoder.get_feature_names_out(["colour"]).tolist()
    ['colour_green', 'colour_red']
    >>> encoder.transform([["red"]]).toarray().tolist()
    [[0.0, 1.0]]
    """

    def __init__(
        self,
        *,
        categories: Any = "auto",
        drop: Any = None,
        sparse_output: bool = True,
        dtype: Any = np.float64,
        handle_unknown: str = "error",
        min_frequency: float | None = None,
        max_categories: int | None = None,
        feature_name_combiner: Any = "concat",
    ) -> None:
        self.categories = categories
        self.drop = drop
        self.sparse_output = sparse_output
        self.dtype = dtype
        self.handle_unknown = handle_unknown
        self.min_frequency = min_frequency
        self.max_categories = max_categories
        self.feature_name_combiner = feature_name_combiner

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find and count the categories of each column of `X`.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features)
            The rows. Each column holds either strings or numbers, and may have missing values.
        y : None
            Ignored; a pipeline passes it.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_choice("handle_unknown", self.handle_unknown, "error", "ignore", "infrequent_if_exist", "warn")
        X, counts = self._validate_input(X, reset=True), [Counter[Any]() for _ in range(self.n_features_in_)]
        for name in ("categories", "drop"):
            given = getattr(self, name)
            require(name, given, isinstance(given, str | None) or len(given) == len(counts), "one entry a column")
        for part in _counts_by_part(X):
            for total, part_counts in zip(counts, part, strict=True):
                total.update({category_key(value): count for value, count in part_counts.items()})
        if not counts[0]:
            raise InputError("Found array with 0 sample(s) while a minimum of 1 is required.")
        dtypes = [np.asarray(column[:0]).dtype for column in _columns(_first_row(X))]
        self._dummies = [self._dummies_for(*entry) for entry in zip(range(len(counts)), counts, dtypes, strict=True)]
        self.categories_ = [dummies.categories for dummies in self._dummies]
        dropped = [
            None if dummies.dropped is None else np.argmax(dummies.slots == dummies.dropped)
            for dummies in self._dummies
        ]
        self.drop_idx_ = None if self.drop is None else np.array(dropped, object)
        self.__dict__.pop("infrequent_categories_", None)
        if self.min_frequency is not None or self.max_categories is not None:
            infrequent_values = (dummies.categories[dummies.infrequent] for dummies in self._dummies)
            self.infrequent_categories_ = [values if len(values) else None for values in infrequent_values]
        return self

    def inverse_transform(self, X: Any) -> Any:
        """Map rows of indicators back to the categories that they stand for.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features_out)
            Rows such as `transform` returns.

        Returns
        -------
        {ndarray, Dask array} of shape (n_rows, n_features)
            The categories; lazy for Dask input. Infrequent ones come back as "infrequent_sklearn". A column with no
            indicator set gives its dropped category if it has one. Otherwise it gives None, or raises if
            `handle_unknown` is "error".
        """
        check_is_fitted(self)
        coder, n_features = self._make_coder(), self.n_features_in_
        rows = as_rows(X) if is_dask(X) else check_array(X, accept_sparse="csr")
        if rows.shape[1] != coder.offsets[-1]:
            raise InputError(f"X has {rows.shape[1]} columns, but the encoder makes {coder.offsets[-1]}.")
        if not is_dask(rows):
            return coder.decode(rows)
        meta = coder.decode(np.empty((0, rows.shape[1])))
        return rows.map_blocks(coder.decode, chunks=(rows.chunks[0], (n_features,)), meta=meta)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the indicator columns.

        Parameters
        ----------
        input_features : array-like of str of shape (n_features,), default=None
            The names of the input columns, which must equal `feature_names_in_` if that is set. None uses those, or
            else "x0", "x1" and so on.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names that `feature_name_combiner` makes, as objects.
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        combine = self.feature_name_combiner if callable(self.feature_name_combiner) else "{}_{!s}".format
        pairs = zip(names, self._dummies, strict=True)
        return np.array(
            [combine(name, dummies.labels[slot]) for name, dummies in pairs for slot in dummies.kept_slots], object
        )

    def _dummies_for(self, column: int, counts: Counter[Any], dtype: Any) -> Dummies:
        """Decide one column's categories, and which of them are infrequent or dropped, from its value `counts`."""
        if isinstance(self.categories, str):
            check_choice("categories", self.categories, "auto")
            categories = sorted_categories(counts, dtype)
        else:
            categories = np.array(self.categories[column], object if dtype.kind in "OSU" else dtype)
            keys = set(map(category_key, categories))
            require("categories", categories, len(keys) == len(categories), "free of duplicates")
            if self.handle_unknown == "error" and (unknown := [key for key in counts if key not in keys]):
                raise InputError(f"Found unknown categories {unknown[:8]} in column {column} during fit.")
        min_count = check_nonnegative("min_frequency", self.min_frequency or 0)
        min_count *= 1 if isinstance(self.min_frequency, Integral) else counts.total()
        max_categories = None if self.max_categories is None else check_count("max_categories", self.max_categories)
        frequencies = np.array([counts[category_key(value)] for value in categories])
        dummies = Dummies(categories, infrequent_mask(frequencies, min_count, max_categories))
        if isinstance(self.drop, str | None):
            drop = check_choice("drop", self.drop, None, "first", "if_binary")
            return replace(dummies, dropped=0) if drop == "first" or (drop and len(dummies.labels) == 2) else dummies
        frequent, dropped = list(map(category_key, categories[~dummies.infrequent])), category_key(self.drop[column])
        require("drop", self.drop, dropped in frequent, f"a frequent category of column {column}")
        return replace(dummies, dropped=frequent.index(dropped))

    def _make_coder(self) -> _Coder:
        return _Coder(self._dummies, self.handle_unknown, self.dtype, self.sparse_output)

    def _transformed(self, X: Any) -> Any:
        check_is_fitted(self)
        X, coder = self._validate_input(X, reset=False), self._make_coder()
        if not is_dask(X):
            return coder.encode(X)
        cells, n_features = X.to_dask_array() if is_dask_frame(X) else X, int(coder.offsets[-1])
        meta = coder.encode(np.empty((0, cells.shape[1])))
        return cells.map_blocks(coder.encode, chunks=(cells.chunks[0], (n_features,)), meta=meta)

    def _lazy_output(self, result: Any, X: Any) -> Any:
        require("sparse_output", True, not (self.sparse_output and self._wants_frame()), "False for frames as output")
        return super()._lazy_output(result, X)

    def _validate_input(self, X: Any, reset: bool) -> Any:
        """Check the columns of `X` against the fitted ones, or record them with `reset`. Values keep their types."""
        template = X
        if is_dask(X):
            template, X = (dask_meta(X), X) if is_dask_frame(X) else (np.empty((0, X.shape[1])), X.rechunk({1: -1}))
        elif not isinstance(X, pd.DataFrame):
            array = check_array(X, dtype=None, ensure_all_finite=False)
            X = np.array(X, object) if isinstance(X, list) and array.dtype.kind == "U" else array
        validate_data(self, template, reset=reset, skip_check_array=True)
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        return tags


def _first_row(X: Any) -> Any:
    """Return at most one row of `X`, to read its dtypes from. Nothing of Dask input is computed."""
    if not is_dask(X):
        return getattr(X, "iloc", X)[:1]
    return dask_meta(X) if is_dask_frame(X) else np.empty((0, X.shape[1]), X.dtype)


def _counts_by_part(X: Any) -> Any:
    """Count values in parallel. The result has, for each part of the rows, a `Counter` for each column."""
    if not is_dask(X):
        return thread_map(_count_categories, _split_rows(X))
    import dask

    return dask.compute(
        *map(dask.delayed(_count_categories), X.to_delayed() if is_dask_frame(X) else X.to_delayed().ravel())
    )


def _count_categories(part: Any) -> list[Counter[Any]]:
    return [count_values(column) for column in _columns(part)]


def _split_rows(X: Any) -> list[Any]:
    size = max(1024, _PART_CELLS // X.shape[1])
    return [getattr(X, "iloc", X)[start : start + size] for start in range(0, max(1, len(X)), size)]


def _columns(part: Any) -> list[Any]:
    return [column for _, column in part.items()] if hasattr(part, "columns") else list(column_major(part).T)


@dataclass(frozen=True)
class _Coder:
    """The fitted encoding, as a small object that Dask tasks can carry."""

    columns: list[Dummies]
    handle_unknown: str
    dtype: Any
    sparse: bool

    @property
    def offsets(self) -> Array:
        """Where each input column's indicators start, and lastly their total; of shape `(n_features + 1,)`."""
        return np.cumsum([0, *(len(dummies.kept_slots) for dummies in self.columns)])

    def encode(self, X: Any) -> Any:
        """Return the indicator matrix of in-memory rows."""
        offsets = self.offsets
        indices = np.concatenate(thread_map(lambda part: self._output_indices(part, offsets), _split_rows(X)))
        if indices.min(initial=0) >= 0:
            indptr, indices = np.arange(len(indices) + 1) * indices.shape[1], indices.ravel()
        else:
            indptr, indices = np.append(0, np.cumsum(np.count_nonzero(indices >= 0, axis=1))), indices[indices >= 0]
        matrix = sparse.csr_matrix((np.ones(len(indices), self.dtype), indices, indptr), (len(X), offsets[-1]))
        return matrix if self.sparse else matrix.toarray()

    def _output_indices(self, part: Any, offsets: Array) -> Array:
        """Return the output column that each cell sets, or -1 if it sets none; of shape `(n_rows, n_features)`."""
        indices = np.empty(part.shape, np.int32, order="F")
        for index, (column, dummies) in enumerate(zip(_columns(part), self.columns, strict=True)):
            codes, values = factorize(column)
            dummy_indices = np.array([dummies.dummy_of.get(category_key(value), UNKNOWN) for value in values], np.int32)
            if (unknown := dummy_indices == UNKNOWN).any():
                message = (
                    f"Found unknown categories {[values[i] for i in np.flatnonzero(unknown)[:8]]} in column {index}"
                )
                if self.handle_unknown == "error":
                    raise InputError(f"{message} during transform. Set handle_unknown to allow them.")
                if self.handle_unknown == "warn":
                    warnings.warn(f"{message}; they count as infrequent.", stacklevel=1)
                dummy_indices[unknown] = UNKNOWN if self.handle_unknown == "ignore" else dummies.infrequent_dummy
            indices[:, index] = np.where(dummy_indices < 0, -1, dummy_indices + int(offsets[index])).take(codes)
        return np.ascontiguousarray(indices)

    def decode(self, rows: Any) -> Array:
        """Return the categories of in-memory rows of indicators. Of several that are set, the largest value wins."""
        lenient = self.handle_unknown != "error" or any(dummies.infrequent.any() for dummies in self.columns)
        dtype = object if lenient else np.result_type(*(dummies.categories.dtype for dummies in self.columns))
        cells = np.empty((rows.shape[0], len(self.columns)), dtype)
        for index, (dummies, start) in enumerate(zip(self.columns, self.offsets, strict=False)):
            indicators = sparse.coo_matrix(rows[:, start : start + len(dummies.kept_slots)])
            slots = np.full(len(cells), -1 if dummies.dropped is None else dummies.dropped)
            order = np.argsort(indicators.data, kind="stable")
            slots[indicators.row[order]] = np.array(dummies.kept_slots, int)[indicators.col[order]]
            if self.handle_unknown == "error" and (slots < 0).any():
                raise InputError(f"Row {np.argmax(slots < 0)} has no dummy set for column {index}.")
            cells[:, index] = np.array([*dummies.labels, None], object)[slots]
        return cells
