"""Rows of zeros, which have no direction and so take no part in a fit under the cosine."""

from dataclasses import replace
from functools import reduce

from shoalwork.algorithms.stats.column_stats import ColumnStats, block_stats, check_weight_range
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array


def zero_rows(rows: Array) -> Array:
    zero: Array = rows[:, 0] == 0  # one column settles most rows
    zero[zero] = ~rows[zero].any(axis=1)
    return zero


def without_zero_rows(block: Block) -> Block:
    """The settled block, in which rows of zeros keep their place but are not valid."""
    block = block.materialized()
    if not (zero := zero_rows(block.stored)).any():
        return block
    valid = ~zero if block.valid is None else block.valid & ~zero
    return replace(block, weights=block.weights_or_ones() * valid, valid=valid)


def mask_zero_rows(blocks: Blocks[Block]) -> tuple[Blocks[Block], ColumnStats]:
    """The blocks and their moments without the rows of zeros, from one pass."""
    stats, found = blocks.map(_directed_stats).reduce(_merge)
    if found and not stats.n_rows:
        raise InputError("Every row that counts is all zeros, and so has no direction. Use another metric than cosine.")
    return blocks.map(without_zero_rows) if found else blocks, check_weight_range(stats)


def _directed_stats(block: Block) -> tuple[ColumnStats, bool]:
    tiles = (without_zero_rows(Block(rows, weights=weights)) for rows, weights in block.weighted_chunks())
    return reduce(_merge, ((block_stats(tile), tile.valid is not None) for tile in tiles))


def _merge(left: tuple[ColumnStats, bool], right: tuple[ColumnStats, bool]) -> tuple[ColumnStats, bool]:
    return left[0].merge(right[0]), left[1] or right[1]
