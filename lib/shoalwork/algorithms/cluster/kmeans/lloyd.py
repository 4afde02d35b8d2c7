"""Lloyd's iteration: assign rows to centres, then move each centre to the mean of its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.progress import current_progress_or_none
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import INERTIA, MASS, UTILITY, PackedCentres, add_to_sums, assign, pack_centres

_OVERSHOOT = 1.7
_ROUNDING = 1e-14


@dataclass(frozen=True)
class LloydStats(SizedByFields):
    """What one pass learnt about a set of centres."""

    centres: Array
    residual_sums: Array
    totals: Array
    metric: Metric

    @classmethod
    def of(cls, points: Array, sums: Array, metric: Metric) -> LloydStats:
        return cls(points, sums[:, : points.shape[1]], sums[:, MASS:], metric)

    @property
    def mass(self) -> Array:
        return self.totals[:, MASS]

    @property
    def utility(self) -> Array:
        return self.totals[:, UTILITY]

    @cached_property
    def inertia(self) -> float:
        return float(self.totals[:, INERTIA].sum())

    @cached_property
    def means(self) -> Array:
        """The best centre for each cluster's present rows; a centre without rows stays."""
        means = self.centres + self.residual_sums / np.where(self.mass > 0, self.mass, 1.0)[:, None]
        return self.metric.centres_from(means, self.centres)

    @cached_property
    def gain(self) -> float:
        """How far the inertia falls on moving to `means`, before any row changes cluster."""
        step = self.means - self.centres
        return float(np.vdot(step, 2 * self.residual_sums - self.mass[:, None] * step))

    @property
    def next_inertia(self) -> float:
        return max(self.inertia - self.gain, 0.0)


def lloyd_pass(blocks: Blocks[Block], points: Array, metric: Metric) -> LloydStats:
    sums = blocks.map(_sums, pack_centres(points)).reduce(np.add)
    lloyd_stats = LloydStats.of(points, sums, metric)
    if progress := current_progress_or_none():
        progress.inertias.append(lloyd_stats.inertia / (lloyd_stats.mass.sum() or 1.0))
    return lloyd_stats


def lloyd(blocks: Blocks[Block], points: Array, metric: Metric, max_iter: int, least_shift: float) -> tuple[Array, int]:
    """Iterate as scikit-learn does, until the centres' squared shift is at most `least_shift`."""
    iterations, mass = 0, np.empty(0)
    while iterations < max_iter:
        iterations += 1
        lloyd_stats = relocate_empty_clusters(blocks, lloyd_pass(blocks, points, metric))
        shift = np.sum((lloyd_stats.means - points) ** 2)
        # Once no row changes cluster, only rounding moves the centres.
        settled = np.array_equal(mass, lloyd_stats.mass) and shift <= 1e-26 * np.sum(points**2)
        points, mass = lloyd_stats.means, lloyd_stats.mass
        if shift <= least_shift or settled:
            break
    return points, iterations


def overrelaxed_lloyd(
    blocks: Blocks[Block], start: LloydStats, passes: int, least_gain: float
) -> tuple[LloydStats, int]:
    """Iterate from `start` until a step would gain under `least_gain` of the inertia.

    Steps overshoot the means, which about halves their number. With a cluster's rows fixed, any step
    shorter than twice the way to the mean lowers the inertia, so the descent stays monotone.
    """
    lloyd_stats, done, mass = start, 0, start.mass
    while done < passes and lloyd_stats.gain > max(least_gain, _ROUNDING) * lloyd_stats.inertia:
        # At first, and once rows stop changing cluster, the means themselves are the place to be.
        stride = 1.0 if mass.tobytes() == lloyd_stats.mass.tobytes() else _OVERSHOOT
        points, mass = lloyd_stats.centres + stride * (lloyd_stats.means - lloyd_stats.centres), lloyd_stats.mass
        lloyd_stats = lloyd_pass(blocks, lloyd_stats.metric.centres_from(points, lloyd_stats.means), lloyd_stats.metric)
        done += 1
    return lloyd_stats, done


def _sums(block: Block, centres: PackedCentres) -> Array:
    sums = centres.zero_sums()
    for rows, weights in block.weighted_chunks() if block.steps else [(block.stored, block.weights)]:
        add_to_sums(rows, weights, centres, sums)
    return sums


def relocate_empty_clusters(blocks: Blocks[Block], lloyd_stats: LloydStats) -> LloydStats:
    """Hand each empty cluster one of the rows that lie farthest from their centres."""
    empty = np.flatnonzero(lloyd_stats.mass == 0)
    if not len(empty) or lloyd_stats.inertia == 0:
        return lloyd_stats
    found = blocks.map(_farthest, pack_centres(lloyd_stats.centres), len(empty)).collect()
    candidates = sorted((row for part in found for row in part), key=lambda row: -row[0])
    offsets, totals = lloyd_stats.residual_sums.copy(), lloyd_stats.totals.copy()
    for cluster, (_, donor, weight, row) in zip(empty, candidates, strict=False):
        for target, signed in ((donor, -weight), (cluster, weight)):
            offsets[target] += signed * (row - lloyd_stats.centres[target])
            totals[target, MASS] += signed
    return LloydStats(lloyd_stats.centres, offsets, totals, lloyd_stats.metric)


def _farthest(block: Block, centres: PackedCentres, count: int) -> list[tuple[float, int, float, Array]]:
    block = block.materialized()
    assignment = assign(block.values, centres)
    weights = block.weights_or_ones()
    distances = assignment.distances * (weights > 0)
    rows = np.argsort(-distances, kind="stable")[:count]
    return [
        (distances[row], assignment.labels[row], weights[row], block.values[row].copy())
        for row in rows
        if distances[row] > 0
    ]
