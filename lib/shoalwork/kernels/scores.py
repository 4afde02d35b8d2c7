"""The loops behind a row's scores: its distances from a given point, its own cluster and the others."""

import numpy as np

from shoalwork.kernels.arrays import Array, unit_stride
from shoalwork.kernels.jit import any_layout_kernel, bare_helper
from shoalwork.kernels.nearest import pack_centres
from shoalwork.kernels.simd.load_store import load8, load8x8_rows, store8
from shoalwork.kernels.simd.tiles import (
    FACTOR,
    ORIGIN,
    PANEL,
    aligned_zeros,
    fill_tile,
    new_tile,
    panels_of,
    sweep_products,
    sweep_squared_distances,
)
from shoalwork.kernels.simd.vectors import absolute, load, multiply_add, splat, store, subtract, sum_lanes, where_less

_LABEL, _OWN, _RIVAL = range(3)


def squared_offsets(rows: Array, indices: Array, points: Array) -> Array:
    """Return each row's squared distance from `points[index]`, as `(n_rows,)` float64.

    `points` is `PackedCentres.centres`. `indices` is `(n_rows,)` int32, and is not checked.
    """
    if not 0 <= points.shape[1] - rows.shape[1] < 8:
        raise ValueError(f"The rows have {rows.shape[1]} columns, but the points have another number.")
    squares = np.empty(len(rows))
    _squared_offsets(unit_stride(rows), indices, points, squares)
    return squares


@any_layout_kernel
def _squared_offsets(rows: Array, indices: Array, points: Array, squares: Array) -> None:
    batch = aligned_zeros(8, points.shape[1], points)
    for start in range(0, len(rows), 8):
        for offset in range(_load_batch(rows, start, batch)):
            total = splat(0.0, load8(batch, 0, 0, 8))
            for column in range(0, points.shape[1], 8):
                diff = subtract(load8(batch, offset, column, 8), load8(points, indices[start + offset], column, 8))
                total = multiply_add(diff, diff, total)
            squares[start + offset] = sum_lanes(total)


@bare_helper
def _load_batch(rows: Array, start: int, batch: Array) -> int:
    """Copy up to eight rows of either layout into `batch`, `(8, n_padded)`, and return how many there were."""
    n_rows, n_features = min(8, len(rows) - start), rows.shape[1]
    for column in range(0, n_features, 8):
        if rows.strides[0] == rows.itemsize:
            square = load8x8_rows(rows, start, column, n_rows, n_features - column)
            for offset in range(8):
                store8(batch, offset, column, 8, square[offset])
        else:
            for offset in range(n_rows):
                store8(batch, offset, column, 8, load8(rows, start + offset, column, n_features - column))
    return n_rows


class GroupShapes:
    """Each group's mean and `(n_features, n_features)` whitening, packed for products in float32."""

    def __init__(self, means: Array, whitening: Array) -> None:
        factors = np.abs(whitening).max(axis=2)  # they bring columns of any size within float32's range
        self._scalings = np.stack((means, factors, np.zeros_like(means)), axis=1).astype(np.float64, order="C")
        self._panels = np.array([panels_of(matrix.T, np.float32) for matrix in whitening / factors[:, :, None]])

    def mahalanobis(self, rows: Array, groups: Array) -> Array:
        """Return each row's squared Mahalanobis distance in its group. `groups` is int32, and is not checked."""
        if rows.shape[1] != self._panels.shape[2]:
            raise ValueError(f"The rows have {rows.shape[1]} columns but the groups have {self._panels.shape[2]}.")
        squares, grouped = np.empty(len(rows)), np.empty(rows.shape, rows.dtype)
        stops = np.cumsum(np.bincount(groups, minlength=len(self._panels)))
        _mahalanobis(unit_stride(rows), groups, stops, self._scalings, self._panels, grouped, squares)
        return squares


