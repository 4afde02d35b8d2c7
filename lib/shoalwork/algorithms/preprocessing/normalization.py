"""Steps that need no fitting: rows to unit length, and values to zero and one or into a range."""

from dataclasses import dataclass

import numpy as np

from shoalwork.engine.block import Step
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.norms import NORMS, normalize_rows


@dataclass(frozen=True)
class Normalization(Step):
    """Divide each row by its `l1`, `l2` or `max` norm. A row of zeros is left as it is."""

    norm: str

    is_cheap = True
    is_batch_invariant = True

    def apply(self, rows: Array) -> Array:
        return normalize_rows(rows, NORMS.index(self.norm))


@dataclass(frozen=True)
class Binarization(Step):
    """Map values over `threshold` to one, and the others to zero. NaN stays NaN."""

    threshold: float

    is_batch_invariant = True

    def apply(self, rows: Array) -> Array:
        binary: Array = np.greater(rows, self.threshold).astype(rows.dtype)
        if (is_missing := np.isnan(rows)).any():
            binary[is_missing] = np.nan
        return binary


@dataclass(frozen=True)
class Clipping(Step):
    """Clip every value to the range from `low` to `high`."""

    low: float
    high: float

    def apply(self, rows: Array) -> Array:
        return np.asarray(rows.clip(self.low, self.high))
