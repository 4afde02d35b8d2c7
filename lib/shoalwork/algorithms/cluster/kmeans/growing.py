"""K-means for a rising series of counts, each started from the one before, which costs less than separate fits."""

from collections.abc import Iterator, Sequence

import numpy as np

from shoalwork.algorithms.cluster.kmeans.init import batched_k_means_plus_plus
from shoalwork.algorithms.cluster.kmeans.lloyd import LloydStats, lloyd_pass, overrelaxed_lloyd
from shoalwork.algorithms.cluster.kmeans.relocation import relocate_centres, split_best_clusters
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.nearest import nearest_labels, pack_centres


def grow_clusterings(
    blocks: Blocks[Block],
    counts: Sequence[int],
    metric: Metric,
    rng: np.random.Generator,
    stats: LloydStats | None = None,
) -> Iterator[LloydStats]:
    """Yield a clustering for each of `counts`, until the distinct rows run out.

    Each starts from the one before, or from `stats`, with its most divisible clusters split.
    """
    for n_clusters in counts:
        if stats and stats.next_inertia == 0:
            return
        split = split_best_clusters(blocks, stats, n_clusters - len(stats.centres), rng) if stats else None
        centres = batched_k_means_plus_plus(blocks, split, n_clusters, rng)
        centres, pass_budget = metric.distinct_centres(metric.centres_from(centres)), 8 if stats else 40
        if stats and len(centres) <= len(stats.centres):
            return
        stats = overrelaxed_lloyd(blocks, lloyd_pass(blocks, centres, metric), 6, 1e-3)[0]
        stats = relocate_centres(blocks, stats, pass_budget, rng, min_moves=2)
        yield (stats := overrelaxed_lloyd(blocks, stats, 10, 2e-4)[0])


def nearest_mean_labels(rows: Array, stats: LloydStats) -> Array:
    """Label rows with the nearest of the means that `stats` leads to."""
    return nearest_labels(rows, pack_centres(stats.means))
