"""Each row's nearest other rows, by comparing all pairs in float32."""

import numpy as np

from shoalwork.engine.memory_backend import thread_map
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.knn import nearest_rows
from shoalwork.kernels.simd.tiles import panels_of

_QUERIES_PER_TASK = 128
_MAX_COORDINATE = 1e15  # in typical distances; float32 must hold the squares


def centred_float32(rows: Array) -> tuple[Array, float]:
    """Return the rows centred and brought to about unit size, as float32, and the factor that did that."""
    centred = rows - np.median(rows[:: -(-len(rows) // 1000)], axis=0)
    extents = np.abs(centred).max(axis=1)
    centred /= (size := np.median(extents[extents > 0]) if extents.any() else 1.0)
    return centred.clip(-_MAX_COORDINATE, _MAX_COORDINATE).astype(np.float32, order="C"), 1 / float(size)


def nearest_others(points: Array, n_neighbors: int) -> tuple[Array, Array]:
    """Return the indices and squared distances of `nearest_rows`, for all `points` from `centred_float32`."""
    panels = panels_of(points, np.float32)
    parts = thread_map(
        lambda first: nearest_rows(points, panels, slice(first, first + _QUERIES_PER_TASK), n_neighbors),
        range(0, len(points), _QUERIES_PER_TASK),
    )
    indices, squared_distances = map(np.concatenate, zip(*parts, strict=True))
    return indices, squared_distances
