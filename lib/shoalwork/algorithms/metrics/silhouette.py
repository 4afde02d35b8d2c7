"""Silhouettes: exact in bounded memory, and estimated from a stratified sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.engine.threads import serial_blas
from shoalwork.kernels import pairwise_sums
from shoalwork.kernels.arrays import Array

_KERNEL_KINDS = {"cosine": pairwise_sums.COSINE, "haversine": pairwise_sums.GREAT_CIRCLE}
_MOST_SUMS = 2**19
_MOST_QUERY_VALUES = 2**21
# The sample is also what each row is compared with, which at most doubles the error of a plain mean.
_INTERVAL_ERRORS = 1.96 * 2


class _Members(NamedTuple):
    """A block's points in order of their clusters."""

    points: Array
    weights: Array
    clusters: Array
    positions: Array


@dataclass(frozen=True)
class Silhouettes:
    values: Array
    by_cluster: Array
    mean: float
    margin: float
    """Half the width of a 95% confidence interval."""


def silhouettes_in_parts(
    points: Blocks[Block], labels: Blocks[Array], n_features: int, n_clusters: int, metric: Metric
) -> Iterator[tuple[Array, Array]]:
    """The positions and silhouettes of the rows, a pass for each few thousand. Labels run from 0, with none missing."""
    members = points.zip(labels).map(_by_cluster).persist_if_fits(8 * n_features + 20)
    mass = members.map(_mass, n_clusters).reduce(np.add)
    size = max(64, min(_MOST_SUMS // n_clusters, _MOST_QUERY_VALUES // n_features))
    for first in range(0, points.n_rows, size):
        parts = members.zip(members.from_values(points.starts)).map(_between, first, first + size).collect()
        queries = _Members(*map(np.concatenate, zip(*parts, strict=True)))
        with serial_blas():
            sums = members.zip(members.broadcast(queries.points)).map(_sums, n_clusters, metric).reduce(np.add)
        sums[np.arange(len(sums)), queries.clusters] -= queries.weights * metric.self_distances(queries.points)
        yield queries.positions, silhouettes_from(sums, queries.clusters, queries.weights, mass)


def silhouettes_from(sums: Array, clusters: Array, weights: Array, mass: Array) -> Array:
    """From each row's weighted sums of distances to each cluster. A row alone in its cluster scores 0."""
    own = np.arange(len(sums)), clusters
    others = mass[clusters] - weights
    inside = divide_or_zero(sums[own], others)
    means = np.divide(sums, mass, out=np.full(sums.shape, np.inf), where=mass > 0)
    means[own] = np.inf
    outside = means.min(axis=1)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.where(others > 1e-9 * weights, (outside - inside) / np.maximum(inside, outside), 0.0))


def estimate_silhouettes(
    points: Array, labels: Array, weights: Array, unsampled: Array, metric: Metric
) -> Silhouettes | None:
    """From rows that each stand for `weights`. `unsampled` is the share of each cluster that was not drawn.

    None with fewer than two clusters, where the silhouette is undefined.
    """
    count = len(unsampled)
    sizes, mass = np.bincount(labels, minlength=count), np.bincount(labels, weights, count)
    if np.count_nonzero(sizes) < 2:
        return None
    blocks, values = from_numpy(points, weights, n_blocks=min(8, len(points) // 256)), np.empty(len(points))
    parts = blocks.from_values(np.split(labels, blocks.starts[1:]))
    for positions, found in silhouettes_in_parts(blocks, parts, points.shape[1], count, metric):
        values[positions] = found
    means = divide_or_zero(np.bincount(labels, weights * values, count), mass)
    spreads = divide_or_zero(np.bincount(labels, weights * (values - means[labels]) ** 2, count), mass)
    variance = (mass / mass.sum()) ** 2 @ (spreads * unsampled / np.maximum(sizes - 1, 1))
    overall = float(np.average(means, weights=mass))
    return Silhouettes(values, np.where(sizes > 0, means, np.nan), overall, _INTERVAL_ERRORS * float(np.sqrt(variance)))


def add_sums(queries: Array, targets: Array, weights: Array, groups: Array, metric: Metric, sums: Array) -> None:
    kind = _KERNEL_KINDS.get(metric.name, pairwise_sums.EUCLIDEAN if metric.power == 2 else pairwise_sums.MINKOWSKI)
    pairwise_sums.add_distance_sums(queries, targets, weights, groups, kind, metric.power, sums)


def _by_cluster(pair: tuple[Block, Array]) -> _Members:
    block, order = pair[0], np.argsort(pair[1], kind="stable")
    return _Members(
        block.values[order], block.weights_or_ones()[order], pair[1][order].astype(np.intp), block.start + order
    )


def _mass(members: _Members, n_clusters: int) -> Array:
    return np.bincount(members.clusters, members.weights, n_clusters).astype(np.float64)


def _between(pair: tuple[_Members, int], first: int, stop: int) -> _Members:
    members, start = pair
    return _Members(*(field[max(first - start, 0) : max(stop - start, 0)] for field in members))


def _sums(pair: tuple[_Members, Array], n_clusters: int, metric: Metric) -> Array:
    members, queries = pair
    sums = np.zeros((len(queries), n_clusters))
    if len(members.points):
        add_sums(queries, members.points, members.weights, members.clusters, metric, sums)
    return sums
