"""Whether exact DBSCAN would take over about ten minutes on a desktop, judged from the data and settings alone."""

import math

import numpy as np

from shoalwork.algorithms.neighbors.regions import Radius
from shoalwork.algorithms.sampling.uniform import uniform_sample
from shoalwork.engine.block import Block
from shoalwork.engine.blocks import Blocks
from shoalwork.kernels.arrays import Array
from shoalwork.kernels.kdtree.counting import add_neighbor_counts
from shoalwork.kernels.kdtree.union_find import link_within

_BUDGET_NANOSECONDS = 600e9 * 4  # on four cores
_LEAF_POINTS = 44
_FEWEST_SAMPLED, _MOST_SAMPLED_VALUES = 20_000, 2**23


def affordable_rows(
    points: Blocks[Block], n_features: int, n_rows: int, mass: float, radius: Radius, min_samples: float, seed: int
) -> int:
    """All `usable` rows, or the size of a sample that fits the budget."""
    budget = _BUDGET_NANOSECONDS / _scan_nanoseconds(n_features, radius.p)
    if n_rows**2 / _LEAF_POINTS < budget:
        return n_rows
    pilot = uniform_sample(points, 2**16 if n_features <= 16 else 2**14, seed, n_rows).rows
    few, many = (_scans(rows, radius, min_samples * len(rows) / mass) for rows in (pilot[::4], pilot))
    growth = float(np.clip(math.log(many / few, 4), 1.0, 2.0))
    scans = many * (n_rows / len(pilot)) ** growth
    if scans < budget:
        return n_rows
    # A sample is searched twice by every row, and each search grows with the sample as it does with the table.
    size = n_rows * (budget / scans / 4) ** (1 / max(growth - 1, 0.25))
    return min(n_rows, int(float(f"{max(min(size, _MOST_SAMPLED_VALUES / n_features), _FEWEST_SAMPLED):.1g}")))


def _scan_nanoseconds(n_features: int, p: float) -> float:
    """A nominal cost of comparing one point with one leaf."""
    return (12 + 1.5 * n_features) * (1 if p in (1, 2, math.inf) else 10)


def _scans(rows: Array, radius: Radius, enough: float) -> int:
    """A row that is alone in the pilot may be noise in the table, and would then be compared with all near it."""
    tree = radius.tree(rows)
    counting = add_neighbor_counts(tree, tree, None, radius.minkowski, radius.reduced, enough + 1, np.zeros(len(rows)))
    return counting + link_within(tree, radius.minkowski, radius.reduced)[1] + 1
