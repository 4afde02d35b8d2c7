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

_MOST_DIRECTIONS = 2048
_LEAST_NOISE = 1e-12
_FAINT = 1e-6
_ROTATION_STEPS = 100


@dataclass(frozen=True)
class FactorAnalysisResult:
    mean: Array
    loadings: Array
    noise_variance: Array
    log_likelihoods: list[float]
    converged: bool

    @property
    def projection(self) -> Projection:
        """The expected factors of a row."""
        weighted = self.loadings / self.noise_variance
        matrix = np.linalg.solve(np.eye(len(weighted)) + weighted @ self.loadings.T, weighted)
        return Projection(self.mean, np.ascontiguousarray(matrix.T))


@serial_blas()
def fit_factor_analysis(
    blocks: Blocks[Block], stats: ColumnStats, count: int, max_iter: int, tol: float, noise: Array | None = None
) -> FactorAnalysisResult:
    """Iterate until the log-likelihood of all rows gains under `tol`."""
    n_features = len(stats.mean)
    check_n_components(count, stats.n_rows, n_features)
    if min(blocks.n_rows, n_features) > _MOST_DIRECTIONS:
        raise InputError(
            f"Factor analysis takes up to {_MOST_DIRECTIONS:,} columns or rows, not {n_features:,}. Use PCA."
        )
    # A root of the covariance, which is small for few rows too. Standardizing saves the digits of narrow columns.
    scaling = standard_scaling(stats)
    axes = fit_pca(blocks.then(scaling), n_features, None)
    root = axes.components * np.sqrt(axes.explained_variance * (1 - 1 / stats.n_rows))[:, None] / scaling.factor
    # scikit-learn starts from 1 and stops at 1e-12 whatever the unit, which takes faint columns for pure noise.
    faint = 0 < stats.variance.max() < _FAINT
    unit = float(stats.variance.max()) if faint else 1.0
    noise = np.full(n_features, unit) if noise is None else noise
    likelihoods: list[float] = []
    while True:
        spread = np.sqrt(noise) + _LEAST_NOISE * np.sqrt(unit)
        scaled = root / spread
        values, vectors = leading_eigenpairs(scaled @ scaled.T, count)
        loadings = np.sqrt(divide_or_zero(np.maximum(values - 1, 0), values))[:, None] * (vectors.T @ root)
        unexplained = np.vdot(scaled, scaled) - values.sum()
        terms = n_features * np.log(2 * np.pi) + count + np.log(np.maximum(values, 1e-300)).sum() + unexplained
        likelihoods.append(float(-stats.n_rows / 2 * (terms + np.log(noise).sum())))
        converged = len(likelihoods) > 1 and likelihoods[-1] - likelihoods[-2] < tol
        if not converged:
            noise = np.maximum(stats.variance - np.sum(loadings**2, axis=0), _LEAST_NOISE * unit)
        if converged or len(likelihoods) == max_iter:
            return FactorAnalysisResult(stats.mean, flip_signs(loadings), noise, likelihoods, converged)


def rotated(loadings: Array, varimax: bool) -> Array:
    """Turn the factors so that each loads on few columns, by the varimax or the quartimax criterion."""
    turn, criterion = np.eye(len(loadings)), 0.0
    for _ in range(_ROTATION_STEPS):
        turned = turn.T @ loadings
        slope = turned**3 - varimax * turned * np.mean(turned**2, axis=1, keepdims=True)
        left, values, right = np.linalg.svd(loadings @ slope.T)
        turn, before, criterion = left @ right, criterion, values.sum()
        if criterion < before * (1 + 1e-6):
            break
    return np.asarray(turn.T @ loadings)
