"""Choosing the number of clusters: by the silhouette where structure is clear, and else by the elbow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.agglomerative import Hierarchy
from shoalwork.algorithms.cluster.kmeans.fit import check_cluster_count
from shoalwork.algorithms.cluster.kmeans.init import batched_k_means_plus_plus, weighted_sample_indices
from shoalwork.algorithms.cluster.kmeans.lloyd import LloydStats, lloyd_pass, overrelaxed_lloyd
from shoalwork.algorithms.cluster.kmeans.relocation import relocate_centres, split_best_clusters
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.algorithms.metrics.silhouette import add_group_distance_sums, silhouettes_from_sums
from shoalwork.algorithms.sampling.coreset import Coreset, CoresetReference, run_on_coreset
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.groups import group_sums
from shoalwork.kernels.nearest import nearest_labels, pack_centres

_MAX_COUNTS = 64
_SWEEP_VALUES, _SWEEP_ROWS = 2**21, (2**12, 2**14)
_SCORED_ROWS = 2400
_CLEAR_MARGIN, _SAMPLING_ERROR, _FAIR_SILHOUETTE = 0.06, 0.015, 0.4
_DOMINANT_FRACTION, _LOPSIDED_SILHOUETTE = 0.9, 0.8


@dataclass(frozen=True)
class KChoice(SizedByFields):
    """The number of clusters that `choose_k` suggests, and the curves that it was read from.

    Attributes
    ----------
    k : int
        The suggested number of clusters, which is one of `counts`.
    reason : str
        Why it was chosen, as a clause that can follow "because".
    counts : ndarray of shape (n_counts,)
        The numbers of clusters that were tried, in ascending order. A wide range is covered by at most 64, spaced
        geometrically. They stop early if the distinct rows run out.
    inertias : ndarray of shape (n_counts,)
        For each count, the weighted sum of the rows' squared distances to their centres. On a large table it is
        estimated from a sample.
    silhouettes : ndarray of shape (n_counts,)
        For each count, the mean silhouette, from -1 to 1, of a sample of the rows.
    """

    k: int
    reason: str
    counts: Array
    inertias: Array
    silhouettes: Array

    @property
    def curves(self) -> dict[str, Array]:
        """`counts`, `inertias` and `silhouettes`, by name."""
        return {"counts": self.counts, "inertias": self.inertias, "silhouettes": self.silhouettes}


@dataclass(frozen=True)
class _Candidate:
    """The clustering for one of the counts that are tried."""

    n_clusters: int
    inertia: float
    largest_fraction: float
    """The largest cluster's fraction of the total weight."""
    labels: Array
    """`(n_scored,)`: the clusters of the rows on which silhouettes are scored."""


