"""The default k-means: search for good centres on a coreset, then refine them on all rows.

The search explores a subsample of the coreset with Lloyd passes and relocation, and then anneals the best centres on
the whole coreset. The constants in nanoseconds are budgets in the nominal costs of `row_nanoseconds`, not clock time,
so the result does not depend on the machine's speed.
"""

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
from shoalwork.algorithms.cluster.kmeans.relocation import relocate_centres
from shoalwork.algorithms.cluster.kmeans.subspace import centres_in_full_space, project_to_subspace
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.algorithms.sampling.coreset import Coreset, CoresetReference, row_nanoseconds, run_on_coreset
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import INERTIA

# Centres from r rows each miss the best inertia by a few times 1/r. Larger tables, whose passes cost more, get more.
_ROWS_PER_CENTRE_RANGE = (2048, 8192)
_DRAWS_RANGE = (2**15, 2**17)
_TABLE_FRACTION = 1 / 20
_CHEAP_SAMPLE_NANOSECONDS = 5e6
_MIN_ROWS_PER_CENTRE = 64
_MAX_CORESET_VALUES = 3 * 2**24

# Exploring: relocation and restarts on a subsample, bounded in rows, in passes and in nominal time.
_EXPLORING_PASS_NANOSECONDS = 0.6e6
_EXPLORING_ROWS, _EXPLORING_ROWS_PER_CENTRE = 4096, 256
_EXPLORING_PASSES = 80
_EXPLORING_NANOSECONDS = 0.1e9
_ROWS_PER_PASS = 80  # on a tiny table a pass is all overhead
_GROSS_ERROR = 0.8  # what one move must shrink the inertia to, to count as mending a gross error
_ROWS_PER_RESTART = 10_000
_RESTART_CENTRES = 48

# Annealing: shrinking mini-batch steps on the whole coreset.
_BATCH_ROWS_PER_CENTRE = 16
_BATCH_NANOSECONDS = 0.5e6
_ANNEALING_NANOSECONDS = 0.06e9
_INITIAL_STEP_SIZE = 0.9
_MOMENTUM = 0.85

# Finishing on all rows. A new coreset is drawn if their inertia is over this ratio of what the last one expected.
_MAX_CORESETS = 3
_MAX_INERTIA_RATIO = 1.25
_CHEAP_PASS_NANOSECONDS = 1e6
# Each pass over all rows gains about a third of what the one before it did.
_GAIN_DECAY = 3
_NOISE_ROWS = 5000


def coreset_size(n_rows: int, n_features: int, n_clusters: int) -> float:
    """Return how many rows to draw for the search, or infinity if that would be most of them."""
    min_draws, max_draws = (
        max(per_centre * n_clusters, n_draws)
        for per_centre, n_draws in zip(_ROWS_PER_CENTRE_RANGE, _DRAWS_RANGE, strict=True)
    )
    cheap_draws = min(
        _CHEAP_SAMPLE_NANOSECONDS / row_nanoseconds(n_features, n_clusters), _ROWS_PER_CENTRE_RANGE[1] * n_clusters
    )
    n_draws = min(
        int(max(n_rows * _TABLE_FRACTION, cheap_draws, min_draws)), max_draws, _MAX_CORESET_VALUES // n_features
    )
    n_draws = max(n_draws, _MIN_ROWS_PER_CENTRE * n_clusters)
    return math.inf if n_rows <= 1.25 * n_draws else n_draws


