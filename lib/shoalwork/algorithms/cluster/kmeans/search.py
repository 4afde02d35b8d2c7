"""The search for good centres on a coreset.

It explores a subsample with swaps, Lloyd passes and relocation, and then anneals the best centres on the whole
coreset. Many centres go to the `local` search instead.

The constants in nanoseconds are budgets in the nominal costs of `row_nanoseconds`, not clock time,
so the result does not depend on the machine's speed.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from shoalwork.algorithms.cluster.kmeans.init import batched_k_means_plus_plus, k_means_plus_plus
from shoalwork.algorithms.cluster.kmeans.lloyd import (
    LloydStats,
    lloyd_pass,
    overrelaxed_lloyd,
)
from shoalwork.algorithms.cluster.kmeans.local import search_locally, suits_local_search
from shoalwork.algorithms.cluster.kmeans.relocation import relocate_centres
from shoalwork.algorithms.cluster.kmeans.subspace import centres_in_full_space, project_to_subspace
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.algorithms.sampling.coreset import Coreset
from shoalwork.engine.memory_backend import apply_to_dense_rows, dense
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.nearest import INERTIA
from shoalwork.kernels.swaps import best_of_swaps

_MIN_ROWS_PER_CENTRE, _PROJECTED_ROWS_PER_CENTRE = 64, 192
_HEAVY_TAIL, _PILOT_ROWS = 50, 2**14  # the largest squared distance from the middle, over the mean one

# Exploring: swaps and relocation on a subsample, bounded in rows, in passes and in nominal time.
_EXPLORING_PASS_NANOSECONDS = 0.6e6
_EXPLORING_ROWS, _EXPLORING_ROWS_PER_CENTRE = 4096, 256
_EXPLORING_PASSES = 80
_ROWS_PER_PASS = 80  # on a tiny table a pass is all overhead
_GROSS_ERROR = 0.8  # what one move must shrink the inertia to, to count as mending a gross error
_SWAPPING_ROWS, _ROWS_PER_MICRO_CLUSTER = 4000, 16

# Annealing: shrinking mini-batch steps on the whole coreset.
_BATCH_ROWS_PER_CENTRE = 16
_BATCH_NANOSECONDS = 0.5e6
_INITIAL_STEP_SIZE = 0.9
_MOMENTUM = 0.85


@dataclass(frozen=True)
class Effort:
    """How hard to search. The defaults are as thorough as is useful."""

    nanoseconds: float = 1.6e8
    min_passes: int = 40
    """Of relocation, however long they take."""
    min_epochs: int = 3
    """Of annealing."""

    @classmethod
    def like_a_pass(cls, pass_nanoseconds: float) -> Effort:
        """A search that takes about as long as one pass over the table."""
        return cls(float(np.clip(pass_nanoseconds, 3e7, 1e9)), min_passes=8, min_epochs=2)


THOROUGH = Effort()


def typical_spread(coreset: Coreset) -> tuple[float, bool]:
    """Return the rows' mean squared distance from their middle, and whether some lie far beyond that."""
    pilot, weights = coreset.rows[:_PILOT_ROWS], coreset.importance_weights[:_PILOT_ROWS]
    with np.errstate(all="ignore"):
        spreads = apply_to_dense_rows(squared_distances, pilot, np.median(dense(pilot[:33]), axis=0)[None])[0]
        mean = float(spreads @ (weights / weights.sum()))
        return mean, bool(spreads.max() > _HEAVY_TAIL * mean)


def search_coreset(
    coreset: Coreset,
    rng: np.random.Generator,
    centres: Array | None,
    n_clusters: int,
    metric: Metric,
    effort: Effort = THOROUGH,
) -> tuple[Array, float]:
    """Find good centres for a coreset, starting from `centres` if there are any.

    Returns
    -------
    centres : (n_clusters, n_features) float64
        Fewer, if the distinct rows run out.
    inertia : float
        The coreset's estimate of their inertia on all rows.
    """
    if suits_local_search(coreset, n_clusters):
        return search_locally(coreset, rng, n_clusters, metric)
    budget = effort.nanoseconds
    if centres is None:
        some_rows = coreset.thinned(_PROJECTED_ROWS_PER_CENTRE * n_clusters + _PILOT_ROWS / 2)
        if projected := project_to_subspace(some_rows, n_clusters, rng):
            found, _ = search_coreset(
                projected, rng, None, n_clusters, EUCLIDEAN, replace(effort, nanoseconds=budget / 3)
            )
            centres = centres_in_full_space(some_rows, projected, found)
            if len(centres) == n_clusters:
                return _anneal(coreset, metric.centres_from(centres), metric, budget / 4, min_epochs=2)
    wanted_rows = max(_EXPLORING_ROWS + _EXPLORING_ROWS_PER_CENTRE * n_clusters, coreset.n_rows / 5)
    affordable_rows = min(_EXPLORING_PASS_NANOSECONDS, budget / 120) / coreset.row_cost(n_clusters)
    subsample = coreset.thinned(max(_MIN_ROWS_PER_CENTRE * n_clusters, min(wanted_rows, affordable_rows)))
    if centres is None:
        centres = _swapped_start(coreset, subsample, n_clusters, budget, rng)
    stats = _explore(subsample, centres, n_clusters, metric, effort, rng)
    if subsample is not coreset and len(stats.centres) < n_clusters:
        subsample, stats = coreset, _explore(coreset, stats.means, n_clusters, metric, effort, rng)
    if coreset.n_rows < _ROWS_PER_PASS * _EXPLORING_PASSES // 4:
        stats = _mend_gross_error(coreset, stats)
    if subsample is coreset or stats.next_inertia == 0:
        return stats.means, stats.next_inertia
    centres, inertia = _anneal(coreset, stats.means, metric, 0.4 * budget, effort.min_epochs)
    if effort.min_passes < THOROUGH.min_passes and 20 * coreset.n_rows * coreset.row_cost(n_clusters) > budget:
        return centres, inertia
    blocks = coreset.as_blocks(n_clusters)
    stats = relocate_centres(blocks, lloyd_pass(blocks, centres, metric), pass_budget=1, rng=rng, min_moves=0)
    return stats.means, stats.next_inertia


