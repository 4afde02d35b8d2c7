"""Agglomerative clustering."""

from typing import Any, Self

import numpy as np

from shoalwork.algorithms.cluster.agglomerative import cut_hierarchy, fit_hierarchy
from shoalwork.errors import InputError
from shoalwork.estimators.centres import warn_if_fewer_clusters
from shoalwork.estimators.inputs import to_row_array, validate_rows, with_known_chunks
from shoalwork.estimators.neighbors import NeighborsClusterer
from shoalwork.estimators.parameters import (
    check_choice,
    check_count,
    check_distance,
    metric_of,
    require,
    seed_of,
)
from shoalwork.kernels.linkage import LINKAGES


class AgglomerativeClustering(NeighborsClusterer):
    """Hierarchical clustering, cut by count or by distance, with clusters numbered from the largest.

    Up to 25,000 rows it equals SciPy. Beyond that its leaves are micro-clusters of all rows, or a `sample` of them.
    `linkage_matrix_` is what `scipy.cluster.hierarchy.dendrogram` takes, and `leaf_sizes_` the leaves' weights.
    The whole tree and its distances are always computed; `connectivity` is not supported.
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | str | None = None,
        compute_distances: bool = False,
        p: float | None = None,
        sample: int | str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.p = p
        self.sample = sample
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise InputError("Exactly one of n_clusters and distance_threshold has to be set; make the other None.")
        check_choice("connectivity", self.connectivity, None)
        n_clusters = None if self.n_clusters is None else check_count("n_clusters", self.n_clusters)
        height, degrees = check_distance("distance_threshold", self.distance_threshold or 0, self.metric)
        linkage, metric = (
            check_choice("linkage", self.linkage, *LINKAGES),
            metric_of(self.metric, self.p, None, degrees),
        )
        require("metric", self.metric, linkage != "ward" or metric.name == "euclidean", "'euclidean' for Ward linkage")
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        points, stats = self._embed_rows(rows, metric, sample_weight)
        tree = fit_hierarchy(
            points, stats, metric, linkage, n_clusters or 1, self._sample_size(), seed_of(self.random_state)
        )
        clustering = cut_hierarchy(tree, points, n_clusters or tree.clusters_below(height))
        warn_if_fewer_clusters(clustering.n_clusters, n_clusters or 1, stacklevel=3)
        self._labeller, self.n_clusters_ = clustering.labeller, clustering.n_clusters
        self.labels_ = to_row_array(rows, clustering.labels, np.int32)
        self.linkage_matrix_, self.leaf_sizes_ = tree.linkage_matrix, tree.sizes
        self.children_, self.distances_ = self.linkage_matrix_[:, :2].astype(np.intp), self.linkage_matrix_[:, 2]
        self.n_leaves_, self.n_connected_components_ = len(tree.leaves), 1
        return self
