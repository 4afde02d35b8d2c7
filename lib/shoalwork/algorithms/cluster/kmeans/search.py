"""The default method: find good centres on a sample, then finish them on all rows."""

import math
from dataclasses import replace

import numpy as np

from shoalwork.algorithms.cluster.kmeans.init import batched_k_means_plus_plus
from shoalwork.algorithms.cluster.kmeans.lloyd import (
    LloydStats,
    lloyd_pass,
    overrelaxed_lloyd,
    relocate_empty_clusters,
)
from shoalwork.algorithms.cluster.kmeans.relocation import relocate
from shoalwork.algorithms.cluster.kmeans.subspace import centres_in_full_space, project_to_subspace
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.algorithms.sampling.coreset import Coreset, CoresetReference, row_nanoseconds, run_on_coreset
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

# Centres from r rows each miss the best inertia by a few times 1/r. Larger tables, whose passes cost more, get more.
_ROWS_PER_CENTRE = (2048, 8192)
_DRAWS = (2**15, 2**17)
_TABLE_SHARE = 1 / 20
_CHEAP_SAMPLE_NANOSECONDS = 5e6
_FEWEST_ROWS_PER_CENTRE = 64
_MOST_VALUES = 3 * 2**24

_EXPLORING_PASS_NANOSECONDS = 0.6e6
_EXPLORING_ROWS, _EXPLORING_ROWS_PER_CENTRE = 4096, 256
_EXPLORING_PASSES = 80
_EXPLORING_NANOSECONDS = 0.1e9
_ROWS_PER_PASS = 80  # on a tiny table a pass is all overhead
_ROWS_PER_RESTART = 10_000
_RESTART_CENTRES = 48

_BATCH_ROWS_PER_CENTRE = 16
_BATCH_NANOSECONDS = 0.5e6
_ANNEALING_NANOSECONDS = 0.06e9
_FIRST_STEP = 0.9
_MOMENTUM = 0.85

_RESAMPLES = 3
_UNREPRESENTATIVE = 1.25
_CHEAP_PASS_NANOSECONDS = 1e6
# Each pass over all rows gains about a third of what the one before it did.
_GAIN_DECAY = 3
_NOISE_ROWS = 5000


