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

_OVERRELAXATION = 1.7
_ROUNDING_GAIN = 1e-14


@dataclass(frozen=True)
class LloydStats(SizedByFields):
    """The per-cluster sums from one assignment of the rows to `centres`, and the update that follows from them."""

    centres: Array
    """`(n_clusters, n_features)`: the centres to which the rows were assigned."""
    residual_sums: Array
    """`(n_clusters, n_features)`: each cluster's weighted sum of `row - centre`."""
    totals: Array
    """`(n_clusters, 3)`: the columns MASS, INERTIA and UTILITY."""
    metric: Metric

    @classmethod
    def of(cls, centres: Array, sums: Array, metric: Metric) -> LloydStats:
        """Build the statistics from the kernel's `sums`, which are laid out as by `PackedCentres.zero_sums`."""
        return cls(centres, sums[:, : centres.shape[1]], sums[:, MASS:], metric)

    @property
    def mass(self) -> Array:
        """`(n_clusters,)`: the total weight of each cluster's rows."""
        return self.totals[:, MASS]

    @property
    def utility(self) -> Array:
        """`(n_clusters,)`: the inertia that removing each centre would add, if the others stayed in place."""
        return self.totals[:, UTILITY]

    @cached_property
    def inertia(self) -> float:
        """The weighted sum of the rows' squared distances to `centres`."""
        return float(self.totals[:, INERTIA].sum())

    @cached_property
    def means(self) -> Array:
        """`(n_clusters, n_features)`: the best centre for each cluster's rows. A centre without rows stays."""
        means = self.centres + self.residual_sums / np.where(self.mass > 0, self.mass, 1.0)[:, None]
        return self.metric.centres_from(means, self.centres)

    @cached_property
    def gain(self) -> float:
        """How far the inertia falls on moving to `means`, before any row changes cluster."""
        step = self.means - self.centres
        return float(np.vdot(step, 2 * self.residual_sums - self.mass[:, None] * step))

    @property
    def next_inertia(self) -> float:
        """The inertia about `means`, before any row changes cluster."""
        return max(self.inertia - self.gain, 0.0)


def lloyd_pass(blocks: Blocks[Block], centres: Array, metric: Metric) -> LloydStats:
    """Assign every row to the nearest of `centres`, `(n_clusters, n_features)`, and sum up each cluster."""
    sums = blocks.map(_block_sums, pack_centres(centres)).reduce(np.add)
    stats = LloydStats.of(centres, sums, metric)
    if progress := current_progress_or_none():
        progress.inertias.append(stats.inertia / (stats.mass.sum() or 1.0))
    return stats


def lloyd(blocks: Blocks[Block], centres: Array, metric: Metric, max_iter: int, shift_tol: float) -> tuple[Array, int]:
    """Iterate as scikit-learn does, until the centres' squared shift is at most `shift_tol`.

    Return the `(n_clusters, n_features)` centres and the number of iterations.
    """
    n_iter, previous_mass = 0, np.empty(0)
    while n_iter < max_iter:
        n_iter += 1
        stats = relocate_empty_clusters(blocks, lloyd_pass(blocks, centres, metric))
        shift = np.sum((stats.means - centres) ** 2)
        # Once no row changes cluster, only rounding moves the centres.
        is_stable = np.array_equal(previous_mass, stats.mass) and shift <= 1e-26 * np.sum(centres**2)
        centres, previous_mass = stats.means, stats.mass
        if shift <= shift_tol or is_stable:
            break
    return centres, n_iter


def overrelaxed_lloyd(
    blocks: Blocks[Block], start: LloydStats, max_passes: int, min_gain: float
) -> tuple[LloydStats, int]:
    """Iterate from `start` until a step would lower the inertia by a fraction under `min_gain`.

    Steps overshoot the means, which about halves their number. With a cluster's rows fixed, any step
    shorter than twice the way to the mean lowers the inertia, so the descent stays monotone.

    Return the statistics of the last pass, or `start` if there was none, and the number of passes.
    """
    stats, n_passes, previous_mass = start, 0, start.mass
    while n_passes < max_passes and stats.gain > max(min_gain, _ROUNDING_GAIN) * stats.inertia:
        # At first, and once rows stop changing cluster, step exactly to the means.
        step_size = 1.0 if previous_mass.tobytes() == stats.mass.tobytes() else _OVERRELAXATION
        centres, previous_mass = stats.centres + step_size * (stats.means - stats.centres), stats.mass
        stats = lloyd_pass(blocks, stats.metric.centres_from(centres, stats.means), stats.metric)
        n_passes += 1
    return stats, n_passes


def _block_sums(block: Block, packed: PackedCentres) -> Array:
    sums = packed.zero_sums()
    for chunk, weights in block.weighted_chunks() if block.steps else [(block.stored, block.weights)]:
        add_to_sums(chunk, weights, packed, sums)
    return sums


def relocate_empty_clusters(blocks: Blocks[Block], stats: LloydStats) -> LloydStats:
    """Return `stats` with each empty cluster given one of the rows that lie farthest from their centres.

    The masses and residual sums, and so the means, are updated. The inertias and utilities are not.
    """
    empty = np.flatnonzero(stats.mass == 0)
    if not len(empty) or stats.inertia == 0:
        return stats
    farthest = blocks.map(_farthest_rows, pack_centres(stats.centres), len(empty)).collect()
    candidates = sorted((entry for entries in farthest for entry in entries), key=lambda entry: -entry[0])
    residual_sums, totals = stats.residual_sums.copy(), stats.totals.copy()
    for cluster, (_, donor, weight, row) in zip(empty, candidates, strict=False):
        for target, signed_weight in ((donor, -weight), (cluster, weight)):
            residual_sums[target] += signed_weight * (row - stats.centres[target])
            totals[target, MASS] += signed_weight
    return LloydStats(stats.centres, residual_sums, totals, stats.metric)


def _farthest_rows(block: Block, packed: PackedCentres, n_rows: int) -> list[tuple[float, int, float, Array]]:
    """List `(squared distance, label, weight, row)` for up to `n_rows` of the rows farthest from their centres."""
    block = block.materialized()
    assignment = assign(block.values, packed)
    weights = block.weights_or_ones()
    distances = assignment.squared_distances * (weights > 0)
    indices = np.argsort(-distances, kind="stable")[:n_rows]
    return [
        (distances[index], assignment.labels[index], weights[index], block.values[index].copy())
        for index in indices
        if distances[index] > 0
    ]
