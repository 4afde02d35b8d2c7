"""Mini-batch k-means on batches that the caller supplies, in whatever order they come."""

import math

import numpy as np

from shoalwork.algorithms.column_stats import ColumnStats
from shoalwork.algorithms.kmeans.fit import KMeansParams, check_cluster_count, starting_points
from shoalwork.algorithms.kmeans.lloyd import tally_rows
from shoalwork.algorithms.kmeans.minibatch import RunningCentres
from shoalwork.algorithms.kmeans.relocation import cheapest_merges
from shoalwork.algorithms.kmeans.sample import Reference, draw_sample
from shoalwork.algorithms.kmeans.starts import distances_to, weighted_picks
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory import over_rows, rows_at
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import PackedCentres, assign, pack_centres

_NEWCOMER_TRIALS = 4
_NEWCOMER_ROWS = 2**14


def begin_stream(
    blocks: Blocks[Block], stats: ColumnStats, params: KMeansParams, rng: np.random.Generator
) -> RunningCentres:
    if isinstance(params.init, str):
        check_cluster_count(params.clusters, stats.rows)
    points = starting_points(blocks, Reference.of(stats), params, None, rng)
    return RunningCentres(points, np.zeros(len(points)), params.spherical)


def continue_stream(
    centres: RunningCentres, batch: Blocks[Block], stats: ColumnStats, clusters: int | None, rng: np.random.Generator
) -> RunningCentres:
    """Take in a batch. Given `clusters`, first move or add centres for rows unlike those seen so far."""
    tally = tally_rows(batch, centres.points, centres.spherical)
    if clusters and (len(centres.points) < clusters or _cheapest_merge(centres)[0] < tally.inertia):
        draws = math.inf if batch.rows <= 2 * _NEWCOMER_ROWS else _NEWCOMER_ROWS
        sample = draw_sample(batch, Reference.of(stats), draws, rng)
        centres = _make_room(centres, sample.rows, sample.fair_weights, clusters, rng)
        tally = tally_rows(batch, centres.points, centres.spherical)
    return centres.after(tally)


def _cheapest_merge(centres: RunningCentres) -> tuple[float, int, int]:
    partners, costs = cheapest_merges(centres.points, centres.mass, np.arange(len(centres.points)))
    kept = int(costs.argmin())
    return float(costs[kept]), kept, int(partners[kept])


def _labels_and_distances(rows: Array, centres: PackedCentres) -> Array:
    assignment = assign(rows, centres)
    return np.array([assignment.labels, assignment.distances])


def _make_room(
    centres: RunningCentres, rows: Array, weights: Array, clusters: int, rng: np.random.Generator
) -> RunningCentres:
    """Without this, a sorted stream would leave every centre in the group that came first."""
    points, mass = centres.points.copy(), centres.mass.copy()
    for _ in range(clusters):
        labels, distances = over_rows(_labels_and_distances, rows, pack_centres(points))
        picks = weighted_picks(weights * distances, _NEWCOMER_TRIALS, rng)
        if not len(picks):
            break
        savings = np.maximum(distances - distances_to(rows, picks), 0) @ weights
        newcomer = rows_at(rows, picks)[savings.argmax()]
        if len(points) < clusters:
            points, mass = np.vstack((points, newcomer)), np.append(mass, 0.0)
            continue
        # A centre is worth the rows of this batch too, or the last newcomer would be merged away at once.
        worth = mass + np.bincount(labels.astype(np.intp), weights, clusters)
        cost, kept, freed = _cheapest_merge(RunningCentres(points, worth, centres.spherical))
        if cost >= savings.max():
            break
        mass[kept] += mass[freed]
        if mass[kept]:
            points[kept] += (points[freed] - points[kept]) * (mass[freed] / mass[kept])
        points[freed], mass[freed] = newcomer, 0.0
    return RunningCentres(points, mass, centres.spherical)
