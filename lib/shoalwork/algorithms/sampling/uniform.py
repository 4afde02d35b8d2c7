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
    """Rows drawn without replacement, each with the same probability whatever its positive weight."""

    rows: Array
    """`(n_rows, n_features)`."""
    weights: Array
    """`(n_rows,)`: each row's weight in the table."""
    positions: Array
    """`(n_rows,)`: each row's position in the table."""
    priorities: Array
    """`(n_rows,)`: uniform random numbers. The sample consists of the table's rows with the lowest."""

    def take(self, indices: Array) -> UniformSample:
        """Return the sample of the rows at `indices`."""
        return UniformSample(*(field[indices] for field in vars(self).values()))


def uniform_sample(blocks: Blocks[Block], size: int, seed: int, n_rows: int | None = None) -> UniformSample:
    """Draw `size` of the rows whose weight is over zero, or all if there are fewer. They stay in table order.

    `n_rows` is the number of such rows, if known. It can save passes, and does not change the sample.
    """
    probability = (size + 6 * math.sqrt(size) + 10) / (n_rows or blocks.n_rows)
    while True:
        parts = blocks.map(_draw_from_block, probability, random_key(seed)).collect()
        sample = UniformSample(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
        if len(sample.priorities) > size:
            return sample.take(np.sort(np.argpartition(sample.priorities, size)[:size]))
        if probability >= 1 or len(sample.priorities) == size:
            return sample
        probability *= 4


def random_key(seed: int) -> int:
    """Derive from a seed the key that the sampling kernels take."""
    return int(np.random.default_rng(seed).integers(2**63))


def _draw_from_block(block: Block, probability: float, key: int) -> UniformSample:
    indices, priorities = bernoulli_rows(len(block), block.weights, probability, key, block.start)
    drawn = block.take(indices)
    return UniformSample(drawn.values, drawn.weights_or_ones(), block.start + indices, priorities)
