"""The `MiniBatchKMeans` estimator."""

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
    """K-means from small batches, in which each centre is the running mean of the rows that it has been given.

    `fit` draws its batches from all blocks, so sorted input does no harm, and ends by labelling all rows. `partial_fit`
    takes the caller's batches. When one brings rows unlike the earlier ones, it merges two centres to free one for
    them, if that lowers the inertia. Apart from that, cluster numbers stay the same between calls.

    Unlike in scikit-learn, the default start is "search", there is a cosine metric, and `fit` numbers clusters from the
    largest unless `init` is an array or a callable.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres, at most 65,536.
    init : {"search", "k-means++", "random", "farthest"}, array-like or callable, default="search"
        How to find the starting centres on a sample. The named methods are those of `KMeans`.
        An array of shape (n_clusters, n_features) gives the centres themselves. A callable is called once, as
        `init(rows, n_clusters, random_state=...)` with up to 65,536 sampled rows, and returns such an array.
    n_init : int or "auto", default="auto"
        The number of runs, of which the one with the lowest inertia is kept. "auto" is 10 for `init="random"` and
        otherwise 1. Centres from an array or a callable are run once.
    max_iter : int, default=100
        `fit` stops once its batches add up to this many times the number of rows.
    batch_size : int, default=1024
        The number of rows in each batch of `fit`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the start and the batches. Give an integer for repeatable results.
    tol : float, default=0.0
        `fit` stops once a batch moves the centres by a summed squared shift within `tol` times the mean column
        variance. 0 turns this test off.
    max_no_improvement : int or None, default=10
        `fit` stops once the smoothed inertia has not fallen for this many batches. None turns this test off.
    init_size : int or None, default=None
        The size of the sample on which `fit` finds its start, raised to `3 * n_clusters` if it is less. None means
        32,768 rows, or 64 for each cluster if that is more.
    reassignment_ratio : float, default=0.01
        0 forbids `partial_fit` to free or add centres for new kinds of rows, and any positive value allows it. Unlike
        in scikit-learn its size does not matter, and `fit` ignores it.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" clusters the rows' directions: rows and centres are scaled to unit length, and distances and inertia
        are measured between those.
    verbose, compute_labels : default=0, True
        Accepted for compatibility with scikit-learn, and ignored: labels are always computed.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres, in the order of the cluster numbers. There can be fewer than `n_clusters` if the input has fewer
        distinct rows.
    labels_ : {ndarray, Dask array} of shape (n_rows,)
        The cluster of each row of the latest `fit` or `partial_fit`. A Dask array if that input was a Dask collection.
    inertia_ : float
        The weighted sum of those rows' squared distances to their centres.
    n_steps_ : int
        The number of batches so far. Each call of `partial_fit` adds one.
    n_iter_ : int
        The number of passes over the rows that the batches of `fit` add up to, rounded up. `partial_fit` does not set
        it.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> model = sw.MiniBatchKMeans(2, init=[[0], [10]])
    >>> for batch in ([[0], [10]], [[2], [14]]):
    ...     model = model.partial_fit(batch)
    >>> model.cluster_centers_.tolist()
    [[1.0], [12.0]]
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
        """Find the centres from random batches of `X`, and label every row. Earlier batches are forgotten.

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
        self._running = RunningCentres(self._nearest_centre().centres_in_cluster_order, mass, params.metric)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the centres with all of `X` as one batch, and label its rows.

        On an unfitted estimator this also finds the starting centres, once whatever `n_init` is. That first batch needs
        at least `n_clusters` rows, unless `init` gives the centres.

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
