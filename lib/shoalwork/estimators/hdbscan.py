"""HDBSCAN."""

from typing import Any, Self

import numpy as np

from shoalwork.algorithms.cluster.hdbscan import HdbscanParams, fit_hdbscan
from shoalwork.estimators.inputs import one_per_row, rows_of, with_known_chunks
from shoalwork.estimators.neighbors import NeighbourClusterer
from shoalwork.estimators.parameters import (
    choice_of,
    count_of,
    metric_of,
    nonnegative,
    require,
    seed_of,
)


class HDBSCAN(NeighbourClusterer):
    """Clusters of uneven density, numbered from the largest, by the fast_hdbscan library.

    The metric is Euclidean, cosine or haversine. Beyond a million rows, or fewer of many columns, it fits a `sample`
    and gives every row the label of its nearest sampled row. `algorithm`, `leaf_size`, `n_jobs` and `copy` change
    nothing.
    """

    def __init__(
        self,
        min_cluster_size: int | str = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        sample: int | str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.sample = sample
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        metric = metric_of(self.metric, None, self.metric_params)
        require("metric", self.metric, metric.power == 2, "euclidean, cosine or haversine")
        require("alpha", self.alpha, self.alpha == 1, "1.0")
        choice_of("store_centers", self.store_centers, None)
        size = None if self.min_cluster_size == "auto" else count_of("min_cluster_size", self.min_cluster_size)
        selection = {
            "cluster_selection_epsilon": metric.to_embedded(
                nonnegative("cluster_selection_epsilon", self.cluster_selection_epsilon)
            ),
            "cluster_selection_method": choice_of(
                "cluster_selection_method", self.cluster_selection_method, "eom", "leaf"
            ),
            "max_cluster_size": self.max_cluster_size,
            "allow_single_cluster": bool(self.allow_single_cluster),
        }
        min_samples = size if self.min_samples is None else count_of("min_samples", self.min_samples)
        params = HdbscanParams(size, min_samples, self._sample(), seed_of(self.random_state), selection)
        rows = with_known_chunks(rows_of(self, X, reset=True))
        points, stats = self._points(rows, metric)
        fit = fit_hdbscan(points, stats.n_rows, metric, rows.shape[1], params)
        self._labeller = fit.label_index
        self.labels_ = one_per_row(rows, fit.labels, np.int32)
        self.probabilities_ = one_per_row(rows, fit.probabilities, np.float64)
        return self
