"""Functions that score a clustering and choose its number of clusters."""

from typing import Any

import numpy as np

from shoalwork.algorithms.cluster import DEFAULT_K_RANGE
from shoalwork.algorithms.cluster.choose_k import KChoice
from shoalwork.algorithms.cluster.kmeans.sweep import choose_k_for_kmeans
from shoalwork.algorithms.metrics.silhouette import iter_silhouettes
from shoalwork.algorithms.sampling.coreset import CoresetReference
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.likeness import are_alike
from shoalwork.engine.block import Block
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.errors import InputError
from shoalwork.estimators.inputs import (
    FiniteCheck,
    as_exact_rows,
    blocks_of,
    checked_stats,
    rows_to_fit,
    with_known_chunks,
)
from shoalwork.estimators.parameters import (
    centre_metric_of,
    check_count,
    metric_of,
    require,
    seed_of,
)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    p: float = 2,
) -> float:
    """Compute the mean silhouette of a clustering, from -1 (rows lie in the wrong clusters) to 1 (well separated).

    A row's silhouette is `(b - a) / max(a, b)`, where `a` is its mean distance to the other rows of its cluster and `b`
    its mean distance to those of the nearest other cluster. Without `sample_size` the score is exact, in bounded memory
    and in time that is quadratic in the rows. Unlike scikit-learn's function, this one takes Dask input, and no
    precomputed distances or sparse matrix.

    Parameters
    ----------
    X : {array-like, Dask array or frame} of shape (n_rows, n_features)
        The rows, all finite.
    labels : array-like of shape (n_rows,)
        Each row's cluster, with 2 to `n_rows - 1` distinct values. As in scikit-learn every label is a cluster, -1 too.
        Lazy labels are computed into memory.
    metric : {"euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine"}, default="euclidean"
        The distance between rows. For "haversine" the columns are latitude and longitude in radians.
    sample_size : int or None, default=None
        Score a uniform sample of this many rows, against each other only. None scores all rows.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the sample.
    p : float, default=2
        The power for "minkowski", 1 or more.

    Returns
    -------
    float
        The mean over the scored rows.

    Examples
    --------
    >>> import shoalwork as sw
    >>> round(sw.silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 2)
    0.9
    """
    rows, distance, labels = with_known_chunks(as_exact_rows(X)), metric_of(metric, p), np.asarray(labels)
    if labels.shape != rows.shape[:1]:
        raise InputError(f"There are {rows.shape[0]:,} rows but the labels have the shape {labels.shape}.")
    blocks = blocks_of(rows).then(FiniteCheck(), distance)
    if sample_size is not None:
        sample = uniform_sample(blocks, check_count("sample_size", sample_size), seed_of(random_state))
        blocks, labels = from_numpy(sample.rows), labels[sample.positions]
    checked_stats(blocks, power=distance.power)
    unique_labels, codes = np.unique(labels, return_inverse=True)
    if not 1 < len(unique_labels) < len(codes):
        raise InputError(f"Number of labels is {len(unique_labels)}. Valid values are 2 to n_samples - 1 (inclusive).")
    code_blocks = blocks.from_values(np.split(codes, blocks.starts[1:]))
    silhouettes = iter_silhouettes(
        blocks, code_blocks, distance.n_coordinates(rows.shape[1]), len(unique_labels), distance
    )
    return float(sum(values.sum() for _, values in silhouettes) / len(codes))


def choose_k(
    X: Any, ks: Any = None, *, metric: str = "euclidean", sample_weight: Any = None, random_state: Any = 0
) -> KChoice:
    """Choose the number of clusters for k-means.

    Each count is fitted on one sample of the rows, starting from the centres of the count before. With ten or more
    like columns, the count that agrees best with the communities of the rows' neighbour graph wins, and the silhouette
    counts as much. Otherwise the best silhouette wins, if that is clearly above what evenly spread rows would get, and
    failing that a steady count near the elbow of the inertia curve. scikit-learn has no counterpart.

    Parameters
    ----------
    X : {array-like, Dask array or frame} of shape (n_rows, n_features)
        Finite rows, scaled as they will be for k-means.
    ks : sequence of int or None, default=None
        Only its least and greatest value matter: the counts from one to the other are tried, or up to 64 of them if
        there are more. The least must be 2 or more. None starts with 2 to 20, and goes on, up to 640, while the
        evidence keeps rising.
    metric : {"euclidean", "cosine"}, default="euclidean"
        As for `KMeans`.
    sample_weight : {array-like, Dask array} of shape (n_rows,), default=None
        A finite weight of 0 or more for each row. None weighs all rows equally.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the sample and the starting centres.

    Returns
    -------
    KChoice
        `k` is the chosen count, and `reason` says which rule chose it. `counts` holds the counts that were tried, and
        `inertias` and `silhouettes` an estimate from the sample for each. `has_real_groups` is False if
        structureless rows would cluster as well.

    Examples
    --------
    >>> import numpy as np
    >>> import shoalwork as sw
    >>> noise = np.random.default_rng(0).normal(size=(150, 2))
    >>> X = noise + np.repeat([[0, 0], [20, 0], [0, 20]], 50, axis=0)
    >>> sw.choose_k(X, range(2, 7)).k
    3
    """
    low, high = (extreme(DEFAULT_K_RANGE if ks is None else ks) for extreme in (min, max))
    require("ks", ks, check_count("ks", low) >= 2, "counts of 2 or more, such as range(2, 31)")
    distance, rows = centre_metric_of(metric), as_exact_rows(X)
    blocks = blocks_of(rows, sample_weight, persist=True)
    if distance.centre_steps:
        blocks = blocks.then(FiniteCheck(), *distance.centre_steps).map(Block.materialized)
    blocks, stats = rows_to_fit(blocks, distance)
    reference, seed, graph = CoresetReference.of(stats), seed_of(random_state), None
    if are_alike(stats.variance):
        from shoalwork.algorithms.cluster.graph.fit import GraphParams, fit_graph

        graph = fit_graph(blocks, reference, GraphParams(distance, seed))
    return choose_k_for_kmeans(blocks, reference, None if ks is None else (int(low), int(high)), distance, seed, graph)
