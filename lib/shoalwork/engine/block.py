"""One block of rows, with the steps that have still to be applied to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array, empty_in_layout, is_column_major

_CHUNK_BYTES = 2**21
# Enough rows for BLAS to run at speed; not a power of two, whose columns would evict each other from cache.
_CHUNK_ROWS = 1008


class Step(ABC):
    """A fitted map from rows to rows, such as a scaling. It treats each row alone and never alters its input.

    A subclass implements `apply`. It may also answer the questions below, which let callers save time and memory
    without knowing its class. The defaults are always safe.
    """

    is_linear: ClassVar[bool] = False
    """Whether it is an affine map."""
    is_cheap: ClassVar[bool] = False
    """Whether it costs about as much as reading the rows, so that repeating it beats keeping its result."""
    is_batch_invariant: ClassVar[bool] = False
    """Whether it rounds a row alike whichever rows are beside it. BLAS does not."""
    yields_float64: ClassVar[bool] = False
    """Whether it turns float32 rows into float64."""
    mixes_columns: ClassVar[bool] = False
    """Whether its outputs are components, none of which stands for one column."""

    @property
    def is_identity(self) -> bool:
        """Whether it leaves every value that is not NaN as it is."""
        return False

    @abstractmethod
    def apply(self, rows: Array, /) -> Array:
        """Map `rows`, of shape `(n_rows, n_features)`, to an array of shape `(n_rows, n_outputs)`."""

    def write(self, rows: Array, result: Array, /) -> None:
        """Put `apply(rows)` in `result`. A step that can write there directly overrides this, and saves a copy."""
        result[...] = self.apply(rows)

    def after(self, earlier: Step, /) -> tuple[Step, ...]:
        """The steps that do `earlier` and then this: just one, if the two can be fused."""
        return earlier, self

    def transform_moments(self, mean: Array, sum_squares: Array, /) -> tuple[Array, float] | None:
        """The mean and inertia of the result, if the input columns' means and sums of squares are enough to tell."""
        return None


@dataclass(frozen=True)
class Block(SizedByFields):
    """Consecutive rows of a table, and the steps that are still to be applied to them.

    Steps are queued, not run. A pass then runs them on one cache-sized chunk of rows at a time, and needs no
    transformed copy of the block.
    """

    stored: Array
    """`(n_rows, n_features)`, row-major or column-major: the rows before `steps`. NaN marks a missing value."""
    start: int = 0
    """The position of the first row in the whole table."""
    weights: Array | None = None
    """`(n_rows,)` float64, and zero for rows that are not valid. None means all ones."""
    valid: Array | None = None
    """`(n_rows,)`: False for rows that get no label. None means all true."""
    steps: tuple[Step, ...] = ()

    def __len__(self) -> int:
        return len(self.stored)

    def then(self, *steps: Step) -> Block:
        """The same block with `steps` queued after its own."""
        chain = self.steps
        for step in steps:
            chain = (*chain[:-1], *step.after(chain[-1])) if chain else (step,)
        return Block(self.stored, self.start, self.weights, self.valid, chain)

    def materialized(self) -> Block:
        """The same block with its steps carried out."""
        return replace(self, stored=self.values, steps=())

    def take(self, indices: Array) -> Block:
        """A block of the rows at `indices`, with the same queued steps."""
        weights, valid = (None if part is None else part[indices] for part in (self.weights, self.valid))
        stored = self.stored.T[:, indices].T if is_column_major(self.stored) else self.stored.take(indices, axis=0)
        return replace(self, stored=stored, weights=weights, valid=valid)

    def with_positive_weight(self) -> Block:
        """A block of the rows whose weight is over zero. If those weights are all ones, it has none."""
        if self.weights is None:
            return self
        block = self if self.weights.all() else self.take(np.flatnonzero(self.weights))
        return replace(block, weights=None) if (block.weights_or_ones() == 1).all() else block

    def chunks(self) -> Iterator[tuple[slice, Array]]:
        """Yield the transformed rows about 2 MB at a time, each chunk with the slice of the block that it covers."""
        row_bytes = max(1, self.stored.shape[1] * self.stored.itemsize)
        size = max(1, _CHUNK_BYTES // (row_bytes * _CHUNK_ROWS)) * _CHUNK_ROWS
        for first in range(0, max(1, len(self)), size):
            row_slice = slice(first, first + size)
            chunk = self.stored[row_slice]
            for step in self.steps:
                chunk = step.apply(chunk)
            yield row_slice, chunk

    def weights_in(self, row_slice: slice) -> Array | None:
        """The weights of a chunk, or None if they are all ones."""
        return None if self.weights is None else self.weights[row_slice]

    def weighted_chunks(self) -> Iterator[tuple[Array, Array | None]]:
        """Yield each chunk of transformed rows with its weights."""
        return ((chunk, self.weights_in(row_slice)) for row_slice, chunk in self.chunks())

    @property
    def values(self) -> Array:
        """The rows after the steps, of shape `(n_rows, n_outputs)`. They are computed anew on each use."""
        if not self.steps:
            return self.stored
        row_slice, chunk = next(self.chunks())
        if len(chunk) == len(self):
            return chunk
        values = empty_in_layout(chunk, len(self), chunk.shape[1])
        values[row_slice] = chunk
        Block(self.stored[row_slice.stop :], steps=self.steps).write(values[row_slice.stop :])
        return values

    def write(self, result: Array) -> None:
        """Put `values` in `result`. The block must have at least one step."""
        for row_slice, chunk in replace(self, steps=self.steps[:-1]).chunks():
            self.steps[-1].write(chunk, result[row_slice])

    def weights_or_ones(self) -> Array:
        """The weights, always as an array."""
        return np.ones(len(self)) if self.weights is None else self.weights
