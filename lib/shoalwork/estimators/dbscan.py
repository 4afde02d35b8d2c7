"""The `DBSCAN` estimator, and `choose_eps` for its settings."""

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
from shoalwork.estimators.parameters import (
    check_count,
    check_distance,
    check_row_weight,
    metric_of,
    require,
    sample_size_of,
    seed_of,
)


class DBSCAN(NeighborsClusterer):
    """Density-based clustering, which finds groups of any shape and leaves sparse rows out as noise.

    A row with `min_samples` rows within `eps` is a core point, and core points within `eps` of each other share a
    cluster. Rows are shuffled into spatial regions and no neighbour lists are stored, so no process needs to hold all
    the rows. The time is near linear for few columns, and up to quadratic for many.

    Without sampling, the core points, the noise and the grouping of core points are scikit-learn's. A border point
    joins its nearest core point, so the groups do not depend on the order of the rows. The settings can be chosen from
    the data, and `predict` labels new rows. Precomputed distances are not supported.

    Parameters
    ----------
    eps : float or str, default=0.5
        The radius of a neighbourhood, or "auto" to choose it as `choose_eps` does. With "haversine" it may be a length
        such as "25km" (m, km, mi, ft or nmi).
    min_samples : int, float or "auto", default=5
        The number of rows within `eps`, the row itself included, that makes a core point. With `sample_weight` it is
        their total weight, and only then may be a float. "auto" chooses it from the data.
    metric : {"euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine"}, default="euclidean"
        The distance between rows. For "haversine" the columns are latitude and longitude: in radians as in
        scikit-learn, or in degrees if `eps` has a unit. Under "cosine" a row of zeros is noise.
    metric_params : dict or None, default=None
        May hold only "p", which then overrides `p`.
    p : float or None, default=None
        The power for "minkowski", 1 or more. None means 2.
    sample : int, "all" or None, default="all"
        "all" is exact. An integer looks for core points among that many sampled rows, counting their neighbours on all
        rows, and gives every row the label of the nearest one in range. Small clusters may then be missed, and close
        ones may merge. None samples only if exact DBSCAN would take over about ten minutes on four cores.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the samples that `sample` and `eps="auto"` draw.
    algorithm, leaf_size, n_jobs : default="auto", 30, None
        Accepted for compatibility with scikit-learn, and ignored.

    Attributes
    ----------
    labels_ : {ndarray, Dask array} of shape (n_rows,)
        Each row's cluster, or -1 for noise. Clusters are numbered in the order of their first core points, or from the
        largest after sampling. This and the next two are lazy if the input was a Dask collection.
    core_sample_indices_ : {ndarray, Dask array} of shape (n_core_points,)
        The positions of the core points in the input; after sampling, only of the sampled ones.
    components_ : {ndarray, sparse matrix, Dask array} of shape (n_core_points, n_features)
        The rows at those positions.
    eps_ : float
        The radius that was used, in radians for "haversine".
    min_samples_ : int or float
        The count or weight that was used.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> model = sw.DBSCAN(eps=1.5, min_samples=2).fit([[0], [1], [2], [10], [11], [50]])
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1, -1]
    >>> model.predict([[12], [30]]).tolist()
    [1, -1]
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
        """Find the core points and clusters of `X`, and label every row.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite.
        y : None
            Ignored; a pipeline passes it.
        sample_weight : {array-like, Dask array} of shape (n_rows,), default=None
            What each row counts towards `min_samples`: finite, and 0 or more. None counts each row once.

        Returns
        -------
        self
            The fitted estimator.
        """
        eps, degrees = (None, False) if self.eps == "auto" else check_distance("eps", self.eps, self.metric)
        require("eps", eps, eps != 0, "over 0")
        min_samples = check_row_weight("min_samples", self.min_samples, sample_weight is not None)
        metric = metric_of(self.metric, self.p, self.metric_params, degrees)
        params = DbscanParams(metric, eps, min_samples, sample_size_of(self.sample), seed_of(self.random_state))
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


def choose_eps(
    X: Any, min_samples: int | None = None, *, metric: str = "euclidean", p: float = 2, random_state: Any = 0
) -> EpsChoice:
    """Choose `eps` for DBSCAN, and `min_samples` too unless it is given.

    On a sample of the rows, it tries radii around the knee of the k-distance curve, and takes one from the stretch over
    which the clusters change least. If the values lie on a lattice, as ratings and counts do, the radius spans a step.
    scikit-learn has no counterpart.

    Parameters
    ----------
    X : {array-like, Dask array or frame} of shape (n_rows, n_features)
        Finite rows, scaled as they will be for DBSCAN.
    min_samples : int or None, default=None
        The count to choose a radius for. None chooses one that grows with the table; give a small one to find finer
        structure.
    metric : {"euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine"}, default="euclidean"
        The distance between rows. For "haversine" the columns are latitude and longitude in radians.
    p : float, default=2
        The power for "minkowski", 1 or more.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the sample.

    Returns
    -------
    EpsChoice
        `eps` and `min_samples` are the settings for `DBSCAN`. `k_distances` holds the sampled rows' distances to their
        `min_samples`-th neighbour in rising order, estimated for the whole table, and `knee` is the distance at which
        that curve bends.

    Examples
    --------
    >>> import numpy as np
    >>> import shoalwork as sw
    >>> noise = np.random.default_rng(0).normal(size=(200, 2))
    >>> X = noise + np.repeat([[0, 0], [20, 20]], 100, axis=0)
    >>> choice = sw.choose_eps(X, min_samples=5)
    >>> labels = sw.DBSCAN(choice.eps, min_samples=choice.min_samples).fit_predict(X)
    >>> int(labels.max()) + 1
    2
    """
    rows, distance = as_exact_rows(X), metric_of(metric, p)
    points, stats = embed_blocks(blocks_of(rows, persist=True), distance)
    min_count = None if min_samples is None else check_count("min_samples", min_samples)
    return choose_dbscan_params(points, distance, rows.shape[1], stats, min_count, seed_of(random_state))
