"""Moving centres from where they are least needed to where they help most, which Lloyd steps cannot do.

The cycle is that of breathing k-means (Fritzke, 2020): add centres, settle, remove as many, settle, and keep
the outcome if it is better. Here the clusters to split are chosen by the gain of a trial split and not by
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
_PASSES_AFTER_ADDING = 2
_PASSES_AFTER_REMOVING = 6
_LEAST_GAIN = 1e-4
_GREAT_GAIN = 0.03
_PATIENCE = 3
_MOST_COSTS = 2**18
# Utility leaves the neighbours where they are; once they close the gap, a centre is missed about half as much.
_MERGE_DISCOUNT = 0.5

_Assigned = tuple[Assignment, Array]


@dataclass(frozen=True)
class Splits:
    """For each cluster, the two centres that would replace its one, and the inertia that this saves."""

    near: Array
    far: Array
    gains: Array

    def made(self, points: Array, chosen: Array) -> Array:
        points = np.concatenate((points, self.far[chosen]))
        points[chosen] = self.near[chosen]
        return points


def relocate(
    blocks: Blocks[Block], best: LloydStats, passes: int, rng: np.random.Generator, min_moves: int
) -> LloydStats:
    """Improve on `best`, starting cycles until `passes` passes are spent; one that gains much is free.

    Each cycle moves the centres whose move looks like paying, and at least `min_moves`, which failures halve.
    """
    patience = _PATIENCE if min_moves else 1
    while passes > 0 and patience and best.next_inertia > 0 and len(best.centres) > 1:
        splits = _trial_splits(blocks, best, rng)
        paying = np.count_nonzero(np.sort(splits.gains)[::-1] > _MERGE_DISCOUNT * np.sort(best.utility))
        # After a failure, chance keeps the next cycle from trying the same clusters.
        merit = splits.gains * rng.uniform(1.0 if patience == _PATIENCE else 0.3, 1.0, len(splits.gains))
        chosen = np.argsort(-merit)[: min(max(min_moves, paying), np.count_nonzero(merit))]
        if not len(chosen):
            break
        grown, first = _settle(blocks, splits.made(best.means, chosen), best.metric, _PASSES_AFTER_ADDING)
        settling = min(_PASSES_AFTER_REMOVING, max(2, passes // 8))
        shrunk, second = _settle(blocks, _remove(grown, len(chosen)), best.metric, settling)
        if shrunk.next_inertia > best.next_inertia * (1 - _GREAT_GAIN):
            passes -= first + second + 2
        if shrunk.next_inertia > best.next_inertia * (1 - 3 * _LEAST_GAIN):
            patience -= min_moves <= 1
            min_moves = (min_moves + 1) // 2
        best = min(best, shrunk, key=lambda lloyd_stats: lloyd_stats.next_inertia)
    return best


def split_best(blocks: Blocks[Block], lloyd_stats: LloydStats, count: int, rng: np.random.Generator) -> Array:
    """The centres, with up to `count` of them split where that saves most."""
    splits = _trial_splits(blocks, lloyd_stats, rng)
    return splits.made(lloyd_stats.means, np.argsort(-splits.gains)[: min(count, np.count_nonzero(splits.gains))])


def cheapest_merges(points: Array, mass: Array, clusters: Array) -> tuple[Array, Array]:
    """For each of `clusters`, the other that it costs least inertia to join (Ward's criterion), and that cost."""
    with np.errstate(divide="ignore"):
        lightness = 1 / mass

    def cheapest(some: Array) -> tuple[Array, Array]:
        costs = squared_distances(points, points[some])
        costs /= lightness[some, None] + lightness
        costs[np.arange(len(some)), some] = np.inf
        return costs.argmin(axis=1), costs.min(axis=1)

    size = max(48, _MOST_COSTS // len(points))
    parts = thread_map(cheapest, [clusters[first : first + size] for first in range(0, len(clusters), size)])
    partners, costs = map(np.concatenate, zip(*parts, strict=True))
    return partners, costs


def _settle(blocks: Blocks[Block], points: Array, metric: Metric, passes: int) -> tuple[LloydStats, int]:
    start = lloyd_pass(blocks, metric.centres_from(points), metric)
    lloyd_stats, done = overrelaxed_lloyd(blocks, start, passes - 1, _LEAST_GAIN)
    return lloyd_stats, done + 1


def _trial_splits(blocks: Blocks[Block], lloyd_stats: LloydStats, rng: np.random.Generator) -> Splits:
    centres = lloyd_stats.means
    parts = blocks.map(_assigned, pack_centres(centres)).collect()
    assigned = blocks.zip(blocks.from_values(parts))
    whole = LloydStats.of(centres, np.sum([sums for _, sums in parts], axis=0), EUCLIDEAN)
    axes, cuts = _outlying_offsets(iter_blocks(assigned), centres, rng), np.zeros(len(centres))
    for _ in range(_SPLIT_ROUNDS):
        sums = assigned.map(_halves, centres, axes, cuts).reduce(np.add)
        far_mass = sums[:, -1]
        near_mass = np.where(far_mass < whole.mass * (1 - 1e-12), whole.mass - far_mass, 0.0)
        far = divide_or_zero(sums[:, :-1], far_mass[:, None])
        near = divide_or_zero(whole.residual_sums - sums[:, :-1], near_mass[:, None])
        axes = far - near
        cuts = np.einsum("ij,ij->i", axes, far + near) / 2
    gains = np.einsum("ij,ij->i", axes, axes) * divide_or_zero(far_mass * near_mass, whole.mass)
    return Splits(centres + near, centres + far, gains)


def _outlying_offsets(parts: Iterable[tuple[Block, _Assigned]], centres: Array, rng: np.random.Generator) -> Array:
    """The offset of one row of each cluster, drawn in proportion to its error."""
    offsets, highest = np.zeros_like(centres), np.zeros(len(centres))
    for block, (assignment, _) in parts:
        labels = assignment.labels.astype(np.intp)
        bids = assignment.distances * block.weights_or_ones() / rng.standard_exponential(len(block))
        np.maximum.at(highest, labels, bids)
        winners = np.flatnonzero(bids == highest[labels])
        offsets[labels[winners]] = block.values[winners] - centres[labels[winners]]
    return offsets


def _remove(lloyd_stats: LloydStats, count: int) -> Array:
    """Take away the `count` centres that are missed least, but never two that stand in for each other."""
    points, mass = lloyd_stats.means.copy(), lloyd_stats.mass
    # A centre's utility is seldom more than a few times its cheapest merge, so the rest need no look.
    candidates = np.argsort(lloyd_stats.utility)[: 4 * count + 4]
    partners, merging = cheapest_merges(points, mass, candidates)
    kept, spared, left = np.ones(len(points), bool), set(), count
    order = np.argsort(np.minimum(merging, lloyd_stats.utility[candidates]))
    for cluster, partner, cost in zip(*(own[order].tolist() for own in (candidates, partners, merging)), strict=True):
        if left and cluster not in spared and (kept[partner] or not mass[cluster]):
            if mass[cluster] and cost < lloyd_stats.utility[cluster]:
                points[partner] += (points[cluster] - points[partner]) / (1 + mass[partner] / mass[cluster])
            kept[cluster], left = False, left - 1
            spared.add(partner)
    kept[candidates[kept[candidates]][:left]] = False
    return points[kept]


def _assigned(block: Block, centres: PackedCentres) -> _Assigned:
    return assign(block.values, centres, block.weights, sums := centres.zero_sums()), sums


def _halves(assigned: tuple[Block, _Assigned], centres: Array, axes: Array, cuts: Array) -> Array:
    block, (assignment, _) = assigned
    return far_side_sums(block.values, block.weights, assignment.labels, centres, axes, cuts)
