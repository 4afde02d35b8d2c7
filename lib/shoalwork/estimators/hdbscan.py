"""HDBSCAN."""

from typing import Any, Self

import numpy as np

from shoalwork.algorithms.cluster.hdbscan import HdbscanParams, fit_hdbscan
from shoalwork.estimators.inputs import to_row_array, validate_rows, with_known_chunks
from shoalwork.estimators.neighbors import NeighborsClusterer
from shoalwork.estimators.parameters import (
    check_choice,
    check_count,
    check_nonnegative,
    metric_of,
    require,
    seed_of,
)


class HDBSCAN(NeighborsClusterer):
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
        check_choice("store_centers", self.store_centers, None)
        min_cluster_size = (
            None if self.min_cluster_size == "auto" else check_count("min_cluster_size", self.min_cluster_size)
        )
        selection = {
            "cluster_selection_epsilon": metric.to_embedded(
                check_nonnegative("cluster_selection_epsilon", self.cluster_selection_epsilon)
            ),
            "cluster_selection_method": check_choice(
                "cluster_selection_method", self.cluster_selection_method, "eom", "leaf"
            ),
            "max_cluster_size": self.max_cluster_size,
            "allow_single_cluster": bool(self.allow_single_cluster),
        }
        min_samples = min_cluster_size if self.min_samples is None else check_count("min_samples", self.min_samples)
        params = HdbscanParams(
            min_cluster_size, min_samples, self._sample_size(), seed_of(self.random_state), selection
        )
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        points, stats = self._embed_rows(rows, metric)
        fit = fit_hdbscan(points, stats.n_rows, metric, rows.shape[1], params)
        self._labeller = fit.label_index
        self.labels_ = to_row_array(rows, fit.labels, np.int32)
        self.probabilities_ = to_row_array(rows, fit.probabilities, np.float64)
        return self
