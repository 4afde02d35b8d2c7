"""Stopping a density method whose automatic settings missed the groups in a wide table."""

import numpy as np

from shoalwork.algorithms.cluster import GIANT_SHARE
from shoalwork.algorithms.cluster.labels import NOISE
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.algorithms.stats.likeness import SEVERAL_COLUMNS
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.engine.memory_backend import from_numpy
from shoalwork.errors import InputError
from shoalwork.job.methods.interface import ClusterInput, ClusterResult

_MUCH_NOISE = 0.3
_SAMPLE_ROWS = 3000


def require_useful(
    result: ClusterResult, inputs: ClusterInput, points: Blocks[Block], name: str, insisting: str
) -> None:
    """Raise `InputError` if a wide table has under two clusters, or groups hide in much noise or in a giant cluster.

    `insisting` has the options that give this result all the same.
    """
    n_columns, mass = inputs.features.encoding.n_columns, result.dispersion.mass
    if n_columns < SEVERAL_COLUMNS:
        return
    noise, outcome = 1 - mass.sum() / inputs.features.stats.total_weight, None
    if len(mass) < 2:
        outcome = "there would be only one cluster" if len(mass) else "every row would be noise"
    elif noise >= _MUCH_NOISE and _hides_groups(result, points, NOISE, inputs.seed):
        outcome = f"{noise:.0%} of the rows would be noise, although they form groups"
    elif mass[0] >= GIANT_SHARE * mass.sum() and _hides_groups(result, points, 0, inputs.seed):
        outcome = f"one cluster would hold {mass[0] / mass.sum():.0%} of the clustered rows, although they form groups"
    if outcome:
        raise InputError(
            f"{name} cannot tell groups apart in these {n_columns:,} columns: {outcome}. Use --algorithm graph, which "
            f"suits wide rows. To keep this result, give {insisting}."
        )


def _hides_groups(result: ClusterResult, points: Blocks[Block], label: int, seed: int) -> bool:
    from shoalwork.algorithms.cluster.graph.fit import holds_real_groups

    rows = uniform_sample(points, _SAMPLE_ROWS, seed).rows
    labels = np.concatenate(result.labeller.predict_blocks(from_numpy(rows)).collect())
    return holds_real_groups(rows[labels == label], seed)
