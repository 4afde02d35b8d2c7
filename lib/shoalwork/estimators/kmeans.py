"""The `KMeans` estimator."""

from typing import Any, Self

from shoalwork.algorithms.cluster.kmeans.fit import fit_kmeans, fit_unchecked_kmeans
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.estimators.centres import CentresEstimator
from shoalwork.estimators.inputs import rows_to_fit, validate_rows, with_known_chunks
from shoalwork.estimators.parameters import check_choice


class KMeans(CentresEstimator):
    """K-means clustering: place `n_clusters` centres so that the rows' squared distances to them are least.

    By default the centres are searched for on a sample, which favours rare, distant rows if there are any. The search
    moves the least useful centres to where a split helps most. Lloyd passes over all rows then finish the fit, if they
    gain enough. Labels and inertia are always exact for the final centres, on all rows.

    Unlike in scikit-learn, that search is the default start, there is a cosine metric, and clusters are numbered from
    the largest unless `init` is an array or a callable. In-memory input is fitted on all cores, and Dask input on the
    current Dask client.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centres: at most 65,536, and no more than there are rows.
    init : {"search", "k-means++", "random", "farthest"}, array-like or callable, default="search"
        How to start. "search" is described above; every other start is followed by plain Lloyd iteration, as in
        scikit-learn. "k-means++", "random" and "farthest" pick rows of a sample: by squared distance from the centres
        so far, at random, or always the farthest one.
        An array of shape (n_clusters, n_features) gives the centres themselves. A callable is called once, as
        `init(rows, n_clusters, random_state=...)` with up to 65,536 sampled rows, and returns such an array.
    n_init : int or "auto", default="auto"
        The number of runs, of which the one with the lowest inertia is kept. "auto" is 10 for `init="random"` and
        otherwise 1. Centres from an array or a callable are run once.
    max_iter : int, default=300
        The limit on Lloyd passes over all rows, in each run.
    tol : float, default=1e-4
        With "search", passes stop when they would gain under 3 times `tol` of the inertia, or 40 times on a large
        table, unless they are very cheap. Otherwise they stop when the summed squared shift of the centres is
        within `tol` times the mean column variance. 0 runs until no row changes cluster.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the sample and the start. Give an integer for repeatable results.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" clusters the rows' directions: rows and centres are scaled to unit length, and distances and inertia
        are measured between those.
    verbose, copy_x, algorithm : default=0, True, "lloyd"
        Accepted for compatibility with scikit-learn, and without effect. `algorithm` must be "lloyd" or "elkan".

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres, in the order of the cluster numbers. There can be fewer than `n_clusters` if the input has fewer
        distinct rows.
    labels_ : {ndarray, Dask array} of shape (n_rows,)
        Each row's cluster. A Dask array if the input was a Dask collection.
    inertia_ : float
        The weighted sum of the rows' squared distances to their centres.
    n_iter_ : int
        The number of Lloyd passes over all rows in the run that was kept.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> model = sw.KMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 0], [9, 2], [9, 4]])
    >>> model.labels_.tolist()
    [1, 1, 0, 0, 0]
    >>> model.cluster_centers_.round(2).tolist()
    [[9.0, 2.0], [0.0, 1.0]]
    >>> model.predict([[1, 1]]).tolist()
    [1]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "search",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres of `X`, and label every row.

        If fewer than `n_clusters` clusters end up with rows, a `ConvergenceWarning` is issued.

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
        check_choice("algorithm", self.algorithm, "lloyd", "elkan")
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        params, blocks = self._build_params(rows), self._blocks(rows, sample_weight)
        if sample_weight is None and params.metric.is_minkowski:
            fit_blocks = blocks
            result = fit_unchecked_kmeans(
                blocks, rows.shape[1], lambda: CoresetReference.of(rows_to_fit(blocks, params.metric)[1]), params
            )
        else:
            fit_blocks, stats = rows_to_fit(blocks, params.metric)
            result = fit_kmeans(fit_blocks, CoresetReference.of(stats), params)
        self.n_iter_ = result.n_iter
        self._finish_fit(rows, blocks, result.centres, result.assignment if fit_blocks is blocks else None)
        return self
