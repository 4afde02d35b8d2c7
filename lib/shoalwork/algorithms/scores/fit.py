"""Fitting an `OutlierModel` to a stratified sample. The oddest rows are trimmed, lest they excuse themselves."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shoalwork.algorithms.metrics.agreement import Contingency
from shoalwork.algorithms.sampling.stratified import MIN_AVERAGED_ROWS, StratifiedSample, resampled
from shoalwork.algorithms.scores.outlier_model import OutlierModel
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.kernels.arrays import EMPTY, Array
from shoalwork.kernels.groups import group_sums
from shoalwork.kernels.nearest import assign, pack_centres

_MAX_COVARIANCE_FEATURES = 128
_FIT_ROWS, _FIT_ROWS_PER_CLUSTER = 6000, 150
_HOLD_OUT_EVERY = 6
_LANDMARKS, _LANDMARK_VALUES, _EMBEDDING_LANDMARKS = (32, 128), 384, 160
_MAX_LANDMARKS, _MIN_ROWS_PER_LANDMARK = 256, 30
_ROUNDS, _SEEDING_ROUNDS = 4, 2
_MAX_PLAIN_SEED_FEATURES = 32
_RARITY_PENALTY = 0.3
_TRIMMED_SHARE, _MIN_KEPT_SHARE = 0.05, 0.7
_TINY_SHARE, _TINY_ROWS, _TINY_RATIO = 0.01, 20, 0.1
_MIN_SPREAD_RATIO, _MIN_VARIANCE_RATIO = 1e-3, 5e-3
_LEVELS = np.append(np.linspace(0, 0.99, 100), 1 - np.geomspace(1e-2, 1e-6, 33)[1:])


class FittedClusters(NamedTuple):
    """What is known of the clusters from the whole table."""

    mass: Array
    means: Array | None
    """`(n_clusters, n_features)`, unless they are known only in another space."""
    are_compact: bool
    """Whether each is the rows that are nearest to its centre."""
    are_topics: bool
    """Whether the rows are embeddings. Their distances mean the same everywhere, so a loose cluster is not excused."""


def fit_outlier_model(rows: Array, sample: StratifiedSample, known: FittedClusters) -> tuple[OutlierModel, Array]:
    """Fit the model to the scaled `rows` of `sample`, and find how odd the table's rows are.

    Also return each row's landmark.
    """
    mass = known.mass
    n_rows = np.bincount(sample.labels + 1, 1 / np.minimum(sample.probabilities, 1), len(mass) + 1)[1:]
    is_fitted = np.append(~_are_tiny(mass, n_rows), False)[sample.labels]
    is_fitted |= not is_fitted.any()
    if (sample.probabilities < 1).any() and is_fitted.sum() > _HOLD_OUT_EVERY:
        is_fitted[np.flatnonzero(is_fitted)[::_HOLD_OUT_EVERY]] = False
    target = max(_FIT_ROWS, _FIT_ROWS_PER_CLUSTER * min(len(mass), _MAX_LANDMARKS))
    fitted, weights = np.flatnonzero(is_fitted), sample.importance_weights[is_fitted]
    if len(fitted) > target:
        fitted, weights = np.unique(resampled(sample.importance_weights * is_fitted, target), return_counts=True)
    model = _fit(rows[fitted], sample.labels[fitted], weights / weights.mean(), known)
    nearest, oddness = model.oddness(rows, sample.labels)
    return _calibrated(model, oddness, sample, fitted), nearest


def _are_tiny(mass: Array, n_rows: Array) -> Array:
    """Which clusters are too small to count as usual. Together they hold no more than the trimmed share."""
    if not mass.any():
        return np.ones(len(mass), bool)
    is_rare = (mass < _TINY_SHARE * mass.sum()) | (n_rows < _TINY_ROWS)
    largest = min(_TINY_RATIO * _quantile(mass, mass, 0.5), _quantile(mass, mass, _TRIMMED_SHARE))
    return np.asarray(is_rare & (mass < largest))


def _fit(rows: Array, labels: Array, weights: Array, known: FittedClusters) -> OutlierModel:
    clusters, labels = np.unique(labels, return_inverse=True)
    is_all_noise = clusters[0] < 0
    means = _means(rows, weights, labels) if known.means is None or is_all_noise else known.means[clusters]
    mass = np.bincount(labels, weights) if is_all_noise else known.mass[clusters]
    n_wanted = _EMBEDDING_LANDMARKS if known.are_topics else np.clip(_LANDMARK_VALUES // rows.shape[1], *_LANDMARKS)
    n_landmarks = min(max(min(n_wanted, len(rows) // _MIN_ROWS_PER_LANDMARK), len(clusters)), _MAX_LANDMARKS)
    largest = np.argsort(-mass, kind="stable")[:n_landmarks]
    # The means of many compact clusters are as fine as is needed, and a sample would only blur them.
    uses_means = (known.are_compact or known.are_topics) and 2 * len(clusters) > n_landmarks
    landmarks = means[largest] if uses_means else _refined(means[largest], n_landmarks, rows, labels, weights, known)
    cells = _Cells.of(rows, labels, weights, landmarks, known.are_topics)
    used = np.unique(cells.nearest)
    owners, groups = np.unique(cells.owners[used], return_inverse=True)
    spreads, penalties, own = cells.spreads.take(owners, mode="clip"), EMPTY, np.empty(0, np.int32)
    shapes = np.empty((0, rows.shape[1])), np.empty((0, 0, 0))
    if known.are_topics:  # as in a mixture, a rare topic makes its rows less likely
        mass = (mass[largest] if uses_means else np.bincount(cells.nearest, weights))[used]
        penalties = _RARITY_PENALTY * spreads[0] * np.log(np.maximum(np.median(mass) / mass, 1))
    elif rows.shape[1] <= _MAX_COVARIANCE_FEATURES:
        shapes = _shapes(rows, cells.kept + 1e-12 * weights, np.searchsorted(owners, cells.owners[cells.nearest]))
    if uses_means and known.are_compact:
        own = np.full(len(known.mass) + 1, -1, np.int32)
        own[clusters[largest[used]]] = np.arange(len(used))
    return OutlierModel(
        landmarks[used], penalties, groups.astype(np.int32), clusters[owners], own, spreads, *shapes, EMPTY, EMPTY
    )


def _refined(
    landmarks: Array, n_landmarks: int, rows: Array, labels: Array, weights: Array, known: FittedClusters
) -> Array:
    """Run a few rounds of trimmed k-means from `landmarks`, and add more of them on the way."""
    for round_ in range(_ROUNDS):
        cells = _Cells.of(rows, labels, weights, landmarks, known.are_topics)
        means, is_usual = _means(rows, cells.kept, cells.nearest), cells.are_usual(weights)
        landmarks = means[is_usual] if is_usual.any() else np.average(rows, 0, cells.kept)[None]
        n_seeds = (n_landmarks - len(landmarks)) // (_SEEDING_ROUNDS - round_) if round_ < _SEEDING_ROUNDS else 0
        if n_seeds and (chances := cells.kept * cells.relative).any():  # as in k-means++
            seeds = np.unique(resampled(chances, n_seeds))
            # In many dimensions, no other row would be as near to a seed as to a mean.
            pull = 0.75 if rows.shape[1] > _MAX_PLAIN_SEED_FEATURES else 0.0
            landmarks = np.vstack((landmarks, (1 - pull) * rows[seeds] + pull * means[cells.nearest[seeds]]))
    return landmarks


class _Cells(NamedTuple):
    """The rows, divided among the landmarks."""

    nearest: Array
    owners: Array
    """Each landmark's cluster: that of most of its rows."""
    spreads: Array
    """Each cluster's usual squared distance, or one for them all."""
    relative: Array
    """Each row's squared distance over that."""
    kept: Array
    """The rows' weights, with 0 for those that are trimmed."""

    @classmethod
    def of(cls, rows: Array, labels: Array, weights: Array, landmarks: Array, is_embedding: bool) -> _Cells:
        nearest, squares, _ = assign(rows, pack_centres(landmarks))
        owners = Contingency.of(nearest, labels, weights).majorities()
        spreads = _spreads(squares, weights, np.zeros_like(nearest) if is_embedding else owners[nearest])
        relative = squares / spreads.take(owners[nearest], mode="clip")
        # No embedding lies far enough out to drag a mean, and trimming would only cost a loose topic its landmark.
        limit = np.inf if is_embedding else _quantile(relative, weights, 1 - _TRIMMED_SHARE)
        return cls(nearest, owners, spreads, relative, weights * (relative <= limit))

    def are_usual(self, weights: Array) -> Array:
        """Which landmarks to keep: not those whose rows are few, or are often trimmed."""
        is_large = np.bincount(self.nearest, self.kept > 0) >= MIN_AVERAGED_ROWS
        return is_large & (np.bincount(self.nearest, self.kept) > _MIN_KEPT_SHARE * np.bincount(self.nearest, weights))


