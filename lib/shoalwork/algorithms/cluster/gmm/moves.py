"""Splitting and merging components, which leads out of optima that EM cannot leave (after Ueda and others, 2000)."""

from dataclasses import replace

import numpy as np

from shoalwork.algorithms.cluster.gmm.mixture import Mixture, stable_cholesky
from shoalwork.algorithms.stats.column_stats import divide_or_zero
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.groups import group_sums
from shoalwork.kernels.mixture import log_joint, posterior

_POWER_ITERATIONS, _TWO_MEANS_ITERATIONS = 3, 2
# Cutting a Gaussian in half scores -0.19. A little more keeps large components in the running.
_GAIN_OFFSET = 0.21
_PAIRS_PER_COMPONENT = 3


def split(
    rows: Array, weights: Array, mixture: Mixture, n_splits: int, whiten: bool, rng: np.random.Generator
) -> Mixture:
    """Split up to `n_splits` components, favouring those whose rows look least like one Gaussian.

    Each component's rows are cut in two by 2-means, which starts from their principal axis. With `whiten`, that is in
    units of the pooled covariance, so that it finds where a component is wider than the others.
    """
    n_components, labels = len(mixture), posterior(rows, mixture.packed).labels
    diffs = rows - mixture.means.take(labels, axis=0)
    points = _in_pooled_units(diffs, mixture) if whiten else diffs
    axes = rng.standard_normal(mixture.means.shape)
    for _ in range(_POWER_ITERATIONS):
        axes = group_sums(points, weights * np.vecdot(points, axes.take(labels, axis=0)), labels, n_components)
        axes = divide_or_zero(axes, np.abs(axes).max(axis=1, keepdims=True))
    cuts = np.zeros(n_components)
    for iteration in range(_TWO_MEANS_ITERATIONS + 1):
        projections = np.vecdot(points, axes.take(labels, axis=0))
        halves = 2 * labels + (projections > cuts.take(labels))
        mass = np.bincount(halves, weights, 2 * n_components)
        if iteration < _TWO_MEANS_ITERATIONS:
            centres = divide_or_zero(group_sums(points, weights, halves, len(mass)), mass[:, None])
            axes = centres[1::2] - centres[::2]
            axes = divide_or_zero(axes, np.abs(axes).max(axis=1, keepdims=True))
            cuts = np.vecdot(axes, centres[1::2] + centres[::2]) / 2
    shifts = divide_or_zero(group_sums(diffs, weights, halves, len(mass)), mass[:, None])
    separations = mixture.squared_mahalanobis(shifts[1::2] - shifts[::2])
    gains = _split_gains(projections, weights, halves, mass, separations) * rng.uniform(0.3, 1.0, n_components)
    chosen = np.argsort(-gains)[: min(n_splits, np.count_nonzero(gains))]
    grown = mixture.take(np.append(np.arange(n_components), chosen))
    for places, half in ((chosen, 2 * chosen), (n_components + np.arange(len(chosen)), 2 * chosen + 1)):
        grown.means[places] += shifts[half]
        grown.weights[places] *= mass[half] / (mass[half] + mass[half ^ 1])
    return grown


def merge(rows: Array, weights: Array, mixture: Mixture, n_merges: int) -> Mixture:
    """Merge `n_merges` pairs of components: those whose merging should cost the least likelihood."""
    first, second, overlaps = _overlapping_pairs(rows, weights, mixture)
    merged = _merged_pairs(mixture, first, second)
    fractions = mixture.weights[first] / merged.weights
    # The loss if the two did not overlap, which follows from their moments; and then what the overlap was worth.
    costs = _widening(mixture, merged, first, second) - merged.weights * _entropy(fractions) + overlaps
    is_free, chosen = np.ones(len(mixture), bool), list[int]()
    for pair in np.argsort(costs).tolist():
        if len(chosen) < n_merges and is_free[first[pair]] and is_free[second[pair]]:
            is_free[[first[pair], second[pair]]] = False
            chosen.append(pair)
    kept, merged = mixture.take(np.flatnonzero(is_free)), merged.take(np.array(chosen))
    is_tied = mixture.covariance_type == "tied"
    result = Mixture(
        mixture.covariance_type,
        np.concatenate((kept.weights, merged.weights)),
        np.concatenate((kept.means, merged.means)),
        kept.covariances if is_tied else np.concatenate((kept.covariances, merged.covariances)),
    )
    # A component joins one pair at a time, so many merges take several rounds.
    return merge(rows, weights, result, n_merges - len(chosen)) if len(chosen) < n_merges else result


