"""Starting centres, picked from a weighted sample. Each gives fewer than asked if distinct rows run out."""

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

_ROUND_GROWTH = 0.5


def weighted_sample_indices(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` different positions, each next one in proportion to its weight."""
    candidates = np.flatnonzero(weights > 0)
    if count >= len(candidates):
        return candidates
    arrivals = rng.standard_exponential(len(candidates)) / weights[candidates]
    return candidates[np.sort(np.argpartition(arrivals, count)[:count])]


def distances_to(rows: Any, picks: Any) -> Array:
    """The squared distances from each of the rows `picks` to all rows, which may be sparse."""
    return apply_to_dense_rows(squared_distances, rows, take_dense_rows(rows, picks))


def random_rows(rows: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    return take_dense_rows(rows, weighted_sample_indices(weights, count, rng)).astype(np.float64)


def k_means_plus_plus(rows: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """The greedy variant: of a few rows drawn by squared distance, take the one that helps most."""
    trials = 2 + int(np.log(count))
    return _one_by_one(
        rows, weights, count, rng, lambda nearest: weighted_sample_indices(weights * nearest, trials, rng)
    )


def farthest_points(rows: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    return _one_by_one(rows, weights, count, rng, lambda nearest: nearest.argmax(0, keepdims=True))


INITS: dict[str, Init] = {"k-means++": k_means_plus_plus, "random": random_rows, "farthest": farthest_points}


def batched_k_means_plus_plus(
    blocks: Blocks[Block], points: Array | None, count: int, rng: np.random.Generator
) -> Array:
    """Add centres to `points` by squared distance, many in a round: k-means++ for about the cost of a pass."""
    parts = blocks.collect()
    rows = np.concatenate([part.values for part in parts])
    weights = np.concatenate([part.weights_or_ones() for part in parts])
    added = points = random_rows(rows, weights, 1, rng) if points is None else points
    nearest = np.full(len(rows), np.inf)
    while len(points) < count:
        nearest = np.minimum(nearest, np.concatenate(blocks.map(_distances, pack_centres(added)).collect()))
        wanted = min(count - len(points), max(1, int(len(points) * _ROUND_GROWTH)))
        picks = weighted_sample_indices(weights * nearest, wanted, rng)
        if not len(picks):
            break
        added = np.array(list({row.tobytes(): row for row in rows[picks] + 0.0}.values()), np.float64)
        points = np.concatenate((points, added))
    return points


def _distances(block: Block, centres: PackedCentres) -> Array:
    return assign(block.values, centres).distances


def _one_by_one(
    rows: Array, weights: Array, count: int, rng: np.random.Generator, propose: Callable[[Array], Array]
) -> Array:
    chosen = list(weighted_sample_indices(weights, 1, rng))
    nearest = distances_to(rows, chosen)[0]
    while len(chosen) < count and nearest.any():
        candidates = propose(nearest)
        outcomes = np.minimum(distances_to(rows, candidates), nearest)
        best = np.argmin(outcomes @ weights)
        chosen.append(candidates[best])
        nearest = outcomes[best]
    return take_dense_rows(rows, chosen).astype(np.float64)
