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
from shoalwork.kernels.simd.tiles import FACTOR, FILL, ORIGIN, PANEL, aligned_zeros, fill_tile, new_tile, sweep_products
from shoalwork.kernels.simd.vectors import add, load, multiply_add, splat, store, subtract, sum_lanes, where_less

MASS, INERTIA, UTILITY = -3, -2, -1
"""The last columns of the sums: each cluster's weight, its inertia, and the inertia that removing it would add."""

_BEST, _SECOND, _LABEL, _NORM = range(4)
_MAX_SAMPLED_CENTRES = 9
_NO_LABELS = np.empty(0, np.int32)


class PackedCentres(NamedTuple):
    """Cluster centres in the form that the kernels read. Build it with `pack_centres`.

    For ranking, they are moved near the origin and scaled to about unit size, where float32 is most accurate.
    """

    centres: Array
    """`(n_clusters, n_padded)` float64: the centres as given, with zeros that pad `n_features` to a multiple of 8."""
    scaling: Array
    """`(3, n_features)` float64: the shift and scale, as `simd.tiles` takes them. Every feature has the same scale."""
    panels: Array
    """`(n_panels, n_features, PANEL)` float32: the scaled centres, times -2."""
    norms: Array
    """`(n_panels * PANEL,)` float32: the scaled centres' squared norms, and infinity for the last panel's padding."""

    def zero_sums(self) -> Array:
        """Allocate the `(n_clusters, n_padded + 8)` float64 sums of a Lloyd pass.

        The first `n_features` columns are for the weighted sums of `row - centre`, which lose no precision far from
        the origin. The last three are MASS, INERTIA and UTILITY.
        """
        return cache_aligned(len(self.centres), self.centres.shape[1] + 8)


class Assignment(NamedTuple):
    """Each row's nearest centre, and how near it is."""

    labels: Array
    """`(n_rows,)` int32: the index of the nearest centre."""
    squared_distances: Array
    """`(n_rows,)` float64: the squared distance to it."""
    margins: Array
    """`(n_rows,)` float64: the squared distance to the second nearest centre minus that, to float32 precision."""


