"""Mini-batch k-means on batches that the caller supplies, in whatever order they come."""

import math

import numpy as np

from shoalwork.algorithms.cluster.kmeans.fit import KMeansParams, check_cluster_count, initial_centres
from shoalwork.algorithms.cluster.kmeans.init import distances_to, weighted_sample_indices
from shoalwork.algorithms.cluster.kmeans.lloyd import lloyd_pass
from shoalwork.algorithms.cluster.kmeans.minibatch import RunningCentres
from shoalwork.algorithms.cluster.kmeans.relocation import cheapest_merges
from shoalwork.algorithms.sampling.coreset import CoresetReference, draw_coreset
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import apply_to_dense_rows, take_dense_rows
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import PackedCentres, assign, pack_centres

_NEWCOMER_TRIALS = 4
_NEWCOMER_ROWS = 2**14


def begin_stream(
    blocks: Blocks[Block], stats: ColumnStats, params: KMeansParams, rng: np.random.Generator
) -> RunningCentres:
    if isinstance(params.init, str):
        check_cluster_count(params.n_clusters, stats.n_rows)
    points = initial_centres(blocks, CoresetReference.of(stats), params, None, rng)
    return RunningCentres(points, np.zeros(len(points)), params.metric)


def continue_stream(
    centres: RunningCentres, batch: Blocks[Block], stats: ColumnStats, n_clusters: int | None, rng: np.random.Generator
) -> RunningCentres:
    """Take in a batch. Given `clusters`, first move or add centres for rows unlike those seen so far."""
    lloyd_stats = lloyd_pass(batch, centres.centres, centres.metric)
    if n_clusters and (len(centres.centres) < n_clusters or _cheapest_merge(centres)[0] < lloyd_stats.inertia):
        n_draws = math.inf if batch.n_rows <= 2 * _NEWCOMER_ROWS else _NEWCOMER_ROWS
        sample = draw_coreset(batch, CoresetReference.of(stats), n_draws, rng)
        centres = _make_room(centres, sample.rows, sample.importance_weights, n_clusters, rng)
        lloyd_stats = lloyd_pass(batch, centres.centres, centres.metric)
    return centres.after(lloyd_stats)


def _cheapest_merge(centres: RunningCentres) -> tuple[float, int, int]:
    partners, costs = cheapest_merges(centres.centres, centres.mass, np.arange(len(centres.centres)))
    kept = int(costs.argmin())
    return float(costs[kept]), kept, int(partners[kept])


def _labels_and_distances(rows: Array, centres: PackedCentres) -> Array:
    assignment = assign(rows, centres)
    return np.array([assignment.labels, assignment.distances])


def _make_room(
    centres: RunningCentres, rows: Array, weights: Array, n_clusters: int, rng: np.random.Generator
) -> RunningCentres:
    """Without this, a sorted stream would leave every centre in the group that came first."""
    points, mass = centres.centres.copy(), centres.mass.copy()
    for _ in range(n_clusters):
        labels, distances = apply_to_dense_rows(_labels_and_distances, rows, pack_centres(points))
        picks = weighted_sample_indices(weights * distances, _NEWCOMER_TRIALS, rng)
        if not len(picks):
            break
        savings = np.maximum(distances - distances_to(rows, picks), 0) @ weights
        newcomer = take_dense_rows(rows, picks)[savings.argmax()]
        if len(points) < n_clusters:
            points, mass = np.vstack((points, newcomer)), np.append(mass, 0.0)
            continue
        # A centre is worth the rows of this batch too, or the last newcomer would be merged away at once.
        worth = mass + np.bincount(labels.astype(np.intp), weights, n_clusters)
        cost, kept, freed = _cheapest_merge(RunningCentres(points, worth, centres.metric))
        if cost >= savings.max():
            break
        mass[kept] += mass[freed]
        if mass[kept]:
            points[kept] += (points[freed] - points[kept]) * (mass[freed] / mass[kept])
        points[freed], mass[freed] = newcomer, 0.0
    return RunningCentres(points, mass, centres.metric)
