"""Steps that need no fitting: rows to unit length, and values to zero and one or into a range."""

from dataclasses import dataclass

import numpy as np

from shoalwork.engine.block import Step
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.norms import NORMS, normalize_rows


@dataclass(frozen=True)
class Normalization(Step):
    """Divide each row by its `l1`, `l2` or `max` norm. A row of zeros stays."""

    norm: str

    is_cheap = True
    is_batch_invariant = True

    def apply(self, rows: Array) -> Array:
        return normalize_rows(rows, NORMS.index(self.norm))


@dataclass(frozen=True)
class Binarization(Step):
    """One above `threshold` and zero up to it. A gap stays."""

    threshold: float

    is_batch_invariant = True

    def apply(self, rows: Array) -> Array:
        ones: Array = np.greater(rows, self.threshold).astype(rows.dtype)
        if (gaps := np.isnan(rows)).any():
            ones[gaps] = np.nan
        return ones


@dataclass(frozen=True)
class Clipping(Step):
    low: float
    high: float

    def apply(self, rows: Array) -> Array:
        return np.asarray(rows.clip(self.low, self.high))
