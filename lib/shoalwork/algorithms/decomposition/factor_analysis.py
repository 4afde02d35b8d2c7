"""Maximum-likelihood factor analysis, which needs only the covariance (Barber, 2012, algorithm 21.1)."""

from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import check_n_components, flip_signs, leading_eigenpairs
from shoalwork.algorithms.decomposition.pca.fit import fit_pca
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.preprocessing.scaling import standard_scaling
from shoalwork.algorithms.stats.column_stats import ColumnStats, divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array

_MAX_RANK = 2048
_MIN_NOISE_VARIANCE = 1e-12
_TINY_VARIANCE = 1e-6
_MAX_ROTATION_ITER = 100


@dataclass(frozen=True)
class FactorAnalysisResult:
    """A fitted factor model: `x = mean + factors @ loadings + noise`."""

    mean: Array
    """`(n_features,)`."""
    loadings: Array
    """`(n_components, n_features)`: scikit-learn's `components_`."""
    noise_variance: Array
    """`(n_features,)`."""
    log_likelihoods: list[float]
    """The log-likelihood of all rows at each iteration."""
    converged: bool

    @property
    def projection(self) -> Projection:
        """The step that maps a row to the posterior mean of its factors."""
        weighted = self.loadings / self.noise_variance
        matrix = np.linalg.solve(np.eye(len(weighted)) + weighted @ self.loadings.T, weighted)
        return Projection(self.mean, np.ascontiguousarray(matrix.T))


@serial_blas()
def fit_factor_analysis(
    blocks: Blocks[Block],
    stats: ColumnStats,
    n_components: int,
    max_iter: int,
    tol: float,
    noise_variance: Array | None = None,
) -> FactorAnalysisResult:
    """Fit `n_components` factors, iterating until the log-likelihood of all rows gains less than `tol`.

    `noise_variance`, of shape `(n_features,)`, is the initial guess.
    """
    n_features = len(stats.mean)
    check_n_components(n_components, stats.n_rows, n_features)
    if min(blocks.n_rows, n_features) > _MAX_RANK:
        raise InputError(f"Factor analysis takes up to {_MAX_RANK:,} columns or rows, not {n_features:,}. Use PCA.")
    # A square root of the covariance, which is a small matrix if either rows or columns are few.
    # Standardizing saves the digits of columns with little variance.
    scaling = standard_scaling(stats)
    pca = fit_pca(blocks.then(scaling), n_features, None)
    covariance_root = (
        pca.components * np.sqrt(pca.explained_variance * (1 - 1 / stats.n_rows))[:, None] / scaling.factor
    )
    # scikit-learn starts from 1 and stops at 1e-12 whatever the unit, so it takes tiny variances for pure noise.
    is_tiny = 0 < stats.variance.max() < _TINY_VARIANCE
    unit = float(stats.variance.max()) if is_tiny else 1.0
    noise_variance = np.full(n_features, unit) if noise_variance is None else noise_variance
    log_likelihoods: list[float] = []
    while True:
        noise_std = np.sqrt(noise_variance) + _MIN_NOISE_VARIANCE * np.sqrt(unit)
        scaled = covariance_root / noise_std
        eigenvalues, eigenvectors = leading_eigenpairs(scaled @ scaled.T, n_components)
        loadings = np.sqrt(divide_or_zero(np.maximum(eigenvalues - 1, 0), eigenvalues))[:, None] * (
            eigenvectors.T @ covariance_root
        )
        unexplained = np.vdot(scaled, scaled) - eigenvalues.sum()
        terms = (
            n_features * np.log(2 * np.pi) + n_components + np.log(np.maximum(eigenvalues, 1e-300)).sum() + unexplained
        )
        log_likelihoods.append(float(-stats.n_rows / 2 * (terms + np.log(noise_variance).sum())))
        converged = len(log_likelihoods) > 1 and log_likelihoods[-1] - log_likelihoods[-2] < tol
        if not converged:
            noise_variance = np.maximum(stats.variance - np.sum(loadings**2, axis=0), _MIN_NOISE_VARIANCE * unit)
        if converged or len(log_likelihoods) == max_iter:
            return FactorAnalysisResult(stats.mean, flip_signs(loadings), noise_variance, log_likelihoods, converged)


def rotate_loadings(loadings: Array, varimax: bool) -> Array:
    """Rotate `loadings` so that each factor loads on few columns, by the varimax or else the quartimax criterion."""
    rotation, criterion = np.eye(len(loadings)), 0.0
    for _ in range(_MAX_ROTATION_ITER):
        rotated_loadings = rotation.T @ loadings
        gradient = rotated_loadings**3 - varimax * rotated_loadings * np.mean(
            rotated_loadings**2, axis=1, keepdims=True
        )
        left, singular_values, right = np.linalg.svd(loadings @ gradient.T)
        rotation, previous, criterion = left @ right, criterion, singular_values.sum()
        if criterion < previous * (1 + 1e-6):
            break
    return np.asarray(rotation.T @ loadings)
