"""Agglomerative clustering of weighted points, by the nearest-neighbour chain (Murtagh, 1983)."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import strict_helper, strict_kernel

LINKAGES = ("ward", "single", "complete", "average")
_WARD, _SINGLE, _COMPLETE = range(3)
_CHUNK_SIZE = 256


def ward_merges(points: Array, sizes: Array) -> Array:
    """Compute Ward's hierarchy from the points themselves, without a distance matrix.

    Parameters
    ----------
    points : (n_points, n_features) float
    sizes : (n_points,) float
        Each point's positive weight.

    Returns
    -------
    (n_points - 1, 3) float64
        For each merge, the index of one point from each of the two clusters, and the height, which is the square root
        of twice the inertia that the merge adds. The rows are not sorted by height.
    """
    centres = np.zeros((-(-points.shape[1] // 4) * 4, len(points)))  # costs take four features at a time
    centres[: points.shape[1]] = (points - points[len(points) // 2]).T
    return _agglomerate(centres, np.empty(0), sizes, _WARD)


def matrix_merges(distances: Array, sizes: Array, linkage: str) -> Array:
    """Compute a hierarchy from pairwise distances.

    Parameters
    ----------
    distances : (n_points * (n_points - 1) / 2,) float64
        In SciPy's condensed form; overwritten. For Ward's linkage, the inertia that merging each pair would add.
    sizes : (n_points,) float
        Each point's positive weight.
    linkage : str
        One of LINKAGES.

    Returns
    -------
    (n_points - 1, 3) float64
        The merges, laid out as by `ward_merges`.
    """
    return _agglomerate(np.empty((0, len(sizes))), distances, sizes, LINKAGES.index(linkage))


def _agglomerate(centres: Array, distances: Array, sizes: Array, linkage: int) -> Array:
    n_points = len(sizes)
    merges, scratch = (
        np.empty((n_points - 1, 3)),
        (np.arange(n_points), np.empty(n_points, np.intp), np.empty(n_points)),
    )
    _nn_chain(centres, distances, np.array(sizes, np.float64), linkage, merges, *scratch)
    if linkage == _WARD:
        merges[:, 2] = np.sqrt(2 * np.maximum(merges[:, 2], 0))
    return merges


@strict_kernel
def _nn_chain(
    centres: Array,
    distances: Array,
    sizes: Array,
    linkage: int,
    merges: Array,
    representatives: Array,
    chain: Array,
    costs: Array,
) -> None:
    """Fill `merges`, by following nearest neighbours until two clusters are each other's, and merging those.

    Costs come from `centres`, `(n_features rounded up to 4, n_points)` float64, or from `distances` if `centres` has
    no rows. `representatives`, `(n_points,)` intp, holds one point of each cluster. `chain`, `(n_points,)` intp, and
    `costs`, `(n_points,)` float64, are scratch.
    """
    # The active clusters fill the start of `centres`, `sizes` and `representatives`, in their original order.
    n_points, chain_length = len(sizes), 0
    for merge in range(n_points - 1):
        n_active = n_points - merge
        if not chain_length:
            chain[0], chain_length = 0, 1
        while True:
            tip = chain[chain_length - 1]
            if len(centres):
                _ward_costs(centres, sizes, tip, n_active, costs)
            else:
                for other in range(n_active):
                    costs[other] = (
                        distances[_condensed_index(representatives[tip], representatives[other], n_points)]
                        if other != tip
                        else 0.0
                    )
            costs[tip] = np.inf
            # The previous link wins a tie, or the chain could run in a circle.
            nearest = chain[chain_length - 2] if chain_length > 1 else int(tip == 0)
            nearest = _argmin(costs, n_active, nearest)
            min_cost = costs[nearest]
            if chain_length > 1 and nearest == chain[chain_length - 2]:
                break
            chain[chain_length], chain_length = nearest, chain_length + 1
        removed, kept, chain_length = min(tip, nearest), max(tip, nearest), chain_length - 2
        merges[merge, 0], merges[merge, 1], merges[merge, 2] = representatives[removed], representatives[kept], min_cost
        fraction = sizes[removed] / (sizes[removed] + sizes[kept])
        for other in range(0 if len(centres) else n_active):
            if other != removed and other != kept:
                entry = _condensed_index(representatives[kept], representatives[other], n_points)
                a, b = (
                    distances[_condensed_index(representatives[removed], representatives[other], n_points)],
                    distances[entry],
                )
                # Lance and Williams (1967); without `other_size`, the plain mean.
                other_size = sizes[other] if linkage == _WARD else 0.0
                mean = (sizes[removed] + other_size) * a + (sizes[kept] + other_size) * b - other_size * min_cost
                mean /= sizes[removed] + sizes[kept] + other_size
                distances[entry] = min(a, b) if linkage == _SINGLE else max(a, b) if linkage == _COMPLETE else mean
        for column in range(len(centres)):
            centres[column, kept] += fraction * (centres[column, removed] - centres[column, kept])
            _delete_at(centres[column], removed, n_active)
        sizes[kept] += sizes[removed]
        _delete_at(sizes, removed, n_active)
        _delete_at(representatives, removed, n_active)
        for link in range(chain_length):
            chain[link] -= chain[link] > removed


@strict_helper
def _argmin(costs: Array, n_active: int, best: int) -> int:
    """Return the index of the least of the first `n_active` costs. The index `best` wins a tie."""
    for start in range(0, n_active, _CHUNK_SIZE):
        chunk, min_cost, n_cheaper = costs[start : min(start + _CHUNK_SIZE, n_active)], costs[best], 0
        for index in range(len(chunk)):  # counting vectorizes, and seldom finds any
            n_cheaper += chunk[index] < min_cost
        for index in range(len(chunk) if n_cheaper else 0):
            if chunk[index] < min_cost:
                best, min_cost = start + index, chunk[index]
    return best


@strict_helper
def _condensed_index(a: int, b: int, n_points: int) -> int:
    low, high = min(a, b), max(a, b)
    return n_points * low - low * (low + 1) // 2 + high - low - 1


@strict_helper
def _delete_at(values: Array, removed: int, n_active: int) -> None:
    """Delete one of the first `n_active` values, by shifting the later ones down."""
    rest = values[removed:n_active]
    for index in range(len(rest) - 1):
        rest[index] = rest[index + 1]


@strict_helper
def _ward_costs(centres: Array, sizes: Array, tip: int, n_active: int, costs: Array) -> None:
    """Write to `costs` the inertia that merging the cluster `tip` with each active cluster would add."""
    for start in range(0, n_active, _CHUNK_SIZE):
        chunk = costs[start : min(start + _CHUNK_SIZE, n_active)]
        for index in range(len(chunk)):
            chunk[index] = 0.0
        for column in range(0, len(centres), 4):
            a, b = centres[column, start:], centres[column + 1, start:]
            c, d = centres[column + 2, start:], centres[column + 3, start:]
            w, x, y, z = (
                centres[column, tip],
                centres[column + 1, tip],
                centres[column + 2, tip],
                centres[column + 3, tip],
            )
            for index in range(len(chunk)):
                e, f, g, h = a[index] - w, b[index] - x, c[index] - y, d[index] - z
                chunk[index] = chunk[index] + e * e + f * f + g * g + h * h
        other_sizes, size = sizes[start:], sizes[tip]
        for index in range(len(chunk)):
            chunk[index] *= size * other_sizes[index] / (size + other_sizes[index])
