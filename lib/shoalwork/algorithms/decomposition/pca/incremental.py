"""Incremental PCA: a running summary of the batches so far, from which the components can be found."""

from functools import partial

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import NComponents, PcaResult, pca_from_moments
from shoalwork.algorithms.decomposition.pca.gram import Sketch
from shoalwork.algorithms.stats.moments import Moments, moments
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.threads import serial_blas

RunningSummary = Moments | Sketch

_MAX_EXACT_FEATURES = 4096
_MIN_SKETCH_RANK = 512


@serial_blas()
def update_summary(
    earlier: RunningSummary | None, batch: Blocks[Block], n_features: int, n_components: NComponents
) -> RunningSummary:
    """Add a batch to the `earlier` summary, if any. It is exact up to 4,096 features, and a sketch beyond that."""
    if n_features <= _MAX_EXACT_FEATURES:
        # A batch cannot be read again if float32 proves too coarse.
        summary = moments(batch, n_features, np.float64)
        return earlier.merge(summary) if isinstance(earlier, Moments) else summary
    max_rank = max(_MIN_SKETCH_RANK, 4 * n_components if isinstance(n_components, int) else 0)
    merge = partial(Sketch.merge, max_rank=max_rank)
    sketch = batch.map(_block_sketch).reduce(merge, part_bytes=8 * n_features * max_rank)
    return merge(earlier, sketch) if isinstance(earlier, Sketch) else sketch


def pca_from_summary(summary: RunningSummary, n_components: NComponents, data_epsilon: float) -> PcaResult:
    """Find the principal components of all the batches in `summary`."""
    return (
        pca_from_moments(summary, n_components, data_epsilon)
        if isinstance(summary, Moments)
        else summary.to_pca(n_components, data_epsilon)
    )


def _block_sketch(block: Block) -> Sketch:
    return Sketch.of(block.values, block.weights_or_ones())
