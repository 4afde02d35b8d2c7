"""Choosing the number of clusters: by the silhouette where structure is clear, and else by the elbow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster import GIANT_SHARE
from shoalwork.algorithms.cluster.agglomerative import Hierarchy
from shoalwork.algorithms.cluster.kmeans.growing import grow_clusterings, nearest_mean_labels
from shoalwork.algorithms.cluster.kmeans.init import weighted_sample_indices
from shoalwork.algorithms.metrics.distance import EUCLIDEAN, Metric
from shoalwork.algorithms.metrics.silhouette import add_group_distance_sums, silhouettes_from_sums
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.groups import group_sums

_MAX_COUNTS, _MAX_CLEAR_COUNT = 64, 8
SCORED_ROWS = 2400
_CLEAR_MARGIN, _SAMPLING_ERROR, _FAIR_SILHOUETTE = 0.06, 0.015, 0.4
_FALL_AFTER_PEAK = 0.87
_LOPSIDED_SILHOUETTE = 0.8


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
    agreements : ndarray of shape (n_counts,) or None
        For each count, the adjusted Rand index with the communities of the rows' neighbour graph, if those were used.
    has_real_groups : bool
        False if structureless rows would cluster as well. `k` then only divides the rows.
    is_elbow : bool
        Whether no count stood out, so that `k` was read from the inertias.
    """

    k: int
    reason: str
    counts: Array
    inertias: Array
    silhouettes: Array
    agreements: Array | None = None
    has_real_groups: bool = True
    is_elbow: bool = False

    @property
    def is_sharp_peak(self) -> bool:
        """Whether `k` is a peak of the silhouette, which has clearly fallen by twice `k` or by the last count."""
        at_k, after = np.interp([self.k, 2 * self.k], self.counts, self.silhouettes)
        return not self.is_elbow and bool(after < _FALL_AFTER_PEAK * at_k)

    @property
    def curves(self) -> dict[str, Array]:
        """`counts` and the curves that were computed for them, by name."""
        curves = {"counts": self.counts, "inertias": self.inertias, "silhouettes": self.silhouettes}
        return curves if self.agreements is None else curves | {"agreements": self.agreements}


@dataclass(frozen=True)
class Candidate:
    """The clustering for one of the counts that are tried."""

    n_clusters: int
    inertia: float
    largest_fraction: float
    """The largest cluster's fraction of the total weight."""
    silhouette: float


def choose_k_for_hierarchy(hierarchy: Hierarchy, metric: Metric, min_k: int, max_k: int, seed: int) -> KChoice:
    """Choose a number of clusters from `min_k` to `max_k`, inclusive, by scoring the hierarchy's cuts on its leaves."""
    rng, leaves, sizes = np.random.default_rng(seed), hierarchy.leaves - hierarchy.leaves[0], hierarchy.sizes
    scored = weighted_sample_indices(sizes, SCORED_ROWS, rng)
    measures, labellings = [], []
    min_k = min(min_k, hierarchy.max_clusters)
    for n_clusters in counts_to_try(min_k, min(max_k, hierarchy.max_clusters, max(min_k, len(leaves) - 1))):
        labels = hierarchy.cut(n_clusters)
        mass = np.bincount(labels, sizes)
        residuals = leaves - divide_or_zero(group_sums(leaves, sizes, labels, len(mass)), mass[:, None])[labels]
        measures.append((n_clusters, sizes @ np.sum(residuals**2, axis=1), mass.max() / mass.sum()))
        labellings.append(labels[scored])
    rows = hierarchy.leaves[scored]
    weights = np.maximum(sizes[scored], sizes.sum() / SCORED_ROWS if len(scored) < len(sizes) else 0)
    silhouettes = mean_silhouettes(rows, weights, labellings, metric)
    candidates = [Candidate(*measure, silhouette) for measure, silhouette in zip(measures, silhouettes, strict=True)]
    return choose_among(candidates, rows, weights, rng)


def counts_to_try(low: int, high: int) -> list[int]:
    """Every count from `low` to `high` or, if those are too many, some that are spaced geometrically."""
    if high - low < _MAX_COUNTS:
        return list(range(low, high + 1))
    return np.unique(np.geomspace(low, high, _MAX_COUNTS).round().astype(int)).tolist()  # type: ignore[no-any-return]


