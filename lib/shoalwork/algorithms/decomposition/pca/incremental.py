"""What incremental PCA remembers of the batches so far."""

from functools import partial

import numpy as np

from shoalwork.algorithms.decomposition.pca.covariance import NComponents, PcaResult, pca_from_moments
from shoalwork.algorithms.decomposition.pca.gram import Sketch
from shoalwork.algorithms.stats.moments import Moments, moments
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.threads import serial_blas

RunningSummary = Moments | Sketch

_MOST_EXACT_COLUMNS = 4096
_FEWEST_SKETCH_LINES = 512


@serial_blas()
def update_summary(
    earlier: RunningSummary | None, batch: Blocks[Block], n_features: int, wanted: NComponents
) -> RunningSummary:
    if n_features <= _MOST_EXACT_COLUMNS:
        # A batch cannot be read again if float32 proves too coarse.
        summary = moments(batch, n_features, np.float64)
        return earlier.merge(summary) if isinstance(earlier, Moments) else summary
    lines = max(_FEWEST_SKETCH_LINES, 4 * wanted if isinstance(wanted, int) else 0)
    merge = partial(Sketch.merge, most_lines=lines)
    sketch = batch.map(_sketch_of).reduce(merge, part_bytes=8 * n_features * lines)
    return merge(earlier, sketch) if isinstance(earlier, Sketch) else sketch


def pca_from_summary(running: RunningSummary, wanted: NComponents, data_epsilon: float) -> PcaResult:
    return (
        pca_from_moments(running, wanted, data_epsilon)
        if isinstance(running, Moments)
        else running.axes(wanted, data_epsilon)
    )


def _sketch_of(block: Block) -> Sketch:
    return Sketch.of(block.values, block.weights_or_ones())
