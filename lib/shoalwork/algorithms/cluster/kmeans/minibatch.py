"""Mini-batch k-means (Sculley, 2010): each centre is the running mean of the rows it has been given."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.kmeans.lloyd import LloydStats, lloyd_pass
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.sampling.coreset import CoresetReference, draw_coreset
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import from_numpy, take_dense_rows
from shoalwork.kernels.arrays import Array

_POOL_VALUES, _POOL_ROWS = 2**24, 2**19
_MIN_GAIN = 1e-3


@dataclass(frozen=True)
class RunningCentres:
    """The state of mini-batch k-means: the centres, and how much weight each has averaged so far."""

    centres: Array
    """`(n_clusters, n_features)`."""
    mass: Array
    """`(n_clusters,)`: the weight given to each centre. The larger it is, the less a batch moves that centre."""
    metric: Metric

    def updated(self, batch_stats: LloydStats) -> RunningCentres:
        """Return the state after one more batch, whose rows `batch_stats` assigned to these centres."""
        mass = self.mass + batch_stats.mass
        centres = self.centres + batch_stats.residual_sums / np.where(mass > 0, mass, 1.0)[:, None]
        return RunningCentres(self.metric.centres_from(centres, self.centres), mass, self.metric)


def run_mini_batches(
    blocks: Blocks[Block],
    reference: CoresetReference,
    running: RunningCentres,
    *,
    batch_size: int,
    max_epochs: int,
    max_no_improvement: int | None,
    shift_tol: float,
    rng: np.random.Generator,
) -> tuple[RunningCentres, int]:
    """Update the centres with random batches, and return them with the number of batches used.

    It stops after `max_epochs`, when the exponentially weighted average of the batches' inertia has not fallen for
    `max_no_improvement` batches, or when `shift_tol` is positive and the centres' squared shift is within it.
    """
    n_batch_rows = min(batch_size, blocks.n_rows)
    alpha = min(1.0, max(2 * n_batch_rows / blocks.n_rows, 0.01))
    ewa_inertia = min_ewa_inertia = math.inf
    n_steps = n_stale = 0
    for rows, weights in _shuffled_batches(blocks, reference, n_batch_rows, rng):
        batch_stats = lloyd_pass(from_numpy(rows, weights), running.centres, running.metric)
        running, batch_inertia = running.updated(batch_stats), batch_stats.inertia / batch_stats.mass.sum()
        n_steps += 1
        # A plain mean at first, so that the first batch's noise does not linger.
        ewa_inertia = (
            batch_inertia if n_steps == 1 else ewa_inertia + max(alpha, 1 / n_steps) * (batch_inertia - ewa_inertia)
        )
        has_improved = ewa_inertia < min_ewa_inertia * (1 - _MIN_GAIN * alpha) or n_steps * alpha < 1
        min_ewa_inertia, n_stale = (ewa_inertia, 0) if has_improved else (min_ewa_inertia, n_stale + 1)
        has_converged = shift_tol > 0 and np.sum((running.centres - batch_stats.centres) ** 2) <= shift_tol
        if has_converged or n_stale == max_no_improvement or n_steps * n_batch_rows >= max_epochs * blocks.n_rows:
            break
    return running, n_steps


def _shuffled_batches(
    blocks: Blocks[Block], reference: CoresetReference, batch_size: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Yield endless `(rows, weights)` batches, from pools drawn across all blocks so that row order cannot matter."""
    n_draws = max(min(_POOL_VALUES // reference.centres.shape[1], _POOL_ROWS), 4 * batch_size)
    while True:
        pool = draw_coreset(blocks, reference, math.inf if blocks.n_rows <= n_draws else n_draws, rng)
        weights = pool.importance_weights
        for _ in range(max(2, n_draws // len(weights))):
            for indices in np.array_split(rng.permutation(len(weights)), max(1, len(weights) // batch_size)):
                yield take_dense_rows(pool.rows, indices), weights.take(indices)
