"""K-means of a few hundred weighted points by random swaps (Fränti, 2018), each followed by Hartigan's moves."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import strict_helper, strict_kernel

_PASSES = 4
_MAX_OPTIMA, _DISTINCT, _RIVALLING = 4, 0.004, 0.04  # the last two are relative differences in inertia


def best_of_swaps(points: Array, weights: Array, centres: Array, n_swaps: int, rng: np.random.Generator) -> list[Array]:
    """Move a random centre onto a point drawn by its error, `n_swaps` times, and keep each move that proves good.

    `points` and `centres` are float64 and row-major, and `weights` are positive. Return the centres of the best
    few optima that differ.
    """
    labels, (mass, distances) = np.zeros(len(points), np.intp), np.empty((2, len(centres)))
    best, errors, trial_errors = np.array(centres.T, order="C"), *np.empty((2, len(points)))
    _descend(points, weights, best, labels, mass, distances, errors)
    seen = [(errors[-1], best)]
    for centre, draw in zip(
        rng.integers(len(centres), size=n_swaps).tolist(), rng.random(n_swaps).tolist(), strict=True
    ):
        trial = best.copy()
        trial[:, centre] = points[errors.searchsorted(draw * errors[-1])]
        _descend(points, weights, trial, labels, mass, distances, trial_errors)
        seen.append((trial_errors[-1], trial))
        if trial_errors[-1] < errors[-1]:
            best, errors, trial_errors = trial, trial_errors, errors
    kept = [(errors[-1], best)]
    for inertia, trial in sorted(seen, key=lambda pair: pair[0]):
        if kept[-1][0] * (1 + _DISTINCT) < inertia < errors[-1] * (1 + _RIVALLING):
            kept.append((inertia, trial))
    return [np.ascontiguousarray(trial.T) for _, trial in kept[:_MAX_OPTIMA]]


@strict_kernel
def _descend(
    points: Array, weights: Array, centres: Array, labels: Array, mass: Array, distances: Array, errors: Array
) -> None:
    """Give each point to its nearest centre. Then move points one by one, wherever that lowers the inertia.

    The centres are columns. `errors` gets the running total of the points' inertias.
    """
    for centre in range(len(mass)):
        mass[centre] = 0.0
    for pass_ in range(1 + _PASSES):
        n_moved = 0
        for point in range(len(points)):
            own, weight = labels[point], weights[point]
            if pass_ and mass[own] <= weight * (1 + 1e-9):
                continue
            for centre in range(len(mass)):
                distances[centre] = 0.0
            for column in range(len(centres)):
                value = points[point, column]
                for centre in range(len(mass)):
                    distances[centre] += (value - centres[column, centre]) ** 2
            nearest, least = own, distances[own] * mass[own] / (mass[own] - weight) if pass_ else np.inf
            for centre in range(len(mass)):
                joined = mass[centre] / (mass[centre] + weight) if pass_ else 1.0
                if distances[centre] * joined < least and not (pass_ and centre == own):
                    nearest, least = centre, distances[centre] * joined
            labels[point] = nearest
            if pass_ and nearest != own:
                _add(points, point, -weight, centres, own, mass)
                _add(points, point, weight, centres, nearest, mass)
                n_moved += 1
        for point in range(0 if pass_ else len(points)):
            _add(points, point, weights[point], centres, labels[point], mass)
        if pass_ and not n_moved:
            break
    total = 0.0
    for point in range(len(points)):
        for column in range(len(centres)):
            total += weights[point] * (points[point, column] - centres[column, labels[point]]) ** 2
        errors[point] = total


@strict_helper
def _add(points: Array, point: int, weight: float, centres: Array, centre: int, mass: Array) -> None:
    mass[centre] += weight
    for column in range(len(centres)):
        centres[column, centre] += (points[point, column] - centres[column, centre]) * (weight / mass[centre])
