"""Choosing DBSCAN's settings: from the knee of the k-distance curve to where the clusters hold still."""

import math
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from shoalwork.algorithms.density.exact import exact_dbscan
from shoalwork.algorithms.density.k_distances import nearest_distances
from shoalwork.algorithms.density.regions import Radius
from shoalwork.algorithms.lengths import EARTH_METRES
from shoalwork.algorithms.sampling import uniform_sample
from shoalwork.algorithms.spaces import Space
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory import from_numpy, on_threads
from shoalwork.kernels.arrays import Array

_MOST_NEIGHBOURS = 64
_FEWEST_STEADY_NEIGHBOURS = 10
_OUTLYING_SHARE = 0.01
_STEP, _MOST_STEPS = 1.07, 44
_LEAST_CLUSTER_SHARE = 0.005
_STEADY = 0.1  # a change in the entropy of the clusters' shares
_LONGEST_STRETCH = 9
_LEAST_MERIT = 0.6


@dataclass(frozen=True)
class EpsChoice:
    eps: float
    min_samples: int
    knee: float
    k_distances: Array
    """In rising order: how far a sample of rows are from their `min_samples`-th neighbour, estimated for all rows."""


def usual_min_samples(dimension: int, rows: int) -> int:
    return max(dimension + 1, 4, round(math.sqrt(min(rows, _sample_size(dimension))) / 6))


def choose_settings(
    points: Blocks[Block], space: Space, dimension: int, usable: int, mass: float, min_samples: int | None, seed: int
) -> EpsChoice:
    """For `usable` rows of total weight `mass`. Without `min_samples`, both settings suit the sample's resolution."""
    size = _sample_size(dimension)
    if min_samples:
        size = min(size, max(1024, math.ceil(max(_MOST_NEIGHBOURS, dimension + 1) * mass / min_samples)))
    drawn = uniform_sample(points, usable if usable <= 1.5 * size else size, seed, usable)
    count, usual = len(drawn.rows), usual_min_samples(dimension, len(drawn.rows))
    min_samples = min_samples or max(dimension + 1, round(usual * mass / count))
    asked = min_samples * count / mass
    # A sample too thin to show so small a neighbourhood is judged at its own resolution, and the result scaled.
    too_thin = count < usable and asked < _FEWEST_STEADY_NEIGHBOURS < usual
    neighbours = min(usual if too_thin else max(round(asked), 2), count)
    distances = nearest_distances(drawn.rows, space.power, neighbours)
    curve = np.sort(distances[:, -1])
    knee = _knee(curve) or _least_gap(drawn.rows, space.power) / 2
    widest = 2 * float(np.quantile(curve, 1 - _OUTLYING_SHARE))
    length = _steadiest(drawn.rows, drawn.weights / drawn.weights.mean(), space.power, knee, widest, neighbours)
    thinning = min(1.0, max(asked, _FEWEST_STEADY_NEIGHBOURS * count / usable) / neighbours) if too_thin else 1.0
    factor = thinning ** (1 / _dimension_of(distances, dimension))
    eps, knee = space.distances(np.array([length, knee]) * factor)
    unit = EARTH_METRES if space.degrees and space.metric == "haversine" else 1.0
    return EpsChoice(float(f"{eps * unit:.3g}") / unit, min_samples, float(knee), space.distances(curve * factor))


def _sample_size(dimension: int) -> int:
    return 2**15 if dimension <= 4 else 2**14 if dimension <= 8 else 2**13


def _knee(curve: Array) -> float:
    """The point farthest below the chord, leaving out the outliers that would drag the chord up."""
    kept = curve[: len(curve) - int(len(curve) * _OUTLYING_SHARE)]
    knee = kept[np.argmax(np.linspace(kept[0], kept[-1], len(kept)) - kept)]
    return float(max(knee, np.median(kept)))


def _least_gap(rows: Array, p: float) -> float:
    """For rows that are mostly copies of each other: the usual distance between distinct ones."""
    distinct = np.unique(rows, axis=0)
    return float(np.median(nearest_distances(distinct, p, 2)[:, 1])) if len(distinct) > 1 else 1.0


def _dimension_of(distances: Array, most: int) -> float:
    """How fast neighbours accrue with distance (Levina and Bickel, 2004)."""
    half = distances[:, distances.shape[1] // 2]
    growth = np.median(np.log(distances[half > 0, -1] / half[half > 0])) if half.any() else 0.0
    return float(np.clip(math.log(2) / max(growth, 1e-9), 1, most))


def _steadiest(rows: Array, weights: Array, p: float, knee: float, widest: float, neighbours: int) -> float:
    """Favour long stretches over which the clusters hold most rows and share them evenly, and steadily."""

    def outcome(length: float) -> tuple[float, float]:
        blocks = from_numpy(rows, weights, 1)
        fit = exact_dbscan(blocks, rows.shape[1], Radius(p, length), neighbours, by_size=False, whole=True)
        sizes = np.bincount(fit.found.map(itemgetter(0)).collect()[0] + 1, weights)[1:]
        large = sizes[sizes >= max(_LEAST_CLUSTER_SHARE * len(rows), 2 * neighbours)]
        shares = large / max(large.sum(), 1)
        return float(-shares @ np.log(shares)), float(large.sum()) / len(rows)

    lengths = knee * _STEP ** np.arange(-7, min(math.log(max(4 * knee, widest) / knee, _STEP), _MOST_STEPS))
    entropies, covered = np.array(on_threads(outcome, lengths.tolist())).T
    stretches = [
        [step for step in range(first, len(lengths)) if np.ptp(entropies[first : step + 1]) < _STEADY]
        for first in range(len(lengths))
    ]
    # Far above the knee, a few giant clusters always hold still.
    discounts = np.minimum(knee / lengths, 1) ** 0.6
    merits = discounts * np.array(
        [np.sum((covered**4 * entropies)[stretch[:_LONGEST_STRETCH]]) for stretch in stretches]
    )
    best = stretches[int(np.argmax(merits))]
    return float(lengths[best[len(best) * 2 // 3]]) if max(merits) > _LEAST_MERIT else knee
