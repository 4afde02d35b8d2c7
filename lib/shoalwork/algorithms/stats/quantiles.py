"""Exact quantiles without a global sort, after Floyd and Rivest (1975).

Each pass weighs what lies below a bracket and samples what lies inside it. The sample narrows the bracket, until
everything inside fits on the driver: two passes for millions of rows, three or four for billions.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.columns import column_major
from shoalwork.kernels.quantile_select import Brackets, BracketSamples, weigh_brackets

_MAX_GATHERED_VALUES = 2**23
_SAMPLE_VALUES = 2**15
_MIN_SAMPLED_VALUES = 2**7
_MARGIN_SIGMAS = 4.0


@dataclass(frozen=True)
class _Bracket:
    """An interval of one column's values that is thought to hold the values at some ranks."""

    column: int
    ranks: dict[int, float]
    """The ranks sought, keyed by their row in the result of `values_at_ranks`."""
    low: float
    high: float
    n_expected: float
    """About how many rows lie strictly inside."""
    fallback: tuple[float, float]
    """Bounds that are known to hold, should these prove too narrow."""


@dataclass(frozen=True)
class _BracketStats(SizedByFields):
    """What one pass measured about one bracket."""

    masses: Array
    """`(4,)`: the weight of the values `< low`, `<= low`, `< high` and `<= high`."""
    n_inside: int
    """The number of values strictly inside."""
    is_complete: bool
    """Whether `values` holds all of those, and not just a sample."""
    values: Array
    """`(n_sampled,)`: the values sampled inside, sorted."""
    cumulative_weights: Array
    """`(n_sampled,)`: the running sum of the weights that they stand for."""


def quantiles(blocks: Blocks[Block], mass: Array, fractions: Sequence[float], mean_weight: float = 1.0) -> Array:
    """Compute each column's exact weighted quantiles, interpolated linearly as in NumPy. NaN is skipped.

    Parameters
    ----------
    mass : (n_features,) float
        The weight of the values that are present in each column.
    fractions : sequence of float
        The quantiles to compute, from 0 to 1.
    mean_weight : float
        A row of integer weight counts as that many rows. If the mean weight is under 1, it is the unit instead.

    Returns
    -------
    (n_fractions, n_features) float64
        NaN for a column without values.
    """
    unit_weight = min(1.0, mean_weight)
    last_position = np.maximum(mass / unit_weight - 1, 0)
    positions = np.asarray(fractions)[:, None] * last_position
    floor_positions = np.floor(positions)
    ranks = (np.concatenate((floor_positions, np.minimum(floor_positions + 1, last_position))) + 0.5) * unit_weight
    lower, upper = np.split(values_at_ranks(blocks, mass, np.minimum(ranks, mass * (1 - 1e-12))), 2)
    return np.asarray(lower + (upper - lower) * (positions - floor_positions))


