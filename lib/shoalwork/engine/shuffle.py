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


def shuffle(blocks: Blocks[Columns], n_outputs: int) -> Blocks[Columns]:
    """Block `j` of the result has the rows whose key is `j`, in the order that they had."""
    if n_outputs == len(blocks.sizes) == 1:
        return blocks
    n_blocks = max(n_outputs, len(blocks.sizes))
    n_stages = math.ceil(math.log(n_blocks, _MOST_FAN_OUT) - 1e-9)
    base = math.ceil(n_blocks ** (1 / n_stages) - 1e-9)
    # A block's name holds the digits of its sources not yet merged, and those of its keys already dealt.
    block_ids = [(source_group, 0) for source_group in range(len(blocks.sizes))]
    for stage in range(n_stages):
        place_value = base**stage
        n_digits = min(base, -(-n_outputs // place_value))
        selections: dict[tuple[int, int], list[tuple[int, int | None]]] = {}
        for index, (source_group, low_digits) in enumerate(block_ids):
            for digit in range(n_digits):
                if low_digits + digit * place_value < n_outputs:
                    selections.setdefault((source_group // base, low_digits + digit * place_value), []).append((index, digit))
        block_ids = sorted(selections)
        blocks = blocks.map(_split_by_digit, place_value, n_digits, base).select([selections[block_id] for block_id in block_ids]).map(_concatenate)
    return blocks


def _split_by_digit(columns: Columns, place_value: int, n_digits: int, base: int) -> UnevenList:
    digits = columns[0] if place_value == 1 and n_digits < base else columns[0] // place_value % base
    return UnevenList([tuple(column.take(indices, axis=0) for column in columns) for indices in rows_by_key(digits, n_digits)])


def _concatenate(parts: list[Columns]) -> Columns:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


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
    rounds = [_split_into_rounds(indices, other_bytes) for indices in partners]
    for round_index in range(max(map(len, rounds))):
        selections = [schedule[round_index] if round_index < len(schedule) else [] for schedule in rounds]
        states = (states.persist() if round_index else states).zip(others.select(selections)).map(_fold, function, arguments)
    return states


def _split_into_rounds(partners: Sequence[int], block_bytes: Sequence[int]) -> list[list[tuple[int, int | None]]]:
    rounds: list[list[tuple[int, int | None]]] = []
    round_bytes = math.inf
    for partner in partners:
        if round_bytes + block_bytes[partner] > _MOST_MET_BYTES:
            rounds.append([])
            round_bytes = 0
        rounds[-1].append((int(partner), None))
        round_bytes += block_bytes[partner]
    return rounds


def _fold[Part](pair: tuple[Part, list[Any]], function: Callable[..., Part], arguments: tuple[Any, ...]) -> Part:
    state, others = pair
    for other in others:
        state = function(state, other, *arguments)
    return state
