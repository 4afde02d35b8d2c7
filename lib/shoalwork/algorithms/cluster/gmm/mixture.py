"""A Gaussian mixture's parameters, for each of the four kinds of covariance."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shoalwork.engine.sizes import SizedByFields
from shoalwork.errors import NOT_SQUARABLE, InputError
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.mixture import PackedMixture, pack_mixture

_MAX_UNBLOCKED_INVERSE = 32
# A pivot this small, relative to its column's variance, is only rounding.
_MIN_PIVOT = 1e-13


@dataclass(frozen=True)
class Mixture(SizedByFields):
    """The weights, means and covariances of a mixture's components."""

    covariance_type: str
    """ "full", "tied", "diag" or "spherical"."""
    weights: Array
    """`(n_components,)`, adding up to 1."""
    means: Array
    """`(n_components, n_features)`."""
    covariances: Array
    """Matrices, `(n_components, n_features, n_features)` if full and `(1, n_features, n_features)` if tied. Otherwise
    their diagonals, `(n_components, n_features)`, which if spherical are the same in every column."""

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, as BIC counts them."""
        k, d = self.means.shape
        in_covariances = {"full": k * d * (d + 1) // 2, "tied": d * (d + 1) // 2, "diag": k * d, "spherical": k}
        return int(k - 1 + k * d + in_covariances[self.covariance_type])

    def bic(self, mean_log_likelihood: float, n_rows: float) -> float:
        """The Bayesian information criterion. Lower is better."""
        return -2 * n_rows * mean_log_likelihood + self.n_parameters * math.log(n_rows)

    @cached_property
    def whitening(self) -> Array:
        """In the shape of `covariances`: upper-triangular `U` such that `U @ U.T` is the precision, or its diagonal."""
        if not np.isfinite(self.covariances).all():
            raise InputError(NOT_SQUARABLE)
        if self.covariances.ndim == 2:
            return np.asarray(1 / np.sqrt(self.covariances))
        return _inverse_of_upper(stable_cholesky(self.covariances).mT)

    @cached_property
    def packed(self) -> PackedMixture:
        return pack_mixture(self.weights, self.means, self.whitening)

    def squared_mahalanobis(self, diffs: Array) -> Array:
        """The squared length of each of the `(n_components, n_features)` `diffs`, under its component's covariance."""
        whitened = diffs * self.whitening if self.whitening.ndim == 2 else (diffs[:, None] @ self.whitening)[:, 0]
        return np.asarray(np.vecdot(whitened, whitened))

    def take(self, components: Array) -> Mixture:
        """The mixture with these components, in this order. The weights are not normalized again."""
        covariances = self.covariances if self.covariance_type == "tied" else self.covariances[components]
        return replace(self, weights=self.weights[components], means=self.means[components], covariances=covariances)


def n_matrices(covariance_type: str, n_components: int) -> int:
    """How many whole covariance matrices such a mixture has."""
    return {"full": n_components, "tied": 1}.get(covariance_type, 0)


def stable_cholesky(covariances: Array) -> Array:
    """Lower Cholesky factors of a stack of matrices with positive diagonals.

    Columns that are multiples of each other make a matrix singular, and if their values are large, `reg_covar` is lost
    in rounding. Such a matrix gets just enough added to its diagonal, in proportion to that.
    """
    diagonals = covariances.diagonal(0, 1, 2)
    for jitter in (0.0, *(_MIN_PIVOT * 10.0**power for power in range(1, 16))):
        try:
            lifted = covariances + jitter * diagonals[:, None] * np.eye(diagonals.shape[1]) if jitter else covariances
            factors = np.linalg.cholesky(lifted)
            if (factors.diagonal(0, 1, 2) ** 2 >= _MIN_PIVOT * diagonals).all():
                return factors
        except np.linalg.LinAlgError:
            pass
        if len(covariances) > 1:  # the sound ones stay as they are
            return np.concatenate([stable_cholesky(matrix[None]) for matrix in covariances])
    raise InputError(NOT_SQUARABLE)


def _inverse_of_upper(matrices: Array) -> Array:
    """By halves, which takes a fraction of the work of a general inverse."""
    if (size := matrices.shape[1]) <= _MAX_UNBLOCKED_INVERSE:
        return np.linalg.inv(matrices)
    first, second, inverse = slice(size // 2), slice(size // 2, None), np.zeros(matrices.shape)
    inverse[:, first, first] = _inverse_of_upper(matrices[:, first, first])
    inverse[:, second, second] = _inverse_of_upper(matrices[:, second, second])
    inverse[:, first, second] = -inverse[:, first, first] @ matrices[:, first, second] @ inverse[:, second, second]
    return inverse