def pack_centres(points: Array) -> PackedCentres:
    """Prepare `(n_clusters, n_features)` float centres for the other functions of this module."""
    n_clusters, n_features = points.shape
    n_panels = -(-n_clusters // PANEL)
    centres = PackedCentres(
        cache_aligned(n_clusters, -(-n_features // 8) * 8),
        np.empty((3, n_features)),
        np.zeros((n_panels, n_features, PANEL), np.float32),
        np.empty(n_panels * PANEL, np.float32),
    )
    centres.centres[:, :n_features] = points
    _pack_centres(*centres, *np.zeros((2, min(n_clusters, _MAX_SAMPLED_CENTRES))))
    return centres


def nearest_labels(rows: Array, centres: PackedCentres) -> Array:
    """Return the index of each row's nearest centre: `(n_rows,)` int32 for `(n_rows, n_features)` float rows.

    Raise InputError if a row is at no finite distance from any centre, as one with NaN is.
    """
    labels = np.empty(len(rows), np.int32)
    _check_and_assign(rows, None, centres, labels, EMPTY, EMPTY, centres.centres[:0])
    return labels


def add_to_sums(rows: Array, weights: Array | None, centres: PackedCentres, sums: Array) -> None:
    """Add each row to the sums of its nearest centre, without keeping the labels.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    weights : (n_rows,) float64 or None
    sums : (n_clusters, n_padded + 8) float64
        From `centres.zero_sums()`. Updated in place.
    """
    _check_and_assign(rows, weights, centres, _NO_LABELS, EMPTY, EMPTY, sums)


def assign(rows: Array, centres: PackedCentres, weights: Array | None = None, sums: Array | None = None) -> Assignment:
    """Find each row's nearest centre, with the squared distance to it and the margin to the second nearest.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    weights : (n_rows,) float64 or None
        They affect only `sums`.
    sums : (n_clusters, n_padded + 8) float64, optional
        From `centres.zero_sums()`. If given, the rows are also added to it.
    """
    result = Assignment(np.empty(len(rows), np.int32), np.empty(len(rows)), np.empty(len(rows)))
    _check_and_assign(rows, weights, centres, *result, centres.zero_sums() if sums is None else sums)
    return result


def _check_and_assign(rows: Array, weights: Array | None, centres: PackedCentres, *results: Array) -> None:
    if rows.shape[1] != centres.panels.shape[1]:
        raise ValueError(f"The rows have {rows.shape[1]} columns but the centres have {centres.panels.shape[1]}.")
    if not _assign(unit_stride(rows), weights_or_empty(weights), *centres, *results):
        raise InputError(NOT_SQUARABLE)


@strict_kernel
def _pack_centres(centres: Array, scaling: Array, panels: Array, norms: Array, values: Array, radii: Array) -> None:
    """Fill the `scaling`, `panels` and `norms` of a PackedCentres from its `centres`.

    `values` and `radii` are `(n_sampled,)` float64 zeros: scratch for the few centres that set the shift and scale.
    """
    n_clusters, n_features, n_sampled = len(centres), scaling.shape[1], len(values)
    # Medians, because one outlying centre would drag a mean away from all the others.
    for column in range(n_features):
        for sampled in range(n_sampled):
            values[sampled] = centres[sampled * n_clusters // n_sampled, column]
        scaling[ORIGIN, column] = _median(values)
        for sampled in range(n_sampled):
            radii[sampled] = max(radii[sampled], abs(values[sampled] - scaling[ORIGIN, column]))
    typical_radius = _median(radii)
    scale = 1.0 / max(typical_radius, 1e-150) if typical_radius > 0 else 1.0
    for column in range(n_features):
        scaling[FACTOR, column], scaling[FILL, column] = scale, np.nan
    for centre in range(len(norms)):
        norm = 0.0
        for column in range(n_features if centre < n_clusters else 0):
            value = np.float32((centres[centre, column] - scaling[ORIGIN, column]) * scale)
            panels[centre // PANEL, column, centre % PANEL] = -2 * value
            norm += np.float64(value) * value
        norms[centre] = norm if centre < n_clusters else np.inf


@bare_helper
def _median(values: Array) -> float:
    """Return the upper median of a few values, without sorting or allocating."""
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
    centres: Array,
    scaling: Array,
    panels: Array,
    norms: Array,
    labels: Array,
    distances: Array,
    margins: Array,
    sums: Array,
) -> bool:
    """Assign rows to centres a tile at a time, and fill those of the four outputs that are not empty.

    The arrays are those of PackedCentres, Assignment and `zero_sums`. `distances` is filled only along with `sums`.
    Stop, and return False, at a row that is at no finite distance from any centre.
    """
    n_features = rows.shape[1]
    tile, ranks = new_tile(n_features, norms, 1), new_tile(4, norms, 1)
    n_lanes = tile.shape[1]
    tile_labels, tile_margins, row_buffer = (
        np.empty(n_lanes, np.int32),
        np.empty(n_lanes),
        aligned_zeros(8, centres.shape[1], centres),
    )
    for start in range(0, len(rows), n_lanes):
        n_rows = min(n_lanes, len(rows) - start)
        fill_tile(rows, start, n_rows, scaling, tile)
        _rank_tile(tile, panels, norms, ranks)
        if _read_ranks(ranks, n_rows, n_features, scaling[FACTOR, 0], tile_labels, tile_margins):
            for lane in range(n_rows):
                if tile_margins[lane] < 0:
                    tile_labels[lane], tile_margins[lane] = _rank_exactly(rows, start + lane, centres, row_buffer[0])
                    if tile_labels[lane] < 0:
                        return False
        for lane in range(n_rows if len(labels) else 0):
            labels[np.uint64(start + lane)] = tile_labels[lane]
        for lane in range(n_rows if len(margins) else 0):
            margins[np.uint64(start + lane)] = tile_margins[lane]
        if len(sums):
            _add_tile(rows, weights, start, n_rows, tile_labels, tile_margins, centres, row_buffer, distances, sums)
    return True


@bare_helper
def _rank_tile(tile: Array, panels: Array, norms: Array, ranks: Array) -> None:
    """Write four vectors to `ranks`: each row's _BEST and _SECOND score, its best centre's _LABEL, and its _NORM.

    A score is `|c|^2 - 2 x.c`, and the norm is `|x|^2`, both in scaled units.
    """
    norm = splat(0.0, load(tile, 0))
    state = splat(np.inf, norm), splat(np.inf, norm), norm
    for panel in range(len(panels)):
        products = sweep_products(tile, panels, panel)
        for slot in range(PANEL):
            centre = np.uint64(panel * PANEL + slot)
            state = _keep_best_two(state, add(products[slot], splat(norms[centre], norm)), np.int32(centre))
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
def _read_ranks(ranks: Array, n_rows: int, n_features: int, scale: float, labels: Array, margins: Array) -> int:
    """Turn `ranks` into labels and margins. Give a margin of -1 to each row too close to call, and count those."""
    # A rival of the best centre lies within |x| + distance of the origin, which bounds its score's terms;
    # their rounding errors add up like a random walk.
    rounding, unscale, n_uncertain = (math.sqrt(n_features) + 4.0) * 2.0**-23, 1.0 / (scale * scale), 0
    for lane in range(n_rows):
        margin = ranks[_SECOND, lane] - ranks[_BEST, lane]
        is_certain = margin > rounding * (10.0 * ranks[_NORM, lane] + 2.0 * ranks[_BEST, lane]) + 1e-30
        labels[lane], margins[lane] = np.int32(ranks[_LABEL, lane]), margin * unscale if is_certain else -1.0
        n_uncertain += not is_certain
    return n_uncertain


@bare_helper
def _rank_exactly(rows: Array, row: int, centres: Array, values: Array) -> tuple[int, float]:
    """Return one row's label and margin, computed in float64. The label is -1 if no distance is finite."""
    for column in range(rows.shape[1]):
        values[column] = rows[row, column]
    label, best, second = -1, np.inf, np.inf
    for centre in range(len(centres)):
        distance = 0.0
        for column in range(rows.shape[1]):
            diff = values[column] - centres[centre, column]
            distance += diff * diff
        if distance < best:
            label, best, second = centre, distance, best
        elif distance < second:
            second = distance
    return label, second - best


@bare_helper
def _add_tile(
    rows: Array,
    weights: Array,
    start: int,
    n_rows: int,
    labels: Array,
    margins: Array,
    centres: Array,
    row_buffer: Array,
    distances: Array,
    sums: Array,
) -> None:
    """Add a tile's rows to `sums`, and write their squared distances unless `distances` is empty.

    Column-major rows are transposed eight at a time into `row_buffer`, which is `(8, n_padded)` float64.
    """
    n_features, is_column_major = rows.shape[1], rows.strides[0] == rows.itemsize
    end = sums.shape[1]  # the columns are made unsigned, so that Numba adds no test for negative indices
    for lane in range(n_rows):
        if is_column_major and not lane & 7:
            for column in range(0, n_features, 8):
                square = load8x8_rows(rows, start + lane, column, n_rows - lane, n_features - column)
                for offset in range(8):
                    store8(row_buffer, offset, column, 8, square[offset])
        row, label = np.uint64(start + lane), np.uint64(labels[lane])
        weight = weights[row] if len(weights) else 1.0
        if is_column_major:
            distance = _add_row(row_buffer, lane & 7, row_buffer.shape[1], weight, label, centres, sums)
        else:
            distance = _add_row(rows, row, n_features, weight, label, centres, sums)
        if len(distances):
            distances[row] = distance
        sums[label, np.uint64(end + MASS)] += weight
        sums[label, np.uint64(end + INERTIA)] += weight * distance
        sums[label, np.uint64(end + UTILITY)] += weight * margins[lane]


@bare_helper
def _add_row(rows: Array, row: Any, n_features: int, weight: float, label: Any, centres: Array, sums: Array) -> float:
    """Add the row's offset from its centre to the sums, and return its squared distance."""
    squares = splat(0.0, load8(centres, label, 0, 8))
    for column in range(0, n_features, 8):
        diff = subtract(load8(rows, row, column, n_features - column), load8(centres, label, column, 8))
        store8(sums, label, column, 8, multiply_add(diff, splat(weight, diff), load8(sums, label, column, 8)))
        squares = multiply_add(diff, diff, squares)
    return sum_lanes(squares)  # type: ignore[no-any-return]