def coreset_size(n_rows: int, n_features: int, n_clusters: int) -> float:
    """How many rows to draw; infinity if that would be most of them."""
    fewest, most = (max(each * n_clusters, n_draws) for each, n_draws in zip(_ROWS_PER_CENTRE, _DRAWS, strict=True))
    cheap = min(_CHEAP_SAMPLE_NANOSECONDS / row_nanoseconds(n_features, n_clusters), _ROWS_PER_CENTRE[1] * n_clusters)
    n_draws = min(int(max(n_rows * _TABLE_SHARE, cheap, fewest)), most, _MOST_VALUES // n_features)
    n_draws = max(n_draws, _FEWEST_ROWS_PER_CENTRE * n_clusters)
    return math.inf if n_rows <= 1.25 * n_draws else n_draws


def search(
    blocks: Blocks[Block],
    reference: CoresetReference,
    n_clusters: int,
    metric: Metric,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
) -> tuple[LloydStats, int]:
    """Return the last tally over all rows, whose means are the centres, and the number of such passes."""
    n_draws = coreset_size(blocks.n_rows, reference.centres.shape[1], n_clusters)
    if n_draws == math.inf:
        arguments = n_clusters, metric, max_iter, tol
        return run_on_coreset(blocks, reference, n_draws, rng, _search_whole, *arguments, takes_sparse=True)
    points = None
    for _ in range(_RESAMPLES):
        points, expected = run_on_coreset(
            blocks, reference, n_draws, rng, search_coreset, points, n_clusters, metric, takes_sparse=True
        )
        lloyd_stats = lloyd_pass(blocks, points, metric)
        if lloyd_stats.inertia <= _UNREPRESENTATIVE * expected:
            break
        # The sample missed rows that matter; distance from these centres will single them out.
        reference = replace(reference, centres=points, inertia=lloyd_stats.inertia)
    # Much of the first pass's gain is the sample's noise, which is gone after one step.
    return _finish(blocks, lloyd_stats, max_iter, tol * (1 + _NOISE_ROWS * n_clusters / n_draws))


def _search_whole(
    sample: Coreset, rng: np.random.Generator, n_clusters: int, metric: Metric, max_iter: int, tol: float
) -> tuple[LloydStats, int]:
    points, _ = search_coreset(sample, rng, None, n_clusters, metric)
    blocks = sample.as_blocks(n_clusters)
    return _finish(blocks, lloyd_pass(blocks, points, metric), max_iter, tol)


def _finish(blocks: Blocks[Block], lloyd_stats: LloydStats, max_iter: int, tol: float) -> tuple[LloydStats, int]:
    cheap = blocks.n_rows * row_nanoseconds(*lloyd_stats.centres.shape[::-1]) < _CHEAP_PASS_NANOSECONDS
    lloyd_stats, passes = overrelaxed_lloyd(blocks, lloyd_stats, max_iter - 1, 0.0 if cheap else _GAIN_DECAY * tol)
    # With few rows for each of many centres, a centre can lose them all.
    while not lloyd_stats.mass.all() and lloyd_stats.next_inertia > 0 and passes + 1 < max_iter:
        refilled, passes = (
            lloyd_pass(blocks, relocate_empty_clusters(blocks, lloyd_stats).means, lloyd_stats.metric),
            passes + 1,
        )
        if refilled.inertia >= lloyd_stats.inertia:
            break
        lloyd_stats = refilled
    return lloyd_stats, passes + 1


def search_coreset(
    sample: Coreset, rng: np.random.Generator, points: Array | None, n_clusters: int, metric: Metric
) -> tuple[Array, float]:
    """Place the centres, from `points` if there are any. Also return the sample's estimate of their inertia."""
    if points is None and (flat := project_to_subspace(sample, n_clusters, rng)):
        rough, _ = search_coreset(flat, rng, None, n_clusters, EUCLIDEAN)
        points = centres_in_full_space(sample, flat, rough)
        if len(points) == n_clusters:
            return _anneal(sample, metric.centres_from(points), metric, epochs=2)
    enough = max(_EXPLORING_ROWS + _EXPLORING_ROWS_PER_CENTRE * n_clusters, sample.n_rows / 5)
    affordable = _EXPLORING_PASS_NANOSECONDS / sample.row_cost(n_clusters)
    explored = sample.thinned(max(_FEWEST_ROWS_PER_CENTRE * n_clusters, min(enough, affordable)))
    # With few centres, rival optima differ too widely for one relocation to cross between them.
    restarts = max(1, min(sample.n_rows // _ROWS_PER_RESTART, _RESTART_CENTRES // n_clusters))
    lloyd_stats = _explore(explored, points, n_clusters, metric, restarts, rng)
    if explored is not sample and len(lloyd_stats.centres) < n_clusters:
        explored, lloyd_stats = sample, _explore(sample, lloyd_stats.means, n_clusters, metric, 1, rng)
    if explored is sample or lloyd_stats.next_inertia == 0:
        return lloyd_stats.means, lloyd_stats.next_inertia
    points, _ = _anneal(sample, lloyd_stats.means, metric, epochs=3)
    blocks = sample.as_blocks(n_clusters)
    lloyd_stats = relocate(blocks, lloyd_pass(blocks, points, metric), passes=1, rng=rng, min_moves=0)
    return lloyd_stats.means, lloyd_stats.next_inertia


def _explore(
    sample: Coreset, points: Array | None, n_clusters: int, metric: Metric, restarts: int, rng: np.random.Generator
) -> LloydStats:
    blocks = sample.as_blocks(n_clusters).persist_if_fits(8 * sample.rows.shape[1])
    least_gain = 0.02 * n_clusters / sample.n_rows  # any finer convergence would only fit the sample's noise
    affordable = _EXPLORING_NANOSECONDS / (sample.n_rows * sample.row_cost(n_clusters))
    passes = int(min(max(affordable, _EXPLORING_PASSES // 2), _EXPLORING_PASSES, sample.n_rows / _ROWS_PER_PASS + 1))
    outcomes = []
    for _ in range(restarts):
        start = batched_k_means_plus_plus(blocks, points, n_clusters, rng)
        lloyd_stats = lloyd_pass(blocks, metric.centres_from(start), metric)
        lloyd_stats, _ = overrelaxed_lloyd(blocks, lloyd_stats, 3 if restarts == 1 else 30, least_gain)
        lloyd_stats = relocate(blocks, lloyd_stats, passes // restarts, rng, min_moves=max(2, n_clusters // 4))
        outcomes.append(overrelaxed_lloyd(blocks, lloyd_stats, 20, least_gain)[0])
    return min(outcomes, key=lambda lloyd_stats: lloyd_stats.next_inertia)


def _anneal(sample: Coreset, points: Array, metric: Metric, epochs: int) -> tuple[Array, float]:
    """Take shrinking steps on small batches, for `epochs` or as many more as are cheap.

    In many dimensions each row pulls its own centre near enough to stay with it, which stalls Lloyd's
    iteration. The batches' noise shakes such rows loose. In few dimensions, where batches are less noisy, centres
    creep past each other for many passes; momentum hurries them.
    """
    n_clusters, row_cost = len(points), sample.row_cost(len(points))
    batches = sample.batches(max(_BATCH_ROWS_PER_CENTRE * n_clusters, _BATCH_NANOSECONDS / row_cost), n_clusters)
    epochs = int(np.clip(_ANNEALING_NANOSECONDS / (row_cost * sample.n_rows), epochs, 3 * epochs))
    inertias, velocity = [], np.zeros(points.shape)
    momentum = _MOMENTUM / (1 + points.size / batches[0].n_rows)
    for turn in range(steps := epochs * len(batches)):
        lloyd_stats = lloyd_pass(batches[turn % len(batches)], points, metric)
        step = _FIRST_STEP * math.cos(math.pi / 2 * turn / steps) ** 2
        # Small clusters take shorter steps, or their noisier centres would lose rows and die.
        velocity = (
            momentum * velocity
            + lloyd_stats.residual_sums / np.maximum(lloyd_stats.mass, lloyd_stats.mass.mean())[:, None]
        )
        moved = points + step * velocity
        points = metric.centres_from(moved, points)
        inertias.append(lloyd_stats.inertia)
    return points, sum(inertias[-len(batches) :])
