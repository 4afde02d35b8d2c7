"""Moving centres from where they are least needed to where they help most, which Lloyd steps cannot do.

The cycle is that of breathing k-means (Fritzke, 2020): add centres, run Lloyd passes, remove as many, run more passes,
and keep the outcome if it is better. Here the clusters to split are chosen by the gain of a trial split and not by
their error, because in many dimensions the cluster with most error is usually just the largest.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.kmeans.lloyd import LloydStats, lloyd_pass, overrelaxed_lloyd
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import iter_blocks, thread_map
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.bisect import far_side_sums
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.nearest import Assignment, PackedCentres, assign, pack_centres

_SPLIT_ROUNDS = 3
_FAR_ERROR = 25  # over the cluster's mean error
_PASSES_AFTER_ADDING = 2
_PASSES_AFTER_REMOVING = 6
_MIN_GAIN = 1e-4
_FREE_CYCLE_GAIN = 0.03
_PATIENCE = 3
_MAX_COSTS_PER_TASK = 2**18
# Utility leaves the neighbours where they are; once they move in, a removal costs about half as much.
_MERGE_DISCOUNT = 0.5

type _Assigned = tuple[Block, Array, Array]
"""A block, with its rows' labels and their squared distances to their centres."""


@dataclass(frozen=True)
class Splits:
    """A trial split of every cluster in two."""

    near: Array
    """`(n_clusters, n_features)`: the centre of one half of each cluster."""
    far: Array
    """`(n_clusters, n_features)`: the centre of the other half, the one beyond the cut."""
    gains: Array
    """`(n_clusters,)`: the inertia that each split saves."""

    def apply(self, centres: Array, clusters: Array) -> Array:
        """Return `centres` with `clusters` split: each near half takes its cluster's row, and the far halves follow."""
        centres = np.concatenate((centres, self.far[clusters]))
        centres[clusters] = self.near[clusters]
        return centres


