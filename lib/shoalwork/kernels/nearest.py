"""Each row's nearest centre, and the per-cluster sums of a Lloyd pass.

Centres are ranked in float32, a tile of rows at a time, by `|c|^2 - 2 x.c`. Wherever rounding could have
swapped the best two, the row is ranked again in float64, so a label is always the float64 nearest centre.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shoalwork.errors import NOT_SQUARABLE, InputError
from shoalwork.kernels.arrays import EMPTY, Array, cache_aligned, unit_stride, weights_or_empty
from shoalwork.kernels.jit import any_layout_kernel, bare_helper, helper, strict_kernel
from shoalwork.kernels.simd.load_store import load8, load8x8_rows, store8
from shoalwork.kernels.simd.tiles import FACTOR, FILL, ORIGIN, PANEL, aligned, fill_tile, new_tile, sweep_products
from shoalwork.kernels.simd.vectors import add, load, multiply_add, splat, store, subtract, sum_lanes, where_less

MASS, ERROR, UTILITY = -3, -2, -1
"""The last columns of the sums. A centre's utility is the error that removing it would add."""

_BEST, _SECOND, _LABEL, _NORM = range(4)
_PILOTS = 9
_NO_LABELS = np.empty(0, np.int32)


class PackedCentres(NamedTuple):
    """Centres moved near the origin and near unit size, where float32 is most accurate."""

    centres: Array
    """As given, padded with zeros to whole packs of eight."""
    scaling: Array
    panels: Array
    norms: Array

    def zero_sums(self) -> Array:
        """By cluster, weighted: the sums of `row - centre`, which lose nothing far from the origin; then the totals."""
        return cache_aligned(len(self.centres), self.centres.shape[1] + 8)


class Assignment(NamedTuple):
    labels: Array
    distances: Array
    """Squared."""
    margins: Array
    """By how much the squared distance to the second nearest centre is greater, to float32 precision."""


