"""A program that fills the disk cache with the kernels that nearly every job needs, while the job compiles its others.

python -m shoalwork.kernels.precompile DTYPE INDEX N_PROCESSES
"""

import gc
import sys
from collections.abc import Callable

import numpy as np

from shoalwork.kernels import pairwise_sums
from shoalwork.kernels.bisect import offset_sums
from shoalwork.kernels.dispersion import add_dispersion_sums
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.groups import group_sums
from shoalwork.kernels.kdtree.union_find import connected_components
from shoalwork.kernels.nearest import assign, pack_centres
from shoalwork.kernels.products import cross_products, project
from shoalwork.kernels.scores import GroupShapes, squared_offsets
from shoalwork.kernels.simd.tiles import panels_of
from shoalwork.kernels.swaps import best_of_swaps


def example_calls(dtype: str) -> list[Callable[[], object]]:
    """Return a tiny call of each kernel, for a table of `dtype`. The slowest is first, and a job's earliest last."""
    points, ones, labels, scaling = np.eye(4), np.ones(4), np.arange(4, dtype=np.int32), np.ones((3, 4))
    rows = points.astype(dtype)
    groups, euclidean = np.arange(4), (pairwise_sums.EUCLIDEAN, 2.0)
    return [
        lambda: assign(rows, pack_centres(points)),
        lambda: pairwise_sums.add_distance_sums(points, points, ones, groups, *euclidean, np.zeros((4, 4))),
        lambda: group_sums(rows, None, labels, 4),
        lambda: GroupShapes(points[:1], points[None]).mahalanobis(rows, 0 * labels),
        lambda: squared_offsets(rows, labels, pack_centres(points).centres),
        lambda: add_dispersion_sums(labels, None, ones, ones, np.zeros((4, 4))),
        lambda: offset_sums(rows, None, labels, points),
        lambda: squared_distances(points, points),
        lambda: project(points, scaling, panels_of(points, np.float64), np.empty_like(points)),
        lambda: best_of_swaps(points, ones, points[:2].copy(), 1, np.random.default_rng(0)),
        lambda: connected_components(4, labels.reshape(2, 2)),
        lambda: squared_distances(rows, points),
        lambda: project(rows, scaling, panels_of(points, dtype), np.empty_like(rows)),
        lambda: cross_products([(rows, None)], scaling, rows.dtype),
    ]


if __name__ == "__main__":
    gc.disable()
    for call in example_calls(sys.argv[1])[int(sys.argv[2]) :: int(sys.argv[3])]:
        call()