def choose_k_for_kmeans(
    blocks: Blocks[Block], reference: CoresetReference, min_k: int, max_k: int, metric: Metric, seed: int
) -> KChoice:
    """Choose a number of clusters from `min_k` to `max_k`, inclusive, by running k-means on one coreset."""
    check_cluster_count(min_k, reference.n_rows)
    counts = counts_to_try(min_k, min(max_k, max(min_k, reference.n_rows - 1)))
    check_cluster_count(counts[-1], reference.n_rows)
    n_draws = max(int(np.clip(_SWEEP_VALUES // reference.centres.shape[1], *_SWEEP_ROWS)), 16 * counts[-1])
    rng = np.random.default_rng([seed, 1])
    return run_on_coreset(
        blocks, reference, math.inf if reference.n_rows <= 2 * n_draws else n_draws, rng, _sweep, counts, metric
    )


def choose_k_for_hierarchy(hierarchy: Hierarchy, metric: Metric, min_k: int, max_k: int, seed: int) -> KChoice:
    """Choose a number of clusters from `min_k` to `max_k`, inclusive, by scoring the hierarchy's cuts on its leaves."""
    rng, leaves, sizes = np.random.default_rng(seed), hierarchy.leaves - hierarchy.leaves[0], hierarchy.sizes
    scored = weighted_sample_indices(sizes, _SCORED_ROWS, rng)
    candidates = []
    min_k = min(min_k, hierarchy.max_clusters)
    for n_clusters in counts_to_try(min_k, min(max_k, hierarchy.max_clusters, max(min_k, len(leaves) - 1))):
        labels = hierarchy.cut(n_clusters)
        mass = np.bincount(labels, sizes)
        residuals = leaves - divide_or_zero(group_sums(leaves, sizes, labels, len(mass)), mass[:, None])[labels]
        candidates.append(
            _Candidate(n_clusters, sizes @ np.sum(residuals**2, axis=1), mass.max() / mass.sum(), labels[scored])
        )
    scored_weights = np.maximum(sizes[scored], sizes.sum() / _SCORED_ROWS if len(scored) < len(sizes) else 0)
    return _choose_among(candidates, hierarchy.leaves[scored], scored_weights, metric, rng)


def counts_to_try(low: int, high: int) -> list[int]:
    """Every count from `low` to `high` or, if those are too many, some that are spaced geometrically."""
    if high - low < _MAX_COUNTS:
        return list(range(low, high + 1))
    return np.unique(np.geomspace(low, high, _MAX_COUNTS).round().astype(int)).tolist()  # type: ignore[no-any-return]


def _sweep(coreset: Coreset, rng: np.random.Generator, counts: Sequence[int], metric: Metric) -> KChoice:
    """Cluster the coreset into each of `counts`, and choose among the results."""
    scored = coreset.thinned(max(_SCORED_ROWS, 4 * counts[-1]), always=True)
    candidates = [
        _Candidate(
            len(stats.centres),
            stats.next_inertia,
            stats.mass.max() / stats.mass.sum(),
            _nearest_mean_labels(scored.rows, stats),
        )
        for stats in _grow_clusterings(coreset.as_blocks(counts[-1]), counts, metric, rng)
    ]
    return _choose_among(candidates, scored.rows, scored.importance_weights, metric, rng)


def _grow_clusterings(
    blocks: Blocks[Block], counts: Sequence[int], metric: Metric, rng: np.random.Generator
) -> Iterator[LloydStats]:
    """Yield a clustering for each of `counts`, until the distinct rows run out.

    Each starts from the one before, with its most divisible clusters split.
    """
    centres, stats = batched_k_means_plus_plus(blocks, None, counts[0], rng), None
    for n_clusters in counts:
        if stats:
            if stats.next_inertia == 0:
                return
            centres = batched_k_means_plus_plus(
                blocks, split_best_clusters(blocks, stats, n_clusters - len(stats.centres), rng), n_clusters, rng
            )
        centres = metric.distinct_centres(metric.centres_from(centres))
        if stats and len(centres) <= len(stats.centres):
            return
        stats = lloyd_pass(blocks, centres, metric)
        stats = relocate_centres(
            blocks, overrelaxed_lloyd(blocks, stats, 6, 1e-3)[0], 8 if n_clusters > counts[0] else 40, rng, min_moves=2
        )
        yield (stats := overrelaxed_lloyd(blocks, stats, 10, 2e-4)[0])


def _nearest_mean_labels(rows: Array, stats: LloydStats) -> Array:
    return nearest_labels(rows, pack_centres(stats.means))


def _mean_silhouettes(rows: Array, weights: Array, labellings: Sequence[Array], metric: Metric) -> Array:
    """Return the mean silhouette of each labelling, from one pass over all pairs of rows."""
    # Rows on which all the labellings agree can be summed together.
    combinations, inverse = np.unique(np.array(labellings).T, axis=0, return_inverse=True)
    order, sums = np.argsort(inverse, kind="stable"), np.zeros((len(rows), len(combinations)))
    add_group_distance_sums(rows, rows[order], weights[order], inverse[order], metric, sums)
    means = []
    for labels, combination_labels in zip(labellings, combinations.T, strict=True):
        mass = np.bincount(labels, weights)
        values = silhouettes_from_sums(
            sums @ (combination_labels[:, None] == np.arange(len(mass))), labels, weights, mass
        )
        means.append(np.average(values, weights=weights))
    return np.array(means)


def _null_silhouette(rows: Array, weights: Array, n_clusters: int, rng: np.random.Generator) -> float:
    """Return the silhouette that k-means gets on uniform random rows with the same principal variances."""
    centred = (rows - np.average(rows, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    scales = np.linalg.svd(centred[:1024], compute_uv=False)
    uniform = rng.uniform(-1, 1, (max(min(len(rows), _SCORED_ROWS), n_clusters), len(scales))) * scales
    (stats,) = _grow_clusterings(from_numpy(uniform), [n_clusters], EUCLIDEAN, rng)
    return float(
        _mean_silhouettes(uniform, np.ones(len(uniform)), [_nearest_mean_labels(uniform, stats)], EUCLIDEAN)[0]
    )


def _choose_among(
    candidates: list[_Candidate], rows: Array, weights: Array, metric: Metric, rng: np.random.Generator
) -> KChoice:
    """Take the best silhouette if it is a clear peak, and else the elbow. `rows` are those that were labelled."""
    counts, inertias = (
        np.array([each.n_clusters for each in candidates]),
        np.array([each.inertia for each in candidates]),
    )
    silhouettes = _mean_silhouettes(rows, weights, [each.labels for each in candidates], metric)
    # Splitting off a few outliers scores well, but is no answer unless they truly stand apart.
    lopsided = np.array([each.largest_fraction >= _DOMINANT_FRACTION for each in candidates]) & (
        silhouettes < _LOPSIDED_SILHOUETTE
    )
    best = int(np.argmax(silhouettes - 2 * lopsided))
    range_text, peak_text = f"from {counts[0]} to {counts[-1]}", f"{silhouettes[best]:.2f}"
    if len(counts) == 1 or inertias[best] <= 1e-12 * inertias[0]:
        best, reason = (
            (0, "it is the only count possible")
            if len(counts) == 1
            else (best, "the rows hold so many distinct values")
        )
    elif silhouettes[best] < _silhouette_threshold(baseline := _null_silhouette(rows, weights, counts[best], rng)):
        best = _elbow(counts, inertias, lopsided)
        reason = f"it is the elbow {range_text}; the best silhouette, {peak_text}, is not clearly above "
        reason += f"the {baseline:.2f} of structureless data"
    elif len(counts) > 2 and _has_no_peak(silhouettes, best):
        best = _elbow(counts, inertias, lopsided)
        reason = f"it is the elbow {range_text}; the silhouette is still rising, or level, at the end of that range"
    else:
        reason = f"it has the best silhouette {range_text}: {peak_text}, against {baseline:.2f} for structureless data"
    return KChoice(int(counts[best]), reason, counts, inertias, silhouettes)


def _has_no_peak(silhouettes: Array, best: int) -> bool:
    """Whether the best is at the end of the range, or on a plateau that reaches it, where sampling picks the best."""
    last = len(silhouettes) - 1 - len(silhouettes) // 12
    is_level = 2 * best > len(silhouettes) and silhouettes[last:].max() >= silhouettes[best] - _SAMPLING_ERROR
    return bool(best >= last or (is_level and silhouettes[best] < _FAIR_SILHOUETTE))


def _silhouette_threshold(baseline: float) -> float:
    """Return the least silhouette that is clearly above `baseline`, that of structureless data.

    Skew alone lifts a low silhouette by half, so a low one must be nearly double the baseline.
    """
    return max(baseline + _CLEAR_MARGIN, min(1.8 * baseline, 0.35))


def _elbow(counts: Array, inertias: Array, lopsided: Array) -> int:
    """Return the index of the inertia farthest below the chord; of several that sampling cannot rank, the middle."""
    depths = np.interp(counts, counts[[0, -1]], inertias[[0, -1]]) - inertias
    depths -= 2 * inertias.max() * lopsided
    deepest = np.flatnonzero(depths >= depths.max() - 0.02 * abs(depths.max()))
    return int(deepest[(len(deepest) - 1) // 2])
