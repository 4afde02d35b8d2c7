"""dask-ml's own KMeans, run on our blocks as a Dask array."""

import dask_ml.cluster
import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.dask_backend.blocks import to_dask_array
from shoalwork.kernels.arrays import Array


def fit_dask_ml(
    blocks: Blocks[Block], n_features: int, n_clusters: int, init: str | Array, max_iter: int, tol: float, seed: int
) -> tuple[Array, int]:
    """Fit dask-ml's KMeans to the valid rows. Return the `(n_clusters, n_features)` centres and the iteration count.

    Its inertia is not returned, because it often sums unsquared distances.
    """
    rows = blocks.map(_valid_rows)
    sizes = tuple(blocks.map(_valid_count).collect())
    array = to_dask_array(rows, np.float64, n_features, sizes=sizes)
    occupied = array.blocks[[index for index, size in enumerate(sizes) if size]]
    model = dask_ml.cluster.KMeans(n_clusters, init=init, max_iter=max_iter, tol=tol, random_state=seed).fit(occupied)
    return np.asarray(model.cluster_centers_, np.float64), int(model.n_iter_)


def _valid_rows(block: Block) -> Array:
    return np.array(block.values if block.valid is None else block.values[block.valid], np.float64, order="C")


def _valid_count(block: Block) -> int:
    return len(block) if block.valid is None else int(np.count_nonzero(block.valid))
