"""Moving rows between blocks by a key, and letting each block meet chosen others."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import UnevenList
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.counting_sort import rows_by_key

Columns = tuple[Array, ...]
"""Arrays with one entry for each row, of which the first is its key."""

# A task for every pair of blocks would swamp the scheduler, so many blocks are regrouped in stages.
_MOST_FAN_OUT = 64
_MOST_MET_BYTES = 2**26


def shuffle(blocks: Blocks[Columns], count: int) -> Blocks[Columns]:
    """Block `j` of the result has the rows whose key is `j`, in the order that they had."""
    if count == len(blocks.sizes) == 1:
        return blocks
    most = max(count, len(blocks.sizes))
    stages = math.ceil(math.log(most, _MOST_FAN_OUT) - 1e-9)
    base = math.ceil(most ** (1 / stages) - 1e-9)
    # A block's name holds the digits of its sources not yet merged, and those of its keys already dealt.
    names = [(source, 0) for source in range(len(blocks.sizes))]
    for stage in range(stages):
        unit = base**stage
        hands = min(base, -(-count // unit))
        wanted: dict[tuple[int, int], list[tuple[int, int | None]]] = {}
        for index, (source, key) in enumerate(names):
            for hand in range(hands):
                if key + hand * unit < count:
                    wanted.setdefault((source // base, key + hand * unit), []).append((index, hand))
        names = sorted(wanted)
        blocks = blocks.map(_split, unit, hands, base).select([wanted[name] for name in names]).map(_joined)
    return blocks


def _split(columns: Columns, unit: int, hands: int, base: int) -> UnevenList:
    digits = columns[0] if unit == 1 and hands < base else columns[0] // unit % base
    return UnevenList([tuple(column.take(rows, axis=0) for column in columns) for rows in rows_by_key(digits, hands)])


def _joined(pieces: list[Columns]) -> Columns:
    return tuple(map(np.concatenate, zip(*pieces, strict=True)))


def fold_partners[Part](
    states: Blocks[Part],
    others: Blocks[Any],
    partners: Sequence[Sequence[int]],
    other_bytes: Sequence[int],
    function: Callable[..., Part],
    *arguments: Any,
) -> Blocks[Part]:
    """Fold `function(state, other, *arguments)` over each state's partners among `others`.

    A task takes a bounded share of them, so a block that meets every other never holds them all.
    """
    rounds = [_in_rounds(own, other_bytes) for own in partners]
    for turn in range(max(map(len, rounds))):
        wanted = [own[turn] if turn < len(own) else [] for own in rounds]
        states = (states.persist() if turn else states).zip(others.select(wanted)).map(_fold, function, arguments)
    return states


def _in_rounds(partners: Sequence[int], sizes: Sequence[int]) -> list[list[tuple[int, int | None]]]:
    rounds: list[list[tuple[int, int | None]]] = []
    taken = math.inf
    for partner in partners:
        if taken + sizes[partner] > _MOST_MET_BYTES:
            rounds.append([])
            taken = 0
        rounds[-1].append((int(partner), None))
        taken += sizes[partner]
    return rounds


def _fold[Part](pair: tuple[Part, list[Any]], function: Callable[..., Part], arguments: tuple[Any, ...]) -> Part:
    state, others = pair
    for other in others:
        state = function(state, other, *arguments)
    return state
