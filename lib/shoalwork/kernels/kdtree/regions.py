"""Cutting space into regions that hold about equally many rows."""

from typing import NamedTuple

import numpy as np

from shoalwork.kernels.arrays import Array
from shoalwork.kernels.jit import kernel
from shoalwork.kernels.sampling import splitmix64


class Cuts(NamedTuple):
    """A complete binary tree in heap order, from index 1."""

    columns: Array
    values: Array
    tie_fractions: Array
    """The share of the rows exactly on a cut that go left, so that copies of one row spread evenly too."""


def cuts_from(sample: Array, n_regions: int) -> Cuts:
    """`regions` is a power of two."""
    cuts = Cuts(np.zeros(n_regions, np.intp), np.zeros(n_regions), np.zeros(n_regions))
    rows_by_node = {1: sample}
    for node in range(1, n_regions):
        rows = rows_by_node.pop(node)
        if len(rows):
            subsample = np.sort(rows[:: max(1, len(rows) // 128)], axis=0)
            # Quantiles, as a few wild rows should not choose the column.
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


def regions_of(rows: Array, positions: Array, cuts: Cuts) -> Array:
    regions = np.ones(len(rows), np.int32)
    _regions_of(rows, positions, *cuts, regions)
    return regions - np.int32(len(cuts.columns))


@kernel
def _regions_of(
    rows: Array, positions: Array, columns: Array, values: Array, tie_fractions: Array, nodes: Array
) -> None:
    # Level by level, so that no row waits for its own last comparison.
    while len(nodes) and nodes[0] < len(columns):
        for row in range(len(rows)):
            node = np.uint32(nodes[row])
            value = rows[row, np.uint64(columns[node])]
            goes_right = value > values[node]
            if value == values[node]:
                goes_right = splitmix64(np.uint64(node), np.uint64(positions[row])) * 2.0**-64 >= tie_fractions[node]
            nodes[row] = 2 * node + goes_right
