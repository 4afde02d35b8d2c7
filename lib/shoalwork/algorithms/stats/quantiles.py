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

_MOST_GATHERED = 2**23
_SAMPLE_VALUES = 2**15
_FEWEST_SAMPLED = 2**7
_MARGIN_SIGMAS = 4.0


@dataclass(frozen=True)
class _Bracket:
    column: int
    ranks: dict[int, float]
    """The ranks sought, by their line in the answer."""
    low: float
    high: float
    expected: float
    """About how many rows lie strictly inside."""
    fallback: tuple[float, float]
    """Bounds that are known to hold, should these prove too narrow."""


@dataclass(frozen=True)
class _Census(SizedByFields):
    masses: Array
    """The weight under `low`, up to `low`, under `high` and up to `high`."""
    inside: int
    is_whole: bool
    values: Array
    """Those that were sampled, in order."""
    reached: Array
    """The weight up to each."""


def quantiles(blocks: Blocks[Block], mass: Array, shares: Sequence[float], mean_weight: float = 1.0) -> Array:
    """One line for each share, interpolated as NumPy does; a whole weight counts as so many rows.

    `mass` is the weight of each column's present values.
    """
    unit = min(1.0, mean_weight)
    last = np.maximum(mass / unit - 1, 0)
    places = np.asarray(shares)[:, None] * last
    before = np.floor(places)
    ranks = (np.concatenate((before, np.minimum(before + 1, last))) + 0.5) * unit
    lower, upper = np.split(values_at(blocks, mass, np.minimum(ranks, mass * (1 - 1e-12))), 2)
    return np.asarray(lower + (upper - lower) * (places - before))


def values_at(blocks: Blocks[Block], mass: Array, ranks: Array) -> Array:
    """For each rank, its column's first value that has more than that weight at or below it."""
    found = np.full(ranks.shape, np.nan)
    everything = (-math.inf, math.inf)
    brackets = [
        _Bracket(column, dict(enumerate(own)), *everything, blocks.n_rows, everything)
        for column, own in enumerate(ranks.T.tolist())
        if mass[column]
    ]
    # Sorting whole columns would take longer than bracketing them by a pilot sample of rows.
    if brackets and blocks.n_rows > (size := min(_room(brackets), _SAMPLE_VALUES)):
        pilots = _censuses(blocks.map(_every, blocks.n_rows // size + 1 | 1), brackets, [1] * len(brackets))
        brackets = _joined(
            _around(replace(bracket, ranks={line: rank}), pilot, rank / mass[bracket.column], blocks.n_rows)
            for bracket, pilot in zip(brackets, pilots, strict=True)
            for line, rank in bracket.ranks.items()
        )
    while brackets:
        room = min(2 * _room(brackets), 16 * _SAMPLE_VALUES)
        counts = _censuses(blocks, brackets, [int(bracket.expected / room) + 1 | 1 for bracket in brackets])
        brackets = _joined(new for pair in zip(brackets, counts, strict=True) for new in _narrow(*pair, found))
    return found


def _room(brackets: list[_Bracket]) -> int:
    return max(_MOST_GATHERED // max(len(brackets), 1), 2**10)


def _every(block: Block, stride: int) -> Block:
    return block.take(np.arange(-block.start % stride, len(block), stride))


def _censuses(blocks: Blocks[Block], brackets: list[_Bracket], strides: list[int]) -> Iterator[_Census]:
    """One pass."""
    columns, lows, highs = zip(*((own.column, own.low, own.high) for own in brackets), strict=True)
    masses, parts = blocks.map(_weighed, Brackets(*map(np.array, (columns, lows, highs, strides)))).reduce(_merge)
    edges = [part.edges.tolist() for part in parts]
    for plan, own in enumerate(masses):
        spans = [slice(edge[plan], edge[plan + 1]) for edge in edges]
        values = np.concatenate([part.values[span] for part, span in zip(parts, spans, strict=True)])
        weights = np.concatenate([part.weights[span] for part, span in zip(parts, spans, strict=True)])
        if (weights != weights[:1]).any():
            weights = weights[np.argsort(values)]
        yield _Census(own[:4], int(own[4]), strides[plan] == 1, np.sort(values), np.cumsum(weights))


def _weighed(block: Block, plans: Brackets) -> tuple[Array, list[BracketSamples]]:
    block = block.with_positive_weight()
    masses, taken = weigh_brackets(column_major(block.values).T, block.weights, plans, block.start)
    return masses, [taken]


def _merge(
    left: tuple[Array, list[BracketSamples]], right: tuple[Array, list[BracketSamples]]
) -> tuple[Array, list[BracketSamples]]:
    return left[0] + right[0], left[1] + right[1]


def _narrow(bracket: _Bracket, census: _Census, found: Array) -> Iterator[_Bracket]:
    """Write the ranks that the census settles into `found`, and yield a bracket for each of the others."""
    values, reached = census.values, census.reached
    under_low, to_low, under_high, to_high = census.masses
    for line, rank in bracket.ranks.items():
        own = replace(bracket, ranks={line: rank})
        if rank < under_low or rank >= to_high:
            low, high = (bracket.fallback[0], bracket.low) if rank < under_low else (bracket.high, bracket.fallback[1])
            yield replace(own, low=low, high=high, expected=64 * max(bracket.expected, census.inside))
        elif rank < to_low or rank >= under_high:
            found[line, bracket.column] = bracket.low if rank < to_low else bracket.high
        elif census.is_whole:
            found[line, bracket.column] = values[np.searchsorted(reached[:-1], rank - to_low, "right")]
        else:
            yield _around(own, census, (rank - to_low) / (under_high - to_low), census.inside)


def _around(bracket: _Bracket, census: _Census, share: float, inside: float) -> _Bracket:
    """A narrower bracket that very likely holds the value with `share` of the sample's weight below it."""
    values, reached = census.values, census.reached
    if len(values) < _FEWEST_SAMPLED:
        return replace(bracket, expected=inside)
    place = np.searchsorted(reached, share * reached[-1]) // 8 * 8  # so that neighbouring ranks share a bracket
    margin = int(_MARGIN_SIGMAS * 0.5 * math.sqrt(len(values))) + 8
    low = float(values[place - margin]) if place >= margin else bracket.low
    high = float(values[place + margin]) if place + margin < len(values) else bracket.high
    return replace(
        bracket, low=low, high=high, expected=inside * 2 * margin / len(values), fallback=(bracket.low, bracket.high)
    )


def _joined(brackets: Iterable[_Bracket]) -> list[_Bracket]:
    distinct: dict[tuple[int, float, float], _Bracket] = {}
    for bracket in brackets:
        first = distinct.setdefault((bracket.column, bracket.low, bracket.high), bracket)
        fallback = min(first.fallback[0], bracket.fallback[0]), max(first.fallback[1], bracket.fallback[1])
        distinct[bracket.column, bracket.low, bracket.high] = replace(
            first, ranks=first.ranks | bracket.ranks, fallback=fallback
        )
    return list(distinct.values())
