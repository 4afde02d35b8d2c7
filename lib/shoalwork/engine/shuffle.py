"""Data exchange between blocks: shuffling rows by a key, and folding each block over chosen other blocks."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import UnevenList
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.counting_sort import rows_by_key

Columns = tuple[Array, ...]
"""A block to shuffle: arrays whose first axis has length `n_rows`. The first array holds each row's integer key."""

# A task for every pair of blocks would swamp the scheduler, so many blocks are shuffled in stages.
_MAX_FAN_OUT = 64
_MAX_ROUND_BYTES = 2**26


def shuffle(blocks: Blocks[Columns], n_outputs: int) -> Blocks[Columns]:
    """Move each row to the output block whose index is its key, keeping the rows' order.

    This is the staged, task-based shuffle of Dask's dataframes and bags, with `_MAX_FAN_OUT` as `max_branch`. Up to
    that many blocks there is one stage: split each input by key, and concatenate part `j` of every input into output
    `j`. That takes `n_inputs * n_outputs` tasks.

    With more blocks, keys are read as numbers of `n_stages` digits in some `base`, and each stage routes rows by one
    digit, lowest first. It splits every block into up to `base` parts, and concatenates the matching parts of up to
    `base` blocks. A stage takes only about `n_blocks * base` tasks, but each stage moves every row. With four inputs
    A to D, four keys and `base = 2`, the blocks hold these rows::

        input          after stage 0          after stage 1
        A: keys 0-3    A, B: keys 0 and 2     A-D: key 0
        B: keys 0-3    A, B: keys 1 and 3     A-D: key 1
        C: keys 0-3    C, D: keys 0 and 2     A-D: key 2
        D: keys 0-3    C, D: keys 1 and 3     A-D: key 3

    Parameters
    ----------
    blocks : Blocks of Columns
        The rows. Keys must be in `range(n_outputs)`, which is not checked.
    n_outputs : int
        The number of output blocks.

    Returns
    -------
    Blocks of Columns
        Block `j` has the rows whose key is `j`, and may be empty. Its row count is not tracked in `sizes`.
    """
    if n_outputs == len(blocks.sizes) == 1:
        return blocks
    n_blocks = max(n_outputs, len(blocks.sizes))
    n_stages = math.ceil(math.log(n_blocks, _MAX_FAN_OUT) - 1e-9)
    base = math.ceil(n_blocks ** (1 / n_stages) - 1e-9)
    # Before each stage, block `(source_group, low_digits)` holds the rows for which
    # `input_index // place_value == source_group` and `key % place_value == low_digits`.
    block_ids = [(input_index, 0) for input_index in range(len(blocks.sizes))]
    for stage in range(n_stages):
        place_value = base**stage
        n_digits = min(base, -(-n_outputs // place_value))  # how many values this digit of a key can take
        selections: dict[tuple[int, int], list[tuple[int, int | None]]] = {}
        for index, (source_group, low_digits) in enumerate(block_ids):
            for digit in range(n_digits):
                if low_digits + digit * place_value < n_outputs:
                    selections.setdefault((source_group // base, low_digits + digit * place_value), []).append(
                        (index, digit)
                    )
        block_ids = sorted(selections)
        blocks = (
            blocks.map(_split_by_digit, place_value, n_digits, base)
            .select([selections[block_id] for block_id in block_ids])
            .map(_concatenate)
        )
    return blocks


def _split_by_digit(columns: Columns, place_value: int, n_digits: int, base: int) -> UnevenList:
    """Split a block into `n_digits` parts, by the digit of each row's key at `place_value`."""
    digits = columns[0] if place_value == 1 and n_digits < base else columns[0] // place_value % base
    return UnevenList(
        [tuple(column.take(indices, axis=0) for column in columns) for indices in rows_by_key(digits, n_digits)]
    )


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
    """Update each block of `states` with each of its partner blocks in `others`, in turn.

    The partners are visited in rounds of bounded size, one task to a round, so a block whose partners are all the
    others never holds them all at once.

    Parameters
    ----------
    states : Blocks
        The initial state of each fold.
    others : Blocks
        The blocks to fold over, on the same backend. Each round reads them, so they should be persisted.
    partners : sequence of sequences of int
        For each state, the indices of its partners in `others`, in the order in which to visit them.
    other_bytes : sequence of int
        The size of each block of `others`.
    function : callable
        `function(state, other, *arguments)` returns the next state.

    Returns
    -------
    Blocks
        The final states.
    """
    rounds = [_split_into_rounds(indices, other_bytes) for indices in partners]
    for round_index in range(max(map(len, rounds))):
        selections = [schedule[round_index] if round_index < len(schedule) else [] for schedule in rounds]
        states = (
            (states.persist() if round_index else states).zip(others.select(selections)).map(_fold, function, arguments)
        )
    return states


def _split_into_rounds(partners: Sequence[int], block_bytes: Sequence[int]) -> list[list[tuple[int, int | None]]]:
    """Group `partners` into selections of at most `_MAX_ROUND_BYTES`; a larger block gets a round to itself."""
    rounds: list[list[tuple[int, int | None]]] = []
    round_bytes = math.inf
    for partner in partners:
        if round_bytes + block_bytes[partner] > _MAX_ROUND_BYTES:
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
