"""The graph that links each row to its nearest neighbours, and what can be read from it alone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from shoalwork.algorithms.neighbors.brute_force import centred_float32, nearest_others
from shoalwork.kernels.arrays import Array

_NEIGHBORS_RANGE = (5, 15)
_VOTING_ROUNDS, _WALK_STEPS = 3, 2


@dataclass(frozen=True)
class NeighborGraph:
    """Distinct rows, each with its nearest others."""

    rows: Array
    """`(n_rows, n_features)` float32, centred and scaled to about unit size."""
    neighbors: Array
    """`(n_rows, n_neighbors)` int32, with the nearest first."""
    squared_distances: Array
    """`(n_rows, n_neighbors)`: the distances to them, squared."""

    @classmethod
    def of(cls, rows: Array) -> NeighborGraph:
        """Link two or more distinct rows. The more there are, the more neighbours each gets."""
        points = centred_float32(rows)[0]
        n_neighbors = min(int(np.clip(len(rows) ** 0.5 / 2, *_NEIGHBORS_RANGE)), len(rows) - 1)
        return cls(points, *nearest_others(points, n_neighbors))

    @cached_property
    def adjacency(self) -> Any:
        """The symmetric `(n_rows, n_rows)` CSR array of the links. A row's nearer neighbours weigh more."""
        n_rows, n_neighbors = self.neighbors.shape
        weights, starts = np.tile(1 / (2 + np.arange(n_neighbors)), n_rows), np.arange(n_rows + 1) * n_neighbors
        links = csr_array((weights, self.neighbors.ravel(), starts), (n_rows, n_rows))
        return (links + links.T).tocsr()

    @cached_property
    def intrinsic_dimension(self) -> float:
        """In how many directions rows typically differ from their neighbours (Levina and Bickel, 2004)."""
        logs = np.log(np.maximum(self.squared_distances, 1e-30)) / 2
        growth = np.median(logs[:, -1] - logs[:, :-1].mean(axis=1)) if logs.shape[1] > 1 else 1.0
        return float(min(1 / max(growth, 1e-9), self.rows.shape[1]))


def one_hot(labels: Array) -> Any:
    """The `(n_rows, n_labels)` CSR array with a 1 at each row's label."""
    return csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))


def neighbors_vote(adjacency: Any, labels: Array, keep_all: bool) -> Array:
    """Move each row to the cluster that short random walks from it reach most. With `keep_all`, none is left empty."""
    walk = adjacency.multiply(1 / adjacency.sum(axis=1)[:, None]).tocsr()
    for _ in range(_VOTING_ROUNDS):
        votes = one_hot(labels)
        for _ in range(_WALK_STEPS):
            votes = walk @ votes
        winners = _row_argmax(votes)
        while keep_all and (is_emptied := np.bincount(winners, minlength=votes.shape[1]) == 0).any():
            winners = np.where(is_emptied[labels], labels, winners)
        labels = winners
    return labels


def _row_argmax(matrix: Any) -> Array:
    """The column of each row's greatest entry. SciPy's own loops over the rows in Python."""
    row_of_entry = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    greatest, columns = np.zeros(matrix.shape[0]), np.zeros(matrix.shape[0], np.int64)
    np.maximum.at(greatest, row_of_entry, matrix.data)
    is_greatest = matrix.data == greatest[row_of_entry]
    np.maximum.at(columns, row_of_entry[is_greatest], matrix.indices[is_greatest].astype(np.int64))
    return columns
