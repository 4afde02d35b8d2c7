"""A weighted sample on which k-means costs about what it costs on all rows.

Half the draws go by weight and half by squared distance, so rare distant rows are caught (the lightweight
coresets of Bachem, Lucic and Krause, 2018). Each row is weighted by the inverse of its chance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from shoalwork.algorithms.stats.column_stats import ColumnStats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import dense, from_numpy, thread_map
from shoalwork.engine.sizes import SizedByFields
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array, float_type
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.nearest import assign, pack_centres
from shoalwork.kernels.sampling import draw_rows

_PART_NANOSECONDS = 200_000
_FEWEST_PART_ROWS = 640
_MOST_PARTS = 32


@dataclass(frozen=True)
class Coreset(SizedByFields):
    rows: Any
    """A CSR matrix, if the input is sparse and the sample large."""
    weights: Array
    probabilities: Array
    """Each row's chance in a single draw."""
    priorities: Array
    """A row is in every sample of more draws than its ticket, so smaller samples nest inside."""
    n_draws: float
    is_projected: bool = False
    """Whether the rows have been projected onto fewer columns."""

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    def thinned(self, n_draws: float, always: bool = False) -> Coreset:
        """A smaller sample; unless `always`, this one will do if it is less than twice as large."""
        if (1 if always else 2) * n_draws >= self.n_rows:
            return self
        kept = np.flatnonzero(self.priorities < n_draws)
        return Coreset(self.rows[kept], self.weights[kept], self.probabilities[kept], self.priorities[kept], n_draws)

    @cached_property
    def importance_weights(self) -> Array:
        return self.weights / np.minimum(1.0, self.n_draws * self.probabilities)

    def row_cost(self, n_clusters: int) -> float:
        return row_nanoseconds(self.rows.shape[1], n_clusters)

    def as_blocks(self, n_clusters: int, span: slice = slice(None)) -> Blocks[Block]:
        """Split the rows into parts that each repay a thread's wake-up, and a set of sums of their own."""
        rows = self.rows[span]
        parts = rows.shape[0] * min(self.row_cost(n_clusters) / _PART_NANOSECONDS, 1 / _FEWEST_PART_ROWS)
        # Large passes get more parts, for more cores, but ever larger ones.
        count = min(2 ** int(np.log2(max(1, min(parts, 2 * parts**0.5)))), _MOST_PARTS)
        return from_numpy(rows, self.importance_weights[span], count)

    def batches(self, size: float, n_clusters: int) -> list[Blocks[Block]]:
        count = max(1, int(self.n_rows / size))
        edges = [self.n_rows * batch // count for batch in range(count + 1)]
        return [self.as_blocks(n_clusters, slice(*pair)) for pair in pairwise(edges)]


@dataclass(frozen=True)
class CoresetReference:
    """Centres that distances are measured to, with the whole table's inertia about them."""

    centres: Array
    inertia: float
    mass: float
    n_rows: int
    """Those that have weight."""

    @classmethod
    def of(cls, stats: ColumnStats) -> CoresetReference:
        return cls(stats.mean[None], float(stats.sum_squares.sum()), stats.total_weight, stats.n_rows)

    def __post_init__(self) -> None:
        if not np.isfinite(self.inertia):
            raise InputError("The values are too large to square in float64. Scale them first.")


def row_nanoseconds(n_features: int, n_clusters: int) -> float:
    """A nominal cost of assigning one row. It sizes samples, so it must not depend on the machine."""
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
    """Call `function(sample, rng, *arguments)` where the rows are, on about `draws` of them in random order.

    Infinity takes every row that has weight.
    """
    key, seed = map(int, rng.integers(2**63, size=2))
    parts = blocks.map(_draw, reference, n_draws, key)
    if blocks.stays_sparse(n_draws, 8 * reference.centres.shape[1]):
        parts = parts.map(_as_sparse)
    result: Result = parts.gather_on_worker(_use_sample, n_draws, seed, function, arguments, takes_sparse)
    return result


def draw_coreset(
    blocks: Blocks[Block], reference: CoresetReference, n_draws: float, rng: np.random.Generator
) -> Coreset:
    return run_on_coreset(blocks, reference, n_draws, rng, _itself, takes_sparse=True)


def _itself(sample: Coreset, _rng: np.random.Generator) -> Coreset:
    return sample


def _use_sample[Result](
    parts: list[tuple[Any, ...]],
    n_draws: float,
    seed: int,
    function: Callable[..., Result],
    arguments: tuple[Any, ...],
    takes_sparse: bool,
) -> Result:
    rng = np.random.default_rng(seed)
    sizes = [len(part[1]) for part in parts]
    places = np.split(rng.permutation(sum(sizes)), np.cumsum(sizes[:-1], dtype=int))
    rows, weights, shares, priorities = (_scattered(field, places) for field in zip(*parts, strict=True))
    with serial_blas():
        return function(
            Coreset(rows if takes_sparse else dense(rows), weights, shares, priorities, n_draws), rng, *arguments
        )


def _as_sparse(part: tuple[Array, ...]) -> tuple[Any, ...]:
    from scipy.sparse import csr_matrix

    return csr_matrix(part[0].astype(float_type(part[0].dtype), copy=False)), *part[1:]


def _scattered(pieces: Sequence[Any], places: list[Array]) -> Any:
    if not isinstance(pieces[0], np.ndarray):
        from scipy.sparse import vstack

        return vstack(pieces, "csr")[np.argsort(np.concatenate(places))]
    whole = np.empty((sum(map(len, places)), *pieces[0].shape[1:]), float_type(pieces[0].dtype))
    thread_map(lambda pair: _put(whole, *pair), list(zip(places, pieces, strict=True)))
    return whole


def _put(whole: Array, places: Array, piece: Array) -> None:
    # Column-major rows are turned over a few at a time, within the cache.
    size = max(64, 2**16 // whole[:1].size) if len(whole) else 1
    for first in range(0, len(piece), size):
        whole[places[first : first + size]] = np.ascontiguousarray(piece[first : first + size])


def _draw(block: Block, reference: CoresetReference, n_draws: float, key: int) -> tuple[Array, ...]:
    centres = pack_centres(reference.centres) if len(reference.centres) > 1 else None
    per_distance, picks = 0.5 / reference.inertia if reference.inertia > 0 else 0.0, []
    for span, rows in block.chunks():
        distances = assign(rows, centres).distances if centres else squared_distances(rows, reference.centres)[0]
        weights = block.weights_in(span)
        kept, *rest = draw_rows(
            distances, weights, 0.5 / reference.mass, per_distance, n_draws, key, block.start + span.start
        )
        picks.append((kept + span.start, *rest))
    kept, shares, priorities = map(np.concatenate, zip(*picks, strict=True))
    sample = block if len(kept) == len(block) else block.take(kept)
    return sample.values, sample.weights_or_ones(), shares, priorities
