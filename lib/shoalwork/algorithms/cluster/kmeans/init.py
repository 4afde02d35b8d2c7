"""Ways to choose initial centres from weighted rows. Each gives fewer centres than asked for if the rows run out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import apply_to_dense_rows, take_dense_rows
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.nearest import PackedCentres, assign, pack_centres

Init = Callable[[Array, Array, int, np.random.Generator], Array]
"""Chooses `(n_clusters, n_features)` float64 centres from `(n_rows, n_features)` rows and their `(n_rows,)` weights."""

_ROUND_GROWTH = 0.5


def weighted_sample_indices(weights: Array, n_draws: int, rng: np.random.Generator) -> Array:
    """Draw up to `n_draws` indices without replacement, each next one with a chance in proportion to its weight."""
    candidates = np.flatnonzero(weights > 0)
    if n_draws >= len(candidates):
        return candidates
    arrival_times = rng.standard_exponential(len(candidates)) / weights[candidates]
    return candidates[np.sort(np.argpartition(arrival_times, n_draws)[:n_draws])]


def distinct_sample(rows: Array, weights: Array, n_draws: int, rng: np.random.Generator) -> Array:
    """Draw as `weighted_sample_indices` does, and drop the indices of rows that repeat one drawn earlier."""
    indices = weighted_sample_indices(weights, n_draws, rng)
    return indices.take(list({row.tobytes(): place for place, row in enumerate(rows[indices] + 0.0)}.values()))


def squared_distances_to(rows: Any, indices: Any) -> Array:
    """Return the `(n_indices, n_rows)` squared distances from `rows[indices]` to all `rows`, which may be sparse."""
    return apply_to_dense_rows(squared_distances, rows, take_dense_rows(rows, indices))


def random_rows(rows: Array, weights: Array, n_clusters: int, rng: np.random.Generator) -> Array:
    """Choose centres by drawing rows in proportion to their weights."""
    return take_dense_rows(rows, weighted_sample_indices(weights, n_clusters, rng)).astype(np.float64)


def k_means_plus_plus(rows: Array, weights: Array, n_clusters: int, rng: np.random.Generator) -> Array:
    """Choose centres by greedy k-means++: of a few rows drawn by squared distance, each lowers the inertia most."""
    n_local_trials = 2 + int(np.log(n_clusters))
    return _seed_one_by_one(
        rows,
        weights,
        n_clusters,
        rng,
        lambda closest_dist_sq: weighted_sample_indices(weights * closest_dist_sq, n_local_trials, rng),
    )


def farthest_points(rows: Array, weights: Array, n_clusters: int, rng: np.random.Generator) -> Array:
    """Choose centres by farthest-first traversal, from a random row."""
    return _seed_one_by_one(
        rows, weights, n_clusters, rng, lambda closest_dist_sq: closest_dist_sq.argmax(0, keepdims=True)
    )


INITS: dict[str, Init] = {"k-means++": k_means_plus_plus, "random": random_rows, "farthest": farthest_points}


def batched_k_means_plus_plus(
    blocks: Blocks[Block], centres: Array | None, n_clusters: int, rng: np.random.Generator
) -> Array:
    """Extend `centres` to `n_clusters` by k-means++, drawing many in a round so that it costs about one pass.

    With None for `centres`, start from a random row. The blocks are gathered in memory, so they should be a sample.
    """
    local_blocks = blocks.collect()
    rows = np.concatenate([block.values for block in local_blocks])
    weights = np.concatenate([block.weights_or_ones() for block in local_blocks])
    new_centres = centres = random_rows(rows, weights, 1, rng) if centres is None else centres
    closest_dist_sq = np.full(len(rows), np.inf)
    while len(centres) < n_clusters:
        closest_dist_sq = np.minimum(
            closest_dist_sq, np.concatenate(blocks.map(_nearest_squared_distances, pack_centres(new_centres)).collect())
        )
        n_new = min(n_clusters - len(centres), max(1, int(len(centres) * _ROUND_GROWTH)))
        if not len(indices := distinct_sample(rows, weights * closest_dist_sq, n_new, rng)):
            break
        new_centres = rows[indices].astype(np.float64)
        centres = np.concatenate((centres, new_centres))
    return centres


def _nearest_squared_distances(block: Block, packed: PackedCentres) -> Array:
    return assign(block.values, packed).squared_distances


def _seed_one_by_one(
    rows: Array, weights: Array, n_clusters: int, rng: np.random.Generator, propose: Callable[[Array], Array]
) -> Array:
    """Start from a random row, and keep adding the proposed row that lowers the inertia most.

    `propose` maps each row's squared distance from its closest centre to the indices of the candidates.
    """
    chosen = list(weighted_sample_indices(weights, 1, rng))
    closest_dist_sq = squared_distances_to(rows, chosen)[0]
    while len(chosen) < n_clusters and closest_dist_sq.any():
        candidates = propose(closest_dist_sq)
        candidate_dist_sq = np.minimum(squared_distances_to(rows, candidates), closest_dist_sq)
        best = np.argmin(candidate_dist_sq @ weights)
        chosen.append(candidates[best])
        closest_dist_sq = candidate_dist_sq[best]
    return take_dense_rows(rows, chosen).astype(np.float64)
