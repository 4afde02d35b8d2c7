"""A uniform sample of an exact size, which follows from the seed and the rows' positions alone."""

import math
from dataclasses import dataclass

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.draws import lucky_rows


@dataclass(frozen=True)
class Drawn(SizedByFields):
    rows: Array
    weights: Array
    positions: Array
    tickets: Array

    def take(self, picks: Array) -> Drawn:
        return Drawn(*(field[picks] for field in vars(self).values()))


def uniform_sample(blocks: Blocks[Block], count: int, seed: int, usable: int | None = None) -> Drawn:
    """`count` of the `usable` rows that have weight, or all if there are fewer, in table order."""
    chance = (count + 6 * math.sqrt(count) + 10) / (usable or blocks.rows)
    while True:
        parts = blocks.map(_draw, chance, key_of(seed)).collect()
        drawn = Drawn(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
        if len(drawn.tickets) > count:
            return drawn.take(np.sort(np.argpartition(drawn.tickets, count)[:count]))
        if chance >= 1 or len(drawn.tickets) == count:
            return drawn
        chance *= 4


def key_of(seed: int) -> int:
    return int(np.random.default_rng(seed).integers(2**63))


def _draw(block: Block, chance: float, key: int) -> Drawn:
    picks, tickets = lucky_rows(len(block), block.weights, chance, key, block.start)
    picked = block.take(picks)
    return Drawn(picked.values, picked.weights_or_ones(), block.start + picks, tickets)
