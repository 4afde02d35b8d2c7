"""Principal component analysis."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import NComponents, PcaResult, check_n_components
from shoalwork.algorithms.decomposition.pca.fit import fit_pca
from shoalwork.algorithms.decomposition.pca.incremental import RunningSummary, pca_from_summary, update_summary
from shoalwork.algorithms.decomposition.projection import Projection
from shoalwork.algorithms.preprocessing.scaling import shifting
from shoalwork.algorithms.stats.magnitudes import check_variance
from shoalwork.engine.block import Step
from shoalwork.estimators.base import InvertibleTransformer, like_input
from shoalwork.estimators.inputs import FiniteCheck, blocks_of, rows_of, with_known_chunks
from shoalwork.estimators.linear import GaussianReducer
from shoalwork.estimators.parameters import choice_of, require
from shoalwork.kernels.arrays import Array


class _Components(GaussianReducer, InvertibleTransformer):
    def _wanted(self) -> NComponents:
        wanted = self.n_components
        if wanted is None or (isinstance(wanted, Integral) and int(wanted) >= 1):
            return None if wanted is None else int(wanted)
        is_share = isinstance(wanted, Real) and 0 < float(wanted) <= 1
        require("n_components", wanted, is_share, "a count, a share of variance between 0 and 1, or None")
        return float(wanted)

    def _learn(self, axes: PcaResult, rows: Any) -> Self:
        self._axes = axes
        self.n_components_ = len(axes.components)
        self.mean_ = axes.mean
        self.components_ = like_input(axes.components, rows)
        self.explained_variance_ = like_input(axes.explained_variance, rows)
        self.explained_variance_ratio_ = like_input(axes.explained_variance_ratio, rows)
        self.singular_values_ = like_input(np.sqrt(axes.explained_variance * (axes.n_rows - 1)), rows)
        left = min(axes.n_rows, len(axes.mean)) - self.n_components_
        self.noise_variance_ = max(axes.total_variance - axes.explained_variance.sum(), 0.0) / left if left > 0 else 0.0
        return self

    def _steps(self) -> tuple[Step, ...]:
        return (self._axes.projection(self.whiten),)

    def _inverse_steps(self) -> tuple[Step, ...]:
        axes = self._axes
        matrix = axes.components * np.sqrt(axes.explained_variance)[:, None] if self.whiten else axes.components
        return Projection(np.zeros(len(matrix)), matrix), shifting(-axes.mean)

    def get_covariance(self) -> Array:
        axes = self._axes
        signal = np.maximum(axes.explained_variance - self.noise_variance_, 0.0)
        covariance: Array = (axes.components.T * signal) @ axes.components
        return covariance + self.noise_variance_ * np.eye(len(covariance))


class PCA(_Components):
    """Principal components from centred cross-products.

    `n_components` is a count or a share of the variance. A few components of over 1,024 columns are found by
    iteration, unless `svd_solver` is "full" or "covariance_eigh". The other solver settings change nothing.
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        choice_of("svd_solver", self.svd_solver, "auto", "full", "covariance_eigh", "arpack", "randomized")
        rows = rows_of(self, X, reset=True)
        exact = self.svd_solver in ("full", "covariance_eigh")
        axes = fit_pca(blocks_of(rows).then(FiniteCheck()), rows.shape[1], self._wanted(), exact=exact)
        self.n_samples_ = axes.n_rows
        return self._learn(axes, rows)


class IncrementalPCA(_Components):
    """PCA that takes its rows in batches of any size, and equals PCA on all of them.

    Up to 4,096 columns it keeps all the cross-products, so nothing is lost between batches. Of more columns it keeps
    the strongest 512 directions, or four times `n_components`. `batch_size` changes nothing.
    """

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = with_known_chunks(rows_of(self, X, reset=True))
        check_n_components(self._wanted(), *rows.shape)
        return self._take_in(None, rows)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        rows = rows_of(self, X, reset=not hasattr(self, "_running"))
        check_n_components(self._wanted(), rows.shape[1], rows.shape[1])
        return self._take_in(getattr(self, "_running", None), rows)

    def _take_in(self, earlier: RunningSummary | None, rows: Any) -> Self:
        blocks = blocks_of(rows).then(FiniteCheck())
        running = update_summary(earlier, blocks, rows.shape[1], self._wanted())
        axes = pca_from_summary(running, self._wanted(), float(np.finfo(like_input(0, rows).dtype).eps))
        check_variance(axes.total_variance, blocks)
        self._running = running
        self.n_samples_seen_ = running.n_rows
        self.var_ = running.sum_squares / running.mass
        self.batch_size_ = self.batch_size or 5 * rows.shape[1]
        return self._learn(axes, rows)