def values_at_ranks(blocks: Blocks[Block], mass: Array, ranks: Array) -> Array:
    """For each rank, find its column's least value that has more than that weight at or below it.

    `ranks` and the result have the shape `(n_ranks, n_features)`. `mass` is as for `quantiles`.
    """
    answers = np.full(ranks.shape, np.nan)
    unbounded = (-math.inf, math.inf)
    brackets = [
        _Bracket(column, dict(enumerate(column_ranks)), *unbounded, blocks.n_rows, unbounded)
        for column, column_ranks in enumerate(ranks.T.tolist())
        if mass[column]
    ]
    # Sorting whole columns would take longer than bracketing them by a pilot sample of rows.
    if brackets and blocks.n_rows > (pilot_size := min(_values_per_bracket(brackets), _SAMPLE_VALUES)):
        pilots = _measure_brackets(
            blocks.map(_every_nth_row, blocks.n_rows // pilot_size + 1 | 1), brackets, [1] * len(brackets)
        )
        brackets = _merge_equal_brackets(
            _bracket_around(
                replace(bracket, ranks={rank_index: rank}), pilot, rank / mass[bracket.column], blocks.n_rows
            )
            for bracket, pilot in zip(brackets, pilots, strict=True)
            for rank_index, rank in bracket.ranks.items()
        )
    while brackets:
        max_sampled = min(2 * _values_per_bracket(brackets), 16 * _SAMPLE_VALUES)
        stats = _measure_brackets(
            blocks, brackets, [int(bracket.n_expected / max_sampled) + 1 | 1 for bracket in brackets]
        )
        brackets = _merge_equal_brackets(
            narrower for pair in zip(brackets, stats, strict=True) for narrower in _narrow(*pair, answers)
        )
    return answers


def _values_per_bracket(brackets: list[_Bracket]) -> int:
    return max(_MAX_GATHERED_VALUES // max(len(brackets), 1), 2**10)


def _every_nth_row(block: Block, stride: int) -> Block:
    return block.take(np.arange(-block.start % stride, len(block), stride))


def _measure_brackets(blocks: Blocks[Block], brackets: list[_Bracket], strides: list[int]) -> Iterator[_BracketStats]:
    """Weigh and sample every bracket in one pass. One in `strides[i]` of the values in bracket `i` is sampled."""
    columns, lows, highs = zip(*((bracket.column, bracket.low, bracket.high) for bracket in brackets), strict=True)
    masses, by_block = blocks.map(_weigh_block, Brackets(*map(np.array, (columns, lows, highs, strides)))).reduce(
        _merge
    )
    edges = [samples.edges.tolist() for samples in by_block]
    for index, bracket_masses in enumerate(masses):
        slices = [slice(block_edges[index], block_edges[index + 1]) for block_edges in edges]
        values = np.concatenate([samples.values[part] for samples, part in zip(by_block, slices, strict=True)])
        weights = np.concatenate([samples.weights[part] for samples, part in zip(by_block, slices, strict=True)])
        if (weights != weights[:1]).any():
            weights = weights[np.argsort(values)]
        yield _BracketStats(
            bracket_masses[:4], int(bracket_masses[4]), strides[index] == 1, np.sort(values), np.cumsum(weights)
        )


def _weigh_block(block: Block, brackets: Brackets) -> tuple[Array, list[BracketSamples]]:
    block = block.with_positive_weight()
    masses, samples = weigh_brackets(column_major(block.values).T, block.weights, brackets, block.start)
    return masses, [samples]


def _merge(
    left: tuple[Array, list[BracketSamples]], right: tuple[Array, list[BracketSamples]]
) -> tuple[Array, list[BracketSamples]]:
    return left[0] + right[0], left[1] + right[1]


def _narrow(bracket: _Bracket, stats: _BracketStats, answers: Array) -> Iterator[_Bracket]:
    """Write the values that `stats` determines into `answers`, and yield a new bracket for each other rank."""
    values, cumulative_weights = stats.values, stats.cumulative_weights
    under_low, up_to_low, under_high, up_to_high = stats.masses
    for rank_index, rank in bracket.ranks.items():
        single = replace(bracket, ranks={rank_index: rank})
        if rank < under_low or rank >= up_to_high:
            low, high = (bracket.fallback[0], bracket.low) if rank < under_low else (bracket.high, bracket.fallback[1])
            yield replace(single, low=low, high=high, n_expected=64 * max(bracket.n_expected, stats.n_inside))
        elif rank < up_to_low or rank >= under_high:
            answers[rank_index, bracket.column] = bracket.low if rank < up_to_low else bracket.high
        elif stats.is_complete:
            answers[rank_index, bracket.column] = values[
                np.searchsorted(cumulative_weights[:-1], rank - up_to_low, "right")
            ]
        else:
            yield _bracket_around(single, stats, (rank - up_to_low) / (under_high - up_to_low), stats.n_inside)


def _bracket_around(bracket: _Bracket, stats: _BracketStats, fraction: float, n_inside: float) -> _Bracket:
    """Return a narrower bracket that very likely holds the value with `fraction` of the sample's weight below it."""
    values, cumulative_weights = stats.values, stats.cumulative_weights
    if len(values) < _MIN_SAMPLED_VALUES:
        return replace(bracket, n_expected=n_inside)
    # Rounded down, so that neighbouring ranks share a bracket.
    position = np.searchsorted(cumulative_weights, fraction * cumulative_weights[-1]) // 8 * 8
    margin = int(_MARGIN_SIGMAS * 0.5 * math.sqrt(len(values))) + 8
    low = float(values[position - margin]) if position >= margin else bracket.low
    high = float(values[position + margin]) if position + margin < len(values) else bracket.high
    return replace(
        bracket,
        low=low,
        high=high,
        n_expected=n_inside * 2 * margin / len(values),
        fallback=(bracket.low, bracket.high),
    )


def _merge_equal_brackets(brackets: Iterable[_Bracket]) -> list[_Bracket]:
    distinct: dict[tuple[int, float, float], _Bracket] = {}
    for bracket in brackets:
        first = distinct.setdefault((bracket.column, bracket.low, bracket.high), bracket)
        fallback = min(first.fallback[0], bracket.fallback[0]), max(first.fallback[1], bracket.fallback[1])
        distinct[bracket.column, bracket.low, bracket.high] = replace(
            first, ranks=first.ranks | bracket.ranks, fallback=fallback
        )
    return list(distinct.values())
