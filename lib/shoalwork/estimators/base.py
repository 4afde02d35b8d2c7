"""The base classes of the transformers, which transform in-memory input at once and Dask input lazily."""

from typing import Any, ClassVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from shoalwork.engine.block import Step
from shoalwork.errors import InputError
from shoalwork.estimators.inputs import FiniteCheck, apply_steps, as_rows, validate_rows
from shoalwork.tables.sources.frames import is_dask, is_dask_frame


class _SetOutputTransformer(TransformerMixin, BaseEstimator):
    """Holds the in-memory `transform`, which scikit-learn wraps to follow `set_output`.

    That wrapper would compute a Dask result, so Dask input must not pass through this class.
    """

    def transform(self, X: Any) -> Any:
        return self._transformed(X)


class _DaskDispatchMixin:
    """Routes Dask input around the `set_output` wrapper. It is no `TransformerMixin`, so it is not wrapped itself."""

    def transform(self: Any, X: Any) -> Any:
        """Apply the transformation to each row of `X`.

        Reducers give a column for each component, k-means gives the Euclidean distance to each centre, `OneHotEncoder`
        gives its indicator columns, and the other transformers keep the columns of `X`.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features)
            Rows with the columns that were fitted. Reducers and k-means also take a SciPy sparse matrix.

        Returns
        -------
        {ndarray, Dask array} of shape (n_rows, n_features_out)
            A new array, or a frame if `set_output` asks for one. For Dask input it is lazy, and bad values raise only
            when it is computed. It is float32 for float32 input, and float64 for float64 or integers. `OneHotEncoder`
            follows its `dtype` and `sparse_output` instead.
        """
        return self._lazy_output(self._transformed(X), X) if is_dask(X) else _SetOutputTransformer.transform(self, X)

    def fit_transform(self: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit to `X`, and then transform it.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features)
            The rows, in any form that `fit` takes.
        y : None
            Ignored; a pipeline passes it.
        **fit_params
            Passed on to `fit`, such as `sample_weight`.

        Returns
        -------
        {ndarray, Dask array} of shape (n_rows, n_features_out)
            What `transform` returns. For Dask input the fit is done at once, and only this result is lazy.
        """
        return self.fit(X, y, **fit_params).transform(X)


class LazyOnDask(_DaskDispatchMixin, _SetOutputTransformer):
    """Base class of transformers whose result is lazy for Dask input. Subclasses define `_transformed(X)`."""

    def _wants_frame(self) -> bool:
        container = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        return bool(container != "default")

    def _lazy_output(self, result: Any, X: Any) -> Any:
        """Return the Dask array `result`, as a Dask frame if `set_output` asks for frames."""
        if not self._wants_frame():
            return result
        import dask.dataframe

        names = list(self.get_feature_names_out())
        return dask.dataframe.from_dask_array(result, names, index=X.index if is_dask_frame(X) else None)


class Transformer(LazyOnDask):
    """Base class of numeric transformers. Subclasses define `fit`, and the transformation as `_steps`."""

    _allows_nan: ClassVar[bool] = False
    _takes_sparse: ClassVar[bool] = True
    """Whether sparse input is taken. It is made dense a block at a time, which suits only a narrow result."""

    def _steps(self) -> tuple[Step, ...]:
        """Return the steps that make up the fitted transformation."""
        raise NotImplementedError

    def _transformed(self, X: Any) -> Any:
        rows = validate_rows(self, X, reset=False)
        n_features = getattr(self, "_n_features_out", rows.shape[1])
        return apply_steps(rows, (FiniteCheck(self._allows_nan), *self._steps()), n_features)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._allows_nan
        tags.input_tags.sparse = self._takes_sparse
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class InvertibleTransformer(Transformer):
    """Base class of transformers that have an `inverse_transform`, which subclasses define as `_inverse_steps`."""

    def _inverse_steps(self) -> tuple[Step, ...]:
        raise NotImplementedError

    def inverse_transform(self, X: Any) -> Any:
        """Map transformed rows back to the original columns.

        What `transform` discarded, such as dropped components or clipped values, is not recovered.

        Parameters
        ----------
        X : {array-like, Dask array or frame} of shape (n_rows, n_features_out)
            Rows such as `transform` returns.

        Returns
        -------
        {ndarray, Dask array} of shape (n_rows, n_features)
            The rows in the input's units. Lazy for Dask input.
        """
        check_is_fitted(self)
        rows, n_features = as_rows(X), getattr(self, "_n_features_out", self.n_features_in_)
        if rows.shape[1] != n_features:
            raise InputError(f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting {n_features}.")
        return apply_steps(rows, (FiniteCheck(self._allows_nan), *self._inverse_steps()), self.n_features_in_)


def in_input_precision(values: Any, rows: Any) -> Any:
    """Cast a fitted attribute to float32 if `rows` are float32, as scikit-learn does, and otherwise to float64."""
    return np.asarray(values, np.float32 if rows.dtype == np.float32 else np.float64)