def _spreads(squares: Array, weights: Array, groups: Array) -> Array:
    """Each group's mean of `squares`, in which the largest are capped. It is over 0, though a group's rows be equal."""
    spreads, mass = np.full(groups.max() + 1, np.inf), np.bincount(groups, weights)
    for _ in range(4):
        spreads = divide_or_zero(np.bincount(groups, weights * np.minimum(squares, 4 * spreads[groups])), mass)
    return np.maximum(spreads, _MIN_SPREAD_RATIO * np.average(spreads, weights=mass) or 1e-12)


def _shapes(rows: Array, weights: Array, groups: Array) -> tuple[Array, Array]:
    """Return each group's mean and whitening. The covariance of few rows is drawn towards its diagonal."""
    means, n_features = _means(rows, weights, groups), rows.shape[1]
    overall = np.average((rows - np.average(rows, 0, weights)) ** 2, 0, weights)
    overall = np.where(overall > 1e-12 * overall.max(), overall, overall.max() or 1.0)
    whitening, squares = np.empty((len(means), n_features, n_features)), np.empty(len(rows))
    for group, mean in enumerate(means):
        members = np.flatnonzero(groups == group)
        offsets, shares = rows[members] - mean, weights[members] / weights[members].sum()
        covariance, trust = (offsets.T * shares) @ offsets, len(members) / (len(members) + n_features)
        variances = covariance.diagonal()
        floor = _MIN_VARIANCE_RATIO * overall * max(np.mean(variances / overall), 1e-6)
        covariance = trust * covariance + np.diag((1 - trust) * variances + floor)
        whitening[group] = np.linalg.inv(np.linalg.cholesky(covariance)).T
        squares[members] = np.sum((offsets @ whitening[group]) ** 2, axis=1)
    return means, whitening / np.sqrt(np.maximum(_spreads(squares, weights, groups), 0.1))[:, None, None]


