"""Choosing `eps` and `min_samples`: from the knee of the k-distance curve to where the clusters are stable."""

import math
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.dbscan.stability import RadiusChoice, most_stable_radius
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.neighbors.k_distances import nearest_distances, neighborhood_weights
from shoalwork.algorithms.neighbors.lattice import Lattice, find_lattice, weighted_median
from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.algorithms.stats.duplicates import distinct_rows
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

_MAX_NEIGHBORS = 64
_MIN_STEADY_NEIGHBORS = 10
_OUTLYING_FRACTION = 0.01
_MAX_ROWS_AS_GROUPS = 64  # up to so many distinct rows, each may well be a group
_DENSITY_FRACTIONS = (1 / 16, 1 / 4, 1 / 2, 3 / 4, 1)
_CLEAR_GAIN = 1.1
_ROUNDING_MARGIN = 1.02  # eps is rounded to three digits, and must not fall short of a distance that many rows share


@dataclass(frozen=True)
class EpsChoice:
    """The settings that `choose_eps` suggests for DBSCAN, and the curve that they come from.

    Distances are those of the metric that was asked for. For haversine they are in radians.

    Attributes
    ----------
    eps : float
        The radius of a neighbourhood, rounded to three digits.
    min_samples : float
        The number of rows within `eps` that makes a core point, including the row itself. If the rows have weights,
        it is a weight, which need not be whole.
    knee : float
        The distance at the knee of `k_distances`. The search for `eps` starts there, and may end some way off.
    k_distances : ndarray of shape (n_queries,)
        In ascending order, how far up to 4,096 rows are from their `min_samples`-th nearest row. On a large table it
        is estimated from a sample. If `min_samples` was raised to suit repeated or rounded values, the curve is that
        of the value before raising.
    """

    eps: float
    min_samples: float
    knee: float
    k_distances: Array


def default_min_samples(n_features: int, n_rows: int) -> int:
    """Return the default `min_samples` in rows. It grows with the root of `n_rows`, up to the size of a sample."""
    return max(n_features + 1, 4, round(math.sqrt(min(n_rows, _sample_size(n_features))) / 6))


def weight_of_rows(n_rows: int, stats: ColumnStats) -> float:
    """Return the weight of `n_rows` average rows, without the noise of its last digits, and as an int if whole."""
    weight = float(f"{n_rows * stats.mean_weight:.14g}")
    return int(weight) if weight.is_integer() and weight < 2**53 else weight


def choose_dbscan_params(
    points: Blocks[Block], metric: Metric, n_features: int, stats: ColumnStats, min_samples: float | None, seed: int
) -> EpsChoice:
    """Choose `eps`, and `min_samples` if that is None, from a uniform sample of the points.

    Without `min_samples`, both suit the finest scale that the sample resolves. The other arguments are as in
    `plan_dbscan`.
    """
    sample_size, n_rows, p = _sample_size(n_features), stats.n_rows, metric.power
    if min_samples:
        sample_size = min(
            sample_size, max(1024, math.ceil(max(_MAX_NEIGHBORS, n_features + 1) * stats.total_weight / min_samples))
        )
    sample = uniform_sample(points, n_rows if n_rows <= 1.5 * sample_size else sample_size, seed, n_rows)
    rows = metric.snap(sample.rows)
    n_sampled, default_neighbors = len(rows), default_min_samples(n_features, len(rows))
    # Weights are in average rows from here on. Rounding them leaves no trace of their unit.
    weights = (sample.weights / sample.weights.mean()).astype(np.float32).astype(np.float64)
    table_neighbors = (
        min_samples / stats.mean_weight
        if min_samples
        else max(n_features + 1, round(default_neighbors * n_rows / n_sampled))
    )
    sample_neighbors = table_neighbors * n_sampled / n_rows
    # A sample too thin to show so small a neighbourhood is judged at its own resolution, and the result scaled.
    is_too_thin = n_sampled < n_rows and sample_neighbors < _MIN_STEADY_NEIGHBORS < default_neighbors
    n_neighbors = min(default_neighbors if is_too_thin else max(round(sample_neighbors), 2), n_sampled)
    distances = nearest_distances(rows, p, n_neighbors)
    curve = np.sort(distances[:, -1])
    knee = _knee(curve) or _typical_spacing(rows, p) / 2
    initial = most_stable_radius(rows, weights, p, n_neighbors, knee, _upper_radius(curve))
    thinning = (
        min(1.0, max(sample_neighbors, _MIN_STEADY_NEIGHBORS * n_sampled / n_rows) / n_neighbors)
        if is_too_thin
        else 1.0
    )
    radius_factor = thinning ** (1 / _intrinsic_dimension(distances, n_features))
    radius = initial.radius * radius_factor
    if coarser := _choose_for_discrete_rows(rows, weights, p, n_features, initial, radius, may_raise=not min_samples):
        radius = coarser.radius
        table_neighbors = max(table_neighbors, round(coarser.min_samples * n_rows / n_sampled))
    eps, knee = metric.from_embedded(np.array([radius, knee * radius_factor]))
    min_samples = min_samples or weight_of_rows(round(table_neighbors), stats)
    return EpsChoice(metric.round_distance(eps), min_samples, float(knee), metric.from_embedded(curve * radius_factor))


