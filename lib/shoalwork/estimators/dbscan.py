"""DBSCAN, and choosing its `eps`."""

from operator import itemgetter
from typing import Any, Self

import numpy as np

from shoalwork.algorithms.cluster.dbscan.choose_eps import EpsChoice, choose_dbscan_params
from shoalwork.algorithms.cluster.dbscan.fit import DbscanParams, fit_dbscan, plan_dbscan
from shoalwork.estimators.inputs import (
    as_exact_rows,
    blocks_of,
    to_row_array,
    validate_rows,
    with_dense_chunks,
    with_known_chunks,
)
from shoalwork.estimators.neighbors import NeighborsClusterer, embed_blocks
from shoalwork.estimators.parameters import check_count, check_distance, metric_of, require, seed_of


class DBSCAN(NeighborsClusterer):
    """Density-based clustering that stores no neighbour lists. A border point joins its nearest core point.

    `eps` and `min_samples` may be "auto"; `eps_` and `min_samples_` hold what was used. With haversine, rows are
    radians as in scikit-learn, or degrees if `eps` has a unit, as in "25km". `sample` is a number of rows to fit on,
    "all", or None to sample only what would take over about ten minutes. `algorithm`, `leaf_size` and `n_jobs`
    change nothing.
    """

    def __init__(
        self,
        eps: float | str = 0.5,
        *,
        min_samples: int | str = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        sample: int | str | None = "all",
        random_state: Any = 0,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.sample = sample
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        eps, degrees = (None, False) if self.eps == "auto" else check_distance("eps", self.eps, self.metric)
        require("eps", eps, eps != 0, "over 0")
        min_samples = self._min_samples(weighted=sample_weight is not None)
        metric = metric_of(self.metric, self.p, self.metric_params, degrees)
        params = DbscanParams(metric, eps, min_samples, self._sample_size(), seed_of(self.random_state))
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        points, stats = self._embed_rows(rows, metric, sample_weight)
        plan = plan_dbscan(points, stats, rows.shape[1], params)
        fit = fit_dbscan(points, stats, rows.shape[1], params, plan, by_size=False)
        labels_and_cores = fit.labels_and_cores.persist()
        self._set_labeller(fit.label_index)
        self.eps_, self.min_samples_ = plan.eps, plan.min_samples
        self.labels_ = to_row_array(rows, labels_and_cores.map(itemgetter(0)), np.int32)
        is_core = to_row_array(rows, labels_and_cores.map(itemgetter(1)), bool)
        self.core_sample_indices_ = is_core.nonzero()[0]
        self.components_ = (
            rows.compress(is_core, axis=0) if isinstance(rows, np.ndarray) else with_dense_chunks(rows)[is_core]
        )
        return self

    def _min_samples(self, weighted: bool) -> float | None:
        if weighted and isinstance(self.min_samples, float):
            require("min_samples", self.min_samples, 0 < self.min_samples < np.inf, "a weight over 0")
            return self.min_samples
        return None if self.min_samples == "auto" else check_count("min_samples", self.min_samples)


def choose_eps(
    X: Any, min_samples: int | None = None, *, metric: str = "euclidean", p: float = 2, random_state: Any = 0
) -> EpsChoice:
    """Settings for DBSCAN, as `eps` and `min_samples`, with the `k_distances` curve and its `knee`."""
    rows, distance = as_exact_rows(X), metric_of(metric, p)
    points, stats = embed_blocks(blocks_of(rows, persist=True), distance)
    min_count = None if min_samples is None else check_count("min_samples", min_samples)
    return choose_dbscan_params(points, distance, rows.shape[1], stats, min_count, seed_of(random_state))
