"""The `GraphClustering` estimator."""

import warnings
from functools import partial
from operator import itemgetter
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from shoalwork.algorithms.cluster.graph import MAX_RESOLUTION
from shoalwork.algorithms.cluster.graph.fit import GraphParams, fit_graph
from shoalwork.algorithms.cluster.graph.labeller import LEVELS, NearestPrototype
from shoalwork.algorithms.cluster.labels import CLUSTER
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.engine.block import Block
from shoalwork.errors import InputError
from shoalwork.estimators.centres import warn_if_fewer_clusters
from shoalwork.estimators.inputs import (
    FiniteCheck,
    blocks_of,
    map_rows,
    rows_to_fit,
    to_row_array,
    validate_rows,
    with_known_chunks,
)
from shoalwork.estimators.parameters import (
    centre_metric_of,
    check_choice,
    check_count,
    check_nonnegative,
    require,
    sample_size_of,
    seed_of,
)
from shoalwork.estimators.pickling import SelfContainedPickle
from shoalwork.kernels.arrays import Array

_LEVEL_NAMES = (None, "coarse", "fine")


class GraphClustering(ClusterMixin, SelfContainedPickle):
    """Communities of the nearest-neighbour graph, at a level that is chosen from the data.

    It suits embeddings, images and other rows of many like columns. The graph links a sample of the rows, on their
    first 64 principal axes. Every row then takes the cluster of the nearest of a few thousand prototypes, so memory is
    bounded and `predict` repeats `labels_`. Clusters are numbered from the largest, and no row is noise.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters, up to 2,000. With neither this nor `resolution`, the level is chosen.
    resolution : float or None, default=None
        That of modularity, as in Leiden, over 0 and up to 1,000. Higher gives more clusters.
    metric : {"euclidean", "cosine"}, default="euclidean"
        The distance between rows. For rows of unit length the two agree.
    sample : int, "all" or None, default=None
        About how many rows the graph links, up to 100,000. None means all of up to 25,000 rows, and 20,000 of more.
        Time grows with its square.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the sample and the search.

    Attributes
    ----------
    labels_ : {ndarray, Dask array} of shape (n_rows,)
        Each row's cluster. Lazy if the input was a Dask collection.
    coarse_labels_, fine_labels_ : {ndarray, Dask array} of shape (n_rows,)
        Two more levels. Each cluster lies within a coarse one, and each fine one within a cluster.
    n_clusters_ : int
        The number of clusters. If the level is left open and the rows hold no real groups, it is 1 and `fit` warns.
    stability_ : float
        The mean adjusted Rand index with refits on resamples. NaN if no graph was needed.
    cluster_stabilities_ : ndarray of shape (n_clusters,)
        Each cluster's mean Jaccard index with its match in the refits. Under 0.6 it is unstable.
    n_features_in_ : int
        The number of columns that were fitted.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. Set only after fitting a frame whose column names are all strings.

    Examples
    --------
    >>> import shoalwork as sw
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(600, 20, centers=5, random_state=0)
    >>> sw.GraphClustering().fit(X).n_clusters_
    5
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        resolution: float | None = None,
        metric: str = "euclidean",
        sample: int | str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.resolution = resolution
        self.metric = metric
        self.sample = sample
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the communities of `X`, and label every row.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            The rows, all finite.
        y : None
            Ignored; a pipeline passes it.
        sample_weight : {array-like, Dask array} of shape (n_rows,), default=None
            A finite weight of 0 or more for each row. Rows are sampled, and clusters ranked, in proportion to it.

        Returns
        -------
        self
            The fitted estimator.
        """
        params = self._build_params()
        rows = with_known_chunks(validate_rows(self, X, reset=True))
        self._steps = params.metric.centre_steps and (FiniteCheck(), *params.metric.centre_steps)
        blocks = blocks_of(rows, sample_weight, persist=True).then(*self._steps)
        fitted, stats = rows_to_fit(blocks, params.metric)
        fit = fit_graph(fitted, CoresetReference.of(stats), params)
        self._labeller, columns = fit.labeller.numbered_by_size(blocks)
        self.labels_, self.coarse_labels_, self.fine_labels_ = (
            to_row_array(rows, columns.map(itemgetter(name)), np.int32) for name in (CLUSTER, *LEVELS)
        )
        self.n_clusters_, stability = fit.n_clusters, fit.stability_in_order_of(self._labeller)
        self.stability_ = stability.overall if stability else np.nan
        self.cluster_stabilities_ = stability.by_cluster if stability else np.full(fit.n_clusters, np.nan)
        warn_if_fewer_clusters(fit.n_clusters, params.n_clusters or 1, stacklevel=3)
        if fit.has_real_groups is False:
            message = "Found no real groups, so all rows are in one cluster. To divide them anyway, give n_clusters."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any, level: str | None = None) -> Any:
        """Label each row with the cluster of its nearest prototype.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_rows, n_features)
            Finite rows with the columns that were fitted.
        level : {"coarse", "fine"} or None, default=None
            Give the clusters of `coarse_labels_` or `fine_labels_`, and not those of `labels_`.

        Returns
        -------
        {ndarray, Dask array} of shape (n_rows,)
            Cluster numbers as int32; lazy for Dask input.
        """
        rows, index = (
            validate_rows(self, X, reset=False),
            _LEVEL_NAMES.index(check_choice("level", level, *_LEVEL_NAMES)),
        )
        return map_rows(rows, self._steps, partial(_label, self._labeller, index), np.int32)

    def _build_params(self) -> GraphParams:
        if self.n_clusters is not None and self.resolution is not None:
            raise InputError("n_clusters and resolution are two ways to set the level. Make one of them None.")
        n_clusters = None if self.n_clusters is None else check_count("n_clusters", self.n_clusters)
        resolution = None if self.resolution is None else check_nonnegative("resolution", self.resolution)
        is_allowed = resolution is None or 0 < resolution <= MAX_RESOLUTION
        require("resolution", resolution, is_allowed, f"over 0 and up to {MAX_RESOLUTION:,}")
        metric, seed = centre_metric_of(self.metric), seed_of(self.random_state)
        return GraphParams(metric, seed, n_clusters, resolution, sample_size_of(self.sample))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _label(labeller: NearestPrototype, level: int, rows: Array) -> Array:
    return np.take(labeller.cluster_ids[level], labeller.nearest(Block(rows)))
