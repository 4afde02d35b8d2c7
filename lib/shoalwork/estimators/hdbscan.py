"""The `HDBSCAN` estimator."""

from typing import Any, Self

import numpy as np

from shoalwork.algorithms.cluster.hdbscan.fit import HdbscanParams, fit_hdbscan
from shoalwork.algorithms.cluster.hdbscan.selection import SelectionParams
from shoalwork.estimators.inputs import to_row_array, validate_rows, with_known_chunks
from shoalwork.estimators.neighbors import NeighborsClusterer
from shoalwork.estimators.parameters import (
    check_choice,
    check_nonnegative,
    check_row_weight,
    metric_of,
    require,
    sample_size_of,
    seed_of,
)


class HDBSCAN(NeighborsClusterer):
    """Density-based clustering for groups of uneven density, which needs no radius.

    The rows are fitted in the memory of one process, or a uniform sample of them if they are many. Any other row takes
    the label of its nearest fitted row, unless it is farther from that row than the cluster's rows are from their
    neighbours. The clusters are scikit-learn's, except that edges of equal length are cut together, not one by one.

    Unlike in scikit-learn, clusters are numbered from the largest, rows can have weights, and `predict` labels new
    rows. There are only three metrics, and `alpha` and `store_centers` are not supported.

    Parameters
    ----------
    min_cluster_size : int or "auto", default=5
        The fewest rows that form a cluster. "auto" is 1% of the rows, and at least 5. This and the other counts refer
        to the whole table, and are scaled down for a sample. With `sample_weight`, they are total weights.
    min_samples : int or None, default=None
        The number of rows, the row itself included, in the neighbourhood that measures its density. Higher values leave
        more noise. None means `min_cluster_size`, or a count chosen from the data if that is "auto".
    cluster_selection_epsilon : float, default=0.0
        Clusters that split at a smaller distance than this stay together.
    max_cluster_size : int or None, default=None
        The most rows in a cluster that "eom" may select. None sets no limit.
    metric : {"euclidean", "cosine", "haversine"}, default="euclidean"
        The distance between rows. For "haversine" the columns are latitude and longitude in radians. Under "cosine" a
        row of zeros is noise.
    metric_params : dict or None, default=None
        May hold only "p", which must be 2 if `metric` is "minkowski".
    alpha : float, default=1.0
        Any other value is an error.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        "eom" (excess of mass) selects the most persistent clusters of the hierarchy, and "leaf" the finest.
    allow_single_cluster : bool, default=False
        Whether the root of the hierarchy may be selected as the only cluster.
    store_centers : None, default=None
        Any other value is an error.
    sample : int, "all" or None, default=None
        The most rows to fit, up to 67 million values in all. None means all rows up to a limit, which falls from 25
        million for 2 columns to 25,000 for over 32 columns, and otherwise a sample.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the sample.
    algorithm, leaf_size, n_jobs, copy : default="auto", 40, None, True
        Accepted for compatibility with scikit-learn, and ignored.

    Attributes
    ----------
    labels_ : {ndarray, Dask array} of shape (n_rows,)
        Each row's cluster, or -1 for noise. Lazy if the input was a Dask collection.
    probabilities_ : {ndarray, Dask array} of shape (n_rows,)
        How strongly each row belongs to its cluster, from 0 (noise) to 1. A row outside the sample has the value of its
        nearest fitted row. Lazy like `labels_`.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> X = [[0], [1], [2], [20], [21], [22], [23], [90]]
    >>> sw.HDBSCAN(min_cluster_size=3).fit_predict(X).tolist()
    [1, 1, 1, 0, 0, 0, 0, -1]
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters of `X`, or of a sample of it, and label every row.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite.
        y : None
            Ignored; a pipeline passes it.
        sample_weight : {array-like, Dask array} of shape (n_rows,), default=None
            How many copies each row stands for: finite, and 0 or more. None counts each row once.

        Returns
        -------
        self
            The fitted estimator.
        """
        metric = metric_of(self.metric, None, self.metric_params)
        require("metric", self.metric, metric.power == 2, "euclidean, cosine or haversine")
        require("alpha", self.alpha, self.alpha == 1, "1.0")
        check_choice("store_centers", self.store_centers, None)
        is_weighted = sample_weight is not None
        min_cluster_size = check_row_weight("min_cluster_size", self.min_cluster_size, is_weighted)
        min_samples = min_cluster_size
        if self.min_samples is not None:
            min_samples = check_row_weight("min_samples", self.min_samples, is_weighted)
        selection = SelectionParams(
            check_choice("cluster_selection_method", self.cluster_selection_method, "eom", "leaf"),
            metric.to_embedded(check_nonnegative("cluster_selection_epsilon", self.cluster_selection_epsilon)),
            check_nonnegative("max_cluster_size", self.max_cluster_size or 0) or np.inf,
            bool(self.allow_single_cluster),
        )
        params = HdbscanParams(
            min_cluster_size, min_samples, sample_size_of(self.sample), seed_of(self.random_state), selection
        )
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        points, stats = self._embed_rows(rows, metric, sample_weight)
        fit = fit_hdbscan(points, stats, metric, rows.shape[1], params)
        self._labeller = fit.label_index
        self.labels_ = to_row_array(rows, fit.labels, np.int32)
        self.probabilities_ = to_row_array(rows, fit.probabilities, np.float64)
        return self
