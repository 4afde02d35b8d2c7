"""Factor analysis."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from shoalwork.algorithms.decomposition.factor_analysis import fit_factor_analysis, rotated
from shoalwork.engine.block import Step
from shoalwork.estimators.base import in_input_precision
from shoalwork.estimators.inputs import as_floats, blocks_of, checked_stats, validate_rows
from shoalwork.estimators.linear import GaussianReducer, warn_unless_converged
from shoalwork.estimators.parameters import check_choice, check_count, check_nonnegative, require
from shoalwork.kernels.arrays import Array


class FactorAnalysis(GaussianReducer):
    """Shared factors plus each column's own noise, from two passes over the rows.

    The result is that of scikit-learn's exact `svd_method="lapack"`, up to the factors' signs, so `svd_method`,
    `iterated_power` and `random_state` change nothing.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        tol: float = 1e-2,
        copy: bool = True,
        max_iter: int = 1000,
        noise_variance_init: Any = None,
        svd_method: str = "randomized",
        iterated_power: int = 3,
        rotation: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.copy = copy
        self.max_iter = max_iter
        self.noise_variance_init = noise_variance_init
        self.svd_method = svd_method
        self.iterated_power = iterated_power
        self.rotation = rotation
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        rotation = check_choice("rotation", self.rotation, None, "varimax", "quartimax")
        rows = validate_rows(self, X, reset=True)
        blocks, n_features, noise = blocks_of(rows, persist=True), rows.shape[1], self.noise_variance_init
        if noise is not None:
            noise = np.asarray(noise, np.float64)
            require(
                "noise_variance_init",
                noise,
                noise.shape == (n_features,) and noise.min() > 0,
                f"{n_features} variances",
            )
        n_components = (
            min(blocks.n_rows, n_features)
            if self.n_components is None
            else check_count("n_components", self.n_components)
        )
        limits = check_count("max_iter", self.max_iter), check_nonnegative("tol", self.tol)
        factors = fit_factor_analysis(
            as_floats(blocks, rows), checked_stats(blocks, by_column=True), n_components, *limits, noise
        )
        warn_unless_converged(self, factors.converged)
        if rotation:
            factors = replace(factors, loadings=rotated(factors.loadings, varimax=rotation == "varimax"))
        self._projection = factors.projection
        self.mean_, self.noise_variance_ = factors.mean, factors.noise_variance
        self.components_ = in_input_precision(factors.loadings, rows)
        self.loglike_, self.n_iter_ = factors.log_likelihoods, len(factors.log_likelihoods)
        return self

    def get_covariance(self) -> Array:
        return np.asarray(self.components_.T @ self.components_ + np.diag(self.noise_variance_))

    def _steps(self) -> tuple[Step, ...]:
        return (self._projection,)
