"""Transformers that learn nothing, and so work without `fit`."""

from numbers import Real
from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin

from shoalwork.algorithms.preprocessing.normalization import Binarization, Normalization
from shoalwork.engine.block import Step
from shoalwork.estimators.base import Transformer
from shoalwork.estimators.inputs import require_finite, validate_rows
from shoalwork.estimators.parameters import check_choice, require
from shoalwork.kernels.norms import NORMS
from shoalwork.tables.sources.frames import is_dask


class _Stateless(OneToOneFeatureMixin, Transformer):
    _takes_sparse = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and `X`, and record its columns."""
        self._steps()
        if not is_dask(rows := validate_rows(self, X, reset=True)):
            require_finite(rows)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        validate_rows(self, X, reset=True)  # `transform` checks the values
        return self.transform(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class Normalizer(_Stateless):
    """Scale each row to unit `l1`, `l2` or `max` norm."""

    def __init__(self, norm: str = "l2", *, copy: bool = True) -> None:
        self.norm = norm
        self.copy = copy

    def _steps(self) -> tuple[Step, ...]:
        return (Normalization(check_choice("norm", self.norm, *NORMS)),)


class Binarizer(_Stateless):
    """Turn values above `threshold` into 1.0 and the others into 0.0."""

    def __init__(self, *, threshold: float = 0.0, copy: bool = True) -> None:
        self.threshold = threshold
        self.copy = copy

    def _steps(self) -> tuple[Step, ...]:
        require("threshold", self.threshold, isinstance(self.threshold, Real), "a number")
        return (Binarization(self.threshold),)
