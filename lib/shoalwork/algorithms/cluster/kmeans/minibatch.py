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
_LEAST_GAIN = 1e-3


@dataclass(frozen=True)
class RunningCentres:
    centres: Array
    mass: Array
    metric: Metric

    def after(self, batch: LloydStats) -> RunningCentres:
        mass = self.mass + batch.mass
        points = self.centres + batch.residual_sums / np.where(mass > 0, mass, 1.0)[:, None]
        return RunningCentres(self.metric.centres_from(points, self.centres), mass, self.metric)


def run_batches(
    blocks: Blocks[Block],
    reference: CoresetReference,
    centres: RunningCentres,
    *,
    batch_size: int,
    epochs: int,
    patience: int | None,
    least_shift: float,
    rng: np.random.Generator,
) -> tuple[RunningCentres, int]:
    """Step until the smoothed error has not fallen for `patience` batches. Also return the batches used."""
    size = min(batch_size, blocks.n_rows)
    memory = min(1.0, max(2 * size / blocks.n_rows, 0.01))
    smoothed = lowest = math.inf
    steps = stale = 0
    for rows, weights in _shuffled_batches(blocks, reference, size, rng):
        batch = lloyd_pass(from_numpy(rows, weights), centres.centres, centres.metric)
        centres, error = centres.after(batch), batch.inertia / batch.mass.sum()
        steps += 1
        # A plain mean at first, so that the first batch's luck does not linger.
        smoothed = error if steps == 1 else smoothed + max(memory, 1 / steps) * (error - smoothed)
        fell = smoothed < lowest * (1 - _LEAST_GAIN * memory) or steps * memory < 1
        lowest, stale = (smoothed, 0) if fell else (lowest, stale + 1)
        settled = least_shift > 0 and np.sum((centres.centres - batch.centres) ** 2) <= least_shift
        if settled or stale == patience or steps * size >= epochs * blocks.n_rows:
            break
    return centres, steps


def _shuffled_batches(
    blocks: Blocks[Block], reference: CoresetReference, size: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Endless batches from pools drawn across all blocks, so that the input's order cannot matter."""
    n_draws = max(min(_POOL_VALUES // reference.centres.shape[1], _POOL_ROWS), 4 * size)
    while True:
        pool = draw_coreset(blocks, reference, math.inf if blocks.n_rows <= n_draws else n_draws, rng)
        weights = pool.importance_weights
        for _ in range(max(2, n_draws // len(weights))):
            for batch in np.array_split(rng.permutation(len(weights)), max(1, len(weights) // size)):
                yield take_dense_rows(pool.rows, batch), weights.take(batch)
