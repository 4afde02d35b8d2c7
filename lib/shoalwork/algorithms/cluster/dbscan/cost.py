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
_MIN_SAMPLE_SIZE, _MAX_SAMPLED_VALUES = 20_000, 2**23


def affordable_rows(
    points: Blocks[Block], n_features: int, n_rows: int, mass: float, radius: Radius, min_samples: float, seed: int
) -> int:
    """Return `n_rows` if exact DBSCAN fits the time budget, and else the size of a sample that does.

    The work is counted on a pilot sample and on a quarter of it, and extrapolated as a power of the number of rows.
    `n_rows` and `mass` are the number and total weight of the rows that take part.
    """
    max_scans = _BUDGET_NANOSECONDS / _scan_nanoseconds(n_features, radius.p)
    if n_rows**2 / _LEAF_POINTS < max_scans:
        return n_rows
    pilot = uniform_sample(points, 2**16 if n_features <= 16 else 2**14, seed, n_rows).rows
    quarter_scans, pilot_scans = (
        _count_scans(rows, radius, min_samples * len(rows) / mass) for rows in (pilot[::4], pilot)
    )
    exponent = float(np.clip(math.log(pilot_scans / quarter_scans, 4), 1.0, 2.0))
    table_scans = pilot_scans * (n_rows / len(pilot)) ** exponent
    if table_scans < max_scans:
        return n_rows
    # A sample is searched twice by every row, and each search grows with the sample as it does with the table.
    sample_size = n_rows * (max_scans / table_scans / 4) ** (1 / max(exponent - 1, 0.25))
    return min(n_rows, int(float(f"{max(min(sample_size, _MAX_SAMPLED_VALUES / n_features), _MIN_SAMPLE_SIZE):.1g}")))


def _scan_nanoseconds(n_features: int, p: float) -> float:
    """A nominal cost of comparing one point with one leaf."""
    return (12 + 1.5 * n_features) * (1 if p in (1, 2, math.inf) else 10)


def _count_scans(rows: Array, radius: Radius, min_samples: float) -> int:
    """Count the leaf scans that DBSCAN makes on `rows`, to count their neighbours and to link them.

    A row that is alone in the pilot may be noise in the table, and would then be compared with all near it. So
    counting goes on to one neighbour more than `min_samples`.
    """
    tree = radius.tree(rows)
    n_scans = add_neighbor_counts(
        tree, tree, None, radius.minkowski, radius.reduced, min_samples + 1, np.zeros(len(rows))
    )
    return n_scans + link_within(tree, radius.minkowski, radius.reduced)[1] + 1
