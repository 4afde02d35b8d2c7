"""Choosing the number of clusters: by the silhouette where structure is clear, and else by the elbow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.agglomerative import Hierarchy
from shoalwork.algorithms.cluster.kmeans.fit import check_cluster_count
from shoalwork.algorithms.cluster.kmeans.init import batched_k_means_plus_plus, weighted_sample_indices
from shoalwork.algorithms.cluster.kmeans.lloyd import LloydStats, lloyd_pass, overrelaxed_lloyd
from shoalwork.algorithms.cluster.kmeans.relocation import relocate, split_best
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.algorithms.metrics.silhouette import add_sums, silhouettes_from
from shoalwork.algorithms.sampling.coreset import Coreset, CoresetReference, run_on_coreset
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.groups import group_sums
from shoalwork.kernels.nearest import nearest_labels, pack_centres

_MOST_COUNTS = 64
_SWEEP_VALUES, _SWEEP_ROWS = 2**21, (2**12, 2**14)
_JUDGED_ROWS = 2400
_CLEAR_MARGIN, _SAMPLING_ERROR, _FAIR_SILHOUETTE = 0.06, 0.015, 0.4
_DOMINANT_SHARE, _LOPSIDED_SILHOUETTE = 0.9, 0.8


@dataclass(frozen=True)
class KChoice(SizedByFields):
    k: int
    reason: str
    counts: Array
    inertias: Array
    silhouettes: Array
    """With `inertias`, one for each of `counts`, estimated from a sample."""

    @property
    def curves(self) -> dict[str, Array]:
        return {"counts": self.counts, "inertias": self.inertias, "silhouettes": self.silhouettes}


@dataclass(frozen=True)
class _Outcome:
    count: int
    inertia: float
    largest_share: float
    labels: Array
    """Of the judged rows."""


def choose_k_for_kmeans(
    blocks: Blocks[Block], reference: CoresetReference, low: int, high: int, metric: Metric, seed: int
) -> KChoice:
    check_cluster_count(low, reference.n_rows)
    counts = _counts(low, min(high, max(low, reference.n_rows - 1)))
    check_cluster_count(counts[-1], reference.n_rows)
    n_draws = max(int(np.clip(_SWEEP_VALUES // reference.centres.shape[1], *_SWEEP_ROWS)), 16 * counts[-1])
    rng = np.random.default_rng([seed, 1])
    return run_on_coreset(
        blocks, reference, math.inf if reference.n_rows <= 2 * n_draws else n_draws, rng, _sweep, counts, metric
    )


def choose_k_for_hierarchy(tree: Hierarchy, metric: Metric, low: int, high: int, seed: int) -> KChoice:
    rng, leaves, sizes = np.random.default_rng(seed), tree.leaves - tree.leaves[0], tree.sizes
    judged = weighted_sample_indices(sizes, _JUDGED_ROWS, rng)
    outcomes = []
    low = min(low, tree.max_clusters)
    for count in _counts(low, min(high, tree.max_clusters, max(low, len(leaves) - 1))):
        groups = tree.cut(count)
        mass = np.bincount(groups, sizes)
        offsets = leaves - divide_or_zero(group_sums(leaves, sizes, groups, len(mass)), mass[:, None])[groups]
        outcomes.append(_Outcome(count, sizes @ np.sum(offsets**2, axis=1), mass.max() / mass.sum(), groups[judged]))
    fair = np.maximum(sizes[judged], sizes.sum() / _JUDGED_ROWS if len(judged) < len(sizes) else 0)
    return _decide(outcomes, tree.leaves[judged], fair, metric, rng)


def _counts(low: int, high: int) -> list[int]:
    if high - low < _MOST_COUNTS:
        return list(range(low, high + 1))
    return np.unique(np.geomspace(low, high, _MOST_COUNTS).round().astype(int)).tolist()  # type: ignore[no-any-return]


def _sweep(sample: Coreset, rng: np.random.Generator, counts: Sequence[int], metric: Metric) -> KChoice:
    judged = sample.thinned(max(_JUDGED_ROWS, 4 * counts[-1]), always=True)
    outcomes = [
        _Outcome(
            len(lloyd_stats.centres),
            lloyd_stats.next_inertia,
            lloyd_stats.mass.max() / lloyd_stats.mass.sum(),
            _labels(judged.rows, lloyd_stats),
        )
        for lloyd_stats in _grow(sample.as_blocks(counts[-1]), counts, metric, rng)
    ]
    return _decide(outcomes, judged.rows, judged.importance_weights, metric, rng)


def _grow(
    blocks: Blocks[Block], counts: Sequence[int], metric: Metric, rng: np.random.Generator
) -> Iterator[LloydStats]:
    """Each clustering starts from the one before, with its most divisible clusters split."""
    points, lloyd_stats = batched_k_means_plus_plus(blocks, None, counts[0], rng), None
    for count in counts:
        if lloyd_stats:
            if lloyd_stats.next_inertia == 0:
                return
            points = batched_k_means_plus_plus(
                blocks, split_best(blocks, lloyd_stats, count - len(lloyd_stats.centres), rng), count, rng
            )
        points = metric.distinct_centres(metric.centres_from(points))
        if lloyd_stats and len(points) <= len(lloyd_stats.centres):
            return
        lloyd_stats = lloyd_pass(blocks, points, metric)
        lloyd_stats = relocate(
            blocks, overrelaxed_lloyd(blocks, lloyd_stats, 6, 1e-3)[0], 8 if count > counts[0] else 40, rng, min_moves=2
        )
        yield (lloyd_stats := overrelaxed_lloyd(blocks, lloyd_stats, 10, 2e-4)[0])


def _labels(rows: Array, lloyd_stats: LloydStats) -> Array:
    return nearest_labels(rows, pack_centres(lloyd_stats.means))


def _silhouettes(rows: Array, weights: Array, labellings: Sequence[Array], metric: Metric) -> Array:
    """The mean silhouette of each labelling, from one pass over all pairs."""
    # Rows on which all the labellings agree can be summed together.
    kinds, codes = np.unique(np.array(labellings).T, axis=0, return_inverse=True)
    order, sums = np.argsort(codes, kind="stable"), np.zeros((len(rows), len(kinds)))
    add_sums(rows, rows[order], weights[order], codes[order], metric, sums)
    means = []
    for labels, merged in zip(labellings, kinds.T, strict=True):
        mass = np.bincount(labels, weights)
        values = silhouettes_from(sums @ (merged[:, None] == np.arange(len(mass))), labels, weights, mass)
        means.append(np.average(values, weights=weights))
    return np.array(means)


def _without_structure(rows: Array, weights: Array, count: int, rng: np.random.Generator) -> float:
    """The silhouette that k-means gets on evenly spread rows with the same principal variances."""
    centred = (rows - np.average(rows, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    spreads = np.linalg.svd(centred[:1024], compute_uv=False)
    even = rng.uniform(-1, 1, (max(min(len(rows), _JUDGED_ROWS), count), len(spreads))) * spreads
    (lloyd_stats,) = _grow(from_numpy(even), [count], EUCLIDEAN, rng)
    return float(_silhouettes(even, np.ones(len(even)), [_labels(even, lloyd_stats)], EUCLIDEAN)[0])


def _decide(outcomes: list[_Outcome], rows: Array, weights: Array, metric: Metric, rng: np.random.Generator) -> KChoice:
    counts, inertias = np.array([own.count for own in outcomes]), np.array([own.inertia for own in outcomes])
    silhouettes = _silhouettes(rows, weights, [own.labels for own in outcomes], metric)
    # Splitting off a few outliers scores well, but is no answer unless they truly stand apart.
    lopsided = np.array([own.largest_share >= _DOMINANT_SHARE for own in outcomes]) & (
        silhouettes < _LOPSIDED_SILHOUETTE
    )
    best = int(np.argmax(silhouettes - 2 * lopsided))
    span, peak = f"from {counts[0]} to {counts[-1]}", f"{silhouettes[best]:.2f}"
    if len(counts) == 1 or inertias[best] <= 1e-12 * inertias[0]:
        best, reason = (
            (0, "it is the only count possible")
            if len(counts) == 1
            else (best, "the rows hold so many distinct values")
        )
    elif silhouettes[best] < _clear_above(chance := _without_structure(rows, weights, counts[best], rng)):
        best = _elbow(counts, inertias, lopsided)
        reason = f"it is the elbow {span}; the best silhouette, {peak}, is not clearly above "
        reason += f"the {chance:.2f} of structureless data"
    elif len(counts) > 2 and _has_no_peak(silhouettes, best):
        best = _elbow(counts, inertias, lopsided)
        reason = f"it is the elbow {span}; the silhouette is still rising, or level, at the end of that range"
    else:
        reason = f"it has the best silhouette {span}: {peak}, against {chance:.2f} for structureless data"
    return KChoice(int(counts[best]), reason, counts, inertias, silhouettes)


def _has_no_peak(silhouettes: Array, best: int) -> bool:
    """Whether the best is at the end of the range, or on a plateau that reaches it, where sampling picks the best."""
    last = len(silhouettes) - 1 - len(silhouettes) // 12
    is_level = 2 * best > len(silhouettes) and silhouettes[last:].max() >= silhouettes[best] - _SAMPLING_ERROR
    return bool(best >= last or (is_level and silhouettes[best] < _FAIR_SILHOUETTE))


def _clear_above(chance: float) -> float:
    """Skew alone lifts a low silhouette by half, so a low one must nearly double that of chance."""
    return max(chance + _CLEAR_MARGIN, min(1.8 * chance, 0.35))


def _elbow(counts: Array, inertias: Array, lopsided: Array) -> int:
    """The point farthest below the chord; of several that sampling cannot tell apart, the middle one."""
    depths = np.interp(counts, counts[[0, -1]], inertias[[0, -1]]) - inertias
    depths -= 2 * inertias.max() * lopsided
    deepest = np.flatnonzero(depths >= depths.max() - 0.02 * abs(depths.max()))
    return int(deepest[(len(deepest) - 1) // 2])