def _calibrated(model: OutlierModel, oddness: Array, sample: StratifiedSample, fitted: Array) -> OutlierModel:
    """Add the distribution of the table's oddness.

    The `fitted` rows seem less odd than they would otherwise, so the others stand for the rows that were not sampled.
    """
    weights, strata = sample.importance_weights.copy(), sample.labels + 1
    weights[fitted] = 0
    unsampled = np.bincount(strata, sample.importance_weights) - np.bincount(
        strata[fitted], sample.weights[fitted], strata.max() + 1
    )
    held_out = np.bincount(strata, weights)
    weights *= divide_or_zero(unsampled, held_out)[strata]
    weights[fitted] = np.where(held_out[strata[fitted]] > 0, sample.weights[fitted], sample.importance_weights[fitted])
    order = np.argsort(oddness)
    oddness, below = oddness[order], (np.cumsum(weights[order]) - weights[order]) / weights.sum()
    knots = np.unique(oddness[np.searchsorted(below, _LEVELS, "right") - 1])
    return replace(model, knots=knots, shares_below=below[np.searchsorted(oddness, knots)])


def _means(rows: Array, weights: Array, groups: Array) -> Array:
    mass = np.bincount(groups, weights)
    return divide_or_zero(group_sums(rows, weights, groups.astype(np.int32), len(mass)), mass[:, None])


def _quantile(values: Array, weights: Array, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
