"""Rows of zeros, which have no direction and so take no part in a fit under the cosine."""

from dataclasses import replace
from functools import reduce

from shoalwork.algorithms.stats.column_stats import ColumnStats, block_stats, check_weight_range
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.errors import InputError
from shoalwork.kernels.arrays import Array


def zero_rows(rows: Array) -> Array:
    """Return a mask of shape `(n_rows,)` that is True for the rows of zeros."""
    is_zero: Array = rows[:, 0] == 0  # one column settles most rows
    is_zero[is_zero] = ~rows[is_zero].any(axis=1)
    return is_zero


def without_zero_rows(block: Block) -> Block:
    """Materialize the block and mark its rows of zeros as not valid, with zero weight. They keep their positions."""
    block = block.materialized()
    if not (is_zero := zero_rows(block.stored)).any():
        return block
    valid = ~is_zero if block.valid is None else block.valid & ~is_zero
    return replace(block, weights=block.weights_or_ones() * valid, valid=valid)


def mask_zero_rows(blocks: Blocks[Block]) -> tuple[Blocks[Block], ColumnStats]:
    """Return the blocks with their rows of zeros masked, and the statistics of the other rows. This takes one pass."""
    stats, has_zero_rows = blocks.map(_nonzero_row_stats).reduce(_merge)
    if has_zero_rows and not stats.n_rows:
        raise InputError("Every row that counts is all zeros, and so has no direction. Use another metric than cosine.")
    return blocks.map(without_zero_rows) if has_zero_rows else blocks, check_weight_range(stats)


def _nonzero_row_stats(block: Block) -> tuple[ColumnStats, bool]:
    chunks = (without_zero_rows(Block(rows, weights=weights)) for rows, weights in block.weighted_chunks())
    return reduce(_merge, ((block_stats(chunk), chunk.valid is not None) for chunk in chunks))


def _merge(left: tuple[ColumnStats, bool], right: tuple[ColumnStats, bool]) -> tuple[ColumnStats, bool]:
    return left[0].merge(right[0]), left[1] or right[1]