def _swapped_start(
    coreset: Coreset, subsample: Coreset, n_clusters: int, budget: float, rng: np.random.Generator
) -> Array | None:
    """Sum up the rows as micro-clusters, on which many starts cost little, and return the best, if that is worth it.

    With few centres or with heavy tails, rival optima differ too widely for relocation to cross between them.
    """
    is_heavy, n_micro = typical_spread(subsample)[1], 8 * n_clusters + 64
    swap_cost = n_micro * (n_clusters + 8) * (coreset.rows.shape[1] + 8)
    n_swaps = int(min(100 + 15 * n_clusters, budget * (2 if is_heavy else 0.1) / swap_cost))
    if (coreset.n_rows < _SWAPPING_ROWS and not is_heavy) or n_swaps < 2 * n_clusters or n_clusters == 1:
        return None
    few_rows = subsample if is_heavy else subsample.thinned(_ROWS_PER_MICRO_CLUSTER * n_micro, always=True)
    blocks = few_rows.as_blocks(n_micro).persist_if_fits(8 * coreset.rows.shape[1])
    seeds = batched_k_means_plus_plus(blocks, None, n_micro, rng)
    many_rows = coreset.thinned(max(few_rows.n_draws, 0.05 * budget / coreset.row_cost(n_micro)))
    micro = lloyd_pass(many_rows.as_blocks(n_micro), seeds, EUCLIDEAN)
    points, weights = micro.means[micro.mass > 0], micro.mass[micro.mass > 0]
    if len(points) <= n_clusters:
        return None
    optima = best_of_swaps(points, weights, k_means_plus_plus(points, weights, n_clusters, rng), n_swaps, rng)
    # Micro-clusters misjudge rival optima by a few percent, so the rows decide among the best few.
    judges = coreset.thinned(max(few_rows.n_draws, 0.01 * budget / coreset.row_cost(n_clusters))).as_blocks(n_clusters)
    runs = (overrelaxed_lloyd(judges, lloyd_pass(judges, centres, EUCLIDEAN), 4, 1e-3)[0] for centres in optima)
    return min(runs, key=lambda run: run.next_inertia).means


def _explore(
    coreset: Coreset, centres: Array | None, n_clusters: int, metric: Metric, effort: Effort, rng: np.random.Generator
) -> LloydStats:
    """Seed the centres that are lacking, and improve them by Lloyd passes and relocation."""
    blocks = coreset.as_blocks(n_clusters).persist_if_fits(8 * coreset.rows.shape[1])
    min_gain = 0.02 * n_clusters / coreset.n_rows  # any finer convergence would only fit the coreset's noise
    affordable_passes = effort.nanoseconds / 3 / (coreset.n_rows * coreset.row_cost(n_clusters))
    wanted_passes = int(np.clip(affordable_passes, effort.min_passes, _EXPLORING_PASSES))
    centres_init = batched_k_means_plus_plus(blocks, centres, n_clusters, rng)
    stats = lloyd_pass(blocks, metric.centres_from(centres_init), metric)
    stats, _ = overrelaxed_lloyd(blocks, stats, min(3, wanted_passes // 8), min_gain)
    pass_budget = min(wanted_passes, coreset.n_rows // _ROWS_PER_PASS + 1)
    stats = relocate_centres(blocks, stats, pass_budget, rng, min_moves=max(2, n_clusters // 4))
    return overrelaxed_lloyd(blocks, stats, min(20, wanted_passes**2 // 64), min_gain)[0]


def _mend_gross_error(coreset: Coreset, stats: LloydStats) -> LloydStats:
    """A tiny table gets so few passes that two clear groups can be left sharing a centre. Move one there, if so."""
    if stats.totals[:, INERTIA].max() - stats.utility.min() / 2 < (1 - _GROSS_ERROR) * stats.inertia:
        return stats  # no one move could gain that much
    blocks = coreset.as_blocks(len(stats.centres))
    mended = relocate_centres(blocks, stats, pass_budget=1, rng=np.random.default_rng(0), min_moves=0)
    return mended if mended.next_inertia < _GROSS_ERROR * stats.next_inertia else stats


def _anneal(coreset: Coreset, centres: Array, metric: Metric, budget: float, min_epochs: int) -> tuple[Array, float]:
    """Take shrinking steps on small batches, for `min_epochs` or, if they are cheap, up to three times as many.

    In many dimensions each row pulls its own centre near enough to stay with it, which stalls Lloyd's
    iteration. The batches' noise shakes such rows loose. In few dimensions, where batches are less noisy, centres
    creep past each other for many passes; momentum hurries them.

    Return the centres and the inertia summed over the last epoch.
    """
    n_clusters, row_cost = len(centres), coreset.row_cost(len(centres))
    batches = coreset.batches(max(_BATCH_ROWS_PER_CENTRE * n_clusters, _BATCH_NANOSECONDS / row_cost), n_clusters)
    n_epochs = int(np.clip(budget / (row_cost * coreset.n_rows), min_epochs, 3 * min_epochs))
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
