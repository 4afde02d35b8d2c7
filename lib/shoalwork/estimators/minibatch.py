"""Mini-batch k-means."""

import math
from typing import Any, Self

import numpy as np

from shoalwork.algorithms.cluster.kmeans.fit import MiniBatchParams, fit_kmeans
from shoalwork.algorithms.cluster.kmeans.minibatch import RunningCentres
from shoalwork.algorithms.cluster.kmeans.streaming import begin_stream, continue_stream
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.estimators.centres import CentresEstimator
from shoalwork.estimators.inputs import rows_to_fit, validate_rows, with_known_chunks
from shoalwork.estimators.parameters import check_count, check_nonnegative


class MiniBatchKMeans(CentresEstimator):
    """K-means from random batches, which are drawn from all blocks so that sorted input does no harm.

    `partial_fit` keeps cluster numbers steady between calls. When a batch brings rows unlike the earlier ones, it
    merges two centres to free one for them, if that lowers the inertia; `reassignment_ratio=0` forbids this.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "search",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        params, blocks = self._build_params(rows), self._blocks(rows, sample_weight)
        batch_params = MiniBatchParams(
            check_count("batch_size", self.batch_size),
            self.max_no_improvement and check_count("max_no_improvement", self.max_no_improvement),
            self.init_size and check_count("init_size", self.init_size),
        )
        fit_blocks, stats = rows_to_fit(blocks, params.metric)
        result = fit_kmeans(fit_blocks, CoresetReference.of(stats), params, batch_params)
        self.n_steps_ = result.n_iter
        self.n_iter_ = math.ceil(result.n_iter * min(1.0, batch_params.batch_size / rows.shape[0]))
        mass = self._finish_fit(rows, blocks, result.centres).dispersion.mass
        self._running = RunningCentres(self._nearest_centre().in_cluster_order, mass, params.metric)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take in `X` as one batch."""
        is_first = not hasattr(self, "_running")
        rows = with_known_chunks(validate_rows(self, X, reset=is_first))
        params, blocks = self._build_params(rows), self._blocks(rows, sample_weight)
        fit_blocks, stats = rows_to_fit(blocks, params.metric)
        self.n_steps_ = 1 if is_first else self.n_steps_ + 1
        rng = np.random.default_rng([params.seed, self.n_steps_])
        may_reassign = not is_first and check_nonnegative("reassignment_ratio", self.reassignment_ratio) > 0
        running = begin_stream(fit_blocks, stats, params, rng) if is_first else self._running
        self._running = continue_stream(running, fit_blocks, stats, params.n_clusters if may_reassign else None, rng)
        self._set_fitted_attributes(rows, blocks, self._running.centres, by_size=False)
        return self
