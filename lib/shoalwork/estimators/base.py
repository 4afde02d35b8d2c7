"""What all transformers share: steps applied at once to in-memory input, and lazily to Dask input."""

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
    """scikit-learn wraps the methods defined here to follow `set_output`, which would compute a Dask result."""

    def transform(self, X: Any) -> Any:
        return self._transformed(X)


class _DaskDispatchMixin:
    def transform(self: Any, X: Any) -> Any:
        """Transform `X`: at once if it is in memory, and lazily if it is a Dask array or frame."""
        return self._lazy_output(self._transformed(X), X) if is_dask(X) else _SetOutputTransformer.transform(self, X)

    def fit_transform(self: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
        return self.fit(X, y, **fit_params).transform(X)


class LazyOnDask(_DaskDispatchMixin, _SetOutputTransformer):
    def _wants_frame(self) -> bool:
        container = getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"])
        return bool(container != "default")

    def _lazy_output(self, result: Any, X: Any) -> Any:
        if not self._wants_frame():
            return result
        import dask.dataframe

        names = list(self.get_feature_names_out())
        return dask.dataframe.from_dask_array(result, names, index=X.index if is_dask_frame(X) else None)


class Transformer(LazyOnDask):
    _allows_nan: ClassVar[bool] = False
    _takes_sparse: ClassVar[bool] = True
    """A sparse matrix is made dense a block at a time, which suits only estimators whose result is narrow."""

    def _steps(self) -> tuple[Step, ...]:
        """The fitted transformation, built from the public attributes."""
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
    def _inverse_steps(self) -> tuple[Step, ...]:
        raise NotImplementedError

    def inverse_transform(self, X: Any) -> Any:
        """Map transformed rows back to the original columns; lazily for Dask input."""
        check_is_fitted(self)
        rows, n_features = as_rows(X), getattr(self, "_n_features_out", self.n_features_in_)
        if rows.shape[1] != n_features:
            raise InputError(f"X has {rows.shape[1]} features, but {type(self).__name__} is expecting {n_features}.")
        return apply_steps(rows, (FiniteCheck(self._allows_nan), *self._inverse_steps()), self.n_features_in_)


def in_input_precision(values: Any, rows: Any) -> Any:
    """Fitted attributes are float32 for float32 input, as in scikit-learn."""
    return np.asarray(values, np.float32 if rows.dtype == np.float32 else np.float64)
