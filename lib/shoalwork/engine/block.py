"""One block of rows, with the steps that have still to be applied to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array, empty_in_layout, is_column_major

_TILE_BYTES = 2**21
# Enough rows for BLAS to run at speed; not a power of two, whose columns would evict each other from cache.
_TILE_ROWS = 1008


class Step(ABC):
    """A fitted map from rows to rows, which treats each row alone and never alters its input."""

    @abstractmethod
    def apply(self, rows: Array, /) -> Array: ...

    def write(self, rows: Array, result: Array, /) -> None:
        """A step that can write straight to `result` spares a copy."""
        result[...] = self.apply(rows)

    def after(self, earlier: Step, /) -> tuple[Step, ...]:
        """The steps that do `earlier` and then this: just one, if the two can be fused."""
        return earlier, self


@dataclass(frozen=True)
class Block(SizedByFields):
    stored: Array
    start: int = 0
    """The position of the first row in the whole table."""
    weights: Array | None = None
    """Float64, and zero for rows that are not valid. None means all ones."""
    valid: Array | None = None
    """False for rows that get no label. None means all true."""
    steps: tuple[Step, ...] = ()

    def __len__(self) -> int:
        return len(self.stored)

    def then(self, *steps: Step) -> Block:
        chain = self.steps
        for step in steps:
            chain = (*chain[:-1], *step.after(chain[-1])) if chain else (step,)
        return Block(self.stored, self.start, self.weights, self.valid, chain)

    def materialized(self) -> Block:
        """The same block with its steps carried out."""
        return replace(self, stored=self.values, steps=())

    def take(self, picks: Array) -> Block:
        """Some of the rows, on which alone the steps will run."""
        weights, valid = (None if part is None else part[picks] for part in (self.weights, self.valid))
        stored = self.stored.T[:, picks].T if is_column_major(self.stored) else self.stored.take(picks, axis=0)
        return replace(self, stored=stored, weights=weights, valid=valid)

    def with_positive_weight(self) -> Block:
        """The rows that have weight, with no weights at all if theirs are ones."""
        if self.weights is None:
            return self
        block = self if self.weights.all() else self.take(np.flatnonzero(self.weights))
        return replace(block, weights=None) if (block.weights_or_ones() == 1).all() else block

    def tiles(self) -> Iterator[tuple[slice, Array]]:
        """Run the steps on a few rows at a time, so that what passes between them stays in cache."""
        row_bytes = max(1, self.stored.shape[1] * self.stored.itemsize)
        size = max(1, _TILE_BYTES // (row_bytes * _TILE_ROWS)) * _TILE_ROWS
        for first in range(0, max(1, len(self)), size):
            span = slice(first, first + size)
            tile = self.stored[span]
            for step in self.steps:
                tile = step.apply(tile)
            yield span, tile

    def weights_in(self, span: slice) -> Array | None:
        return None if self.weights is None else self.weights[span]

    def weighted_tiles(self) -> Iterator[tuple[Array, Array | None]]:
        return ((tile, self.weights_in(span)) for span, tile in self.tiles())

    @property
    def values(self) -> Array:
        """The rows after the steps, worked out anew on each use."""
        if not self.steps:
            return self.stored
        span, tile = next(self.tiles())
        if len(tile) == len(self):
            return tile
        values = empty_in_layout(tile, len(self), tile.shape[1])
        values[span] = tile
        Block(self.stored[span.stop :], steps=self.steps).write(values[span.stop :])
        return values

    def write(self, result: Array) -> None:
        """Put `values` in `result`, of a block that has steps."""
        for span, tile in replace(self, steps=self.steps[:-1]).tiles():
            self.steps[-1].write(tile, result[span])

    def weights_or_ones(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights
