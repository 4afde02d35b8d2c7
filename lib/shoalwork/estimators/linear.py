"""What the linear reducers share, and what those share that are a Gaussian model: PCA and factor analysis."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.exceptions import ConvergenceWarning

from shoalwork.estimators.base import Transformer
from shoalwork.estimators.inputs import FiniteCheck, map_rows, validate_rows
from shoalwork.kernels.arrays import Array


class Reducer(ClassNamePrefixFeaturesOutMixin, Transformer):
    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def warn_unless_converged(estimator: Any, converged: bool) -> None:
    if not converged:
        message = f"{type(estimator).__name__} did not converge in {estimator.max_iter} iterations."
        warnings.warn(f"{message} Raise max_iter or tol.", ConvergenceWarning, stacklevel=3)


class GaussianReducer(Reducer):
    def get_covariance(self) -> Array:
        raise NotImplementedError

    def get_precision(self) -> Array:
        return np.linalg.pinv(self.get_covariance(), hermitian=True)

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood under the model."""
        rows = validate_rows(self, X, reset=False)
        constant = -0.5 * np.linalg.slogdet(2 * np.pi * self.get_covariance())[1]
        return map_rows(rows, (FiniteCheck(),), _LogDensity(self.mean_, self.get_precision(), constant), np.float64)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        return float(self.score_samples(X).mean())


@dataclass(frozen=True)
class _LogDensity:
    mean: Array
    precision: Array
    constant: float

    def __call__(self, rows: Array) -> Array:
        centred = rows - self.mean.astype(np.float64)
        density: Array = self.constant - 0.5 * np.einsum("ij,ij->i", centred @ self.precision, centred)
        return density
