"""Median cuts that divide space into regions with about equally many rows."""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import kernel
from shoalwork.kernels.sampling import splitmix64


class Cuts(NamedTuple):
    """A complete binary tree of cuts in heap order: the root is node 1, and node `i` has children `2i` and `2i + 1`."""

    columns: Array
    """`(n_regions,)` intp: the column on which each node cuts. Entry 0 is unused, here and below."""
    values: Array
    """`(n_regions,)` float64: the threshold. Rows below it go left, and rows above it go right."""
    tie_fractions: Array
    """`(n_regions,)` float64: the fraction of rows exactly on the cut that go left, so that duplicates spread too."""


def fit_cuts(sample: Array, n_regions: int) -> Cuts:
    """Choose cuts that divide a `(n_rows, n_features)` float sample evenly into `n_regions`, a power of two."""
    cuts = Cuts(np.zeros(n_regions, np.intp), np.zeros(n_regions), np.zeros(n_regions))
    rows_by_node = {1: sample}
    for node in range(1, n_regions):
        rows = rows_by_node.pop(node)
        if len(rows):
            subsample = np.sort(rows[:: max(1, len(rows) // 128)], axis=0)
            # Quantiles, as a few outliers should not choose the column.
            spreads = (
                subsample[-1 - len(subsample) // 10]
                - subsample[len(subsample) // 10]
                + 1e-9 * (subsample[-1] - subsample[0])
            )
            cuts.columns[node] = column = spreads.argmax()
            rows = rows[np.argpartition(rows[:, column], len(rows) // 2)]
            cuts.values[node] = value = rows[len(rows) // 2, column]
            on_cut = rows[:, column] == value
            cuts.tie_fractions[node] = on_cut[: len(rows) // 2].sum() / on_cut.sum()
        rows_by_node[2 * node], rows_by_node[2 * node + 1] = np.split(rows, [len(rows) // 2])
    return cuts


def assign_regions(rows: Array, positions: Array, cuts: Cuts) -> Array:
    """Return the region of each row.

    Parameters
    ----------
    rows : (n_rows, n_features) float
    positions : (n_rows,) int64
        Each row's position in the table. Its hash decides the side of a row that is exactly on a cut.

    Returns
    -------
    (n_rows,) int32
        From 0 to `n_regions - 1`.
    """
    regions = np.ones(len(rows), np.int32)
    _assign_regions(rows, positions, *cuts, regions)
    return regions - np.int32(len(cuts.columns))


@kernel
def _assign_regions(
    rows: Array, positions: Array, columns: Array, values: Array, tie_fractions: Array, nodes: Array
) -> None:
    """Move each row's entry in `nodes`, `(n_rows,)` int32, from the root down to a leaf of the heap."""
    # Level by level, so that successive comparisons are independent and the CPU can overlap them.
    while len(nodes) and nodes[0] < len(columns):
        for row in range(len(rows)):
            node = np.uint32(nodes[row])
            value = rows[row, np.uint64(columns[node])]
            goes_right = value > values[node]
            if value == values[node]:
                goes_right = splitmix64(np.uint64(node), np.uint64(positions[row])) * 2.0**-64 >= tie_fractions[node]
            nodes[row] = 2 * node + goes_right