def search_centres(
    blocks: Blocks[Block],
    reference: CoresetReference,
    n_clusters: int,
    metric: Metric,
    max_iter: int,
    tol: float,
    rng: np.random.Generator,
) -> tuple[LloydStats, int]:
    """Search on a coreset, drawing another if it proves unrepresentative, and then refine the centres on all rows.

    Returns
    -------
    stats : LloydStats
        From a pass over all rows. Its `means` are the fitted centres.
    n_passes : int
        The passes over all rows, apart from those that rejected a coreset.
    """
    n_draws = coreset_size(blocks.n_rows, reference.centres.shape[1], n_clusters)
    if n_draws == math.inf:
        arguments = n_clusters, metric, max_iter, tol
        return run_on_coreset(blocks, reference, n_draws, rng, _search_all_rows, *arguments, takes_sparse=True)
    centres = None
    for _ in range(_MAX_CORESETS):
        centres, coreset_inertia = run_on_coreset(
            blocks, reference, n_draws, rng, search_coreset, centres, n_clusters, metric, takes_sparse=True
        )
        stats = lloyd_pass(blocks, centres, metric)
        if stats.inertia <= _MAX_INERTIA_RATIO * coreset_inertia:
            break
        # The coreset missed rows that matter; distance from these centres will single them out.
        reference = replace(reference, centres=centres, inertia=stats.inertia)
    # Much of the first pass's gain is the coreset's noise, which is gone after one step.
    return _refine(blocks, stats, max_iter, tol * (1 + _NOISE_ROWS * n_clusters / n_draws))


def _search_all_rows(
    coreset: Coreset, rng: np.random.Generator, n_clusters: int, metric: Metric, max_iter: int, tol: float
) -> tuple[LloydStats, int]:
    """Do the work of `search_centres` for a table so small that the coreset holds all its rows."""
    centres, _ = search_coreset(coreset, rng, None, n_clusters, metric)
    blocks = coreset.as_blocks(n_clusters)
    return _refine(blocks, lloyd_pass(blocks, centres, metric), max_iter, tol)


def _refine(blocks: Blocks[Block], stats: LloydStats, max_iter: int, tol: float) -> tuple[LloydStats, int]:
    """Go on from the pass that gave `stats` until convergence, and refill empty clusters. That pass is counted too."""
    is_cheap = blocks.n_rows * row_nanoseconds(*stats.centres.shape[::-1]) < _CHEAP_PASS_NANOSECONDS
    stats, n_passes = overrelaxed_lloyd(blocks, stats, max_iter - 1, 0.0 if is_cheap else _GAIN_DECAY * tol)
    # With few rows for each of many centres, a centre can lose them all.
    while not stats.mass.all() and stats.next_inertia > 0 and n_passes + 1 < max_iter:
        refilled, n_passes = (
            lloyd_pass(blocks, relocate_empty_clusters(blocks, stats).means, stats.metric),
            n_passes + 1,
        )
        if refilled.inertia >= stats.inertia:
            break
        stats = refilled
    return stats, n_passes + 1


