"""Mini-batch k-means on batches that the caller supplies, in whatever order they come."""

import math

import numpy as np

from shoalwork.algorithms.cluster.kmeans.centres import KMeansParams
from shoalwork.algorithms.cluster.kmeans.fit import check_cluster_count, initial_centres
from shoalwork.algorithms.cluster.kmeans.init import squared_distances_to, weighted_sample_indices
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

_N_CANDIDATES = 4
_CORESET_ROWS = 2**14


def begin_stream(
    blocks: Blocks[Block], stats: ColumnStats, params: KMeansParams, rng: np.random.Generator
) -> RunningCentres:
    """Choose the initial centres from the first batch. They have no mass until `continue_stream` is given it."""
    if isinstance(params.init, str):
        check_cluster_count(params.n_clusters, stats.n_rows)
    centres = initial_centres(blocks, CoresetReference.of(stats), params, None, rng)
    return RunningCentres(centres, np.zeros(len(centres)), params.metric)


def continue_stream(
    running: RunningCentres, batch: Blocks[Block], stats: ColumnStats, n_clusters: int | None, rng: np.random.Generator
) -> RunningCentres:
    """Update the centres with one batch, whose statistics are `stats`.

    Given `n_clusters`, first move centres, or add them up to that number, for rows unlike those seen so far.
    """
    batch_stats = lloyd_pass(batch, running.centres, running.metric)
    if n_clusters and (len(running.centres) < n_clusters or _cheapest_merge(running)[0] < batch_stats.inertia):
        n_draws = math.inf if batch.n_rows <= 2 * _CORESET_ROWS else _CORESET_ROWS
        coreset = draw_coreset(batch, CoresetReference.of(stats), n_draws, rng)
        running = _add_or_move_centres(running, coreset.rows, coreset.importance_weights, n_clusters, rng)
        batch_stats = lloyd_pass(batch, running.centres, running.metric)
    return running.updated(batch_stats)


def _cheapest_merge(running: RunningCentres) -> tuple[float, int, int]:
    """Return the least inertia that merging two clusters would add, and those two clusters."""
    partners, costs = cheapest_merges(running.centres, running.mass, np.arange(len(running.centres)))
    kept = int(costs.argmin())
    return float(costs[kept]), kept, int(partners[kept])


def _labels_and_distances(rows: Array, packed: PackedCentres) -> Array:
    assignment = assign(rows, packed)
    return np.array([assignment.labels, assignment.squared_distances])


def _add_or_move_centres(
    running: RunningCentres, rows: Array, weights: Array, n_clusters: int, rng: np.random.Generator
) -> RunningCentres:
    """Put centres on poorly served rows: new ones up to `n_clusters`, then ones freed by merges that cost less.

    Without this, a sorted stream would leave every centre in the group that came first.
    """
    centres, mass = running.centres.copy(), running.mass.copy()
    for _ in range(n_clusters):
        labels, distances = apply_to_dense_rows(_labels_and_distances, rows, pack_centres(centres))
        candidates = weighted_sample_indices(weights * distances, _N_CANDIDATES, rng)
        if not len(candidates):
            break
        gains = np.maximum(distances - squared_distances_to(rows, candidates), 0) @ weights
        new_centre = take_dense_rows(rows, candidates)[gains.argmax()]
        if len(centres) < n_clusters:
            centres, mass = np.vstack((centres, new_centre)), np.append(mass, 0.0)
            continue
        # A centre's mass must include this batch's rows, or the last new centre would be merged away at once.
        mass_with_batch = mass + np.bincount(labels.astype(np.intp), weights, n_clusters)
        cost, kept, freed = _cheapest_merge(RunningCentres(centres, mass_with_batch, running.metric))
        if cost >= gains.max():
            break
        mass[kept] += mass[freed]
        if mass[kept]:
            centres[kept] += (centres[freed] - centres[kept]) * (mass[freed] / mass[kept])
        centres[freed], mass[freed] = new_centre, 0.0
    return RunningCentres(centres, mass, running.metric)
