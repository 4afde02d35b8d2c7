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

from shoalwork.algorithms.column_stats import ColumnStats
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory import dense, from_numpy, on_threads
from shoalwork.engine.sizes import SizedByFields
from shoalwork.engine.threads import serial_blas
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array, float_type
from shoalwork.kernels.distances import squared_distances
from shoalwork.kernels.draws import draw_rows
from shoalwork.kernels.nearest import assign, pack_centres

_PART_NANOSECONDS = 200_000
_FEWEST_PART_ROWS = 640
_MOST_PARTS = 32


@dataclass(frozen=True)
class Sample(SizedByFields):
    rows: Any
    """A CSR matrix, if the input is sparse and the sample large."""
    weights: Array
    shares: Array
    """Each row's chance in a single draw."""
    tickets: Array
    """A row is in every sample of more draws than its ticket, so smaller samples nest inside."""
    draws: float
    flat: bool = False
    """Whether the rows have been projected onto fewer columns."""

    @property
    def count(self) -> int:
        return len(self.weights)

    def thinned(self, draws: float, always: bool = False) -> Sample:
        """A smaller sample; unless `always`, this one will do if it is less than twice as large."""
        if (1 if always else 2) * draws >= self.count:
            return self
        kept = np.flatnonzero(self.tickets < draws)
        return Sample(self.rows[kept], self.weights[kept], self.shares[kept], self.tickets[kept], draws)

    @cached_property
    def fair_weights(self) -> Array:
        return self.weights / np.minimum(1.0, self.draws * self.shares)

    def row_cost(self, clusters: int) -> float:
        return row_nanoseconds(self.rows.shape[1], clusters)

    def as_blocks(self, clusters: int, span: slice = slice(None)) -> Blocks[Block]:
        """Split the rows into parts that each repay a thread's wake-up, and a set of sums of their own."""
        rows = self.rows[span]
        parts = rows.shape[0] * min(self.row_cost(clusters) / _PART_NANOSECONDS, 1 / _FEWEST_PART_ROWS)
        # Large passes get more parts, for more cores, but ever larger ones.
        count = min(2 ** int(np.log2(max(1, min(parts, 2 * parts**0.5)))), _MOST_PARTS)
        return from_numpy(rows, self.fair_weights[span], count)

    def batches(self, size: float, clusters: int) -> list[Blocks[Block]]:
        count = max(1, int(self.count / size))
        edges = [self.count * batch // count for batch in range(count + 1)]
        return [self.as_blocks(clusters, slice(*pair)) for pair in pairwise(edges)]


@dataclass(frozen=True)
class Reference:
    """Centres that distances are measured to, with the whole table's inertia about them."""

    points: Array
    inertia: float
    mass: float
    rows: int
    """Those that have weight."""

    @classmethod
    def of(cls, stats: ColumnStats) -> Reference:
        return cls(stats.mean[None], float(stats.squares.sum()), stats.weight, stats.rows)

    def __post_init__(self) -> None:
        if not np.isfinite(self.inertia):
            raise InputError("The values are too large to square in float64. Scale them first.")


def row_nanoseconds(width: int, clusters: int) -> float:
    """A nominal cost of assigning one row. It sizes samples, so it must not depend on the machine."""
    return 10 + 0.7 * width + clusters * (width + 4) / 75


def on_sample[Result](
    blocks: Blocks[Block],
    reference: Reference,
    draws: float,
    rng: np.random.Generator,
    function: Callable[..., Result],
    *arguments: Any,
    takes_sparse: bool = False,
) -> Result:
    """Call `function(sample, rng, *arguments)` where the rows are, on about `draws` of them in random order.

    Infinity takes every row that has weight.
    """
    key, seed = map(int, rng.integers(2**63, size=2))
    parts = blocks.map(_draw, reference, draws, key)
    if blocks.stays_sparse(draws, 8 * reference.points.shape[1]):
        parts = parts.map(_as_sparse)
    result: Result = parts.hand_to(_use_sample, draws, seed, function, arguments, takes_sparse)
    return result


def draw_sample(blocks: Blocks[Block], reference: Reference, draws: float, rng: np.random.Generator) -> Sample:
    return on_sample(blocks, reference, draws, rng, _itself, takes_sparse=True)


def _itself(sample: Sample, _rng: np.random.Generator) -> Sample:
    return sample


def _use_sample[Result](
    parts: list[tuple[Any, ...]],
    draws: float,
    seed: int,
    function: Callable[..., Result],
    arguments: tuple[Any, ...],
    takes_sparse: bool,
) -> Result:
    rng = np.random.default_rng(seed)
    sizes = [len(part[1]) for part in parts]
    places = np.split(rng.permutation(sum(sizes)), np.cumsum(sizes[:-1], dtype=int))
    rows, weights, shares, tickets = (_scattered(field, places) for field in zip(*parts, strict=True))
    with serial_blas():
        return function(Sample(rows if takes_sparse else dense(rows), weights, shares, tickets, draws), rng, *arguments)


def _as_sparse(part: tuple[Array, ...]) -> tuple[Any, ...]:
    from scipy.sparse import csr_matrix

    return csr_matrix(part[0].astype(float_type(part[0].dtype), copy=False)), *part[1:]


def _scattered(pieces: Sequence[Any], places: list[Array]) -> Any:
    if not isinstance(pieces[0], np.ndarray):
        from scipy.sparse import vstack

        return vstack(pieces, "csr")[np.argsort(np.concatenate(places))]
    whole = np.empty((sum(map(len, places)), *pieces[0].shape[1:]), float_type(pieces[0].dtype))
    on_threads(lambda pair: _put(whole, *pair), list(zip(places, pieces, strict=True)))
    return whole


def _put(whole: Array, places: Array, piece: Array) -> None:
    # Column-major rows are turned over a few at a time, within the cache.
    size = max(64, 2**16 // whole[:1].size) if len(whole) else 1
    for first in range(0, len(piece), size):
        whole[places[first : first + size]] = np.ascontiguousarray(piece[first : first + size])


def _draw(block: Block, reference: Reference, draws: float, key: int) -> tuple[Array, ...]:
    centres = pack_centres(reference.points) if len(reference.points) > 1 else None
    per_distance, picks = 0.5 / reference.inertia if reference.inertia > 0 else 0.0, []
    for span, rows in block.tiles():
        distances = assign(rows, centres).distances if centres else squared_distances(rows, reference.points)[0]
        weights = block.weights_in(span)
        kept, *rest = draw_rows(
            distances, weights, 0.5 / reference.mass, per_distance, draws, key, block.start + span.start
        )
        picks.append((kept + span.start, *rest))
    kept, shares, tickets = map(np.concatenate, zip(*picks, strict=True))
    drawn = block if len(kept) == len(block) else block.take(kept)
    return drawn.values, drawn.weights_or_ones(), shares, tickets
