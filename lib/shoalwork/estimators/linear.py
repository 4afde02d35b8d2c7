"""The base classes of the linear reducers, and of those that are Gaussian models: PCA and factor analysis."""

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
    """Base class of transformers that give a column for each row of `components_`."""

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)


def warn_unless_converged(estimator: Any, converged: bool) -> None:
    """Issue a `ConvergenceWarning` at the caller of `fit`, unless the fit `converged`."""
    if not converged:
        message = f"{type(estimator).__name__} did not converge in {estimator.max_iter} iterations."
        warnings.warn(f"{message} Raise max_iter or tol.", ConvergenceWarning, stacklevel=3)


class GaussianReducer(Reducer):
    """Base class of reducers that model the rows as Gaussian, with `mean_` and the covariance that a subclass gives."""

    def get_covariance(self) -> Array:
        """Return the covariance of the columns under the fitted model.

        Returns
        -------
        ndarray of shape (n_features, n_features)
        """
        raise NotImplementedError

    def get_precision(self) -> Array:
        """Return the inverse of the fitted model's covariance.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The pseudo-inverse of `get_covariance()`, which exists even if that is singular.
        """
        return np.linalg.pinv(self.get_covariance(), hermitian=True)

    def score_samples(self, X: Any) -> Any:
        """Compute each row's log-likelihood under the fitted Gaussian model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            Finite rows with the columns that were fitted.

        Returns
        -------
        {ndarray, Dask array} of shape (n_rows,)
            The natural logarithm of the density at each row. Lazy for Dask input.
        """
        rows = validate_rows(self, X, reset=False)
        constant = -0.5 * np.linalg.slogdet(2 * np.pi * self.get_covariance())[1]
        return map_rows(rows, (FiniteCheck(),), _LogDensity(self.mean_, self.get_precision(), constant), np.float64)

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean log-likelihood of the rows under the fitted Gaussian model.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite.
        y : None
            Ignored; a pipeline passes it.

        Returns
        -------
        float
            The mean of `score_samples(X)`. It is computed at once, for Dask input too.
        """
        return float(self.score_samples(X).mean())


@dataclass(frozen=True)
class _LogDensity:
    """The log-density of a multivariate Gaussian, as a function of a chunk of rows."""

    mean: Array
    precision: Array
    constant: float

    def __call__(self, rows: Array) -> Array:
        centred = rows - self.mean.astype(np.float64)
        density: Array = self.constant - 0.5 * np.einsum("ij,ij->i", centred @ self.precision, centred)
        return density
