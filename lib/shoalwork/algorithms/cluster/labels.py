"""Numbering clusters from the largest."""

import numpy as np

from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array

NOISE = -1


def ids_by_size(mass: Array) -> Array:
    """Each cluster's new number. One more entry follows, so that noise indexes noise."""
    return np.append(np.argsort(np.argsort(-mass, kind="stable")), NOISE).astype(np.int32)


def cluster_mass(blocks: Blocks[Block], labels: Blocks[Array], n_clusters: int) -> Array:
    return blocks.zip(labels).map(_mass, n_clusters).reduce(np.add)


def relabel(labels: Array, numbers: Array) -> Array:
    return numbers.take(labels)


def _mass(pair: tuple[Block, Array], n_clusters: int) -> Array:
    return np.bincount(pair[1] + 1, pair[0].weights, n_clusters + 1)[1:].astype(np.float64)