def _choose_for_discrete_rows(
    rows: Array, weights: Array, p: float, n_features: int, initial: RadiusChoice, radius: float, may_raise: bool
) -> RadiusChoice | None:
    """Choose again if `radius` would see only the steps of a lattice or the copies of each row. Else return None.

    `may_raise` allows a larger `min_samples` than that of `initial`.
    """
    lattice = find_lattice(rows, p, initial.radius, radius / _ROUNDING_MARGIN)
    distinct, counts = distinct_rows(rows, weights)
    if lattice:
        choice = _choose_on_lattice(distinct, counts, p, lattice, initial.min_samples, may_raise)
        return choice if choice.stability or not lattice.may_be_codes else None
    if not _MAX_ROWS_AS_GROUPS < len(distinct) <= len(rows) / 2:
        return None
    # Copies say nothing of the shapes, so the distinct rows set the scale.
    n_adjacent = 2 * n_features + 1 if n_features <= 3 else 0  # a cell and those around it, of a rotated lattice
    n_neighbors = max(default_min_samples(n_features, len(distinct)), n_adjacent)
    curve = np.sort(nearest_distances(distinct, p, min(n_neighbors, len(distinct)))[:, -1])
    min_radius, min_samples = (
        float(np.median(curve)),
        max(initial.min_samples, n_neighbors * float(np.median(counts)) * may_raise),
    )
    if min_radius <= radius and min_samples == initial.min_samples:
        return None
    return most_stable_radius(
        distinct, counts, p, min_samples, _knee(curve), _upper_radius(curve), _ROUNDING_MARGIN * min_radius
    )


def _choose_on_lattice(
    distinct: Array, counts: Array, p: float, lattice: Lattice, min_samples: float, may_raise: bool
) -> RadiusChoice:
    """Choose `min_samples` for a radius of one lattice step, given the distinct rows and their weighted counts.

    The radius cannot shrink below a step, so it takes more neighbours to tell sparse cells from dense ones.
    """
    radius, candidates = lattice.link_distance, [min_samples]
    if may_raise:
        median_mass = weighted_median(*neighborhood_weights(distinct, counts, Radius(p, radius)))
        # Any more, and chance alone would cut up an even spread.
        max_min_samples = median_mass - 3 * math.sqrt(median_mass)
        raised = {round(min(fraction * median_mass, max_min_samples)) for fraction in _DENSITY_FRACTIONS}
        candidates += sorted(candidate for candidate in raised if candidate > min_samples)
    best, *others = (
        most_stable_radius(distinct, counts, p, candidate, radius, radius, radius) for candidate in candidates
    )
    for choice in others:
        best = choice if choice.stability > _CLEAR_GAIN * best.stability else best
    return best


def _upper_radius(curve: Array) -> float:
    """Return a radius well above every k-distance but those of outliers."""
    return 2 * float(np.quantile(curve, 1 - _OUTLYING_FRACTION))


def _sample_size(n_features: int) -> int:
    return 2**15 if n_features <= 4 else 2**14 if n_features <= 8 else 2**13


def _knee(curve: Array) -> float:
    """Return the k-distance farthest below the curve's chord, or the median if that is larger.

    Outliers are left out, because they would drag the chord up.
    """
    kept = curve[: len(curve) - int(len(curve) * _OUTLYING_FRACTION)]
    knee = kept[np.argmax(np.linspace(kept[0], kept[-1], len(kept)) - kept)]
    return float(max(knee, np.median(kept)))


def _typical_spacing(rows: Array, p: float) -> float:
    """Return the median distance from a distinct row to the next. It sets the scale if rows are mostly copies."""
    distinct = distinct_rows(rows)[0]
    return float(np.median(nearest_distances(distinct, p, 2)[:, 1])) if len(distinct) > 1 else 1.0


def _intrinsic_dimension(distances: Array, max_dimension: int) -> float:
    """Estimate the dimension from how fast neighbours accrue with distance (Levina and Bickel, 2004).

    `distances` is `(n_queries, n_neighbors)`, as from `nearest_distances`.
    """
    halfway = distances[:, distances.shape[1] // 2]
    growth = np.median(np.log(distances[halfway > 0, -1] / halfway[halfway > 0])) if halfway.any() else 0.0
    return float(np.clip(math.log(2) / max(growth, 1e-9), 1, max_dimension))
