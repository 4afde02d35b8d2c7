"""Trying DBSCAN on a sample over a range of radii, to find where its clusters hold still."""

import math
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from shoalwork.algorithms.cluster.dbscan.exact import exact_dbscan
from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.engine.memory_backend import from_numpy, thread_map
from shoalwork.kernels.arrays import Array

_STEP, _STEPS_BELOW, _MOST_STEPS = 1.07, 7, 44
_LEAST_CLUSTER_SHARE = 0.005
_STEADY = 0.1  # a change in the entropy of the clusters' shares
_LONGEST_STRETCH = 9
_LEAST_MERIT = 0.6


@dataclass(frozen=True)
class Trial:
    radius: float
    min_samples: float
    """The weight within `length` that makes a core point."""
    stability: float
    """Zero if no radius gave several steady clusters."""


def most_stable_radius(
    rows: Array, weights: Array, p: float, neighbours: float, knee: float, widest: float, least: float = 0.0
) -> Trial:
    """Favour long stretches over which the clusters hold most rows and share them evenly, and steadily.

    The radii lie around the `knee`, which serves if there is no such stretch. None is under `least`.
    """
    blocks, mass, knee = from_numpy(rows, weights, 1), weights.sum(), max(knee, least)

    def outcome(length: float) -> tuple[float, float]:
        fit = exact_dbscan(blocks, rows.shape[1], Radius(p, length), neighbours, by_size=False, whole=True)
        sizes = np.bincount(fit.labels_and_cores.map(itemgetter(0)).collect()[0] + 1, weights)[1:]
        large = sizes[sizes >= max(_LEAST_CLUSTER_SHARE * mass, 2 * neighbours)]
        shares = large / max(large.sum(), 1)
        return float(-shares @ np.log(shares)), float(large.sum() / mass)

    lengths = knee * _STEP ** np.arange(-_STEPS_BELOW, min(math.log(max(4 * knee, widest) / knee, _STEP), _MOST_STEPS))
    lengths = lengths[lengths >= least]
    entropies, covered = np.array(thread_map(outcome, lengths.tolist())).T
    stretches = [
        [step for step in range(first, len(lengths)) if np.ptp(entropies[first : step + 1]) < _STEADY]
        for first in range(len(lengths))
    ]
    # Far above the knee, a few giant clusters always hold still.
    discounts = np.minimum(knee / lengths, 1) ** 0.6
    merits = discounts * np.array(
        [np.sum((covered**4 * entropies)[stretch[:_LONGEST_STRETCH]]) for stretch in stretches]
    )
    if (merit := float(merits.max())) <= _LEAST_MERIT:
        return Trial(knee, neighbours, 0.0)
    best = stretches[int(np.argmax(merits))]
    return Trial(float(lengths[best[len(best) * 2 // 3]]), neighbours, merit)
