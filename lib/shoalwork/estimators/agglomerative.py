"""The `AgglomerativeClustering` estimator."""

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
    sample_size_of,
    seed_of,
)
from shoalwork.kernels.linkage import LINKAGES


class AgglomerativeClustering(NeighborsClusterer):
    """Hierarchical clustering: merge the closest clusters into a tree, and cut it by count or by distance.

    Up to 25,000 rows, every row is a leaf and the tree equals SciPy's. Beyond that, k-means first gathers all rows into
    4,096 micro-clusters (four for each cluster asked, if that is more), which become the leaves and are weighted by
    their sizes. Linkages other than Ward hold all distances between leaves, which is 2.5 GB at the limit.

    Unlike in scikit-learn, clusters are numbered from the largest, copies of a row are never parted, `fit` takes
    `sample_weight`, and `predict` labels new rows. Connectivity constraints and precomputed distances are not
    supported.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters to cut the tree into. Exactly one of this and `distance_threshold` must be None.
    metric : {"euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine"}, default="euclidean"
        The distance between rows. Ward linkage takes only "euclidean". For "haversine" the columns are latitude and
        longitude, in radians unless `distance_threshold` has a unit.
    connectivity : None, default=None
        Any other value is an error.
    linkage : {"ward", "single", "complete", "average"}, default="ward"
        The distance between two clusters: by the rise in inertia that merging them causes, or as the least, greatest or
        mean distance between their rows.
    distance_threshold : float, str or None, default=None
        Make only the merges below this height. With "haversine" it may be a length such as "25km" (m, km, mi, ft or
        nmi), and the rows are then in degrees.
    p : float or None, default=None
        The power for "minkowski", 1 or more. None means 2.
    sample : int, "all" or None, default=None
        Use this many uniformly sampled rows, at most 25,000, as the leaves; every row takes the label of the nearest.
        None and "all" use all rows, as described above.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the sample or the micro-clusters.
    memory, compute_full_tree, compute_distances : default=None, "auto", False
        Accepted for compatibility with scikit-learn, and ignored: the whole tree and its distances are always computed.

    Attributes
    ----------
    labels_ : {ndarray, Dask array} of shape (n_rows,)
        Each row's cluster. Lazy if the input was a Dask collection.
    n_clusters_ : int
        The number of clusters found. If too few rows are distinct, it is under `n_clusters` and `fit` warns.
    n_leaves_ : int
        The number of leaves: rows, sampled rows or micro-clusters.
    leaf_sizes_ : ndarray of shape (n_leaves,)
        The weight of the rows that each leaf stands for.
    children_ : ndarray of shape (n_leaves - 1, 2)
        The two nodes of each merge, from the lowest merge up. Nodes under `n_leaves_` are leaves, and merge `i` makes
        node `n_leaves_ + i`.
    distances_ : ndarray of shape (n_leaves - 1,)
        The height of each merge.
    linkage_matrix_ : ndarray of shape (n_leaves - 1, 4)
        The tree in the form that `scipy.cluster.hierarchy.dendrogram` takes.
    n_connected_components_ : int
        Always 1.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> model = sw.AgglomerativeClustering(2, linkage="single").fit([[0], [1], [10], [12], [15]])
    >>> model.labels_.tolist()
    [1, 1, 0, 0, 0]
    >>> model.distances_.tolist()
    [1.0, 2.0, 3.0, 9.0]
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
        """Build the tree of `X`, cut it, and label every row.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite.
        y : None
            Ignored; a pipeline passes it.
        sample_weight : {array-like, Dask array} of shape (n_rows,), default=None
            A finite weight of 0 or more for each row. None weighs all rows equally.

        Returns
        -------
        self
            The fitted estimator.
        """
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
            points, stats, metric, linkage, n_clusters or 1, sample_size_of(self.sample), seed_of(self.random_state)
        )
        clustering = cut_hierarchy(tree, points, n_clusters or tree.n_clusters_below(height))
        warn_if_fewer_clusters(clustering.n_clusters, n_clusters or 1, stacklevel=3)
        self._labeller, self.n_clusters_ = clustering.labeller, clustering.n_clusters
        self.labels_ = to_row_array(rows, clustering.labels, np.int32)
        self.linkage_matrix_, self.leaf_sizes_ = tree.linkage_matrix, tree.sizes
        self.children_, self.distances_ = self.linkage_matrix_[:, :2].astype(np.intp), self.linkage_matrix_[:, 2]
        self.n_leaves_, self.n_connected_components_ = len(tree.leaves), 1
        return self
