"""Agglomeration by the nearest-neighbour chain (Murtagh, 1983), for rows that have sizes."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import strict_helper, strict_kernel

LINKAGES = ("ward", "single", "complete", "average")
_WARD, _SINGLE, _COMPLETE = range(3)
_SCAN = 256


def ward_merges(points: Array, sizes: Array) -> Array:
    """One line for each merge, in no order: a member of each side, and the height. It needs no distance matrix."""
    centres = np.zeros((-(-points.shape[1] // 4) * 4, len(points)))  # costs take four columns at a time
    centres[: points.shape[1]] = (points - points[len(points) // 2]).T
    return _merges(centres, np.empty(0), sizes, _WARD)


def matrix_merges(distances: Array, sizes: Array, linkage: str) -> Array:
    """The same from condensed `distances`, which are overwritten. For Ward they are the inertia that a merge adds."""
    return _merges(np.empty((0, len(sizes))), distances, sizes, LINKAGES.index(linkage))


def _merges(centres: Array, distances: Array, sizes: Array, linkage: int) -> Array:
    count = len(sizes)
    merges, scratch = np.empty((count - 1, 3)), (np.arange(count), np.empty(count, np.intp), np.empty(count))
    _chain(centres, distances, np.array(sizes, np.float64), linkage, merges, *scratch)
    if linkage == _WARD:
        merges[:, 2] = np.sqrt(2 * np.maximum(merges[:, 2], 0))
    return merges


@strict_kernel
def _chain(
    centres: Array,
    distances: Array,
    sizes: Array,
    linkage: int,
    merges: Array,
    names: Array,
    chain: Array,
    costs: Array,
) -> None:
    # The live clusters fill the start of `centres`, `sizes` and `names`, in their first order.
    total, length = len(sizes), 0
    for merge in range(total - 1):
        live = total - merge
        if not length:
            chain[0], length = 0, 1
        while True:
            tip = chain[length - 1]
            if len(centres):
                _ward_costs(centres, sizes, tip, live, costs)
            else:
                for other in range(live):
                    costs[other] = distances[_entry(names[tip], names[other], total)] if other != tip else 0.0
            costs[tip] = np.inf
            # The previous link wins a tie, or the chain could run in a circle.
            nearest = chain[length - 2] if length > 1 else int(tip == 0)
            nearest = _cheapest(costs, live, nearest)
            least = costs[nearest]
            if length > 1 and nearest == chain[length - 2]:
                break
            chain[length], length = nearest, length + 1
        gone, kept, length = min(tip, nearest), max(tip, nearest), length - 2
        merges[merge, 0], merges[merge, 1], merges[merge, 2] = names[gone], names[kept], least
        share = sizes[gone] / (sizes[gone] + sizes[kept])
        for other in range(0 if len(centres) else live):
            if other != gone and other != kept:
                entry = _entry(names[kept], names[other], total)
                a, b = distances[_entry(names[gone], names[other], total)], distances[entry]
                # Lance and Williams (1967); without `third`, the plain mean.
                third = sizes[other] if linkage == _WARD else 0.0
                mean = (sizes[gone] + third) * a + (sizes[kept] + third) * b - third * least
                mean /= sizes[gone] + sizes[kept] + third
                distances[entry] = min(a, b) if linkage == _SINGLE else max(a, b) if linkage == _COMPLETE else mean
        for column in range(len(centres)):
            centres[column, kept] += share * (centres[column, gone] - centres[column, kept])
            _close_up(centres[column], gone, live)
        sizes[kept] += sizes[gone]
        _close_up(sizes, gone, live)
        _close_up(names, gone, live)
        for link in range(length):
            chain[link] -= chain[link] > gone


@strict_helper
def _cheapest(costs: Array, live: int, best: int) -> int:
    for first in range(0, live, _SCAN):
        own, least, cheaper = costs[first : min(first + _SCAN, live)], costs[best], 0
        for place in range(len(own)):  # counting vectorizes, and seldom finds any
            cheaper += own[place] < least
        for place in range(len(own) if cheaper else 0):
            if own[place] < least:
                best, least = first + place, own[place]
    return best


@strict_helper
def _entry(a: int, b: int, total: int) -> int:
    low, high = min(a, b), max(a, b)
    return total * low - low * (low + 1) // 2 + high - low - 1


@strict_helper
def _close_up(values: Array, gone: int, live: int) -> None:
    rest = values[gone:live]
    for place in range(len(rest) - 1):
        rest[place] = rest[place + 1]


@strict_helper
def _ward_costs(centres: Array, sizes: Array, tip: int, live: int, costs: Array) -> None:
    for first in range(0, live, _SCAN):
        own = costs[first : min(first + _SCAN, live)]
        for place in range(len(own)):
            own[place] = 0.0
        for column in range(0, len(centres), 4):
            a, b = centres[column, first:], centres[column + 1, first:]
            c, d = centres[column + 2, first:], centres[column + 3, first:]
            w, x, y, z = (
                centres[column, tip],
                centres[column + 1, tip],
                centres[column + 2, tip],
                centres[column + 3, tip],
            )
            for place in range(len(own)):
                e, f, g, h = a[place] - w, b[place] - x, c[place] - y, d[place] - z
                own[place] = own[place] + e * e + f * f + g * g + h * h
        others, size = sizes[first:], sizes[tip]
        for place in range(len(own)):
            own[place] *= size * others[place] / (size + others[place])