def pack_centres(points: Array) -> PackedCentres:
    count, n_features = points.shape
    panels = -(-count // PANEL)
    centres = PackedCentres(
        cache_aligned(count, -(-n_features // 8) * 8),
        np.empty((3, n_features)),
        np.zeros((panels, n_features, PANEL), np.float32),
        np.empty(panels * PANEL, np.float32),
    )
    centres.centres[:, :n_features] = points
    _pack(*centres, *np.zeros((2, min(count, _PILOTS))))
    return centres


def nearest(rows: Array, centres: PackedCentres) -> Array:
    labels = np.empty(len(rows), np.int32)
    _run(rows, None, centres, labels, EMPTY, EMPTY, centres.centres[:0])
    return labels


def add_rows(rows: Array, weights: Array | None, centres: PackedCentres, sums: Array) -> None:
    """Add `rows` to the `sums` of their nearest centres."""
    _run(rows, weights, centres, _NO_LABELS, EMPTY, EMPTY, sums)


def assign(rows: Array, centres: PackedCentres, weights: Array | None = None, sums: Array | None = None) -> Assignment:
    """Label and measure `rows`, and add them to `sums` if those are given."""
    result = Assignment(np.empty(len(rows), np.int32), np.empty(len(rows)), np.empty(len(rows)))
    _run(rows, weights, centres, *result, centres.zero_sums() if sums is None else sums)
    return result


def _run(rows: Array, weights: Array | None, centres: PackedCentres, *results: Array) -> None:
    if rows.shape[1] != centres.panels.shape[1]:
        raise ValueError(f"The rows have {rows.shape[1]} columns but the centres have {centres.panels.shape[1]}.")
    if not _assign(unit_stride(rows), weights_or_empty(weights), *centres, *results):
        raise InputError(NOT_SQUARABLE)


@strict_kernel
def _pack(points: Array, scaling: Array, panels: Array, norms: Array, values: Array, reach: Array) -> None:
    count, n_features, some = len(points), scaling.shape[1], len(values)
    # Medians, because one wild centre would drag a mean away from all the others.
    for column in range(n_features):
        for pilot in range(some):
            values[pilot] = points[pilot * count // some, column]
        scaling[ORIGIN, column] = _median(values)
        for pilot in range(some):
            reach[pilot] = max(reach[pilot], abs(values[pilot] - scaling[ORIGIN, column]))
    typical = _median(reach)
    scale = 1.0 / max(typical, 1e-150) if typical > 0 else 1.0
    for column in range(n_features):
        scaling[FACTOR, column], scaling[FILL, column] = scale, np.nan
    for centre in range(len(norms)):
        norm = 0.0
        for column in range(n_features if centre < count else 0):
            value = np.float32((points[centre, column] - scaling[ORIGIN, column]) * scale)
            panels[centre // PANEL, column, centre % PANEL] = -2 * value
            norm += np.float64(value) * value
        norms[centre] = norm if centre < count else np.inf


@bare_helper
def _median(values: Array) -> float:
    for value in values:
        below = equal = 0
        for other in values:
            below, equal = below + (other < value), equal + (other == value)
        if below <= len(values) // 2 < below + equal:
            return value  # type: ignore[no-any-return]
    return 0.0


@any_layout_kernel
def _assign(
    rows: Array,
    weights: Array,
    points: Array,
    scaling: Array,
    panels: Array,
    norms: Array,
    labels: Array,
    distances: Array,
    margins: Array,
    sums: Array,
) -> bool:
    """Stop, and return False, at a row that is at no finite distance from any centre."""
    n_features = rows.shape[1]
    tile, ranks = new_tile(n_features, norms, 1), new_tile(4, norms, 1)
    lanes = tile.shape[1]
    own, gaps, turned = np.empty(lanes, np.int32), np.empty(lanes), aligned(8, points.shape[1], points)
    for first in range(0, len(rows), lanes):
        count = min(lanes, len(rows) - first)
        fill_tile(rows, first, count, scaling, tile)
        _rank_tile(tile, panels, norms, ranks)
        if _read_ranks(ranks, count, n_features, scaling[FACTOR, 0], own, gaps):
            for lane in range(count):
                if gaps[lane] < 0:
                    own[lane], gaps[lane] = _rank_exactly(rows, first + lane, points, turned[0])
                    if own[lane] < 0:
                        return False
        for lane in range(count if len(labels) else 0):
            labels[np.uint64(first + lane)] = own[lane]
        for lane in range(count if len(margins) else 0):
            margins[np.uint64(first + lane)] = gaps[lane]
        if len(sums):
            _add_tile(rows, weights, first, count, own, gaps, points, turned, distances, sums)
    return True


@bare_helper
def _rank_tile(tile: Array, panels: Array, norms: Array, ranks: Array) -> None:
    norm = splat(0.0, load(tile, 0))
    state = splat(np.inf, norm), splat(np.inf, norm), norm
    for panel in range(len(panels)):
        products = sweep_products(tile, panels, panel)
        for place in range(PANEL):
            centre = np.uint64(panel * PANEL + place)
            state = _keep_best_two(state, add(products[place], splat(norms[centre], norm)), np.int32(centre))
    for column in range(len(tile)):
        values = load(tile, column)
        norm = multiply_add(values, values, norm)
    store(ranks, _BEST, state[0])
    store(ranks, _SECOND, state[1])
    store(ranks, _LABEL, state[2])
    store(ranks, _NORM, norm)


@helper
def _keep_best_two(state: Any, score: Any, centre: Any) -> Any:
    best, second, label = state
    loser = where_less(score, best, best, score)
    return (
        where_less(score, best, score, best),
        where_less(loser, second, loser, second),
        where_less(score, best, splat(centre, score), label),
    )


@bare_helper
def _read_ranks(ranks: Array, count: int, n_features: int, scale: float, labels: Array, gaps: Array) -> int:
    """Return how many rows are in doubt, and give those a negative gap."""
    # A rival of the best centre lies within |x| + distance of the origin, which bounds its score's terms;
    # their rounding errors add up like a random walk.
    rounding, unscale, doubtful = (math.sqrt(n_features) + 4.0) * 2.0**-23, 1.0 / (scale * scale), 0
    for lane in range(count):
        gap = ranks[_SECOND, lane] - ranks[_BEST, lane]
        sure = gap > rounding * (10.0 * ranks[_NORM, lane] + 2.0 * ranks[_BEST, lane]) + 1e-30
        labels[lane], gaps[lane] = np.int32(ranks[_LABEL, lane]), gap * unscale if sure else -1.0
        doubtful += not sure
    return doubtful


@bare_helper
def _rank_exactly(rows: Array, row: int, points: Array, values: Array) -> tuple[int, float]:
    for column in range(rows.shape[1]):
        values[column] = rows[row, column]
    label, best, second = -1, np.inf, np.inf
    for centre in range(len(points)):
        distance = 0.0
        for column in range(rows.shape[1]):
            offset = values[column] - points[centre, column]
            distance += offset * offset
        if distance < best:
            label, best, second = centre, distance, best
        elif distance < second:
            second = distance
    return label, second - best


@bare_helper
def _add_tile(
    rows: Array,
    weights: Array,
    first: int,
    count: int,
    labels: Array,
    gaps: Array,
    points: Array,
    turned: Array,
    distances: Array,
    sums: Array,
) -> None:
    n_features, by_column = rows.shape[1], rows.strides[0] == rows.itemsize
    totals = np.uint64(sums.shape[1] - 3)
    for lane in range(count):
        if by_column and not lane & 7:
            for left in range(0, n_features, 8):
                square = load8x8_rows(rows, first + lane, left, count - lane, n_features - left)
                for step in range(8):
                    store8(turned, step, left, 8, square[step])
        row, label = np.uint64(first + lane), np.uint64(labels[lane])
        weight = weights[row] if len(weights) else 1.0
        if by_column:
            distance = _add_row(turned, lane & 7, turned.shape[1], weight, label, points, sums)
        else:
            distance = _add_row(rows, row, n_features, weight, label, points, sums)
        if len(distances):
            distances[row] = distance
        sums[label, totals] += weight
        sums[label, totals + np.uint64(1)] += weight * distance
        sums[label, totals + np.uint64(2)] += weight * gaps[lane]


@bare_helper
def _add_row(rows: Array, row: Any, n_features: int, weight: float, label: Any, points: Array, sums: Array) -> float:
    """Add the row's offset from its centre to the sums, and return its squared distance."""
    squares = splat(0.0, load8(points, label, 0, 8))
    for left in range(0, n_features, 8):
        offset = subtract(load8(rows, row, left, n_features - left), load8(points, label, left, 8))
        store8(sums, label, left, 8, multiply_add(offset, splat(weight, offset), load8(sums, label, left, 8)))
        squares = multiply_add(offset, offset, squares)
    return sum_lanes(squares)  # type: ignore[no-any-return]
