"""Trying DBSCAN on a sample over a range of radii, to find where its clusters are stable."""

import math
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from shoalwork.algorithms.cluster.dbscan.exact import exact_dbscan
from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.engine.memory_backend import from_numpy, thread_map
from shoalwork.kernels.arrays import Array

_RADIUS_RATIO, _STEPS_BELOW, _MAX_STEPS = 1.07, 7, 44
_MIN_CLUSTER_FRACTION = 0.005
_MAX_ENTROPY_CHANGE = 0.1  # within a plateau
_MAX_PLATEAU_STEPS = 9
_MIN_STABILITY = 0.6


@dataclass(frozen=True)
class RadiusChoice:
    """A radius and a `min_samples` for DBSCAN, with a score for how stable their clusters are."""

    radius: float
    min_samples: float
    """The weight within `radius` that makes a core point."""
    stability: float
    """Higher is better. Zero if no radius gave several stable clusters."""


def most_stable_radius(
    rows: Array, weights: Array, p: float, min_samples: float, knee: float, upper_radius: float, min_radius: float = 0.0
) -> RadiusChoice:
    """Run DBSCAN at a geometric series of radii, and choose one from the best plateau.

    A plateau is a run of radii over which the entropy of the clusters' sizes hardly changes. It scores well if it is
    long, and if its clusters hold most of the rows and divide them evenly.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    weights : (n_rows,) float
    p : float
        The power of the Minkowski distance.
    knee : float
        The radii start a little below it. It is the answer if no plateau scores well enough.
    upper_radius : float
        The radii end below this or `4 * knee`, whichever is larger, unless `_MAX_STEPS` ends them first.
    min_radius : float
        No smaller radius is tried or returned.
    """
    blocks, mass, knee = from_numpy(rows, weights, 1), weights.sum(), max(knee, min_radius)

    def entropy_and_coverage(radius: float) -> tuple[float, float]:
        fit = exact_dbscan(blocks, rows.shape[1], Radius(p, radius), min_samples, by_size=False, single_region=True)
        sizes = np.bincount(fit.labels_and_cores.map(itemgetter(0)).collect()[0] + 1, weights)[1:]
        large = sizes[sizes >= max(_MIN_CLUSTER_FRACTION * mass, 2 * min_samples)]
        fractions = large / max(large.sum(), 1)
        return float(-fractions @ np.log(fractions)), float(large.sum() / mass)

    radii = knee * _RADIUS_RATIO ** np.arange(
        -_STEPS_BELOW, min(math.log(max(4 * knee, upper_radius) / knee, _RADIUS_RATIO), _MAX_STEPS)
    )
    radii = radii[radii >= min_radius]
    entropies, coverages = np.array(thread_map(entropy_and_coverage, radii.tolist())).T
    plateaus = [
        [step for step in range(first, len(radii)) if np.ptp(entropies[first : step + 1]) < _MAX_ENTROPY_CHANGE]
        for first in range(len(radii))
    ]
    # Far above the knee, a few giant clusters are always stable.
    discounts = np.minimum(knee / radii, 1) ** 0.6
    scores = discounts * np.array(
        [np.sum((coverages**4 * entropies)[plateau[:_MAX_PLATEAU_STEPS]]) for plateau in plateaus]
    )
    if (stability := float(scores.max())) <= _MIN_STABILITY:
        return RadiusChoice(knee, min_samples, 0.0)
    best = plateaus[int(np.argmax(scores))]
    return RadiusChoice(float(radii[best[len(best) * 2 // 3]]), min_samples, stability)