def relocate_centres(
    blocks: Blocks[Block], best: LloydStats, pass_budget: int, rng: np.random.Generator, min_moves: int
) -> LloydStats:
    """Improve on `best` by cycles of splitting and removing centres, and return the best statistics seen.

    Parameters
    ----------
    pass_budget : int
        No cycle starts once this many passes are spent. A cycle that gains much is not charged.
    min_moves : int
        Each cycle moves the centres whose move looks profitable, and at least this many. A failed cycle halves it.
    """
    patience = _PATIENCE if min_moves else 1
    while pass_budget > 0 and patience and best.next_inertia > 0 and len(best.centres) > 1:
        splits = _trial_splits(blocks, best, rng)
        n_profitable = np.count_nonzero(np.sort(splits.gains)[::-1] > _MERGE_DISCOUNT * np.sort(best.utility))
        # After a failure, random factors keep the next cycle from trying the same clusters.
        scores = splits.gains * rng.uniform(1.0 if patience == _PATIENCE else 0.3, 1.0, len(splits.gains))
        to_split = np.argsort(-scores)[: min(max(min_moves, n_profitable), np.count_nonzero(scores))]
        if not len(to_split):
            break
        grown, n_grow_passes = _run_lloyd(blocks, splits.apply(best.means, to_split), best.metric, _PASSES_AFTER_ADDING)
        max_passes = min(_PASSES_AFTER_REMOVING, max(2, pass_budget // 8))
        shrunk, n_shrink_passes = _run_lloyd(blocks, _remove_centres(grown, len(to_split)), best.metric, max_passes)
        if shrunk.next_inertia > best.next_inertia * (1 - _FREE_CYCLE_GAIN):
            pass_budget -= n_grow_passes + n_shrink_passes + 2
        if shrunk.next_inertia > best.next_inertia * (1 - 3 * _MIN_GAIN):
            patience -= min_moves <= 1
            min_moves = (min_moves + 1) // 2
        best = min(best, shrunk, key=lambda stats: stats.next_inertia)
    return best


def split_best_clusters(blocks: Blocks[Block], stats: LloydStats, n_splits: int, rng: np.random.Generator) -> Array:
    """Return `stats.means` with up to `n_splits` of the clusters split, where that saves most inertia."""
    splits = _trial_splits(blocks, stats, rng)
    return splits.apply(stats.means, np.argsort(-splits.gains)[: min(n_splits, np.count_nonzero(splits.gains))])


def cheapest_merges(centres: Array, mass: Array, clusters: Array) -> tuple[Array, Array]:
    """For each of `clusters`, find the other cluster that it costs least inertia to join (Ward's criterion).

    Parameters
    ----------
    centres : (n_clusters, n_features) float
    mass : (n_clusters,) float
    clusters : (n_queries,) int

    Returns
    -------
    partners : (n_queries,) int
    costs : (n_queries,) float
    """
    with np.errstate(divide="ignore"):
        inverse_mass = 1 / mass

    def cheapest(batch: Array) -> tuple[Array, Array]:
        costs = squared_distances(centres, centres[batch])
        costs /= inverse_mass[batch, None] + inverse_mass
        costs[np.arange(len(batch)), batch] = np.inf
        return costs.argmin(axis=1), costs.min(axis=1)

    batch_size = max(48, _MAX_COSTS_PER_TASK // len(centres))
    parts = thread_map(
        cheapest, [clusters[start : start + batch_size] for start in range(0, len(clusters), batch_size)]
    )
    partners, costs = map(np.concatenate, zip(*parts, strict=True))
    return partners, costs


def _run_lloyd(blocks: Blocks[Block], centres: Array, metric: Metric, max_passes: int) -> tuple[LloydStats, int]:
    start = lloyd_pass(blocks, metric.centres_from(centres), metric)
    stats, n_passes = overrelaxed_lloyd(blocks, start, max_passes - 1, _MIN_GAIN)
    return stats, n_passes + 1


def _trial_splits(blocks: Blocks[Block], stats: LloydStats, rng: np.random.Generator) -> Splits:
    """Assign the rows to the means, and split every cluster by a few rounds of 2-means on its rows."""
    centres = stats.means
    parts = blocks.map(_assign_block, pack_centres(centres)).collect()
    assigned = blocks.zip(blocks.from_values([assignment for assignment, _ in parts])).map(_with_labels)
    unsplit = LloydStats.of(centres, np.sum([sums for _, sums in parts], axis=0), EUCLIDEAN)
    return split_by_two_means(assigned, centres, unsplit.residual_sums, unsplit.mass, rng)


def split_by_two_means(
    assigned: Blocks[_Assigned], centres: Array, residual_sums: Array, mass: Array, rng: np.random.Generator
) -> Splits:
    """Split clusters whose rows are known. `residual_sums` and `mass` are as in `LloydStats`."""
    axes, cuts = _initial_cuts(iter_blocks(assigned), centres, mass, rng)
    for _ in range(_SPLIT_ROUNDS):
        sums = assigned.map(_far_half_sums, centres, axes, cuts).reduce(np.add)
        far_mass = sums[:, -1]
        near_mass = np.where(far_mass < mass * (1 - 1e-12), mass - far_mass, 0.0)
        far = divide_or_zero(sums[:, :-1], far_mass[:, None])
        near = divide_or_zero(residual_sums - sums[:, :-1], near_mass[:, None])
        axes = far - near
        cuts = np.einsum("ij,ij->i", axes, far + near) / 2
    gains = np.einsum("ij,ij->i", axes, axes) * divide_or_zero(far_mass * near_mass, mass)
    return Splits(centres + near, centres + far, gains)


def _initial_cuts(
    parts: Iterable[_Assigned], centres: Array, mass: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return a first axis and cut for each cluster. The axis points to a row drawn by the square of its error.

    The cut goes through the centre or, if that row lies far out, halfway to it, so that a distant group comes away.
    """
    offsets, (max_keys, inertias) = np.zeros_like(centres), np.zeros((2, len(centres)))
    for block, narrow_labels, errors in parts:
        labels, weights = narrow_labels.astype(np.intp), block.weights_or_ones()
        keys = errors * np.sqrt(weights / rng.standard_exponential(len(block)))
        np.maximum.at(max_keys, labels, keys)
        drawn = np.flatnonzero(keys == max_keys[labels])
        offsets[labels[drawn]] = block.values[drawn] - centres[labels[drawn]]
        inertias += np.bincount(labels, errors * weights, len(centres))
    reaches = np.einsum("ij,ij->i", offsets, offsets)
    return offsets, np.where(reaches * mass > _FAR_ERROR * inertias, reaches / 2, 0.0)


def _remove_centres(stats: LloydStats, n_removed: int) -> Array:
    """Return the means without the `n_removed` that cost least to lose, avoiding two that stand in for each other."""
    centres, mass = stats.means.copy(), stats.mass
    # A centre's utility is seldom more than a few times its cheapest merge, so the rest need not be checked.
    candidates = np.argsort(stats.utility)[: 4 * n_removed + 4]
    partners, merge_costs = cheapest_merges(centres, mass, candidates)
    is_kept, protected, n_left = np.ones(len(centres), bool), set(), n_removed
    order = np.argsort(np.minimum(merge_costs, stats.utility[candidates]))
    for cluster, partner, cost in zip(
        *(values[order].tolist() for values in (candidates, partners, merge_costs)), strict=True
    ):
        if n_left and cluster not in protected and (is_kept[partner] or not mass[cluster]):
            if mass[cluster] and cost < stats.utility[cluster]:
                centres[partner] += (centres[cluster] - centres[partner]) / (1 + mass[partner] / mass[cluster])
            is_kept[cluster], n_left = False, n_left - 1
            protected.add(partner)
    is_kept[candidates[is_kept[candidates]][:n_left]] = False
    return centres[is_kept]


def _assign_block(block: Block, packed: PackedCentres) -> tuple[Assignment, Array]:
    return assign(block.values, packed, block.weights, sums := packed.zero_sums()), sums


def _with_labels(pair: tuple[Block, Assignment]) -> _Assigned:
    return pair[0], pair[1].labels, pair[1].squared_distances


def _far_half_sums(assigned: _Assigned, centres: Array, axes: Array, cuts: Array) -> Array:
    block, labels, _ = assigned
    return far_side_sums(block.values, block.weights, labels, centres, axes, cuts)
