"""Coresets: weighted samples on which the k-means cost is about what it is on all rows.

Half the draws go by weight and half by squared distance, so rare distant rows are caught (the lightweight
coresets of Bachem, Lucic and Krause, 2018). Each row is weighted by the inverse of its probability of inclusion.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks, even_part_count
from shoalwork.engine.memory_backend import dense, from_numpy, thread_map
from shoalwork.engine.sizes import SizedByFields
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array, float_type
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.nearest import assign, pack_centres
from shoalwork.kernels.sampling import draw_rows

_MIN_BLOCK_NANOSECONDS = 200_000
_MIN_BLOCK_ROWS = 640
_UNREAD_ROWS = 2**15


@dataclass(frozen=True)
class Coreset(SizedByFields):
    """An importance sample of a table's rows, in random order. Fit it with `importance_weights`."""

    rows: Any
    """`(n_rows, n_features)`: an array or, if the input is sparse and the sample large, a CSR matrix."""
    weights: Array
    """`(n_rows,)`: each row's weight in the table."""
    probabilities: Array
    """`(n_rows,)`: each row's probability in a single draw."""
    priorities: Array
    """`(n_rows,)`: a row is in every coreset whose `n_draws` is over its priority, so smaller ones nest inside."""
    n_draws: float
    """A row was included with the probability `min(1, n_draws * probability)`."""
    is_projected: bool = False
    """Whether the rows have been projected onto fewer columns."""

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    def thinned(self, n_draws: float, always: bool = False) -> Coreset:
        """Return the nested coreset of `n_draws` draws.

        This coreset is returned as it is if it has at most twice that many rows or, with `always`, at most that many.
        """
        if (1 if always else 2) * n_draws >= self.n_rows:
            return self
        indices = np.flatnonzero(self.priorities < n_draws)
        return Coreset(
            self.rows[indices],
            self.weights[indices],
            self.probabilities[indices],
            self.priorities[indices],
            n_draws,
            self.is_projected,
        )

    @cached_property
    def importance_weights(self) -> Array:
        """`(n_rows,)`: the weight in the table that each row stands for."""
        return self.weights / np.minimum(1.0, self.n_draws * self.probabilities)

    def row_cost(self, n_clusters: int) -> float:
        """Return the nominal nanoseconds that it takes to assign one row to the nearest of `n_clusters` centres."""
        return row_nanoseconds(self.rows.shape[1], n_clusters)

    def as_blocks(self, n_clusters: int, row_slice: slice = slice(None)) -> Blocks[Block]:
        """Split the rows, with their importance weights, into blocks in memory.

        Each block is large enough to repay waking a thread and allocating its own per-cluster sums.
        """
        rows = self.rows[row_slice]
        affordable_blocks = rows.shape[0] * min(self.row_cost(n_clusters) / _MIN_BLOCK_NANOSECONDS, 1 / _MIN_BLOCK_ROWS)
        n_blocks = even_part_count(affordable_blocks, 4)
        return from_numpy(rows, self.importance_weights[row_slice], n_blocks)

    def batches(self, batch_size: float, n_clusters: int) -> list[Blocks[Block]]:
        """Split the rows into equal mini-batches of at least `batch_size` rows, or one batch if there are fewer."""
        n_batches = max(1, int(self.n_rows / batch_size))
        edges = [self.n_rows * batch // n_batches for batch in range(n_batches + 1)]
        return [self.as_blocks(n_clusters, slice(*pair)) for pair in pairwise(edges)]


@dataclass(frozen=True)
class CoresetReference:
    """The centres that a coreset's sampling distances are measured to, and the table's totals that normalize them."""

    centres: Array
    """`(n_centres, n_features)`."""
    inertia: float
    """The weighted sum of all rows' squared distances to their nearest centre."""
    mass: float
    """The sum of all rows' weights."""
    n_rows: int
    """The number of rows whose weight is over zero."""

    @classmethod
    def of(cls, stats: ColumnStats) -> CoresetReference:
        """Make the reference whose only centre is the table's mean."""
        return cls(stats.mean[None], float(stats.sum_squares.sum()), stats.total_weight, stats.n_rows)

    def __post_init__(self) -> None:
        if not np.isfinite(self.inertia):
            raise InputError("The values are too large to square in float64. Scale them first.")


def row_nanoseconds(n_features: int, n_clusters: int) -> float:
    """Return the nominal cost of assigning one row. It sizes samples, so it must not depend on the machine."""
    return 10 + 0.7 * n_features + n_clusters * (n_features + 4) / 75


def run_on_coreset[Result](
    blocks: Blocks[Block],
    reference: CoresetReference,
    n_draws: float,
    rng: np.random.Generator,
    function: Callable[..., Result],
    *arguments: Any,
    takes_sparse: bool = False,
) -> Result:
    """Draw a coreset of about `n_draws` rows, and return `function(coreset, rng, *arguments)`.

    The function runs on the worker that gathers the coreset, with a new generator seeded from `rng`. An infinite
    `n_draws` takes every row whose weight is over zero. The rows are dense unless `takes_sparse`.
    """
    key, seed = map(int, rng.integers(2**63, size=2))
    parts = blocks.map(_draw_from_block, reference, n_draws, key)
    if blocks.stays_sparse(n_draws, 8 * reference.centres.shape[1]):
        parts = parts.map(_as_sparse)
    result: Result = parts.gather_on_worker(_assemble_and_call, n_draws, seed, function, arguments, takes_sparse)
    return result


def run_on_weighted_sample[Result](
    blocks: Blocks[Block],
    reference: CoresetReference,
    n_draws: float,
    rng: np.random.Generator,
    function: Callable[..., Result],
    *arguments: Any,
    takes_sparse: bool = False,
) -> Result:
    """Do as `run_on_coreset` does, but draw by weight alone, which reads only the rows that are drawn."""
    # Without an inertia, the half of a coreset's draws that goes by distance is empty.
    by_weight = replace(reference, inertia=0.0)
    return run_on_coreset(blocks, by_weight, 2 * n_draws, rng, function, *arguments, takes_sparse=takes_sparse)


def draw_coreset(
    blocks: Blocks[Block], reference: CoresetReference, n_draws: float, rng: np.random.Generator
) -> Coreset:
    """Draw a coreset of about `n_draws` rows and bring it to the driver. Its rows may be sparse."""
    return run_on_coreset(blocks, reference, n_draws, rng, _return_coreset, takes_sparse=True)


def _return_coreset(coreset: Coreset, _rng: np.random.Generator) -> Coreset:
    return coreset


def _assemble_and_call[Result](
    parts: list[tuple[Any, ...]],
    n_draws: float,
    seed: int,
    function: Callable[..., Result],
    arguments: tuple[Any, ...],
    takes_sparse: bool,
) -> Result:
    rng = np.random.default_rng(seed)
    sizes = [len(part[1]) for part in parts]
    destinations = np.split(rng.permutation(sum(sizes)), np.cumsum(sizes[:-1], dtype=int))
    rows, weights, probabilities, priorities = (
        _concatenate_shuffled(field, destinations) for field in zip(*parts, strict=True)
    )
    with serial_blas():
        return function(
            Coreset(rows if takes_sparse else dense(rows), weights, probabilities, priorities, n_draws), rng, *arguments
        )


def _as_sparse(part: tuple[Array, ...]) -> tuple[Any, ...]:
    from scipy.sparse import csr_matrix

    return csr_matrix(part[0].astype(float_type(part[0].dtype), copy=False)), *part[1:]


def _concatenate_shuffled(arrays: Sequence[Any], destinations: list[Array]) -> Any:
    """Join dense or sparse arrays so that the rows of `arrays[i]` land at the indices `destinations[i]`."""
    if not isinstance(arrays[0], np.ndarray):
        from scipy.sparse import vstack

        return vstack(arrays, "csr")[np.argsort(np.concatenate(destinations))]
    shuffled = np.empty((sum(map(len, destinations)), *arrays[0].shape[1:]), float_type(arrays[0].dtype))
    thread_map(lambda pair: _put_rows(shuffled, *pair), list(zip(destinations, arrays, strict=True)))
    return shuffled


def _put_rows(shuffled: Array, destinations: Array, rows: Array) -> None:
    # Column-major rows are transposed a few at a time, within the cache.
    chunk_size = max(64, 2**16 // shuffled[:1].size) if len(shuffled) else 1
    for first in range(0, len(rows), chunk_size):
        shuffled[destinations[first : first + chunk_size]] = np.ascontiguousarray(rows[first : first + chunk_size])


def _sampling_distances(block: Block, reference: CoresetReference) -> Iterator[tuple[slice, Array]]:
    """Yield the squared distances to the reference's centres by chunks. Without an inertia, no row is even read."""
    if not reference.inertia > 0:
        for first in range(0, max(1, len(block)), _UNREAD_ROWS):
            yield slice(first, first + _UNREAD_ROWS), np.zeros(min(_UNREAD_ROWS, len(block) - first))
        return
    centres = pack_centres(reference.centres) if len(reference.centres) > 1 else None
    for row_slice, chunk in block.chunks():
        yield (
            row_slice,
            assign(chunk, centres).squared_distances if centres else squared_distances(chunk, reference.centres)[0],
        )


def _draw_from_block(block: Block, reference: CoresetReference, n_draws: float, key: int) -> tuple[Array, ...]:
    """Return the rows, weights, probabilities and priorities of the block's part of the coreset."""
    per_distance, drawn = 0.5 / reference.inertia if reference.inertia > 0 else 0.0, []
    for row_slice, distances in _sampling_distances(block, reference):
        weights = block.weights_in(row_slice)
        indices, *rest = draw_rows(
            distances, weights, 0.5 / reference.mass, per_distance, n_draws, key, block.start + row_slice.start
        )
        drawn.append((indices + row_slice.start, *rest))
    indices, probabilities, priorities = map(np.concatenate, zip(*drawn, strict=True))
    selected = block if len(indices) == len(block) else block.take(indices)
    return selected.values, selected.weights_or_ones(), probabilities, priorities
