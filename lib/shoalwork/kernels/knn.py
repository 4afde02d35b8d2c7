"""Each row's nearest neighbours by brute force, which beats a tree in more than a few dimensions."""

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import bare_helper, kernel
from shoalwork.kernels.simd.tiles import PANEL, fill_tile, new_tile, sweep_squared_distances
from shoalwork.kernels.simd.vectors import load, splat, store, sum_lanes, where_less


def nearest_rows(rows: Array, panels: Array, queries: slice, n_neighbors: int) -> tuple[Array, Array]:
    """Find the nearest other rows of `rows[queries]`. Of rows at equal distances, the earlier comes first.

    Parameters
    ----------
    rows : (n_rows, n_features) float32
        Row-major, and small enough to square.
    panels : (n_panels, n_features, PANEL) float32
        The same rows, from `panels_of`.
    n_neighbors : int
        From 1 to `n_rows - 1`.

    Returns
    -------
    indices : (n_queries, n_neighbors) int32
    squared_distances : (n_queries, n_neighbors) float32
        Ascending along each row.
    """
    first, stop, _ = queries.indices(len(rows))
    indices = np.zeros((stop - first, n_neighbors), np.int32)
    distances = np.full(indices.shape, np.inf, np.float32)
    unscaled = np.repeat([[0.0], [1.0], [np.nan]], rows.shape[1], axis=1)
    _nearest_rows(rows, unscaled, panels, first, indices, distances)
    return indices, distances


@kernel
def _nearest_rows(rows: Array, scaling: Array, panels: Array, first: int, indices: Array, distances: Array) -> None:
    tile, scratch = new_tile(rows.shape[1], panels, 1), new_tile(2, panels, 1)
    n_lanes, candidates, limits = tile.shape[1], scratch[0], scratch[1]
    for start in range(0, len(indices), n_lanes):
        n_queries = min(n_lanes, len(indices) - start)
        fill_tile(rows, first + start, n_queries, scaling, tile)
        for lane in range(n_lanes):
            limits[lane] = np.inf if lane < n_queries else -1.0
        for panel in range(len(panels)):
            squares = sweep_squared_distances(tile, panels, panel)
            for slot in range(min(PANEL, len(rows) - panel * PANEL)):
                target, square = panel * PANEL + slot, squares[slot]
                # Most targets are near none of the queries, which one comparison of vectors shows.
                if sum_lanes(where_less(square, load(scratch, 1), splat(1.0, square), splat(0.0, square))):
                    store(scratch, 0, square)
                    for lane in range(n_queries):
                        if candidates[lane] < limits[lane] and target != first + start + lane:
                            limits[lane] = _insert(indices, distances, start + lane, target, candidates[lane])


@bare_helper
def _insert(indices: Array, distances: Array, query: int, target: int, distance: float) -> float:
    """Put `target` in its place among the query's neighbours, and return the distance of the last."""
    place = indices.shape[1] - 1
    while place and distances[query, place - 1] > distance:
        indices[query, place], distances[query, place] = indices[query, place - 1], distances[query, place - 1]
        place -= 1
    indices[query, place], distances[query, place] = target, distance
    return distances[query, -1]  # type: ignore[no-any-return]
