"""Choosing DBSCAN's settings: from the knee of the k-distance curve to where the clusters hold still."""

import math
from dataclasses import dataclass

import numpy as np

from shoalwork.algorithms.cluster.dbscan.stability import Trial, most_stable_radius
from shoalwork.algorithms.metrics.distance import Metric
from shoalwork.algorithms.neighbors.k_distances import nearest_distances, neighbourhood_weights
from shoalwork.algorithms.neighbors.lattice import Lattice, find_lattice, weighted_median
from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.algorithms.stats.duplicates import distinct_rows
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

_MOST_NEIGHBOURS = 64
_FEWEST_STEADY_NEIGHBOURS = 10
_OUTLYING_SHARE = 0.01
_MOST_PILES = 64  # up to so many distinct rows, each may well be a group
_DENSITY_SHARES = (1 / 16, 1 / 4, 1 / 2, 3 / 4, 1)
_CLEAR_GAIN = 1.1
_MARGIN = 1.02  # eps is rounded to three digits, and must not fall short of a distance that many rows share


@dataclass(frozen=True)
class EpsChoice:
    eps: float
    min_samples: float
    """A count of rows; if they have weights, a weight, which need not be whole."""
    knee: float
    k_distances: Array
    """In rising order: how far a sample of rows are from their `min_samples`-th neighbour, estimated for all rows."""


def default_min_samples(dimension: int, n_rows: int) -> int:
    return max(dimension + 1, 4, round(math.sqrt(min(n_rows, _sample_size(dimension))) / 6))


def weight_of(n_rows: int, stats: ColumnStats) -> float:
    """What so many average rows weigh, without the noise of its last digits."""
    weight = float(f"{n_rows * stats.mean_weight:.14g}")
    return int(weight) if weight.is_integer() and weight < 2**53 else weight


def choose_dbscan_params(
    points: Blocks[Block], metric: Metric, dimension: int, stats: ColumnStats, min_samples: float | None, seed: int
) -> EpsChoice:
    """Of `stats`, only the rows and their weight count. Without `min_samples`, both suit the sample's resolution."""
    size, n_rows, p = _sample_size(dimension), stats.n_rows, metric.power
    if min_samples:
        size = min(size, max(1024, math.ceil(max(_MOST_NEIGHBOURS, dimension + 1) * stats.total_weight / min_samples)))
    sample = uniform_sample(points, n_rows if n_rows <= 1.5 * size else size, seed, n_rows)
    rows = metric.snap(sample.rows)
    count, usual = len(rows), default_min_samples(dimension, len(rows))
    # In rows from here on. Rounding the weights leaves no trace of their unit.
    weights = (sample.weights / sample.weights.mean()).astype(np.float32).astype(np.float64)
    wanted = min_samples / stats.mean_weight if min_samples else max(dimension + 1, round(usual * n_rows / count))
    asked = wanted * count / n_rows
    # A sample too thin to show so small a neighbourhood is judged at its own resolution, and the result scaled.
    too_thin = count < n_rows and asked < _FEWEST_STEADY_NEIGHBOURS < usual
    neighbours = min(usual if too_thin else max(round(asked), 2), count)
    distances = nearest_distances(rows, p, neighbours)
    curve = np.sort(distances[:, -1])
    knee = _knee(curve) or _least_gap(rows, p) / 2
    plain = most_stable_radius(rows, weights, p, neighbours, knee, _widest(curve))
    thinning = min(1.0, max(asked, _FEWEST_STEADY_NEIGHBOURS * count / n_rows) / neighbours) if too_thin else 1.0
    factor = thinning ** (1 / _dimension_of(distances, dimension))
    length = plain.radius * factor
    if coarser := _coarser(rows, weights, p, dimension, plain, length, may_raise=not min_samples):
        length = coarser.radius
        wanted = max(wanted, round(coarser.min_samples * n_rows / count))
    eps, knee = metric.from_embedded(np.array([length, knee * factor]))
    min_samples = min_samples or weight_of(round(wanted), stats)
    return EpsChoice(metric.round_distance(eps), min_samples, float(knee), metric.from_embedded(curve * factor))


def _coarser(
    rows: Array, weights: Array, p: float, dimension: int, plain: Trial, length: float, may_raise: bool
) -> Trial | None:
    """Other settings, if `length` would see only the steps of a lattice or the copies of each row."""
    lattice = find_lattice(rows, p, plain.radius, length / _MARGIN)
    piles, sizes = distinct_rows(rows, weights)
    if lattice:
        trial = _on_lattice(piles, sizes, p, lattice, plain.min_samples, may_raise)
        return trial if trial.stability or not lattice.may_be_codes else None
    if not _MOST_PILES < len(piles) <= len(rows) / 2:
        return None
    # Copies say nothing of the shapes, so the distinct rows set the scale.
    adjacent = 2 * dimension + 1 if dimension <= 3 else 0  # a cell and those around it, of a lattice that was turned
    usual = max(default_min_samples(dimension, len(piles)), adjacent)
    curve = np.sort(nearest_distances(piles, p, min(usual, len(piles)))[:, -1])
    least, neighbours = float(np.median(curve)), max(plain.min_samples, usual * float(np.median(sizes)) * may_raise)
    if least <= length and neighbours == plain.min_samples:
        return None
    return most_stable_radius(piles, sizes, p, neighbours, _knee(curve), _widest(curve), _MARGIN * least)


def _on_lattice(piles: Array, sizes: Array, p: float, lattice: Lattice, neighbours: float, may_raise: bool) -> Trial:
    """The radius cannot shrink below a step, so it takes more neighbours to tell sparse cells from dense ones."""
    reach, counts = lattice.reach, [neighbours]
    if may_raise:
        typical = weighted_median(*neighbourhood_weights(piles, sizes, Radius(p, reach)))
        most = typical - 3 * math.sqrt(typical)  # any more, and chance alone would cut up an even spread
        raised = {round(min(share * typical, most)) for share in _DENSITY_SHARES}
        counts += sorted(count for count in raised if count > neighbours)
    best, *others = (most_stable_radius(piles, sizes, p, count, reach, reach, reach) for count in counts)
    for trial in others:
        best = trial if trial.stability > _CLEAR_GAIN * best.stability else best
    return best


def _widest(curve: Array) -> float:
    return 2 * float(np.quantile(curve, 1 - _OUTLYING_SHARE))


def _sample_size(dimension: int) -> int:
    return 2**15 if dimension <= 4 else 2**14 if dimension <= 8 else 2**13


def _knee(curve: Array) -> float:
    """The point farthest below the chord, leaving out the outliers that would drag the chord up."""
    kept = curve[: len(curve) - int(len(curve) * _OUTLYING_SHARE)]
    knee = kept[np.argmax(np.linspace(kept[0], kept[-1], len(kept)) - kept)]
    return float(max(knee, np.median(kept)))


def _least_gap(rows: Array, p: float) -> float:
    """For rows that are mostly copies of each other: the usual distance between distinct ones."""
    distinct = distinct_rows(rows)[0]
    return float(np.median(nearest_distances(distinct, p, 2)[:, 1])) if len(distinct) > 1 else 1.0


def _dimension_of(distances: Array, most: int) -> float:
    """How fast neighbours accrue with distance (Levina and Bickel, 2004)."""
    half = distances[:, distances.shape[1] // 2]
    growth = np.median(np.log(distances[half > 0, -1] / half[half > 0])) if half.any() else 0.0
    return float(np.clip(math.log(2) / max(growth, 1e-9), 1, most))
