"""Silhouettes: exact in bounded memory, and estimated from a stratified sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import from_numpy, thread_map
from shoalwork.engine.threads import serial_blas
from shoalwork.kernels import pairwise_sums
from shoalwork.kernels.arrays import Array

_KERNEL_KINDS = {"cosine": pairwise_sums.COSINE, "haversine": pairwise_sums.GREAT_CIRCLE}
_MAX_SUMS = 2**19
_MAX_QUERY_VALUES, _QUERIES_PER_THREAD = 2**21, 384
# The sample is also what each row is compared with, which at most doubles the error of a plain mean.
_MARGIN_STANDARD_ERRORS = 1.96 * 2


class _Members(NamedTuple):
    """A block's points, sorted by cluster."""

    points: Array
    """`(n_rows, n_features)`."""
    weights: Array
    """`(n_rows,)`."""
    clusters: Array
    """`(n_rows,)`, in rising order."""
    positions: Array
    """`(n_rows,)`: each point's position in the table."""


@dataclass(frozen=True)
class Silhouettes:
    """Silhouette coefficients, estimated from a sample."""

    values: Array
    """`(n_sampled,)`: each sampled row's silhouette."""
    by_cluster: Array
    """`(n_clusters,)`: each cluster's weighted mean; NaN if none of its rows was sampled."""
    mean: float
    """The weighted mean over all clusters."""
    margin: float
    """Half the width of a 95% confidence interval for `mean`."""


def iter_silhouettes(
    points: Blocks[Block], labels: Blocks[Array], n_features: int, n_clusters: int, metric: Metric
) -> Iterator[tuple[Array, Array]]:
    """Yield the exact silhouettes in batches, as `(positions, silhouettes)`. Each batch takes one pass.

    `points` are embedded by `metric`. The labels run from 0 to `n_clusters - 1`, with no noise.
    """
    members = points.zip(labels).map(_sort_by_cluster).persist_if_fits(8 * n_features + 20)
    mass = members.map(_cluster_mass, n_clusters).reduce(np.add)
    most_queries = _QUERIES_PER_THREAD if points.in_memory else _MAX_QUERY_VALUES // n_features
    batch_size = max(64, min(_MAX_SUMS // n_clusters, most_queries))

    def batch(first: int) -> tuple[Array, Array]:
        parts = members.zip(members.from_values(points.starts)).map(_slice_members, first, first + batch_size).collect()
        queries = _Members(*map(np.concatenate, zip(*parts, strict=True)))
        with serial_blas():
            sums = members.zip(members.broadcast(queries.points)).map(_distance_sums, n_clusters, metric).reduce(np.add)
        sums[np.arange(len(sums)), queries.clusters] -= queries.weights * metric.self_distances(queries.points)
        return queries.positions, silhouettes_from_sums(sums, queries.clusters, queries.weights, mass)

    firsts = range(0, points.n_rows, batch_size)
    return iter(thread_map(batch, firsts)) if points.in_memory else map(batch, firsts)


def silhouettes_from_sums(sums: Array, clusters: Array, weights: Array, mass: Array) -> Array:
    """Compute silhouettes from sums of distances. A row that is alone in its cluster scores 0.

    Parameters
    ----------
    sums : (n_rows, n_clusters) float
        The weighted sum of each row's distances to each cluster's rows.
    clusters : (n_rows,) int
    weights : (n_rows,) float
    mass : (n_clusters,) float

    Returns
    -------
    (n_rows,) float64
    """
    own_cluster = np.arange(len(sums)), clusters
    other_mass = mass[clusters] - weights
    intra_distances = divide_or_zero(sums[own_cluster], other_mass)
    means = np.divide(sums, mass, out=np.full(sums.shape, np.inf), where=mass > 0)
    means[own_cluster] = np.inf
    inter_distances = means.min(axis=1)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(
            np.where(
                other_mass > 1e-9 * weights,
                (inter_distances - intra_distances) / np.maximum(intra_distances, inter_distances),
                0.0,
            )
        )


def estimate_silhouettes(
    points: Array, labels: Array, weights: Array, unsampled_fractions: Array, metric: Metric
) -> Silhouettes | None:
    """Estimate a table's silhouettes from a stratified sample. Return None if it has fewer than two clusters.

    Parameters
    ----------
    points : (n_sampled, n_features) float
    labels : (n_sampled,) int
    weights : (n_sampled,) float
        The weight in the table that each row stands for.
    unsampled_fractions : (n_clusters,) float
        The fraction of each cluster that was not drawn, for the finite population correction.
    """
    n_clusters = len(unsampled_fractions)
    sizes, mass = np.bincount(labels, minlength=n_clusters), np.bincount(labels, weights, n_clusters)
    if np.count_nonzero(sizes) < 2:
        return None
    blocks, values = from_numpy(points, weights, n_blocks=1), np.empty(len(points))
    for positions, batch_values in iter_silhouettes(
        blocks, blocks.from_values([labels]), points.shape[1], n_clusters, metric
    ):
        values[positions] = batch_values
    means = divide_or_zero(np.bincount(labels, weights * values, n_clusters), mass)
    cluster_variances = divide_or_zero(np.bincount(labels, weights * (values - means[labels]) ** 2, n_clusters), mass)
    variance = (mass / mass.sum()) ** 2 @ (cluster_variances * unsampled_fractions / np.maximum(sizes - 1, 1))
    overall = float(np.average(means, weights=mass))
    return Silhouettes(
        values, np.where(sizes > 0, means, np.nan), overall, _MARGIN_STANDARD_ERRORS * float(np.sqrt(variance))
    )


def add_group_distance_sums(
    queries: Array, targets: Array, weights: Array, groups: Array, metric: Metric, sums: Array
) -> None:
    """Add to `sums[query, group]` the weighted sum of the query's distances, by `metric`, to that group's targets.

    The shapes are as for `pairwise_sums.add_distance_sums`, and `groups` must be in rising order.
    """
    kind = _KERNEL_KINDS.get(metric.name, pairwise_sums.EUCLIDEAN if metric.power == 2 else pairwise_sums.MINKOWSKI)
    pairwise_sums.add_distance_sums(queries, targets, weights, groups, kind, metric.power, sums)


def _sort_by_cluster(pair: tuple[Block, Array]) -> _Members:
    block, order = pair[0], np.argsort(pair[1], kind="stable")
    return _Members(
        block.values[order], block.weights_or_ones()[order], pair[1][order].astype(np.intp), block.start + order
    )


def _cluster_mass(members: _Members, n_clusters: int) -> Array:
    return np.bincount(members.clusters, members.weights, n_clusters).astype(np.float64)


def _slice_members(pair: tuple[_Members, int], first: int, stop: int) -> _Members:
    members, start = pair
    return _Members(*(field[max(first - start, 0) : max(stop - start, 0)] for field in members))


def _distance_sums(pair: tuple[_Members, Array], n_clusters: int, metric: Metric) -> Array:
    members, queries = pair
    sums = np.zeros((len(queries), n_clusters))
    if len(members.points):
        add_group_distance_sums(queries, members.points, members.weights, members.clusters, metric, sums)
    return sums
