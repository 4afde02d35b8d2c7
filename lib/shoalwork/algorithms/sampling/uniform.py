"""A uniform sample of an exact size, which follows from the seed and the rows' positions alone."""

import math
from dataclasses import dataclass

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.sizes import SizedByFields
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.sampling import bernoulli_rows


@dataclass(frozen=True)
class UniformSample(SizedByFields):
    rows: Array
    weights: Array
    positions: Array
    priorities: Array

    def take(self, picks: Array) -> UniformSample:
        return UniformSample(*(field[picks] for field in vars(self).values()))


def uniform_sample(blocks: Blocks[Block], count: int, seed: int, n_rows: int | None = None) -> UniformSample:
    """`count` of the `usable` rows that have weight, or all if there are fewer, in table order."""
    chance = (count + 6 * math.sqrt(count) + 10) / (n_rows or blocks.n_rows)
    while True:
        parts = blocks.map(_draw, chance, random_key(seed)).collect()
        sample = UniformSample(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
        if len(sample.priorities) > count:
            return sample.take(np.sort(np.argpartition(sample.priorities, count)[:count]))
        if chance >= 1 or len(sample.priorities) == count:
            return sample
        chance *= 4


def random_key(seed: int) -> int:
    return int(np.random.default_rng(seed).integers(2**63))


def _draw(block: Block, chance: float, key: int) -> UniformSample:
    picks, priorities = bernoulli_rows(len(block), block.weights, chance, key, block.start)
    picked = block.take(picks)
    return UniformSample(picked.values, picked.weights_or_ones(), block.start + picks, priorities)
