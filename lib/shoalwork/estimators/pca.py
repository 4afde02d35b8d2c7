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
from shoalwork.estimators.base import InvertibleTransformer, in_input_precision
from shoalwork.estimators.inputs import FiniteCheck, blocks_of, validate_rows, with_known_chunks
from shoalwork.estimators.linear import GaussianReducer
from shoalwork.estimators.parameters import check_choice, require
from shoalwork.kernels.arrays import Array


class _BasePCA(GaussianReducer, InvertibleTransformer):
    def _checked_n_components(self) -> NComponents:
        n_components = self.n_components
        if n_components is None or (isinstance(n_components, Integral) and int(n_components) >= 1):
            return None if n_components is None else int(n_components)
        is_fraction = isinstance(n_components, Real) and 0 < float(n_components) <= 1
        require("n_components", n_components, is_fraction, "a count, a share of variance between 0 and 1, or None")
        return float(n_components)

    def _set_fitted_attributes(self, pca: PcaResult, rows: Any) -> Self:
        self._pca = pca
        self.n_components_ = len(pca.components)
        self.mean_ = pca.mean
        self.components_ = in_input_precision(pca.components, rows)
        self.explained_variance_ = in_input_precision(pca.explained_variance, rows)
        self.explained_variance_ratio_ = in_input_precision(pca.explained_variance_ratio, rows)
        self.singular_values_ = in_input_precision(np.sqrt(pca.explained_variance * (pca.n_rows - 1)), rows)
        n_discarded = min(pca.n_rows, len(pca.mean)) - self.n_components_
        self.noise_variance_ = (
            max(pca.total_variance - pca.explained_variance.sum(), 0.0) / n_discarded if n_discarded > 0 else 0.0
        )
        return self

    def _steps(self) -> tuple[Step, ...]:
        return (self._pca.projection(self.whiten),)

    def _inverse_steps(self) -> tuple[Step, ...]:
        pca = self._pca
        matrix = pca.components * np.sqrt(pca.explained_variance)[:, None] if self.whiten else pca.components
        return Projection(np.zeros(len(matrix)), matrix), shifting(-pca.mean)

    def get_covariance(self) -> Array:
        pca = self._pca
        signal = np.maximum(pca.explained_variance - self.noise_variance_, 0.0)
        covariance: Array = (pca.components.T * signal) @ pca.components
        return covariance + self.noise_variance_ * np.eye(len(covariance))


class PCA(_BasePCA):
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
        check_choice("svd_solver", self.svd_solver, "auto", "full", "covariance_eigh", "arpack", "randomized")
        rows = validate_rows(self, X, reset=True)
        exact = self.svd_solver in ("full", "covariance_eigh")
        pca = fit_pca(blocks_of(rows).then(FiniteCheck()), rows.shape[1], self._checked_n_components(), exact=exact)
        self.n_samples_ = pca.n_rows
        return self._set_fitted_attributes(pca, rows)


class IncrementalPCA(_BasePCA):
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
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        check_n_components(self._checked_n_components(), *rows.shape)
        return self._fit_batch(None, rows)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        rows = validate_rows(self, X, reset=not hasattr(self, "_running"))
        check_n_components(self._checked_n_components(), rows.shape[1], rows.shape[1])
        return self._fit_batch(getattr(self, "_running", None), rows)

    def _fit_batch(self, previous: RunningSummary | None, rows: Any) -> Self:
        blocks = blocks_of(rows).then(FiniteCheck())
        running = update_summary(previous, blocks, rows.shape[1], self._checked_n_components())
        pca = pca_from_summary(
            running, self._checked_n_components(), float(np.finfo(in_input_precision(0, rows).dtype).eps)
        )
        check_variance(pca.total_variance, blocks)
        self._running = running
        self.n_samples_seen_ = running.n_rows
        self.var_ = running.sum_squares / running.mass
        self.batch_size_ = self.batch_size or 5 * rows.shape[1]
        return self._set_fitted_attributes(pca, rows)