@any_layout_kernel
def _mahalanobis(
    rows: Array, groups: Array, stops: Array, scalings: Array, panels: Array, grouped: Array, squares: Array
) -> None:
    """The rows are first sorted by group into `grouped`, so that a whole tile meets one matrix."""
    n_features, starts, origins = rows.shape[1], stops.copy(), np.empty(len(rows), np.int64)
    batch, tile, totals = (
        aligned_zeros(8, n_features + 8, squares),
        new_tile(n_features, panels, 1),
        new_tile(1, panels, 1),
    )
    for start in range(0, len(rows), 8):
        for offset in range(_load_batch(rows, start, batch)):
            starts[groups[start + offset]] -= 1
            position = starts[groups[start + offset]]
            origins[position] = start + offset
            for column in range(0, n_features, 8):
                store8(grouped, position, column, n_features - column, load8(batch, offset, column, 8))
    for group in range(len(stops)):
        for start in range(starts[group], stops[group], tile.shape[1]):
            n_rows = min(tile.shape[1], stops[group] - start)
            fill_tile(grouped, start, n_rows, scalings[group], tile)
            total = splat(0.0, load(tile, 0))
            for panel in range(panels.shape[1]):
                products = sweep_products(tile, panels[group], panel)
                for slot in range(PANEL):
                    total = multiply_add(products[slot], products[slot], total)
            store(totals, 0, total)
            for lane in range(n_rows):
                squares[origins[start + lane]] = totals[0, lane] if totals[0, lane] == totals[0, lane] else np.inf


class OwnedPoints:
    """Points that each belong to a cluster, packed for the search in float32."""

    def __init__(self, points: Array, owners: Array) -> None:
        self._scaling, self._owners = pack_centres(points).scaling, owners.astype(np.float32)
        self._panels = panels_of((points - self._scaling[ORIGIN]) * self._scaling[FACTOR], np.float32)

    def own_and_rival(self, rows: Array, labels: Array) -> Array:
        """Return `(2, n_rows)` squared distances: to the nearest point of each row's cluster, and of any other.

        Where there is none, it is infinite. `labels` is `(n_rows,)` int32.
        """
        if rows.shape[1] != self._panels.shape[1]:
            raise ValueError(f"The rows have {rows.shape[1]} columns but the points have {self._panels.shape[1]}.")
        squares = np.empty((2, len(rows)))
        _own_and_rival(unit_stride(rows), labels, self._scaling, self._panels, self._owners, squares)
        return squares


@any_layout_kernel
def _own_and_rival(rows: Array, labels: Array, scaling: Array, panels: Array, owners: Array, squares: Array) -> None:
    tile, lanes = new_tile(rows.shape[1], panels, 1), new_tile(3, panels, 1)
    unscale = 1.0 / scaling[FACTOR, 0] ** 2
    for start in range(0, len(rows), tile.shape[1]):
        n_rows = min(tile.shape[1], len(rows) - start)
        fill_tile(rows, start, n_rows, scaling, tile)
        for lane in range(n_rows):
            lanes[_LABEL, lane] = labels[np.uint64(start + lane)]
        label = load(lanes, _LABEL)
        own = rival = far = splat(np.inf, label)
        for panel in range(len(panels)):
            found = sweep_squared_distances(tile, panels, panel)
            for slot in range(PANEL):
                if panel * PANEL + slot < len(owners):
                    gap, half = absolute(subtract(label, splat(owners[panel * PANEL + slot], label))), splat(0.5, label)
                    as_own, as_rival = where_less(gap, half, found[slot], far), where_less(gap, half, far, found[slot])
                    own, rival = where_less(as_own, own, as_own, own), where_less(as_rival, rival, as_rival, rival)
        store(lanes, _OWN, own)
        store(lanes, _RIVAL, rival)
        for lane in range(n_rows):
            squares[0, np.uint64(start + lane)] = lanes[_OWN, lane] * unscale
            squares[1, np.uint64(start + lane)] = lanes[_RIVAL, lane] * unscale