def mean_silhouettes(rows: Array, weights: Array, labellings: Sequence[Array], metric: Metric) -> Array:
    """Return the mean silhouette of each labelling, from one pass over all pairs of rows."""
    if not labellings:
        return np.empty(0)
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
    uniform = rng.uniform(-1, 1, (max(min(len(rows), SCORED_ROWS), n_clusters), len(scales))) * scales
    (stats,) = grow_clusterings(from_numpy(uniform), [n_clusters], EUCLIDEAN, rng)
    return float(mean_silhouettes(uniform, np.ones(len(uniform)), [nearest_mean_labels(uniform, stats)], EUCLIDEAN)[0])


def choose_among(candidates: list[Candidate], rows: Array, weights: Array, rng: np.random.Generator) -> KChoice:
    """Take the best silhouette if it is a clear peak, and else the elbow. `rows` are those that were scored."""
    counts, inertias = (
        np.array([each.n_clusters for each in candidates]),
        np.array([each.inertia for each in candidates]),
    )
    silhouettes, is_real, is_elbow = np.array([each.silhouette for each in candidates]), True, False
    # Splitting off a few outliers scores well, but is no answer unless they truly stand apart.
    lopsided = np.array([each.largest_fraction >= GIANT_SHARE for each in candidates]) & (
        silhouettes < _LOPSIDED_SILHOUETTE
    )
    best, baseline = _best_above_baseline(silhouettes - 2 * lopsided, counts, rows, weights, rng)
    range_text, peak_text = f"from {counts[0]} to {counts[-1]}", f"{silhouettes[best]:.2f}"
    if len(counts) == 1 or inertias[best] <= 1e-12 * inertias[0]:
        best, reason = (
            (0, "it is the only count possible")
            if len(counts) == 1
            else (best, "the rows hold so many distinct values")
        )
    elif silhouettes[best] < _silhouette_threshold(baseline):
        best, is_real, is_elbow = _elbow(counts, inertias, lopsided), False, True
        reason = f"it is the elbow {range_text}; the best silhouette, {peak_text}, is not clearly above "
        reason += f"the {baseline:.2f} of structureless data"
    elif len(counts) > 2 and _has_no_peak(silhouettes, best):
        best, is_elbow = _elbow(counts, inertias, lopsided), True
        reason = f"it is the elbow {range_text}; the silhouette is still rising, or level, at the end of that range"
    else:
        reason = f"it has the best silhouette {range_text}: {peak_text}, against {baseline:.2f} for structureless data"
    return KChoice(int(counts[best]), reason, counts, inertias, silhouettes, None, is_real, is_elbow)


def has_clear_silhouette(rows: Array, rng: np.random.Generator) -> bool:
    """Whether k-means finds a few clusters in these distinct rows that are clearly better than structureless data's."""
    counts, weights = np.arange(2, min(_MAX_CLEAR_COUNT, len(rows) // 2) + 1), np.ones(len(rows))
    fits = grow_clusterings(from_numpy(rows), counts.tolist(), EUCLIDEAN, rng)
    silhouettes = mean_silhouettes(rows, weights, [nearest_mean_labels(rows, fit) for fit in fits], EUCLIDEAN)
    best, baseline = _best_above_baseline(silhouettes, counts, rows, weights, rng)
    return bool(silhouettes[best] >= _silhouette_threshold(baseline) + 0.5 / len(rows) ** 0.5)


def _best_above_baseline(
    silhouettes: Array, counts: Array, rows: Array, weights: Array, rng: np.random.Generator
) -> tuple[int, float]:
    """Return the index of the best silhouette, and that of structureless data for its count.

    If it is not clearly above that but the runner-up is, and sampling cannot rank the two, the runner-up is returned.
    """
    ranked = np.argsort(-silhouettes, kind="stable")[:2]
    tried = []
    for index in ranked[silhouettes[ranked] >= silhouettes[ranked[0]] - _SAMPLING_ERROR].tolist():
        tried.append((index, _null_silhouette(rows, weights, counts[index], rng)))
        if silhouettes[index] >= _silhouette_threshold(tried[-1][1]):
            return tried[-1]
    return tried[0]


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