def _in_pooled_units(diffs: Array, mixture: Mixture) -> Array:
    is_tied = mixture.covariance_type == "tied"
    pooled = np.average(mixture.covariances, axis=0, weights=None if is_tied else mixture.weights, keepdims=True)
    whitening = replace(mixture, covariances=pooled).whitening[0]
    return np.asarray(diffs @ whitening if whitening.ndim == 2 else diffs * whitening)


def _split_gains(projections: Array, weights: Array, halves: Array, mass: Array, separations: Array) -> Array:
    """Roughly the likelihood that each component gains if its halves become Gaussians.

    The halves are narrower along the cut's axis. And if the covariance type cannot follow the rows along that axis,
    the squared Mahalanobis distance between the halves, in `separations`, shows a greater gain.
    """
    means = divide_or_zero(np.bincount(halves, weights * projections, len(mass)), mass)
    within = np.bincount(halves >> 1, weights * (projections - means.take(halves)) ** 2, len(mass) // 2)
    total = mass[::2] + mass[1::2]
    fractions = divide_or_zero(mass[::2], total)
    between = total * fractions * (1 - fractions) * (means[1::2] - means[::2]) ** 2
    narrowing = np.log1p(divide_or_zero(between, within + 1e-6 * between)) / 2
    narrowing = np.maximum(narrowing, fractions * (1 - fractions) * separations / 2)
    return np.asarray(total * np.maximum(narrowing - _entropy(fractions) + _GAIN_OFFSET, 0.01) * (between > 0))


def _overlapping_pairs(rows: Array, weights: Array, mixture: Mixture) -> tuple[Array, Array, Array]:
    """The pairs that are most often a row's two likeliest components, and the mean entropy of the choice in each."""
    n_components, scores, every = len(mixture), log_joint(rows, mixture.packed), np.arange(len(rows))
    best = scores.argmax(axis=1)
    best_scores, scores[every, best] = scores[every, best], -np.inf
    runner_up = scores.argmax(axis=1)
    odds = np.exp(scores[every, runner_up] - best_scores)
    codes, weights = np.minimum(best, runner_up) * n_components + np.maximum(best, runner_up), weights / weights.sum()
    overlaps, mass = (
        np.bincount(codes, values, n_components**2).reshape(n_components, -1)
        for values in (weights * _entropy(odds / (1 + odds)), weights)
    )
    first, second = np.triu_indices(n_components, 1)
    # A component that is nearly empty is nobody's choice, but should be the first to go.
    affinities = (mass[first, second] + 1e-9) / np.minimum(mixture.weights[first], mixture.weights[second])
    likely = np.argsort(-affinities, kind="stable")[: _PAIRS_PER_COMPONENT * n_components]
    return first[likely], second[likely], overlaps[first[likely], second[likely]]


def _merged_pairs(mixture: Mixture, first: Array, second: Array) -> Mixture:
    """For each pair, one component with the same weight, mean and (unless that is tied) covariance."""
    a, b = mixture.take(first), mixture.take(second)
    weights, diffs = a.weights + b.weights, b.means - a.means
    fractions = (b.weights / weights)[:, None]
    between, covariances = fractions * (1 - fractions) * diffs, a.covariances
    if mixture.covariance_type == "full":
        covariances = covariances + fractions[..., None] * (b.covariances - covariances)
        covariances += between[:, :, None] * diffs[:, None]
    elif mixture.covariance_type != "tied":
        spread = between * diffs
        spread = spread.mean(axis=1, keepdims=True) if mixture.covariance_type == "spherical" else spread
        covariances = covariances + fractions * (b.covariances - covariances) + spread
    return Mixture(mixture.covariance_type, weights, a.means + fractions * diffs, covariances)


def _widening(mixture: Mixture, merged: Mixture, first: Array, second: Array) -> Array:
    """The mean log-density that each merge loses by its wider covariance (Runnalls, 2007)."""
    if mixture.covariance_type == "tied":
        distances = mixture.squared_mahalanobis(mixture.means[first] - mixture.means[second])
        return np.asarray(np.log1p(mixture.weights[first] * mixture.weights[second] / merged.weights * distances) / 2)
    before, after = (each.weights * _half_log_determinants(each.covariances) for each in (mixture, merged))
    return np.asarray(after - before[first] - before[second])


def _half_log_determinants(covariances: Array) -> Array:
    roots = np.sqrt(covariances) if covariances.ndim == 2 else stable_cholesky(covariances).diagonal(0, 1, 2)
    return np.asarray(np.log(roots).sum(axis=1))


def _entropy(probabilities: Array) -> Array:
    """That of a choice between two things."""
    clipped = np.clip(probabilities, 1e-15, 1 - 1e-15)
    return np.asarray(-clipped * np.log(clipped) - (1 - clipped) * np.log1p(-clipped))