def search_coreset(
    coreset: Coreset, rng: np.random.Generator, centres: Array | None, n_clusters: int, metric: Metric
) -> tuple[Array, float]:
    """Find good centres for a coreset, starting from `centres` if there are any.

    Returns
    -------
    centres : (n_clusters, n_features) float64
        Fewer, if the distinct rows run out.
    inertia : float
        The coreset's estimate of their inertia on all rows.
    """
    if centres is None and (projected := project_to_subspace(coreset, n_clusters, rng)):
        projected_centres, _ = search_coreset(projected, rng, None, n_clusters, EUCLIDEAN)
        centres = centres_in_full_space(coreset, projected, projected_centres)
        if len(centres) == n_clusters:
            return _anneal(coreset, metric.centres_from(centres), metric, min_epochs=2)
    wanted_rows = max(_EXPLORING_ROWS + _EXPLORING_ROWS_PER_CENTRE * n_clusters, coreset.n_rows / 5)
    affordable_rows = _EXPLORING_PASS_NANOSECONDS / coreset.row_cost(n_clusters)
    subsample = coreset.thinned(max(_MIN_ROWS_PER_CENTRE * n_clusters, min(wanted_rows, affordable_rows)))
    # With few centres, rival optima differ too widely for one relocation to cross between them.
    n_restarts = max(1, min(coreset.n_rows // _ROWS_PER_RESTART, _RESTART_CENTRES // n_clusters))
    stats = _explore(subsample, centres, n_clusters, metric, n_restarts, rng)
    if subsample is not coreset and len(stats.centres) < n_clusters:
        subsample, stats = coreset, _explore(coreset, stats.means, n_clusters, metric, 1, rng)
    if coreset.n_rows < _ROWS_PER_PASS * _EXPLORING_PASSES // 4:
        stats = _mend_gross_error(coreset, stats)
    if subsample is coreset or stats.next_inertia == 0:
        return stats.means, stats.next_inertia
    centres, _ = _anneal(coreset, stats.means, metric, min_epochs=3)
    blocks = coreset.as_blocks(n_clusters)
    stats = relocate_centres(blocks, lloyd_pass(blocks, centres, metric), pass_budget=1, rng=rng, min_moves=0)
    return stats.means, stats.next_inertia


def _explore(
    coreset: Coreset, centres: Array | None, n_clusters: int, metric: Metric, n_restarts: int, rng: np.random.Generator
) -> LloydStats:
    """Return the best of `n_restarts` runs of seeding, Lloyd passes and relocation."""
    blocks = coreset.as_blocks(n_clusters).persist_if_fits(8 * coreset.rows.shape[1])
    min_gain = 0.02 * n_clusters / coreset.n_rows  # any finer convergence would only fit the coreset's noise
    affordable_passes = _EXPLORING_NANOSECONDS / (coreset.n_rows * coreset.row_cost(n_clusters))
    pass_budget = int(
        min(max(affordable_passes, _EXPLORING_PASSES // 2), _EXPLORING_PASSES, coreset.n_rows / _ROWS_PER_PASS + 1)
    )
    runs = []
    for _ in range(n_restarts):
        centres_init = batched_k_means_plus_plus(blocks, centres, n_clusters, rng)
        stats = lloyd_pass(blocks, metric.centres_from(centres_init), metric)
        stats, _ = overrelaxed_lloyd(blocks, stats, 3 if n_restarts == 1 else 30, min_gain)
        stats = relocate_centres(blocks, stats, pass_budget // n_restarts, rng, min_moves=max(2, n_clusters // 4))
        runs.append(overrelaxed_lloyd(blocks, stats, 20, min_gain)[0])
    return min(runs, key=lambda stats: stats.next_inertia)


def _mend_gross_error(coreset: Coreset, stats: LloydStats) -> LloydStats:
    """A tiny table gets so few passes that two clear groups can be left sharing a centre. Move one there, if so."""
    if stats.totals[:, INERTIA].max() - stats.utility.min() / 2 < (1 - _GROSS_ERROR) * stats.inertia:
        return stats  # no one move could gain that much
    blocks = coreset.as_blocks(len(stats.centres))
    mended = relocate_centres(blocks, stats, pass_budget=1, rng=np.random.default_rng(0), min_moves=0)
    return mended if mended.next_inertia < _GROSS_ERROR * stats.next_inertia else stats


def _anneal(coreset: Coreset, centres: Array, metric: Metric, min_epochs: int) -> tuple[Array, float]:
    """Take shrinking steps on small batches, for `min_epochs` or, if they are cheap, up to three times as many.

    In many dimensions each row pulls its own centre near enough to stay with it, which stalls Lloyd's
    iteration. The batches' noise shakes such rows loose. In few dimensions, where batches are less noisy, centres
    creep past each other for many passes; momentum hurries them.

    Return the centres and the inertia summed over the last epoch.
    """
    n_clusters, row_cost = len(centres), coreset.row_cost(len(centres))
    batches = coreset.batches(max(_BATCH_ROWS_PER_CENTRE * n_clusters, _BATCH_NANOSECONDS / row_cost), n_clusters)
    n_epochs = int(np.clip(_ANNEALING_NANOSECONDS / (row_cost * coreset.n_rows), min_epochs, 3 * min_epochs))
    inertias, velocity = [], np.zeros(centres.shape)
    momentum = _MOMENTUM / (1 + centres.size / batches[0].n_rows)
    for step in range(n_steps := n_epochs * len(batches)):
        stats = lloyd_pass(batches[step % len(batches)], centres, metric)
        step_size = _INITIAL_STEP_SIZE * math.cos(math.pi / 2 * step / n_steps) ** 2
        # Small clusters take shorter steps, or their noisier centres would lose rows and die.
        velocity = momentum * velocity + stats.residual_sums / np.maximum(stats.mass, stats.mass.mean())[:, None]
        moved = centres + step_size * velocity
        centres = metric.centres_from(moved, centres)
        inertias.append(stats.inertia)
    return centres, sum(inertias[-len(batches) :])
