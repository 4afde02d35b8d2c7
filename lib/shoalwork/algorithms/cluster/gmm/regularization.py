"""How narrow a component may be, judged from the data.

A component that covers just one value of a column of counts, ratings or categories has no variance there, and an
unbounded likelihood. A mixture then follows those values, not the groups. But a value that is recorded in whole steps
stands for a range one step wide. So no component may be denser than an even spread over that range, as a Gaussian is
if its variance is under `step ** 2 / (2 pi)`.
"""

from collections.abc import Sequence

import numpy as np

from shoalwork.algorithms.stats.duplicates import distinct_rows
from shoalwork.engine.block import Block, Step
from shoalwork.kernels.arrays import Array

_MIN_VARIANCE_RATIO = 1e-6
_MAX_GROUPS_OF_DUPLICATES = 64  # up to so many distinct rows, each may well be a group


def variance_floors(raw_sample: Array, steps: Sequence[Step], variances: Array) -> Array:
    """A `reg_covar` for each preprocessed column.

    Parameters
    ----------
    raw_sample : (n_rows, n_raw_columns)
        Some rows before the `steps`, with NaN where a value is missing.
    variances : (n_features,)
        Those of the columns after the steps.
    """
    floors = _MIN_VARIANCE_RATIO * np.where(variances > 0, variances, variances.max() or 1.0)
    raw = raw_sample.astype(np.float64)
    if len(distinct_rows(raw)[0]) <= _MAX_GROUPS_OF_DUPLICATES:
        return floors
    spacings = np.diff(np.sort(raw, axis=0), axis=0)
    resolutions = np.min(spacings, axis=0, where=spacings > 0, initial=np.inf)
    # The steps need not be linear, so noise of that variance is sent through them.
    signs = np.random.default_rng(0).choice((-1.0, 1.0), raw.shape)
    noise = signs * np.where(resolutions < np.inf, resolutions, 0) / np.sqrt(2 * np.pi)
    moves = Block(raw + noise).then(*steps).values - Block(raw).then(*steps).values
    return np.asarray(np.maximum(np.mean(moves**2, axis=0), floors))
